//! Searching an ngram segment, rarest gram first.

use std::sync::Arc;

use fragmenta_filter::{KeyRange, Literals, Query};
use fragmenta_format::Result;

use crate::key_list::common_prefix;
use crate::postings::{Directory, SetsPage};
use crate::{Ordinals, SegmentFile};

/// The maximum number of grams that are read for one pattern. The commoner grams of a long pattern cost more to read
/// than they save.
const MAX_GRAMS: usize = 12;

/// The grams that a row must have.
pub(super) enum Grams {
    /// Every one of these grams, and every nested condition. At least one of the two lists is not empty.
    All(Vec<u64>, Vec<Grams>),
    Any(Vec<Grams>),
}

impl Grams {
    /// Returns `None` if a row can pass `query` without containing any gram.
    pub(super) fn of(query: &Query) -> Option<Self> {
        match query {
            Query::Text(pattern, true) => Self::of_literals(pattern.literals()),
            Query::Keys(keys) if !keys.has_null() => {
                Self::of_literals(&Literals::Any(keys.ranges().iter().map(shared_start).collect()))
            }
            _ => None,
        }
    }

    fn of_literals(literals: &Literals) -> Option<Self> {
        let mut grams = Vec::new();
        let mut others = Vec::new();
        match literals {
            Literals::Any(parts) => {
                return parts.iter().map(Self::of_literals).collect::<Option<_>>().map(Self::Any);
            }
            Literals::Text(text) => {
                let usable = text.windows(3).filter(|gram| !gram.contains(&b' '));
                grams.extend(
                    usable
                        .map(|gram| u64::from(u32::from_be_bytes([0, gram[0], gram[1], gram[2]]))),
                );
            }
            Literals::All(parts) => {
                for part in parts.iter().filter_map(Self::of_literals) {
                    match part {
                        Self::All(part_grams, nested) => {
                            grams.extend(part_grams);
                            others.extend(nested);
                        }
                        any => others.push(any),
                    }
                }
            }
        }
        grams.sort_unstable();
        grams.dedup();
        (grams.len() + others.len() > 0).then_some(Self::All(grams, others))
    }

    /// Returns the rows that have the required grams, in ascending order.
    pub(super) fn search(&self, file: &SegmentFile<'_>) -> Result<Vec<u32>> {
        let (grams, others) = match self {
            Self::All(grams, others) => (grams, others),
            Self::Any(parts) => {
                let found = parts
                    .iter()
                    .map(|part| part.search(file))
                    .collect::<Result<Vec<Vec<u32>>>>()?;
                let lists = Vec::from_iter(found.iter().map(Vec::as_slice));
                return Ok(Ordinals::from_slices(&lists).iter().collect());
            }
        };
        let root = file.root::<Directory>()?;
        let mut ranges: Vec<KeyRange> =
            grams.iter().map(|gram| KeyRange::point(&gram.to_be_bytes())).collect();
        ranges.sort_by_cached_key(|range| root.entries_in(root.pages_for(range)));

        let mut rows: Option<Vec<u32>> = None;
        for range in ranges.iter().take(MAX_GRAMS) {
            let pages: Vec<Arc<SetsPage>> = file.pages(root.pages_for(range))?;
            let lists = pages
                .iter()
                .map(|page| &page.0.rows[page.0.span_of(page.0.keys.positions_in(range))]);
            if intersect(&mut rows, &lists.collect::<Vec<&[u32]>>()) {
                return Ok(Vec::new());
            }
        }
        for other in others {
            if intersect(&mut rows, &[&other.search(file)?]) {
                break;
            }
        }
        Ok(rows.unwrap_or_default())
    }
}

/// Returns the prefix that every text in `range` starts with.
fn shared_start(range: &KeyRange) -> Literals {
    let shared =
        &range.start[..range.end.as_ref().map_or(0, |end| common_prefix(&range.start, end))];
    Literals::text(shared.utf8_chunks().next().map_or("", |chunk| chunk.valid()))
}

/// Intersects `rows` with the concatenation of `lists`, which is ascending. `None` stands for all rows. Returns
/// whether no row is left.
fn intersect(rows: &mut Option<Vec<u32>>, mut lists: &[&[u32]]) -> bool {
    let Some(rows) = rows else { return rows.insert(lists.concat()).is_empty() };
    let mut list: &[u32] = &[];
    rows.retain(|row| {
        while list.last().is_none_or(|last| last < row) {
            let Some(next) = lists.split_off_first() else { return false };
            list = next;
        }
        let mut stride = 8;
        while stride < list.len() && list[stride - 1] < *row {
            stride *= 4;
        }
        list = &list[list[..stride.min(list.len())].partition_point(|other| other < row)..];
        list.first() == Some(row)
    });
    rows.is_empty()
}
