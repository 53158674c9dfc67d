//! Declaring computed columns, and asking about them.

mod function;
mod refresh;
mod values;

use std::sync::Arc;

use arrow::array::new_empty_array;
use arrow::datatypes::{Field, FieldRef, Schema as ArrowSchema};
use fragmenta_commit::Action;
use fragmenta_format::FieldId;
use fragmenta_planner::Staleness;

pub use self::function::Function;
pub use self::refresh::{ColumnOptions, ColumnOutcome};
use crate::{Computation, Error, Result, RowId, Rows, Snapshot, Table, Version, convert};

impl Table {
    /// Adds a column that is NULL, and stale, in every row. [`refresh_column`](Self::refresh_column) fills it.
    pub fn add_computed_column(
        &self,
        name: &str,
        computation: impl Into<Computation>,
    ) -> Result<Version> {
        let computation = computation.into();
        self.alter("add_columns", |head| {
            let added = head.new_columns(
                [Field::new(name, computation.data_type().clone(), true)].into_iter(),
            )?;
            let define = Action::SetRecipe(
                added[0].0,
                Arc::new(computation.recipe(head.manifest().schema())?),
            );
            Ok(vec![Action::AddColumns(added), define])
        })
    }

    /// Gives a computed column another formula, function or version, which makes every row stale.
    ///
    /// The column keeps its type, and each cell its value until it is refreshed.
    pub fn set_computation(
        &self,
        name: &str,
        computation: impl Into<Computation>,
    ) -> Result<Version> {
        let computation = computation.into();
        self.alter("set_computation", |head| {
            Staleness::named(head.manifest(), name)?;
            let (schema, given) = (head.manifest().schema(), computation.data_type());
            let (id, field) = schema.field(name)?;
            let own = field.data_type();
            if convert(&new_empty_array(given), field).is_err() || (own.is_integer() && !given.is_integer() && !given.is_null()) {
                return Err(Error::invalid(format!(
                    "column '{name}' has the type {own}, and {computation} gives {given}; cast it, or drop the column and add it again"
                )));
            }
            Ok(vec![Action::SetRecipe(id, Arc::new(computation.recipe(schema)?))])
        })
    }
}

impl Snapshot {
    /// How a column is computed, or `None` for one that is written.
    pub fn computation(&self, column: &str) -> Result<Option<Computation>> {
        let schema = self.manifest().schema();
        let computed = self.manifest().computed_by_id(schema.field(column)?.0);
        computed.map(|computed| Computation::of(&computed.recipe, schema)).transpose()
    }

    /// The rows that a refresh of a computed column would compute, ascending.
    pub fn stale_rows(&self, column: &str) -> Result<Vec<RowId>> {
        Ok(Staleness::named(self.manifest(), column)?.stale.iter().collect())
    }

    /// The columns that a write can give: all but the computed ones.
    pub fn writable_schema(&self) -> ArrowSchema {
        let written = self.manifest().schema().columns().filter(|(id, _)| !self.is_computed(*id));
        let fields: Vec<FieldRef> = written.map(|(_, field)| field.clone()).collect();
        ArrowSchema::new_with_metadata(fields, self.schema().metadata().clone())
    }

    /// Fails if one of these columns is computed.
    pub fn check_writable(&self, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        columns.into_iter().try_for_each(|name| {
            match self.manifest().schema().field(name.as_ref()) {
                Ok((id, field)) if self.is_computed(id) => Err(Error::invalid(format!(
                    "column '{}' is computed, and cannot be written",
                    field.name()
                ))),
                _ => Ok(()),
            }
        })
    }

    /// `rows`, which fail if they have anything but NULL in a computed column.
    pub(crate) fn new_rows<'a>(&'a self, rows: Rows<'a>) -> Rows<'a> {
        if self.manifest().computed().is_empty() {
            return rows;
        }
        let schema = rows.schema().clone();
        let checked = rows.map(|batch| {
            let batch = batch?;
            let columns = batch.schema_ref().fields().iter().zip(batch.columns());
            let filled = columns.filter(|(_, values)| values.logical_null_count() < values.len());
            self.check_writable(filled.map(|(field, _)| field.name())).map(|()| batch.clone())
        });
        Rows::new(schema, checked)
    }

    fn is_computed(&self, id: FieldId) -> bool {
        self.manifest().computed_by_id(id).is_some()
    }
}
