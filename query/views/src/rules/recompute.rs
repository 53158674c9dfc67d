//! The change rule for an operator that needs all rows of a partition: a window, an aggregate with no inverse, or an
//! `ASOF` join.
//!
//! DataFusion runs the operator on the partitions that the delta touches. The rule keeps the operator's output, and
//! subtracts that. So a result need not come out the same twice, as a sum of floats or an order of ties may not.

use std::fmt::{self, Display};
use std::sync::Arc;

use datafusion::catalog::default_table_source::provider_as_source;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use fragmenta::{Database, Error, Result};
use fragmenta_memory::Spool;
use fragmenta_provider::{from_datafusion, streaming_table, to_datafusion};

use super::Node;
use crate::delta::{BATCH_ROWS, Delta, Sink, retyped};
use crate::execute::execute;
use crate::state::{Buffer, Codec, Index, Ranges, Runs, Weighted};

/// Every input is an index. Its first `keys` columns are the partition's key, and so are those of the output.
#[derive(Debug, PartialEq)]
pub(crate) struct Recompute {
    pub(crate) keys: usize,
    /// The operator, whose inputs are placeholders with the inputs' columns.
    pub(crate) plan: LogicalPlan,
}

impl Recompute {
    /// Emits the output's delta, and returns the index of the output with that delta.
    pub(super) fn advance(
        &self,
        node: &Node,
        inputs: &[(&Index, &Codec)],
        old: &Index,
        is_build: bool,
        database: &Database,
        emit: Sink<'_>,
    ) -> Result<Index> {
        let old = old.with_delta(None);
        if !is_build && inputs.iter().all(|(index, _)| index.delta().is_empty()) {
            return Ok(old);
        }
        let touched = self.touched_keys(inputs, database)?;
        let (changed, mut removed) = (Buffer::new(database), Weighted::default());
        let mut spools = Vec::from_iter(inputs.iter().map(|_| Spool::new(database.memory())));
        for keys in touched.after().all(database)? {
            let partitions = Ranges::of_keys(keys?.entries.iter());
            for (((index, codec), spool), placeholder) in
                inputs.iter().zip(&mut spools).zip(self.plan.inputs())
            {
                spool_rows(index.after(), &partitions, codec, placeholder, spool, database)?;
            }
            old.after().visit(&partitions, |_, stored| {
                while let Some((entry, weight)) = stored.next()? {
                    changed.gather(&mut removed, entry, -weight)?;
                }
                Ok(())
            })?;
        }
        changed.push(removed)?;
        for rows in execute(&self.plan_over(spools)?, database)? {
            changed.push(node.codec.encode_delta(Delta::uniform(&rows?, &node.fields, 1)?)?)?;
        }
        let changed = changed.finish()?;
        Runs::of(&changed).emit(&node.codec, database, emit)?;
        Ok(old.then(changed))
    }

    /// Returns the keys of the partitions in which an input has changed.
    fn touched_keys(&self, inputs: &[(&Index, &Codec)], database: &Database) -> Result<Index> {
        let keys = Buffer::new(database);
        for (index, codec) in inputs {
            index.delta().for_each_key(codec, self.keys, |partitions| {
                let mut batch = Weighted::default();
                (0..partitions.len())
                    .for_each(|position| batch.push(partitions.get(position).0, 1));
                keys.push(batch)
            })?;
        }
        Ok(Index::default().then(keys.finish()?))
    }

    /// Returns the operator with each placeholder replaced by a scan of a spool.
    fn plan_over(&self, spools: Vec<Spool>) -> Result<LogicalPlan> {
        let mut spools = spools.into_iter().map(Arc::new);
        let mut scan = |placeholder: LogicalPlan| {
            let (Some(rows), Some((Some(name), _))) =
                (spools.next(), placeholder.schema().iter().next())
            else {
                return Err(Error::internal("an operator's input has no rows or no column"));
            };
            let schema = placeholder.schema().inner().clone();
            let table = streaming_table(
                schema.clone(),
                rows.bytes() / rows.row_count().max(1),
                move || {
                    let (rows, schema) = (rows.clone(), schema.clone());
                    (0..rows.batch_count()).map(move |number| retyped(&schema, &rows.get(number)?))
                },
            )?;
            let scan = LogicalPlanBuilder::scan(name.clone(), provider_as_source(table), None);
            scan.and_then(LogicalPlanBuilder::build).map_err(from_datafusion)
        };
        let plan = self
            .plan
            .clone()
            .map_children(|input| scan(input).map(Transformed::yes).map_err(to_datafusion));
        Ok(plan.map_err(from_datafusion)?.data)
    }
}

/// Appends every copy of the rows in `partitions` to `spool`, with the columns of `placeholder`.
fn spool_rows(
    rows: Runs<'_>,
    partitions: &Ranges,
    codec: &Codec,
    placeholder: &LogicalPlan,
    spool: &mut Spool,
    database: &Database,
) -> Result<()> {
    let max_bytes = database.memory().batch_bytes() / 4;
    let mut flush = |batch: Weighted| {
        let mut copies =
            codec.decode_delta(batch)?.copies(placeholder.schema().inner().clone(), max_bytes);
        copies.try_for_each(|rows| spool.push(rows?))
    };
    let mut batch = Weighted::default();
    rows.visit(partitions, |_, partition| {
        while let Some((entry, weight)) = partition.next()? {
            batch.push(entry, weight);
            if batch.len() == BATCH_ROWS || batch.bytes() >= max_bytes {
                flush(std::mem::take(&mut batch))?;
            }
        }
        Ok(())
    })?;
    flush(batch)
}

impl Display for Recompute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Recompute({} to partition by; {})", self.keys, self.plan.display())
    }
}
