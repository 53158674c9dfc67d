//! Converts filter text and column names from clients into the engine's predicates and operands.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::catalog::default_table_source::provider_as_source;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, DataFusionError, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, Volatility,
};
use datafusion::optimizer::OptimizerRule;
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;
use datafusion::sql::sqlparser::ast::{self, ExprWithAlias};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use fragmenta::{Error, Monitor, Operand, Predicate, Result, Snapshot, col};
use fragmenta_provider::bridge::abandonable;
use fragmenta_provider::parsing::{check_length, check_tokens, column_named, expect_end};
use fragmenta_provider::{Provider, depends_on_the_row_alone, from_datafusion, from_parser};
use fragmenta_semantics::walk::{has_expression, walk_mut};
use fragmenta_semantics::{bound_statement, syntax};

use crate::depth::may_nest_deeply;
use crate::parameters::{Parameters, Substitution, Values, written_text};
use crate::runtime::on_new_thread;
use crate::state::DEFAULT_STATE;
use crate::syntax::{placeholders, with_typed_numbers};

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
    predicate_with(snapshot, filter, &Parameters::default(), monitor)
}

/// Like [`cancellable_predicate`], with values for the placeholders in `filter`.
pub fn predicate_with(
    snapshot: &Snapshot,
    filter: &str,
    parameters: &Parameters,
    monitor: &Monitor,
) -> Result<Predicate> {
    if filter.len() + parameters.data_bytes() <= SHORT_FILTER_BYTES {
        return plan_predicate(snapshot, filter, parameters);
    }
    let (snapshot, filter, parameters) = (snapshot.clone(), filter.to_owned(), parameters.clone());
    abandonable(monitor, move || plan_predicate(&snapshot, &filter, &parameters))
}

fn plan_predicate(snapshot: &Snapshot, filter: &str, parameters: &Parameters) -> Result<Predicate> {
    let tokens = tokenize(filter)?;
    let is_deep = may_nest_deeply(&tokens);
    let plan = || {
        let (written, values) = parse(tokens, parameters)?;
        plan_with_defaults(snapshot, written, values, filter)
    };
    if is_deep { on_new_thread(plan) } else { plan() }
}

/// Plans a parsed filter under the default settings. `filter` is its text, for error messages.
fn plan_with_defaults(
    snapshot: &Snapshot,
    written: ast::Expr,
    values: Values,
    filter: &str,
) -> Result<Predicate> {
    let mut state = Cow::Borrowed(&*DEFAULT_STATE);
    if !values.is_empty() {
        values.register(state.to_mut())?;
    }
    let condition = planned(&state, snapshot, written)?;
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

/// Plans the `filter` argument of a search function. It is a condition, or the text of one in a string literal.
pub(crate) fn search_filter(
    state: &SessionState,
    snapshot: &Snapshot,
    argument: &ast::Expr,
) -> Result<Predicate> {
    if let Some(text) = written_text(argument) {
        let (written, _) = parse(tokenize(&text)?, &Parameters::default())?;
        return lowered(state, snapshot, planned(state, snapshot, written)?, &text);
    }
    let condition = planned(state, snapshot, argument.clone())?;
    if condition.get_type(&columns_of(snapshot)?).map_err(from_datafusion)? != DataType::Boolean {
        return Err(Error::invalid(
            "the filter of a search must be a condition, as in filter => year > $1; a parameter or computed text is never read as SQL",
        ));
    }
    lowered(state, snapshot, condition, &argument.to_string())
}

fn tokenize(filter: &str) -> Result<Vec<TokenWithSpan>> {
    check_length(filter)?;
    let tokens = Tokenizer::new(&GenericDialect, filter).tokenize_with_location();
    let tokens = tokens.map_err(|error| from_parser(error.into()))?;
    check_tokens(&tokens)?;
    crate::syntax::refuse_caret(&tokens).map(|()| tokens)
}

/// Parses a filter and binds its parameters. Also returns the values that are needed to plan it.
fn parse(mut tokens: Vec<TokenWithSpan>, parameters: &Parameters) -> Result<(ast::Expr, Values)> {
    let given = parameters.values_for(&placeholders(&tokens), 0)?;
    let mut substitution = Substitution::default();
    let open = tokens.iter_mut().filter(|token| matches!(token.token, Token::Placeholder(_)));
    for (position, (token, value)) in open.zip(given).enumerate() {
        substitution.expect(&mut token.token, position, value);
    }
    let mut parser =
        Parser::new(&GenericDialect).with_tokens_with_locations(with_typed_numbers(tokens));
    let mut written = parser.parse_expr().map_err(from_parser)?;
    expect_end(&parser)?;
    walk_mut(&mut written, &mut substitution).break_value().map_or(Ok(()), Err)?;
    bound_statement(&mut written).map_err(Error::invalid)?;
    syntax::normalize(&mut written).map_err(Error::unsupported)?;
    Ok((written, substitution.finish()?))
}

fn planned(state: &SessionState, snapshot: &Snapshot, written: ast::Expr) -> Result<Expr> {
    if has_subquery(&written) {
        return Err(Error::unsupported(format!("a subquery in a filter, as in {written},")));
    }
    let written = ExprWithAlias { expr: written, alias: None };
    state
        .create_logical_expr_from_sql_expr(written, &columns_of(snapshot)?)
        .map_err(from_datafusion)
}

fn columns_of(snapshot: &Snapshot) -> Result<DFSchema> {
    let table = snapshot.table().name().table();
    DFSchema::try_from_qualified_schema(table, snapshot.schema_with_hidden())
        .map_err(from_datafusion)
}

fn has_subquery(condition: &ast::Expr) -> bool {
    use ast::Expr::{Exists, InSubquery, Subquery};
    has_expression(condition, |part| {
        matches!(part, Subquery(_) | InSubquery { .. } | Exists { .. })
    })
}

/// Converts a planned `condition` to a predicate. `filter` is its text, for error messages.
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
