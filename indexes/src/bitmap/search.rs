//! Searching a bitmap segment.

use std::ops::Range;
use std::sync::Arc;

use fragmenta_filter::KeySet;
use fragmenta_format::{Flaw, Result};

use crate::codec::{Decoder, close_gaps};
use crate::directory::{Directory, KeyedRows};
use crate::key_list::KeyList;
use crate::segment_file::Decode;
use crate::{Ordinals, SegmentFile};

/// A page: some keys, and the rows of each.
pub(super) struct Bitmaps {
    pub(super) keys: KeyList,
    pub(super) rows: Vec<Ordinals>,
}

impl Decode for Bitmaps {
    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, Flaw> {
        let mut page = KeyedRows::decode(bytes)?;
        let count = page.keys.len();
        let bitmap = |key: usize| {
            let span = page.span_of(key..key + 1);
            close_gaps(&mut page.rows[span.clone()])
                .map(|()| Ordinals::from_slices(&[&page.rows[span]]))
        };
        let rows = (0..count).map(bitmap).collect::<Result<_, _>>()?;
        Ok(Self { keys: page.keys, rows })
    }

    fn weight(&self) -> usize {
        self.keys.weight() + self.rows.iter().map(Ordinals::weight).sum::<usize>()
    }
}

pub(super) fn search(file: &SegmentFile<'_>, keys: &KeySet) -> Result<Ordinals> {
    let mut hits: Vec<(Arc<Bitmaps>, Range<usize>)> = Vec::new();
    Directory::visit(file, keys, |page: &Arc<Bitmaps>, range| {
        hits.push((page.clone(), page.keys.places_in(range)))
    })?;
    let nulls = keys.has_null().then(|| Directory::nulls(file)).transpose()?;
    let bitmaps =
        hits.iter().flat_map(|(page, places)| places.clone().map(|place| &page.rows[place]));
    Ok(Ordinals::union(bitmaps.chain(nulls.as_deref())))
}
