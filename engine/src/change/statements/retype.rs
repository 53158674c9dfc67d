//! Changing a column's type.
//!
//! A [widening](is_widening) keeps the column's cells, which reads then convert. Any other change stacks
//! new cells for every row on top of the old ones. Either way the column keeps its id, and one commit also
//! redefines what reads it, rebuilds the indexes whose keys changed, and checks the constraints again.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Field;
use fragmenta_commit::Action;
use fragmenta_filter::{Expression, Formula};
use fragmenta_format::{FieldId, Generator, Layer, Schema, is_widening};

use super::dependants::{Redefined, Retyping};
use crate::conform::{check_length, convert, show_row};
use crate::{Error, Pending, Result, Snapshot, Table, Version};

/// The prefix of the metadata keys that are part of a column's type.
const EXTENSION_KEYS: &str = "ARROW:extension:";

impl Table {
    /// Changes a column to the type of `to`, in one commit. The metadata of `to` is added to the column's,
    /// and its name and nullability are ignored.
    ///
    /// `using` computes each new value from the row as it was. Without it, values are converted as by
    /// [`convert`], and a [widening](is_widening) writes no data. The call fails on a value that does not fit.
    ///
    /// The column keeps its position, default and constraints. Its indexes and the expressions that are
    /// computed from it follow. The call fails with their names if they cannot, or if a view reads the column.
    ///
    /// ```
    /// use fragmenta::Database;
    /// use fragmenta::arrow::array::record_batch;
    /// use fragmenta::arrow::datatypes::{DataType, Field};
    ///
    /// let table = Database::in_memory().create_table("t", record_batch!(("n", Int32, [1]))?)?;
    /// table.alter_column_type("n", &Field::new("n", DataType::Int64, true), None)?;
    /// table.append(record_batch!(("n", Int64, [1 << 40]))?)?;
    /// assert_eq!(table.scan()?.collect()?, record_batch!(("n", Int64, [1, 1 << 40]))?);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn alter_column_type(
        &self,
        column: &str,
        to: &Field,
        using: Option<&Formula>,
    ) -> Result<Version> {
        self.retype("alter_column_type", column, using, |old| {
            let mut new = old.clone().with_data_type(Schema::writable(to).data_type().clone());
            new.metadata_mut().retain(|key, _| !key.starts_with(EXTENSION_KEYS));
            new.metadata_mut().extend(to.metadata().clone());
            Ok(new)
        })
    }

    /// Changes the type of `column`. `retyped` receives its current field, and returns the new one.
    pub(super) fn retype(
        &self,
        operation: &str,
        column: &str,
        using: Option<&Formula>,
        retyped: impl Fn(&Field) -> Result<Field>,
    ) -> Result<Version> {
        self.atomically(operation, |table| {
            let head = table.snapshot()?;
            let (id, old) = head.manifest().schema().field(column)?;
            head.commit_type(operation, id, retyped(old)?, using)
        })?;
        // The versions inside `atomically` are provisional. Nothing is read here, because an error would
        // wrongly suggest that the commit failed.
        let catalog = self.database.shared.catalog.last_seen().unwrap_or_default();
        catalog
            .latest(self.id())
            .map_or_else(|| Ok(self.head()?.version()), |last| Ok(last.version))
    }
}

impl Snapshot {
    /// Replaces the column `id` of this version, which must be the latest of a transaction, with `field`.
    fn commit_type(
        &self,
        operation: &str,
        id: FieldId,
        field: Field,
        using: Option<&Formula>,
    ) -> Result<()> {
        let table = &self.table;
        let from = self.manifest().schema();
        let mut retyping = Retyping::new(self, id, field)?;
        let is_unchanged = |formula: &&Formula| {
            let is_column = |name: &String| from.field(name).is_ok_and(|(other, _)| other == id);
            formula.text == "$1" && formula.columns.first().is_some_and(is_column)
        };
        let using = using.filter(|formula| !(retyping.is_widening && is_unchanged(formula)));
        retyping.is_widening &= using.is_none();
        if retyping.is_widening && retyping.old.data_type() == retyping.new.data_type() {
            let summary = format!("column '{}' altered", retyping.old.name());
            let alter = Action::AlterSchema { from: from.clone(), to: retyping.schema, summary };
            return table.commit(operation, [Pending::new(self, vec![alter])]).map(drop);
        }

        let Redefined { schema, indexes, generators, outgrown } = retyping.redefine()?;
        let layers =
            if retyping.is_widening { Vec::new() } else { self.rewrite_column(&retyping, using)? };
        let mut guarded = vec![id];
        let inputs = self.columns(using.iter().flat_map(|formula| &formula.columns))?;
        guarded.extend(inputs.iter().filter_map(fragmenta_scan::Column::id));
        let constrained = from.rules().enforced().map(|constraint| constraint.fields());
        guarded.extend(constrained.filter(|fields| fields.contains(&id)).flatten());
        let recomputed = Vec::from_iter(generators.iter().map(|(field, _)| *field));
        let rebuilt = Vec::from_iter(indexes.iter().map(|index| index.name.clone()));
        let read = self.manifest().clone();
        let action = Action::RetypeColumn { field: id, read, schema, indexes, generators, layers };
        table.commit(operation, [Pending::new(self, vec![action]).guarding_columns(guarded)])?;

        for computed in outgrown {
            table.snapshot()?.widen_to_fit(operation, computed)?;
        }
        // Refresh the computed columns now, so that the change fails if one cannot be computed from the new values. A
        // widening keeps the values, so reads can compute the cells later.
        if !retyping.is_widening {
            for column in self.manifest().chain(recomputed.iter().copied()) {
                if let Some(field) =
                    from.by_id(column.field).filter(|_| recomputed.contains(&column.field))
                {
                    table.refresh_single_column(field.name())?;
                }
            }
        }
        for name in rebuilt {
            if !self.manifest().index(&name)?.segments.is_empty() {
                table.refresh_index(&name)?;
            }
        }
        table.snapshot()?.check_constraints_on(id, retyping.is_widening)
    }

    /// Widens the computed column `id` to the type of its expression.
    fn widen_to_fit(&self, operation: &str, id: FieldId) -> Result<()> {
        let generator = self.manifest().computed_by_id(id).map(|column| &*column.generator);
        match (generator, self.manifest().schema().by_id(id)) {
            (Some(Generator::Expression(expression)), Some(column))
                if is_widening(column.data_type(), &expression.data_type) =>
            {
                let wider = Field::clone(column).with_data_type(expression.data_type.clone());
                self.commit_type(operation, id, wider, None)
            }
            _ => Ok(()),
        }
    }

    /// Writes the column's new value for every row.
    fn rewrite_column(
        &self,
        Retyping { id, old, new, schema, .. }: &Retyping<'_>,
        using: Option<&Formula>,
    ) -> Result<Vec<Arc<Layer>>> {
        let compile = |formula: &Formula| {
            let compiler = self.table.database.compiler()?;
            compiler.compile_for_column(formula, self.schema(), new).map_err(|cause| {
                Error::invalid(format!(
                    "column '{}' cannot become {}: {cause}",
                    new.name(),
                    new.data_type()
                ))
            })
        };
        let expression = using.map(compile).transpose()?;
        let inputs = match &expression {
            Some(expression) => expression.columns(),
            None => vec![old.name().clone()],
        };
        self.write_column((*id, new.clone()), self.columns(inputs)?, |rows| {
            let values = match &expression {
                Some(expression) => evaluate(expression.as_ref(), rows, new)?,
                None => rows.column(0).clone(),
            };
            let values = convert(&values, new)?;
            check_length(&values, schema, *id).map(|()| values)
        })
    }
}

/// Evaluates the new values of `column`. The error shows the inputs of the first row that fails.
fn evaluate(expression: &dyn Expression, rows: &RecordBatch, column: &Field) -> Result<ArrayRef> {
    let cause = match expression.evaluate(rows) {
        Ok(values) => return Ok(values),
        Err(cause) => cause,
    };
    let half = rows.num_rows() / 2;
    if half > 0 {
        evaluate(expression, &rows.slice(0, half), column)?;
        evaluate(expression, &rows.slice(half, rows.num_rows() - half), column)?;
    }
    Err(Error::invalid(format!(
        "column '{}' cannot become {}{}: {cause}",
        column.name(),
        column.data_type(),
        show_row(rows, 0)?
    )))
}
