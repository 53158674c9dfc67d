//! Writing a bitmap segment, from keys or from other segments.

use fragmenta_filter::Keys;
use fragmenta_format::{BlockWriter, FileRef, Result};

use super::search::Bitmaps;
use crate::codec::gaps;
use crate::directory::{self, Directory, PageSpan};
use crate::sort::{Groups, Recovery};
use crate::{KeySource, MergeInput};

/// Keys share a page while it stays within both limits.
const PAGE_KEYS: usize = 256;
const PAGE_ROWS: usize = 4096;

pub(super) fn build(keys: &dyn KeySource, out: BlockWriter) -> Result<FileRef> {
    let groups = Groups::of(keys)?;
    let mut pages: Vec<PageSpan> = Vec::new();
    for key in 0..groups.keys.len() {
        let rows = groups.rows_of(key);
        match pages.last_mut() {
            Some(page)
                if page.keys.len() < PAGE_KEYS && rows.end - page.rows.start <= PAGE_ROWS =>
            {
                (page.keys.end, page.rows.end) = (key + 1, rows.end);
            }
            _ => pages.push(PageSpan { keys: key..key + 1, rows }),
        }
    }
    let gaps_in = |page: &PageSpan| {
        let mut all = Vec::with_capacity(page.rows.len());
        page.keys.clone().for_each(|key| all.extend(gaps(&groups.rows[groups.rows_of(key)])));
        all
    };
    directory::write(&groups, &pages, gaps_in, out)
}

pub(super) fn recover(inputs: &[MergeInput<'_>]) -> Result<Vec<Keys>> {
    let mut recovery = Recovery::new(inputs);
    for input in inputs {
        for page in Directory::all_pages::<Bitmaps>(&input.file)? {
            for (key, rows) in page.rows.iter().enumerate() {
                recovery.add(input, &page.keys, key, rows.iter())?;
            }
        }
    }
    Ok(recovery.finish())
}
