//! Translates the syntax of catalog queries that only PostgreSQL has.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::*;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use fragmenta::Error;
use fragmenta_semantics::walk::{visit_expressions, visit_expressions_mut, walk_mut};

use super::functions::{self, REGCLASS};
use super::{CatalogUse, NAMESPACE, STANDARD_NAMESPACE, standard, tables};
use crate::names;

const AGGREGATES: [&str; 7] =
    ["array_agg", "bool_and", "bool_or", "count", "max", "min", "string_agg"];

pub(crate) fn rewrite(statement: &mut Statement) -> fragmenta::Result<()> {
    // A stored definition is planned without the catalog.
    let is_stored = matches!(statement, Statement::CreateTable(table) if table.query.is_none());
    if is_stored {
        Ok(())
    } else {
        walk_mut(statement, &mut Translate)
            .break_value()
            .map_or_else(|| names::add_aliases(statement), Err)
    }
}

/// Parses `template`, and substitutes `parts` for `?0`, `?1` and so on.
fn expression(template: &str, parts: &[&Expr]) -> Expr {
    let parser = Parser::new(&GenericDialect).try_with_sql(template);
    let mut whole = parser.and_then(|mut parser| parser.parse_expr()).expect("our own SQL parses");
    let _ = visit_expressions_mut(&mut whole, |expr| {
        if let Expr::Value(ValueWithSpan { value: Value::Placeholder(name), .. }) = expr
            && let Some(part) = name[1..].parse().ok().and_then(|number: usize| parts.get(number))
        {
            *expr = (*part).clone();
        }
        ControlFlow::<()>::Continue(())
    });
    whole
}

/// Returns the parts of a name in lower case, without `pg_catalog` in front.
fn parts(name: &ObjectName) -> Vec<String> {
    let mut parts = Vec::from_iter(
        name.0.iter().filter_map(|part| Some(part.as_ident()?.value.to_lowercase())),
    );
    if parts.len() > 1 && parts[0] == NAMESPACE {
        parts.remove(0);
    }
    parts
}

fn arguments(call: &Function) -> Vec<&Expr> {
    let FunctionArguments::List(list) = &call.args else { return Vec::new() };
    let plain = |argument| {
        if let &FunctionArg::Unnamed(FunctionArgExpr::Expr(ref value)) = argument {
            Some(value)
        } else {
            None
        }
    };
    list.args.iter().filter_map(plain).collect()
}

/// Returns the name of the type that `expr` casts to and what it casts, if that type is one of PostgreSQL's own.
fn custom_cast(expr: &Expr) -> Option<(String, &Expr)> {
    match expr {
        Expr::Cast { expr, data_type: DataType::Regclass, .. } => {
            Some(("regclass".to_owned(), expr))
        }
        Expr::Cast { expr, data_type: DataType::Custom(name, _), .. } => {
            Some((parts(name).join("."), expr))
        }
        Expr::Nested(inner) => custom_cast(inner),
        _ => None,
    }
}

/// A `regclass` or a `regtype` is an oid, but shows as a name. Returns that name, if `expr` is one.
fn displayed(expr: &Expr) -> Option<Expr> {
    match custom_cast(expr)? {
        (kind, value) if kind == "regclass" => {
            Some(expression(&format!("pg_relation_name({REGCLASS}(?0))"), &[value]))
        }
        (kind, value) if kind == "regtype" => Some(expression("format_type(?0)", &[value])),
        _ => None,
    }
}

/// Returns the name that PostgreSQL gives a column without an alias.
fn column_name(expr: &Expr) -> Option<Ident> {
    match expr {
        Expr::Identifier(name) => Some(name.clone()),
        Expr::CompoundIdentifier(parts) => parts.last().cloned(),
        Expr::Function(call) => call.name.0.last()?.as_ident().cloned(),
        Expr::Cast { expr, .. } | Expr::Nested(expr) | Expr::Collate { expr, .. } => {
            column_name(expr)
        }
        _ => None,
    }
}

/// Returns whether `select` can have no row, because it needs one from a table that is always empty.
fn is_empty(select: &Select) -> bool {
    let is_empty_table = |factor: &TableFactor| match factor {
        TableFactor::Table { name, args: None, .. } => {
            matches!(&parts(name)[..], [name] if tables::is_empty(name))
        }
        _ => false,
    };
    let needs_a_row = |from: &TableWithJoins| {
        use JoinOperator::*;
        let is_inner = |join: &&datafusion::sql::sqlparser::ast::Join| {
            matches!(join.join_operator, Join(_) | Inner(_) | CrossJoin(_))
        };
        from.joins
            .iter()
            .all(|join| is_inner(&join) || matches!(join.join_operator, Left(_) | LeftOuter(_)))
            && (is_empty_table(&from.relation)
                || from.joins.iter().filter(is_inner).any(|join| is_empty_table(&join.relation)))
    };
    let is_aggregate = |expr: &Expr| match expr {
        Expr::Function(call) if AGGREGATES.contains(&parts(&call.name).join(".").as_str()) => {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    };
    // An aggregate without groups has one row whatever its input. A subquery's own aggregates do not count.
    let is_aggregated = |item: &SelectItem| match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
            visit_expressions(expr, |part| {
                if matches!(part, Expr::Subquery(_)) {
                    ControlFlow::Break(false)
                } else {
                    is_aggregate(part).map_break(|()| true)
                }
            }) == ControlFlow::Break(true)
        }
        _ => true,
    };
    select.from.iter().any(needs_a_row) && !select.projection.iter().any(is_aggregated)
}

/// Returns whether `select` reads `unnest(reloptions)`, as psql's `\d+` does. No relation has such options.
fn reads_options(select: &Select) -> bool {
    matches!(&select.from[..], [from] if from.relation.to_string().contains(".reloptions)"))
}

struct Translate;

impl VisitorMut for Translate {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        if query.body.as_select().is_some_and(is_empty) {
            query.order_by = None;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        let is_empty = is_empty(select);
        for item in &mut select.projection {
            let (expr, alias) = match &*item {
                SelectItem::UnnamedExpr(expr) => (expr, column_name(expr)),
                SelectItem::ExprWithAlias { expr, alias } => (expr, Some(alias.clone())),
                _ => continue,
            };
            let expr = if is_empty {
                Expr::value(Value::Null)
            } else {
                displayed(expr).unwrap_or_else(|| expr.clone())
            };
            let is_plain_column = matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
                && matches!(item, SelectItem::UnnamedExpr(_));
            *item = match alias.filter(|_| !is_plain_column) {
                Some(alias) => SelectItem::ExprWithAlias { expr, alias },
                None => SelectItem::UnnamedExpr(expr),
            };
        }
        if is_empty {
            (select.from, select.selection) =
                (Vec::new(), Some(Expr::value(Value::Boolean(false))));
            (select.group_by, select.having) =
                (GroupByExpr::Expressions(Vec::new(), Vec::new()), None);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        let TableFactor::Table { name, alias, args, .. } = factor else {
            return ControlFlow::Continue(());
        };
        let table = match &parts(name)[..] {
            [function] if args.is_some() => {
                *name = Ident::new(function).into();
                return ControlFlow::Continue(());
            }
            [table] if table.starts_with("pg_") => table.clone(),
            [namespace, table] if namespace == STANDARD_NAMESPACE => {
                alias.get_or_insert(TableAlias {
                    explicit: true,
                    name: Ident::new(table),
                    columns: Vec::new(),
                    at: None,
                });
                format!("{}{table}", standard::PREFIX)
            }
            _ => return ControlFlow::Continue(()),
        };
        if tables::find(&table).is_some() {
            *name = ObjectName::from(vec![Ident::new(NAMESPACE), Ident::new(table)]);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        while let Some(plain) = translated(expr) {
            *expr = plain;
        }
        match expr {
            Expr::Function(call) if let [name] = &parts(&call.name)[..] => {
                call.name = Ident::new(name).into()
            }
            Expr::BinaryOp { op, .. } => {
                let BinaryOperator::PGCustomBinaryOperator(name) = &*op else {
                    return ControlFlow::Continue(());
                };
                *op = match name.last().map(String::as_str) {
                    Some("~") => BinaryOperator::PGRegexMatch,
                    Some("!~") => BinaryOperator::PGRegexNotMatch,
                    Some("=") => BinaryOperator::Eq,
                    Some("<>") => BinaryOperator::NotEq,
                    _ => return ControlFlow::Continue(()),
                }
            }
            Expr::CompoundIdentifier(parts)
                if parts.len() == 3 && parts[0].value == STANDARD_NAMESPACE =>
            {
                _ = parts.remove(0)
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

/// Returns another way to write `expr`, if its outermost part needs one.
fn translated(expr: &Expr) -> Option<Expr> {
    Some(match expr {
        // Text is always compared by its bytes, as in these collations.
        Expr::Collate { expr, collation }
            if matches!(parts(collation).join(".").as_str(), "default" | "c") =>
        {
            (**expr).clone()
        }
        Expr::Identifier(name)
            if name.quote_style.is_none() && name.value.to_lowercase().starts_with("current_") =>
        {
            let name = name.value.to_lowercase();
            (functions::catalog_use(&name) != CatalogUse::Nothing)
                .then(|| expression(&format!("\"{name}\"()"), &[]))?
        }
        Expr::Cast { expr: inner, data_type, .. }
            if let Some(name) = displayed(inner)
                && matches!(data_type, DataType::Text | DataType::Varchar(_)) =>
        {
            name
        }
        Expr::Cast { .. } => {
            match custom_cast(expr).as_ref().map(|(kind, value)| (kind.as_str(), *value))? {
                ("regclass", value) => expression(&format!("{REGCLASS}(?0)"), &[value]),
                ("regtype", value) => expression("to_regtype(?0)", &[value]),
                ("regnamespace", value) => expression("to_regnamespace(?0)", &[value]),
                ("oid" | "int8", value) => expression("CAST(?0 AS BIGINT)", &[value]),
                ("int2" | "int4", value) => expression("CAST(?0 AS INT)", &[value]),
                ("bool", value) => expression("CAST(?0 AS BOOLEAN)", &[value]),
                ("regproc", value) => expression("replace(?0, 'pg_catalog.', '')", &[value]),
                ("name" | "char" | "text", value) => expression("CAST(?0 AS TEXT)", &[value]),
                _ => return None,
            }
        }
        Expr::CompoundFieldAccess { root, access_chain }
            if let (Expr::Nested(record), [AccessExpr::Dot(Expr::Identifier(field))]) =
                (&**root, &access_chain[..]) =>
        {
            let field = Expr::value(Value::SingleQuotedString(field.value.to_lowercase()));
            expression("get_field(?0, ?1)", &[record, &field])
        }
        // `indoption` is text here, as clients parse it. Each of its items is 0.
        Expr::CompoundFieldAccess { access_chain, .. }
            if let [.., AccessExpr::Dot(Expr::Identifier(name)), AccessExpr::Subscript(_)] =
                &access_chain[..]
                && name.value.to_lowercase().ends_with("indoption") =>
        {
            expression("0", &[])
        }
        Expr::Function(Function { name, args: FunctionArguments::Subquery(query), .. })
            if parts(name) == ["array"]
                && query
                    .body
                    .as_select()
                    .is_some_and(|select| is_empty(select) || reads_options(select)) =>
        {
            expression("CAST([] AS TEXT[])", &[])
        }
        Expr::Function(call) => {
            match (parts(&call.name).join(".").as_str(), &arguments(call)[..]) {
                (name, _)
                    if call.args == FunctionArguments::None
                        && functions::catalog_use(name) != CatalogUse::Nothing =>
                {
                    expression(&format!("\"{name}\"()"), &[])
                }
                ("information_schema._pg_expandarray", [list]) => expression(
                    "named_struct('x', unnest(?0), 'n', unnest(range(1, 1 + CAST(array_length(?0) AS BIGINT))))",
                    &[list],
                ),
                ("array_upper", [list, _]) => {
                    expression("nullif(CAST(array_length(?0) AS BIGINT), 0)", &[list])
                }
                ("generate_subscripts", [list, _]) => {
                    // PostgreSQL's vectors count from 0.
                    let first =
                        u8::from(column_name(list).is_none_or(|name| name.value != "indkey"));
                    expression(
                        &format!(
                            "unnest(range({first}, {first} + CAST(array_length(?0) AS BIGINT)))"
                        ),
                        &[list],
                    )
                }
                _ => return None,
            }
        }
        _ => return None,
    })
}
