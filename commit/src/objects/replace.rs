//! Resolves the replacement of a materialized view that other views read.

use std::sync::Arc;

use fragmenta_format::{Catalog, CatalogChange, Definition, Error, Object, Result, TableId};

use super::{Tables, define, drop_table, tables_of};

/// Returns the changes that put the new table of the materialized view `new` in the place of the old one, and point
/// the old one's dependants at it. Returns `None` if there is no old one, or only its arrangements depend on it.
///
/// Fails unless the new table has every column that a dependant reads, with the same type.
pub(super) fn keeping_dependants(
    catalog: &Catalog,
    new: &Arc<Definition>,
    tables: Tables<'_>,
) -> Result<Option<Vec<CatalogChange>>> {
    let Some((Object::MaterializedView(name), old)) = catalog.find(&new.object) else {
        return Ok(None);
    };
    let dependants = catalog.dependants(&new.object);
    let Some(new_name) = new.object.relation() else { return Ok(None) };
    if dependants.iter().all(|dependant| dependant.object.arranges(&name)) {
        return Ok(None);
    }
    let table = TableId::new(new.id.get());
    let (before, after) = (tables(TableId::new(old.get()))?, tables(table)?);
    let mut changes = vec![CatalogChange::Undefine(old)];
    changes.extend(tables_of(catalog, &name).map(drop_table));
    changes
        .extend([CatalogChange::AddTable(new_name.clone(), table), define(catalog, new, tables)?]);

    for reader in
        dependants.into_iter().filter(|reader| reader.dependency_on(&new.object).is_some())
    {
        let mut reader = Definition::clone(reader);
        for dependency in reader.dependencies.iter_mut().filter(|dependency| dependency.id == old) {
            dependency.id = new.id;
            for mut seen in std::mem::take(&mut dependency.columns) {
                let Some(column) = before.by_id(seen.field) else { continue };
                match after
                    .field(column.name())
                    .ok()
                    .filter(|(_, now)| now.data_type() == column.data_type())
                {
                    Some((id, _)) => {
                        seen.field = id;
                        dependency.columns.push(seen);
                    }
                    None if seen.is_read => {
                        return Err(Error::invalid(format!(
                            "{} must keep its column '{}' and that column's type, since it is needed by {}",
                            new.object,
                            column.name(),
                            reader.object
                        )));
                    }
                    None => {}
                }
            }
        }
        changes
            .extend([CatalogChange::Undefine(reader.id), CatalogChange::Define(Arc::new(reader))]);
    }
    Ok(Some(changes))
}
