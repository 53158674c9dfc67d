//! The index of a pandas frame, which pandas describes in a file's footer.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::{DataType, Field, Metadata};
use serde_json::Value;

use crate::columns::Column;

/// The column name that an unnamed index gets.
const UNNAMED: &str = "index";

/// A frame's index. An unnamed integer index only numbers the rows, so it is dropped. Any other index is imported.
#[derive(Default)]
pub(super) struct Index {
    /// The columns that hold unnamed index levels.
    unnamed: Vec<String>,
    /// The name, start and step of a named `RangeIndex`, which the file does not store as a column.
    range: Option<(String, i64, i64)>,
}

impl Index {
    pub(super) fn of(footer: &Metadata, rows: i64) -> Self {
        let Some(Ok(pandas)) = footer.get("pandas").map(|json| serde_json::from_str::<Value>(json))
        else {
            return Self::default();
        };
        let levels = || pandas["index_columns"].as_array().into_iter().flatten();
        let unnamed =
            levels().filter_map(Value::as_str).filter(|name| name.starts_with("__index_level_"));
        let range = |level: &Value| {
            let [start, stop, step] = ["start", "stop", "step"].map(|key| level[key].as_i64());
            let (start, stop, step) = (start?, stop?, step.filter(|step| *step != 0)?);
            let length = stop.checked_sub(start)?.checked_add(step - step.signum())? / step;
            // Ignore a range of the wrong length: a slice of a larger frame still has that frame's metadata.
            (length == rows).then_some((level["name"].as_str()?.to_owned(), start, step))
        };
        Self { unnamed: unnamed.map(str::to_owned).collect(), range: levels().find_map(range) }
    }

    /// Drops, renames and adds the index's columns, in a batch of `rows` rows that starts at row `first` of the file.
    pub(super) fn apply(&self, columns: &mut Vec<Column>, first: i64, rows: i64) {
        let has =
            |columns: &[Column], name: &str| columns.iter().any(|(field, _)| field.name() == name);
        if let [only] = &self.unnamed[..]
            && let Some(index) = columns.iter().position(|(field, _)| field.name() == only)
        {
            if columns[index].0.data_type().is_integer() {
                columns.remove(index);
            } else if !has(columns, UNNAMED) {
                columns[index].0.set_name(UNNAMED);
            }
        }
        if let Some((name, start, step)) =
            self.range.as_ref().filter(|(name, ..)| !has(columns, name))
        {
            let values =
                Int64Array::from_iter_values((first..first + rows).map(|row| start + row * step));
            columns.push((Field::new(name, DataType::Int64, true), Arc::new(values) as ArrayRef));
        }
    }
}
