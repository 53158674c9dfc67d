//! Pins the definitions and table versions that one statement reads, so that every view and table
//! in the statement reflects the same commit.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use fragmenta::views::SEMANTICS_ID;
use fragmenta::{
    Database, DatabaseSnapshot, Entity, Error, Result, Snapshot, TableName, Timestamp, Version,
    Warning,
};
use fragmenta_format::{Definition, Dependency, Lineage, Object};

use crate::cache::{PlanInputs, ViewCache};
use crate::rules::{SharedChanges, Target};

/// The cluster that always exists, and that a session starts in.
pub const DEFAULT_CLUSTER: &str = "default";

/// The definitions and table versions that one statement reads. Its calls block.
#[derive(Debug)]
pub struct StatementSnapshot {
    /// The database that the statement runs on.
    pub database: Database,
    /// The arrangements and change rules that the session holds in memory.
    pub cache: Arc<ViewCache>,
    pinned: Mutex<HashMap<TableName, Snapshot>>,
    database_snapshot: OnceLock<DatabaseSnapshot>,
    now: OnceLock<Timestamp>,
    round: Option<Arc<Round>>,
}

/// What the refreshes of one round of maintenance share: one version of each table, and the changed rows that they read.
#[derive(Debug, Default)]
pub struct Round {
    tables: OnceLock<DatabaseSnapshot>,
    changes: SharedChanges,
}

impl StatementSnapshot {
    /// Creates a snapshot that pins the database lazily, on the first request for a table or
    /// definition.
    pub fn new(database: Database, cache: Arc<ViewCache>) -> Arc<Self> {
        Self::in_round(database, cache, None)
    }

    /// Like [`new`](Self::new), but tables are read as of the first refresh of `round`. Materialized views are not,
    /// since the round refreshes them.
    pub(crate) fn in_round(
        database: Database,
        cache: Arc<ViewCache>,
        round: Option<Arc<Round>>,
    ) -> Arc<Self> {
        Arc::new(Self {
            database,
            cache,
            pinned: Mutex::default(),
            database_snapshot: OnceLock::new(),
            now: OnceLock::new(),
            round,
        })
    }

    /// Creates a snapshot of `head` at the time `now`, in which `tables` take the place of their versions in `head`.
    pub(crate) fn rewound(
        database: Database,
        cache: Arc<ViewCache>,
        head: DatabaseSnapshot,
        tables: Vec<Snapshot>,
        now: Timestamp,
    ) -> Arc<Self> {
        let pinned = tables.into_iter().map(|table| (table.table().name().clone(), table));
        let pinned = Mutex::new(pinned.collect());
        Arc::new(Self {
            database,
            cache,
            pinned,
            database_snapshot: head.into(),
            now: now.into(),
            round: None,
        })
    }

    /// Returns the time that the statement's maintained views compare with.
    pub fn now(&self) -> Timestamp {
        *self.now.get_or_init(|| self.database.now())
    }

    /// Makes `time` the result of [`now`](Self::now), unless that was already called.
    pub fn set_now(&self, time: Timestamp) {
        self.now.get_or_init(|| time);
    }

    /// Returns the version of a table that the statement reads.
    pub fn pin(&self, name: &TableName) -> Result<Snapshot> {
        let pinned = || self.pinned.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(snapshot) = pinned().get(name) {
            return Ok(snapshot.clone());
        }
        let database = self.database_snapshot()?;
        let latest = database.table(name)?;
        let round = self.round.as_ref().filter(|_| latest.lineage().is_none());
        let earlier =
            round.and_then(|round| round.tables.get_or_init(|| database.clone()).table(name).ok());
        // The definitions are the latest ones, and may need a table or a column that was added during the round.
        let table = earlier
            .filter(|table| table.as_dependency(|_| true) == latest.as_dependency(|_| true))
            .unwrap_or(latest);
        Ok(pinned().entry(table.table().name().clone()).or_insert(table).clone())
    }

    /// Returns the tables that the statement has requested so far.
    pub fn pinned(&self) -> Vec<Snapshot> {
        self.pinned.lock().unwrap_or_else(PoisonError::into_inner).values().cloned().collect()
    }

    /// Returns every view, arrangement and cluster.
    pub fn definitions(&self) -> Result<&[Arc<Definition>]> {
        Ok(self.database_snapshot()?.definitions())
    }

    fn database_snapshot(&self) -> Result<&DatabaseSnapshot> {
        if let Some(known) = self.database_snapshot.get() {
            return Ok(known);
        }
        let latest = self.database.snapshot_all()?;
        self.cache.keep_only(latest.definitions());
        Ok(self.database_snapshot.get_or_init(|| latest))
    }

    /// Returns the definition with the name and kind of `object`, if it exists.
    pub fn find(&self, object: &Object) -> Result<Option<&Arc<Definition>>> {
        Ok(self.definitions()?.iter().find(|definition| {
            definition.object.collides_with(object) && definition.object.entity() == object.entity()
        }))
    }

    /// Like [`find`](Self::find), but fails if there is no such definition.
    pub fn get(&self, object: &Object) -> Result<&Arc<Definition>> {
        let same_kind = self
            .definitions()?
            .iter()
            .filter(|definition| definition.object.entity() == object.entity());
        self.find(object)?.ok_or_else(|| {
            Error::not_found(
                object.entity(),
                &object.name(),
                same_kind.map(|definition| definition.object.name()),
            )
        })
    }

    /// Returns the view called `name`, if it exists and is not materialized.
    pub fn view(&self, name: &TableName) -> Result<Option<&Arc<Definition>>> {
        self.find(&Object::View(name.clone()))
    }

    /// Returns the arrangements of a table or view, oldest first. With a `cluster`, returns only
    /// those in that cluster.
    pub fn arrangements(
        &self,
        name: &TableName,
        cluster: Option<&str>,
    ) -> Result<Vec<&Arc<Definition>>> {
        let is_in = |definition: &Definition| {
            cluster.is_none_or(|cluster| {
                cluster_of(definition).to_lowercase() == cluster.to_lowercase()
            })
        };
        Ok(self
            .definitions()?
            .iter()
            .filter(|definition| definition.object.arranges(name) && is_in(definition))
            .collect())
    }

    /// Returns `definition`, followed by every plain view that it reads directly or indirectly.
    fn with_views<'a>(&'a self, definition: &'a Definition) -> Result<Vec<&'a Definition>> {
        let mut all = vec![definition];
        let mut next = 0;
        while let Some(reader) = all.get(next).copied() {
            for dependency in reader
                .dependencies
                .iter()
                .filter(|dependency| dependency.object.entity() == Entity::View)
            {
                let view = self.get(&dependency.object)?;
                all.extend(all.iter().all(|seen| seen.id != view.id).then_some(&**view));
            }
            next += 1;
        }
        Ok(all)
    }

    /// Returns the tables and materialized views that `definition` reads directly, each with its
    /// dependency record.
    pub fn tables_of<'a>(
        &self,
        definition: &'a Definition,
    ) -> Result<Vec<(Snapshot, &'a Dependency)>> {
        let table = |dependency: &'a Dependency| match &dependency.object {
            Object::Table(name) | Object::MaterializedView(name) => {
                Some(self.pin(name).map(|table| (table, dependency)))
            }
            _ => None,
        };
        definition.dependencies.iter().filter_map(table).collect()
    }

    /// Returns everything that the rows of `definition` depend on: the version of each source
    /// table, and the ids of the views, the tags and the SQL semantics that it uses. The ids are
    /// entered with a dummy version.
    pub(crate) fn lineage(&self, definition: &Definition) -> Result<Lineage> {
        let readers = self.with_views(definition)?;
        let mut ids = Vec::from_iter(readers[1..].iter().map(|view| view.id).chain([SEMANTICS_ID]));
        let mut lineage = Lineage::new();
        for reader in readers {
            for (table, _) in self.tables_of(reader)? {
                lineage.insert(table.table().object_id(), table.version());
                // Tags are found by searching the query's text. A string that merely looks like a
                // tag costs a needless rebuild when that tag moves.
                let is_named = |tag: &&String| {
                    reader.query.to_lowercase().contains(&format!("'{}'", tag.replace('\'', "''")))
                };
                ids.extend(
                    table.tags().keys().filter(is_named).filter_map(|tag| table.tag_id(tag)),
                );
            }
        }
        lineage.extend(ids.into_iter().map(|id| (id, Version::default())));
        Ok(lineage)
    }

    /// Returns what the plan of `definition` depends on.
    pub(crate) fn plan_inputs(&self, definition: &Definition) -> Result<PlanInputs> {
        let definitions = self.with_views(definition)?;
        let mut tables = Vec::new();
        for reader in &definitions {
            let columns = |(table, _): (Snapshot, _)| {
                (table.as_dependency(|_| false), table.schema().clone())
            };
            tables.extend(self.tables_of(reader)?.into_iter().map(columns));
        }
        let functions = self
            .database
            .functions()
            .into_iter()
            .map(|function| (function.name().to_owned(), function.version()));
        Ok(PlanInputs {
            definitions: definitions.into_iter().cloned().collect(),
            tables,
            functions: functions.collect(),
        })
    }

    /// Returns whether a pinned table has a `NOT NULL` column that allowed NULL in its version in `from`. The optimizer
    /// drops tests for NULL on such a column, so the plan would misread that version's rows.
    pub(crate) fn has_stricter_nulls_than(&self, from: &Lineage) -> Result<bool> {
        for table in self.pinned() {
            if let Some(version) = from.get(&table.table().object_id())
                && table.has_stricter_nulls_than(*version)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns warnings for the stale cells of function columns that a materialized view or an
    /// arrangement would read.
    pub fn stale_cells(&self, definition: &Definition) -> Result<Vec<Warning>> {
        let mut warnings = Vec::new();
        for reader in self.with_views(definition)? {
            // An arrangement of a table holds all of the table's columns, while a view reads only
            // some.
            let is_view = reader.object.relation().is_some();
            for (table, dependency) in self.tables_of(reader)? {
                warnings.extend(table.stale_cells(is_view.then_some(dependency)));
            }
        }
        warnings.dedup();
        Ok(warnings)
    }
}

impl Target for StatementSnapshot {
    fn database(&self) -> &Database {
        &self.database
    }

    fn table(&self, name: &TableName) -> Result<Snapshot> {
        self.pin(name)
    }

    fn time(&self) -> Timestamp {
        self.now()
    }

    fn shared_changes(&self) -> Option<&SharedChanges> {
        self.round.as_ref().map(|round| &round.changes)
    }
}

/// Returns the name of the cluster that an arrangement is in.
pub fn cluster_of(arrangement: &Definition) -> String {
    let cluster = arrangement
        .dependencies
        .iter()
        .find(|dependency| dependency.object.entity() == Entity::Cluster);
    cluster.map_or(DEFAULT_CLUSTER.to_owned(), |dependency| dependency.object.name())
}
