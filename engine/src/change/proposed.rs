//! Rows as a write would leave them, for callers that must see them before the commit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::{Field, Schema as ArrowSchema};
use fragmenta_commit::Action;
use fragmenta_filter::Formula;
use fragmenta_format::FieldId;

use crate::conform::{conform, convert, match_columns};
use crate::rows::batch_of;
use crate::{Computation, Error, Pending, Result, RowId, Rows, Snapshot, Warning, WriteOptions};

impl Snapshot {
    /// Returns `rows` as an append would store them, batch by batch: with the columns of
    /// [`writable_schema`](Self::writable_schema), converted, and with the defaults of omitted columns.
    pub fn complete_rows<'a>(&'a self, rows: Rows<'a>) -> Rows<'a> {
        let manifest = self.manifest();
        let columns = manifest.schema().ids().iter().enumerate();
        let writable = columns.filter(|(_, id)| manifest.computed_by_id(**id).is_none());
        let writable = Vec::from_iter(writable.map(|(position, _)| position));
        let complete = self
            .new_rows(rows)
            .map(move |batch| Ok(conform(&batch?, manifest.schema())?.project(&writable)?));
        Rows::new(Arc::new(self.writable_schema()), complete)
    }

    /// Like [`prepare_append`](Self::prepare_append), for rows from [`complete_rows`](Self::complete_rows).
    /// It fills in no default, and accepts the numbers that those rows have in an identity column.
    pub fn prepare_complete_append(&self, rows: Rows<'_>) -> Result<Pending> {
        let schema = Arc::new(self.writable_schema());
        let checked = rows.map(|batch| {
            let batch = batch?;
            let given = batch.schema_ref().fields().iter().map(|field| field.name());
            match given.eq(schema.fields().iter().map(|field| field.name())) {
                true => Ok(batch),
                false => {
                    Err(Error::invalid("complete rows must have every writable column, in order"))
                }
            }
        });
        let files =
            self.write_fragments(Rows::new(schema.clone(), checked), &WriteOptions::new())?;
        Ok(Pending::new(self, vec![Action::Append(files)]))
    }

    /// Returns the `columns` that a read would find after `values` are written, and warnings for the cells
    /// of functions that would be stale.
    ///
    /// With `rows`, the values update those rows of this version. Otherwise they are new rows, which should
    /// be [complete](Self::complete_rows).
    pub fn read_as_written(
        &self,
        rows: Option<&[RowId]>,
        values: &RecordBatch,
        columns: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<(RecordBatch, Vec<Warning>)> {
        let schema = self.manifest().schema();
        match_columns(values.schema_ref(), schema)?;
        if rows.is_some_and(|rows| rows.len() != values.num_rows()) {
            return Err(Error::invalid("the values must have one row for each row id"));
        }
        let ids = columns.into_iter().map(|name| Ok(schema.field(name.as_ref())?.0));
        self.cells_after(rows, values, &ids.collect::<Result<Vec<FieldId>>>()?)
    }

    /// Like [`read_as_written`](Self::read_as_written), but ignores values for unknown columns.
    pub(super) fn cells_after(
        &self,
        rows: Option<&[RowId]>,
        values: &RecordBatch,
        wanted: &[FieldId],
    ) -> Result<(RecordBatch, Vec<Warning>)> {
        let manifest = self.manifest();
        let schema = manifest.schema();
        let count = values.num_rows();
        let needed = manifest.with_inputs(wanted.iter().copied());
        let mut cells = BTreeMap::new();
        for (given, values) in values.schema_ref().fields().iter().zip(values.columns()) {
            if let Ok((id, field)) = schema.field(given.name())
                && needed.contains(&id)
                && manifest.computed_by_id(id).is_none()
            {
                cells.insert(id, convert(values, field)?);
            }
        }

        let mut changed = BTreeSet::from_iter(cells.keys().copied());
        let mut formulas = Vec::new();
        let mut warnings = Vec::new();
        for column in manifest.chain(wanted.iter().copied()) {
            let is_changed =
                rows.is_none() || column.generator.inputs().iter().any(|id| changed.contains(id));
            let Some(field) = schema.by_id(column.field).filter(|_| is_changed) else { continue };
            changed.insert(column.field);
            match Computation::of(&column.generator, schema)? {
                Computation::Formula(formula) => formulas.push((column.field, field, formula)),
                _ => warnings.push(Warning::StaleCells {
                    column: field.name().clone(),
                    cells: count as u64,
                }),
            }
        }

        let is_kept = |id: &FieldId| {
            needed.contains(id)
                && !cells.contains_key(id)
                && formulas.iter().all(|(other, ..)| other != id)
        };
        let kept = Vec::from_iter(schema.columns().filter(|(id, _)| is_kept(id)));
        let stored: Vec<ArrayRef> = match rows.filter(|_| !kept.is_empty()) {
            Some(rows) => {
                let unchanged = kept.iter().filter(|(id, _)| !changed.contains(id));
                let computed = unchanged.filter(|(id, _)| manifest.computed_by_id(*id).is_some());
                let computed = Vec::from_iter(computed.map(|(_, field)| field.name()));
                if !computed.is_empty() {
                    warnings.extend(self.take_warnings(rows, computed)?);
                }
                self.take(rows, kept.iter().map(|(_, field)| field.name()))?.columns().to_vec()
            }
            None => {
                kept.iter().map(|(_, field)| new_null_array(field.data_type(), count)).collect()
            }
        };
        cells.extend(kept.iter().map(|(id, _)| *id).zip(stored));
        for (id, field, formula) in formulas {
            let computed = self.evaluate_formula(&formula, field, &cells, count)?;
            cells.insert(id, computed);
        }
        Ok((self.select_cells(wanted, &cells, count)?, warnings))
    }

    /// Computes the cells of `column` from `cells`, which must hold the inputs of its `formula`.
    fn evaluate_formula(
        &self,
        formula: &Formula,
        column: &Field,
        cells: &BTreeMap<FieldId, ArrayRef>,
        count: usize,
    ) -> Result<ArrayRef> {
        let failed = |cause: &dyn std::fmt::Display| {
            Error::invalid(format!("column '{}' cannot be computed: {cause}", column.name()))
        };
        let compiler = self.table.database.compiler().map_err(|cause| failed(&cause))?;
        let expression = compiler
            .compile_for_column(formula, self.schema(), column)
            .map_err(|cause| failed(&cause))?;
        let schema = self.manifest().schema();
        let inputs = expression.columns().into_iter().map(|name| Ok(schema.field(&name)?.0));
        let inputs = self.select_cells(&inputs.collect::<Result<Vec<FieldId>>>()?, cells, count)?;
        convert(&expression.evaluate(&inputs).map_err(|cause| failed(&cause))?, column)
    }

    fn select_cells(
        &self,
        ids: &[FieldId],
        cells: &BTreeMap<FieldId, ArrayRef>,
        count: usize,
    ) -> Result<RecordBatch> {
        let column = |id: &FieldId| {
            let field = self.manifest().schema().by_id(*id)?;
            Some((Field::clone(field).with_nullable(true), cells.get(id)?.clone()))
        };
        let (fields, columns): (Vec<Field>, Vec<ArrayRef>) = ids.iter().filter_map(column).unzip();
        batch_of(Arc::new(ArrowSchema::new(fields)), columns, count)
    }
}
