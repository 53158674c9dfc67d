//! Batches of rows with weights, and the operations on columns that the change rules share.

use datafusion::arrow::array::{
    Array, ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array,
};
use datafusion::arrow::compute::{CastOptions, FilterBuilder, cast_with_options, take};
use datafusion::arrow::datatypes::{DataType, FieldRef, SchemaRef};
use fragmenta::{Error, Result};
use fragmenta_format::layers::decoded_size;

/// The maximum number of rows in a batch that a rule makes.
pub(crate) const BATCH_ROWS: usize = 8192;

/// A part of a change to a multiset of rows. A weight of +n inserts n copies of its row, and −n deletes n copies. A
/// row may appear more than once.
#[derive(Clone, Debug)]
pub(crate) struct Delta {
    pub(crate) columns: Vec<ArrayRef>,
    pub(crate) weights: Vec<i64>,
}

/// Receives the batches of a delta, possibly from several threads at once.
pub(crate) type Sink<'a> = &'a (dyn Fn(Delta) -> Result<()> + Sync);

impl Delta {
    /// Gives each of `rows` the same weight, and casts its columns to the types of `fields`.
    pub(crate) fn uniform(rows: &RecordBatch, fields: &[FieldRef], weight: i64) -> Result<Self> {
        Ok(Self {
            columns: cast_all(rows.columns(), fields)?,
            weights: vec![weight; rows.num_rows()],
        })
    }

    pub(crate) fn len(&self) -> usize {
        self.weights.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.weights.is_empty()
    }

    pub(crate) fn negated(mut self) -> Self {
        self.weights.iter_mut().for_each(|weight| *weight = -*weight);
        self
    }

    /// Keeps the rows for which `passes` is true.
    pub(crate) fn filter(self, passes: &BooleanArray) -> Result<Self> {
        if passes.true_count() == self.len() {
            return Ok(self);
        }
        let filter = FilterBuilder::new(passes).optimize().build();
        let columns = self.columns.iter().map(|values| Ok(filter.filter(values)?));
        Ok(Self {
            columns: columns.collect::<Result<_>>()?,
            weights: filter_weights(&self.weights, passes),
        })
    }

    /// Returns the rows that have a positive weight, each repeated that many times, in batches of about `max_bytes`.
    pub(crate) fn copies(
        self,
        schema: SchemaRef,
        max_bytes: usize,
    ) -> impl Iterator<Item = Result<RecordBatch>> + Send {
        let max_rows = rows_within(max_bytes, &self.columns, self.len());
        let has_single_copies = self.weights.iter().all(|weight| *weight == 1);
        let mut rows =
            (0..).zip(self.weights).flat_map(|(row, weight)| (0..weight).map(move |_| row));
        std::iter::from_fn(move || {
            let picked = Vec::<u32>::from_iter(rows.by_ref().take(if has_single_copies {
                usize::MAX
            } else {
                max_rows
            }));
            let count = Some(picked.len()).filter(|count| *count > 0)?;
            let columns = match has_single_copies {
                true => Ok(self.columns.clone()),
                false => take_rows(&self.columns, &picked.into()),
            };
            Some(columns.and_then(|columns| batch_of(&schema, &columns, count)))
        })
    }
}

/// Returns the weights of the rows for which `passes` is true.
pub(crate) fn filter_weights(weights: &[i64], passes: &BooleanArray) -> Vec<i64> {
    let passes = passes
        .nulls()
        .map_or_else(|| passes.values().clone(), |nulls| passes.values() & nulls.inner());
    passes.set_indices().map(|row| weights[row]).collect()
}

/// Returns how many rows of `columns`, which have `rows` rows, make a batch of about `max_bytes`.
pub(crate) fn rows_within<'a>(
    max_bytes: usize,
    columns: impl IntoIterator<Item = &'a ArrayRef>,
    rows: usize,
) -> usize {
    let bytes: usize = columns.into_iter().map(|values| decoded_size(values)).sum();
    (max_bytes / (bytes / rows.max(1)).max(1)).clamp(1, BATCH_ROWS)
}

/// Returns the error for a state that does not match what its sources contained, which only a bug can cause.
pub(crate) fn inconsistent_delta() -> Error {
    Error::internal(
        "a view's delta deletes a row that is not stored; REFRESH … WITH (full = true) rebuilds the view",
    )
}

/// Casts `values`, and fails instead of returning NULL for a value that does not fit.
pub(crate) fn cast_strictly(values: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    if values.data_type() == data_type {
        return Ok(values.clone());
    }
    Ok(cast_with_options(
        values,
        data_type,
        &CastOptions { safe: false, ..CastOptions::default() },
    )?)
}

pub(crate) fn cast_all(columns: &[ArrayRef], fields: &[FieldRef]) -> Result<Vec<ArrayRef>> {
    columns
        .iter()
        .zip(fields)
        .map(|(values, field)| cast_strictly(values, field.data_type()))
        .collect()
}

/// Builds a batch of `rows` rows from `columns`, cast to the types of `schema`.
pub(crate) fn batch_of(
    schema: &SchemaRef,
    columns: &[ArrayRef],
    rows: usize,
) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        cast_all(columns, schema.fields())?,
        &options,
    )?)
}

/// Casts the columns of `rows` to the types of `schema`.
pub(crate) fn retyped(schema: &SchemaRef, rows: &RecordBatch) -> Result<RecordBatch> {
    batch_of(schema, rows.columns(), rows.num_rows())
}

pub(crate) fn take_rows(columns: &[ArrayRef], positions: &UInt32Array) -> Result<Vec<ArrayRef>> {
    columns.iter().map(|values| Ok(take(values, positions, None)?)).collect()
}
