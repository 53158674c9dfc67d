//! Maintenance, disk usage, verification, repair and backup, of one table or of all.

use fragmenta::{BackupOptions, Database, Finding, Purpose, RepairOptions, TableName, Usage};
use pyo3::prelude::*;

use crate::call::{call, check_not_forked};

/// The fields of a `fragmenta.Usage`.
type UsageRow = (Option<String>, String, Option<String>, u64, u64);

/// The fields of a `fragmenta.Finding`.
type FindingRow = (Option<String>, Vec<String>, Vec<String>, bool);

#[pyclass(frozen)]
pub(crate) struct Maintenance {
    pub(crate) database: Database,
    pub(crate) only: Option<TableName>,
}

#[pymethods]
impl Maintenance {
    /// Runs the jobs that are due, or only plans them. Returns the table, work and reason of each.
    fn maintain(&self, py: Python<'_>, dry_run: bool) -> PyResult<Vec<(String, String, String)>> {
        let jobs = call(py, |monitor| {
            let database = check_not_forked().map(|()| self.database.with_monitor(monitor))?;
            let maintenance = self.only.as_ref().map_or(Ok(database.maintenance()), |name| {
                database.table(name).map(|table| table.maintenance())
            })?;
            if dry_run { maintenance.plan() } else { maintenance.run() }
        })?;
        Ok(jobs.into_iter().map(|job| (job.table, job.work.to_string(), job.reason)).collect())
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
            let mut damage = if self.only.is_none() { database.verify_log()? } else { Vec::new() };
            let names = match self
                .only
                .clone()
                .map_or_else(|| database.table_names(), |name| Ok(vec![name]))
            {
                Err(_) if !damage.is_empty() => Vec::new(),
                names => names?,
            };
            for name in names {
                damage.extend(database.table(name)?.verify()?);
            }
            Ok(damage.iter().map(ToString::to_string).collect())
        })
    }

    fn repair(
        &self,
        py: Python<'_>,
        dry_run: bool,
        accept_loss: bool,
    ) -> PyResult<Vec<FindingRow>> {
        let mut options = RepairOptions::default();
        options.table = self.only.clone();
        options.dry_run = dry_run;
        options.accept_loss = accept_loss;
        let findings = call(py, |monitor| {
            check_not_forked().and_then(|()| self.database.with_monitor(monitor).repair(&options))
        })?;
        let row = |Finding { table, damage, losses, is_mended, .. }| {
            (table.map(|table| table.to_string()), damage, losses, is_mended)
        };
        Ok(findings.into_iter().map(row).collect())
    }

    /// Returns the number of tables in the backup, and the numbers of files and bytes that were copied.
    fn backup(&self, py: Python<'_>, target: &Self, history: bool) -> PyResult<(u64, u64, u64)> {
        let mut options = BackupOptions::default();
        options.history = history;
        let done = call(py, |monitor| {
            self.database.with_monitor(monitor).backup(&target.database, &options)
        })?;
        Ok((done.tables, done.files_copied, done.bytes_copied))
    }
}
