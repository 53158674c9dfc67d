//! Resolves the rename of a table or a view. Ids do not change, so no table gets a new version.

use std::sync::Arc;

use fragmenta_format::{Catalog, CatalogChange, Error, Object, Result, TableName};

use super::tables_of;

/// Returns the changes that rename `from`, its state tables and its arrangements, and that point its
/// dependants at the new name.
pub(super) fn rename(
    catalog: &Catalog,
    from: &TableName,
    to: &TableName,
) -> Result<Vec<CatalogChange>> {
    from.check()?;
    to.check()?;
    let find = |name: &TableName| catalog.find(&Object::Table(name.clone()));
    let (object, id) =
        find(from).map_or_else(|| catalog.object(&Object::Table(from.clone())), Ok)?;
    // The object may keep its name in another case.
    if let Some((taken, _)) =
        find(to).filter(|(_, other)| *other != id || object.relation() == Some(to))
    {
        return Err(Error::AlreadyExists { entity: taken.entity(), name: taken.name() });
    }

    let mut changes = Vec::new();
    for (name, id) in tables_of(catalog, from) {
        let suffix = &name.table()[name.owner().table().len()..];
        let renamed = TableName::new(to.namespace(), format!("{}{suffix}", to.table()));
        changes.push(CatalogChange::DropTable(name.clone()));
        changes.push(CatalogChange::AddTable(renamed, *id));
    }
    for definition in catalog.definitions() {
        let renamed = definition.after_rename(from, to);
        if renamed != **definition {
            changes.extend(renamed.features().map(CatalogChange::RequireFeatures));
            changes.push(CatalogChange::Undefine(renamed.id));
            changes.push(CatalogChange::Define(Arc::new(renamed)));
        }
    }
    Ok(changes)
}
