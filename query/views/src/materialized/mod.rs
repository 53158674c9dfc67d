//! Creates and refreshes materialized views.
//!
//! A materialized view is a table. One commit to it changes its rows, its state, and its lineage, which records the
//! source versions that both reflect. The state has the indexes of the view's rules, and then its index of row ids.

mod rows;

use std::sync::Arc;

use fragmenta::views::StateFiles;
use fragmenta::{
    Database, Error, Pending, Result, RowId, SearchMode, Snapshot, Table, TableName, Warning,
};
use fragmenta_format::{Definition, Lineage, Object, ViewState};
use rayon::prelude::*;

use self::rows::{ROW_IDS, RowIds};
use crate::cache::ViewCache;
use crate::errors::with_view_name;
use crate::incremental::{Applied, Increment, Obstacle};
use crate::plan::{Built, ViewPlan};
use crate::planner::{LazyPlan, Planner};
use crate::rules::UnsavedResults;
use crate::snapshot::{Round, StatementSnapshot};
use crate::state::{self, ENCODING, Index};

const OPERATION: &str = "refresh_view";

/// How to refresh a view.
#[derive(Clone, Debug, Default)]
pub struct RefreshOptions {
    /// Whether to rebuild the view even if it could be refreshed incrementally.
    pub is_full: bool,
    /// The round of maintenance that the refresh belongs to.
    pub round: Option<Arc<Round>>,
}

/// What a refresh did.
#[derive(Debug, Default)]
pub struct Refreshed {
    /// `no_op`, `incremental` or `rebuild`.
    pub mode: &'static str,
    /// Why it was a rebuild, if it was one.
    pub rebuild_reason: Option<String>,
    /// Whether it made a new version of the view.
    pub has_committed: bool,
    /// The number of rows that the view gained.
    pub rows_inserted: u64,
    /// The number of rows that the view lost.
    pub rows_deleted: u64,
    /// The number of rows that an incremental refresh read from the source tables.
    pub source_rows_read: u64,
    /// The number of rows that an incremental refresh read from the view's state.
    pub state_rows_read: u64,
    /// Warnings about stale cells of computed columns that the refresh read.
    pub warnings: Vec<Warning>,
}

/// Computes a materialized view, and commits its rows with its definition.
pub fn create(
    snapshot: &Arc<StatementSnapshot>,
    planner: &dyn Planner,
    definition: Arc<Definition>,
    replace: bool,
) -> Result<Table> {
    let (database, lineage) = (&snapshot.database, snapshot.lineage(&definition)?);
    let plan = planner.plan(snapshot, &definition, false)?;
    // A view that replaces another takes the results of functions from it.
    let old = definition
        .object
        .relation()
        .filter(|_| replace)
        .and_then(|name| database.snapshot(name).ok());
    let Built { rows, indexes } = build(&plan, snapshot, &UnsavedResults::default(), old.as_ref())?;
    let ids = RowIds::new(rows.schema().clone(), database)?;
    let state = |files: &StateFiles| built_state(&plan, snapshot, &lineage, indexes, &ids, files);
    database.materialize(
        Definition::clone(&definition),
        ids.numbered(rows, RowId::new(0)),
        &lineage,
        state,
        replace,
    )
}

/// Brings a materialized view up to date: incrementally if possible, unless `options` ask for a rebuild.
pub fn refresh(
    database: &Database,
    cache: &Arc<ViewCache>,
    planner: &dyn Planner,
    name: &TableName,
    options: RefreshOptions,
) -> Result<Refreshed> {
    let database = database.with_search_mode(SearchMode::Full);
    let table = database.table(name)?;
    // After a conflict, the round's versions may be older than the view's, or gone.
    let mut round = options.round;
    let refreshed = table.retrying(|table| {
        // The sources are pinned after the view, so they are never older than the view's lineage.
        let view = table.snapshot()?;
        let from = view.lineage().ok_or_else(|| {
            Error::invalid(format!("'{name}' is a table, not a materialized view"))
        })?;
        let is_in_round = round.is_some();
        let snapshot = StatementSnapshot::in_round(database.clone(), cache.clone(), round.take());
        let definition = snapshot.get(&Object::MaterializedView(name.clone()))?;
        let to = snapshot.lineage(definition)?;
        if is_in_round && to.iter().any(|(source, version)| from.get(source) > Some(version)) {
            return Err(Error::conflict("the view is newer than the round of maintenance"));
        }
        let attempt =
            Attempt { view: &view, from, to, plan: LazyPlan::new(&snapshot, planner, definition) };
        let refreshed =
            attempt.run(options.is_full).map_err(|error| with_view_name(definition, error))?;
        Ok(Refreshed { warnings: snapshot.stale_cells(definition)?, ..refreshed })
    })?;
    if refreshed.rebuild_reason.is_some() && !database.is_in_transaction() {
        table
            .drop_state_tables()
            .unwrap_or_else(|error| tracing::warn!(%error, "a view's old state was not dropped"));
    }
    Ok(refreshed)
}

/// Returns why the next refresh of `view` must be a rebuild, if that is known in advance.
pub fn obstacle(
    view: &Snapshot,
    snapshot: &Arc<StatementSnapshot>,
    planner: &dyn Planner,
    definition: &Arc<Definition>,
) -> Result<Option<String>> {
    let Some(from) = view.lineage() else { return Ok(None) };
    let attempt = Attempt {
        view,
        from,
        to: snapshot.lineage(definition)?,
        plan: LazyPlan::new(snapshot, planner, definition),
    };
    Ok(attempt.increment()?.err())
}

/// Rewrites the state of the materialized view `table`, so that its files hold only current entries.
pub fn compact_state(table: &Table) -> Result<()> {
    table.retrying(|table| {
        let view = table.snapshot()?;
        let Some((lineage, old)) = view.lineage().zip(view.view_state()) else { return Ok(()) };
        let mut state = ViewState::default();
        if old.encoding == ENCODING {
            let indexes = state::load(&view.state_files(), old);
            let indexes = indexes
                .iter()
                .map(|index| index.compacted(table.database()))
                .collect::<Result<Vec<Index>>>()?;
            state.clone_from(old);
            state::save(
                &view.state_files(),
                &indexes,
                old.indexes.iter().map(|index| index.label.clone()),
                &mut state,
            )?;
        }
        (state.is_compact, state.rebuild_reason) = (true, None);
        table.commit("compact_state", [view.prepare_advance(lineage, state)?]).map(drop)
    })
}

/// One attempt to bring `view` from the lineage `from` to the lineage `to`.
struct Attempt<'a> {
    view: &'a Snapshot,
    from: &'a Lineage,
    to: Lineage,
    plan: LazyPlan<'a>,
}

impl Attempt<'_> {
    /// Returns the view's state, if this release can read it.
    fn state(&self) -> Option<&ViewState> {
        self.view.view_state().filter(|state| state.encoding == ENCODING)
    }

    /// Returns whether the sources are at the versions that the view was computed from.
    fn has_same_sources(&self) -> bool {
        let tables = self.plan.snapshot.pinned();
        *self.from == self.to
            && tables.iter().all(|table| {
                self.view.was_computed_from(table.table().object_id(), table.commit_id())
            })
    }

    fn run(&self, is_full: bool) -> Result<Refreshed> {
        let reads_clock = self.view.view_state().is_some_and(|state| state.reads_clock);
        if !is_full && !reads_clock && self.has_same_sources() && !self.view.calls_older_functions()
        {
            return Ok(Refreshed { mode: "no_op", ..Refreshed::default() });
        }
        self.check_functions()?;
        let increment = if is_full {
            Err("a full refresh was asked for".to_owned())
        } else {
            self.increment()?
        };
        let obstacle = match increment {
            Ok(increment) => match self.apply(&increment)? {
                Ok(refreshed) => return Ok(refreshed),
                Err(obstacle) => obstacle,
            },
            Err(obstacle) => obstacle,
        };
        self.rebuild(obstacle)
    }

    /// Fails if this program lacks a function that the view was computed with, or has only an older version of it.
    fn check_functions(&self) -> Result<()> {
        let database = self.view.table().database();
        let mut functions = self.view.view_state().into_iter().flat_map(|state| &state.functions);
        match functions.find(|(name, version)| {
            database.function(name).is_none_or(|registered| registered.version() < **version)
        }) {
            Some((name, version)) => Err(Error::invalid(format!(
                "it calls version {version} of the function {name}, so refresh it from a program that has registered that"
            ))),
            None => Ok(()),
        }
    }

    fn increment(&self) -> Result<Result<Increment<'_>, Obstacle>> {
        if self.view.calls_older_functions() {
            return Ok(Err("a function that it calls has a new version".to_owned()));
        }
        let increment = Increment::new(
            &self.plan,
            self.state().and_then(|state| state.rules),
            self.from,
            &self.to,
        )?;
        Ok(increment.and_then(|increment| match increment.changes.start_from(self.view) {
            true => Ok(increment),
            false => {
                Err("a source has lost the version that the view was computed from".to_owned())
            }
        }))
    }

    fn apply(&self, increment: &Increment<'_>) -> Result<Result<Refreshed, Obstacle>> {
        let (view, files, snapshot) = (self.view, self.view.state_files(), self.plan.snapshot);
        let old =
            self.state().ok_or_else(|| Error::internal("an incremental refresh has no state"))?;
        let mut indexes = state::load(&files, old);
        let (ids, old_ids) = (RowIds::of(view)?, indexes.pop().unwrap_or_default());
        let Applied { rows, mut indexes } =
            match increment.apply(&indexes, old.refreshed_at, &ids.codec)? {
                Ok(applied) => applied,
                Err(obstacle) => return Ok(Err(obstacle)),
            };
        let source_rows_read = increment.changes.rows_to_read();
        let mode =
            if source_rows_read > 0 || !rows.after().is_empty() { "incremental" } else { "no_op" };
        let mut writes = Vec::new();
        if !rows.after().is_empty() {
            writes = ids.patch(view, rows.after(), &old_ids)?;
        }
        indexes.push(ids.finish(old_ids)?);
        let state_rows_read = indexes.iter().map(Index::entries_read).sum();
        let refreshed =
            Refreshed { mode, source_rows_read, state_rows_read, ..Refreshed::default() };
        // If only time has passed, and has changed no row, the next refresh can start from the same state.
        if writes.is_empty() && self.has_same_sources() {
            return Ok(Ok(refreshed));
        }

        let mut state = old.clone();
        state.is_compact &= indexes.iter().all(|index| index.delta().is_empty());
        (state.refreshed_at, state.rebuild_reason) = (snapshot.now(), None);
        record_commits(&mut state, snapshot, &self.to);
        let indexes = indexes
            .par_iter()
            .map(|index| index.merged(&snapshot.database))
            .collect::<Result<Vec<Index>>>()?;
        state::save(&files, &indexes, labels(increment.dataflow.labels().cloned()), &mut state)?;
        self.commit(writes, state, refreshed).map(Ok)
    }

    fn rebuild(&self, reason: Obstacle) -> Result<Refreshed> {
        let (plan, snapshot) = (self.plan.plan()?, self.plan.snapshot);
        let Built { rows, indexes } =
            build(plan, snapshot, &self.plan.cache_entry().unsaved, Some(self.view))?;
        let ids = RowIds::of(self.view)?;
        let writes = ids.replace(self.view, rows)?;
        let mut state =
            built_state(plan, snapshot, &self.to, indexes, &ids, &self.view.state_files())?;
        state.rebuild_reason = Some(reason.clone());
        self.commit(
            writes,
            state,
            Refreshed { mode: "rebuild", rebuild_reason: Some(reason), ..Refreshed::default() },
        )
    }

    fn commit(
        &self,
        writes: Vec<Pending>,
        state: ViewState,
        refreshed: Refreshed,
    ) -> Result<Refreshed> {
        let advance = self.view.prepare_advance(&self.to, state)?;
        let outcome = self.view.table().commit(OPERATION, writes.into_iter().chain([advance]))?;
        Ok(Refreshed {
            has_committed: true,
            rows_inserted: outcome.rows_inserted,
            rows_deleted: outcome.rows_deleted,
            ..refreshed
        })
    }
}

/// Computes a view from scratch. The results of functions are taken from the state of `old`, unless that is damaged.
fn build(
    plan: &ViewPlan,
    snapshot: &StatementSnapshot,
    unsaved: &UnsavedResults,
    old: Option<&Snapshot>,
) -> Result<Built> {
    let old = old.and_then(|view| {
        Some((view.state_files(), view.view_state().filter(|state| state.encoding == ENCODING)?))
    });
    let Some((files, state)) = old.filter(|_| !plan.functions.is_empty()) else {
        return plan.build(snapshot, unsaved, |_| None);
    };
    let indexes = state::load(&files, state);
    let earlier =
        |label: &str| Some(&indexes[state.indexes.iter().position(|index| index.label == label)?]);
    match plan.build(snapshot, unsaved, earlier) {
        Err(Error::Corrupt { .. }) => plan.build(snapshot, unsaved, |_| None),
        built => built,
    }
}

/// Writes the state of a view that was just built, once all its rows have been numbered.
fn built_state(
    plan: &ViewPlan,
    snapshot: &StatementSnapshot,
    lineage: &Lineage,
    indexes: Option<Vec<Index>>,
    ids: &RowIds<'_>,
    files: &StateFiles,
) -> Result<ViewState> {
    let mut state = ViewState::default();
    (state.is_compact, state.functions) = (true, plan.functions.clone());
    (state.refreshed_at, state.reads_clock) = (snapshot.now(), plan.reads_clock);
    record_commits(&mut state, snapshot, lineage);
    if let Some((rules, mut indexes)) = plan.rules.as_ref().ok().zip(indexes) {
        state.rules = Some(rules.dataflow.id);
        indexes.push(ids.finish(Index::default())?);
        state::save(files, &indexes, labels(plan.index_labels()), &mut state)?;
    }
    Ok(state)
}

fn record_commits(state: &mut ViewState, snapshot: &StatementSnapshot, lineage: &Lineage) {
    let commits = snapshot
        .pinned()
        .into_iter()
        .filter_map(|table| Some((table.table().object_id(), table.commit_id()?)));
    state.commits = commits.filter(|(source, _)| lineage.contains_key(source)).collect();
}

/// Returns the labels of a view's indexes, given those of its rules.
fn labels(of_rules: impl IntoIterator<Item = String>) -> impl Iterator<Item = String> {
    of_rules.into_iter().chain([ROW_IDS.to_owned()])
}
