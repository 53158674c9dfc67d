//! An in-memory multiset of rows, ordered by a key. It holds an arrangement's rows.
//!
//! Each distinct row is one entry of a B-tree. The entry's bytes are the encoded key followed by
//! the encoded row, so a key or a key prefix corresponds to a range of entries.

mod access;
mod encoding;

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::arrow::row::RowConverter;
use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;
use fragmenta::Result;
use fragmenta_memory::groups;
use fragmenta_provider::from_datafusion;
use rayon::prelude::*;

pub(crate) use self::access::{Access, Kind};
use self::encoding::{Encoded, converter, evaluate};
pub(crate) use self::encoding::{Physical, evaluate_predicate};
use crate::delta::{BATCH_ROWS, Delta, batch_of, inconsistent_delta};
use crate::execute::SESSION;
use crate::state::map_floats;

/// The estimated overhead of an entry: its slot in the tree, and the allocator's bookkeeping.
const ENTRY_BYTES: usize = 64;

/// A build encodes batches in parallel, in groups of about this many bytes.
const CHUNK_BYTES: usize = 8 << 20;

/// The schema of the rows, and the key that orders them.
#[derive(Debug)]
pub(crate) struct Layout {
    pub(crate) schema: SchemaRef,
    /// The key expressions, with unqualified column names.
    pub(crate) keys: Vec<Expr>,
    key_types: Vec<DataType>,
    compiled: Vec<Physical>,
    converter: RowConverter,
}

impl Layout {
    pub(crate) fn new(schema: SchemaRef, keys: Vec<Expr>) -> Result<Self> {
        let columns = DFSchema::try_from(schema.clone()).map_err(from_datafusion)?;
        let compiled = keys.iter().map(|key| SESSION.create_physical_expr(key.clone(), &columns));
        let compiled = compiled.collect::<Result<Vec<Physical>, _>>().map_err(from_datafusion)?;
        let key_types = compiled
            .iter()
            .map(|key| key.data_type(&schema))
            .collect::<Result<Vec<DataType>, _>>()
            .map_err(from_datafusion)?;
        let converter = converter(schema.fields().iter().map(|field| field.data_type()))?;
        Ok(Self { schema, keys, key_types, compiled, converter })
    }

    fn entries(
        &self,
        columns: &[ArrayRef],
        rows: usize,
        weight: impl Fn(usize) -> i64,
    ) -> Result<Vec<Entry>> {
        // The change rules store every NaN with the same bits. Do so here too, or a deletion would not find its row.
        let single_nan =
            |values| map_floats(values, |float| if float.is_nan() { f64::NAN } else { float });
        let rows = batch_of(
            &self.schema,
            &columns.iter().map(single_nan).collect::<Result<Vec<_>>>()?,
            rows,
        )?;
        let (keys, whole) = (
            Encoded::keys(&evaluate(&self.compiled, &rows)?)?,
            self.converter.convert_columns(rows.columns())?,
        );
        let entry = |row: usize| {
            let key = keys.get(row);
            (
                [key, whole.row(row).data()].concat().into(),
                EntryInfo { key_bytes: key.len(), count: weight(row) },
            )
        };
        Ok((0..rows.num_rows()).map(entry).collect())
    }

    fn decode(&self, rows: &[&[u8]]) -> Result<RecordBatch> {
        let parser = self.converter.parser();
        batch_of(
            &self.schema,
            &self.converter.convert_rows(rows.iter().map(|row| parser.parse(row)))?,
            rows.len(),
        )
    }
}

/// The entries from `start`, inclusive, to `end`, exclusive. Without an `end`, the range is
/// unbounded.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct KeyRange {
    start: Vec<u8>,
    end: Option<Vec<u8>>,
}

impl KeyRange {
    fn starting_with(prefix: Vec<u8>) -> Self {
        Self { end: prefix_end(&prefix), start: prefix }
    }

    /// Sorts the ranges, drops the empty ones, and merges those that overlap.
    fn merged(mut all: Vec<Self>) -> Vec<Self> {
        all.retain(|range| range.end.as_ref().is_none_or(|end| range.start < *end));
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

/// Returns the smallest byte string that is greater than every string starting with `prefix`, if
/// there is one.
fn prefix_end(prefix: &[u8]) -> Option<Vec<u8>> {
    let last = prefix.iter().rposition(|byte| *byte < u8::MAX)?;
    Some([&prefix[..last], &[prefix[last] + 1]].concat())
}

#[derive(Clone, Copy, Debug)]
struct EntryInfo {
    key_bytes: usize,
    count: i64,
}

/// The encoded key followed by the encoded row, with the key's length and the row's count.
type Entry = (Box<[u8]>, EntryInfo);

/// Rows in key order. Equal rows share one entry, which counts them.
#[derive(Debug)]
pub(crate) struct OrderedRows {
    pub(crate) layout: Arc<Layout>,
    entries: BTreeMap<Box<[u8]>, EntryInfo>,
    pub(crate) bytes: usize,
}

/// A validated delta, which can be applied without failing: the affected entries with their new
/// counts, and the total size afterwards.
pub(crate) struct Patch {
    entries: Vec<Entry>,
    pub(crate) bytes: usize,
}

impl OrderedRows {
    /// Encodes and sorts `rows` in parallel. Calls `check` with the size so far, and fails if it
    /// does.
    pub(crate) fn build(
        layout: Arc<Layout>,
        rows: impl Iterator<Item = Result<RecordBatch>>,
        mut check: impl FnMut(usize) -> Result<()>,
    ) -> Result<Self> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        for chunk in groups(rows, CHUNK_BYTES) {
            let encoded = chunk?
                .par_iter()
                .map(|batch| {
                    layout.entries(batch.columns(), batch.num_rows(), |_| 1).map(consolidate)
                })
                .collect::<Result<Vec<Vec<Entry>>>>()?;
            bytes += encoded.iter().map(|entries| size(entries)).sum::<usize>();
            entries.extend(encoded.into_iter().flatten());
            if check(bytes).is_err() {
                entries = consolidate(entries);
                bytes = size(&entries);
                check(bytes)?;
            }
        }
        let entries = consolidate(entries);
        Ok(Self { layout, bytes: size(&entries), entries: entries.into_iter().collect() })
    }

    /// Validates `delta` against the current rows, without changing them. Fails if it deletes a row
    /// that is not present. `check` is called with a bound on the size so far.
    pub(crate) fn prepare(
        &self,
        delta: impl Iterator<Item = Result<Delta>>,
        mut check: impl FnMut(usize) -> Result<()>,
    ) -> Result<Patch> {
        let (mut entries, mut held) = (Vec::new(), self.bytes);
        for batch in delta {
            let batch = batch?;
            let more =
                self.layout.entries(&batch.columns, batch.len(), |row| batch.weights[row])?;
            held += size(&more);
            check(held)?;
            entries.extend(more);
        }
        let mut entries = consolidate(entries);
        let mut bytes = self.bytes;
        for (entry, info) in &mut entries {
            let before = self.entries.get(entry).map_or(0, |before| before.count);
            let entry_bytes = entry.len() + ENTRY_BYTES;
            info.count += before;
            bytes = bytes + if info.count > 0 { entry_bytes } else { 0 }
                - if before > 0 { entry_bytes } else { 0 };
        }
        if entries.iter().any(|(_, info)| info.count < 0) {
            Err(inconsistent_delta())
        } else {
            Ok(Patch { entries, bytes })
        }
    }

    pub(crate) fn apply(&mut self, patch: Patch) {
        for (entry, info) in patch.entries {
            let _ = if info.count == 0 {
                self.entries.remove(&entry)
            } else {
                self.entries.insert(entry, info)
            };
        }
        self.bytes = patch.bytes;
    }

    /// Returns the rows in `ranges`, forward or backward. The first batch has about `first` rows
    /// and later ones grow, so that a small `LIMIT` decodes little.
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
            entries.flat_map(|(entry, info)| (0..info.count).map(|_| &entry[info.key_bytes..]));
        let sizes = std::iter::successors(Some(first.clamp(1, BATCH_ROWS)), |size| {
            Some(BATCH_ROWS.min(size * 4))
        });
        sizes
            .map(move |size| rows.by_ref().take(size).collect::<Vec<&[u8]>>())
            .take_while(|rows| !rows.is_empty())
            .map(|rows| self.layout.decode(&rows))
    }
}

/// Sorts `entries`, and merges equal rows by summing their counts.
fn consolidate(mut entries: Vec<Entry>) -> Vec<Entry> {
    entries.par_sort_unstable_by(|a, b| a.0.cmp(&b.0));
    entries.dedup_by(|(next, more), (last, info)| {
        info.count += if next == last { more.count } else { 0 };
        next == last
    });
    entries
}

fn size(entries: &[Entry]) -> usize {
    entries.iter().map(|(entry, _)| entry.len() + ENTRY_BYTES).sum()
}
