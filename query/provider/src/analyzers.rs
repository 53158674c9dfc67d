//! An analyzer rule that gives each full-text match the text analyzer of its column's index.

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, ScalarUDF, ScalarUDFImpl, TableScan};
use datafusion::optimizer::AnalyzerRule;
use fragmenta::Analyzers;
use fragmenta_semantics::LateralCall;

use crate::table::{Operands, below, snapshot_of};
use crate::words::TextFunction;

#[derive(Debug)]
pub(crate) struct FindAnalyzers;

impl AnalyzerRule for FindAnalyzers {
    fn name(&self) -> &str {
        "find_analyzers"
    }

    fn analyze(&self, plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
        let rewrite_node = |node: LogicalPlan| {
            let is_call = |expr: &Expr| {
                Ok(
                    matches!(expr, Expr::ScalarFunction(call) if TextFunction::of(&call.func).is_some()),
                )
            };
            let stop_at_call = |expr: &Expr| {
                Ok(if expr.exists(is_call)? {
                    TreeNodeRecursion::Stop
                } else {
                    TreeNodeRecursion::Continue
                })
            };
            if node.apply_expressions(stop_at_call)? != TreeNodeRecursion::Stop {
                return Ok(Transformed::no(node));
            }
            let inputs: Vec<LogicalPlan> = node.inputs().into_iter().cloned().collect();
            let (inputs, names) = (Vec::from_iter(&inputs), NamePreserver::new(&node));
            node.map_expressions(|expr| {
                let name = names.save(&expr);
                let rewritten = expr.transform_up(|expr| match expr {
                    Expr::ScalarFunction(ref call)
                        if let Some(function) = TextFunction::of(&call.func) =>
                    {
                        with_analyzers(function, &call.args, &inputs, config).map(Transformed::yes)
                    }
                    other => Ok(Transformed::no(other)),
                })?;
                Ok(rewritten.update_data(|expr| name.restore(expr)))
            })
        };
        plan.transform_up_with_subqueries(rewrite_node).data()
    }
}

/// Returns a call of `function` that has the analyzers of its text's column.
fn with_analyzers(
    function: &TextFunction,
    arguments: &[Expr],
    inputs: &[&LogicalPlan],
    config: &ConfigOptions,
) -> Result<Expr> {
    let written = function.split(arguments).0;
    let mut analyzers = Analyzers::default();
    let mut partition = Vec::new();
    if let Some((scan, text)) = written.first().and_then(|text| origin(text, inputs))
        && let Some(snapshot) = snapshot_of(scan)
        && let Some(operand) = Operands::new(&snapshot, config).exactly(&text)
    {
        analyzers = snapshot.analyzers(operand);
        for name in snapshot.partition_columns().iter().filter(|_| analyzers.only().is_none()) {
            let is_partition_column = |column: &Expr| {
                origin(column, inputs).is_some_and(|(other, column)| {
                    std::ptr::eq(other, scan)
                        && column.try_as_col().is_some_and(|column| column.name == *name)
                })
            };
            let mut columns =
                inputs.iter().flat_map(|input| input.schema().columns()).map(Expr::Column);
            let Some(column) = columns.find(is_partition_column) else {
                return plan_err!(
                    "the analyzer of {text} depends on the partition, so {} needs the column '{name}' too; select it in the subquery",
                    function.name()
                );
            };
            partition.push(column);
        }
    }
    let function = function.clone().with_analyzers(analyzers, partition.len());
    Ok(ScalarUDF::from(function).call([written, &partition].concat()))
}

/// Traces `expr` down the plan. Returns the scan that it comes from, and `expr` in terms of that scan's columns.
fn origin<'a>(expr: &Expr, inputs: &[&'a LogicalPlan]) -> Option<(&'a TableScan, Expr)> {
    let has_all =
        |schema: &DFSchema| expr.column_refs().iter().all(|column| schema.has_column(column));
    match inputs.iter().find(|input| has_all(input.schema()))? {
        LogicalPlan::TableScan(scan) => Some((scan, expr.clone())),
        LogicalPlan::Subquery(lateral) => origin(expr, &[&lateral.subquery]),
        plan if let Some(call) = LateralCall::of(plan) => origin(expr, &[&call.input, &call.table]),
        plan => origin(below(expr, plan).as_ref().unwrap_or(expr), &plan.inputs()),
    }
}
