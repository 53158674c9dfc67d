//! Refuses writes to the tables whose rows come from elsewhere: materialized views and subsources.

use fragmenta_format::{Error, FieldId, Manifest, Result, SUBSOURCE_PROPERTIES};

use crate::{Action, Transaction};

/// Fails if anything but a refresh changes a materialized view, or anything but a follower changes a subsource.
pub(super) fn check_writable(transaction: &Transaction, head: &Manifest) -> Result<()> {
    let has = |test: fn(&Action) -> bool| transaction.actions.iter().any(test);
    let sets_source = has(
        |action| matches!(action, Action::SetProperty(name, _) if SUBSOURCE_PROPERTIES.contains(&name.as_str())),
    );
    match (head.source(), transaction.is_follower) {
        (None, true) if !sets_source => Err(Error::conflict("the table is no longer a subsource")),
        (_, true) => Ok(()),
        _ if sets_source => Err(Error::invalid("only a source sets the properties of a subsource")),
        (Some(source), _) if writes(transaction, head) => Err(Error::invalid(format!(
            "a subsource is read-only: only source '{source}' changes its rows, columns and constraints"
        ))),
        _ if head.lineage().is_some()
            && !has(|action| matches!(action, Action::Advance { .. }))
            && writes(transaction, head) =>
        {
            Err(Error::invalid("a materialized view is read-only: only a refresh changes it"))
        }
        _ => Ok(()),
    }
}

/// Whether the transaction changes rows or columns. Adding, renaming or dropping a computed column does not count.
fn writes(transaction: &Transaction, head: &Manifest) -> bool {
    use Action::*;
    let is_computed = |id: &FieldId| {
        let defines = |action: &Action| matches!(action, SetGenerator(field, _) if field == id);
        head.computed_by_id(*id).is_some() || transaction.actions.iter().any(defines)
    };
    transaction.actions.iter().any(|action| match action {
        AddColumns(added) => !added.iter().all(|(id, _)| is_computed(id)),
        DropColumn(id) | RenameColumn(id, _) => !is_computed(id),
        other => matches!(
            other,
            Append(_)
                | Adopt(..)
                | Overwrite { .. }
                | Replace { .. }
                | Delete(_)
                | Write { .. }
                | Move { .. }
                | AlterSchema { .. }
                | RetypeColumn { .. }
                | Restore(_)
        ),
    })
}
