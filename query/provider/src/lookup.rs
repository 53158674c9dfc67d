//! Runs a plan that only fetches a few rows by an index, without DataFusion's physical planner and its threads.

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::{Expr, FetchType, LogicalPlan, SkipType, TableScan};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use fragmenta::{Result, Warning};
use futures::stream;

use crate::errors::{from_datafusion, to_datafusion};
use crate::table::{Provider, source_of};

/// Starts the optimized `plan` if it selects columns of one table on a local disk, in rows that an index narrows down to
/// a few. Returns its rows and warnings, or `None` for any other plan.
///
/// This call blocks, and so does polling the stream.
pub fn start_lookup(
    state: &SessionState,
    plan: &LogicalPlan,
) -> Result<Option<(SendableRecordBatchStream, Vec<Warning>)>> {
    let Some((scan, positions)) = selected_columns(plan) else { return Ok(None) };
    let Some(table) = source_of::<Provider>(scan).filter(|table| table.is_local()) else {
        return Ok(None);
    };
    let rows = table
        .plain_scan(state, scan.projection.as_deref(), &scan.filters)
        .map_err(from_datafusion)?;
    let rows = scan.fetch.into_iter().fold(rows, |rows, limit| rows.limit(limit as u64));
    let batches = rows.batches()?;
    if !batches.is_lookup() {
        return Ok(None);
    }
    let schema = plan.schema().inner().clone();
    let columns = schema.clone();
    let select = move |batch: Result<RecordBatch>| {
        let batch = batch.map_err(to_datafusion)?;
        let selected = positions.iter().map(|position| batch.column(*position).clone()).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(columns.clone(), selected, &options)?)
    };
    let stream = RecordBatchStreamAdapter::new(schema, stream::iter(batches.map(select)));
    Ok(Some((Box::pin(stream), rows.warnings()?)))
}

/// If `plan` returns the rows of a filtered scan, returns that scan and the position in it of each column.
pub(crate) fn selected_columns(plan: &LogicalPlan) -> Option<(&TableScan, Vec<usize>)> {
    match plan {
        LogicalPlan::TableScan(scan) if !scan.filters.is_empty() && scan.skip.is_none() => {
            Some((scan, (0..scan.projected_schema.fields().len()).collect()))
        }
        LogicalPlan::SubqueryAlias(alias) => selected_columns(&alias.input),
        LogicalPlan::Limit(limit) => {
            let (SkipType::Literal(0), FetchType::Literal(Some(rows))) =
                (limit.get_skip_type().ok()?, limit.get_fetch_type().ok()?)
            else {
                return None;
            };
            selected_columns(&limit.input)
                .filter(|(scan, _)| scan.fetch.is_some_and(|fetch| fetch <= rows))
        }
        LogicalPlan::Projection(list) => {
            let (scan, below) = selected_columns(&list.input)?;
            let position = |expr: &Expr| {
                let expr = if let Expr::Alias(alias) = expr { &alias.expr } else { expr };
                Some(below[list.input.schema().maybe_index_of_column(expr.try_as_col()?)?])
            };
            Some((scan, list.expr.iter().map(position).collect::<Option<_>>()?))
        }
        _ => None,
    }
}
