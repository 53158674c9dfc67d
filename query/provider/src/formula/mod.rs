//! Formulas: the SQL expressions that a table stores, such as index keys and computed columns. This
//! module converts an expression to its stored form, and compiles that form for evaluation.

mod defaults;

use std::error::Error as StdError;
use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result as DataFusionResult};
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    EmptyRelation, Expr, ExprSchemable, LogicalPlan, Projection, Volatility, cast, col,
};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::sql::sqlparser::ast::{self, Ident, Value, ValueWithSpan, VisitorMut};
use fragmenta::{Entity, Error, Result};
use fragmenta_filter::{Compiler, Expression, Formula};
use fragmenta_format::SEMANTICS;
use fragmenta_semantics::assign;
use fragmenta_semantics::syntax::normalized;
use fragmenta_semantics::walk::walk_mut;

pub use self::defaults::{CompilerAt, store_default};
use crate::errors::from_datafusion;
use crate::parsing::{column_named, parse_expression, quoted};
use crate::settings::FORMULA_STATE;
use crate::words::TextFunction;

/// Compiles the formulas that SQL statements have stored, such as the index key `lower(name)`.
///
/// A SQL session's database already uses this compiler. `fragmenta_sql::with_sql` adds it to any
/// other handle.
#[derive(Clone, Copy, Debug, Default)]
pub struct SqlCompiler;

impl Compiler for SqlCompiler {
    fn compile(
        &self,
        formula: &Formula,
        schema: &Schema,
    ) -> Result<Arc<dyn Expression>, Box<dyn StdError + Send + Sync>> {
        Ok(Arc::new(compile(&plan(formula, schema)?, schema)?))
    }

    fn compile_for_column(
        &self,
        formula: &Formula,
        schema: &Schema,
        column: &Field,
    ) -> Result<Arc<dyn Expression>, Box<dyn StdError + Send + Sync>> {
        Ok(Arc::new(assigned(formula, schema, column)?))
    }

    fn compile_default(
        &self,
        formula: &Formula,
        column: &Field,
    ) -> Result<Arc<dyn Expression>, Box<dyn StdError + Send + Sync>> {
        CompilerAt(now()).compile_default(formula, column)
    }
}

/// Returns the present time, in whole microseconds.
pub fn now() -> fragmenta::Timestamp {
    let elapsed = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    fragmenta::Timestamp::new(elapsed.as_micros() as i64)
}

/// Converts an expression that a user wrote to a formula, and also returns its planned form. Fails
/// unless the expression depends only on its row.
pub fn store(mut written: ast::Expr, schema: &Schema) -> Result<(Formula, Expr)> {
    let mut numbering = Numbering { schema, columns: Vec::new() };
    walk_mut(&mut written, &mut numbering).break_value().map_or(Ok(()), Err)?;
    let mut formula =
        Formula::new(&written.to_string(), numbering.columns, DataType::Null, SEMANTICS);
    let planned = plan(&formula, schema)?;
    let matches_words = |part: &Expr| {
        Ok(matches!(part, Expr::ScalarFunction(call) if TextFunction::of(&call.func).is_some()))
    };
    if planned.exists(matches_words).unwrap_or(true) {
        return Err(Error::invalid(format!(
            "{formula} cannot be stored: a full-text match depends on the column's analyzer, which an index can change; use it in a query or a view"
        )));
    }
    formula.data_type = compile(&planned, schema)?.data_type;
    Ok((formula, planned))
}

/// Whether `part` calls a function that can give different results for the same arguments.
fn can_vary(part: &Expr) -> bool {
    matches!(part, Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable)
}

fn reads_beyond_its_row(part: &Expr) -> bool {
    matches!(
        part,
        Expr::AggregateFunction(_)
            | Expr::WindowFunction(_)
            | Expr::Unnest(_)
            | Expr::ScalarVariable(..)
    )
}

/// Returns a formula's syntax tree, with column names instead of placeholders.
pub fn written(formula: &Formula) -> Result<ast::Expr> {
    parse_expression(&formula.spelled(quoted))
}

/// Plans a formula for a table with `schema`. The result has the form that the optimizer gives the
/// same expression in a query, so the two can be compared.
pub fn plan(formula: &Formula, schema: &Schema) -> Result<Expr> {
    if formula.semantics > SEMANTICS {
        return Err(Error::unsupported(format!(
            "the expression {formula}, which a later release stored,"
        )));
    }
    let expr = written(formula)?;
    let schema = Arc::new(DFSchema::try_from(schema.clone()).map_err(from_datafusion)?);
    let expr = FORMULA_STATE
        .create_logical_expr_from_sql_expr(ast::ExprWithAlias { expr, alias: None }, &schema)
        .map_err(from_datafusion)?;
    if expr.exists(|part| Ok(can_vary(part) || reads_beyond_its_row(part))).unwrap_or(true) {
        return Err(Error::invalid(format!(
            "{formula} is not deterministic: it is volatile or reads other rows, and must depend on its row alone"
        )));
    }
    let planned = optimized(expr, schema.clone()).map_err(from_datafusion)?;
    // A formula from an older version of the semantics keeps its stored type. An arrangement's key
    // has no stored type.
    let is_retyped = formula.semantics < SEMANTICS
        && !formula.data_type.is_null()
        && planned
            .get_type(&schema)
            .is_ok_and(|data_type| !data_type.equals_datatype(&formula.data_type));
    match is_retyped {
        true => {
            optimized(cast(planned, formula.data_type.clone()), schema).map_err(from_datafusion)
        }
        false => Ok(planned),
    }
}

/// Compiles a formula so that its values are converted as an `INSERT` into `column` would convert
/// them.
pub(crate) fn assigned(formula: &Formula, schema: &Schema, column: &Field) -> Result<Compiled> {
    let converted = |value: Expr, schema: &Schema| {
        let value = assign(value, &Arc::new(column.clone()), FORMULA_STATE.config_options());
        compile(&value.map_err(from_datafusion)?, schema)
    };
    // Convert an empty batch first, to fail early if the types are incompatible.
    let given = Schema::new(vec![Field::new("value", formula.data_type.clone(), true)]);
    let no_values = RecordBatch::new_empty(Arc::new(given));
    let trial = converted(col("value"), no_values.schema_ref())?;
    trial.physical.evaluate(&no_values).map_err(from_datafusion)?;
    converted(plan(formula, schema)?, schema)
}

/// Compiles a planned formula.
pub(crate) fn compile(planned: &Expr, schema: &Schema) -> Result<Compiled> {
    Compiled::new(planned, schema, &*FORMULA_STATE).map_err(from_datafusion)
}

fn optimized(expr: Expr, schema: Arc<DFSchema>) -> DataFusionResult<Expr> {
    optimized_in(expr, SimplifyContext::builder().with_schema(schema).build())
}

fn optimized_in(expr: Expr, context: SimplifyContext) -> DataFusionResult<Expr> {
    let rows = LogicalPlan::EmptyRelation(EmptyRelation {
        produce_one_row: false,
        schema: context.schema().clone(),
    });
    let query = LogicalPlan::Projection(Projection::try_new(vec![expr], Arc::new(rows))?);
    let analyzed = FORMULA_STATE.analyzer().execute_and_check(
        query,
        FORMULA_STATE.config_options(),
        |_, _| {},
    )?;
    ExprSimplifier::new(context).simplify(analyzed.expressions().remove(0).unalias_nested().data)
}

/// Replaces column names with `$1`, `$2` and so on, so that a formula survives a column's rename.
struct Numbering<'a> {
    schema: &'a Schema,
    columns: Vec<String>,
}

impl Numbering<'_> {
    fn number(&mut self, ident: &mut Ident) -> ControlFlow<Error> {
        let name = normalized(ident);
        let Some(column) = column_named(self.schema, &name) else {
            let names = self.schema.fields().iter().map(|field| field.name());
            return ControlFlow::Break(Error::not_found(Entity::Column, &name, names));
        };
        let place = self.columns.iter().position(|seen| seen == column).unwrap_or_else(|| {
            self.columns.push(column.clone());
            self.columns.len() - 1
        });
        *ident = Ident::new(format!("${}", place + 1));
        ControlFlow::Continue(())
    }
}

impl VisitorMut for Numbering<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, _query: &mut ast::Query) -> ControlFlow<Error> {
        ControlFlow::Break(Error::invalid("a stored expression cannot have a subquery"))
    }

    fn pre_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<Error> {
        match expr {
            ast::Expr::Identifier(name) => self.number(name),
            ast::Expr::CompoundIdentifier(path) => self.number(&mut path[0]),
            // In `a[1].b`, `b` names a field. Rewrite it as `a[1]['b']` so that it is not mistaken
            // for a column.
            ast::Expr::CompoundFieldAccess { access_chain, .. } => {
                for access in access_chain {
                    if let ast::AccessExpr::Dot(ast::Expr::Identifier(name)) = access {
                        let index = ast::Expr::value(Value::SingleQuotedString(normalized(name)));
                        *access = ast::AccessExpr::Subscript(ast::Subscript::Index { index });
                    }
                }
                ControlFlow::Continue(())
            }
            _ => ControlFlow::Continue(()),
        }
    }

    /// The parser does not escape every quote when it prints a string. So replace each string with
    /// a placeholder that holds its correctly escaped text.
    fn pre_visit_value(
        &mut self,
        ValueWithSpan { value, .. }: &mut ValueWithSpan,
    ) -> ControlFlow<Error> {
        match value {
            Value::Placeholder(name) => {
                return ControlFlow::Break(Error::invalid(format!(
                    "a stored expression cannot have the parameter {name}"
                )));
            }
            Value::SingleQuotedString(text)
            | Value::EscapedStringLiteral(text)
            | Value::DollarQuotedString(ast::DollarQuotedString { value: text, .. }) => {
                *value = Value::Placeholder(format!("'{}'", text.replace('\'', "''")));
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

/// An expression that DataFusion evaluates.
#[derive(Debug)]
pub(crate) struct Compiled {
    text: String,
    columns: Vec<String>,
    data_type: DataType,
    physical: Arc<dyn PhysicalExpr>,
}

impl Compiled {
    pub(crate) fn new(expr: &Expr, schema: &Schema, state: &dyn Session) -> DataFusionResult<Self> {
        let mut columns: Vec<String> =
            expr.column_refs().into_iter().map(|column| column.name.clone()).collect();
        columns.sort();
        columns.dedup();
        let inputs = schema.project(
            &columns.iter().map(|name| schema.index_of(name)).collect::<Result<Vec<usize>, _>>()?,
        )?;
        let physical =
            state.create_physical_expr(expr.clone(), &DFSchema::try_from(inputs.clone())?)?;
        Ok(Self {
            text: expr.human_display().to_string(),
            columns,
            data_type: physical.data_type(&inputs)?,
            physical,
        })
    }
}

impl fmt::Display for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Expression for Compiled {
    fn columns(&self) -> Vec<String> {
        self.columns.clone()
    }

    fn evaluate(&self, input: &RecordBatch) -> Result<ArrayRef, Box<dyn StdError + Send + Sync>> {
        let values =
            self.physical.evaluate(input).and_then(|values| values.into_array(input.num_rows()));
        Ok(values.map_err(from_datafusion)?)
    }
}
