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
use fragmenta::{Entity, Error, ObjectId, Result, TableName};
use fragmenta_format::{Definition, Object, SEMANTICS};

use super::delta::Flow;
use super::first_types::with_first_types;
use super::{Arrangement, Moment};
use crate::bridge::from_datafusion;
use crate::catalog::Catalog;
use crate::formula;
use crate::provider::{ArrangedProvider, Provider, Reused};
use crate::run::plan_stored;

/// What names are being looked up for.
#[derive(Clone, Debug)]
pub(crate) enum Reading {
    /// A query, which reads the arrangements of this cluster.
    Query(Option<String>),
    /// Keeping a definition's rows current, with the arrangements that it was given. Unless it `loads` them, they must be in memory.
    Upkeep { arrangements: Vec<ObjectId>, loads: bool },
    /// Finding out what a query names. A view is a table without rows.
    Names,
}

impl Reading {
    pub(crate) fn without_arrangements(&self) -> Self {
        match self {
            Self::Query(_) => Self::Query(None),
            Self::Upkeep { .. } => Self::Upkeep { arrangements: Vec::new(), loads: false },
            Self::Names => Self::Names,
        }
    }
}

/// What DataFusion reads for a table or a view.
pub(crate) fn provider(catalog: &Catalog, name: &TableName) -> Result<Arc<dyn TableProvider>> {
    let (moment, reading) = (catalog.moment(), catalog.reading());
    let view = moment.view(name)?;
    let table = view.is_none().then(|| catalog.pin(name)).transpose()?;
    let plain = || -> Result<Arc<dyn TableProvider>> {
        Ok(match (&table, view) {
            (_, Some(view)) => Arc::new(ViewTable::new(
                plan(&catalog.within(view, reading.clone()), view)?.0,
                Some(view.query.clone()),
            )),
            (table, None) => {
                Arc::new(Provider::new(table.clone().map_or_else(|| catalog.pin(name), Ok)?))
            }
        })
    };
    // A view may know a table's columns by names that an arrangement of that table does not.
    let open = |definitions: Vec<&Arc<Definition>>| -> Result<Vec<Arrangement>> {
        let mut all = definitions
            .into_iter()
            .map(|own| Arrangement::new(&moment, own))
            .collect::<Result<Vec<Arrangement>>>()?;
        all.retain(|own| {
            table.as_ref().is_none_or(|table| *table.schema() == own.shape.layout.schema)
        });
        Ok(all)
    };
    match &reading {
        Reading::Names if let Some(view) = view => {
            catalog.note(view.as_dependency());
            Ok(Arc::new(EmptyTable::new(plain()?.schema())))
        }
        Reading::Query(Some(cluster)) => {
            let mut usable = moment.arrangements(name, Some(cluster))?;
            // An arrangement holds a view's rows as the default settings give them. Nor can it tell which of its rows a
            // stale cell went into, as the warning must.
            if let Some(first) = usable.first()
                && ((view.is_some() && formula::differing_settings(catalog).is_some())
                    || !moment.stale_cells(first)?.is_empty())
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
        Reading::Upkeep { arrangements, loads } => {
            let mut given = moment.arrangements(name, None)?;
            given.retain(|own| arrangements.contains(&own.id));
            if given.is_empty() {
                return plain();
            }
            given.retain(|own| *loads || moment.memory.holds(own.id));
            let inner = LogicalPlanBuilder::scan(name.table(), provider_as_source(plain()?), None)
                .and_then(LogicalPlanBuilder::build);
            let inner = inner.map_err(from_datafusion)?;
            check_repeatable(&inner)?;
            Ok(Arc::new(Reused::new(inner, ArrangedProvider::new(name, open(given)?))))
        }
        _ => plain(),
    }
}

/// A definition's query, with its columns' names and its types settled, and what it was planned with.
pub(super) fn plan(
    catalog: &Catalog,
    definition: &Definition,
) -> Result<(LogicalPlan, SessionState)> {
    if definition.semantics > SEMANTICS {
        return Err(Error::unsupported(format!(
            "{}, which a later release stored,",
            definition.object
        )));
    }
    let state = formula::state_for(catalog, &definition.namespace);
    let analyzed = |plan| {
        state
            .analyzer()
            .execute_and_check(plan, state.config_options(), |_, _| {})
            .map_err(from_datafusion)
    };
    let written = plan_stored(catalog, state.clone(), &definition.query)?;
    let plan = match definition.semantics < SEMANTICS && definition.object.relation().is_some() {
        true => analyzed(with_first_types(catalog, &state, definition, written)?)?,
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
pub(crate) fn schema_of(moment: &Arc<Moment>, view: &Arc<Definition>) -> Result<SchemaRef> {
    Ok(plan(&Catalog::at(moment.clone(), Reading::Names).within(view, Reading::Names), view)?
        .0
        .schema()
        .inner()
        .clone())
}

/// What keeps the rows of an arrangement or a materialized view current.
pub(crate) fn flow_of(
    moment: &Arc<Moment>,
    definition: &Arc<Definition>,
    loads: bool,
) -> Result<Flow> {
    let arrangements = definition
        .dependencies
        .iter()
        .filter(|dependency| dependency.object.entity() == Entity::Index)
        .map(|dependency| dependency.id)
        .collect();
    let reading = Reading::Upkeep { arrangements, loads };
    let catalog = Catalog::at(moment.clone(), reading.clone());
    // An arrangement has the columns that its table has now.
    let catalog = if let Object::Arrangement(..) = definition.object {
        catalog
    } else {
        catalog.within(definition, reading)
    };
    let (plan, state) = plan(&catalog, definition)?;
    check_repeatable(&plan)?;
    Flow::new(&plan, state, &moment.database)
}

/// Fails unless the same tables always give the same rows.
pub(super) fn check_repeatable(plan: &LogicalPlan) -> Result<()> {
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
