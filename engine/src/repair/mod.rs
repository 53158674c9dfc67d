//! Repairing a damaged database: derived data is rebuilt, and lost data is reported.

mod files;

use std::collections::HashSet;
use std::fmt;

use fragmenta_commit::LogDamage;
use fragmenta_format::{Lineage, Object, SUBSOURCE_ERROR, ViewState};

use crate::{Database, Error, Result, Table, TableName};

const REPAIR: &str = "repair";

/// Options for [`Database::repair`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RepairOptions {
    /// Limits the repair to this table and the views that read it. The database's log is always
    /// checked.
    pub table: Option<TableName>,
    /// Whether to report damage without changing anything.
    pub dry_run: bool,
    /// Whether to repair even if that means giving up rows or versions that cannot be recovered.
    pub accept_loss: bool,
}

impl RepairOptions {
    fn allows(&self, is_loss: bool) -> bool {
        !self.dry_run && (self.accept_loss || !is_loss)
    }
}

/// The damage that a repair found in one table or log.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// The table, or `None` for the database's log.
    pub table: Option<TableName>,
    /// A description of each problem, which names the damaged file.
    pub damage: Vec<String>,
    /// The data that cannot be recovered. If this is empty, a repair restores every query result.
    pub losses: Vec<String>,
    /// Whether the damage was repaired.
    pub is_mended: bool,
}

impl Finding {
    fn of_log(
        table: Option<&TableName>,
        LogDamage { errors, losses, is_mended, .. }: LogDamage,
    ) -> Option<Self> {
        let damage = Vec::from_iter(errors.iter().map(Error::to_string));
        (!damage.is_empty()).then(|| Self { table: table.cloned(), damage, losses, is_mended })
    }
}

/// Prints a summary line, and then one line for each problem and each loss.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject =
            self.table.as_ref().map_or("the database's log".to_owned(), ToString::to_string);
        let state = match (self.is_mended, self.losses.is_empty()) {
            (true, true) => "repaired, and nothing was lost",
            (true, false) => "repaired, without what was lost",
            (false, true) => "can be repaired without loss",
            (false, false) => "cannot be repaired without loss",
        };
        write!(f, "{subject}: {state}")?;
        self.damage.iter().try_for_each(|damage| write!(f, "\n  {damage}"))?;
        self.losses.iter().try_for_each(|loss| write!(f, "\n  lost: {loss}"))
    }
}

impl Database {
    /// Finds damage as [`Table::verify`] does, and rebuilds derived data: log entries from their
    /// receipts, checkpoints, segments, computed cells, and materialized views with their state.
    ///
    /// Lost rows and versions are reported, and their table is left unchanged unless
    /// [`RepairOptions::accept_loss`] is set. While a log is unreadable, damage to the files that
    /// it references is not reported.
    pub fn repair(&self, options: &RepairOptions) -> Result<Vec<Finding>> {
        self.check_no_transaction("a repair")?;
        self.monitor().watch(|| self.reopened().repair_all(options))
    }

    fn repair_all(&self, options: &RepairOptions) -> Result<Vec<Finding>> {
        let log = self.shared.catalog.repair(|damage| options.allows(!damage.losses.is_empty()))?;
        let mut findings = Vec::from_iter(Finding::of_log(None, log));
        let catalog = match self.check_exists().and_then(|()| self.head()) {
            Err(Error::Corrupt { .. }) if !findings.is_empty() => return Ok(findings),
            catalog => catalog?,
        };
        let mut tables = self.tables_in_order(&catalog)?;
        let views_over = |name: &TableName| {
            let views = catalog.dependants(&Object::Table(name.clone())).into_iter();
            Vec::from_iter(views.filter_map(|view| view.object.relation().cloned()))
        };
        if let Some(only) = &options.table {
            let name = &catalog.table(only)?.0;
            let views = views_over(name);
            tables.retain(|table| table.name() == name || views.contains(table.name()));
        }

        // An incremental refresh must read the rows that left a source. If a table has lost rows,
        // its views are therefore rebuilt (`outdated`), but not before the table is repaired
        // (`waiting`).
        let mut outdated = HashSet::new();
        let mut waiting = HashSet::new();
        for table in tables {
            let is_view = catalog.definition(&Object::Table(table.name().clone())).is_some();
            let options = RepairOptions {
                dry_run: options.dry_run || waiting.contains(table.name()),
                ..options.clone()
            };
            let found = match is_view {
                true => table.repair_view(&options, outdated.contains(table.name()))?,
                false => table.repair_table(&options)?,
            };
            if found.iter().any(|finding| is_view || !finding.losses.is_empty()) {
                let is_mended = found.iter().all(|finding| finding.is_mended);
                if is_mended { &mut outdated } else { &mut waiting }
                    .extend(views_over(table.name()));
            }
            findings.extend(found);
        }
        Ok(findings)
    }
}

impl Table {
    fn repair_table(&self, options: &RepairOptions) -> Result<Vec<Finding>> {
        let log = self.state.log.repair(|damage| options.allows(!damage.losses.is_empty()))?;
        let mut findings = Vec::from_iter(Finding::of_log(Some(self.name()), log));
        let is_subsource = self.head().is_ok_and(|head| head.source().is_some());
        let writer = if is_subsource {
            self.in_database(&self.database.as_follower())
        } else {
            self.clone()
        };
        match writer.retrying(|table| table.repair_files(options)) {
            Err(Error::Corrupt { .. }) if findings.iter().any(|log| !log.is_mended) => {}
            files => findings.extend(files?),
        }
        if is_subsource && findings.iter().any(|found| found.is_mended && !found.losses.is_empty())
        {
            let reason =
                "a repair gave up some of its rows. ALTER SOURCE … RESTART copies it again";
            writer.set_properties(&[(SUBSOURCE_ERROR, Some(reason))])?;
        }
        Ok(findings)
    }

    /// Repairs a materialized view by recomputing its rows and its state.
    fn repair_view(&self, options: &RepairOptions, is_outdated: bool) -> Result<Vec<Finding>> {
        let damage = Vec::from_iter(self.verify()?.iter().map(Error::to_string));
        let is_damaged = !damage.is_empty();
        let mut finding = Finding {
            table: Some(self.name().clone()),
            damage,
            losses: Vec::new(),
            is_mended: false,
        };
        if let Ok(head) = self.snapshot()
            && head.source_ahead()?.is_some()
        {
            finding.losses.push("the last versions of a table that the view reads".to_owned());
        }
        if (is_damaged || is_outdated) && options.allows(!finding.losses.is_empty()) {
            let Some(refresher) = &self.database.settings.refresher else {
                return Err(Error::invalid(format!(
                    "a repair must rebuild materialized view '{}', which needs a database from fragmenta_sql::with_sql",
                    self.name()
                )));
            };
            let log = self.state.log.repair(|_| true)?;
            if !log.errors.is_empty() && !log.is_mended {
                finding
                    .losses
                    .push("the view's columns, so it must be dropped and created again".to_owned());
                return Ok(vec![finding]);
            }
            let (before, damaged) = self.retrying(|view| {
                let head = view.snapshot()?;
                let damaged =
                    Vec::from_iter(head.damaged_files()?.into_iter().map(|(file, _)| file));
                // An empty lineage forces the next refresh to rebuild the view.
                let changes = [
                    head.prepare_abandon(&damaged, Vec::new()),
                    head.prepare_advance(&Lineage::new(), ViewState::default())?,
                ];
                view.commit(REPAIR, changes).map(|_| (head, damaged))
            })?;
            refresher.refresh(self)?;
            self.rebuild_around(&before, &damaged)?;
            finding.is_mended = true;
        }
        Ok(Vec::from_iter(is_damaged.then_some(finding)))
    }
}
