//! Computed columns, whose values come from a formula or a function of other columns.
//!
//! Like an index, a computed column has a coverage: the rows whose stored value is current. This
//! file defines such columns, `refresh` computes the uncovered rows, and `reads` decides what a
//! read sees until then.

mod calls;
mod embed;
mod reads;
mod refresh;
mod task;
mod unchanged;
mod values;

use std::sync::Arc;

use arrow::array::new_empty_array;
use arrow::datatypes::{DataType, Field, FieldRef, Schema as ArrowSchema};
use fragmenta_commit::Action;
use fragmenta_coverage::RowSet;
use fragmenta_format::FieldId;
use fragmenta_planner::Staleness;

pub use self::refresh::{ColumnOptions, ColumnOutcome};
use self::values::Evaluator;
use crate::conform::convert;
use crate::{Computation, Error, Result, RowId, Rows, Snapshot, Table, Version, col};

impl Table {
    /// Adds a computed column, which starts out stale in every row.
    /// [`refresh_column`](Self::refresh_column) stores its values.
    ///
    /// Until then, reads evaluate a formula on the fly, and return NULL for a function.
    pub fn add_computed_column(
        &self,
        name: &str,
        computation: impl Into<Computation>,
    ) -> Result<Version> {
        let computation = computation.into();
        self.add_computed_field(
            &Field::new(name, computation.data_type().clone(), true),
            &computation,
        )
    }

    /// Like [`add_computed_column`](Self::add_computed_column), but takes the column's type and
    /// metadata from `field`.
    pub fn add_computed_field(&self, field: &Field, computation: &Computation) -> Result<Version> {
        self.alter("add_columns", |head| self.computed_field_actions(head, field, computation))
    }

    /// Returns the actions that add the computed column `field` to `head`.
    pub(crate) fn computed_field_actions(
        &self,
        head: &Snapshot,
        field: &Field,
        computation: &Computation,
    ) -> Result<Vec<Action>> {
        let added = head.new_columns([field.clone()].into_iter())?;
        self.check_fits(head, &added[0].1, computation)?;
        let generator = Arc::new(computation.generator(head.manifest().schema())?);
        let define = Action::SetGenerator(added[0].0, generator);
        Ok(vec![Action::AddColumns(added), define])
    }

    /// Makes an ordinary column a computed one, and counts its values as current. Only the rows where it is NULL are stale.
    ///
    /// Use it for values that were computed elsewhere, such as imported embeddings. Nothing checks that `computation`
    /// would give them.
    pub fn adopt_column(&self, name: &str, computation: impl Into<Computation>) -> Result<Version> {
        let computation = computation.into();
        self.alter("adopt_column", |head| {
            let schema = head.manifest().schema();
            let (id, field) = schema.field(name)?;
            if head.is_computed(id) {
                return Err(Error::invalid(format!("column '{name}' is computed already")));
            }
            self.check_fits(head, field, &computation)?;
            let filled = head.scan_matching(col(field.name()).is_not_null()).row_ids()?;
            Ok(vec![
                Action::SetGenerator(id, Arc::new(computation.generator(schema)?)),
                Action::Adopt(id, filled),
            ])
        })
    }

    /// Changes the formula, function or function version of a computed column, which makes every
    /// row stale.
    ///
    /// The column keeps its type, which must be able to hold the new values. With a function, each
    /// cell keeps its old value until it is refreshed.
    pub fn set_computation(
        &self,
        name: &str,
        computation: impl Into<Computation>,
    ) -> Result<Version> {
        let computation = computation.into();
        self.alter("set_computation", |head| {
            Staleness::named(head.manifest(), name)?;
            let schema = head.manifest().schema();
            let given = computation.data_type();
            let (id, field) = schema.field(name)?;
            if !holds(field, given) {
                return Err(type_error(field, &computation));
            }
            self.check_fits(head, field, &computation)?;
            Ok(vec![Action::SetGenerator(id, Arc::new(computation.generator(schema)?))])
        })
    }

    /// Fails if the type of `column` cannot hold the results of `computation`.
    fn check_fits(&self, head: &Snapshot, column: &Field, computation: &Computation) -> Result<()> {
        let fits = match (computation, &self.database.settings.compiler) {
            (Computation::Formula(formula), Some(compiler)) => {
                compiler
                    .compile_for_column(formula, head.schema(), column)
                    .map_err(Error::invalid)?;
                true
            }
            _ => holds(column, computation.data_type()),
        };
        if fits { Ok(()) } else { Err(type_error(column, computation)) }
    }
}

fn type_error(column: &Field, computation: &Computation) -> Error {
    Error::invalid(format!(
        "column '{}' has the type {}, and {computation} gives {}; cast it, or give the column that type",
        column.name(),
        column.data_type(),
        computation.data_type()
    ))
}

/// Returns whether `column` can hold values of the type `given` without a cast.
fn holds(column: &Field, given: &DataType) -> bool {
    suits(column.data_type(), given) && convert(&new_empty_array(given), column).is_ok()
}

impl Snapshot {
    /// Returns how `column` is computed, or `None` if it is an ordinary column.
    pub fn computation(&self, column: &str) -> Result<Option<Computation>> {
        let schema = self.manifest().schema();
        let computed = self.manifest().computed_by_id(schema.field(column)?.0);
        computed.map(|computed| Computation::of(&computed.generator, schema)).transpose()
    }

    /// Returns the ids of the rows that a refresh of `column` would compute, in ascending order.
    pub fn stale_rows(&self, column: &str) -> Result<Vec<RowId>> {
        Ok(Staleness::named(self.manifest(), column)?.stale.iter().collect())
    }

    /// Returns the columns that a write may set, which are all except the computed ones.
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

    /// Wraps `rows` so that omitted columns get their defaults, and a batch fails if it has a non-NULL value
    /// for a computed column.
    pub(crate) fn new_rows<'a>(&'a self, rows: Rows<'a>) -> Rows<'a> {
        let rows = self.fill_defaults(rows);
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

    /// Fails if a computed column is stale in one of `rows` and this handle lacks the function or
    /// compiler for it.
    pub(crate) fn check_computable(&self, rows: &RowSet) -> Result<()> {
        let database = &self.table.database;
        let manifest = self.manifest();
        let lacking =
            manifest.computed().iter().filter(|column| !database.can_compute(&column.generator));
        lacking
            .filter(|column| !column.uncovered(rows).is_empty())
            .try_for_each(|column| Evaluator::new(database, manifest.schema(), column).map(drop))
    }

    fn is_computed(&self, id: FieldId) -> bool {
        self.manifest().computed_by_id(id).is_some()
    }
}

/// Returns whether a column of type `stored` suits values of type `given`, at any depth. It rejects
/// fractions for integers, and vectors of another length.
fn suits(stored: &DataType, given: &DataType) -> bool {
    use DataType::*;
    match (stored, given) {
        (FixedSizeList(_, stored), FixedSizeList(_, given)) if stored != given => false,
        (
            List(stored) | LargeList(stored) | FixedSizeList(stored, _),
            List(given) | LargeList(given) | FixedSizeList(given, _),
        ) => suits(stored.data_type(), given.data_type()),
        (Struct(stored), Struct(given)) => given.iter().all(|given| {
            stored
                .find(given.name())
                .is_some_and(|(_, stored)| suits(stored.data_type(), given.data_type()))
        }),
        (FixedSizeBinary(stored), FixedSizeBinary(given)) => stored == given,
        _ => !stored.is_integer() || given.is_integer() || given.is_null(),
    }
}
