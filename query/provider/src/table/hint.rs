//! What a scan learns from the operators above it while the query runs.

use std::error::Error;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::Schema;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use fragmenta::{Predicate, Scan};
use fragmenta_filter::{Expression, KeyFilter};
use tokio::sync::watch;

/// `None` until a join has read its left side. Then it holds a filter of that side's keys, unless there are too many.
pub(crate) type JoinKeys = Option<Option<Arc<KeyFilter>>>;

/// A test of some columns of a plan's output. The rows that fail it will be discarded.
#[derive(Clone, Debug)]
pub(crate) struct Hint {
    pub(crate) columns: Vec<usize>,
    pub(crate) source: HintSource,
}

#[derive(Clone, Debug)]
pub(crate) enum HintSource {
    /// The keys of a join, for one column.
    Keys(watch::Receiver<JoinKeys>),
    /// The threshold of a top k, as a test of a batch that has just the hint's columns.
    TopK(Arc<dyn PhysicalExpr>),
}

impl HintSource {
    /// `threshold` reads `columns` of the sort's input.
    pub(crate) fn top_k(threshold: &Arc<dyn PhysicalExpr>, columns: &[usize]) -> Result<Self> {
        let renumbered = threshold.clone().transform_up(|expr| {
            let Some(column) = expr.downcast_ref::<Column>() else {
                return Ok(Transformed::no(expr));
            };
            let position = columns.iter().take_while(|index| **index != column.index()).count();
            Ok(Transformed::yes(Arc::new(Column::new(column.name(), position)) as _))
        })?;
        Ok(Self::TopK(renumbered.data))
    }
}

impl Hint {
    /// Waits until the hint is known, and gives it to `scan`, whose output has `schema`.
    pub(super) async fn apply(self, scan: Scan, schema: &Schema) -> Scan {
        let columns =
            Vec::from_iter(self.columns.iter().map(|index| schema.field(*index).name().clone()));
        match self.source {
            HintSource::TopK(test) => {
                scan.hint(Predicate::call(Arc::new(Threshold { columns, test })))
            }
            HintSource::Keys(mut keys) => {
                let keys =
                    keys.wait_for(Option::is_some).await.ok().and_then(|keys| keys.clone()?);
                keys.into_iter().fold(scan, |scan, keys| scan.hint_keys(&columns[0], keys))
            }
        }
    }

    pub(super) fn describe(&self, schema: &Schema) -> String {
        let kind = if matches!(self.source, HintSource::Keys(_)) { "join" } else { "top k" };
        format!("{} ({kind})", schema.field(self.columns[0]).name())
    }
}

#[derive(Debug)]
struct Threshold {
    columns: Vec<String>,
    test: Arc<dyn PhysicalExpr>,
}

impl fmt::Display for Threshold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.test.fmt(f)
    }
}

impl Expression for Threshold {
    fn columns(&self) -> Vec<String> {
        self.columns.clone()
    }

    fn evaluate(&self, input: &RecordBatch) -> Result<ArrayRef, Box<dyn Error + Send + Sync>> {
        Ok(self.test.evaluate(input)?.into_array(input.num_rows())?)
    }
}
