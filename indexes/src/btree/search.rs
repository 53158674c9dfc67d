//! Searching a btree segment.

use std::ops::Range;
use std::sync::Arc;

use fragmenta_filter::KeySet;
use fragmenta_format::Result;

use crate::directory::{Directory, KeyedRows};
use crate::{Ordinals, SegmentFile};

pub(super) fn search(file: &SegmentFile<'_>, keys: &KeySet) -> Result<Ordinals> {
    let mut hits: Vec<(Arc<KeyedRows>, Range<usize>)> = Vec::new();
    Directory::visit(file, keys, |page: &Arc<KeyedRows>, range| {
        hits.push((page.clone(), page.span_of(page.keys.places_in(range))));
    })?;
    let slices: Vec<&[u32]> = hits.iter().map(|(page, span)| &page.rows[span.clone()]).collect();
    let found = Ordinals::from_slices(&slices);
    Ok(if keys.has_null() { Ordinals::union([&found, &*Directory::nulls(file)?]) } else { found })
}
