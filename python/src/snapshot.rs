//! Reading one version of a table.

use std::sync::{Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow_pyarrow::PyArrowType;
use fragmenta::{Derived, FragmentId, Order, Result, RowId, Scan};
use pyo3::prelude::*;

use crate::call::call;
use crate::error::to_python;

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

/// The id, partition, live rows, deleted rows and files.
type Fragment = (u32, Option<String>, u64, u64, Vec<(String, u64)>);

/// The kind, name and definition of a derived thing, and its stale rows if those can be told.
type Status = (&'static str, String, String, Option<u64>);

#[pyclass(frozen)]
pub(crate) struct Snapshot(pub(crate) fragmenta::Snapshot);

impl Snapshot {
    fn scan(&self, wanted: Wanted) -> Result<Scan> {
        let order = wanted.order.into_iter().map(|(name, descends)| {
            if descends { Order::descending(name) } else { Order::ascending(name) }
        });
        let filter =
            wanted.filter.map(|filter| fragmenta_sql::predicate(&self.0, &filter)).transpose()?;
        let scan = wanted.fragment.map_or(Ok(self.0.scan()), |id| {
            self.0.fragment(FragmentId::new(id)).map(|fragment| fragment.scan())
        })?;
        let scan = wanted
            .columns
            .into_iter()
            .fold(filter.into_iter().fold(scan.order_by(order), Scan::filter), Scan::select);
        Ok(wanted
            .batch_size
            .into_iter()
            .fold(wanted.limit.into_iter().fold(scan, Scan::limit), Scan::batch_size))
    }
}

#[pymethods]
impl Snapshot {
    fn version(&self) -> u64 {
        self.0.version().get()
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
                own.changed_rows,
            )
        });
        let others = self.0.freshness().into_iter().map(|own| {
            let (kind, stale) =
                (if own.kind == Derived::Column { "column" } else { "index" }, own.rows().stale);
            (kind, own.name, own.definition, Some(stale))
        });
        Ok(view.into_iter().chain(others).collect())
    }

    fn take(
        &self,
        py: Python<'_>,
        rows: Vec<u64>,
        columns: Vec<String>,
    ) -> PyResult<PyArrowType<RecordBatch>> {
        call(py, |_| self.0.take(&Vec::from_iter(rows.into_iter().map(RowId::new)), columns))
            .map(PyArrowType)
    }

    /// The scan's columns, its plan and its warnings.
    fn plan(
        &self,
        py: Python<'_>,
        wanted: Wanted,
    ) -> PyResult<(PyArrowType<Schema>, String, Vec<String>)> {
        call(py, |_| {
            let scan = self.scan(wanted)?;
            Ok((
                PyArrowType(Schema::clone(&*scan.schema()?)),
                scan.explain()?,
                scan.warnings()?.iter().map(ToString::to_string).collect(),
            ))
        })
    }

    fn count(&self, py: Python<'_>, wanted: Wanted) -> PyResult<u64> {
        call(py, |monitor| {
            let batches = self.scan(wanted)?.order_by([]).select([""; 0]).batches()?;
            batches
                .map(|batch| monitor.check().and(batch).map(|batch| batch.num_rows() as u64))
                .sum()
        })
    }

    fn batches(&self, py: Python<'_>, wanted: Wanted) -> PyResult<Batches> {
        call(py, |_| Ok(Batches(Mutex::new(self.scan(wanted)?.batches()?))))
    }

    fn stale_rows(&self, column: &str) -> PyResult<Vec<u64>> {
        Ok(self.0.stale_rows(column).map_err(to_python)?.into_iter().map(RowId::get).collect())
    }
}

#[pyclass(frozen)]
pub(crate) struct Batches(Mutex<fragmenta::Batches>);

#[pymethods]
impl Batches {
    fn __iter__(own: PyRef<'_, Self>) -> PyRef<'_, Self> {
        own
    }

    fn __next__(&self, py: Python<'_>) -> PyResult<Option<PyArrowType<RecordBatch>>> {
        py.check_signals()?;
        Ok(call(py, |_| self.0.lock().unwrap_or_else(PoisonError::into_inner).next().transpose())?
            .map(PyArrowType))
    }
}
