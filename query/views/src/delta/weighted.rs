//! Rows with weights, which is what a change is: 1 for a row that came, and −1 for one that went.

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

#[derive(Clone, Debug)]
pub(crate) struct Weighted {
    pub(crate) rows: RecordBatch,
    pub(crate) weights: Vec<i64>,
}

impl Weighted {
    pub(crate) fn each(rows: RecordBatch, weight: i64) -> Self {
        Self { weights: vec![weight; rows.num_rows()], rows }
    }

    pub(crate) fn none(schema: &SchemaRef) -> Self {
        Self::each(RecordBatch::new_empty(schema.clone()), 0)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.weights.is_empty()
    }

    /// The same weights, on other columns.
    pub(crate) fn with(self, schema: &SchemaRef, columns: &[ArrayRef]) -> Result<Self> {
        Ok(Self { rows: typed(schema, columns, self.weights.len())?, ..self })
    }

    pub(crate) fn negated(&self) -> Self {
        Self {
            rows: self.rows.clone(),
            weights: self.weights.iter().map(|weight| -weight).collect(),
        }
    }

    pub(crate) fn plus(&self, other: &Self) -> Result<Self> {
        // One batch is not copied.
        let parts = [&self.rows, &other.rows].into_iter().filter(|rows| rows.num_rows() > 0);
        let rows = concat_batches(self.rows.schema_ref(), parts)?;
        Ok(Self { rows, weights: [&self.weights[..], &other.weights].concat() })
    }

    /// The rows at some positions, with new weights.
    pub(crate) fn picked(&self, picks: impl Iterator<Item = (usize, i64)>) -> Result<Self> {
        let (positions, weights): (Vec<u32>, Vec<i64>) =
            picks.map(|(at, weight)| (at as u32, weight)).unzip();
        let columns = taken(self.rows.columns(), &positions.into())?;
        Ok(Self { rows: typed(self.rows.schema_ref(), &columns, weights.len())?, weights })
    }

    pub(crate) fn retain(&self, keeps: impl Fn(usize) -> bool) -> Result<Self> {
        self.picked(self.weights.iter().copied().enumerate().filter(|(at, _)| keeps(*at)))
    }

    pub(crate) fn passing(&self, predicate: &Physical) -> Result<Self> {
        let passes = test(predicate, &self.rows)?;
        self.retain(|at| passes.is_valid(at) && passes.value(at))
    }

    /// Each distinct row once, with the sum of its weights, unless that is 0.
    pub(crate) fn consolidated(&self) -> Result<Self> {
        let (encoded, mut sums) =
            (Encoded::rows(self.rows.columns())?, vec![0; self.weights.len()]);
        let mut firsts = HashMap::with_capacity(sums.len());
        for (at, weight) in self.weights.iter().enumerate() {
            sums[*firsts.entry(encoded.get(at)).or_insert(at)] += weight;
        }
        self.picked(sums.into_iter().enumerate().filter(|(_, sum)| *sum != 0))
    }

    /// Each row as many times as its weight is above 0.
    pub(crate) fn gained(&self) -> Result<RecordBatch> {
        let repeated = self
            .weights
            .iter()
            .enumerate()
            .flat_map(|(at, weight)| (0..*weight).map(move |_| (at, 1)));
        Ok(self.picked(repeated)?.rows)
    }
}

/// What is found when stored rows are not what their sources gave. Recomputing mends that.
pub(crate) fn out_of_step() -> Error {
    Error::invalid("a change takes away a row that is not there")
}

/// `values` as another type. One that the type cannot hold is an error, and never becomes NULL.
pub(super) fn strictly(values: &dyn Array, data_type: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(
        values,
        data_type,
        &CastOptions { safe: false, ..CastOptions::default() },
    )?)
}

/// So many rows of `columns`, with exactly the types of `schema`.
pub(crate) fn typed(schema: &SchemaRef, columns: &[ArrayRef], rows: usize) -> Result<RecordBatch> {
    let columns = columns
        .iter()
        .zip(schema.fields())
        .map(|(values, field)| strictly(values, field.data_type()));
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns.collect::<Result<_, _>>()?,
        &options,
    )?)
}

pub(crate) fn retyped(schema: &SchemaRef, rows: &RecordBatch) -> Result<RecordBatch> {
    typed(schema, rows.columns(), rows.num_rows())
}

pub(crate) fn taken(columns: &[ArrayRef], positions: &UInt32Array) -> Result<Vec<ArrayRef>> {
    columns.iter().map(|values| Ok(take(values, positions, None)?)).collect()
}

pub(crate) fn evaluate(exprs: &[Physical], rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
    let values = exprs.iter().map(|expr| expr.evaluate(rows)?.into_array(rows.num_rows()));
    values.collect::<Result<_, _>>().map_err(from_datafusion)
}

pub(crate) fn test(predicate: &Physical, rows: &RecordBatch) -> Result<BooleanArray> {
    Ok(cast(&evaluate(std::slice::from_ref(predicate), rows)?[0], &DataType::Boolean)?
        .as_boolean()
        .clone())
}

/// Some columns as one string of bytes for each row. They order as the rows do: ascending, with NULL last.
pub(crate) struct Encoded(Option<Rows>);

impl Encoded {
    /// Two are equal if a table would store the same for them.
    pub(crate) fn rows(columns: &[ArrayRef]) -> Result<Self> {
        Self::new(columns, |float| if float.is_nan() { f64::NAN } else { float })
    }

    /// Two are equal if SQL groups them together.
    pub(crate) fn keys(columns: &[ArrayRef]) -> Result<Self> {
        Self::new(columns, |float| if float.is_nan() { f64::NAN } else { float + 0.0 })
    }

    fn new(columns: &[ArrayRef], plain: fn(f64) -> f64) -> Result<Self> {
        if columns.is_empty() {
            return Ok(Self(None));
        }
        let plain = columns.iter().map(|values| map_floats(values, plain));
        let converter = converter(columns.iter().map(|values| values.data_type()))?;
        Ok(Self(Some(converter.convert_columns(&plain.collect::<Result<Vec<ArrayRef>>>()?)?)))
    }

    pub(crate) fn get(&self, row: usize) -> &[u8] {
        self.0.as_ref().map_or(&[], |rows| rows.row(row).data())
    }
}

/// `values` with `plain` applied to every float, at any depth.
fn map_floats(values: &ArrayRef, plain: fn(f64) -> f64) -> Result<ArrayRef> {
    type Half = <Float16Type as ArrowPrimitiveType>::Native;
    Ok(match values.data_type() {
        DataType::Float64 => {
            Arc::new(values.as_primitive::<Float64Type>().unary::<_, Float64Type>(plain))
        }
        DataType::Float32 => {
            let floats = values.as_primitive::<Float32Type>();
            Arc::new(floats.unary::<_, Float32Type>(|float| plain(float.into()) as f32))
        }
        DataType::Float16 => {
            let floats = values.as_primitive::<Float16Type>();
            Arc::new(floats.unary::<_, Float16Type>(|float| Half::from_f64(plain(float.into()))))
        }
        nested if nested.is_nested() => {
            let data = values.to_data();
            let children = data
                .child_data()
                .iter()
                .map(|child| Ok(map_floats(&make_array(child.clone()), plain)?.to_data()));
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
