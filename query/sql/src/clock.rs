//! The time that `now()` and its relatives return: the start of the transaction, or of a statement that is in none.

use std::error::Error as StdError;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::SystemTime;

use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::arrow::temporal_conversions::timestamp_us_to_datetime;
use datafusion::execution::SessionState;
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::ast::{Expr, visit_expressions_mut};
use fragmenta::Timestamp;
use fragmenta_filter::{Compiler, Expression, Formula};
use fragmenta_provider::formula::{self, SqlCompiler};

use crate::resolver::Resolver;
use crate::syntax::expression;

pub(crate) fn now() -> Timestamp {
    let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Timestamp::new(elapsed.as_micros() as i64)
}

/// Makes `now()` under `state` return the time of the running statement, which its resolver has.
pub(crate) fn start(state: &mut SessionState) {
    fragmenta_semantics::start_clock(state);
    let time = state.config().get_extension::<Resolver>().and_then(|resolver| resolver.now());
    if let Some(time) = time.and_then(|time| timestamp_us_to_datetime(time.get())) {
        state.execution_props_mut().query_execution_start_time = Some(time.and_utc());
    }
}

/// Returns the state of `context`, with its clock [started](start).
pub(crate) fn state_of(context: &SessionContext) -> SessionState {
    let mut state = context.state();
    start(&mut state);
    state
}

/// Like [`SqlCompiler`], but `now()` in a column's default returns this time.
#[derive(Debug)]
pub(crate) struct CompilerAt(pub(crate) Timestamp);

type Compiled = Result<Arc<dyn Expression>, Box<dyn StdError + Send + Sync>>;

impl CompilerAt {
    /// Returns the constant that replaces `call`, if it reads the clock.
    fn constant_for(&self, call: &Expr) -> Option<Expr> {
        let Expr::Function(call) = call else { return None };
        let now = format!("arrow_cast({}, 'Timestamp(ns, \"UTC\")')", self.0.get() * 1000);
        let constant = match call.to_string().to_lowercase().trim_end_matches("()") {
            "now" | "current_timestamp" => now,
            "today" | "current_date" => format!("CAST({now} AS DATE)"),
            "current_time" => format!("CAST({now} AS TIME)"),
            _ => return None,
        };
        Some(expression(&constant, &[]))
    }
}

impl Compiler for CompilerAt {
    fn compile(&self, formula: &Formula, schema: &Schema) -> Compiled {
        SqlCompiler.compile(formula, schema)
    }

    fn compile_for_column(&self, formula: &Formula, schema: &Schema, column: &Field) -> Compiled {
        SqlCompiler.compile_for_column(formula, schema, column)
    }

    fn compile_default(&self, default: &Formula, column: &Field) -> Compiled {
        let (mut written, mut default) = (formula::written(default)?, default.clone());
        let mut reads_clock = false;
        let _ = visit_expressions_mut(&mut written, |part| {
            if let Some(constant) = self.constant_for(part) {
                (*part, reads_clock) = (constant, true);
            }
            ControlFlow::<()>::Continue(())
        });
        if reads_clock {
            default.text = formula::store_default(written)?;
        }
        SqlCompiler.compile_default(&default, column)
    }
}
