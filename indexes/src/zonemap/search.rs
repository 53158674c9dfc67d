//! Searching a zonemap segment.

use std::ops::Range;

use fragmenta_filter::KeySet;
use fragmenta_format::Result;

use super::layout::{PAGE_ZONES, Root, Zones};
use crate::bounds::{all_match, may_match};
use crate::{Matches, SegmentFile};

pub(super) fn search(file: &SegmentFile<'_>, keys: &KeySet) -> Result<Matches> {
    let root = file.root::<Root>()?;
    let rows = |zones: Range<usize>| {
        let first_row = |zone: usize| {
            (zone as u64).saturating_mul(root.rows_per_zone.into()).min(root.rows.into()) as u32
        };
        first_row(zones.start)..first_row(zones.end)
    };
    let mut matches = Matches::default();
    for (page, whole) in root.pages.0.iter().enumerate().filter(|(_, whole)| may_match(whole, keys))
    {
        let first = page * PAGE_ZONES;
        if all_match(whole, keys) {
            matches.sure.insert_span(rows(first..first + PAGE_ZONES));
            continue;
        }
        let zones = file.page::<Zones>(page as u32)?;
        for (number, zone) in (first..).zip(&zones.0).filter(|(_, zone)| may_match(zone, keys)) {
            let found = if all_match(zone, keys) { &mut matches.sure } else { &mut matches.maybe };
            found.insert_span(rows(number..number + 1));
        }
    }
    Ok(matches)
}
