//! The index of a pandas frame, which pandas describes in a file's footer.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::{DataType, Field, Metadata};
use serde_json::Value;

use crate::leaves::Column;

/// The name of a column made from an index that has none.
const UNNAMED: &str = "index";

/// An index of integers with no name only numbers the rows, and is dropped. Any other index is data.
#[derive(Default)]
pub(super) struct Index {
    /// The columns that hold a level with no name.
    unnamed: Vec<String>,
    /// The name, start and step of a named range, which the file has no column for.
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
            // A file that was cut from a larger frame still describes that frame's range.
            (length == rows).then_some((level["name"].as_str()?.to_owned(), start, step))
        };
        Self { unnamed: unnamed.map(str::to_owned).collect(), range: levels().find_map(range) }
    }

    /// Drops, renames and adds the index's columns, for the `rows` rows from row `first` of the file.
    pub(super) fn apply(&self, columns: &mut Vec<Column>, first: i64, rows: i64) {
        let has =
            |columns: &[Column], name: &str| columns.iter().any(|(field, _)| field.name() == name);
        if let [only] = &self.unnamed[..]
            && let Some(at) = columns.iter().position(|(field, _)| field.name() == only)
        {
            if columns[at].0.data_type().is_integer() {
                columns.remove(at);
            } else if !has(columns, UNNAMED) {
                columns[at].0.set_name(UNNAMED);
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
