//! Fills in the columns that a write omits, from expressions and from sequences.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt::Display;
use std::sync::{Arc, PoisonError};

use arrow::array::{Array, ArrayRef, BooleanArray, Int64Array, new_null_array};
use arrow::datatypes::{Field, Schema as ArrowSchema};
use fragmenta_filter::{Expression, Formula};
use fragmenta_format::{FieldId, SEMANTICS};

use crate::conform::{convert, match_columns};
use crate::rows::{batch_of, fill_omitted};
use crate::{ColumnDefault, Error, Identity, Result, Rows, Snapshot};

/// A process takes exactly the numbers that it needs this many times, so that a short-lived one leaves no gap.
const EXACT_REFILLS: u32 = 16;
/// After that, the spare numbers that it takes double each time, up to this count. Each refill is a commit.
const MAX_SPARE_NUMBERS: u64 = 1024;

/// A column's default, ready to give values.
pub(super) enum CompiledDefault<'a> {
    Expression(Arc<dyn Expression>),
    Identity(&'a Identity),
}

impl Snapshot {
    /// Returns `count` values that `column` would get in new rows that omit it. They are NULL if it has no
    /// default. The numbers of an identity are used up, whether or not they are written.
    pub fn default_values(&self, column: &str, count: usize) -> Result<ArrayRef> {
        let schema = self.manifest().schema();
        let (id, field) = schema.field(column)?;
        match schema.rules().defaults.get(&id) {
            Some(default) => self.values_of(&self.compile_default(default, field)?, field, count),
            None => Ok(new_null_array(field.data_type(), count)),
        }
    }

    /// Returns `values` of `column`, with its default wherever `is_given` is false.
    pub(crate) fn with_defaults(
        &self,
        column: &str,
        values: &ArrayRef,
        is_given: &BooleanArray,
    ) -> Result<ArrayRef> {
        if is_given.false_count() == 0 || self.column_default(column)?.is_none() {
            return Ok(values.clone());
        }
        fill_omitted(values, is_given, &self.default_values(column, is_given.false_count())?)
    }

    /// Adds to each batch of `rows` the columns that it lacks and that have a default.
    pub(crate) fn fill_defaults<'a>(&'a self, rows: Rows<'a>) -> Rows<'a> {
        let table = self.manifest().schema();
        if table.rules().defaults.is_empty() {
            return rows;
        }
        // An expression is compiled once for each write, so `now()` is the same in all its rows.
        let mut compiled = HashMap::new();
        let schema = rows.schema().clone();
        let filled = rows.map(move |batch| {
            let batch = batch?;
            let given = match_columns(batch.schema_ref(), table)?;
            if batch.num_rows() == 0 {
                return Ok(batch);
            }
            given.iter().try_for_each(|(id, _)| self.check_not_generated(*id))?;
            let (mut fields, mut columns) =
                (batch.schema_ref().fields().to_vec(), batch.columns().to_vec());
            for (id, field) in
                table.columns().filter(|(id, _)| given.iter().all(|(other, _)| other != id))
            {
                let Some(default) = table.rules().defaults.get(&id) else { continue };
                let default = match compiled.entry(id) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(slot) => slot.insert(self.compile_default(default, field)?),
                };
                columns.push(self.values_of(default, field, batch.num_rows())?);
                fields.push(field.clone());
            }
            batch_of(Arc::new(ArrowSchema::new(fields)), columns, batch.num_rows())
        });
        Rows::new(schema, filled)
    }

    /// Fails if the column `id` is `GENERATED ALWAYS AS IDENTITY`, so that a write cannot give it a value.
    pub(crate) fn check_not_generated(&self, id: FieldId) -> Result<()> {
        let schema = self.manifest().schema();
        match schema.rules().defaults.get(&id).zip(schema.by_id(id)) {
            Some((ColumnDefault::Identity(Identity { is_always: true, .. }), field)) => {
                Err(Error::invalid(format!(
                    "column '{}' is GENERATED ALWAYS AS IDENTITY, so it takes no value; leave it out",
                    field.name()
                )))
            }
            _ => Ok(()),
        }
    }

    /// Fails if `default` cannot give values to `column`.
    pub(crate) fn check_default(&self, column: &Field, default: &ColumnDefault) -> Result<()> {
        let field = column.clone().with_nullable(true);
        match self.compile_default(default, &field)? {
            CompiledDefault::Identity(_) if !field.data_type().is_integer() => Err(Error::invalid(
                format!("column '{}' is not an integer, so it cannot be an identity", field.name()),
            )),
            CompiledDefault::Identity(Identity { step: 0, .. }) => {
                Err(Error::invalid("the step of an identity cannot be 0"))
            }
            CompiledDefault::Identity(identity) => {
                convert(&(Arc::new(Int64Array::from(vec![identity.start])) as ArrayRef), &field)
                    .map(drop)
            }
            expression => self.values_of(&expression, &field, 1).map(drop),
        }
    }

    pub(super) fn compile_default<'a>(
        &self,
        default: &'a ColumnDefault,
        column: &Field,
    ) -> Result<CompiledDefault<'a>> {
        let text = match default {
            ColumnDefault::Identity(identity) => return Ok(CompiledDefault::Identity(identity)),
            ColumnDefault::Expression(text) => text,
        };
        let compiler = self.table.database.compiler().map_err(|cause| failed(column, cause))?;
        let formula = Formula::new(text, [""; 0], column.data_type().clone(), SEMANTICS);
        let compiled = compiler.compile_default(&formula, column);
        compiled.map(CompiledDefault::Expression).map_err(|cause| failed(column, cause))
    }

    pub(super) fn values_of(
        &self,
        default: &CompiledDefault<'_>,
        column: &Field,
        count: usize,
    ) -> Result<ArrayRef> {
        let values = match default {
            CompiledDefault::Identity(identity) => {
                Arc::new(self.next_numbers(identity, column, count as u64)?) as ArrayRef
            }
            CompiledDefault::Expression(expression) => {
                let rows = batch_of(Arc::new(ArrowSchema::empty()), Vec::new(), count)?;
                expression.evaluate(&rows).map_err(|cause| failed(column, cause))?
            }
        };
        if values.len() != count {
            return Err(Error::invalid(format!(
                "the default of column '{}' gave {} values for {count} rows",
                column.name(),
                values.len()
            )));
        }
        convert(&values, column)
    }

    /// Returns the next `count` numbers of `identity`. They come from a range that this process has reserved in the log.
    fn next_numbers(&self, identity: &Identity, column: &Field, count: u64) -> Result<Int64Array> {
        let shared = &self.table.database.shared;
        shared.catalog.check_open()?;
        let sequences = || shared.sequences.lock().unwrap_or_else(PoisonError::into_inner);
        let reserved = sequences().entry(identity.sequence).or_default().clone();
        let mut reserved = reserved.lock().unwrap_or_else(PoisonError::into_inner);
        let mut positions = Vec::from_iter(reserved.unused.by_ref().take(count as usize));
        let missing = count - positions.len() as u64;
        if missing > 0 {
            let doublings = reserved.refills.saturating_sub(EXACT_REFILLS);
            let spare = (2_u64.saturating_pow(doublings) - 1).min(MAX_SPARE_NUMBERS);
            let take =
                || shared.catalog.take_numbers(self.table.id(), identity.sequence, missing + spare);
            reserved.unused = self.table.monitor().watch(take)?;
            reserved.refills += 1;
            positions.extend(reserved.unused.by_ref().take(missing as usize));
        }
        let number = |position: u64| {
            let number =
                i128::from(identity.start) + i128::from(identity.step) * i128::from(position);
            i64::try_from(number).map_err(|_| {
                Error::invalid(format!(
                    "overflow: the identity column '{}' has used up its numbers",
                    column.name()
                ))
            })
        };
        Ok(Int64Array::from(positions.into_iter().map(number).collect::<Result<Vec<i64>>>()?))
    }
}

fn failed(column: &Field, cause: impl Display) -> Error {
    Error::invalid(format!("the default of column '{}': {cause}", column.name()))
}
