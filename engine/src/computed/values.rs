//! Calling what computes a column, and trusting nothing that it gives.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{FieldRef, Schema};
use fragmenta_format::Recipe;

use super::function::Body;
use crate::{Computation, Error, Result, RowId, Snapshot, convert};

const EXPRESSION_BATCH_ROWS: usize = 8192;

/// An error lists so many rows, and counts the others.
const LISTED_ROWS: usize = 5;

/// Computes one column.
pub(super) struct Computer {
    field: FieldRef,
    computation: Computation,
    /// The columns that `body` takes.
    pub(super) inputs: Vec<String>,
    pub(super) batch_rows: usize,
    body: Arc<Body>,
}

impl Computer {
    pub(super) fn new(snapshot: &Snapshot, field: &FieldRef, recipe: &Recipe) -> Result<Self> {
        let (database, computation) =
            (&snapshot.table.database, Computation::of(recipe, snapshot.manifest().schema())?);
        let unable = |why: String| {
            Error::invalid(format!("column '{}' is computed by {computation}: {why}", field.name()))
        };
        let (inputs, batch_rows, body): (Vec<String>, usize, Arc<Body>) = match &computation {
            Computation::Call { function, version, inputs, .. } => {
                let function = database.function_at(function, *version).map_err(unable)?;
                (inputs.clone(), function.batch_rows, function.body.clone())
            }
            Computation::Formula(formula) if let Some(compiler) = &database.settings.compiler => {
                let compiled = compiler
                    .compile(formula, snapshot.schema())
                    .map_err(|cause| unable(cause.to_string()))?;
                (
                    compiled.columns(),
                    EXPRESSION_BATCH_ROWS,
                    Arc::new(move |rows| compiled.evaluate(rows)),
                )
            }
            _ => {
                return Err(unable(
                    "the database has no compiler; see Database::with_compiler".to_owned(),
                ));
            }
        };
        Ok(Self { field: field.clone(), computation, inputs, batch_rows, body })
    }

    /// The column's cells in the rows with these ids and `inputs`.
    pub(super) fn cells(&self, rows: &[RowId], inputs: &RecordBatch) -> Result<RecordBatch> {
        let cause = match self.call(inputs) {
            Ok(values) => {
                return Ok(RecordBatch::try_new(
                    Arc::new(Schema::new([self.field.clone()])),
                    vec![values],
                )?);
            }
            Err(cause) => cause,
        };
        // A formula costs little, so it is tried on halves to find the row.
        if matches!(self.computation, Computation::Formula(_)) && rows.len() > 1 {
            let (first, second) = rows.split_at(rows.len() / 2);
            self.cells(first, &inputs.slice(0, first.len()))?;
            self.cells(second, &inputs.slice(first.len(), second.len()))?;
        }
        Err(Error::invalid(format!(
            "column '{}' cannot be computed in {}: {cause}",
            self.field.name(),
            describe(rows)
        )))
    }

    fn call(&self, inputs: &RecordBatch) -> Result<ArrayRef, String> {
        let panicked = |payload: Box<dyn std::any::Any + Send>| {
            let text = payload
                .downcast_ref::<String>()
                .map(String::as_str)
                .or(payload.downcast_ref::<&str>().copied());
            format!("the function panicked: {}", text.unwrap_or("no message"))
        };
        let values = catch_unwind(AssertUnwindSafe(|| (self.body)(inputs))).map_err(panicked)?;
        let (values, wanted) =
            (values.map_err(|cause| cause.to_string())?, self.computation.data_type());
        if values.len() != inputs.num_rows() {
            return Err(format!(
                "the function gave {} values for {} rows",
                values.len(),
                inputs.num_rows()
            ));
        }
        if !values.data_type().equals_datatype(wanted) {
            return Err(format!("the function gave the type {}, not {wanted}", values.data_type()));
        }
        convert(&values, &self.field).map_err(|cause| cause.to_string())
    }
}

fn describe(rows: &[RowId]) -> String {
    let listed: Vec<String> = rows.iter().take(LISTED_ROWS).map(RowId::to_string).collect();
    match rows {
        [only] => format!("the row with _rowid {only}"),
        [.., last] if rows.len() > LISTED_ROWS => {
            format!("the {} rows with _rowid {}, … {last}", rows.len(), listed.join(", "))
        }
        _ => format!("the rows with _rowid {}", listed.join(", ")),
    }
}
