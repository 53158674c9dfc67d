//! Checks a write against the table's keys and checks, just before its commit.

use std::sync::MutexGuard;

use arrow::array::{ArrayRef, AsArray};
use fragmenta_commit::{Action, Transaction};
use fragmenta_coverage::RowSet;
use fragmenta_filter::Formula;
use fragmenta_format::{RowChanges, StoredConstraint, StoredExpression, StoredRule};
use fragmenta_scan::Column;

use crate::conform::show_value;
use crate::keys::Guard;
use crate::{Error, Result, Snapshot, Table};

impl Table {
    /// Fails if `transaction` would break a constraint. Otherwise it adds what keeps the constraints true
    /// under concurrent commits: the cells that were read, and `guards` for the new keys.
    ///
    /// It may also add actions that refresh the keys' indexes. The caller then holds the returned lock until
    /// it has committed, so that other threads do not repeat that work.
    pub(crate) fn enforce_constraints(
        &self,
        transaction: &mut Transaction,
        guards: &mut Vec<Guard>,
    ) -> Result<Option<MutexGuard<'_, ()>>> {
        let Some(schema) = transaction.schema.clone().filter(|schema| {
            schema.rules().enforced().any(|constraint| {
                transaction.actions.iter().any(|action| may_break(action, constraint))
            })
        }) else {
            return Ok(None);
        };
        let Some((before, preview)) =
            self.monitor().watch(|| self.state.log.preview(transaction))?
        else {
            return Ok(None);
        };
        let Some(edit) = &preview.edit else { return Ok(None) };
        let mut updates = RowChanges::default();
        updates.add(edit);
        let first = before.counters().row;
        let inserted = RowSet::consecutive(first, edit.counters.row.get() - first.get());
        let after = self.pin(preview.manifest.clone());
        let mut keys = Vec::new();
        let current = &after.manifest().schema().rules().constraints;
        for constraint in
            schema.rules().enforced().filter(|constraint| current.contains(constraint))
        {
            let updated = updates.written(constraint.fields());
            if !updated.is_empty() {
                // Otherwise two writers could each change one column of a row, and break the rule together.
                transaction.read_fields.extend(constraint.fields());
            }
            let rows = &(&inserted | &updated) & after.manifest().fragments().live();
            if let Some(guard) = after.check_rows(constraint, &rows)? {
                guards.push(guard);
                keys.push((constraint.name.as_str(), rows.len()));
            }
        }
        self.add_key_upkeep(transaction, &before, &after, &keys)
    }
}

fn may_break(action: &Action, constraint: &StoredConstraint) -> bool {
    match action {
        Action::Append(files) | Action::Overwrite { files, .. } | Action::Move { files, .. } => {
            !files.is_empty()
        }
        Action::Write { layer, .. } => {
            constraint.fields().iter().any(|id| layer.data.fields.contains(id))
        }
        _ => false,
    }
}

impl Snapshot {
    /// Fails if one of `rows` breaks `constraint` in this version. For a key, it returns a guard for the
    /// values in those rows.
    pub(super) fn check_rows(
        &self,
        constraint: &StoredConstraint,
        rows: &RowSet,
    ) -> Result<Option<Guard>> {
        match &constraint.rule {
            StoredRule::Check(condition) => {
                self.check_condition(constraint, condition, rows).map(|()| None)
            }
            StoredRule::Key(_, key) if !rows.is_empty() => {
                self.check_unique(constraint, key, rows).map(Some)
            }
            StoredRule::Key(..) | StoredRule::ForeignKey(..) => Ok(None),
        }
    }

    fn check_condition(
        &self,
        constraint: &StoredConstraint,
        condition: &StoredExpression,
        rows: &RowSet,
    ) -> Result<()> {
        let StoredExpression { text, inputs, data_type, semantics } = condition;
        let columns = Vec::from_iter(inputs.iter().filter_map(|id| self.column(*id)));
        let names = columns.iter().map(|column| column.field().name());
        let formula = Formula::new(text, names, data_type.clone(), *semantics);
        let failed = |cause: &dyn std::fmt::Display| {
            Error::invalid(format!("the check '{}' cannot be evaluated: {cause}", constraint.name))
        };
        let compiler = self.table.database.compiler().map_err(|cause| failed(&cause))?;
        let expression =
            compiler.compile(&formula, self.schema()).map_err(|cause| failed(&cause))?;
        let names = expression.columns();
        let columns = names.iter().map(|name| Column::named(self.manifest().schema(), name));
        for batch in self.read_stored(columns.collect::<Result<_>>()?, Some(rows.clone()))? {
            self.table.monitor().check()?;
            let batch = batch?;
            let holds = expression.evaluate(&batch).map_err(|cause| failed(&cause))?;
            let holds = holds.as_boolean_opt().ok_or_else(|| failed(&"it is not a condition"))?;
            if let Some(row) = holds.iter().position(|holds| holds == Some(false)) {
                // The error reveals cells that the write did not set, so a serializable transaction must count them as read.
                let current = Self { is_current: true, ..self.clone() };
                current.record_read(|| names.clone(), None, Some(rows));
                let values = describe(&names, batch.columns(), row)?;
                return Err(self.violation(
                    constraint,
                    format!("a row with {values} fails the check {formula}"),
                ));
            }
        }
        Ok(())
    }

    pub(super) fn violation(&self, constraint: &StoredConstraint, detail: String) -> Error {
        Error::Constraint {
            table: self.table.name().to_string(),
            constraint: constraint.name.clone(),
            detail,
        }
    }
}

/// Formats one row of `columns` as `(a, b) = (1, 2)`.
pub(super) fn describe(names: &[String], columns: &[ArrayRef], row: usize) -> Result<String> {
    let values =
        columns.iter().map(|column| show_value(column, row)).collect::<Result<Vec<String>>>()?;
    Ok(format!("({}) = ({})", names.join(", "), values.join(", ")))
}
