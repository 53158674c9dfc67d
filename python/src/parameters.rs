//! The values of parameters, and the filters that use them.

use arrow::array::{ArrayData, make_array};
use arrow_pyarrow::PyArrowType;
use fragmenta::{Monitor, Predicate, Result, Snapshot};
use fragmenta_sql::predicate_with;
use pyo3::prelude::*;

/// Values that `fragmenta._parameters` has converted. Each array has one item.
#[pyclass(frozen)]
pub(crate) struct Parameters(pub(crate) fragmenta_sql::Parameters);

#[pymethods]
impl Parameters {
    #[staticmethod]
    fn positional(values: Vec<PyArrowType<ArrayData>>) -> Self {
        let values = values.into_iter().map(|value| make_array(value.0));
        Self(fragmenta_sql::Parameters::positional(values.collect::<Vec<_>>()))
    }

    #[staticmethod]
    fn named(values: Vec<(String, PyArrowType<ArrayData>)>) -> Self {
        let values = values.into_iter().map(|(name, value)| (name, make_array(value.0)));
        Self(fragmenta_sql::Parameters::named(values.collect::<Vec<_>>()))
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
