//! Evaluating a column's formula or function, and validating the result.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Field, FieldRef, Schema as ArrowSchema};
use fragmenta_filter::{Compiler, Expression, Formula};
use fragmenta_format::layers::canonical;
use fragmenta_format::{ComputedColumn, Generator, Schema};

use crate::conform::convert;
use crate::handle::call_checked;
use crate::{Computation, Database, Error, Function, Result, RowId};

const EXPRESSION_BATCH_ROWS: usize = 8192;

/// Maximum number of row ids that an error message lists.
const LISTED_ROWS: usize = 5;

/// Evaluates the formula or function of one column.
pub(super) struct Evaluator {
    pub(super) field: FieldRef,
    pub(super) computation: Computation,
    body: Body,
}

enum Body {
    /// A compiled formula, and the positions of the inputs that it reads.
    Expression(Arc<dyn Expression>, Vec<usize>),
    /// A registered function, and the names under which it gets its inputs.
    Function(Function, Vec<String>),
}

impl Evaluator {
    /// Returns the evaluator for `column` of a table with this `schema`.
    pub(super) fn new(
        database: &Database,
        schema: &Schema,
        column: &ComputedColumn,
    ) -> Result<Self> {
        let Generator::Function { name, version, parameters, .. } = &*column.generator else {
            return Self::of_expression(database.settings.compiler.as_deref(), schema, column);
        };
        Self::with(schema, column, |_, _| {
            Ok(Body::Function(database.function_at(name, *version)?.clone(), parameters.clone()))
        })
    }

    pub(super) fn of_expression(
        compiler: Option<&dyn Compiler>,
        schema: &Schema,
        column: &ComputedColumn,
    ) -> Result<Self> {
        Self::with(schema, column, |computation, field| {
            let (Computation::Formula(formula), Some(compiler)) = (computation, compiler) else {
                return Err("the database has no compiler; see fragmenta_sql::with_sql, or read the stored cells with SearchMode::Fast".to_owned());
            };
            let compiled = compiler
                .compile_for_column(formula, schema.arrow(), field)
                .map_err(|cause| cause.to_string())?;
            let used = positions(formula, &compiled.columns());
            Ok(Body::Expression(compiled, used))
        })
    }

    /// Builds an evaluator. `prepare` returns its body, or the reason why the column cannot be computed.
    fn with(
        schema: &Schema,
        column: &ComputedColumn,
        prepare: impl FnOnce(&Computation, &Field) -> Result<Body, String>,
    ) -> Result<Self> {
        let field =
            schema.by_id(column.field).ok_or_else(|| Error::conflict("the column was dropped"))?;
        let computation = Computation::of(&column.generator, schema)?;
        let body = prepare(&computation, field).map_err(|why| {
            Error::invalid(format!("column '{}' is computed by {computation}: {why}", field.name()))
        })?;
        Ok(Self { field: field.clone(), computation, body })
    }

    /// Returns the registered function, or `None` for a formula.
    pub(super) fn function(&self) -> Option<&Function> {
        if let Body::Function(function, _) = &self.body { Some(function) } else { None }
    }

    /// Returns the maximum number of rows per call.
    pub(super) fn batch_rows(&self) -> usize {
        self.function().map_or(EXPRESSION_BATCH_ROWS, |function| function.batch_rows)
    }

    /// Computes the column from `inputs`, in its stored type. `rows` are used only in error
    /// messages.
    pub(super) fn cells(&self, rows: &[RowId], inputs: &RecordBatch) -> Result<ArrayRef> {
        let cause = match self.call(inputs) {
            Ok(values) => return Ok(values),
            Err(Error::InvalidInput { message }) => message,
            Err(other) => return Err(other),
        };
        // Formulas are cheap, so bisect the batch to name the row that fails.
        if self.function().is_none() && rows.len() > 1 {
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

    /// Calls the formula or function once, and converts its result to the column's type.
    pub(super) fn call(&self, inputs: &RecordBatch) -> Result<ArrayRef> {
        let values = match &self.body {
            Body::Expression(expression, used) => {
                call_checked(|rows| expression.evaluate(rows), &inputs.project(used)?)?
            }
            Body::Function(function, parameters) => {
                function.call_once(&renamed(inputs, parameters)?, self.computation.data_type())?
            }
        };
        let values = convert(&values, &self.field).map_err(Error::invalid)?;
        canonical(&values).map_err(Error::invalid)
    }
}

/// Returns the position of each of `names` among the formula's columns.
fn positions(formula: &Formula, names: &[String]) -> Vec<usize> {
    names
        .iter()
        .filter_map(|name| formula.columns.iter().position(|column| column == name))
        .collect()
}

/// Returns `rows` with its columns renamed to `names`, or unchanged if `names` is empty.
fn renamed(rows: &RecordBatch, names: &[String]) -> Result<RecordBatch> {
    if names.is_empty() {
        return Ok(rows.clone());
    }
    let fields = rows.schema_ref().fields().iter().zip(names);
    let fields: Vec<Field> =
        fields.map(|(field, name)| Field::clone(field).with_name(name)).collect();
    Ok(RecordBatch::try_new(Arc::new(ArrowSchema::new(fields)), rows.columns().to_vec())?)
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
