//! Keeps a table's constraints true when its rules change.
//!
//! This crate reads no rows, so writers check them. A commit makes sure that each write was checked
//! against the rules that the table has when it commits.

use fragmenta_format::{Change, Error, Manifest, Result, Schema, Scope, StoredRule};

use super::draft::Draft;
use crate::Action;

/// Fails with a conflict if `actions` write values that were checked against `checked`, and `table` has
/// stricter rules.
pub(super) fn check_current(
    actions: &[Action],
    checked: Option<&Schema>,
    table: &Schema,
) -> Result<()> {
    let writes = |action: &Action| {
        matches!(
            action,
            Action::Append(_)
                | Action::Overwrite { .. }
                | Action::Write { .. }
                | Action::Move { .. }
        )
    };
    if !actions.iter().any(writes) {
        return Ok(());
    }
    let changed = match checked {
        Some(checked) => {
            table.constraint_added_since(checked).or_else(|| table.column_changed_since(checked))
        }
        None => table.constraint_added_since(&Schema::default()),
    };
    changed.map_or(Ok(()), |rule| {
        Err(Error::conflict(format!("{rule} was added or changed during the write")))
    })
}

pub(super) fn alter(
    draft: &mut Draft<'_>,
    from: &Schema,
    to: &Schema,
    summary: &str,
) -> Result<()> {
    if draft.manifest().schema() != from {
        return Err(Error::conflict("the table's columns or constraints were changed"));
    }
    if from == to {
        return Ok(());
    }
    draft.note(summary.to_owned());
    draft.push(Change::SetSchema(to.clone()))
}

/// Fails unless each enforced key still has its btree index, over all partitions.
pub(super) fn check_key_indexes(table: &Manifest) -> Result<()> {
    for constraint in table.schema().rules().enforced() {
        let StoredRule::Key(_, keys) = &constraint.rule else { continue };
        let name = &constraint.name;
        let index = table.index(name).map(|index| &index.definition);
        if !index.is_ok_and(|index| {
            index.keys == *keys && index.method == "btree" && index.scope == Scope::ALL
        }) {
            return Err(Error::invalid(format!(
                "index '{name}' belongs to the constraint of that name; drop the constraint instead"
            )));
        }
    }
    Ok(())
}

/// Fails if the rows of `target` may break a rule that `table` has.
pub(super) fn check_restorable(table: &Manifest, target: &Manifest) -> Result<()> {
    let (now, then) = (table.schema(), target.schema());
    match now.constraint_added_since(then).or_else(|| now.limit_added_since(then)) {
        Some(rule) => Err(Error::invalid(format!(
            "version {} cannot be restored, because it lacks {rule}; drop that first",
            target.version()
        ))),
        None => Ok(()),
    }
}
