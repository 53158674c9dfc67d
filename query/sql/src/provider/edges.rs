//! Answers `ORDER BY … LIMIT`, `min` and `max` from the ends of a btree, and tells an arrangement the order that is wanted.
//!
//! The plan keeps its sort or its aggregate. Only the scan below gives fewer rows: those that can matter.

use std::sync::Arc;

use datafusion::catalog::default_table_source::provider_as_source;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr, TableScan};
use datafusion::optimizer::optimizer::ApplyOrder;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};
use fragmenta_semantics::without_order_key;

use super::{ArrangedProvider, Provider, below, source_of};

/// Beyond this, DataFusion's own sort is quicker than fetching rows one by one.
const MOST_ROWS: usize = 8192;

/// So many first rows of an order.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Edge {
    pub(super) order: Vec<SortExpr>,
    pub(super) rows: usize,
}

#[derive(Debug)]
pub(crate) struct ReadEdges;

impl OptimizerRule for ReadEdges {
    fn name(&self) -> &str {
        "read_edges"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let edges = match &plan {
            LogicalPlan::Sort(sort) => Some(vec![Edge {
                order: sort
                    .expr
                    .iter()
                    .map(|key| key.with_expr(without_order_key(&key.expr).clone()))
                    .collect(),
                rows: sort.fetch.unwrap_or(usize::MAX),
            }]),
            LogicalPlan::Aggregate(all) if all.group_expr.is_empty() => {
                all.aggr_expr.iter().map(extreme).collect()
            }
            _ => None,
        };
        match edges {
            Some(edges) => plan.map_children(|input| tell_scan(input, edges.clone())),
            None => Ok(Transformed::no(plan)),
        }
    }
}

/// The row that a `min` or a `max` comes from.
fn extreme(aggregate: &Expr) -> Option<Edge> {
    let Expr::AggregateFunction(call) = aggregate.clone().unalias() else { return None };
    let ([subject], "min" | "max", None) =
        (&call.params.args[..], call.func.name(), &call.params.filter)
    else {
        return None;
    };
    Some(Edge { order: vec![subject.clone().sort(call.func.name() == "min", false)], rows: 1 })
}

/// Passes `edges` down to a scan, if nothing on the way adds or drops a row.
fn tell_scan(plan: LogicalPlan, mut edges: Vec<Edge>) -> Result<Transformed<LogicalPlan>> {
    if let LogicalPlan::TableScan(scan) = plan {
        return Ok(with_edges(scan, edges).update_data(LogicalPlan::TableScan));
    }
    for order in edges.iter_mut().flat_map(|edge| &mut edge.order) {
        let Some(expr) = below(&order.expr, &plan) else { return Ok(Transformed::no(plan)) };
        order.expr = expr;
    }
    plan.map_children(|input| tell_scan(input, edges.clone()))
}

fn with_edges(scan: TableScan, edges: Vec<Edge>) -> Transformed<TableScan> {
    let is_small = |edge: &Edge| edge.rows <= MOST_ROWS;
    let source =
        match (source_of::<Provider>(&scan), source_of::<ArrangedProvider>(&scan), &edges[..]) {
            _ if scan.fetch.is_some() || scan.skip.is_some() => return Transformed::no(scan),
            (Some(table), _, [_, ..]) if table.edges.is_empty() && edges.iter().all(is_small) => {
                provider_as_source(Arc::new(Provider { edges, ..table }))
            }
            (_, Some(mut arranged), [only]) if arranged.edge.is_none() => {
                arranged.edge = Some(only.clone());
                provider_as_source(Arc::new(arranged))
            }
            _ => return Transformed::no(scan),
        };
    Transformed::yes(TableScan { source, ..scan })
}
