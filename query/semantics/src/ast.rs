//! Builds and inspects nodes of the parser's syntax tree.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;
use std::sync::LazyLock;

use datafusion::execution::SessionStateDefaults;
use datafusion::sql::sqlparser::ast::*;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use crate::walk::visit_relations;

/// Returns the name that an identifier refers to. It is in lower case unless the identifier is
/// quoted.
pub fn normalized(ident: &Ident) -> String {
    if ident.quote_style.is_some() { ident.value.clone() } else { ident.value.to_lowercase() }
}

/// Returns the normalized name, or `None` if `name` is qualified.
pub(crate) fn bare_name(name: &ObjectName) -> Option<String> {
    if let [ObjectNamePart::Identifier(only)] = &name.0[..] { Some(normalized(only)) } else { None }
}

/// Returns the normalized name of the function that `call` calls, without its qualifier.
pub(crate) fn function_name(call: &Function) -> String {
    call.name.0.last().and_then(ObjectNamePart::as_ident).map(normalized).unwrap_or_default()
}

/// Returns whether an aggregate function has this name.
pub(crate) fn is_aggregate(name: &str) -> bool {
    static NAMES: LazyLock<HashSet<String>> = LazyLock::new(|| {
        let functions = SessionStateDefaults::default_aggregate_functions().into_iter();
        functions.flat_map(|f| [&[f.name().to_owned()], f.aliases()].concat()).collect()
    });
    NAMES.contains(name)
}

/// Returns the expression of a select item, or `None` for a wildcard.
pub(crate) fn value_of(item: &SelectItem) -> Option<&Expr> {
    match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
        _ => None,
    }
}

/// Counts the references in `tree` to each unqualified relation name.
pub(crate) fn relation_uses(tree: &impl Visit) -> HashMap<String, usize> {
    let mut uses = HashMap::new();
    let _ = visit_relations(tree, |name| {
        bare_name(name).into_iter().for_each(|name| *uses.entry(name).or_default() += 1);
        ControlFlow::<()>::Continue(())
    });
    uses
}

/// Returns a quoted identifier, which refers to exactly `name`.
pub fn ident(name: &str) -> Ident {
    Ident::with_quote('"', name)
}

/// Builds a call of the function `name`.
pub fn call(name: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    let args = arguments
        .into_iter()
        .map(|value| FunctionArg::Unnamed(FunctionArgExpr::Expr(value)))
        .collect();
    Expr::Function(Function {
        name: ObjectName::from(vec![Ident::new(name)]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        within_group: Vec::new(),
        filter: None,
        null_treatment: None,
        over: None,
    })
}

/// Builds an integer literal.
pub(crate) fn number(value: usize) -> Expr {
    Expr::value(Value::Number(value.to_string(), false))
}

/// Moves an expression out of its tree, and leaves NULL in its place.
pub(crate) fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}

/// Moves a query's body out of its tree, and leaves an empty `VALUES` in its place.
pub(crate) fn take_body(body: &mut SetExpr) -> SetExpr {
    let empty = Values { explicit_row: false, value_keyword: false, rows: Vec::new() };
    std::mem::replace(body, SetExpr::Values(empty))
}

/// Builds `SELECT * FROM relation`.
pub(crate) fn select_all(relation: TableFactor) -> Query {
    let parsed = Parser::new(&GenericDialect)
        .try_with_sql("SELECT *")
        .and_then(|mut parser| parser.parse_query());
    let mut query = *parsed.expect("this query parses");
    if let SetExpr::Select(select) = &mut *query.body {
        select.from = vec![TableWithJoins { relation, joins: Vec::new() }];
    }
    query
}

/// Builds a query that has `body` and no other clause.
pub(crate) fn query_of(body: SetExpr) -> Query {
    Query {
        with: None,
        body: Box::new(body),
        order_by: None,
        limit_clause: None,
        fetch: None,
        locks: Vec::new(),
        for_clause: None,
        settings: None,
        format_clause: None,
        pipe_operators: Vec::new(),
    }
}

/// Joins `parts` with `op` as a balanced tree, so that a long list does not become a deep tree.
/// `parts` must not be empty.
pub(crate) fn chain(mut parts: Vec<Expr>, op: &BinaryOperator) -> Expr {
    if parts.len() == 1 {
        return parts.remove(0);
    }
    let later = parts.split_off(parts.len() / 2);
    binary(chain(parts, op), op, chain(later, op))
}

pub(crate) fn binary(left: Expr, op: &BinaryOperator, right: Expr) -> Expr {
    nested(Expr::BinaryOp { left: Box::new(left), op: op.clone(), right: Box::new(right) })
}

pub(crate) fn nested(expr: Expr) -> Expr {
    Expr::Nested(Box::new(expr))
}
