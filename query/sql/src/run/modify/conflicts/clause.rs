//! Resolves `ON CONFLICT`, `OR IGNORE`, `OR REPLACE` and `REPLACE INTO` against a table's keys.

use std::collections::BTreeSet;

use datafusion::sql::sqlparser::ast::{
    self, Assignment, AssignmentTarget, ConflictTarget, DoUpdate, Expr, Insert, OnConflictAction,
    OnInsert, SqliteOnConflict,
};
use fragmenta::{ColumnDefault, Entity, Error, Identity, Operand, Result, Rule, Snapshot, col};

use crate::syntax::{ident, normalized};

/// The name by which `DO UPDATE` reads the row that was not inserted.
pub(super) const EXCLUDED: &str = "excluded";

/// An enforced key.
pub(super) struct Key {
    pub(super) name: String,
    parts: Vec<Operand>,
}

impl Key {
    /// Returns the columns that the key reads.
    pub(super) fn inputs(&self) -> Vec<String> {
        self.parts.iter().flat_map(Operand::columns).collect()
    }

    fn is_made_of(&self, columns: &BTreeSet<String>) -> bool {
        self.parts.len() == columns.len()
            && columns.iter().all(|name| self.parts.contains(&col(name)))
    }
}

/// What an `INSERT` does with a row that would break a key.
pub(in crate::run::modify) struct OnConflict {
    /// The keys that are tested. With an `update` there is exactly one.
    pub(super) keys: Vec<Key>,
    /// How the stored row is updated. Without it, the new row is skipped.
    pub(super) update: Option<DoUpdate>,
    /// Whether an update uses only the first new row with each key, as DuckDB's `OR REPLACE` does. Otherwise a second one
    /// is an error.
    pub(super) skips_repeats: bool,
}

pub(in crate::run::modify) fn handles_conflicts(insert: &Insert) -> bool {
    insert.on.is_some() || insert.or.is_some() || insert.replace_into
}

impl OnConflict {
    /// Returns `None` if `insert` has no such clause. `given` are the columns that it has values for.
    pub(in crate::run::modify) fn of(
        insert: &Insert,
        given: &[String],
        snapshot: &Snapshot,
    ) -> Result<Option<Self>> {
        if !handles_conflicts(insert) {
            return Ok(None);
        }
        let mut keys = enforced_keys(snapshot)?;
        let update = match &insert.on {
            Some(OnInsert::OnConflict(ast::OnConflict { conflict_target, action })) => {
                if let Some(target) = conflict_target {
                    keys = vec![named_key(keys, target, snapshot)?];
                }
                match action {
                    OnConflictAction::DoNothing => None,
                    OnConflictAction::DoUpdate(update) => {
                        only_key(&keys, "ON CONFLICT DO UPDATE", snapshot)?;
                        Some(update.clone())
                    }
                }
            }
            _ if insert.or == Some(SqliteOnConflict::Ignore) => None,
            _ if insert.replace_into => {
                let all = snapshot.writable_schema();
                let all = Vec::from_iter(all.fields().iter().map(|field| field.name().clone()));
                replacing(&all, only_key(&keys, "REPLACE INTO", snapshot)?, snapshot)?
            }
            _ => replacing(given, only_key(&keys, "INSERT OR REPLACE", snapshot)?, snapshot)?,
        };
        Ok(Some(Self { keys, update, skips_repeats: insert.or.is_some() }))
    }
}

fn enforced_keys(snapshot: &Snapshot) -> Result<Vec<Key>> {
    let enforced = snapshot.constraints()?.into_iter().filter(|constraint| constraint.is_enforced);
    let keys = enforced.filter_map(|constraint| {
        let parts = match constraint.rule {
            Rule::PrimaryKey(columns) | Rule::Unique(columns) => {
                columns.into_iter().map(col).collect()
            }
            Rule::UniqueIndex(parts) => parts,
            _ => return None,
        };
        Some(Key { name: constraint.name, parts })
    });
    Ok(keys.collect())
}

fn named_key(keys: Vec<Key>, target: &ConflictTarget, snapshot: &Snapshot) -> Result<Key> {
    let table = snapshot.table().name();
    match target {
        ConflictTarget::Columns(columns) => {
            let columns: BTreeSet<String> = columns.iter().map(normalized).collect();
            keys.into_iter().find(|key| key.is_made_of(&columns)).ok_or_else(|| {
                Error::invalid(format!(
                    "ON CONFLICT needs an enforced key, and table '{table}' has none on exactly ({})",
                    Vec::from_iter(columns).join(", ")
                ))
            })
        }
        ConflictTarget::OnConstraint(name) => {
            let parts = name.0.iter().filter_map(|part| part.as_ident().map(normalized));
            let name = Vec::from_iter(parts).join(".");
            let is_it = |other: &str| other.to_lowercase() == name.to_lowercase();
            let all = snapshot.constraints()?;
            keys.into_iter().find(|key| is_it(&key.name)).ok_or_else(|| {
                match all.iter().any(|constraint| is_it(&constraint.name)) {
                    true => Error::invalid(format!(
                        "ON CONFLICT needs an enforced key, and '{name}' is not one"
                    )),
                    false => Error::not_found(
                        Entity::Constraint,
                        &name,
                        all.iter().map(|other| &other.name),
                    ),
                }
            })
        }
    }
}

/// Returns the key by which `clause` finds the row to update.
fn only_key<'a>(keys: &'a [Key], clause: &str, snapshot: &Snapshot) -> Result<&'a Key> {
    let table = snapshot.table().name();
    match keys {
        [only] => Ok(only),
        [] => Err(Error::invalid(format!(
            "{clause} needs an enforced key, and table '{table}' has none"
        ))),
        _ => Err(Error::invalid(format!(
            "table '{table}' has several keys, so {clause} is ambiguous; write ON CONFLICT (columns) DO UPDATE"
        ))),
    }
}

/// Returns the update that copies `columns` from the new row, or `None` if none of them can be written.
fn replacing(columns: &[String], key: &Key, snapshot: &Snapshot) -> Result<Option<DoUpdate>> {
    let mut assignments = Vec::new();
    // Writing the key would make its index stale, so it is written only if there is no other column.
    let is_key = |name: &String| key.parts.contains(&col(name));
    let has_others = !columns.iter().all(is_key);
    for name in columns.iter().filter(|name| !has_others || !is_key(name)) {
        // A row keeps the number that it was given.
        if let Some(ColumnDefault::Identity(Identity { is_always: true, .. })) =
            snapshot.column_default(name)?
        {
            continue;
        }
        assignments.push(Assignment {
            target: AssignmentTarget::ColumnName(vec![ident(name)].into()),
            value: Expr::CompoundIdentifier(vec![ident(EXCLUDED), ident(name)]),
        });
    }
    Ok((!assignments.is_empty()).then_some(DoUpdate { assignments, selection: None }))
}
