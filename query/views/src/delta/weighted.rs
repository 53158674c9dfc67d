//! Rows with weights, which represent both deltas and probe results, and the Arrow operations that
//! the change rules share.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array,
    make_array,
};
use datafusion::arrow::compute::{
    CastOptions, SortOptions, cast, cast_with_options, concat_batches, take,
};
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Float16Type, Float32Type, Float64Type, SchemaRef,
};
use datafusion::arrow::row::{RowConverter, Rows, SortField};
use datafusion::physical_expr::PhysicalExpr;
use foldhash::{HashMap, HashMapExt};
use fragmenta::{Error, Result};
use fragmenta_provider::from_datafusion;

pub(crate) type Physical = Arc<dyn PhysicalExpr>;

/// A multiset of rows. A weight of +n means that n copies of the row are present or inserted, and
/// −n that n copies are deleted. A row may appear more than once until it is
/// [`consolidated`](Self::consolidated).
#[derive(Clone, Debug)]
pub(crate) struct WeightedRows {
    pub(crate) rows: RecordBatch,
    pub(crate) weights: Vec<i64>,
}

impl WeightedRows {
    pub(crate) fn uniform(rows: RecordBatch, weight: i64) -> Self {
        Self { weights: vec![weight; rows.num_rows()], rows }
    }

    pub(crate) fn empty(schema: &SchemaRef) -> Self {
        Self::uniform(RecordBatch::new_empty(schema.clone()), 0)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.weights.is_empty()
    }

    /// Replaces the columns, and keeps the weights.
    pub(crate) fn with_columns(self, schema: &SchemaRef, columns: &[ArrayRef]) -> Result<Self> {
        Ok(Self { rows: batch_of(schema, columns, self.weights.len())?, ..self })
    }

    pub(crate) fn negated(&self) -> Self {
        Self {
            rows: self.rows.clone(),
            weights: self.weights.iter().map(|weight| -weight).collect(),
        }
    }

    /// Returns the sum of two multisets, without consolidating it.
    pub(crate) fn plus(&self, other: &Self) -> Result<Self> {
        // Skip an empty side, because concatenating a single batch copies nothing.
        let parts = [&self.rows, &other.rows].into_iter().filter(|rows| rows.num_rows() > 0);
        let rows = concat_batches(self.rows.schema_ref(), parts)?;
        Ok(Self { rows, weights: [&self.weights[..], &other.weights].concat() })
    }

    /// Returns the rows at the given indexes, each with the given weight.
    pub(crate) fn select(&self, picks: impl Iterator<Item = (usize, i64)>) -> Result<Self> {
        let (positions, weights): (Vec<u32>, Vec<i64>) =
            picks.map(|(index, weight)| (index as u32, weight)).unzip();
        let columns = take_rows(self.rows.columns(), &positions.into())?;
        Ok(Self { rows: batch_of(self.rows.schema_ref(), &columns, weights.len())?, weights })
    }

    pub(crate) fn retain(&self, keeps: impl Fn(usize) -> bool) -> Result<Self> {
        self.select(self.weights.iter().copied().enumerate().filter(|(index, _)| keeps(*index)))
    }

    pub(crate) fn filter(&self, predicate: &Physical) -> Result<Self> {
        let passes = evaluate_predicate(predicate, &self.rows)?;
        self.retain(|index| passes.is_valid(index) && passes.value(index))
    }

    /// Merges equal rows by summing their weights, and drops the rows whose sum is zero.
    pub(crate) fn consolidated(&self) -> Result<Self> {
        let encoded = Encoded::rows(self.rows.columns())?;
        let mut sums = vec![0; self.weights.len()];
        let mut first_rows = HashMap::with_capacity(sums.len());
        for (index, weight) in self.weights.iter().enumerate() {
            sums[*first_rows.entry(encoded.get(index)).or_insert(index)] += weight;
        }
        self.select(sums.into_iter().enumerate().filter(|(_, sum)| *sum != 0))
    }

    /// Returns the rows that have a positive weight, each repeated that many times.
    pub(crate) fn inserted_rows(&self) -> Result<RecordBatch> {
        let repeated = self
            .weights
            .iter()
            .enumerate()
            .flat_map(|(index, weight)| (0..*weight).map(move |_| (index, 1)));
        Ok(self.select(repeated)?.rows)
    }
}

/// Returns the error for stored rows or state that do not match what their sources contained. A
/// rebuild repairs that.
pub(crate) fn inconsistent_delta() -> Error {
    Error::invalid("a delta deletes a row that is not stored")
}

/// Casts `values`, and fails instead of returning NULL for a value that does not fit.
pub(super) fn cast_strictly(values: &dyn Array, data_type: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(
        values,
        data_type,
        &CastOptions { safe: false, ..CastOptions::default() },
    )?)
}

/// Builds a batch of `rows` rows from `columns`, cast to the types of `schema`.
pub(crate) fn batch_of(
    schema: &SchemaRef,
    columns: &[ArrayRef],
    rows: usize,
) -> Result<RecordBatch> {
    let columns = columns
        .iter()
        .zip(schema.fields())
        .map(|(values, field)| cast_strictly(values, field.data_type()));
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns.collect::<Result<_, _>>()?,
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

pub(crate) fn evaluate(exprs: &[Physical], rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
    let values = exprs.iter().map(|expr| expr.evaluate(rows)?.into_array(rows.num_rows()));
    values.collect::<Result<_, _>>().map_err(from_datafusion)
}

pub(crate) fn evaluate_predicate(predicate: &Physical, rows: &RecordBatch) -> Result<BooleanArray> {
    Ok(cast(&evaluate(std::slice::from_ref(predicate), rows)?[0], &DataType::Boolean)?
        .as_boolean()
        .clone())
}

/// Columns encoded as one byte string per row. The strings sort as the rows do: ascending, with
/// NULLs last.
pub(crate) struct Encoded(Option<Rows>);

impl Encoded {
    /// Encodes rows so that two are equal if a table would store the same values for them.
    pub(crate) fn rows(columns: &[ArrayRef]) -> Result<Self> {
        Self::new(columns, |float| if float.is_nan() { f64::NAN } else { float })
    }

    /// Encodes keys so that two are equal if SQL groups them together. Unlike [`rows`](Self::rows),
    /// this treats −0.0 as 0.0.
    pub(crate) fn keys(columns: &[ArrayRef]) -> Result<Self> {
        Self::new(columns, |float| if float.is_nan() { f64::NAN } else { float + 0.0 })
    }

    fn new(columns: &[ArrayRef], normalize: fn(f64) -> f64) -> Result<Self> {
        if columns.is_empty() {
            return Ok(Self(None));
        }
        let normalize = columns.iter().map(|values| map_floats(values, normalize));
        let converter = converter(columns.iter().map(|values| values.data_type()))?;
        Ok(Self(Some(converter.convert_columns(&normalize.collect::<Result<Vec<ArrayRef>>>()?)?)))
    }

    pub(crate) fn get(&self, row: usize) -> &[u8] {
        self.0.as_ref().map_or(&[], |rows| rows.row(row).data())
    }
}

/// Applies `normalize` to every float in `values`, at any depth of nesting.
fn map_floats(values: &ArrayRef, normalize: fn(f64) -> f64) -> Result<ArrayRef> {
    type Half = <Float16Type as ArrowPrimitiveType>::Native;
    Ok(match values.data_type() {
        DataType::Float64 => {
            Arc::new(values.as_primitive::<Float64Type>().unary::<_, Float64Type>(normalize))
        }
        DataType::Float32 => {
            let floats = values.as_primitive::<Float32Type>();
            Arc::new(floats.unary::<_, Float32Type>(|float| normalize(float.into()) as f32))
        }
        DataType::Float16 => {
            let floats = values.as_primitive::<Float16Type>();
            Arc::new(
                floats.unary::<_, Float16Type>(|float| Half::from_f64(normalize(float.into()))),
            )
        }
        nested if nested.is_nested() => {
            let data = values.to_data();
            let children = data
                .child_data()
                .iter()
                .map(|child| Ok(map_floats(&make_array(child.clone()), normalize)?.to_data()));
            let children = children.collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => values.clone(),
    })
}

pub(crate) fn converter<'a>(types: impl Iterator<Item = &'a DataType>) -> Result<RowConverter> {
    let order = SortOptions { descending: false, nulls_first: false };
    Ok(RowConverter::new(
        types.map(|data_type| SortField::new_with_options(data_type.clone(), order)).collect(),
    )?)
}
