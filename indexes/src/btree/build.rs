//! Writing a btree segment, from keys or from other segments.

use fragmenta_filter::Keys;
use fragmenta_format::{BlockWriter, FileRef, Result};

use crate::directory::{self, Directory, KeyedRows, PageSpan};
use crate::sort::{Groups, Recovery};
use crate::{KeySource, MergeInput};

/// A key with many rows goes on from one page to the next, so no page is larger than another.
pub(super) fn build(keys: &dyn KeySource, page_rows: usize, out: BlockWriter) -> Result<FileRef> {
    let groups = Groups::of(keys)?;
    let key_at = |row: usize| groups.ends.partition_point(|end| *end as usize <= row);
    let page = |start: usize| {
        let end = groups.rows.len().min(start + page_rows);
        PageSpan { keys: key_at(start)..key_at(end - 1) + 1, rows: start..end }
    };
    let pages: Vec<PageSpan> = (0..groups.rows.len()).step_by(page_rows).map(page).collect();
    directory::write(&groups, &pages, |page| groups.rows[page.rows.clone()].to_vec(), out)
}

pub(super) fn recover(inputs: &[MergeInput<'_>]) -> Result<Vec<Keys>> {
    let mut recovery = Recovery::new(inputs);
    for input in inputs {
        for page in Directory::all_pages::<KeyedRows>(&input.file)? {
            for key in 0..page.keys.len() {
                recovery.add(
                    input,
                    &page.keys,
                    key,
                    page.rows[page.span_of(key..key + 1)].iter().copied(),
                )?;
            }
        }
    }
    Ok(recovery.finish())
}
