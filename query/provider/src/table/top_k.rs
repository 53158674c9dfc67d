//! Pushes `ORDER BY … LIMIT`, `min` and `max` into scans, so that a btree index or an arrangement
//! can read just the first rows of an order.
//!
//! The plan keeps its sort or aggregate. Only the scan changes: it omits the rows that cannot be in
//! the result.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::catalog::default_table_source::provider_as_source;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr, TableScan};
use datafusion::optimizer::optimizer::ApplyOrder;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};
use fragmenta_semantics::without_order_key;

use super::{Provider, below, source_of};

/// The maximum k that is pushed into a table scan. Beyond it, sorting is faster than fetching rows
/// through the index.
const MAX_TOP_K: usize = 8192;

/// An `ORDER BY … LIMIT n` that is pushed into a scan.
#[derive(Clone, Debug, PartialEq)]
pub struct TopK {
    /// The sort keys, as expressions over the scan's columns.
    pub order: Vec<SortExpr>,
    /// How many leading rows the query needs, or `usize::MAX` for all.
    pub rows: usize,
    /// Whether the query sorts the rows, and does not take a `min` or a `max`.
    pub(crate) is_sort: bool,
}

/// Pushes top-k requests into the scan of a provider from another crate. Returns the new provider,
/// or `None` to leave the scan unchanged.
pub type TopKHook = fn(&TableScan, &[TopK]) -> Option<Arc<dyn TableProvider>>;

#[derive(Debug)]
pub(crate) struct PushDownTopK(pub(crate) TopKHook);

impl OptimizerRule for PushDownTopK {
    fn name(&self) -> &str {
        "push_down_top_k"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let top_ks = match &plan {
            LogicalPlan::Sort(sort) => Some(vec![TopK {
                order: sort
                    .expr
                    .iter()
                    .map(|key| key.with_expr(without_order_key(&key.expr).clone()))
                    .collect(),
                rows: sort.fetch.unwrap_or(usize::MAX),
                is_sort: true,
            }]),
            LogicalPlan::Aggregate(all) if all.group_expr.is_empty() => {
                all.aggr_expr.iter().map(extreme).collect()
            }
            _ => None,
        };
        match top_ks {
            Some(top_ks) => {
                plan.map_children(|input| push_into_scan(input, top_ks.clone(), self.0))
            }
            None => Ok(Transformed::no(plan)),
        }
    }
}

/// Expresses a `min` or `max` as a top 1.
fn extreme(aggregate: &Expr) -> Option<TopK> {
    let Expr::AggregateFunction(call) = aggregate.clone().unalias() else { return None };
    let ([subject], "min" | "max", None) =
        (&call.params.args[..], call.func.name(), &call.params.filter)
    else {
        return None;
    };
    Some(TopK {
        order: vec![subject.clone().sort(call.func.name() == "min", false)],
        rows: 1,
        is_sort: false,
    })
}

/// Pushes `top_ks` down to a scan, through projections and aliases only.
fn push_into_scan(
    plan: LogicalPlan,
    mut top_ks: Vec<TopK>,
    hook: TopKHook,
) -> Result<Transformed<LogicalPlan>> {
    if let LogicalPlan::TableScan(scan) = plan {
        return Ok(with_top_ks(scan, top_ks, hook).update_data(LogicalPlan::TableScan));
    }
    for order in top_ks.iter_mut().flat_map(|top_k| &mut top_k.order) {
        let Some(expr) = below(&order.expr, &plan) else { return Ok(Transformed::no(plan)) };
        order.expr = expr;
    }
    plan.map_children(|input| push_into_scan(input, top_ks.clone(), hook))
}

fn with_top_ks(scan: TableScan, top_ks: Vec<TopK>, hook: TopKHook) -> Transformed<TableScan> {
    if scan.fetch.is_some() || scan.skip.is_some() || top_ks.is_empty() {
        return Transformed::no(scan);
    }
    let is_small = |top_k: &TopK| top_k.rows <= MAX_TOP_K;
    let provider: Option<Arc<dyn TableProvider>> = match source_of::<Provider>(&scan) {
        Some(table) if table.top_ks.is_empty() && top_ks.iter().all(is_small) => {
            Some(Arc::new(Provider { top_ks, ..table }))
        }
        Some(_) => None,
        None => hook(&scan, &top_ks),
    };
    match provider {
        Some(provider) => {
            Transformed::yes(TableScan { source: provider_as_source(provider), ..scan })
        }
        None => Transformed::no(scan),
    }
}
