//! Maintenance, disk usage and verification, of one table or of all.

use fragmenta::{Database, Purpose, Result, TableName, Usage};
use pyo3::prelude::*;

use crate::call::{call, check_not_forked};

/// The fields of a `fragmenta.Usage`.
type UsageRow = (Option<String>, String, Option<String>, u64, u64);

#[pyclass(frozen)]
pub(crate) struct Upkeep {
    pub(crate) database: Database,
    pub(crate) only: Option<TableName>,
}

#[pymethods]
impl Upkeep {
    /// The table, work and reason of each chore.
    fn maintain(&self, py: Python<'_>, dry_run: bool) -> PyResult<Vec<(String, String, String)>> {
        let chores = call(py, |monitor| {
            let database = check_not_forked().map(|()| self.database.with_monitor(monitor))?;
            let maintenance = self.only.as_ref().map_or(Ok(database.maintenance()), |name| {
                database.table(name).map(|table| table.maintenance())
            })?;
            if dry_run { maintenance.plan() } else { maintenance.run() }
        })?;
        Ok(chores
            .into_iter()
            .map(|chore| (chore.table, chore.work.to_string(), chore.reason))
            .collect())
    }

    fn usage(&self, py: Python<'_>) -> PyResult<Vec<UsageRow>> {
        let usage = call(py, |_| match &self.only {
            Some(name) => self.database.table(name)?.usage(),
            None => self.database.usage(),
        })?;
        let row = |Usage { table, purpose, bytes, external_bytes, .. }| {
            let name = match &purpose {
                Purpose::Index(name) | Purpose::Tag(name) => Some(name.clone()),
                Purpose::DroppedTable(name, _) => name.as_ref().map(ToString::to_string),
                _ => None,
            };
            (table.map(|table| table.to_string()), purpose.to_string(), name, bytes, external_bytes)
        };
        Ok(usage.into_iter().map(row).collect())
    }

    fn verify(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        call(py, |monitor| {
            let database = self.database.with_monitor(monitor);
            let names =
                self.only.clone().map_or_else(|| database.table_names(), |name| Ok(vec![name]))?;
            let damage = names
                .iter()
                .map(|name| database.table(name)?.verify())
                .collect::<Result<Vec<_>>>()?;
            Ok(damage.iter().flatten().map(ToString::to_string).collect())
        })
    }
}
