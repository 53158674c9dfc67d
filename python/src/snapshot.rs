//! Reading one version of a table.

use std::sync::{Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow_pyarrow::PyArrowType;
use fragmenta::{
    Derived, FragmentId, Monitor, Order, Predicate, Result, RowId, Scan, Search, SearchQuery,
    TextQuery, VectorQuery, Warning,
};
use fragmenta_sql::{cancellable_predicate, operand};
use pyo3::prelude::*;

use crate::call::{call, call_short};
use crate::error::to_python;

/// A filter that is no longer than this cannot nest deeply enough to need a large stack.
const SHALLOW_BYTES: usize = 400;

/// What a `fragmenta.Scan` asks for.
#[derive(FromPyObject)]
struct Wanted {
    columns: Option<Vec<String>>,
    filter: Option<String>,
    /// Each column, and whether it descends.
    order: Vec<(String, bool)>,
    limit: Option<u64>,
    batch_size: Option<usize>,
    fragment: Option<u32>,
}

/// A column, and what is looked for in it. A vector comes with options.
#[derive(FromPyObject)]
enum Sought {
    Text(String, String),
    Vector(String, Vec<f32>, String),
}

/// The id, partition, live rows, deleted rows and files.
type Fragment = (u32, Option<String>, u64, u64, Vec<(String, u64)>);

/// The kind, name and definition of a derived thing, and its stale rows if those can be told.
type Status = (&'static str, String, String, Option<u64>);

#[pyclass(frozen)]
pub(crate) struct Snapshot(pub(crate) fragmenta::Snapshot);

impl Snapshot {
    fn is_remote(&self) -> bool {
        self.0.table().database().store().is_remote()
    }

    /// Runs `work` with the predicate that some SQL stands for.
    fn with_filter<T: Send>(
        &self,
        py: Python<'_>,
        filter: Option<&str>,
        work: impl FnOnce(Option<Predicate>) -> Result<T> + Send,
    ) -> PyResult<T> {
        let whole = |monitor: Monitor| {
            work(
                filter
                    .map(|filter| cancellable_predicate(&self.0, filter, &monitor))
                    .transpose()?,
            )
        };
        match filter.is_none_or(|filter| filter.len() <= SHALLOW_BYTES) {
            true => call_short(py, self.is_remote(), || whole(Monitor::new())),
            false => call(py, whole),
        }
    }

    fn scan(&self, wanted: &Wanted, filter: Option<Predicate>) -> Result<Scan> {
        let order = wanted.order.iter().map(|(name, descends)| {
            if *descends { Order::descending(&**name) } else { Order::ascending(&**name) }
        });
        let scan = wanted.fragment.map_or(Ok(self.0.scan()), |id| {
            self.0.fragment(FragmentId::new(id)).map(|fragment| fragment.scan())
        })?;
        let scan = filter.into_iter().fold(scan.order_by(order), Scan::filter);
        let scan = wanted.columns.iter().fold(scan, Scan::select);
        let scan = wanted.limit.into_iter().fold(scan, Scan::limit);
        Ok(wanted.batch_size.into_iter().fold(scan, Scan::batch_size))
    }
}

fn texts(warnings: Vec<Warning>) -> Vec<String> {
    warnings.iter().map(ToString::to_string).collect()
}

#[pymethods]
impl Snapshot {
    fn version(&self) -> u64 {
        self.0.version().get()
    }

    /// Tells its table from any other of the same name.
    fn table_id(&self) -> u128 {
        self.0.table().object_id().get()
    }

    fn schema(&self) -> PyArrowType<Schema> {
        PyArrowType(Schema::clone(self.0.schema()))
    }

    fn fragments(&self) -> Vec<Fragment> {
        let each = self
            .0
            .fragments()
            .into_iter()
            .map(|fragment| (fragment.row_count(), fragment.metadata()));
        each.map(|(rows, own)| (own.id.get(), own.partition, rows, own.deleted_rows, own.files))
            .collect()
    }

    fn tags(&self) -> Vec<(String, u64)> {
        self.0.tags().iter().map(|(name, version)| (name.clone(), version.get())).collect()
    }

    fn status(&self, py: Python<'_>) -> PyResult<Vec<Status>> {
        let view = call(py, |_| self.0.view_status())?;
        let view = view.map(|own| {
            (
                "materialized view",
                own.definition.object.name(),
                own.definition.query.clone(),
                // What a stale source will change is not known yet.
                own.changed_rows.filter(|_| own.stale_sources.is_empty()),
            )
        });
        let others = self.0.freshness().into_iter().map(|own| {
            let (kind, stale) =
                (if own.kind == Derived::Column { "column" } else { "index" }, own.rows().stale);
            (kind, own.name, own.definition, Some(stale))
        });
        Ok(view.into_iter().chain(others).collect())
    }

    /// The rows, and the warnings.
    fn take(
        &self,
        py: Python<'_>,
        rows: Vec<u64>,
        columns: Vec<String>,
    ) -> PyResult<(PyArrowType<RecordBatch>, Vec<String>)> {
        let rows = Vec::from_iter(rows.into_iter().map(RowId::new));
        call_short(py, self.is_remote(), || {
            let found = PyArrowType(self.0.take(&rows, &columns)?);
            Ok((found, texts(self.0.take_warnings(&rows, &columns)?)))
        })
    }

    /// The scan's columns, and its plan.
    fn plan(&self, py: Python<'_>, wanted: Wanted) -> PyResult<(PyArrowType<Schema>, String)> {
        self.with_filter(py, wanted.filter.as_deref(), |filter| {
            let scan = self.scan(&wanted, filter)?;
            Ok((PyArrowType(Schema::clone(&*scan.schema()?)), scan.explain()?))
        })
    }

    /// The scan's columns, its rows and its warnings.
    fn batches(
        &self,
        py: Python<'_>,
        wanted: Wanted,
    ) -> PyResult<(PyArrowType<Schema>, Batches, Vec<String>)> {
        self.with_filter(py, wanted.filter.as_deref(), |filter| {
            let scan = self.scan(&wanted, filter)?;
            let batches = scan.batches()?;
            let schema = PyArrowType(Schema::clone(batches.schema()));
            Ok((
                schema,
                Batches { batches: Mutex::new(batches), is_remote: self.is_remote() },
                texts(scan.warnings()?),
            ))
        })
    }

    /// The best rows, and the warnings.
    fn search(
        &self,
        py: Python<'_>,
        sought: Sought,
        count: usize,
        columns: Option<Vec<String>>,
        filter: Option<&str>,
    ) -> PyResult<(PyArrowType<RecordBatch>, Vec<String>)> {
        self.with_filter(py, filter, |filter| {
            let query: SearchQuery = match sought {
                Sought::Text(column, text) => {
                    TextQuery::parse(operand(&self.0, &column), &text)?.into()
                }
                Sought::Vector(column, vector, options) => {
                    VectorQuery::new(operand(&self.0, &column), vector)
                        .with_options(&options)?
                        .into()
                }
            };
            let search = filter.into_iter().fold(self.0.search(query, count), Search::filter);
            let search = columns.into_iter().fold(search, Search::select);
            Ok((PyArrowType(search.collect()?), texts(search.warnings()?)))
        })
    }

    fn stale_rows(&self, column: &str) -> PyResult<Vec<u64>> {
        Ok(self.0.stale_rows(column).map_err(to_python)?.into_iter().map(RowId::get).collect())
    }
}

#[pyclass(frozen)]
pub(crate) struct Batches {
    batches: Mutex<fragmenta::Batches>,
    is_remote: bool,
}

#[pymethods]
impl Batches {
    fn __iter__(own: PyRef<'_, Self>) -> PyRef<'_, Self> {
        own
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<PyArrowType<RecordBatch>>> {
        Ok(call_short(py, self.is_remote, || {
            self.batches.lock().unwrap_or_else(PoisonError::into_inner).next().transpose()
        })?
        .map(PyArrowType))
    }
}
