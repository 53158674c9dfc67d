//! Searching a zonemap segment.

use std::ops::Range;

use fragmenta_filter::KeySet;
use fragmenta_format::Result;

use super::layout::{PAGE_ZONES, Root, Zone, Zones};
use crate::{Matches, SegmentFile};

enum Verdict {
    NoRow,
    EveryRow,
    CannotTell,
}

pub(super) fn search(file: &SegmentFile<'_>, keys: &KeySet) -> Result<Matches> {
    let root = file.root::<Root>()?;
    let rows = |zones: Range<usize>| {
        let first_row = |zone: usize| {
            (zone as u64).saturating_mul(root.rows_per_zone.into()).min(root.rows.into()) as u32
        };
        first_row(zones.start)..first_row(zones.end)
    };
    let mut matches = Matches::default();
    for (page, whole) in root.pages.0.iter().enumerate() {
        let first = page * PAGE_ZONES;
        match judge(whole, keys) {
            Verdict::NoRow => {}
            Verdict::EveryRow => matches.sure.insert_span(rows(first..first + PAGE_ZONES)),
            Verdict::CannotTell => {
                for (number, zone) in (first..).zip(&file.page::<Zones>(page as u32)?.0) {
                    match judge(zone, keys) {
                        Verdict::NoRow => {}
                        Verdict::EveryRow => matches.sure.insert_span(rows(number..number + 1)),
                        Verdict::CannotTell => matches.maybe.insert_span(rows(number..number + 1)),
                    }
                }
            }
        }
    }
    Ok(matches)
}

fn judge(zone: &Zone, keys: &KeySet) -> Verdict {
    let bounds = zone.bounds.as_ref();
    let some_pass = (zone.has_null && keys.has_null())
        || bounds.is_some_and(|(low, high)| keys.overlaps(low, high));
    if !some_pass {
        Verdict::NoRow
    } else if (!zone.has_null || keys.has_null())
        && bounds.is_none_or(|(low, high)| keys.encloses(low, high))
    {
        Verdict::EveryRow
    } else {
        Verdict::CannotTell
    }
}
