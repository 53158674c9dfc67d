//! The layout of an ivf segment. A shard consists of the pages of its lists, followed by one page that describes the
//! lists.

use fragmenta_format::FormatError;

use super::distance::{Probe, dot, squared_distance};
use crate::Metric;
use crate::codec::{Decoder, Encoder};
use crate::segment_file::Decode;

pub(super) struct Root {
    /// The dimension of the vectors, or 0 if the segment has none.
    pub(super) dimension: u32,
    /// The block that describes each shard.
    pub(super) shards: Vec<u32>,
}

impl Decode for Root {
    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, FormatError> {
        Ok(Self { dimension: bytes.number()?, shards: bytes.list()? })
    }

    fn weight(&self) -> usize {
        self.shards.len() * 4
    }
}

pub(super) struct Shard {
    /// How far a search goes beyond the nearest list. `calibrate.rs` defines and measures it.
    pub(super) reach: f32,
    /// The number of rows in each list.
    pub(super) sizes: Vec<u32>,
    /// Each list's first block, and then the block after the last list.
    pub(super) blocks: Vec<u32>,
    pub(super) centres: Vec<f32>,
}

/// A list and its distance from a query.
pub(super) struct Near {
    pub(super) list: usize,
    /// The distance from the query to the plane halfway between this list's centre and the nearest centre. No vector
    /// in the list is closer than this. It has no meaning for the inner product.
    pub(super) border: f32,
}

impl Shard {
    /// Returns the lists in order of their centres' distance from `probe`. A list's border is computed when it is reached.
    pub(super) fn lists_by_closeness(&self, probe: &Probe) -> impl Iterator<Item = Near> {
        let centre = move |list: usize| {
            self.centres.chunks_exact(probe.dimension()).nth(list).unwrap_or_default()
        };
        let distance = |list: usize| match probe.metric {
            Metric::InnerProduct => -dot(&probe.vector, centre(list)),
            Metric::L2 | Metric::Cosine => squared_distance(&probe.vector, centre(list)),
        };
        let mut lists: Vec<(f32, usize)> =
            (0..self.sizes.len()).map(|list| (distance(list), list)).collect();
        lists.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let (least, nearest) = lists.first().copied().unwrap_or_default();
        lists.into_iter().map(move |(distance, list)| {
            let apart = squared_distance(centre(list), centre(nearest)).sqrt();
            Near { list, border: ((distance - least) / (2.0 * apart)).max(0.0) }
        })
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        Encoder::default()
            .floats(&[self.reach])
            .list(&self.sizes)
            .list(&self.blocks)
            .floats(&self.centres)
            .finish()
    }
}

impl Decode for Shard {
    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, FormatError> {
        let reach = f32::from_le_bytes(bytes.array()?);
        let sizes = bytes.list()?;
        let blocks = bytes.list()?;
        FormatError::ensure(
            blocks.len() == sizes.len() + 1 && blocks.is_sorted(),
            "a shard's lists and blocks do not match",
        )?;
        Ok(Self { reach, sizes, blocks, centres: bytes.floats(bytes.remaining() / 4)? })
    }

    fn weight(&self) -> usize {
        (self.centres.len() + self.sizes.len() * 2) * 4
    }
}
