//! Cuts one sorted order into segments. NULL comes after every key.

use fragmenta_format::Result;

use crate::postings::{Groups, Layout, Run, Sorted, Spill, merge};
use crate::{Job, Ordinals, Renumbering, Written};

/// A range is copied so many rows at a time.
const STEP_ROWS: usize = 4096;

pub(super) fn write(
    sorted: Sorted<'_>,
    size: usize,
    layout: Layout,
    job: Job<'_>,
) -> Result<Vec<Written>> {
    let (mut rest, mut nulls) =
        (Rest { run: sorted.run, groups: Groups::default(), at: 0 }, sorted.nulls.iter());
    let range = |_| {
        // A segment numbers its own rows, so they must all be known before its first page is written.
        let mut rows = Vec::new();
        let run = Spill::default().keep(Box::new(std::iter::from_fn(|| {
            let taken = rest.take(STEP_ROWS.min(size - rows.len())).transpose()?;
            Some(taken.inspect(|groups| rows.extend_from_slice(&groups.rows)))
        })))?;
        let nulls: Ordinals = nulls.by_ref().take(size - rows.len()).collect();
        let rows = Ordinals::union([&Ordinals::from_slices(&[&std::mem::take(&mut rows)]), &nulls]);

        let count = rows.len() as u32;
        let ordinals = Renumbering::new(rows.spans(), std::iter::once(0..count));
        let run =
            merge(vec![Box::new(run.map(|groups| Ok(groups?.renumbered(&ordinals))))], job.budget);
        let nulls = nulls.iter().filter_map(|old| ordinals.get(old)).collect();
        Ok(Written { rows: Some(rows), ..Sorted { run, nulls, rows: count }.write(layout, job)? })
    };
    (0..sorted.rows).step_by(size).map(range).collect()
}

/// What is left of a run.
struct Rest<'a> {
    run: Run<'a>,
    groups: Groups,
    at: usize,
}

impl Rest<'_> {
    /// The next rows, if any are left and any are asked for.
    fn take(&mut self, most: usize) -> Result<Option<Groups>> {
        while self.at == self.groups.rows.len() {
            let Some(next) = self.run.next() else { return Ok(None) };
            (self.groups, self.at) = (next?, 0);
        }
        let (span, mut taken) =
            (self.at..self.groups.rows.len().min(self.at + most), Groups::default());
        self.at = span.end;
        Ok((most > 0).then(|| {
            let keys = self.groups.keys_of(span.clone());
            keys.for_each(|key| {
                taken.push(self.groups.keys.get(key), self.groups.rows_within(key, &span))
            });
            taken
        }))
    }
}
