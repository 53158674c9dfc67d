//! The change rules that read one index: `DISTINCT`, and the top k of each partition.

use std::fmt::{self, Display};

use fragmenta::{Database, Result};

use crate::delta::{Sink, inconsistent_delta};
use crate::state::{Buffer, Codec, Index, Ranges, Reader, Runs, Weighted};

/// Emits the rows whose first copy has entered `index`, or whose last copy has left it.
pub(super) fn distinct(
    index: &Index,
    codec: &Codec,
    database: &Database,
    emit: Sink<'_>,
) -> Result<()> {
    for batch in index.delta().all(database)? {
        let batch = batch?;
        let mut before = vec![0; batch.len()];
        index.before().visit(&Ranges::of_keys(batch.entries.iter()), |row, copies| {
            copies.next().map(|found| before[row] = found.map_or(0, |(_, count)| count))
        })?;
        let mut flipped = Weighted::default();
        for ((entry, change), before) in batch.iter().zip(before) {
            match (before, before + change) {
                (_, ..0) => return Err(inconsistent_delta()),
                (0, _) => flipped.push(entry, 1),
                (_, 0) => flipped.push(entry, -1),
                _ => {}
            }
        }
        emit(codec.decode_delta(flipped)?)?;
    }
    Ok(())
}

/// What the limit of a [`TopK`] counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Counting {
    /// Rows, as `LIMIT` and `row_number` do.
    Rows,
    /// Rows, but the rows that tie with the last one are kept too, as by `rank`.
    RowsWithTies,
    /// Distinct sort keys, as `dense_rank` does.
    Keys,
}

/// The first rows of each partition of an index, whose columns are the partition's key, the sort key, and the rest.
/// The rest breaks ties, so the result depends only on the rows.
///
/// A refresh reads the first rows of each partition that has changed, as they were and as they are.
#[derive(Debug, PartialEq)]
pub(crate) struct TopK {
    pub(crate) partition_columns: usize,
    pub(crate) sort_columns: usize,
    /// The rows to pass over. It must be 0 unless rows are counted.
    pub(crate) skip: i64,
    pub(crate) limit: i64,
    pub(crate) counting: Counting,
}

impl TopK {
    pub(super) fn delta(
        &self,
        index: &Index,
        codec: &Codec,
        database: &Database,
        emit: Sink<'_>,
    ) -> Result<()> {
        let (changed, mut batch) = (Buffer::new(database), Weighted::default());
        index.delta().for_each_key(codec, self.partition_columns, |partitions| {
            for (rows, sign) in [(index.before(), -1), (index.after(), 1)] {
                rows.visit(partitions, |_, partition| {
                    self.read_first(partition, codec, |entry, copies| {
                        changed.gather(&mut batch, entry, sign * copies)
                    })
                })?;
            }
            Ok(())
        })?;
        changed.push(batch)?;
        Runs::of(&changed.finish()?).emit(codec, database, emit)
    }

    fn read_first(
        &self,
        partition: &mut Reader<'_>,
        codec: &Codec,
        mut take: impl FnMut(&[u8], i64) -> Result<()>,
    ) -> Result<()> {
        let end = self.skip.saturating_add(self.limit);
        let (mut counted, mut last_key) = (0, None::<Vec<u8>>);
        while (counted < end || self.counting != Counting::Rows)
            && let Some((entry, copies)) = partition.next()?
        {
            if copies < 0 {
                return Err(inconsistent_delta());
            }
            if self.counting == Counting::Rows {
                let kept = counted.saturating_add(copies).min(end) - counted.max(self.skip);
                counted = counted.saturating_add(copies);
                if kept > 0 {
                    take(entry, kept)?;
                }
                continue;
            }
            let key = codec.key(entry, self.partition_columns + self.sort_columns)?;
            let is_new_key = last_key.as_deref() != Some(key);
            if is_new_key {
                if counted >= end {
                    break;
                }
                last_key = Some(key.to_vec());
            }
            counted += if self.counting == Counting::Keys { i64::from(is_new_key) } else { copies };
            take(entry, copies)?;
        }
        Ok(())
    }
}

impl Display for TopK {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { partition_columns, sort_columns, skip, limit, counting } = self;
        let counted = match counting {
            Counting::Rows => "rows",
            Counting::RowsWithTies => "rows with ties",
            Counting::Keys => "keys",
        };
        write!(
            f,
            "TopK({limit} {counted} after {skip}; {partition_columns} to partition by; {sort_columns} to sort by)"
        )
    }
}
