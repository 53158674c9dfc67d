//! Builds one table of the catalog from a list of its columns, and a function for its rows.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, new_empty_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::common::ScalarValue;
use fragmenta::{Error, Result};

use super::model::Model;

/// Some of a row's values, by column. The other columns have their defaults.
pub(super) type Row = Vec<(&'static str, ScalarValue)>;

/// Writes a [`Row`] as `column: value, …`.
macro_rules! row {
    ($($column:ident: $value:expr),* $(,)?) => {
        vec![$((stringify!($column), datafusion::common::ScalarValue::from($value))),*]
    };
}
pub(super) use row;

pub(super) struct Table {
    pub(super) name: &'static str,
    /// Words of the form `name[:type][=default]`. A column without a type is text, and one without a default is NULL.
    pub(super) columns: &'static str,
    pub(super) rows: fn(&Model) -> Vec<Row>,
}

pub(super) fn list<T: Into<ScalarValue>>(
    items: impl IntoIterator<Item = T>,
    item_type: &DataType,
) -> ScalarValue {
    ScalarValue::List(ScalarValue::new_list_nullable(
        &Vec::from_iter(items.into_iter().map(Into::into)),
        item_type,
    ))
}

impl Table {
    pub(super) fn provider(&self, model: &Model) -> Result<Arc<dyn TableProvider>> {
        self.build(&(self.rows)(model)).map_err(Error::internal)
    }

    fn build(&self, rows: &[Row]) -> datafusion::common::Result<Arc<dyn TableProvider>> {
        let mut columns = Vec::new();
        for column in self.columns.split_whitespace() {
            let (column, default) = column
                .split_once('=')
                .map_or((column, None), |(column, value)| (column, Some(value)));
            let (name, kind) = column.split_once(':').unwrap_or((column, "text"));
            let data_type = match kind {
                "oid" => DataType::Int64,
                "int" => DataType::Int32,
                "short" => DataType::Int16,
                "real" => DataType::Float32,
                "bool" => DataType::Boolean,
                "shorts" => DataType::new_list(DataType::Int16, true),
                "oids" => DataType::new_list(DataType::Int64, true),
                "texts" => DataType::new_list(DataType::Utf8, true),
                _ => DataType::Utf8,
            };
            let default =
                default.map_or(ScalarValue::Null, ScalarValue::from).cast_to(&data_type)?;
            let value = |row: &Row| match row.iter().find(|(given, _)| *given == name) {
                Some((_, value)) => value.cast_to(&data_type),
                None => Ok(default.clone()),
            };
            let values = match rows {
                [] => new_empty_array(&data_type),
                _ => ScalarValue::iter_to_array(
                    rows.iter().map(value).collect::<datafusion::common::Result<Vec<_>>>()?,
                )?,
            };
            columns.push((name, cast(&values, &data_type)?, true));
        }
        let rows = RecordBatch::try_from_iter_with_nullable(columns)?;
        Ok(Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?))
    }
}
