//! The range build: splits one sorted run into segments with consecutive key ranges. NULL sorts after every key.

use fragmenta_format::Result;

use crate::postings::{Groups, Layout, Run, Sorted, Spill, merge};
use crate::{Job, Ordinals, Renumbering, Written};

/// The number of rows that are copied into a range at a time, which bounds the memory of the copy.
const STEP_ROWS: usize = 4096;

pub(super) fn write(
    sorted: Sorted<'_>,
    size: usize,
    layout: Layout,
    job: Job<'_>,
) -> Result<Vec<Written>> {
    let mut rest = RunReader { run: sorted.run, groups: Groups::default(), position: 0 };
    let mut nulls = sorted.nulls.iter();
    let range = |_| {
        // A segment renumbers its rows from 0, so the whole range must be known before its first page is written.
        let mut members = Members::new(size, sorted.rows);
        let mut left = size;
        let run = Spill::default().write(Box::new(std::iter::from_fn(|| {
            let taken = rest.take(STEP_ROWS.min(left)).transpose()?;
            Some(taken.inspect(|groups| {
                members.extend(groups.rows.iter().copied());
                left -= groups.rows.len();
            }))
        })))?;
        let nulls: Ordinals = nulls.by_ref().take(left).collect();
        members.extend(nulls.iter());

        let (rows, rank) = members.finish();
        let run = merge(vec![Box::new(run.map(|groups| Ok(groups?.map_rows(&rank))))], job.budget);
        let nulls = nulls.iter().filter_map(&rank).collect();
        let count = rows.len() as u32;
        let written = Sorted { run, nulls, rows: count }.write(layout, job)?;
        Ok(Written { rows: Some(rows), ..written })
    };
    (0..sorted.rows).step_by(size).map(range).collect()
}

/// The set of rows in one range. It takes less than a byte for each row of the build, whatever the range's size.
enum Members {
    Few(Vec<u32>),
    /// A bit for each row of the build.
    Many(Vec<u64>),
}

/// Maps a row's ordinal in the build to its ordinal in the range.
type Rank = Box<dyn Fn(u32) -> Option<u32> + Sync>;

impl Members {
    /// Creates an empty set for a range of `size` out of `total` rows.
    fn new(size: usize, total: u32) -> Self {
        match total.div_ceil(u64::BITS) as usize {
            words if size < words => Self::Few(Vec::with_capacity(size)),
            words => Self::Many(vec![0; words]),
        }
    }

    fn extend(&mut self, more: impl Iterator<Item = u32>) {
        match self {
            Self::Few(rows) => rows.extend(more),
            Self::Many(bits) => more.for_each(|row| bits[row as usize / 64] |= 1 << (row % 64)),
        }
    }

    fn finish(self) -> (Ordinals, Rank) {
        match self {
            Self::Few(rows) => {
                let rows = Ordinals::from_slices(&[&rows]);
                let ranks = Renumbering::new(rows.spans(), std::iter::once(0..rows.len() as u32));
                (rows, Box::new(move |row| ranks.get(row)))
            }
            Self::Many(bits) => {
                let rows = Ordinals::from_words(&bits);
                let before = bits.iter().scan(0, |count, word| {
                    Some(std::mem::replace(count, *count + word.count_ones()))
                });
                let before: Vec<u32> = before.collect();
                let rank = move |row: u32| {
                    let word = row as usize / 64;
                    let lower = (1 << (row % 64)) - 1;
                    Some(before[word] + (bits[word] & lower).count_ones())
                };
                (rows, Box::new(rank))
            }
        }
    }
}

/// Reads a run a given number of rows at a time.
struct RunReader<'a> {
    run: Run<'a>,
    groups: Groups,
    position: usize,
}

impl RunReader<'_> {
    /// Returns up to `max_rows` more rows, or `None` if the run has ended or `max_rows` is 0.
    fn take(&mut self, max_rows: usize) -> Result<Option<Groups>> {
        while self.position == self.groups.rows.len() {
            let Some(next) = self.run.next() else { return Ok(None) };
            (self.groups, self.position) = (next?, 0);
        }
        let span = self.position..self.groups.rows.len().min(self.position + max_rows);
        let mut taken = Groups::default();
        self.position = span.end;
        Ok((max_rows > 0).then(|| {
            let keys = self.groups.keys_of(span.clone());
            keys.for_each(|key| {
                taken.push(self.groups.keys.get(key), self.groups.rows_within(key, &span))
            });
            taken
        }))
    }
}
