//! Creates and refreshes materialized views.
//!
//! A materialized view is a table, whose lineage records the source versions that its rows reflect.
//! The rows and the lineage are always committed together.
//!
//! The state of each aggregate is a separate, hidden state table, which is committed after the
//! view. A state table's lineage is the view's lineage plus a hash of the aggregate's plan, and the
//! state is used only if both match. So a crash between the commits, or a change of plan, causes
//! one rebuild and never a wrong result.

use std::sync::Arc;

use fragmenta::{
    Database, Error, IndexSpec, Pending, Result, Rows, SearchMode, Snapshot, Table, TableName,
    Version, Warning,
};
use fragmenta_format::{Definition, Lineage, Object};
use fragmenta_memory::Spool;

use crate::cache::ArrangementCache;
use crate::delta::{AggregateState, Probe, ViewPlan};
use crate::errors::{catch_query_error, with_view_name};
use crate::planner::Planner;
use crate::snapshot::StatementSnapshot;
use crate::stored;

/// A state table with at least this many groups gets an index, so that a refresh reads only the
/// groups that it touches.
const INDEXED_GROUPS: u64 = 1 << 16;

/// What a refresh did.
pub struct Refreshed {
    /// `no_op`, `incremental` or `rebuild`.
    pub mode: &'static str,
    /// The number of rows that the view gained.
    pub rows_inserted: u64,
    /// The number of rows that the view lost.
    pub rows_deleted: u64,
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
    let lineage = snapshot.lineage(&definition)?;
    let view_plan = planner.plan(snapshot, &definition, false)?;
    let (rows, states) = view_plan.recompute()?;
    let view =
        snapshot.database.materialize(Definition::clone(&definition), rows, &lineage, replace)?;
    let saved = save_states(&view, &view_plan, states, &lineage);
    check_state_saved(&view, Version::new(1), saved)?;
    Ok(view)
}

/// Brings a materialized view up to date: incrementally if possible, unless `is_full` asks for a rebuild.
pub fn refresh(
    database: &Database,
    cache: &Arc<ArrangementCache>,
    planner: &dyn Planner,
    name: &TableName,
    is_full: bool,
) -> Result<Refreshed> {
    let database = database.with_search_mode(SearchMode::Full);
    let table = database.table(name)?;
    table.retrying(|table| {
        // The sources are pinned after the view, so they are never older than the view's lineage.
        let view = table.snapshot()?;
        let snapshot = StatementSnapshot::new(database.clone(), cache.clone());
        let from = view.lineage().ok_or_else(|| {
            Error::invalid(format!("'{name}' is a table, not a materialized view"))
        })?;
        let definition = snapshot.get(&Object::MaterializedView(name.clone()))?;
        let to = snapshot.lineage(definition)?;
        let warnings = snapshot.stale_cells(definition)?;
        if *from == to && !is_full {
            return Ok(Refreshed { mode: "no_op", rows_inserted: 0, rows_deleted: 0, warnings });
        }
        let commit = |mode: &'static str, writes: Vec<Pending>| {
            let outcome = stored::commit(&view, writes, &to)?;
            let refreshed = Refreshed {
                mode,
                rows_inserted: outcome.rows_inserted,
                rows_deleted: outcome.rows_deleted,
                warnings: warnings.clone(),
            };
            Ok::<_, Error>((refreshed, outcome.version))
        };
        let view_plan = planner
            .plan(&snapshot, definition, false)
            .map_err(|error| with_view_name(definition, error))?;
        if !is_full
            && let Some(prepared) =
                catch_query_error(IncrementalRefresh::new(&snapshot, &view, &view_plan, from, &to))?
        {
            let (refreshed, version) = commit(
                if prepared.sources_changed { "incremental" } else { "no_op" },
                prepared.view,
            )?;
            for ((stored, writes), state) in prepared.states.into_iter().zip(view_plan.states()) {
                let saved = stored::commit(&stored, writes, &state_lineage(&to, &state));
                check_state_saved(table, version, saved)?;
            }
            return Ok(refreshed);
        }
        let rebuilt = view_plan
            .recompute()
            .and_then(|(rows, states)| Ok((stored::replace(&view, rows)?, states)));
        let (writes, states) = rebuilt.map_err(|error| with_view_name(definition, error))?;
        let (refreshed, version) = commit("rebuild", writes)?;
        check_state_saved(table, version, save_states(table, &view_plan, states, &to))?;
        Ok(refreshed)
    })
}

/// Returns why the next refresh of `view` must be a rebuild, if that is known in advance.
pub fn obstacle(view: &Snapshot, view_plan: &ViewPlan) -> Result<Option<String>> {
    if let Some(reason) = view.view_status()?.and_then(|status| status.reason) {
        return Ok(Some(reason.to_owned()));
    }
    let lost_state = match view.lineage().map(|lineage| state_tables_of(view, view_plan, lineage)) {
        Some(Err(internal @ Error::Internal { .. })) => return Err(internal),
        states => states.and_then(Result::err).map(|reason| reason.to_string()),
    };
    Ok(view_plan.obstacle().map(str::to_owned).or(lost_state))
}

/// The writes of an incremental refresh, prepared but not yet committed: those of the view, and
/// those of each state table.
struct IncrementalRefresh {
    view: Vec<Pending>,
    states: Vec<(Snapshot, Vec<Pending>)>,
    sources_changed: bool,
}

impl IncrementalRefresh {
    /// Computes the deltas between the lineages `from` and `to`, and prepares the writes that apply
    /// them.
    fn new(
        sources: &StatementSnapshot,
        view: &Snapshot,
        view_plan: &ViewPlan,
        from: &Lineage,
        to: &Lineage,
    ) -> Result<Self> {
        if !from.keys().eq(to.keys()) {
            return Err(Error::invalid(
                "the query's views, tags or SQL semantics have changed since the last refresh",
            ));
        }
        sources.check_plan_applies_to(from)?;
        let tables = state_tables_of(view, view_plan, from)?;
        let delta =
            view_plan.delta(from, tables.iter().map(|table| table as &dyn Probe).collect())?;
        let states = tables.into_iter().zip(&delta.states).map(|(table, delta)| {
            stored::patch(&table, delta, &view_plan.session).map(|writes| (table, writes))
        });
        let (view, states) = rayon::join(
            || stored::patch(view, &delta.rows, &view_plan.session),
            || states.collect::<Result<_>>(),
        );
        Ok(Self { view: view?, states: states?, sources_changed: delta.sources_changed })
    }
}

/// Returns the state table of each aggregate. Fails unless all of them match `lineage` and the
/// plan.
fn state_tables_of(
    view: &Snapshot,
    view_plan: &ViewPlan,
    lineage: &Lineage,
) -> Result<Vec<Snapshot>> {
    let mut state_tables = view.table().state_tables()?.into_iter();
    let table_of = |state: AggregateState| {
        let table = state_tables.next().map(|table| table.snapshot()).transpose()?;
        let table = table.filter(|table| table.lineage() == Some(&state_lineage(lineage, &state)));
        table.ok_or_else(|| Error::invalid("the state of its aggregates was not kept"))
    };
    view_plan.states().into_iter().map(table_of).collect()
}

/// Returns the lineage of a state table: the view's lineage plus the hash of the aggregate's plan.
fn state_lineage(lineage: &Lineage, state: &AggregateState) -> Lineage {
    lineage.clone().into_iter().chain([(state.id, Version::default())]).collect()
}

/// Replaces the state tables after the view was created or rebuilt.
fn save_states(
    view: &Table,
    view_plan: &ViewPlan,
    states: Vec<Arc<Spool>>,
    lineage: &Lineage,
) -> Result<()> {
    for (number, (state, groups)) in view_plan.states().iter().zip(states).enumerate() {
        let table = view.replace_state_table(
            number,
            Rows::new(state.schema.clone(), groups.batches()),
            &state_lineage(lineage, state),
        )?;
        if state.keys > 0 && table.snapshot()?.row_count() >= INDEXED_GROUPS {
            catch_query_error(
                table.create_index("by_group", IndexSpec::btree(state.schema.field(0).name())),
            )?;
        }
    }
    Ok(())
}

/// Handles the outcome of saving a state, after `version` of the view was committed.
///
/// An unsaved state only makes the next refresh a rebuild, so a passing cause such as a conflict or
/// failed I/O is logged. A bug or damage needs attention, so it is returned, as the kind of error
/// which says that the commit happened.
fn check_state_saved<T>(view: &Table, version: Version, saved: Result<T>) -> Result<()> {
    match saved {
        Ok(_) => Ok(()),
        Err(cause @ (Error::Internal { .. } | Error::Corrupt { .. })) => Err(Error::Unindexed {
            table: view.name().to_string(),
            version,
            cause: format!("the state of the view's aggregates was not saved: {cause}"),
        }),
        Err(error) => {
            tracing::warn!(%error, "a materialized view's state was not saved");
            Ok(())
        }
    }
}
