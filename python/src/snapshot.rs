//! The native side of `fragmenta.Snapshot`: scans and searches of one version of a table.

use std::sync::Mutex;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow_pyarrow::PyArrowType;
use fragmenta::{
    Database, Derived, FragmentId, Monitor, Operand, Order, Predicate, Result, RowId, Rule, Scan,
    Search, Warning,
};
use pyo3::prelude::*;

use crate::call::{SHALLOW_BYTES, call, call_short, check_readable};
use crate::error::to_python;
use crate::loader::Windows;
use crate::lock::locked;
use crate::parameters::{Parameters, predicate};
use crate::search::SearchRequest;

/// The fields of a `fragmenta.Scan`.
#[derive(FromPyObject)]
struct ScanRequest {
    columns: Option<Vec<String>>,
    filter: Option<String>,
    /// The sort columns, each with whether it is descending.
    order: Vec<(String, bool)>,
    limit: Option<u64>,
    batch_size: Option<usize>,
    fragment: Option<u32>,
    #[pyo3(attribute("_row_ids"))]
    row_ids: Option<Vec<u64>>,
    #[pyo3(attribute("_params"))]
    parameters: Option<Py<Parameters>>,
}

/// The fields of a `fragmenta.Constraint`.
type Constraint = (String, &'static str, Vec<String>, Option<String>, bool);

/// A fragment's id, partition, live rows, deleted rows and files.
type Fragment = (u32, Option<String>, u64, u64, Vec<(String, u64)>);

/// The kind, name and definition of an index, computed column or view, and its number of stale rows if that is known.
type Status = (&'static str, String, String, Option<u64>);

#[pyclass(frozen)]
pub(crate) struct Snapshot(pub(crate) fragmenta::Snapshot);

impl Snapshot {
    fn database(&self) -> &Database {
        self.0.table().database()
    }

    fn is_remote(&self) -> bool {
        self.database().store().is_remote()
    }

    /// Parses the SQL `filter`, and runs `work` with the resulting predicate.
    fn with_filter<T: Send>(
        &self,
        py: Python<'_>,
        filter: Option<&str>,
        parameters: Option<&Parameters>,
        work: impl FnOnce(Option<Predicate>) -> Result<T> + Send,
    ) -> PyResult<T> {
        let parse_and_run = |monitor: Monitor| {
            check_readable(self.database())?;
            work(
                filter
                    .map(|filter| predicate(&self.0, filter, parameters, &monitor))
                    .transpose()?,
            )
        };
        match filter.is_none_or(|filter| filter.len() <= SHALLOW_BYTES) {
            true => call_short(py, self.is_remote(), || parse_and_run(Monitor::new())),
            false => call(py, parse_and_run),
        }
    }

    /// Runs `work` with the scan that `request` describes.
    fn with_scan<T: Send>(
        &self,
        py: Python<'_>,
        request: &ScanRequest,
        work: impl FnOnce(Scan) -> Result<T> + Send,
    ) -> PyResult<T> {
        let parameters = request.parameters.as_ref().map(Py::get);
        self.with_filter(py, request.filter.as_deref(), parameters, |filter| {
            work(self.scan(request, filter)?)
        })
    }

    fn scan(&self, request: &ScanRequest, filter: Option<Predicate>) -> Result<Scan> {
        let order = request.order.iter().map(|(name, descends)| {
            if *descends { Order::descending(&**name) } else { Order::ascending(&**name) }
        });
        let scan = request.fragment.map_or(Ok(self.0.scan()), |id| {
            self.0.fragment(FragmentId::new(id)).map(|fragment| fragment.scan())
        })?;
        let scan = request
            .row_ids
            .iter()
            .fold(scan, |scan, ids| scan.among(ids.iter().copied().map(RowId::new)));
        let scan = filter.into_iter().fold(scan.order_by(order), Scan::filter);
        let scan = request.columns.iter().fold(scan, Scan::select);
        let scan = request.limit.into_iter().fold(scan, Scan::limit);
        Ok(request.batch_size.into_iter().fold(scan, Scan::batch_size))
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

    fn name(&self) -> (&str, &str) {
        (self.0.table().name().namespace(), self.0.table().name().table())
    }

    fn is_in_transaction(&self) -> bool {
        self.database().is_in_transaction()
    }

    fn embed(&self, py: Python<'_>, column: &str, text: &str) -> PyResult<Vec<f32>> {
        call(py, |_| self.0.embed(column, text))
    }

    /// Returns the table's id, which distinguishes it from other tables that have had the same name.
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
        each.map(|(rows, metadata)| {
            (metadata.id.get(), metadata.partition, rows, metadata.deleted_rows, metadata.files)
        })
        .collect()
    }

    fn constraints(&self) -> PyResult<Vec<Constraint>> {
        let each = self.0.constraints().map_err(to_python)?.into_iter().map(|constraint| {
            let (kind, columns, definition) = match constraint.rule {
                Rule::PrimaryKey(columns) => ("primary key", columns, None),
                Rule::Unique(columns) => ("unique", columns, None),
                Rule::UniqueIndex(keys) => {
                    let text = Vec::from_iter(keys.iter().map(Operand::to_string)).join(", ");
                    ("unique index", keys.iter().flat_map(Operand::columns).collect(), Some(text))
                }
                Rule::Check(formula) => ("check", formula.columns, Some(formula.text)),
                Rule::ForeignKey(columns, target) => ("foreign key", columns, Some(target)),
                _ => ("other", Vec::new(), None),
            };
            (constraint.name, kind, columns, definition, constraint.is_enforced)
        });
        Ok(each.collect())
    }

    fn has_default(&self, column: &str) -> bool {
        matches!(self.0.column_default(column), Ok(Some(_)))
    }

    fn tags(&self) -> Vec<(String, u64)> {
        self.0.tags().iter().map(|(name, version)| (name.clone(), version.get())).collect()
    }

    fn status(&self, py: Python<'_>) -> PyResult<Vec<Status>> {
        let view = call(py, |_| self.0.view_status())?;
        let view = view.map(|status| {
            (
                "materialized view",
                status.definition.object.name(),
                status.definition.query.clone(),
                // If a source view is itself stale, the number of changed rows is unknown until it is refreshed.
                status.changed_rows.filter(|_| status.stale_sources.is_empty()),
            )
        });
        let others = self.0.freshness().into_iter().map(|status| {
            let kind = if status.kind == Derived::Column { "column" } else { "index" };
            let stale = status.rows().stale;
            (kind, status.name, status.definition, Some(stale))
        });
        Ok(view.into_iter().chain(others).collect())
    }

    /// Returns the rows with the given ids, and any warnings.
    fn take(
        &self,
        py: Python<'_>,
        rows: Vec<u64>,
        columns: Vec<String>,
    ) -> PyResult<(PyArrowType<RecordBatch>, Vec<String>)> {
        let rows = Vec::from_iter(rows.into_iter().map(RowId::new));
        call_short(py, self.is_remote(), || {
            check_readable(self.database())?;
            let found = PyArrowType(self.0.take(&rows, &columns)?);
            Ok((found, texts(self.0.take_warnings(&rows, &columns)?)))
        })
    }

    /// Returns the scan's schema, and its plan.
    fn plan(
        &self,
        py: Python<'_>,
        request: ScanRequest,
    ) -> PyResult<(PyArrowType<Schema>, String)> {
        self.with_scan(py, &request, |scan| {
            Ok((PyArrowType(Schema::clone(&*scan.schema()?)), scan.explain()?))
        })
    }

    /// Returns the scan's schema, its rows and its warnings.
    fn batches(
        &self,
        py: Python<'_>,
        request: ScanRequest,
    ) -> PyResult<(PyArrowType<Schema>, Batches, Vec<String>)> {
        self.with_scan(py, &request, |scan| {
            let batches = scan.batches()?;
            let schema = PyArrowType(Schema::clone(batches.schema()));
            Ok((
                schema,
                Batches { batches: Mutex::new(batches), database: self.database().clone() },
                texts(scan.warnings()?),
            ))
        })
    }

    /// Returns one shard of the scan's rows, shuffled if there is a `seed`, and the scan's warnings.
    fn windows(
        &self,
        py: Python<'_>,
        request: ScanRequest,
        seed: Option<u64>,
        shard: (u32, u32),
    ) -> PyResult<(Windows, Vec<String>)> {
        self.with_scan(py, &request, |scan| {
            let warnings = texts(scan.warnings()?);
            Ok((Windows::new(&self.0, scan, seed, shard)?, warnings))
        })
    }

    /// Returns the best `count` rows after the first `offset`, and any warnings.
    fn search(
        &self,
        py: Python<'_>,
        request: SearchRequest,
        page: (usize, usize),
        columns: Option<Vec<String>>,
        filter: Option<&str>,
        parameters: Option<&Parameters>,
    ) -> PyResult<(PyArrowType<RecordBatch>, Vec<String>)> {
        self.with_filter(py, filter, parameters, |filter| {
            let (query, (offset, count)) = (request.into_query(&self.0)?, page);
            let search =
                filter.into_iter().fold(self.0.search(query, count).offset(offset), Search::filter);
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
    database: Database,
}

#[pymethods]
impl Batches {
    fn __iter__(this: PyRef<'_, Self>) -> PyRef<'_, Self> {
        this
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<PyArrowType<RecordBatch>>> {
        Ok(call_short(py, self.database.store().is_remote(), || {
            check_readable(&self.database)?;
            locked(&self.batches).next().transpose()
        })?
        .map(PyArrowType))
    }
}
