//! Evaluates an arrangement's keys, and encodes them as bytes that sort as the keys do.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use datafusion::arrow::compute::{SortOptions, cast};
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::row::{RowConverter, Rows, SortField};
use datafusion::physical_expr::PhysicalExpr;
use fragmenta::Result;
use fragmenta_provider::from_datafusion;

use crate::state::map_floats;

pub(crate) type Physical = Arc<dyn PhysicalExpr>;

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
    /// Encodes keys so that two are equal if SQL groups them together, as it does −0.0 and 0.0.
    pub(crate) fn keys(columns: &[ArrayRef]) -> Result<Self> {
        if columns.is_empty() {
            return Ok(Self(None));
        }
        let normalize = columns.iter().map(|values| {
            map_floats(values, |float| if float.is_nan() { f64::NAN } else { float + 0.0 })
        });
        let converter = converter(columns.iter().map(|values| values.data_type()))?;
        Ok(Self(Some(converter.convert_columns(&normalize.collect::<Result<Vec<ArrayRef>>>()?)?)))
    }

    pub(crate) fn get(&self, row: usize) -> &[u8] {
        self.0.as_ref().map_or(&[], |rows| rows.row(row).data())
    }
}

pub(crate) fn converter<'a>(types: impl Iterator<Item = &'a DataType>) -> Result<RowConverter> {
    let order = SortOptions { descending: false, nulls_first: false };
    Ok(RowConverter::new(
        types.map(|data_type| SortField::new_with_options(data_type.clone(), order)).collect(),
    )?)
}
