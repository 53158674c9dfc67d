//! Converts filter text and column names from clients into the engine's predicates and operands.

use std::borrow::Cow;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::catalog::default_table_source::provider_as_source;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, DataFusionError, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{
    BinaryExpr, Expr, LogicalPlan, LogicalPlanBuilder, Operator, Volatility,
};
use datafusion::optimizer::OptimizerRule;
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;
use datafusion::sql::sqlparser::ast::{self, ExprWithAlias};
use fragmenta::{Error, Monitor, Operand, Predicate, Result, Snapshot, col};
use fragmenta_provider::bridge::abandonable;
use fragmenta_provider::parsing::{column_named, parse_expression};
use fragmenta_provider::{Provider, depends_on_the_row_alone, from_datafusion};

use crate::state::DEFAULT_STATE;

/// A filter up to this length is planned in milliseconds, so it needs no thread of its own to be cancellable.
const SHORT_FILTER_BYTES: usize = 2_000;

/// Parses the condition of a `WHERE` clause into a predicate for scans of `snapshot`. Subqueries are not allowed. It
/// needs no Tokio runtime.
///
/// If the monitor of the snapshot's database is cancelled while a long filter is being planned, the call returns at
/// once.
pub fn predicate(snapshot: &Snapshot, filter: &str) -> Result<Predicate> {
    cancellable_predicate(snapshot, filter, snapshot.table().database().monitor())
}

/// Like [`predicate`], but cancelled by `monitor` instead of the database's monitor.
pub fn cancellable_predicate(
    snapshot: &Snapshot,
    filter: &str,
    monitor: &Monitor,
) -> Result<Predicate> {
    if filter.len() <= SHORT_FILTER_BYTES {
        return plan_predicate(snapshot, filter);
    }
    let snapshot = snapshot.clone();
    let filter = filter.to_owned();
    abandonable(monitor, move || plan_predicate(&snapshot, &filter))
}

fn plan_predicate(snapshot: &Snapshot, filter: &str) -> Result<Predicate> {
    let mut state = Cow::Borrowed(&*DEFAULT_STATE);
    let condition = planned(&DEFAULT_STATE, snapshot, filter)?;
    // Copying the state costs as much as an index lookup, so the clock is set only if a function might read it.
    let varies = |part: &Expr| {
        Ok(
            matches!(part, Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable),
        )
    };
    if condition.exists(varies).unwrap_or(true) {
        fragmenta_semantics::start_clock(state.to_mut());
    }
    lowered(&state, snapshot, condition, filter)
}

pub(crate) fn predicate_in(
    state: &SessionState,
    snapshot: &Snapshot,
    filter: &str,
) -> Result<Predicate> {
    lowered(state, snapshot, planned(state, snapshot, filter)?, filter)
}

fn planned(state: &SessionState, snapshot: &Snapshot, filter: &str) -> Result<Expr> {
    let written = ExprWithAlias { expr: parse_expression(filter)?, alias: None };
    if has_subquery(&written.expr) {
        return Err(Error::unsupported(format!("a subquery in a filter, as in {filter},")));
    }
    DFSchema::try_from_qualified_schema(
        snapshot.table().name().table(),
        snapshot.schema_with_hidden(),
    )
    .and_then(|columns| state.create_logical_expr_from_sql_expr(written, &columns))
    .map_err(from_datafusion)
}

fn has_subquery(condition: &ast::Expr) -> bool {
    let look = |part: &ast::Expr| match part {
        ast::Expr::Subquery(_) | ast::Expr::InSubquery { .. } | ast::Expr::Exists { .. } => {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    };
    ast::visit_expressions(condition, look).is_break()
}

pub(crate) fn lowered(
    state: &SessionState,
    snapshot: &Snapshot,
    condition: Expr,
    filter: &str,
) -> Result<Predicate> {
    let provider = Provider::new(snapshot.clone()).with_hidden();
    let condition = match is_plain(&condition, snapshot.schema_with_hidden()) {
        true => Ok(Some(condition)),
        false => simplified(condition, &provider, snapshot, state),
    };
    match condition.map_err(from_datafusion)?.filter(depends_on_the_row_alone) {
        Some(Expr::Literal(ScalarValue::Boolean(Some(true)), _)) => Ok(Predicate::all([])),
        Some(Expr::Literal(..)) => Ok(Predicate::any([])),
        Some(condition) => provider.predicate(state, &[condition]).map_err(from_datafusion),
        None => Err(Error::invalid(format!(
            "a filter must depend on its row alone, which {filter} does not"
        ))),
    }
}

/// Whether `condition` compares a column with a literal of exactly the column's type, and so needs no coercion.
fn is_plain(condition: &Expr, columns: &Schema) -> bool {
    use Operator::*;
    let Expr::BinaryExpr(BinaryExpr { left, op: Eq | NotEq | Lt | LtEq | Gt | GtEq, right }) =
        condition
    else {
        return false;
    };
    let column = left.try_as_col().and_then(|column| columns.field_with_name(&column.name).ok());
    column
        .zip(right.as_literal())
        .is_some_and(|(column, value)| *column.data_type() == value.data_type())
}

/// Coerces and simplifies `condition`. The optimizer's other rules do not change a condition, and running them would
/// take longer than an index lookup.
fn simplified(
    condition: Expr,
    provider: &Provider,
    snapshot: &Snapshot,
    state: &SessionState,
) -> Result<Option<Expr>, DataFusionError> {
    let source = provider_as_source(Arc::new(provider.clone()));
    let rows = LogicalPlanBuilder::scan(snapshot.table().name().table(), source, None)?;
    let plan = rows.filter(condition)?.build()?;
    let plan = state.analyzer().execute_and_check(plan, state.config_options(), |_, _| {})?;
    Ok(match SimplifyExpressions::new().rewrite(plan, state)?.data {
        LogicalPlan::Filter(filter) => Some(filter.predicate),
        _ => None,
    })
}

/// Returns the column of `snapshot` with this name, ignoring case, or else the nested field with this dotted path.
pub fn operand(snapshot: &Snapshot, name: &str) -> Operand {
    let find = |name: &str| column_named(snapshot.schema(), name).map(col);
    let nested = || {
        name.split_once('.')
            .and_then(|(parent, path)| Some(path.split('.').fold(find(parent)?, Operand::field)))
    };
    find(name).or_else(nested).unwrap_or_else(|| col(name))
}
