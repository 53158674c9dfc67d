//! A fast path that converts small lists of plain Python values to Arrow without pyarrow.
//!
//! pyarrow releases the GIL at each of a dozen steps, which is most of the cost of a small insert from many threads.
//! This module builds the same arrays as `fragmenta._values`. All other data, valid or not, is left to that module.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray};
use pyo3::PyTypeInfo;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString};

/// The maximum rows for the fast path. pyarrow is faster for more, since it reads Python's objects directly.
const MAX_ROWS: usize = 256;

/// The maximum bytes in a string, so that a column's offsets fit in 32 bits.
const MAX_TEXT_BYTES: usize = 1 << 20;

type Value<'py> = Bound<'py, PyAny>;

/// The batch that [`plain_rows`] returns.
#[pyclass(frozen)]
pub(crate) struct PlainRows(pub(crate) RecordBatch);

/// Converts a dict of lists, or a list of dicts with the same keys, if each column holds only one of `int`, `float`,
/// `str` and `bool`, and possibly `None`. Returns `None` for any other data.
#[pyfunction]
pub(crate) fn plain_rows(data: &Value<'_>) -> Option<PlainRows> {
    let columns = match data.cast_exact::<PyDict>() {
        Ok(lists) => columns_of_lists(lists)?,
        Err(_) => columns_of_dicts(&short_list(data)?)?,
    };
    let named = columns.iter().map(|(name, values)| {
        let name = name.cast_exact::<PyString>().ok()?.to_str().ok()?;
        (!name.contains('\0')).then_some((name, array(values)?, true))
    });
    RecordBatch::try_from_iter_with_nullable(named.collect::<Option<Vec<_>>>()?).ok().map(PlainRows)
}

fn short_list<'py>(list: &Value<'py>) -> Option<Vec<Value<'py>>> {
    let list = list.cast_exact::<PyList>().ok()?;
    (list.len() <= MAX_ROWS).then(|| list.iter().collect())
}

fn columns_of_lists<'py>(lists: &Bound<'py, PyDict>) -> Option<Vec<(Value<'py>, Vec<Value<'py>>)>> {
    lists.iter().map(|(name, list)| Some((name, short_list(&list)?))).collect()
}

fn columns_of_dicts<'py>(rows: &[Value<'py>]) -> Option<Vec<(Value<'py>, Vec<Value<'py>>)>> {
    let rows =
        rows.iter().map(|row| row.cast_exact::<PyDict>().ok()).collect::<Option<Vec<_>>>()?;
    let names = rows.first()?.keys();
    if rows.iter().any(|row| row.len() != names.len()) {
        return None;
    }
    let values = |name: &Value<'py>| -> Option<Vec<_>> {
        rows.iter().map(|row| row.get_item(name).ok().flatten()).collect()
    };
    names.iter().map(|name| values(&name).map(|values| (name, values))).collect()
}

fn array(values: &[Value<'_>]) -> Option<ArrayRef> {
    let first = values.iter().find(|value| !value.is_none())?;
    Some(if first.is_exact_instance_of::<PyInt>() {
        Arc::new(Int64Array::from(each::<PyInt, _>(values, |int| int.extract::<i64>().ok())?))
    } else if first.is_exact_instance_of::<PyFloat>() {
        // Leave NaN to the slow path, because it may mean NULL, depending on the table's column.
        let number =
            |float: &Bound<'_, PyFloat>| Some(float.value()).filter(|value| !value.is_nan());
        Arc::new(Float64Array::from(each(values, number)?))
    } else if first.is_exact_instance_of::<PyBool>() {
        Arc::new(BooleanArray::from(each::<PyBool, _>(values, |flag| Some(flag.is_true()))?))
    } else {
        let texts = each::<PyString, _>(values, |text| {
            text.to_str().ok().filter(|text| text.len() <= MAX_TEXT_BYTES)
        });
        Arc::new(StringArray::from(texts?))
    })
}

/// Converts each value that is not `None`. Returns `None` if a value is not exactly a `T`, or `convert` refuses it.
fn each<'a, 'py, T: PyTypeInfo + 'a, R>(
    values: &'a [Value<'py>],
    convert: impl Fn(&'a Bound<'py, T>) -> Option<R>,
) -> Option<Vec<Option<R>>> {
    let one = |value: &'a Value<'py>| match value.is_none() {
        true => Some(None),
        false => convert(value.cast_exact().ok()?).map(Some),
    };
    values.iter().map(one).collect()
}
