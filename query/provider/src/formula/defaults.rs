//! Column defaults. Unlike other formulas, they read no column, and may call `now()` or a volatile
//! function.

use std::error::Error as StdError;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::sql::sqlparser::ast::{self, VisitMut};
use fragmenta::{Entity, Error, Result};
use fragmenta_filter::{Compiler, Expression, Formula};
use fragmenta_semantics::{assign, start_clock};

use super::{
    Numbering, SqlCompiler, can_vary, compile, optimized_in, reads_beyond_its_row, written,
};
use crate::errors::from_datafusion;
use crate::settings::FORMULA_STATE;

/// Converts a column's default, as a user wrote it, to the text that the table stores.
pub fn store_default(mut written: ast::Expr) -> Result<String> {
    let mut numbering = Numbering { schema: &Schema::empty(), columns: Vec::new() };
    match written.visit(&mut numbering).break_value() {
        None => Ok(written.to_string()),
        Some(Error::NotFound { entity: Entity::Column, name, .. }) => Err(Error::invalid(format!(
            "a default cannot read the column '{name}'; put text in single quotes"
        ))),
        Some(error) => Err(error),
    }
}

/// Like [`SqlCompiler`], for one statement: `now()` is the same in every default that it compiles.
#[derive(Debug, Default)]
pub struct StatementCompiler {
    /// Holds the value of `now()`, which is fixed when the first default needs it.
    clock: OnceLock<SimplifyContext>,
}

impl StatementCompiler {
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
        let context = match expr.exists(|part| Ok(can_vary(part))).unwrap_or(true) {
            true => self.clock.get_or_init(context_with_current_time).clone(),
            false => SimplifyContext::builder().build(),
        };
        assign(expr, &Arc::new(column.clone()), FORMULA_STATE.config_options())
            .and_then(|value| optimized_in(value, context))
            .map_err(from_datafusion)
    }
}

fn context_with_current_time() -> SimplifyContext {
    let mut state = FORMULA_STATE.clone();
    start_clock(&mut state);
    SimplifyContext::builder()
        .with_config_options(state.config_options().clone())
        .with_query_execution_start_time(state.execution_props().query_execution_start_time)
        .build()
}

impl Compiler for StatementCompiler {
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
