//! Shorthands for building and searching segments in memory.

use std::collections::BTreeSet;

use arrow::array::{ArrayRef, RecordBatch};
use fragmenta_conformance::Segment;
use fragmenta_filter::{Condition, Predicate, Query};
use fragmenta_format::Options;

/// Returns the rows that `segment` does not rule out.
pub(crate) fn candidates(
    segment: &Segment<'_>,
    predicate: Predicate,
    rows: &RecordBatch,
) -> BTreeSet<u32> {
    let found = segment.search(&query(&predicate, rows).unwrap()).unwrap();
    found.sure.iter().chain(found.maybe.iter()).collect()
}

pub(crate) fn query(predicate: &Predicate, rows: &RecordBatch) -> Option<Query> {
    match predicate.bind(&rows.schema()).unwrap() {
        Condition::Leaf(leaf) => Some(leaf.query),
        _ => None,
    }
}

pub(crate) fn batch(values: ArrayRef) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable([("k", values, true)]).unwrap()
}

pub(crate) fn options(pairs: &[(&str, &str)]) -> Options {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}
