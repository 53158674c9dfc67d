//! Traces a column of an operator's output to the inputs whose rows may be filtered by it.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::JoinType;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::UnionExec;
use fragmenta_semantics::ORDER_KEY_FUNCTION;

use crate::table::{Hint, HintSource};

fn plain_column(expr: &Arc<dyn PhysicalExpr>) -> Option<usize> {
    expr.downcast_ref::<Column>().map(Column::index)
}

/// Returns the column that `expr` reads, if `expr` has the same keys as that column.
pub(super) fn key_column(expr: &Arc<dyn PhysicalExpr>, schema: &Schema) -> Option<usize> {
    let Some(cast) = expr.downcast_ref::<CastExpr>() else { return plain_column(expr) };
    let (from, to) = (cast.expr().data_type(schema).ok()?, cast.cast_type());
    let is_wider = from.primitive_width() <= to.primitive_width();
    let keeps_keys = (from.is_signed_integer() && to.is_signed_integer() && is_wider)
        || (from.is_unsigned_integer() && to.is_unsigned_integer() && is_wider)
        || (from.is_string() && to.is_string());
    key_column(cast.expr(), schema).filter(|_| keeps_keys)
}

/// Returns the columns that a sort orders by, unless it orders by an expression, which could fail.
pub(super) fn sort_columns(sort: &SortExec) -> Option<Vec<usize>> {
    let column = |key: &Arc<dyn PhysicalExpr>| match key.downcast_ref::<ScalarFunctionExpr>() {
        Some(call) if call.name() == ORDER_KEY_FUNCTION => plain_column(call.args().first()?),
        _ => plain_column(key),
    };
    sort.expr().iter().map(|key| column(&key.expr)).collect()
}

/// Returns each input of `plan` to which `hint` applies as well, with the hint's columns in that input.
///
/// It applies if leaving out that input's failing rows removes or changes only output rows that fail too.
pub(super) fn sources(plan: &Arc<dyn ExecutionPlan>, hint: &Hint) -> Vec<(usize, Vec<usize>)> {
    let is_of_keys = matches!(hint.source, HintSource::Keys(_));
    let mapped = |source: &dyn Fn(usize) -> Option<usize>| {
        let columns: Option<Vec<usize>> = hint.columns.iter().copied().map(source).collect();
        Vec::from_iter(columns.map(|columns| (0, columns)))
    };
    let column = |expr: &Arc<dyn PhysicalExpr>| match is_of_keys {
        true => key_column(expr, &plan.children()[0].schema()),
        false => plain_column(expr),
    };
    if plan.fetch().is_some() {
        Vec::new()
    } else if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        mapped(&|index| column(&projection.expr()[index].expr))
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        mapped(&|index| Some(filter.projection().as_ref().map_or(index, |kept| kept[index])))
    } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
        let groups = aggregate.group_expr();
        let is_plain = is_of_keys && groups.is_single() && aggregate.limit_options().is_none();
        mapped(&|index| column(&groups.expr().get(index).filter(|_| is_plain)?.0))
    } else if let Some(join) = plan.downcast_ref::<HashJoinExec>().filter(|_| is_of_keys) {
        in_join(join, hint.columns[0])
            .into_iter()
            .map(|(side, column)| (side, vec![column]))
            .collect()
    } else if plan.downcast_ref::<UnionExec>().is_some() && is_of_keys {
        (0..plan.children().len()).map(|child| (child, hint.columns.clone())).collect()
    } else if plan.downcast_ref::<RepartitionExec>().is_some()
        || plan.downcast_ref::<CoalescePartitionsExec>().is_some()
        || plan.downcast_ref::<CooperativeExec>().is_some()
    {
        mapped(&Some)
    } else {
        Vec::new()
    }
}

/// Returns the side and the column that an output column comes from. If that column is a key of the join, it also
/// returns the other side's key, because only equal keys there can affect the row.
fn in_join(join: &HashJoinExec, output: usize) -> Vec<(usize, usize)> {
    use JoinType::*;
    let schemas = [join.left().schema(), join.right().schema()];
    let index = join.projection.as_ref().map_or(output, |kept| kept[output]);
    let left_columns = schemas[0].fields().len();
    let (side, column) = match join.join_type() {
        Inner | Left | LeftSemi | LeftAnti | LeftMark if index < left_columns => (0, index),
        Inner | Right if index >= left_columns => (1, index - left_columns),
        RightSemi | RightAnti | RightMark if index < schemas[1].fields().len() => (1, index),
        _ => return Vec::new(),
    };
    let partners = join.on().iter().filter(|_| !join.null_aware).filter_map(|(left, right)| {
        let keys = [key_column(left, &schemas[0])?, key_column(right, &schemas[1])?];
        (keys[side] == column).then_some((1 - side, keys[1 - side]))
    });
    std::iter::once((side, column)).chain(partners).collect()
}
