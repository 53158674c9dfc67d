//! Rows in memory, ordered by a key.

mod access;

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::arrow::row::RowConverter;
use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Cast, Expr};
use fragmenta::Result;
use fragmenta_memory::groups;
use fragmenta_provider::from_datafusion;
use rayon::prelude::*;

pub(crate) use self::access::{Access, Kind};
use crate::delta::{
    Encoded, Keyed, Keys, Physical, Weighted, all_physical, converter, evaluate, out_of_step,
    retyped, typed,
};

/// What an entry takes beside its bytes: its place in the tree, and the allocator's share.
const ENTRY_BYTES: usize = 64;

const BATCH_ROWS: usize = 8192;

/// A build encodes batches side by side, so many bytes of them at a time.
const CHUNK_BYTES: usize = 8 << 20;

/// The columns of some rows, and their key.
#[derive(Debug)]
pub(crate) struct Layout {
    pub(crate) schema: SchemaRef,
    /// They name columns without a qualifier.
    pub(crate) keys: Vec<Expr>,
    key_types: Vec<DataType>,
    compiled: Vec<Physical>,
    converter: RowConverter,
}

impl Layout {
    pub(crate) fn new(schema: SchemaRef, keys: Vec<Expr>, state: &SessionState) -> Result<Self> {
        let compiled = all_physical(
            &keys,
            &Arc::new(DFSchema::try_from(schema.clone()).map_err(from_datafusion)?),
            state,
        )?;
        let key_types = compiled
            .iter()
            .map(|key| key.data_type(&schema))
            .collect::<Result<Vec<DataType>, _>>()
            .map_err(from_datafusion)?;
        let converter = converter(schema.fields().iter().map(|field| field.data_type()))?;
        Ok(Self { schema, keys, key_types, compiled, converter })
    }

    /// The ranges that hold the rows with `keys`, if those pin the first part of the key at least.
    pub(crate) fn ranges(&self, keys: &Keys) -> Result<Option<Vec<KeyRange>>> {
        let pinned = self.keys.iter().zip(&self.key_types).map_while(|(own, data_type)| {
            // A join of two integer types widens one. A value that the narrower cannot hold becomes NULL, which finds no wrong row.
            let is_it = |expr: &Expr| match expr {
                Expr::Cast(Cast { expr, field })
                    if data_type.is_integer()
                        && field.data_type().is_integer()
                        && **expr == *own =>
                {
                    true
                }
                _ => expr == own,
            };
            Some(cast(&keys.values[keys.exprs.iter().position(is_it)?], data_type))
        });
        let pinned = pinned.collect::<Result<Vec<_>, _>>()?;
        let (Some(first), encoded) = (pinned.first(), Encoded::keys(&pinned)?) else {
            return Ok(None);
        };
        Ok(Some(KeyRange::merged(
            (0..first.len())
                .map(|row| KeyRange::starting_with(encoded.get(row).to_vec()))
                .collect(),
        )))
    }

    fn entries(&self, rows: &RecordBatch, weight: impl Fn(usize) -> i64) -> Result<Vec<Entry>> {
        let rows = retyped(&self.schema, rows)?;
        let (keys, whole) = (
            Encoded::keys(&evaluate(&self.compiled, &rows)?)?,
            self.converter.convert_columns(rows.columns())?,
        );
        let entry = |row: usize| {
            let key = keys.get(row);
            (
                [key, whole.row(row).data()].concat().into(),
                Tally { key_bytes: key.len(), count: weight(row) },
            )
        };
        Ok((0..rows.num_rows()).map(entry).collect())
    }

    fn decode(&self, rows: &[&[u8]]) -> Result<RecordBatch> {
        let parser = self.converter.parser();
        typed(
            &self.schema,
            &self.converter.convert_rows(rows.iter().map(|row| parser.parse(row)))?,
            rows.len(),
        )
    }
}

/// The entries from `start` on, and before `end`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct KeyRange {
    start: Vec<u8>,
    end: Option<Vec<u8>>,
}

impl KeyRange {
    fn starting_with(prefix: Vec<u8>) -> Self {
        Self { end: past(&prefix), start: prefix }
    }

    /// The same entries, in ranges that ascend and do not overlap.
    fn merged(mut all: Vec<Self>) -> Vec<Self> {
        all.retain(|own| own.end.as_ref().is_none_or(|end| own.start < *end));
        all.sort_unstable();
        all.dedup_by(|next, last| {
            let overlaps = last.end.as_ref().is_none_or(|end| next.start < *end);
            if overlaps {
                last.end = last.end.take().zip(next.end.take()).map(|(a, b)| a.max(b));
            }
            overlaps
        });
        all
    }
}

/// The least bytes above all that start with `prefix`, if there are any.
fn past(prefix: &[u8]) -> Option<Vec<u8>> {
    let last = prefix.iter().rposition(|byte| *byte < u8::MAX)?;
    Some([&prefix[..last], &[prefix[last] + 1]].concat())
}

#[derive(Clone, Copy, Debug)]
struct Tally {
    key_bytes: usize,
    count: i64,
}

/// A row's key and then the row, as bytes.
type Entry = (Box<[u8]>, Tally);

/// Equal rows are one entry with a count.
#[derive(Debug)]
pub(crate) struct Arranged {
    pub(crate) layout: Arc<Layout>,
    entries: BTreeMap<Box<[u8]>, Tally>,
    pub(crate) bytes: usize,
}

/// A change that is known to fit: entries with their new counts, and the size afterwards.
pub(crate) struct Patch {
    entries: Vec<Entry>,
    pub(crate) bytes: usize,
}

impl Arranged {
    /// Encodes and sorts on all threads. It tells `check` its size as it grows.
    pub(crate) fn build(
        layout: Arc<Layout>,
        rows: impl Iterator<Item = Result<RecordBatch>>,
        mut check: impl FnMut(usize) -> Result<()>,
    ) -> Result<Self> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for chunk in groups(rows, CHUNK_BYTES) {
            let encoded = chunk?
                .par_iter()
                .map(|batch| layout.entries(batch, |_| 1).map(summed))
                .collect::<Result<Vec<Vec<Entry>>>>()?;
            bytes += encoded.iter().map(|own| size(own)).sum::<usize>();
            entries.extend(encoded.into_iter().flatten());
            if check(bytes).is_err() {
                entries = summed(entries);
                bytes = size(&entries);
                check(bytes)?;
            }
        }
        let entries = summed(entries);
        Ok(Self { layout, bytes: size(&entries), entries: entries.into_iter().collect() })
    }

    pub(crate) fn prepare(&self, change: &Weighted) -> Result<Patch> {
        let (mut entries, mut bytes) =
            (summed(self.layout.entries(&change.rows, |row| change.weights[row])?), self.bytes);
        for (entry, tally) in &mut entries {
            let (before, own) = (
                self.entries.get(entry).map_or(0, |before| before.count),
                entry.len() + ENTRY_BYTES,
            );
            tally.count += before;
            bytes =
                bytes + if tally.count > 0 { own } else { 0 } - if before > 0 { own } else { 0 };
        }
        if entries.iter().any(|(_, tally)| tally.count < 0) {
            Err(out_of_step())
        } else {
            Ok(Patch { entries, bytes })
        }
    }

    pub(crate) fn apply(&mut self, patch: Patch) {
        for (entry, tally) in patch.entries {
            let _ = if tally.count == 0 {
                self.entries.remove(&entry)
            } else {
                self.entries.insert(entry, tally)
            };
        }
        self.bytes = patch.bytes;
    }

    /// The rows in some ranges, in order or backwards. The batches start at about `first` rows, and grow.
    pub(crate) fn read<'a>(
        &'a self,
        ranges: &'a [KeyRange],
        is_backward: bool,
        first: usize,
    ) -> impl Iterator<Item = Result<RecordBatch>> + 'a {
        let entries = ranges.iter().flat_map(|KeyRange { start, end }| {
            self.entries.range::<[u8], _>((
                Bound::Included(&start[..]),
                end.as_deref().map_or(Bound::Unbounded, Bound::Excluded),
            ))
        });
        let entries: Box<dyn Iterator<Item = _>> =
            if is_backward { Box::new(entries.rev()) } else { Box::new(entries) };
        let mut rows =
            entries.flat_map(|(entry, tally)| (0..tally.count).map(|_| &entry[tally.key_bytes..]));
        let sizes = std::iter::successors(Some(first.clamp(1, BATCH_ROWS)), |size| {
            Some(BATCH_ROWS.min(size * 4))
        });
        sizes
            .map(move |size| rows.by_ref().take(size).collect::<Vec<&[u8]>>())
            .take_while(|rows| !rows.is_empty())
            .map(|rows| self.layout.decode(&rows))
    }
}

impl Keyed for Arranged {
    fn find(&self, keys: &Keys, _state: &SessionState) -> Result<Vec<RecordBatch>> {
        self.read(
            &self.layout.ranges(keys)?.unwrap_or_else(|| vec![KeyRange::default()]),
            false,
            usize::MAX,
        )
        .collect()
    }
}

/// Sorted, with equal rows as one.
fn summed(mut entries: Vec<Entry>) -> Vec<Entry> {
    entries.par_sort_unstable_by(|a, b| a.0.cmp(&b.0));
    entries.dedup_by(|(next, more), (last, tally)| {
        tally.count += if next == last { more.count } else { 0 };
        next == last
    });
    entries
}

fn size(entries: &[Entry]) -> usize {
    entries.iter().map(|(entry, _)| entry.len() + ENTRY_BYTES).sum()
}
