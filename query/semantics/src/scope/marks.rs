//! Finds each `SELECT` that can only be planned once its tables' columns are known, and wraps it as
//! `SELECT * FROM (…) AS <mark>` so that the relation planner sees it.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::*;

use super::planned::INTERNAL_QUOTE;
use super::select_list::{grouping_keys, output_name, position};
use super::{MergedColumns, cast_names, lateral_call, order_by, whole_rows};
use crate::ast::{query_of, select_all, take_body};
use crate::joins::{constraint, is_unnest};
use crate::walk::walk_mut;

/// Marks the `SELECT`s in `tree` that the session from [`state`](crate::state) must rewrite during
/// planning. The marks are not valid SQL, so afterwards `tree` may only be planned, not printed or
/// inspected.
pub fn mark_scopes(tree: &mut impl VisitMut, merged: MergedColumns) {
    let _ = walk_mut(tree, &mut Marker(merged));
}

/// If `factor` is a marked subquery, returns the setting that its alias encodes.
pub(super) fn read(factor: &TableFactor) -> Option<MergedColumns> {
    let TableFactor::Derived { alias: Some(alias), .. } = factor else { return None };
    (alias.name.quote_style == Some(INTERNAL_QUOTE)).then_some(if alias.explicit {
        MergedColumns::First
    } else {
        MergedColumns::InPlace
    })
}

struct Marker(MergedColumns);

impl Marker {
    fn wrap(&self, query: Query) -> SetExpr {
        let name = Ident { quote_style: Some(INTERNAL_QUOTE), ..Ident::new("") };
        let alias = TableAlias {
            explicit: self.0 == MergedColumns::First,
            name,
            columns: Vec::new(),
            at: None,
        };
        *select_all(TableFactor::Derived {
            lateral: false,
            subquery: Box::new(query),
            alias: Some(alias),
            sample: None,
        })
        .body
    }
}

impl VisitorMut for Marker {
    type Break = ();

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        if let SetExpr::Select(select) = &mut *query.body {
            if needs_columns(select, &query.order_by) {
                let into = select.into.take();
                let inner = Query {
                    order_by: query.order_by.take(),
                    limit_clause: query.limit_clause.take(),
                    ..query_of(take_body(&mut query.body))
                };
                *query.body = self.wrap(inner);
                if let SetExpr::Select(outer) = &mut *query.body {
                    outer.into = into;
                }
            }
            return ControlFlow::Continue(());
        }
        let mut operands = vec![&mut *query.body];
        while let Some(operand) = operands.pop() {
            if let SetExpr::Select(select) = operand
                && needs_columns(select, &None)
            {
                *operand = self.wrap(query_of(take_body(operand)));
            } else if let SetExpr::SetOperation { left, right, .. } = operand {
                operands.extend([&mut **left, &mut **right]);
            }
        }
        ControlFlow::Continue(())
    }
}

fn needs_columns(select: &mut Select, order_by: &Option<OrderBy>) -> bool {
    select.from.iter().enumerate().any(|(index, from)| needs_a_scope(from, index > 0))
        || grouping_keys(select).into_iter().any(|key| position(key).is_some())
        || may_repeat_a_name(&select.projection)
        || cast_names::clash(select, order_by, None)
        || order_by::needs_columns(select, order_by)
        || whole_rows::are_in(select, order_by)
}

/// Returns whether `from` has a join that merges columns, or an `UNNEST` or a lateral call that DataFusion
/// cannot plan.
pub(super) fn needs_a_scope(from: &TableWithJoins, follows_a_table: bool) -> bool {
    let needs = |factor: &TableFactor, follows_a_table: bool| match factor {
        TableFactor::NestedJoin { table_with_joins, .. } => needs_a_scope(table_with_joins, false),
        TableFactor::UNNEST { with_ordinality, .. } => follows_a_table || *with_ordinality,
        other => is_unnest(other) || lateral_call::argument_of(other).is_some(),
    };
    let merges = |join: &Join| {
        matches!(
            constraint(&join.join_operator),
            Some(JoinConstraint::Using(_) | JoinConstraint::Natural)
        )
    };
    needs(&from.relation, follows_a_table)
        || from.joins.iter().any(|join| merges(join) || needs(&join.relation, true))
}

fn may_repeat_a_name(items: &[SelectItem]) -> bool {
    let mut names = HashSet::new();
    items.iter().any(|item| match item {
        // DataFusion ignores a REPLACE of a column that does not exist.
        SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) => {
            items.len() > 1 || options.opt_replace.is_some()
        }
        other => items.len() > 1 && !names.insert(output_name(other, None).name),
    })
}
