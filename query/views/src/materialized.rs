//! Creating and refreshing materialized views. Its calls block.
//!
//! The state of each aggregate is a state table, whose lineage says which versions and which plan it is
//! for. It is committed after the view, and counts only while the two agree. If they do not, the view is rebuilt.

use std::sync::Arc;

use fragmenta::{
    Database, Error, IndexSpec, Pending, Result, Rows, SearchMode, Snapshot, Table, TableName,
    Version, Warning,
};
use fragmenta_format::{Definition, Lineage, Object};
use fragmenta_memory::Spool;

use crate::cache::ArrangementCache;
use crate::delta::{Keyed, State, ViewPlan};
use crate::errors::{catch_query_error, with_view_name};
use crate::planner::Planner;
use crate::snapshot::StatementSnapshot;
use crate::stored;

/// A state with so many groups gets an index, so that a refresh reads only those that it touches.
const INDEXED_GROUPS: u64 = 1 << 16;

/// What a refresh did.
pub struct Refreshed {
    /// `no_op`, `incremental` or `rebuild`.
    pub mode: &'static str,
    /// The number of rows that the view gained.
    pub rows_inserted: u64,
    /// The number of rows that the view lost.
    pub rows_deleted: u64,
    /// Warnings about stale cells that went into the view.
    pub warnings: Vec<Warning>,
}

/// Computes a materialized view, and commits its rows with its definition.
pub fn create(
    snapshot: &Arc<StatementSnapshot>,
    planner: &dyn Planner,
    definition: Arc<Definition>,
    replace: bool,
) -> Result<Table> {
    let (lineage, view_plan) =
        (snapshot.lineage(&definition)?, planner.plan(snapshot, &definition, false)?);
    let (rows, states) = view_plan.recompute()?;
    let view =
        snapshot.database.materialize(Definition::clone(&definition), rows, &lineage, replace)?;
    save_states(&view, &view_plan, states, &lineage);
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
        // The sources are pinned after the view, so they are never older than it.
        let (view, snapshot) =
            (table.snapshot()?, StatementSnapshot::new(database.clone(), cache.clone()));
        let from = view.lineage().ok_or_else(|| {
            Error::invalid(format!("'{name}' is a table, not a materialized view"))
        })?;
        let definition = snapshot.get(&Object::MaterializedView(name.clone()))?;
        let to = snapshot.lineage(definition)?;
        let warnings = snapshot.stale_cells(definition)?;
        if *from == to && !is_full {
            return Ok(Refreshed { mode: "no_op", rows_inserted: 0, rows_deleted: 0, warnings });
        }
        let commit = |mode: &'static str, changes: Vec<Pending>| {
            let outcome = stored::commit(&view, changes, &to)?;
            Ok::<Refreshed, Error>(Refreshed {
                mode,
                rows_inserted: outcome.rows_inserted,
                rows_deleted: outcome.rows_deleted,
                warnings: warnings.clone(),
            })
        };
        let view_plan = planner
            .plan(&snapshot, definition, false)
            .map_err(|error| with_view_name(definition, error))?;
        if !is_full && let Some(step) = catch_query_error(Step::new(&view, &view_plan, from, &to))?
        {
            let refreshed =
                commit(if step.has_cause { "incremental" } else { "no_op" }, step.view)?;
            for ((table, changes), state) in step.states.into_iter().zip(view_plan.states()) {
                unless_lost(stored::commit(&table, changes, &labelled(&to, &state)));
            }
            return Ok(refreshed);
        }
        let rebuilt = view_plan
            .recompute()
            .and_then(|(rows, states)| Ok((stored::replace(&view, rows)?, states)));
        let (changes, states) = rebuilt.map_err(|error| with_view_name(definition, error))?;
        commit("rebuild", changes).inspect(|_| save_states(table, &view_plan, states, &to))
    })
}

/// Why the next refresh of a view cannot be incremental, if it is known that it cannot.
pub fn obstacle(view: &Snapshot, view_plan: &ViewPlan) -> Result<Option<String>> {
    if let Some(reason) = view.view_status()?.and_then(|status| status.reason) {
        return Ok(Some(reason.to_owned()));
    }
    let lost_state = match view.lineage().map(|lineage| states_of(view, view_plan, lineage)) {
        Some(Err(internal @ Error::Internal { .. })) => return Err(internal),
        states => states.and_then(Result::err).map(|reason| reason.to_string()),
    };
    Ok(view_plan.obstacle().map(str::to_owned).or(lost_state))
}

/// An incremental refresh that is ready to be committed.
struct Step {
    view: Vec<Pending>,
    states: Vec<(Snapshot, Vec<Pending>)>,
    has_cause: bool,
}

impl Step {
    fn new(view: &Snapshot, view_plan: &ViewPlan, from: &Lineage, to: &Lineage) -> Result<Self> {
        if !from.keys().eq(to.keys()) {
            return Err(Error::invalid(
                "it reads other views or tags than before, or another release computed it",
            ));
        }
        let tables = states_of(view, view_plan, from)?;
        let change =
            view_plan.change(from, tables.iter().map(|table| table as &dyn Keyed).collect())?;
        let states = tables.into_iter().zip(&change.states).map(|(table, change)| {
            stored::patch(&table, change, &view_plan.state).map(|own| (table, own))
        });
        let (view, states) = rayon::join(
            || stored::patch(view, &change.rows, &view_plan.state),
            || states.collect::<Result<_>>(),
        );
        Ok(Self { view: view?, states: states?, has_cause: change.has_cause })
    }
}

fn states_of(view: &Snapshot, view_plan: &ViewPlan, lineage: &Lineage) -> Result<Vec<Snapshot>> {
    let mut state_tables = view.table().state_tables()?.into_iter();
    let own = |state: State| {
        let table = state_tables.next().map(|table| table.snapshot()).transpose()?;
        let table = table.filter(|table| table.lineage() == Some(&labelled(lineage, &state)));
        table.ok_or_else(|| Error::invalid("the state of its aggregates was not kept"))
    };
    view_plan.states().into_iter().map(own).collect()
}

fn labelled(lineage: &Lineage, state: &State) -> Lineage {
    lineage.clone().into_iter().chain([(state.id, Version::default())]).collect()
}

fn save_states(view: &Table, view_plan: &ViewPlan, states: Vec<Arc<Spool>>, lineage: &Lineage) {
    unless_lost(view_plan.states().iter().zip(states).enumerate().try_for_each(
        |(number, (state, groups))| {
            let table = view.replace_state_table(
                number,
                Rows::new(state.schema.clone(), groups.batches()),
                &labelled(lineage, state),
            )?;
            if state.keys > 0 && table.snapshot()?.row_count() >= INDEXED_GROUPS {
                catch_query_error(
                    table.create_index("by_group", IndexSpec::btree(state.schema.field(0).name())),
                )?;
            }
            Ok(())
        },
    ));
}

/// The view is committed by now, and must be reported so. A state that is lost costs the next refresh a rebuild.
fn unless_lost<T>(saved: Result<T>) {
    if let Err(error) = saved {
        tracing::warn!(%error, "a materialized view's state was not saved");
    }
}
