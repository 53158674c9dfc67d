//! Optimization fences, which stop the optimizer from inlining a long chain of projections.
//!
//! Several rules replace each use of a column with the column's expression, such as the rules that
//! push down a filter or a top-k sort. In a chain of projections such as `a + a AS a`, the
//! expression doubles at each step. So each optimizer pass starts by inserting an opaque node above
//! every column whose inlined expression would be too large, and ends by removing those nodes.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchemaRef, Result};
use datafusion::logical_expr::{
    Expr, ExpressionPlacement, Extension, LogicalPlan, Projection, UserDefinedLogicalNodeCore,
};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use crate::conditionals::is_conditional;

/// The maximum number of expression nodes in a column once the columns that it reads are inlined. A
/// larger column gets a fence.
pub(super) const MAX_INLINED_NODES: usize = 100;

/// How many times DataFusion may visit each operand of a conditional.
const VISITS_PER_CONDITIONAL: usize = 3;

/// A plan node that returns the rows of `input` unchanged, and that optimizer rules cannot see
/// through.
#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
struct Fence {
    input: LogicalPlan,
    /// The columns that must not be inlined. A filter on other columns may still be pushed down.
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

/// Inserts the fences. This is the first rule of each optimizer pass.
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

/// What [`add_fences`] has learned about a node's output.
#[derive(Default)]
struct Outputs {
    /// The inlined size of each computed column, by name.
    sizes: HashMap<String, usize>,
    /// Whether the node or a descendant reads a column of an outer query. Such a node gets no
    /// fence, which would prevent its rewrite as a join.
    is_correlated: bool,
}

/// Inserts fences into `plan`, and records the sizes of its output columns in `outputs`.
fn add_fences(plan: LogicalPlan, outputs: &mut Outputs) -> Result<Transformed<LogicalPlan>> {
    let mut below =
        Outputs { is_correlated: plan.contains_outer_reference(), ..Outputs::default() };
    let union_columns = matches!(plan, LogicalPlan::Union(_)).then(|| plan.schema().clone());
    let mut plan = plan
        .map_subqueries(|subquery| add_fences(subquery, &mut Outputs::default()))?
        .transform_data(|plan| {
        plan.map_children(|input| {
            let mut input_outputs = Outputs::default();
            let input = add_fences(input, &mut input_outputs)?;
            let names = union_columns.as_ref().unwrap_or(input.data.schema());
            for (field, output) in input.data.schema().fields().iter().zip(names.fields()) {
                if let Some(size) = input_outputs.sizes.get(field.name()) {
                    let known = below.sizes.entry(output.name().clone()).or_default();
                    *known = (*known).max(*size);
                }
            }
            below.is_correlated |= input_outputs.is_correlated;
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
        .map(|(field, expr)| (field.name(), inlined_size(expr, &below.sizes)));
    let mut columns = Vec::new();
    for (name, size) in sizes.filter(|(_, size)| *size > 1) {
        match size > MAX_INLINED_NODES && !below.is_correlated {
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
        // The rules that rewrite a subquery as a join expect a projection at its top. A later rule
        // removes this redundant projection.
        plan = Transformed::yes(LogicalPlan::Projection(Projection::new_from_schema(
            Arc::new(fence),
            schema,
        )));
    }
    Ok(plan)
}

/// Counts the nodes of `expr` after inlining, given the inlined `sizes` of its input columns.
fn inlined_size(expr: &Expr, sizes: &HashMap<String, usize>) -> usize {
    let mut inner = 0usize;
    let _ = expr.apply_children(|child| {
        inner = inner.saturating_add(inlined_size(child, sizes));
        Ok(TreeNodeRecursion::Continue)
    });
    match expr {
        Expr::Column(column) => sizes.get(&column.name).copied().unwrap_or(1),
        Expr::Alias(_) => inner,
        _ if is_conditional(expr) => inner.saturating_mul(VISITS_PER_CONDITIONAL),
        _ => inner.saturating_add(1),
    }
}

/// Returns whether the rule that pushes struct field accesses down a plan would move one of `plan` across a fence.
pub(crate) fn would_cross_a_fence(plan: &LogicalPlan) -> Result<bool> {
    let reads_a_field =
        |part: &Expr| Ok(part.placement() == ExpressionPlacement::MoveTowardsLeafNodes);
    let LogicalPlan::Projection(projection) = plan else { return Ok(false) };
    Ok(projection.expr.iter().any(|expr| expr.exists(reads_a_field).unwrap_or(true))
        && plan.exists(|node| Ok(fence_of(node).is_some()))?)
}

fn fence_of(node: &LogicalPlan) -> Option<&Fence> {
    let LogicalPlan::Extension(Extension { node }) = node else { return None };
    node.as_any().downcast_ref()
}

/// Removes the fences. This is the last rule of each optimizer pass.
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
