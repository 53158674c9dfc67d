//! The values of parameters, and the filters that use them.

use arrow::array::{ArrayData, make_array};
use arrow_pyarrow::PyArrowType;
use fragmenta::{Monitor, Predicate, Result, Snapshot};
use fragmenta_sql::predicate_with;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

/// Values that `fragmenta._parameters` has converted. Each array has one item.
/// The second field is the list that they came from, for pickling.
#[pyclass(frozen, module = "fragmenta._native")]
pub(crate) struct Parameters(pub(crate) fragmenta_sql::Parameters, Py<PyList>);

#[pymethods]
impl Parameters {
    /// Takes a list of arrays, or of pairs of a name and an array.
    #[new]
    fn new(given: Bound<'_, PyList>) -> PyResult<Self> {
        let array = |value: PyArrowType<ArrayData>| make_array(value.0);
        let values = if given.iter().any(|value| value.is_instance_of::<PyTuple>()) {
            let named = given.extract::<Vec<(String, _)>>()?.into_iter();
            fragmenta_sql::Parameters::named(Vec::from_iter(
                named.map(|(name, value)| (name, array(value))),
            ))
        } else {
            fragmenta_sql::Parameters::positional(Vec::from_iter(
                given.extract::<Vec<_>>()?.into_iter().map(array),
            ))
        };
        Ok(Self(values, given.unbind()))
    }

    fn __getnewargs__(&self, py: Python<'_>) -> (Py<PyList>,) {
        (self.1.clone_ref(py),)
    }
}

/// Parses the SQL `filter`, with the values of its parameters, into a predicate for `snapshot`.
pub(crate) fn predicate(
    snapshot: &Snapshot,
    filter: &str,
    parameters: Option<&Parameters>,
    monitor: &Monitor,
) -> Result<Predicate> {
    let none = fragmenta_sql::Parameters::default();
    predicate_with(snapshot, filter, parameters.map_or(&none, |given| &given.0), monitor)
}
