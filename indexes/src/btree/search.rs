//! Searching a btree segment.

use fragmenta_filter::KeySet;
use fragmenta_format::Result;

use crate::postings::{Directory, Groups};
use crate::{Ordinals, SegmentFile};

pub(super) fn search(file: &SegmentFile<'_>, keys: &KeySet) -> Result<Ordinals> {
    let pages = Directory::find::<Groups>(file, keys)?;
    let slices: Vec<&[u32]> = pages
        .iter()
        .map(|(page, range)| &page.rows[page.span_of(page.keys.positions_in(range))])
        .collect();
    let found = Ordinals::from_slices(&slices);
    Ok(if keys.has_null() { Ordinals::union([&found, &*Directory::nulls(file)?]) } else { found })
}

pub(super) fn first_keys(
    file: &SegmentFile<'_>,
    keys: &KeySet,
    is_lowest: bool,
    mut rows: u64,
) -> Result<Vec<(Vec<u8>, u64)>> {
    let root = file.root::<Directory>()?;
    let mut found = Vec::new();
    for range in from_end(keys.ranges().iter(), is_lowest) {
        for page in from_end(root.pages_for(range), is_lowest) {
            let page = file.page::<Groups>(page)?;
            for key in from_end(page.keys.positions_in(range), is_lowest) {
                let count = page.rows_of(key).len() as u64;
                found.push((page.keys.get(key).to_vec(), count));
                rows = rows.saturating_sub(count);
                if rows == 0 {
                    return Ok(found);
                }
            }
        }
    }
    Ok(found)
}

fn from_end<T>(
    mut items: impl DoubleEndedIterator<Item = T>,
    is_front: bool,
) -> impl Iterator<Item = T> {
    std::iter::from_fn(move || if is_front { items.next() } else { items.next_back() })
}
