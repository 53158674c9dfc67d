//! Builds the definitions of views and arrangements: what they depend on, and which arrangements they reuse. All
//! functions here block.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast;
use fragmenta::{Entity, Error, ObjectId, Result, TableName};
use fragmenta_format::{Definition, Dependency, Object, SEMANTICS};
use fragmenta_provider::formula;
use fragmenta_views::{
    DEFAULT_CLUSTER, StatementSnapshot, cluster_of, keys_of, make_deterministic, materialized,
};

use super::reads::Reads;
use crate::catalog::{SqlPlanner, plan, schema_of};
use crate::resolver::{Purpose, Resolver};
use crate::syntax::{ident, relation};

/// Plans `query`, and returns the plan and a view's definition in which no column of a source is marked as read. If
/// `columns` is empty, the view takes its query's column names.
pub(crate) fn planned(
    resolver: &Resolver,
    object: Object,
    query: &str,
    namespace: &str,
    columns: &[String],
) -> Result<(Definition, LogicalPlan)> {
    let mut view = Definition::new(object);
    (view.query, view.namespace, view.columns, view.semantics) =
        (query.to_owned(), namespace.to_owned(), columns.to_vec(), SEMANTICS);
    let resolver = resolver.with_purpose(Purpose::Names);
    let (plan, _) = plan(&resolver, &view)?;
    view.columns = plan.schema().fields().iter().map(|field| field.name().clone()).collect();
    view.dependencies = resolver.dependencies();
    Ok((view, plan))
}

/// Builds the definition of a stored view, plain or materialized.
pub(crate) fn view(
    snapshot: &Arc<StatementSnapshot>,
    object: Object,
    query: &str,
    namespace: &str,
    columns: &[String],
) -> Result<Definition> {
    let resolver = Resolver::new(snapshot.clone(), Purpose::Names);
    let (mut view, plan) = planned(&resolver, object, query, namespace, columns)?;
    let reads = Reads::of(&plan, query)?;
    for dependency in
        view.dependencies.iter_mut().filter(|dependency| dependency.object.entity() != Entity::View)
    {
        let table = dependency.object.relation().map(|name| snapshot.pin(name)).transpose()?;
        *dependency = table.map_or(dependency.clone(), |table| {
            table.as_dependency(|column| reads.has(&table, column))
        });
    }
    Ok(view)
}

/// Fails if replacing the view of the same name with `new` would break the objects that depend on it. Otherwise records in
/// `new` how many columns those objects see.
pub(crate) fn prepare_replacement(
    snapshot: &Arc<StatementSnapshot>,
    new: &mut Definition,
) -> Result<()> {
    let above = snapshot.database.dependants(&new.object)?;
    let Some(old) = snapshot.find(&new.object)? else { return Ok(()) };
    let is_seen = |id: &ObjectId| {
        above
            .iter()
            .any(|reader| reader.dependency_on(&new.object).is_some_and(|seen| seen.id == *id))
    };
    let widths = old.earlier_widths.clone().into_iter().filter(|(id, _)| is_seen(id));
    new.earlier_widths = widths.chain([(old.id, old.columns.len() as u32)]).collect();
    if above.is_empty() {
        return Ok(());
    }
    let new = &Arc::new(new.clone());
    let columns = |view: &Arc<Definition>| {
        let schema = schema_of(snapshot, view)?;
        Ok::<_, Error>(Vec::from_iter(
            schema.fields().iter().map(|field| (field.name().clone(), field.data_type().clone())),
        ))
    };
    let new_columns = columns(new)?;
    if !columns(old).is_ok_and(|old| new_columns.starts_with(&old)) {
        let names: Vec<String> = above.iter().map(|other| other.object.to_string()).collect();
        return Err(Error::invalid(format!(
            "{} must keep its columns and their types, since it is needed by {}; it may add columns after them",
            new.object,
            names.join(", ")
        )));
    }
    if above.iter().any(|other| other.object.entity() != Entity::View) {
        make_deterministic(
            plan(&Resolver::new(snapshot.clone(), Purpose::Query(None)), new)?.0,
            snapshot.now(),
        )?;
    }
    Ok(())
}

/// Builds the definition of an arrangement. With no `keys`, every column is a key. With no `name`, one is derived from
/// the keys.
pub(crate) fn arrangement(
    snapshot: &Arc<StatementSnapshot>,
    on: &TableName,
    name: Option<&str>,
    keys: &[ast::Expr],
    cluster: &str,
) -> Result<Definition> {
    let view = snapshot.view(on)?;
    let schema = view
        .map_or_else(|| Ok(snapshot.pin(on)?.schema().clone()), |view| schema_of(snapshot, view))?;
    let columns: Vec<String> = schema.fields().iter().map(|field| field.name().clone()).collect();
    let written = if keys.is_empty() {
        columns.iter().map(|name| ast::Expr::Identifier(ident(name))).collect()
    } else {
        keys.to_vec()
    };
    let formulas = written
        .into_iter()
        .map(|key| Ok(formula::store(key, &schema)?.0))
        .collect::<Result<Vec<_>>>()?;
    let read: Vec<&String> = formulas.iter().flat_map(|key| &key.columns).collect();
    let dependency = view.map_or_else(
        || {
            Ok::<Dependency, Error>(
                snapshot.pin(on)?.as_dependency(|column| read.iter().any(|name| *name == column)),
            )
        },
        |view| Ok(view.as_dependency()),
    )?;

    let on = dependency.object.relation().unwrap_or(on).clone();
    let label = if keys.is_empty() {
        "primary".to_owned()
    } else {
        read.iter().map(|name| name.as_str()).collect::<Vec<&str>>().join("_")
    };
    let mut definition = Definition::new(Object::Arrangement(
        on.clone(),
        name.map_or_else(|| format!("{}_{label}_idx", on.table()), str::to_owned),
    ));
    let number =
        |name: &str| format!("${}", 1 + columns.iter().take_while(|other| *other != name).count());
    definition.keys = formulas.iter().map(|key| key.spelled(number)).collect();
    (definition.query, definition.namespace) =
        (format!("SELECT * FROM {}", relation(&on)), on.namespace().to_owned());
    (definition.columns, definition.semantics, definition.dependencies) =
        (columns, SEMANTICS, vec![dependency]);
    definition.dependencies.extend(cluster_dependency(snapshot, cluster)?);
    // All arrangements of one table or view hold the same rows, so depending on one of them is enough.
    match snapshot
        .arrangements(&on, Some(cluster))?
        .into_iter()
        .find(|other| !other.object.collides_with(&definition.object))
    {
        Some(first) => definition.dependencies.push(first.as_dependency()),
        None => adopt_arrangements(snapshot, &mut definition, cluster)?,
    }
    Ok(definition)
}

/// Returns the dependency on `cluster`, and fails if it does not exist. The default cluster cannot be dropped, so it
/// needs no dependency.
pub(crate) fn cluster_dependency(
    snapshot: &StatementSnapshot,
    cluster: &str,
) -> Result<Option<Dependency>> {
    let is_default = cluster.eq_ignore_ascii_case(DEFAULT_CLUSTER);
    (!is_default)
        .then(|| Ok(snapshot.get(&Object::Cluster(cluster.to_owned()))?.as_dependency()))
        .transpose()
}

/// Makes `definition` depend on the arrangements that `cluster` has now for each of its inputs. If an input is a view
/// without an arrangement, the same is done for that view's inputs.
pub(crate) fn adopt_arrangements(
    snapshot: &StatementSnapshot,
    definition: &mut Definition,
    cluster: &str,
) -> Result<()> {
    let mut pending = definition.dependencies.clone();
    let mut seen = HashSet::new();
    while let Some(dependency) = pending.pop() {
        let Some(name) = dependency.object.relation().filter(|name| seen.insert((*name).clone()))
        else {
            continue;
        };
        let mut found = snapshot.arrangements(name, Some(cluster))?;
        found.retain(|other| !other.object.collides_with(&definition.object));
        if let Some(view) = snapshot.view(name)?.filter(|_| found.is_empty()) {
            pending.extend(view.dependencies.iter().cloned());
        }
        definition.dependencies.extend(found.into_iter().map(|other| other.as_dependency()));
    }
    Ok(())
}

/// Computes and commits a materialized view. If it replaces one, it takes over that view's indexes and arrangements.
pub(crate) fn materialize(
    snapshot: &Arc<StatementSnapshot>,
    definition: Arc<Definition>,
    replace: bool,
) -> Result<()> {
    let view = materialized::create(snapshot, &SqlPlanner, definition, replace)?;
    if !replace {
        return Ok(());
    }
    let version = view.snapshot()?.version();
    carry_over_arrangements(snapshot, view.name()).and_then(|()| view.refresh()).map(drop).map_err(
        |cause| Error::Unindexed {
            table: view.name().to_string(),
            version,
            cause: cause.to_string(),
        },
    )
}

/// Recreates the arrangements of a materialized view that was just replaced, except those whose keys no longer apply.
/// `before` is a snapshot from before the replacement.
fn carry_over_arrangements(before: &StatementSnapshot, view: &TableName) -> Result<()> {
    for old in before.arrangements(view, None)? {
        let keys = keys_of(old, None).into_iter().map(|key| formula::written(&key));
        let keys = keys.collect::<Result<Vec<ast::Expr>>>()?;
        let now = StatementSnapshot::new(before.database.clone(), before.cache.clone());
        // If other views read the replaced one, its arrangements have stayed.
        if now.find(&old.object)?.is_some() {
            continue;
        }
        match arrangement(&now, view, Some(&old.object.name()), &keys, &cluster_of(old)) {
            Err(
                Error::NotFound { entity: Entity::Column, .. }
                | Error::InvalidInput { .. }
                | Error::Unsupported { .. },
            ) => {}
            new => before.database.define(new?, true)?,
        }
    }
    Ok(())
}
