//! proptest strategies. Each draws from a [`Random`], and shrinks toward fewer rows and shallower filters.

use fragmenta::arrow::array::RecordBatch;
use fragmenta::arrow::datatypes::{DataType, SchemaRef};
use proptest::prelude::*;

use crate::{Filter, History, Random};

/// A seeded [`Random`], for a test that draws values as it runs.
pub fn random() -> impl Strategy<Value = Random> {
    any::<u64>().no_shrink().prop_map(Random::new)
}

/// A type that can be indexed.
pub fn ordered_type() -> impl Strategy<Value = DataType> {
    prop::sample::select(Random::ordered_types())
}

/// Any type that a table can hold, including nested types.
pub fn data_type() -> impl Strategy<Value = DataType> {
    (random(), 0..4usize).prop_map(|(mut random, depth)| random.data_type(depth))
}

/// A schema, as [`Random::schema`] makes it.
pub fn schema() -> impl Strategy<Value = SchemaRef> {
    random().prop_map(|mut random| random.schema())
}

/// A batch of 1 to `max_rows` rows.
pub fn rows(schema: SchemaRef, max_rows: usize) -> impl Strategy<Value = RecordBatch> {
    (random(), 1..=max_rows).prop_map(move |(mut random, rows)| random.batch(&schema, rows))
}

/// A filter on the columns of `schema`.
pub fn filter(schema: SchemaRef) -> impl Strategy<Value = Filter> {
    (random(), 0..4usize).prop_map(move |(mut random, depth)| random.filter(&schema, depth))
}

/// Some rows of any schema, and a filter on them.
pub fn rows_and_filter() -> impl Strategy<Value = (RecordBatch, Filter)> {
    schema().prop_flat_map(|schema| (rows(schema.clone(), 60), filter(schema)))
}

/// A history of up to `max_steps` steps. It shrinks to the first step that fails.
pub fn history(max_steps: usize) -> impl Strategy<Value = History> {
    (any::<u64>().no_shrink(), 1..=max_steps).prop_map(|(seed, steps)| History::new(seed, steps))
}
