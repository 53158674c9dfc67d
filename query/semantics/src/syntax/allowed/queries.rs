//! Checks queries and their clauses.

use datafusion::sql::sqlparser::ast::*;

use super::{ALLOWED, Verdict, refuse, refuse_any, tables};

pub(super) fn query(query: &Query) -> Verdict {
    let Query {
        with,
        body,
        order_by,
        limit_clause,
        fetch,
        locks,
        for_clause,
        settings,
        format_clause,
        pipe_operators,
    } = query;
    refuse_any(
        "a query",
        [
            (!locks.is_empty(), "FOR UPDATE or FOR SHARE"),
            (for_clause.is_some(), "FOR JSON, FOR XML or FOR BROWSE"),
            (settings.is_some(), "SETTINGS"),
            (format_clause.is_some(), "FORMAT"),
        ],
    )?;
    if let Some(With { with_token: _, recursive: _, cte_tables }) = with {
        for Cte { alias, query: _, from, materialized: _, closing_paren_token: _ } in cte_tables {
            refuse_any("WITH", [(from.is_some(), "FROM after a query")])?;
            tables::alias(alias)?;
        }
    }
    if let Some(OrderBy { kind, interpolate }) = order_by {
        refuse_any("ORDER BY", [(interpolate.is_some(), "INTERPOLATE")])?;
        match kind {
            OrderByKind::All(options) => sort_options(options)?,
            OrderByKind::Expressions(_) => {}
        }
    }
    let has_limit = match limit_clause {
        Some(LimitClause::LimitOffset {
            limit,
            offset: None | Some(Offset { value: _, rows: _ }),
            limit_by,
        }) => {
            refuse_any("LIMIT", [(!limit_by.is_empty(), "BY")])?;
            limit.is_some()
        }
        Some(LimitClause::OffsetCommaLimit { offset: _, limit: _ }) => true,
        None => false,
    };
    if let Some(Fetch { with_ties, percent, quantity: _ }) = fetch {
        refuse_any(
            "a query with FETCH",
            [(*with_ties, "WITH TIES"), (*percent, "PERCENT"), (has_limit, "LIMIT")],
        )?;
    }
    pipe_operators.iter().try_for_each(pipe)?;
    set_operands(body)
}

/// Checks the operands of set operations. Uses a loop, because a long chain of unions could
/// overflow the stack.
fn set_operands(body: &SetExpr) -> Verdict {
    let mut pending = vec![body];
    while let Some(operand) = pending.pop() {
        match operand {
            SetExpr::SetOperation { left, op: _, set_quantifier: _, right } => {
                if [left, right].iter().any(
                    |side| matches!(&***side, SetExpr::Select(select) if select.into.is_some()),
                ) {
                    return refuse("INTO in a set operation");
                }
                pending.extend([&**left, &**right]);
            }
            SetExpr::Select(_)
            | SetExpr::Query(_)
            | SetExpr::Values(Values { explicit_row: _, value_keyword: _, rows: _ }) => {}
            SetExpr::Table(_) => return refuse("TABLE as a query"),
            _ => return refuse("a change inside a query or a WITH"),
        }
    }
    ALLOWED
}

fn pipe(operator: &PipeOperator) -> Verdict {
    use PipeOperator::*;
    match operator {
        Limit { expr: _, offset: _ }
        | Where { expr: _ }
        | OrderBy { exprs: _ }
        | As { alias: _ }
        | Union { set_quantifier: _, queries: _ }
        | Intersect { set_quantifier: _, queries: _ }
        | Except { set_quantifier: _, queries: _ } => ALLOWED,
        Select { exprs } | Extend { exprs } => exprs.iter().try_for_each(|item| match item {
            SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options)
                if options.opt_replace.is_some() =>
            {
                refuse("REPLACE after |>")
            }
            other => select_item(other),
        }),
        Aggregate { full_table_exprs, group_by_expr } => {
            let is_sorted =
                |ExprWithAliasAndOrderBy { expr: _, order_by }: &ExprWithAliasAndOrderBy| {
                    order_by.sort.is_some() || order_by.nulls_first.is_some()
                };
            refuse_any(
                "|> AGGREGATE",
                [(full_table_exprs.iter().chain(group_by_expr).any(is_sorted), "an order")],
            )
        }
        Join(join)
            if matches!(
                crate::joins::constraint(&join.join_operator),
                Some(JoinConstraint::On(_) | JoinConstraint::None)
            ) =>
        {
            tables::join(join)
        }
        other => refuse(format_args!("|> {other}")),
    }
}

pub(super) fn select(select: &Select) -> Verdict {
    let Select {
        select_token: _,
        optimizer_hints: _,
        distinct: None | Some(Distinct::All | Distinct::Distinct | Distinct::On(_)),
        select_modifiers,
        top,
        top_before_distinct: _,
        projection,
        exclude,
        into,
        from,
        lateral_views,
        prewhere,
        selection: _,
        connect_by,
        group_by,
        cluster_by,
        distribute_by,
        sort_by,
        having: _,
        named_window,
        qualify: _,
        window_before_qualify: _,
        value_table_mode,
        flavor: SelectFlavor::Standard | SelectFlavor::FromFirst | SelectFlavor::FromFirstNoSelect,
    } = select;
    refuse_any(
        "a SELECT",
        [
            (select_modifiers.is_some(), "a MySQL modifier"),
            (top.is_some(), "TOP"),
            (exclude.is_some(), "EXCLUDE without *"),
            (!lateral_views.is_empty(), "LATERAL VIEW"),
            (prewhere.is_some(), "PREWHERE"),
            (!connect_by.is_empty(), "CONNECT BY"),
            (!cluster_by.is_empty(), "CLUSTER BY"),
            (!distribute_by.is_empty(), "DISTRIBUTE BY"),
            (!sort_by.is_empty(), "SORT BY"),
            (value_table_mode.is_some(), "AS STRUCT or AS VALUE"),
        ],
    )?;
    if let Some(SelectInto { temporary, unlogged, table: _, targets: _ }) = into {
        refuse_any("SELECT INTO", [(*temporary, "TEMPORARY"), (*unlogged, "UNLOGGED")])?;
    }
    match group_by {
        GroupByExpr::All(modifiers) if modifiers.is_empty() => {}
        GroupByExpr::Expressions(_, modifiers)
            if matches!(
                modifiers[..],
                [] | [GroupByWithModifier::Rollup | GroupByWithModifier::Cube]
            ) => {}
        other => return refuse(other),
    }
    for NamedWindowDefinition(_, window) in named_window {
        match window {
            NamedWindowExpr::NamedWindow(_) => {}
            NamedWindowExpr::WindowSpec(spec) => window_spec(spec),
        }
    }
    projection.iter().try_for_each(select_item)?;
    from.iter().try_for_each(tables::with_joins)
}

/// Every part of a window is implemented. This function exists to stop compiling if the parser adds
/// one.
pub(super) fn window_spec(spec: &WindowSpec) {
    let WindowSpec {
        window_name: _,
        partition_by: _,
        order_by: _,
        window_frame: None | Some(WindowFrame { units: _, start_bound: _, end_bound: _ }),
    } = spec;
}

pub(super) fn select_item(item: &SelectItem) -> Verdict {
    match item {
        SelectItem::UnnamedExpr(_) | SelectItem::ExprWithAlias { expr: _, alias: _ } => ALLOWED,
        SelectItem::Wildcard(options)
        | SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(_), options) => {
            let WildcardAdditionalOptions {
                wildcard_token: _,
                opt_ilike,
                opt_exclude: _,
                opt_except: _,
                opt_replace: _,
                opt_rename,
                opt_alias,
            } = options;
            refuse_any(
                "*",
                [
                    (opt_ilike.is_some(), "ILIKE"),
                    (opt_rename.is_some(), "RENAME"),
                    (opt_alias.is_some(), "an alias"),
                ],
            )
        }
        other => refuse(format_args!("the select item {other}")),
    }
}

pub(super) fn sort_key(OrderByExpr { expr: _, options, with_fill }: &OrderByExpr) -> Verdict {
    refuse_any("ORDER BY", [(with_fill.is_some(), "WITH FILL")])?;
    sort_options(options)
}

fn sort_options(OrderByOptions { sort, nulls_first: _ }: &OrderByOptions) -> Verdict {
    refuse_any(
        "ORDER BY",
        [(!matches!(sort, None | Some(OrderBySort::Asc | OrderBySort::Desc)), "USING")],
    )
}
