//! The pages of a zonemap segment and their encoding.

use fragmenta_format::{FormatError, KeyBounds as Zone};

use crate::codec::{Decoder, Encoder};
use crate::key_list::{ByteStrings, KeyList};
use crate::segment_file::Decode;

pub(super) const PAGE_ZONES: usize = 256;

const HAS_NULL: u32 = 1;
const HAS_KEY: u32 = 2;

/// A page of consecutive zones.
pub(super) struct Zones(pub(super) Vec<Zone>);

pub(super) fn encode(zones: &[Zone], out: &mut Encoder) {
    let flags = |zone: &Zone| {
        u32::from(zone.has_null) * HAS_NULL + u32::from(zone.range.is_some()) * HAS_KEY
    };
    let bounds: ByteStrings = zones
        .iter()
        .flat_map(|zone| &zone.range)
        .flat_map(|(low, high)| [&low[..], high])
        .collect();
    let bounds = KeyList::Bytes(bounds);
    bounds.encode(0..bounds.len(), out.list(&zones.iter().map(flags).collect::<Vec<u32>>()));
}

impl Decode for Zones {
    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, FormatError> {
        let (flags, KeyList::Bytes(bounds)) = (bytes.list()?, KeyList::decode(bytes)?) else {
            return Err(FormatError::malformed("a zone's bounds are not byte strings"));
        };
        let with_keys = flags.iter().filter(|flags| *flags & HAS_KEY != 0).count();
        FormatError::ensure(bounds.ends.len() == with_keys * 2, "zones and bounds do not match")?;
        let mut pairs = (0..with_keys)
            .map(|index| (bounds.get(index * 2).to_vec(), bounds.get(index * 2 + 1).to_vec()));
        let zone = |flags: u32| Zone {
            has_null: flags & HAS_NULL != 0,
            range: (flags & HAS_KEY != 0).then(|| pairs.next()).flatten(),
        };
        Ok(Self(flags.into_iter().map(zone).collect()))
    }

    fn weight(&self) -> usize {
        let bounds = self
            .0
            .iter()
            .flat_map(|zone| &zone.range)
            .map(|(low, high)| 32 + low.len() + high.len());
        size_of_val(&self.0[..]) + bounds.sum::<usize>()
    }
}

pub(super) struct Root {
    pub(super) rows: u32,
    pub(super) rows_per_zone: u32,
    /// The combined bounds of each page's zones.
    pub(super) pages: Zones,
}

impl Root {
    pub(super) fn encode(&self) -> Vec<u8> {
        let mut out = Encoder::default();
        encode(&self.pages.0, out.number(self.rows).number(self.rows_per_zone));
        out.finish()
    }
}

impl Decode for Root {
    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, FormatError> {
        Ok(Self {
            rows: bytes.number()?,
            rows_per_zone: bytes.number()?,
            pages: Zones::decode(bytes)?,
        })
    }

    fn weight(&self) -> usize {
        self.pages.weight()
    }
}
