//! Plans a join with a table whose rows depend on a value from each row of the preceding tables.
//!
//! The caller marks such a table with [`LateralCall::mark`], and gives the resulting node its physical plan.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, DFSchemaRef, FunctionalDependencies, Result, not_impl_err};
use datafusion::logical_expr::planner::RelationPlannerContext;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    Expr as PlanExpr, Extension, LogicalPlan, LogicalPlanBuilder, UserDefinedLogicalNodeCore,
};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::sql::sqlparser::ast::*;

use super::from::Scope;
use crate::ast::ident;
use crate::joins::row_by_row;

/// The name of a called table's one argument.
const ARGUMENT: &str = "$argument";

/// A plan node that joins each row of `input` with the rows that `table` has for that row's `argument`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LateralCall {
    /// The preceding tables.
    pub input: LogicalPlan,
    /// An expression over the columns of `input`.
    pub argument: PlanExpr,
    /// A scan under an alias. It is not one of the node's inputs, because it cannot run by itself.
    pub table: LogicalPlan,
    /// The positions of the columns of `table` that the node returns, after those of `input`.
    pub columns: Vec<usize>,
    /// Whether a row for which `table` has no rows is kept, with NULLs.
    pub is_outer: bool,
    schema: DFSchemaRef,
}

impl LateralCall {
    /// Marks `factor`, which names a table, as called with `argument`.
    pub fn mark(factor: &mut TableFactor, argument: Expr) {
        if let TableFactor::Table { args, .. } = factor {
            let (name, arg) = (ident(ARGUMENT), FunctionArgExpr::Expr(argument));
            let named = FunctionArg::Named { name, arg, operator: FunctionArgOperator::RightArrow };
            *args = Some(TableFunctionArgs { args: vec![named], settings: None });
        }
    }

    /// Returns the node that `plan` is, if it is one of these.
    pub fn of(plan: &LogicalPlan) -> Option<&Self> {
        let LogicalPlan::Extension(Extension { node }) = plan else { return None };
        node.as_any().downcast_ref()
    }

    /// Returns the node as a plan, after its fields have been changed.
    pub fn into_plan(self) -> Result<LogicalPlan> {
        Ok(LogicalPlan::Extension(Extension { node: Arc::new(self.with_schema()?) }))
    }

    fn with_schema(self) -> Result<Self> {
        let added = self.columns.iter().map(|position| {
            let (table, field) = self.table.schema().qualified_field(*position);
            let is_nullable = field.is_nullable() || self.is_outer;
            (table.cloned(), Arc::new(field.as_ref().clone().with_nullable(is_nullable)))
        });
        let added = DFSchema::new_with_metadata(added.collect(), HashMap::<String, String>::new())?;
        let schema = self.input.schema().join(&added)?;
        // An input row may be repeated, so its keys are no longer unique.
        let schema = schema.with_functional_dependencies(FunctionalDependencies::empty())?;
        Ok(Self { schema: Arc::new(schema), ..self })
    }
}

impl PartialOrd for LateralCall {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        let order = (&self.input, &self.argument, &self.table, &self.columns, self.is_outer);
        order.partial_cmp(&(
            &other.input,
            &other.argument,
            &other.table,
            &other.columns,
            other.is_outer,
        ))
    }
}

impl UserDefinedLogicalNodeCore for LateralCall {
    fn name(&self) -> &str {
        "LateralCall"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<PlanExpr> {
        vec![self.argument.clone()]
    }

    /// DataFusion tells columns apart only by their bare names here. So a filter on an input column that has the name
    /// of one of the table's stays above the node, until `PushBelowCalls` moves it.
    fn prevent_predicate_push_down_columns(&self) -> HashSet<String> {
        self.table.schema().fields().iter().map(|field| field.name().clone()).collect()
    }

    fn necessary_children_exprs(&self, output_columns: &[usize]) -> Option<Vec<Vec<usize>>> {
        let passed_on = self.input.schema().fields().len();
        Some(vec![output_columns.iter().copied().filter(|column| *column < passed_on).collect()])
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LateralCall: {}", self.argument)
    }

    fn with_exprs_and_inputs(
        &self,
        mut exprs: Vec<PlanExpr>,
        mut inputs: Vec<LogicalPlan>,
    ) -> Result<Self> {
        Self { input: inputs.remove(0), argument: exprs.remove(0), ..self.clone() }.with_schema()
    }
}

/// Moves the parts of a filter that test only a [`LateralCall`]'s input below the call.
#[derive(Debug)]
pub(crate) struct PushBelowCalls;

impl OptimizerRule for PushBelowCalls {
    fn name(&self) -> &str {
        "push_below_calls"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Filter(filter) = &plan else { return Ok(Transformed::no(plan)) };
        let Some(call) = LateralCall::of(&filter.input) else { return Ok(Transformed::no(plan)) };
        let is_early = |test: &PlanExpr| {
            !test.is_volatile()
                && test.column_refs().iter().all(|column| call.input.schema().has_column(column))
        };
        let (early, late): (Vec<PlanExpr>, Vec<PlanExpr>) =
            split_conjunction_owned(filter.predicate.clone()).into_iter().partition(is_early);
        let Some(early) = conjunction(early) else { return Ok(Transformed::no(plan)) };
        let input = LogicalPlanBuilder::from(call.input.clone()).filter(early)?.build()?;
        let rows = LogicalPlanBuilder::from(LateralCall { input, ..call.clone() }.into_plan()?);
        conjunction(late)
            .into_iter()
            .try_fold(rows, LogicalPlanBuilder::filter)?
            .build()
            .map(Transformed::yes)
    }
}

/// If `factor` is [marked](LateralCall::mark), returns its argument.
pub(super) fn argument_of(factor: &TableFactor) -> Option<&Expr> {
    let TableFactor::Table { args: Some(call), .. } = factor else { return None };
    match &call.args[..] {
        [FunctionArg::Named { name, arg: FunctionArgExpr::Expr(argument), .. }]
            if name.value == ARGUMENT =>
        {
            Some(argument)
        }
        _ => None,
    }
}

/// Joins `left` with a table that is called with `argument`.
pub(super) fn join(
    left: Scope,
    Join { relation: mut table, join_operator, .. }: Join,
    argument: Expr,
    context: &mut dyn RelationPlannerContext,
) -> Result<Scope> {
    let Some((is_outer, condition)) = row_by_row(&join_operator) else {
        return not_impl_err!(
            "a LATERAL search in any join but a comma, CROSS JOIN, JOIN … ON, or LEFT JOIN … ON true"
        );
    };
    if let TableFactor::Table { args, .. } = &mut table {
        *args = None;
    }
    let (input, table) = (left.plan.clone(), context.plan(table)?);
    let argument = context.sql_to_expr(argument, input.schema())?;
    let (columns, schema) =
        (Vec::from_iter(0..table.schema().fields().len()), input.schema().clone());
    let call = LateralCall { input, argument, table, columns, is_outer, schema };
    let mut plan = LogicalPlanBuilder::from(call.into_plan()?);
    if let Some(condition) = condition {
        let condition = context.sql_to_expr(condition.clone(), plan.schema())?;
        plan = plan.filter(condition)?;
    }
    Ok(left.extend(plan.build()?))
}
