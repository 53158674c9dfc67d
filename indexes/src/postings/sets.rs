//! Decodes pages of [`Layout::Sets`] into Roaring bitmaps, which are fast to combine.

use fragmenta_filter::KeySet;
use fragmenta_format::{FormatError, Result};

use super::{Directory, Layout};
use crate::codec::Decoder;
use crate::key_list::KeyList;
use crate::segment_file::Decode;
use crate::{Ordinals, SegmentFile};

struct Bitmaps {
    keys: KeyList,
    rows: Vec<Ordinals>,
}

impl Decode for Bitmaps {
    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, FormatError> {
        let page = Layout::Sets.decode(bytes)?;
        let rows =
            (0..page.keys.len()).map(|key| Ordinals::from_slices(&[page.rows_of(key)])).collect();
        Ok(Self { keys: page.keys, rows })
    }

    fn weight(&self) -> usize {
        self.keys.weight() + self.rows.iter().map(Ordinals::weight).sum::<usize>()
    }
}

/// The rows that have any of `keys`, in a segment of [`Layout::Sets`].
pub(crate) fn rows_with(file: &SegmentFile<'_>, keys: &KeySet) -> Result<Ordinals> {
    let pages = Directory::find::<Bitmaps>(file, keys)?;
    let nulls = keys.has_null().then(|| Directory::nulls(file)).transpose()?;
    let bitmaps = pages
        .iter()
        .flat_map(|(page, range)| page.keys.positions_in(range).map(|key| &page.rows[key]));
    Ok(Ordinals::union(bitmaps.chain(nulls.as_deref())))
}
