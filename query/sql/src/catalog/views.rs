//! From a stored query to its plan, and from a name to what DataFusion reads for it. Its calls block.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::catalog::default_table_source::provider_as_source;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::ViewTable;
use datafusion::datasource::empty::EmptyTable;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Projection, Volatility};
use fragmenta::{Entity, Error, Result, TableName};
use fragmenta_format::{Definition, Object, SEMANTICS};
use fragmenta_provider::{Provider, configure, from_datafusion};
use fragmenta_views::{
    ArrangedProvider, Arrangement, Planner, StatementSnapshot, ViewPlan, reusing,
};

use super::first_types::with_first_types;
use crate::planning::plan_stored;
use crate::resolver::{Purpose, Resolver};
use crate::state::DEFAULT_STATE;

/// What DataFusion reads for a table or a view.
pub(super) fn provider(resolver: &Resolver, name: &TableName) -> Result<Arc<dyn TableProvider>> {
    let (snapshot, purpose) = (resolver.snapshot(), resolver.purpose());
    let view = snapshot.view(name)?;
    let table = view.is_none().then(|| resolver.pin(name)).transpose()?;
    let plain = || -> Result<Arc<dyn TableProvider>> {
        Ok(match (&table, view) {
            (_, Some(view)) => Arc::new(ViewTable::new(
                plan(&resolver.within(view, purpose.clone()), view)?.0,
                Some(view.query.clone()),
            )),
            (table, None) => {
                Arc::new(Provider::new(table.clone().map_or_else(|| resolver.pin(name), Ok)?))
            }
        })
    };
    // A view may know a table's columns by names that an arrangement of that table does not.
    let open = |definitions: Vec<&Arc<Definition>>| -> Result<Vec<Arrangement>> {
        let mut all = definitions
            .into_iter()
            .map(|own| Arrangement::new(&snapshot, Arc::new(SqlPlanner), own))
            .collect::<Result<Vec<Arrangement>>>()?;
        all.retain(|own| table.as_ref().is_none_or(|table| table.schema() == own.schema()));
        Ok(all)
    };
    match &purpose {
        Purpose::Names if let Some(view) = view => {
            resolver.note(view.as_dependency());
            Ok(Arc::new(EmptyTable::new(plain()?.schema())))
        }
        Purpose::Query(Some(cluster)) => {
            let mut usable = snapshot.arrangements(name, Some(cluster))?;
            // An arrangement holds a view's rows as the default settings give them. Nor can it tell which of its rows a
            // stale cell went into, as the warning must.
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
                    .filter_map(|own| own.unless_failing(table).transpose())
                    .collect::<Result<_>>()?;
            }
            match ArrangedProvider::new(name, usable) {
                Some(arranged) => Ok(Arc::new(arranged)),
                None => plain(),
            }
        }
        Purpose::Maintenance { arrangements, builds_arrangements } => {
            let mut given = snapshot.arrangements(name, None)?;
            given.retain(|own| arrangements.contains(&own.id));
            if given.is_empty() {
                return plain();
            }
            given.retain(|own| *builds_arrangements || snapshot.cache.holds(own.id));
            let inner = LogicalPlanBuilder::scan(name.table(), provider_as_source(plain()?), None)
                .and_then(LogicalPlanBuilder::build);
            let inner = inner.map_err(from_datafusion)?;
            check_repeatable(&inner)?;
            Ok(reusing(inner, ArrangedProvider::new(name, open(given)?)))
        }
        _ => plain(),
    }
}

/// A definition's query, with its columns' names and its types settled, and what it was planned with.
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
    let written = plan_stored(resolver, state.clone(), &definition.query)?;
    let plan = match definition.semantics < SEMANTICS && definition.object.relation().is_some() {
        true => analyzed(with_first_types(resolver, &state, definition, written)?)?,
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

/// A view's columns.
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
        // An arrangement has the columns that its table has now.
        let resolver = if let Object::Arrangement(..) = definition.object {
            resolver
        } else {
            resolver.within(definition, purpose)
        };
        let (plan, state) = plan(&resolver, definition)?;
        check_repeatable(&plan)?;
        ViewPlan::new(&plan, state, &snapshot.database)
    }
}

/// Fails unless the same tables always give the same rows.
pub(crate) fn check_repeatable(plan: &LogicalPlan) -> Result<()> {
    let mut culprit = None;
    let mut look = |expr: &Expr| {
        if let Expr::ScalarFunction(call) = expr
            && call.func.signature().volatility != Volatility::Immutable
        {
            culprit = Some(call.name().to_owned());
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(&mut look)))
        .map_err(from_datafusion)?;
    culprit.map_or(Ok(()), |name| {
        Err(Error::invalid(format!(
            "{name}() is volatile, and a view that is materialized or indexed must be deterministic"
        )))
    })
}

/// The state for a stored query that looks its names up in `resolver`. It has the default settings, except that a view
/// which a query reads has the time zone of that query's session.
fn state_for(resolver: &Resolver, namespace: &str) -> SessionState {
    let mut state = DEFAULT_STATE.clone();
    if let Some(session) = resolver.differing_settings() {
        configure(&mut state, |options| {
            options.execution.time_zone.clone_from(&session.execution.time_zone);
            options.execution.enable_ansi_mode = session.execution.enable_ansi_mode;
        });
    }
    super::register(&mut state, resolver);
    let options = state.config_mut().options_mut();
    (options.catalog.default_schema, options.catalog.information_schema) =
        (namespace.to_owned(), false);
    // The rows that stand in for an aggregate take NULL where it did not.
    options.execution.skip_physical_aggregate_schema_check = true;
    // This starts the numbers of generated aliases anew, so that a query always gets the same plan.
    state.mark_start_execution();
    state
}
