//! An analyzer rule that gives each full-text match the text analyzer of its column's index.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;
use fragmenta_filter::Analyzer;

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
            node.map_expressions(|expr| {
                expr.transform_up(|expr| match expr {
                    Expr::ScalarFunction(mut call)
                        if let Some(function) = TextFunction::of(&call.func).cloned() =>
                    {
                        let analyzer = call.args.first().and_then(|text| {
                            analyzer_of(text, &inputs.iter().collect::<Vec<_>>(), config)
                        });
                        call.func =
                            Arc::new(function.with_analyzer(analyzer.unwrap_or_default()).into());
                        Ok(Transformed::yes(Expr::ScalarFunction(call)))
                    }
                    other => Ok(Transformed::no(other)),
                })
            })
        };
        plan.transform_up_with_subqueries(rewrite_node).data()
    }
}

/// Traces `text` down the plan to the table that it comes from, and returns that column's text
/// analyzer.
fn analyzer_of(text: &Expr, inputs: &[&LogicalPlan], config: &ConfigOptions) -> Option<Analyzer> {
    let input = inputs
        .iter()
        .find(|input| text.column_refs().iter().all(|column| input.schema().has_column(column)))?;
    match input {
        LogicalPlan::TableScan(scan) => {
            let snapshot = snapshot_of(scan)?;
            Operands::new(&snapshot, config).exactly(text).map(|operand| snapshot.analyzer(operand))
        }
        _ => analyzer_of(below(text, input).as_ref().unwrap_or(text), &input.inputs(), config),
    }
}
