//! Column defaults. Unlike other formulas, they read no column, and may call `now()` or a volatile
//! function.

use std::error::Error as StdError;
use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::arrow::temporal_conversions::timestamp_us_to_datetime;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::sql::sqlparser::ast::{self};
use fragmenta::{Entity, Error, Result, Timestamp};
use fragmenta_filter::{Compiler, Expression, Formula};
use fragmenta_semantics::assign;
use fragmenta_semantics::walk::walk_mut;

use super::{Numbering, SqlCompiler, compile, optimized_in, reads_beyond_its_row, written};
use crate::errors::from_datafusion;
use crate::settings::FORMULA_STATE;

/// Converts a column's default, as a user wrote it, to the text that the table stores.
pub fn store_default(mut written: ast::Expr) -> Result<String> {
    let mut numbering = Numbering { schema: &Schema::empty(), columns: Vec::new() };
    match walk_mut(&mut written, &mut numbering).break_value() {
        None => Ok(written.to_string()),
        Some(Error::NotFound { entity: Entity::Column, name, .. }) => Err(Error::invalid(format!(
            "a default cannot read the column '{name}'; put text in single quotes"
        ))),
        Some(error) => Err(error),
    }
}

/// Like [`SqlCompiler`], but `now()` in a column's default returns this time.
#[derive(Debug)]
pub struct CompilerAt(pub Timestamp);

impl CompilerAt {
    /// Plans a default, with its values converted as an `INSERT` into `column` would convert them.
    /// `now()` becomes a constant, and a volatile function stays to be called for each row.
    fn plan(&self, formula: &Formula, column: &Field) -> Result<Expr> {
        let expr = ast::ExprWithAlias { expr: written(formula)?, alias: None };
        let expr = FORMULA_STATE
            .create_logical_expr_from_sql_expr(expr, &DFSchema::empty())
            .map_err(from_datafusion)?;
        if expr.exists(|part| Ok(reads_beyond_its_row(part))).unwrap_or(true) {
            return Err(Error::invalid(format!("{formula} does not give one value for each row")));
        }
        let context = SimplifyContext::builder()
            .with_config_options(FORMULA_STATE.config_options().clone())
            .with_query_execution_start_time(
                timestamp_us_to_datetime(self.0.get()).map(|time| time.and_utc()),
            )
            .build();
        assign(expr, &Arc::new(column.clone()), FORMULA_STATE.config_options())
            .and_then(|value| optimized_in(value, context))
            .map_err(from_datafusion)
    }
}

impl Compiler for CompilerAt {
    fn compile(
        &self,
        formula: &Formula,
        schema: &Schema,
    ) -> Result<Arc<dyn Expression>, Box<dyn StdError + Send + Sync>> {
        SqlCompiler.compile(formula, schema)
    }

    fn compile_for_column(
        &self,
        formula: &Formula,
        schema: &Schema,
        column: &Field,
    ) -> Result<Arc<dyn Expression>, Box<dyn StdError + Send + Sync>> {
        SqlCompiler.compile_for_column(formula, schema, column)
    }

    fn compile_default(
        &self,
        formula: &Formula,
        column: &Field,
    ) -> Result<Arc<dyn Expression>, Box<dyn StdError + Send + Sync>> {
        Ok(Arc::new(compile(&self.plan(formula, column)?, &Schema::empty())?))
    }
}
