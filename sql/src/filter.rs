//! From the text of a condition, or of a name, to what the engine takes.

use std::sync::Arc;

use datafusion::catalog::default_table_source::provider_as_source;
use datafusion::common::ScalarValue;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Filter, LogicalPlan, LogicalPlanBuilder};
use datafusion::optimizer::OptimizerRule;
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;
use datafusion::sql::sqlparser::ast::ExprWithAlias;
use fragmenta::{Error, Operand, Predicate, Result, Snapshot, col};

use crate::bridge::from_datafusion;
use crate::formula::STATE;
use crate::provider::{Provider, depends_on_the_row_alone};
use crate::syntax::{column_named, parse_expression};

/// A `WHERE` clause without a subquery, as a scan of `snapshot` takes it. It needs no Tokio runtime.
pub fn predicate(snapshot: &Snapshot, filter: &str) -> Result<Predicate> {
    let mut state = STATE.clone();
    state.mark_start_execution();
    predicate_in(&state, snapshot, filter)
}

pub(crate) fn predicate_in(
    state: &SessionState,
    snapshot: &Snapshot,
    filter: &str,
) -> Result<Predicate> {
    let (provider, expr) =
        (Provider::new(snapshot.clone()).with_hidden(), parse_expression(filter)?);
    // Of the optimizer's rules, only one changes a condition. The others would take longer than a lookup does.
    let simplified = || {
        let rows = LogicalPlanBuilder::scan(
            snapshot.table().name().table(),
            provider_as_source(Arc::new(provider.clone())),
            None,
        )?;
        let condition = state.create_logical_expr_from_sql_expr(
            ExprWithAlias { expr, alias: None },
            rows.schema(),
        )?;
        let plan = rows.filter(condition)?.build()?;
        let plan = state.analyzer().execute_and_check(plan, state.config_options(), |_, _| {})?;
        SimplifyExpressions::new().rewrite(plan, state)
    };
    match simplified().map_err(from_datafusion)?.data {
        LogicalPlan::Filter(Filter { predicate, .. }) if depends_on_the_row_alone(&predicate) => {
            match predicate.as_literal() {
                Some(ScalarValue::Boolean(Some(true))) => Ok(Predicate::all([])),
                Some(_) => Ok(Predicate::any([])),
                None => provider.predicate(state, &[predicate]).map_err(from_datafusion),
            }
        }
        _ => Err(Error::invalid(format!(
            "a filter must depend on its row alone, which {filter} does not"
        ))),
    }
}

/// The column of `snapshot` with this name, in any case, or else the field with this path.
pub fn operand(snapshot: &Snapshot, name: &str) -> Operand {
    let find = |name: &str| column_named(snapshot.schema(), name).map(col);
    let nested = || {
        name.split_once('.')
            .and_then(|(parent, path)| Some(path.split('.').fold(find(parent)?, Operand::field)))
    };
    find(name).or_else(nested).unwrap_or_else(|| col(name))
}
