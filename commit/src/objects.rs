//! The rules between a database's objects: names are unique, and nothing outlives what it needs.

use std::sync::Arc;

use fragmenta_format::{Catalog, CatalogChange, Definition, Error, Object, Result};

/// Frees a name for `object`, if that is taken and `replace` allows it.
pub(crate) fn make_way(
    catalog: &Catalog,
    object: &Object,
    replace: bool,
) -> Result<Vec<CatalogChange>> {
    match catalog.find(object) {
        None => Ok(Vec::new()),
        Some((taken, _)) if !replace || taken.entity() != object.entity() => {
            Err(Error::AlreadyExists { entity: taken.entity(), name: taken.name() })
        }
        // What needs a view finds it by name.
        Some((Object::View(_), id)) => Ok(vec![CatalogChange::Undefine(id)]),
        Some(_) => remove(catalog, object, false),
    }
}

/// Stores a definition whose name is free, or is being freed.
pub(crate) fn define(catalog: &Catalog, definition: &Definition) -> Result<CatalogChange> {
    let above = catalog.dependants(&definition.object);
    for need in &definition.needs {
        if need.object.collides_with(&definition.object)
            || above.iter().any(|other| other.id == need.id)
        {
            return Err(Error::invalid(format!(
                "{} cannot read {}: that is a cycle",
                definition.object, need.object
            )));
        }
        if catalog.find(&need.object).is_none_or(|(_, id)| id != need.id) {
            return Err(Error::conflict(format!("{} was dropped or replaced", need.object)));
        }
    }
    Ok(CatalogChange::Define(Arc::new(definition.clone())))
}

/// Drops an object with its own arrangements and, if it is to `cascade`, all that needs one of those.
pub(crate) fn remove(
    catalog: &Catalog,
    object: &Object,
    cascade: bool,
) -> Result<Vec<CatalogChange>> {
    let (found, _) = catalog.object(object)?;
    let above = catalog.dependants(object);
    let is_its_own = |other: &Object| found.relation().is_some_and(|name| other.arranges(name));
    let others: Vec<String> = above
        .iter()
        .map(|other| &other.object)
        .filter(|other| !is_its_own(other))
        .map(Object::to_string)
        .collect();
    if !cascade && !others.is_empty() {
        return Err(Error::invalid(format!(
            "{found} is needed by {}; DROP … CASCADE drops those too",
            others.join(", ")
        )));
    }
    let mut changes = Vec::new();
    for gone in above.iter().map(|other| &other.object).chain([&found]) {
        changes.extend(
            catalog.definition(gone).map(|definition| CatalogChange::Undefine(definition.id)),
        );
        if let Object::Table(name) | Object::MaterializedView(name) = gone {
            let tables = catalog
                .tables()
                .map(|(table, _)| table)
                .filter(|table| table.owner().is_alike(name));
            changes.extend(tables.cloned().map(CatalogChange::DropTable));
        }
    }
    Ok(changes)
}
