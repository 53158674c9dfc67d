//! Chooses the table provider for a name, and plans the stored queries of views. All functions here block.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::catalog::default_table_source::provider_as_source;
use datafusion::datasource::ViewTable;
use datafusion::datasource::empty::EmptyTable;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Projection};
use fragmenta::{Entity, Error, Result, TableName};
use fragmenta_format::{Definition, Object, SEMANTICS};
use fragmenta_provider::{Provider, RegisteredFunction, configure, from_datafusion};
use fragmenta_views::{
    ArrangedProvider, Arrangement, Planner, StatementSnapshot, ViewPlan, make_deterministic,
    reusing,
};

use super::version_1_types::with_version_1_types;
use crate::planning::plan_stored;
use crate::resolver::{Purpose, Resolver};
use crate::state::DEFAULT_STATE;
use crate::syntax::relation;

/// Returns the provider for a table or a view. It reads from arrangements where the resolver's purpose allows that.
pub(crate) fn provider(resolver: &Resolver, written: &TableName) -> Result<Arc<dyn TableProvider>> {
    let name = &resolver.current_name(written);
    let snapshot = resolver.snapshot_of(name);
    let purpose = resolver.purpose();
    let view = snapshot.view(name)?;
    let table = view.is_none().then(|| resolver.pin(written)).transpose()?;
    let seen_width = view.and_then(|view| resolver.seen_width(view));
    let plain = || -> Result<Arc<dyn TableProvider>> {
        Ok(match (&table, view) {
            (_, Some(view)) => {
                let mut rows = plan(&resolver.within(view, purpose.clone()), view)?.0;
                if let Some(width) = seen_width {
                    let seen =
                        rows.schema().columns().into_iter().take(width).map(Expr::Column).collect();
                    rows = LogicalPlan::Projection(
                        Projection::try_new(seen, Arc::new(rows)).map_err(from_datafusion)?,
                    );
                }
                Arc::new(ViewTable::new(rows, Some(view.query.clone())))
            }
            (table, None) => {
                Arc::new(Provider::new(table.clone().map_or_else(|| resolver.pin(written), Ok)?))
            }
        })
    };
    // After a rename, a view still sees a table's columns under their old names. An arrangement of the table has the
    // new names, so that view cannot use it. The same holds for a view that has gained columns.
    let open = |definitions: Vec<&Arc<Definition>>| -> Result<Vec<Arrangement>> {
        let mut all = definitions
            .into_iter()
            .map(|definition| Arrangement::new(&snapshot, Arc::new(SqlPlanner), definition))
            .collect::<Result<Vec<Arrangement>>>()?;
        all.retain(|arrangement| {
            seen_width.is_none()
                && table.as_ref().is_none_or(|table| table.schema() == arrangement.schema())
        });
        Ok(all)
    };
    match &purpose {
        Purpose::Names if let Some(view) = view => {
            resolver.record_dependency(view.as_dependency());
            Ok(Arc::new(EmptyTable::new(plain()?.schema())))
        }
        Purpose::Query(Some(cluster)) => {
            let mut usable = snapshot.arrangements(name, Some(cluster))?;
            // An arrangement holds a view's rows as computed under the default settings, so a session with other
            // settings cannot use it. It also cannot tell which rows came from stale cells, which the query must warn
            // about.
            if let Some(first) = usable.first()
                && ((view.is_some() && resolver.differing_settings().is_some())
                    || !snapshot.stale_cells(first)?.is_empty())
            {
                usable.clear();
            }
            let mut usable = open(usable)?;
            if let Some(table) = &table {
                usable = usable
                    .into_iter()
                    .filter_map(|arrangement| arrangement.unless_failing(table).transpose())
                    .collect::<Result<_>>()?;
            }
            match ArrangedProvider::new(name, usable) {
                Some(arranged) => Ok(Arc::new(arranged)),
                None => plain(),
            }
        }
        Purpose::Maintenance { arrangements, builds_arrangements } => {
            let mut given = snapshot.arrangements(name, None)?;
            given.retain(|arrangement| arrangements.contains(&arrangement.id));
            if given.is_empty() {
                return plain();
            }
            given
                .retain(|arrangement| *builds_arrangements || snapshot.cache.holds(arrangement.id));
            let inner =
                LogicalPlanBuilder::scan(written.table(), provider_as_source(plain()?), None)
                    .and_then(LogicalPlanBuilder::build);
            let inner = make_deterministic(inner.map_err(from_datafusion)?, snapshot.now())?;
            Ok(reusing(inner, ArrangedProvider::new(name, open(given)?)))
        }
        _ => plain(),
    }
}

/// Plans and analyzes a definition's query, and gives its columns their declared names. Also returns the state that it
/// was planned with.
pub(crate) fn plan(
    resolver: &Resolver,
    definition: &Definition,
) -> Result<(LogicalPlan, SessionState)> {
    if definition.semantics > SEMANTICS {
        return Err(Error::unsupported(format!(
            "{}, which a later release stored,",
            definition.object
        )));
    }
    let state = state_for(resolver, &definition.namespace);
    let analyzed = |plan| {
        state
            .analyzer()
            .execute_and_check(plan, state.config_options(), |_, _| {})
            .map_err(from_datafusion)
    };
    let written = match &definition.object {
        // The stored query has the name that the table or view had when the arrangement was created.
        Object::Arrangement(on, _) => {
            plan_stored(resolver, state.clone(), &format!("SELECT * FROM {}", relation(on)))?
        }
        _ => plan_stored(resolver, state.clone(), &definition.query)?,
    };
    let plan = match definition.semantics < SEMANTICS && definition.object.relation().is_some() {
        true => analyzed(with_version_1_types(resolver, &state, definition, written)?)?,
        false => analyzed(written)?,
    };

    let mut names: Vec<&String> = plan.schema().fields().iter().map(|field| field.name()).collect();
    if definition.object.relation().is_some() && !definition.columns.is_empty() {
        if definition.columns.len() != names.len() {
            return Err(Error::invalid(format!(
                "{} names {} columns, and its query gives {}",
                definition.object,
                definition.columns.len(),
                names.len()
            )));
        }
        names = definition.columns.iter().collect();
    }
    let mut seen = HashSet::new();
    if let Some(name) = names.iter().find(|name| !seen.insert(**name)) {
        return Err(Error::invalid(format!(
            "{} has two columns named '{name}'; give one an alias",
            definition.object
        )));
    }
    let named = plan
        .schema()
        .columns()
        .into_iter()
        .zip(names)
        .map(|(column, name)| Expr::Column(column).alias(name))
        .collect();
    Ok((
        LogicalPlan::Projection(
            Projection::try_new(named, Arc::new(plan)).map_err(from_datafusion)?,
        ),
        state,
    ))
}

/// Returns the schema of a view.
pub(crate) fn schema_of(
    snapshot: &Arc<StatementSnapshot>,
    view: &Arc<Definition>,
) -> Result<SchemaRef> {
    Ok(plan(&Resolver::new(snapshot.clone(), Purpose::Names).within(view, Purpose::Names), view)?
        .0
        .schema()
        .inner()
        .clone())
}

/// Plans materialized views and arrangements from their SQL text.
#[derive(Debug)]
pub(crate) struct SqlPlanner;

impl Planner for SqlPlanner {
    fn plan(
        &self,
        snapshot: &Arc<StatementSnapshot>,
        definition: &Arc<Definition>,
        builds_arrangements: bool,
    ) -> Result<ViewPlan> {
        let arrangements = definition
            .dependencies
            .iter()
            .filter(|dependency| dependency.object.entity() == Entity::Index)
            .map(|dependency| dependency.id)
            .collect();
        let purpose = Purpose::Maintenance { arrangements, builds_arrangements };
        let resolver = Resolver::new(snapshot.clone(), purpose.clone());
        // A view keeps the columns that it was defined on, but an arrangement follows its table's current columns.
        let resolver = if let Object::Arrangement(..) = definition.object {
            resolver
        } else {
            resolver.within(definition, purpose)
        };
        let (plan, state) = plan(&resolver, definition)?;
        ViewPlan::new(plan, state, snapshot)
    }
}

/// Returns the state for planning a stored query, which looks up its names through `resolver`.
///
/// The state has the default settings, except that a view read by a query takes the time zone and the ANSI mode of that
/// query's session.
fn state_for(resolver: &Resolver, namespace: &str) -> SessionState {
    let mut state = DEFAULT_STATE.clone();
    if let Some(session) = resolver.differing_settings() {
        configure(&mut state, |options| {
            options.execution.time_zone.clone_from(&session.execution.time_zone);
            options.execution.enable_ansi_mode = session.execution.enable_ansi_mode;
        });
    }
    RegisteredFunction::register_all(&mut state, &resolver.snapshot().database);
    super::register(&mut state, resolver);
    let options = state.config_mut().options_mut();
    (options.catalog.default_schema, options.catalog.information_schema) =
        (namespace.to_owned(), false);
    // This restarts the numbering of generated aliases, so that a query always gets the same plan.
    state.mark_start_execution();
    state
}
