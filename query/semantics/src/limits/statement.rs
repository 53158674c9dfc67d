//! Estimates the size of a statement's plan from its syntax tree, before the plan is built.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::*;

use super::{MAX_SUBQUERY_LEVELS, past_limit, too_many_subquery_levels};
use crate::ast::{bare_name, normalized, relation_uses};
use crate::walk::walk_mut;

/// The maximum number of `WITH` queries in a statement.
const MAX_WITH_QUERIES: usize = 2_000;
/// The maximum number of grouping sets in a `GROUP BY`. `CUBE` doubles them with each key.
const MAX_GROUPING_SETS: usize = 4_096;

/// A plan of up to this many nodes is accepted, however short its statement is.
const ALWAYS_ALLOWED_NODES: usize = 20_000;
/// A larger plan may have at most this many times the nodes of its statement.
const MAX_GROWTH: usize = 32;

/// A `WITH` query with several uses is materialized if it reads at least this many tables.
const MATERIALIZE_READS: usize = 16;
/// A `WITH` query is also materialized if its extra copies would have more than this many nodes.
const MATERIALIZE_NODES: usize = 8_000;

/// Functions for which DataFusion turns `f(x) = constant` into two comparisons of `x`.
const RANGE_FUNCTIONS: [&str; 5] = ["floor", "date_part", "datepart", "date_trunc", "datetrunc"];

/// Marks the `WITH` queries that are too large to inline as `MATERIALIZED`. Returns a message for
/// the user if `tree` exceeds a limit, or if its plan would still be too large.
pub fn bound_statement<T: Visit + VisitMut>(tree: &mut T) -> Result<(), String> {
    let mut estimate = Estimate {
        uses: relation_uses(&*tree),
        frames: vec![Frame::default()],
        ..Estimate::default()
    };
    walk_mut(tree, &mut estimate).break_value().map_or(Ok(()), Err)?;
    match estimate.frames[0].total.nodes
        > ALWAYS_ALLOWED_NODES.max(MAX_GROWTH * estimate.statement_nodes)
    {
        true => Err(past_limit(
            MAX_GROWTH,
            "times its own size, with the copies that nested BETWEEN, ANY, ALL, tuples or WITH queries need",
        )),
        false => Ok(()),
    }
}

/// What a node of the syntax tree adds to the plan.
#[derive(Clone, Copy, Default)]
struct Cost {
    nodes: usize,
    reads: usize,
    subquery_levels: usize,
}

const ONE_READ: Cost = Cost { nodes: 4, reads: 1, subquery_levels: 0 };

/// The running totals for an expression or query that encloses the current node.
#[derive(Default)]
struct Frame {
    total: Cost,
    /// The size of the expression's first operand.
    first_operand_nodes: Option<usize>,
    /// The query's `WITH` queries that have not been visited yet, in reverse order. The visitor
    /// reaches them before any other part of the query.
    pending: Vec<(String, Option<CteAsMaterialized>)>,
    /// For each `WITH` query that has been visited, whether it is materialized.
    are_materialized: Vec<bool>,
    is_expression: bool,
}

#[derive(Default)]
struct Estimate {
    uses: HashMap<String, usize>,
    /// The cost of one use of each `WITH` query, by name. The last entry for a name shadows the
    /// earlier ones.
    in_scope: HashMap<String, Vec<Cost>>,
    frames: Vec<Frame>,
    /// The number of expressions and lateral subqueries that enclose the current node. A query
    /// inside one may be correlated, and DataFusion inlines such a query even if it is marked
    /// `MATERIALIZED`.
    correlation_depth: usize,
    statement_nodes: usize,
    with_queries: usize,
}

impl Estimate {
    fn frame(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("the statement's own frame stays")
    }

    fn add(&mut self, cost: Cost) -> ControlFlow<String> {
        let Frame { total, first_operand_nodes, .. } = self.frame();
        first_operand_nodes.get_or_insert(cost.nodes);
        total.nodes = total.nodes.saturating_add(cost.nodes);
        total.reads = total.reads.saturating_add(cost.reads);
        total.subquery_levels = total.subquery_levels.max(cost.subquery_levels);
        match cost.subquery_levels > MAX_SUBQUERY_LEVELS {
            true => ControlFlow::Break(too_many_subquery_levels()),
            false => ControlFlow::Continue(()),
        }
    }

    /// Brings a `WITH` query into scope, and decides whether to materialize it. `written` is the
    /// statement's own choice, if it makes one.
    fn define(
        &mut self,
        name: String,
        written: Option<CteAsMaterialized>,
        cost: Cost,
    ) -> ControlFlow<String> {
        let copies = self.uses.get(&name).map_or(0, |uses| uses - 1);
        let is_large = (copies > 0 && cost.reads >= MATERIALIZE_READS)
            || cost.nodes.saturating_mul(copies) > MATERIALIZE_NODES
            || cost.subquery_levels >= MAX_SUBQUERY_LEVELS / 2;
        let is_materialized = self.correlation_depth == 0
            && written.map_or(is_large, |written| written == CteAsMaterialized::Materialized);
        self.frame().are_materialized.push(is_materialized);
        self.in_scope.entry(name).or_default().push(if is_materialized { ONE_READ } else { cost });
        if is_materialized { self.add(cost) } else { ControlFlow::Continue(()) }
    }
}

impl VisitorMut for Estimate {
    type Break = String;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<String> {
        let mut pending = Vec::new();
        for With { recursive, cte_tables, .. } in query.with.iter() {
            // A recursive query is never materialized.
            let never = recursive.then_some(CteAsMaterialized::NotMaterialized);
            pending.extend(
                cte_tables
                    .iter()
                    .rev()
                    .map(|cte| (normalized(&cte.alias.name), never.or(cte.materialized))),
            );
        }
        self.with_queries += pending.len();
        self.frames.push(Frame { pending, ..Frame::default() });
        match self.with_queries > MAX_WITH_QUERIES {
            true => ControlFlow::Break(past_limit(MAX_WITH_QUERIES, "WITH queries")),
            false => ControlFlow::Continue(()),
        }
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<String> {
        let Frame { mut total, are_materialized, .. } = self.frames.pop().unwrap_or_default();
        for (cte, is_materialized) in
            query.with.iter_mut().flat_map(|with| &mut with.cte_tables).zip(are_materialized)
        {
            self.in_scope.get_mut(&normalized(&cte.alias.name)).and_then(Vec::pop);
            if is_materialized {
                cte.materialized = Some(CteAsMaterialized::Materialized);
            }
        }
        total.subquery_levels += usize::from(self.frame().is_expression);
        match self.frame().pending.pop() {
            Some((name, written)) => self.define(name, written, total),
            None => self.add(total),
        }
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<String> {
        match grouping_sets(&select.group_by) > MAX_GROUPING_SETS {
            true => ControlFlow::Break(past_limit(MAX_GROUPING_SETS, "grouping sets")),
            false => ControlFlow::Continue(()),
        }
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<String> {
        self.correlation_depth +=
            usize::from(matches!(factor, TableFactor::Derived { lateral: true, .. }));
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<String> {
        self.correlation_depth -=
            usize::from(matches!(factor, TableFactor::Derived { lateral: true, .. }));
        let TableFactor::Table { name, .. } = factor else { return ControlFlow::Continue(()) };
        let defined = bare_name(name).and_then(|name| self.in_scope.get(&name)?.last().copied());
        self.statement_nodes += ONE_READ.nodes;
        self.add(defined.map_or(ONE_READ, |cost| Cost {
            nodes: cost.nodes.saturating_add(1),
            reads: cost.reads.max(1),
            ..cost
        }))
    }

    fn pre_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<String> {
        self.correlation_depth += 1;
        self.frames.push(Frame { is_expression: true, ..Frame::default() });
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<String> {
        let Frame { total, first_operand_nodes, .. } = self.frames.pop().unwrap_or_default();
        self.correlation_depth -= 1;
        self.statement_nodes += 1;
        let first = first_operand_nodes.unwrap_or(0);
        let (first_copies, other_copies) = copies(expr);
        let others = (total.nodes - first).saturating_mul(other_copies);
        self.add(Cost {
            nodes: first.saturating_mul(first_copies).saturating_add(others).saturating_add(1),
            ..total
        })
    }
}

/// Returns how many copies the plan may hold of the first operand of `expr`, and of each other
/// operand.
fn copies(expr: &Expr) -> (usize, usize) {
    use BinaryOperator::*;
    match expr {
        Expr::Between { expr, .. } if is_tuple(expr) => (4, 2),
        Expr::Between { expr, .. } if becomes_a_range(expr) => (4, 1),
        Expr::Between { .. } => (2, 1),
        Expr::AnyOp { compare_op: Eq, .. } => (2, 2),
        Expr::AnyOp { .. } | Expr::AllOp { .. } => (3, 3),
        Expr::InList { expr, list, .. } if is_tuple(expr) || becomes_a_range(expr) => {
            (list.len().min(MAX_GROWTH / 2) * 2, 1)
        }
        Expr::BinaryOp {
            op: PGRegexMatch | PGRegexIMatch | PGRegexNotMatch | PGRegexNotIMatch,
            ..
        } => (4, 1),
        Expr::Function(call) if bare_name(&call.name).is_some_and(|name| name == "regexp_like") => {
            (4, 1)
        }
        Expr::BinaryOp { left, op: Lt | LtEq | Gt | GtEq, .. } if is_tuple(left) => (2, 2),
        Expr::BinaryOp { left, op: Eq | NotEq | Spaceship, right }
        | Expr::IsDistinctFrom(left, right)
        | Expr::IsNotDistinctFrom(left, right) => {
            let copies = |side: &Expr| 1 + usize::from(becomes_a_range(side));
            (copies(left), copies(right))
        }
        _ => (1, 1),
    }
}

fn is_tuple(expr: &Expr) -> bool {
    matches!(expr, Expr::Tuple(_))
}

fn becomes_a_range(expr: &Expr) -> bool {
    match expr {
        Expr::Nested(inner) => becomes_a_range(inner),
        Expr::Function(call) => {
            bare_name(&call.name).is_some_and(|name| RANGE_FUNCTIONS.contains(&&*name))
        }
        other => matches!(
            other,
            Expr::Floor { .. }
                | Expr::Extract { .. }
                | Expr::Cast { data_type: DataType::Date, .. }
        ),
    }
}

fn grouping_sets(group_by: &GroupByExpr) -> usize {
    let GroupByExpr::Expressions(keys, modifiers) = group_by else { return 1 };
    let subsets = |keys: usize| 2usize.saturating_pow(keys as u32);
    let sets = |key: &Expr| match key {
        Expr::Cube(keys) => subsets(keys.len()),
        Expr::Rollup(keys) => keys.len() + 1,
        Expr::GroupingSets(sets) => sets.len(),
        _ => 1,
    };
    let modified = modifiers.iter().map(|modifier| match modifier {
        GroupByWithModifier::Cube => subsets(keys.len()),
        GroupByWithModifier::GroupingSets(key) => sets(key),
        _ => keys.len() + 1,
    });
    keys.iter().map(sets).chain(modified).fold(1, usize::saturating_mul)
}
