//! Stops the optimizer from writing out a long chain of computed columns.
//!
//! Several rules put a column's expression in the place of each use of the column, such as those that push down a
//! filter or a sort with a limit. Through a chain of projections such as `a + a AS a`, that doubles at each step. So
//! during each pass of the optimizer, a node that no rule looks through stands where a column has grown large.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchemaRef, Result};
use datafusion::logical_expr::{
    Expr, ExpressionPlacement, Extension, LogicalPlan, Projection, UserDefinedLogicalNodeCore,
};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::choices::is_choice;

/// The most parts that a column may have when the columns that it is computed from are written out.
pub(super) const WRITTEN_OUT_PARTS: usize = 100;

/// DataFusion may visit what is within a choice so many times.
const VISITS_IN_A_CHOICE: usize = 3;

/// Passes the rows of `input` on.
#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
struct Fence {
    input: LogicalPlan,
    /// The large columns. A filter on the others may pass.
    columns: Vec<String>,
}

impl UserDefinedLogicalNodeCore for Fence {
    fn name(&self) -> &str {
        "Fence"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn prevent_predicate_push_down_columns(&self) -> HashSet<String> {
        self.columns.iter().cloned().collect()
    }

    fn necessary_children_exprs(&self, output_columns: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![output_columns.to_vec()])
    }

    fn supports_limit_pushdown(&self) -> bool {
        true
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Fence: {}", self.columns.join(", "))
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        Ok(Self { input: inputs.remove(0), columns: self.columns.clone() })
    }
}

/// The first rule of a pass.
#[derive(Debug)]
pub(crate) struct AddFences;

impl OptimizerRule for AddFences {
    fn name(&self) -> &str {
        "add_fences"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        add_fences(plan, &mut Outputs::default())
    }
}

/// What is known of a node's output.
#[derive(Default)]
struct Outputs {
    /// The written-out size of each computed column, by its name.
    sizes: HashMap<String, usize>,
    /// Whether the node or one below it reads an outer query's row. A fence would keep it from becoming a join.
    is_correlated: bool,
}

/// Adds what is known of the output of `plan` to `outputs`.
fn add_fences(plan: LogicalPlan, outputs: &mut Outputs) -> Result<Transformed<LogicalPlan>> {
    let mut below =
        Outputs { is_correlated: plan.contains_outer_reference(), ..Outputs::default() };
    let union_columns = matches!(plan, LogicalPlan::Union(_)).then(|| plan.schema().clone());
    let mut plan = plan
        .map_subqueries(|subquery| add_fences(subquery, &mut Outputs::default()))?
        .transform_data(|plan| {
        plan.map_children(|input| {
            let mut own = Outputs::default();
            let input = add_fences(input, &mut own)?;
            let names = union_columns.as_ref().unwrap_or(input.data.schema());
            for (field, output) in input.data.schema().fields().iter().zip(names.fields()) {
                if let Some(size) = own.sizes.get(field.name()) {
                    let known = below.sizes.entry(output.name().clone()).or_default();
                    *known = (*known).max(*size);
                }
            }
            below.is_correlated |= own.is_correlated;
            Ok(input)
        })
    })?;
    let computed = match &plan.data {
        LogicalPlan::Projection(projection) => &projection.expr,
        LogicalPlan::Aggregate(aggregate) => &aggregate.group_expr,
        _ => {
            *outputs = below;
            return Ok(plan);
        }
    };
    let sizes = plan
        .data
        .schema()
        .fields()
        .iter()
        .zip(computed)
        .map(|(field, expr)| (field.name(), written_out(expr, &below.sizes)));
    let mut columns = Vec::new();
    for (name, size) in sizes.filter(|(_, size)| *size > 1) {
        match size > WRITTEN_OUT_PARTS && !below.is_correlated {
            true => columns.push(name.clone()),
            false => drop(outputs.sizes.insert(name.clone(), size)),
        }
    }
    outputs.is_correlated = below.is_correlated;
    if !columns.is_empty() {
        let schema = plan.data.schema().clone();
        let fence = LogicalPlan::Extension(Extension {
            node: Arc::new(Fence { input: plan.data, columns }),
        });
        // The rules that turn a subquery into a join look for its projection. A later rule removes this one.
        plan = Transformed::yes(LogicalPlan::Projection(Projection::new_from_schema(
            Arc::new(fence),
            schema,
        )));
    }
    Ok(plan)
}

fn written_out(expr: &Expr, sizes: &HashMap<String, usize>) -> usize {
    let mut inner = 0usize;
    let _ = expr.apply_children(|child| {
        inner = inner.saturating_add(written_out(child, sizes));
        Ok(TreeNodeRecursion::Continue)
    });
    match expr {
        Expr::Column(column) => sizes.get(&column.name).copied().unwrap_or(1),
        Expr::Alias(_) => inner,
        _ if is_choice(expr) => inner.saturating_mul(VISITS_IN_A_CHOICE),
        _ => inner.saturating_add(1),
    }
}

/// Wraps the rule that pushes the reading of a struct's field down a plan, which would pass a fence.
#[derive(Debug)]
pub(crate) struct AboveNoFence(pub(crate) Arc<dyn OptimizerRule + Send + Sync>);

impl OptimizerRule for AboveNoFence {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let reads_a_field =
            |part: &Expr| Ok(part.placement() == ExpressionPlacement::MoveTowardsLeafNodes);
        let is_fence = |node: &LogicalPlan| Ok(fence_of(node).is_some());
        if let LogicalPlan::Projection(projection) = &plan
            && projection.expr.iter().any(|expr| expr.exists(reads_a_field).unwrap_or(true))
            && plan.exists(is_fence)?
        {
            return Ok(Transformed::no(plan));
        }
        self.0.rewrite(plan, config)
    }
}

fn fence_of(node: &LogicalPlan) -> Option<&Fence> {
    let LogicalPlan::Extension(Extension { node }) = node else { return None };
    node.as_any().downcast_ref()
}

/// The last of DataFusion's rules in a pass is followed by this one.
#[derive(Debug)]
pub(crate) struct RemoveFences;

impl OptimizerRule for RemoveFences {
    fn name(&self) -> &str {
        "remove_fences"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        Ok(match fence_of(&plan) {
            Some(fence) => Transformed::yes(fence.input.clone()),
            None => Transformed::no(plan),
        })
    }
}
