//! Builds syntax trees from templates and parts of a user's statement. Joining them as text would be unsafe, because
//! printing a tree and parsing it again can change the quotes in a string.

use std::ops::ControlFlow;

use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::{
    ExceptSelectItem, Expr, Ident, Insert, ObjectName, Query, SelectItem, SetExpr, Statement,
    TableAlias, TableFactor, TableObject, TableWithJoins, Value, WildcardAdditionalOptions,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use fragmenta::TableName;
use fragmenta_semantics::syntax::ident;
use fragmenta_semantics::walk::visit_expressions_mut;

const OURS: &str = "our own SQL parses";

/// Whether `value` is the keyword `DEFAULT`, which the parser takes for a name.
pub(crate) fn is_default(value: &Expr) -> bool {
    matches!(value, Expr::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default"))
}

/// Parses `template`, and substitutes `parts` for `$0`, `$1` and so on.
pub(crate) fn expression(template: &str, parts: &[&Expr]) -> Expr {
    let mut whole = Parser::new(&GenericDialect)
        .try_with_sql(template)
        .and_then(|mut parser| parser.parse_expr())
        .expect(OURS);
    let _ = visit_expressions_mut(&mut whole, |expr| {
        if let Expr::Value(value) = expr
            && let Value::Placeholder(name) = &value.value
        {
            *expr = parts[name[1..].parse::<usize>().expect(OURS)].clone();
        }
        ControlFlow::<()>::Continue(())
    });
    whole
}

pub(crate) fn statement(template: &str) -> Statement {
    Parser::parse_sql(&GenericDialect, template).expect(OURS).remove(0)
}

/// Builds a reference to `table` for a `FROM` clause.
pub(crate) fn relation(table: &TableName) -> TableWithJoins {
    let mut parser = Parser::new(&GenericDialect).try_with_sql("t").expect(OURS);
    let mut relation = parser.parse_table_and_joins().expect(OURS);
    if let TableFactor::Table { name, .. } = &mut relation.relation {
        *name = ObjectName::from(vec![ident(table.namespace()), ident(table.table())]);
    }
    relation
}

/// Builds `AS name`.
pub(crate) fn table_alias(name: Ident) -> TableAlias {
    TableAlias { explicit: true, name, columns: Vec::new(), at: None }
}

/// Builds a reference to the table of `insert`, with its alias, for a `FROM` clause.
pub(crate) fn insert_target(insert: &Insert) -> Option<TableFactor> {
    let TableObject::TableName(written) = &insert.table else { return None };
    let mut target = relation(&TableName::new("", "")).relation;
    if let TableFactor::Table { name, alias, .. } = &mut target {
        name.clone_from(written);
        *alias = insert.table_alias.as_ref().map(|given| table_alias(given.alias.clone()));
    }
    Some(target)
}

/// Adds `columns` to the `EXCEPT` clause of a wildcard.
pub(crate) fn except(
    options: &mut WildcardAdditionalOptions,
    columns: impl IntoIterator<Item = Ident>,
) {
    for column in columns {
        match &mut options.opt_except {
            Some(except) => except.additional_elements.push(column),
            none => {
                *none = Some(ExceptSelectItem {
                    first_element: column,
                    additional_elements: Vec::new(),
                })
            }
        }
    }
}

/// Builds `SELECT values FROM tables WHERE filter`, with the values named `$0`, `$1` and so on. With no values, it
/// selects `*`.
pub(crate) fn select(
    values: Vec<Expr>,
    tables: Vec<TableWithJoins>,
    filter: Option<Expr>,
) -> DataFusionStatement {
    let item = |(position, expr): (usize, Expr)| SelectItem::ExprWithAlias {
        expr,
        alias: ident(&format!("${position}")),
    };
    select_items(values.into_iter().enumerate().map(item).collect(), tables, filter)
}

/// Like [`select`], with a whole select list.
pub(crate) fn select_items(
    items: Vec<SelectItem>,
    tables: Vec<TableWithJoins>,
    filter: Option<Expr>,
) -> DataFusionStatement {
    let query = Box::new(query_of(items, tables, filter));
    DataFusionStatement::Statement(Box::new(Statement::Query(query)))
}

pub(super) fn query_of(
    items: Vec<SelectItem>,
    tables: Vec<TableWithJoins>,
    filter: Option<Expr>,
) -> Query {
    let mut parser = Parser::new(&GenericDialect).try_with_sql("SELECT * FROM t").expect(OURS);
    let mut query = *parser.parse_query().expect(OURS);
    if let SetExpr::Select(select) = query.body.as_mut() {
        if !items.is_empty() {
            select.projection = items;
        }
        (select.from, select.selection) = (tables, filter);
    }
    query
}
