//! Evaluates the tree of change rules for one incremental refresh.
//!
//! Every node supports two operations. [`Evaluation::delta`] returns how its output changed, and is
//! called once per node, inputs first. [`Evaluation::probe`] returns its rows with certain keys, as
//! of the new table versions. A probe is passed down the tree until it reaches a table, where an
//! index may serve it, or an arrangement, or an aggregate's state.
//!
//! Deltas and probe results are held in memory. If one is too large, the evaluation fails and the
//! caller rebuilds the view.

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::{cast, concat_batches};
use datafusion::common::Column;
use datafusion::logical_expr::{Expr, LogicalPlan};
use foldhash::HashSet;
use fragmenta::{Error, Result, Scan, Snapshot, Version};
use fragmenta_format::Lineage;

use super::ViewPlan;
use super::keys::{Keys, Probe};
use super::node::{Node, Rule, Source, all_physical};
use super::weighted::{Encoded, WeightedRows, batch_of, evaluate, retyped};

/// One incremental step, from the table versions in `from` to those that `view_plan` reads.
pub(super) struct Evaluation<'a> {
    pub(super) view_plan: &'a ViewPlan,
    pub(super) from: &'a Lineage,
    /// For each aggregate, its old state, and the delta of that state once it is computed. A node
    /// computes its inputs' deltas before it probes them, so a probe always finds the delta here.
    pub(super) states: Vec<(&'a dyn Probe, Option<WeightedRows>)>,
    /// The number of source rows that may have changed.
    pub(super) changed_rows: u64,
}

impl Evaluation<'_> {
    /// Returns the delta of the node's output.
    pub(super) fn delta(&mut self, node: &Node) -> Result<WeightedRows> {
        self.view_plan.database.monitor().check()?;
        match &node.rule {
            Rule::Table(source) => self.table_delta(node, source),
            // `TIMESTAMP AS OF` a future time resolves to the latest version, which may have
            // advanced since the last refresh.
            Rule::Version(named) if self.version_before(named)? < named.version() => {
                Err(Error::invalid(
                    "the table version that the query names has changed since the last refresh",
                ))
            }
            Rule::Constant | Rule::Version(_) => Ok(WeightedRows::empty(&node.schema)),
            Rule::Join(join) => join.delta(self, node),
            Rule::Aggregate(aggregate) => aggregate.delta(self, node),
            _ => {
                let deltas = node
                    .inputs
                    .iter()
                    .map(|input| self.delta(input))
                    .collect::<Result<Vec<WeightedRows>>>()?;
                apply_per_row(node, deltas)
            }
        }
    }

    /// Returns exactly the node's current rows that have one of `keys`, each with the weight 1.
    pub(super) fn probe(&self, node: &Node, keys: &Keys) -> Result<WeightedRows> {
        if keys.count() == Some(0) {
            return Ok(WeightedRows::empty(&node.schema));
        }
        let found = self.probe_superset(node, keys)?;
        let Some(count) = keys.count() else { return Ok(found) };
        let found_keys = evaluate(
            &all_physical(&keys.exprs, node.plan.schema(), &self.view_plan.session)?,
            &found.rows,
        )?;
        let (wanted, found_keys) =
            (Encoded::keys(&keys.values)?, Encoded::keys(&cast_like(&keys.values, found_keys)?)?);
        let wanted: HashSet<&[u8]> = (0..count).map(|row| wanted.get(row)).collect();
        found.retain(|row| wanted.contains(found_keys.get(row)))
    }

    /// Like [`probe`](Self::probe), but may also return rows with other keys.
    fn probe_superset(&self, node: &Node, keys: &Keys) -> Result<WeightedRows> {
        let schema = node.plan.schema();
        match &node.rule {
            Rule::Table(source) => {
                let key_filter = keys.predicate(&source.snapshot, &self.view_plan.session)?;
                self.read(
                    node,
                    source,
                    key_filter.into_iter().fold(source.snapshot.scan(), Scan::filter),
                )
            }
            Rule::Constant | Rule::Version(_) => {
                self.gather(node, self.view_plan.execute(&node.plan)?)
            }
            Rule::Join(join) => join.probe_superset(self, node, keys),
            Rule::Aggregate(aggregate) => aggregate.probe_superset(self, node, keys),
            Rule::Reused(reused) => {
                let named = keys.rewrite_for_input(schema, |index| {
                    Some(Expr::Column(Column::new_unqualified(schema.field(index).name())))
                });
                match reused.find(&named, &node.schema, &self.view_plan.session)? {
                    Some(found) => self.gather(node, found.into_iter().map(Ok)),
                    None => self.probe_inputs(node, keys),
                }
            }
            _ => self.probe_inputs(node, keys),
        }
    }

    /// Answers a probe of a filter, projection or union by probing its inputs.
    fn probe_inputs(&self, node: &Node, keys: &Keys) -> Result<WeightedRows> {
        let source = |input: &Node, index: usize| match &node.plan {
            LogicalPlan::Projection(map) => map.expr[index].clone(),
            _ => input.column(index),
        };
        let found = node.inputs.iter().map(|input| {
            self.probe(
                input,
                &keys.rewrite_for_input(node.plan.schema(), |index| Some(source(input, index))),
            )
        });
        apply_per_row(node, found.collect::<Result<_>>()?)
    }

    fn version_before(&self, table: &Snapshot) -> Result<Version> {
        let version = self.from.get(&table.table().object_id()).copied();
        version
            .ok_or_else(|| Error::invalid("the query reads a table that the last refresh did not"))
    }

    /// Returns the delta of a table scan: the changed rows as they are now with the weight +1, and
    /// as they were with the weight −1.
    fn table_delta(&mut self, node: &Node, source: &Source) -> Result<WeightedRows> {
        let difference =
            source.snapshot.difference(self.version_before(&source.snapshot)?, &source.reads)?;
        self.changed_rows += difference.rows;
        if difference.rows == 0 {
            return Ok(WeightedRows::empty(&node.schema));
        }
        self.read(node, source, difference.after)?
            .plus(&self.read(node, source, difference.before)?.negated())
    }

    fn read(&self, node: &Node, source: &Source, scan: Scan) -> Result<WeightedRows> {
        let scan = source.filter.iter().cloned().fold(scan, Scan::filter);
        self.gather(
            node,
            scan.select(node.schema.fields().iter().map(|field| field.name())).batches()?,
        )
    }

    /// Collects `batches` into one batch with the node's schema and the weight 1. Fails if the rows
    /// are too large to hold.
    pub(super) fn gather(
        &self,
        node: &Node,
        batches: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<WeightedRows> {
        let (mut all, mut bytes) = (Vec::new(), 0);
        for batch in batches {
            let batch = retyped(&node.schema, &batch?)?;
            bytes += batch
                .columns()
                .iter()
                .map(|values| values.to_data().get_slice_memory_size())
                .sum::<Result<usize, _>>()?;
            self.check_size(bytes)?;
            all.push(batch);
        }
        let rows = match node.schema.fields().is_empty() {
            true => batch_of(&node.schema, &[], all.iter().map(RecordBatch::num_rows).sum())?,
            false => concat_batches(&node.schema, &all)?,
        };
        Ok(WeightedRows::uniform(rows, 1))
    }

    /// Fails if `bytes` exceeds an eighth of the memory limit, or if the refresh was cancelled.
    pub(super) fn check_size(&self, bytes: usize) -> Result<()> {
        self.view_plan.database.monitor().check()?;
        match bytes as u64 > self.view_plan.database.memory_limit() / 8 {
            true => Err(Error::MemoryLimit {
                message: "the delta is too large to hold in memory".to_owned(),
            }),
            false => Ok(()),
        }
    }
}

/// Applies a filter, projection or union to rows from each of its inputs. These operators treat
/// each row independently, so the same code serves deltas and probes.
fn apply_per_row(node: &Node, inputs: Vec<WeightedRows>) -> Result<WeightedRows> {
    inputs.into_iter().filter(|input| !input.is_empty()).try_fold(
        WeightedRows::empty(&node.schema),
        |all, input| {
            let (columns, rows) = match &node.rule {
                Rule::Map(exprs) => (evaluate(exprs, &input.rows)?, input),
                Rule::Filter(predicate) => input
                    .filter(predicate)
                    .map(|passing| (passing.rows.columns().to_vec(), passing))?,
                _ => (input.rows.columns().to_vec(), input),
            };
            all.plus(&rows.with_columns(&node.schema, &columns)?)
        },
    )
}

/// Casts each of `columns` to the type of the corresponding array in `others`.
pub(super) fn cast_like(others: &[ArrayRef], columns: Vec<ArrayRef>) -> Result<Vec<ArrayRef>> {
    columns.iter().zip(others).map(|(values, other)| Ok(cast(values, other.data_type())?)).collect()
}
