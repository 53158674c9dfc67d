//! Resolves [`CatalogAction`]s into changes of the catalog. It enforces two rules: names are
//! unique, and no object outlives one that it depends on.

mod rename;
mod replace;

use std::sync::Arc;

use fragmenta_format::{
    Catalog, CatalogChange, Definition, Dependency, Entity, Error, Object, Result, Schema, TableId,
    TableName,
};

use crate::CatalogAction;

/// Returns a table's schema at commit time.
type Tables<'a> = &'a dyn Fn(TableId) -> Result<Schema>;

/// Returns the catalog changes that carry out `action`.
pub(crate) fn resolve(
    catalog: &Catalog,
    action: &CatalogAction,
    tables: Tables<'_>,
) -> Result<Vec<CatalogChange>> {
    Ok(match action {
        CatalogAction::AddTable { name, id, definition, replace } => {
            name.check()?;
            if catalog.name_of(*id).is_some() {
                return Err(Error::invalid(format!("table '{name}' was already created")));
            }
            if let Some(view) = definition.as_ref().filter(|_| *replace)
                && let Some(changes) = replace::keeping_dependants(catalog, view, tables)?
            {
                return Ok(changes);
            }
            let object = definition.as_ref().map(|definition| definition.object.clone());
            let mut changes =
                free_name(catalog, &object.unwrap_or(Object::Table(name.clone())), *replace)?;
            changes.push(CatalogChange::AddTable(name.clone(), *id));
            changes
                .extend(definition.as_ref().map(|new| define(catalog, new, tables)).transpose()?);
            changes
        }
        CatalogAction::DropStateTables(view) => tables_of(catalog, view)
            .filter(|(name, _)| name.owner() != *name)
            .map(drop_table)
            .collect(),
        CatalogAction::Define { definition, replace } => {
            definition.object.relation().map_or(Ok(()), |name| name.check())?;
            let mut changes = free_name(catalog, &definition.object, *replace)?;
            changes.extend(definition.features().map(CatalogChange::RequireFeatures));
            changes.push(define(catalog, definition, tables)?);
            changes
        }
        CatalogAction::Drop { object, cascade, purge } => {
            let mut changes = remove(catalog, object, *cascade)?;
            for change in if *purge { changes.clone() } else { Vec::new() } {
                if let CatalogChange::DropTable(name) = change {
                    changes.push(CatalogChange::DiscardTable(catalog.table(&name)?.1));
                }
            }
            changes
        }
        CatalogAction::Rename { from, to } => rename::rename(catalog, from, to)?,
        CatalogAction::Detach(id) => {
            let name = catalog.name_of(*id).ok_or_else(|| Error::missing(Entity::Table, id))?;
            let mut changes = remove(catalog, &Object::Table(name.clone()), false)?;
            changes.retain(|change| !matches!(change, CatalogChange::DropTable(_)));
            changes
        }
        CatalogAction::Undrop(id, name) => {
            name.check()?;
            if !catalog.dropped().contains_key(id) || catalog.discarded().contains(id) {
                return Err(Error::conflict(format!(
                    "the dropped table '{name}' was restored or removed"
                )));
            }
            free_name(catalog, &Object::Table(name.clone()), false)?;
            vec![CatalogChange::AddTable(name.clone(), *id)]
        }
        CatalogAction::Discard(id) => match catalog.name_of(*id) {
            Some(name) => return Err(Error::conflict(format!("table '{name}' is in use"))),
            None => vec![CatalogChange::DiscardTable(*id)],
        },
        CatalogAction::AdvanceSource(source, progress) => {
            let last = catalog.progress().get(source).map_or(0, |last| last.revision);
            let exists = catalog.definitions().iter().any(|definition| definition.id == *source);
            if !exists || progress.revision != last + 1 {
                return Err(Error::conflict("another process has advanced or changed the source"));
            }
            vec![CatalogChange::SetProgress(*source, progress.clone())]
        }
        // A table that was never committed stays discarded, since its creator may only be stalled.
        CatalogAction::Forget(id) => {
            let was_committed = catalog.latest(*id).is_some() || catalog.dropped().contains_key(id);
            let can_forget = was_committed && catalog.discarded().contains(id);
            Vec::from_iter(can_forget.then_some(CatalogChange::ForgetTable(*id)))
        }
    })
}

/// Fails if a commit drops or retypes a column that a definition reads, unless `changes` also drop
/// that definition. `before` and `after` are the table's schemas around the commit.
pub(crate) fn check_columns(
    catalog: &Catalog,
    changes: &[CatalogChange],
    before: &Schema,
    after: &Schema,
    table: TableId,
) -> Result<()> {
    if catalog.definitions().is_empty() || before == after {
        return Ok(());
    }
    let dropped = before.columns().filter(|(id, _)| after.by_id(*id).is_none());
    let retyped = before.retyped_in(after).map(|(id, column, _)| (id, column));
    for (field, column) in dropped.chain(retyped) {
        let readers: Vec<String> = catalog
            .readers_of(table, field)
            .filter(|reader| !changes.contains(&CatalogChange::Undefine(reader.id)))
            .map(|reader| reader.object.to_string())
            .collect();
        if !readers.is_empty() {
            let column = column.name();
            let readers = readers.join(", ");
            let consequence =
                if after.by_id(field).is_some() { ", so its type cannot change" } else { "" };
            return Err(Error::invalid(format!(
                "column '{column}' is needed by {readers}{consequence}"
            )));
        }
    }
    Ok(())
}

/// Returns the changes that free the name of `object`. If the name is taken, it fails unless
/// `replace` is set and the holder is of the same kind.
fn free_name(catalog: &Catalog, object: &Object, replace: bool) -> Result<Vec<CatalogChange>> {
    match catalog.find(object) {
        None => Ok(Vec::new()),
        Some((taken, _)) if !replace || taken.entity() != object.entity() => {
            Err(Error::AlreadyExists { entity: taken.entity(), name: taken.name() })
        }
        // Dependants find a view by its name, so they survive its replacement.
        Some((Object::View(_), id)) => Ok(vec![CatalogChange::Undefine(id)]),
        Some(_) => remove(catalog, object, false),
    }
}

/// Checks a definition's dependencies, and returns the change that stores it. Its name must be
/// free, or be freed by the same commit.
fn define(
    catalog: &Catalog,
    definition: &Arc<Definition>,
    tables: Tables<'_>,
) -> Result<CatalogChange> {
    let dependants = catalog.dependants(&definition.object);
    for dependency in &definition.dependencies {
        if dependency.object.collides_with(&definition.object)
            || dependants.iter().any(|other| other.id == dependency.id)
        {
            return Err(Error::invalid(format!(
                "{} cannot read {}: that is a cycle",
                definition.object, dependency.object
            )));
        }
        if catalog.find(&dependency.object).is_none_or(|(_, id)| id != dependency.id) {
            return Err(Error::conflict(format!("{} was dropped or replaced", dependency.object)));
        }
        if !dependency.columns.is_empty() {
            check_seen_columns(dependency, &tables(TableId::new(dependency.id.get()))?)?;
        }
    }
    Ok(CatalogChange::Define(definition.clone()))
}

/// Fails with a conflict if a column that `dependency` reads was dropped from `table` or changed its type. A
/// dependency that reads no column still needs one of those that it saw.
fn check_seen_columns(dependency: &Dependency, table: &Schema) -> Result<()> {
    let has_lost_all = dependency.columns.iter().all(|seen| table.by_id(seen.field).is_none());
    for seen in &dependency.columns {
        let problem = match (table.by_id(seen.field), &seen.data_type) {
            (None, _) if seen.is_read || has_lost_all => "was dropped",
            (Some(now), Some(then)) if now.data_type() != then => "changed its type",
            _ => continue,
        };
        return Err(Error::conflict(format!(
            "column '{}' of {} {problem}",
            seen.name, dependency.object
        )));
    }
    Ok(())
}

/// Returns the table that is called `name`, and the state tables that format 1 kept for a view of that name.
fn tables_of<'a>(
    catalog: &'a Catalog,
    name: &'a TableName,
) -> impl Iterator<Item = &'a (TableName, TableId)> {
    catalog.tables().filter(|(table, _)| table.owner().is_alike(name))
}

fn drop_table((name, _): &(TableName, TableId)) -> CatalogChange {
    CatalogChange::DropTable(name.clone())
}

/// Returns the changes that drop an object and its arrangements. Other dependants are dropped too
/// with `cascade`, and are an error without it.
fn remove(catalog: &Catalog, object: &Object, cascade: bool) -> Result<Vec<CatalogChange>> {
    let (found, _) = catalog.object(object)?;
    let dependants = catalog.dependants(object);
    let is_arrangement = |other: &Object| found.relation().is_some_and(|name| other.arranges(name));
    let others: Vec<String> = dependants
        .iter()
        .map(|other| &other.object)
        .filter(|other| !is_arrangement(other))
        .map(Object::to_string)
        .collect();
    if !cascade && !others.is_empty() {
        return Err(Error::invalid(format!(
            "{found} is needed by {}; DROP … CASCADE drops those too",
            others.join(", ")
        )));
    }
    let mut changes = Vec::new();
    for gone in dependants.iter().map(|other| &other.object).chain([&found]) {
        changes.extend(
            catalog.definition(gone).map(|definition| CatalogChange::Undefine(definition.id)),
        );
        if let Object::Table(name) | Object::MaterializedView(name) = gone {
            changes.extend(tables_of(catalog, name).map(drop_table));
        }
    }
    Ok(changes)
}
