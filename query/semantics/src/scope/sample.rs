//! Plans `TABLESAMPLE`. Rows are always sampled individually, whichever method the query names.

use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::{
    DataType as ArrowType, Field, FieldRef, Float64Type, UInt64Type,
};
use datafusion::common::{Result, plan_err};
use datafusion::functions::math::expr_fn::random;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{
    ColumnarValue, Expr as PlanExpr, LogicalPlan, LogicalPlanBuilder, ScalarFunctionArgs, col, lit,
};
use datafusion::sql::sqlparser::ast::*;

use crate::kernel::{Kernel, call, on_arrays, strict_result};

const ROW_NUMBER: &str = "$row_number";
const DRAW: &str = "$draw";

pub(super) fn take_from(factor: &mut TableFactor) -> Option<Box<TableSample>> {
    let (TableFactor::Table { sample, .. } | TableFactor::Derived { sample, .. }) = factor else {
        return None;
    };
    sample.take().map(
        |(TableSampleKind::BeforeTableAlias(sample) | TableSampleKind::AfterTableAlias(sample))| {
            sample
        },
    )
}

fn number<T: std::str::FromStr>(value: &Value) -> Option<T> {
    if let Value::Number(digits, _) = value { digits.parse().ok() } else { None }
}

pub(super) fn plan(input: LogicalPlan, sample: TableSample) -> Result<LogicalPlan> {
    let (size, unit) = match &sample.quantity {
        Some(TableSampleQuantity { value: Expr::Value(size), unit, .. }) => {
            (&size.value, unit.or(sample.name.map(|_| TableSampleUnit::Percent)))
        }
        _ => (&Value::Null, None),
    };
    let columns: Vec<PlanExpr> =
        input.schema().columns().into_iter().map(PlanExpr::Column).collect();
    let mut rows = LogicalPlanBuilder::from(input);
    let draw = match &sample.seed {
        None => random(),
        Some(seed) => {
            let Some(seed) = number(&seed.value.value) else {
                return plan_err!("the seed of TABLESAMPLE must be a whole number");
            };
            rows = rows.window([row_number().alias(ROW_NUMBER)])?;
            call(SeededDraw(seed), [col(ROW_NUMBER)])
        }
    };
    let rows = rows.project(columns.iter().cloned().chain([draw.alias(DRAW)]))?;
    let sampled = match unit {
        Some(TableSampleUnit::Rows) if let Some(count) = number(size) => {
            rows.sort([col(DRAW).sort(true, false)])?.limit(0, Some(count))?
        }
        Some(TableSampleUnit::Percent) if let Some(percent @ 0.0..=100.0) = number::<f64>(size) => {
            rows.filter(col(DRAW).lt(lit(percent / 100.0)))?
        }
        _ => {
            return plan_err!(
                "TABLESAMPLE takes a whole number of ROWS, or a PERCENT from 0 to 100, as in TABLESAMPLE (10 PERCENT)"
            );
        }
    };
    sampled.project(columns)?.build()
}

/// Returns a pseudorandom number in `[0, 1)` that depends only on the seed and the row number. The
/// multiplier decorrelates consecutive rows.
#[derive(Debug, PartialEq, Eq, Hash)]
struct SeededDraw(u64);

impl Kernel for SeededDraw {
    fn name(&self) -> &str {
        "seeded_draw"
    }

    fn result(&self, arguments: &[FieldRef]) -> Result<Field> {
        Ok(strict_result(ArrowType::Float64, arguments))
    }

    fn invoke(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let draw = |row: u64| {
            fastrand::Rng::with_seed(
                fastrand::Rng::with_seed(self.0).u64(..) ^ row.wrapping_mul(0x9E37_79B9_7F4A_7C15),
            )
            .f64()
        };
        on_arrays(&call.args, |rows| {
            Ok(Arc::new(rows[0].as_primitive::<UInt64Type>().unary::<_, Float64Type>(draw)))
        })
    }
}
