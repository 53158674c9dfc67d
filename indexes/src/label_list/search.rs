//! Searching a label_list segment.

use fragmenta_filter::Labels;
use fragmenta_format::Result;

use crate::postings::{Directory, rows_with};
use crate::{Ordinals, SegmentFile};

pub(super) fn by_nullness(file: &SegmentFile<'_>, lists: bool, nulls: bool) -> Result<Ordinals> {
    let mut all = Ordinals::default();
    all.insert_span(0..file.root::<Directory>()?.rows);
    Ok(match (lists, nulls) {
        (true, true) => all,
        (true, false) => all.without(&*Directory::nulls(file)?),
        (false, true) => Directory::nulls(file)?.as_ref().clone(),
        (false, false) => Ordinals::default(),
    })
}

/// Returns the rows whose lists pass `labels`, or that fail it if `outcome` is false. Complementing is safe within a
/// segment, which knows all of its rows. It is not safe once coverage has been applied.
pub(super) fn by_labels(
    file: &SegmentFile<'_>,
    labels: &Labels,
    outcome: bool,
) -> Result<Ordinals> {
    let lists = || by_nullness(file, true, false);
    let mut sets = labels.0.iter().map(|set| rows_with(file, set));
    let mut having = sets.next().unwrap_or_else(lists)?;
    while !having.is_empty()
        && let Some(set) = sets.next()
    {
        having = having.within(&set?);
    }
    Ok(if outcome { having } else { lists()?.without(&having) })
}
