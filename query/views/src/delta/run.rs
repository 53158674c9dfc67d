//! The two things that every rule can do: give its change, and give its new rows for some keys.

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::{cast, concat_batches};
use datafusion::common::Column;
use datafusion::logical_expr::{Expr, LogicalPlan};
use foldhash::HashSet;
use fragmenta::{Error, Result, Scan, Snapshot, Version};
use fragmenta_format::Lineage;

use super::ViewPlan;
use super::keys::{Keyed, Keys};
use super::node::{Node, Rule, Source, all_physical};
use super::weighted::{Encoded, Weighted, evaluate, retyped, typed};

/// One step from older versions of a query's tables to those that it was planned on.
pub(super) struct Run<'a> {
    pub(super) view_plan: &'a ViewPlan,
    pub(super) from: &'a Lineage,
    /// The groups of each aggregate as they were, and their change. That is known before anything above asks for them.
    pub(super) states: Vec<(&'a dyn Keyed, Option<Weighted>)>,
    /// The rows of tables that may have changed.
    pub(super) changed_rows: u64,
}

impl Run<'_> {
    pub(super) fn change(&mut self, node: &Node) -> Result<Weighted> {
        self.view_plan.database.monitor().check()?;
        match &node.rule {
            Rule::Table(source) => self.table_change(node, source),
            // A time in the future names the latest version, so it may name a new one now.
            Rule::Version(named) if self.version_before(named)? < named.version() => {
                Err(Error::invalid("it reads another version than before"))
            }
            Rule::Constant | Rule::Version(_) => Ok(Weighted::none(&node.schema)),
            Rule::Join(join) => join.change(self, node),
            Rule::Aggregate(aggregate) => aggregate.change(self, node),
            _ => {
                let changes = node
                    .inputs
                    .iter()
                    .map(|input| self.change(input))
                    .collect::<Result<Vec<Weighted>>>()?;
                row_by_row(node, changes)
            }
        }
    }

    /// Exactly those of a node's new rows that have one of `keys`, each with the weight 1.
    pub(super) fn probe(&self, node: &Node, keys: &Keys) -> Result<Weighted> {
        if keys.count() == Some(0) {
            return Ok(Weighted::none(&node.schema));
        }
        let found = self.fetch(node, keys)?;
        let Some(count) = keys.count() else { return Ok(found) };
        let own = evaluate(
            &all_physical(&keys.exprs, node.plan.schema(), &self.view_plan.state)?,
            &found.rows,
        )?;
        let (wanted, own) =
            (Encoded::keys(&keys.values)?, Encoded::keys(&like(&keys.values, own)?)?);
        let wanted: HashSet<&[u8]> = (0..count).map(|row| wanted.get(row)).collect();
        found.retain(|row| wanted.contains(own.get(row)))
    }

    /// Like [`probe`](Self::probe), but it may give others of the node's rows too.
    fn fetch(&self, node: &Node, keys: &Keys) -> Result<Weighted> {
        let schema = node.plan.schema();
        match &node.rule {
            Rule::Table(source) => {
                let narrowing = keys.predicate(&source.snapshot, &self.view_plan.state)?;
                self.read(
                    node,
                    source,
                    narrowing.into_iter().fold(source.snapshot.scan(), Scan::filter),
                )
            }
            Rule::Constant | Rule::Version(_) => {
                self.gather(node, self.view_plan.execute(&node.plan)?)
            }
            Rule::Join(join) => join.fetch(self, node, keys),
            Rule::Aggregate(aggregate) => aggregate.fetch(self, node, keys),
            Rule::Reused(reused) => {
                let named = keys.onto(schema, |at| {
                    Some(Expr::Column(Column::new_unqualified(schema.field(at).name())))
                });
                match reused.find(&named, &node.schema, &self.view_plan.state)? {
                    Some(found) => self.gather(node, found.into_iter().map(Ok)),
                    None => self.fetch_below(node, keys),
                }
            }
            _ => self.fetch_below(node, keys),
        }
    }

    fn fetch_below(&self, node: &Node, keys: &Keys) -> Result<Weighted> {
        let source = |input: &Node, at: usize| match &node.plan {
            LogicalPlan::Projection(map) => map.expr[at].clone(),
            _ => input.column(at),
        };
        let found = node.inputs.iter().map(|input| {
            self.probe(input, &keys.onto(node.plan.schema(), |at| Some(source(input, at))))
        });
        row_by_row(node, found.collect::<Result<_>>()?)
    }

    fn version_before(&self, table: &Snapshot) -> Result<Version> {
        let version = self.from.get(&table.table().object_id()).copied();
        version.ok_or_else(|| Error::invalid("it reads another table than before"))
    }

    fn table_change(&mut self, node: &Node, source: &Source) -> Result<Weighted> {
        let difference =
            source.snapshot.difference(self.version_before(&source.snapshot)?, &source.reads)?;
        self.changed_rows += difference.rows;
        if difference.rows == 0 {
            return Ok(Weighted::none(&node.schema));
        }
        self.read(node, source, difference.after)?
            .plus(&self.read(node, source, difference.before)?.negated())
    }

    fn read(&self, node: &Node, source: &Source, scan: Scan) -> Result<Weighted> {
        let scan = source.filter.iter().cloned().fold(scan, Scan::filter);
        self.gather(
            node,
            scan.select(node.schema.fields().iter().map(|field| field.name())).batches()?,
        )
    }

    /// Rows for `node`, as one batch. Where that would be too large, recomputing is the way.
    pub(super) fn gather(
        &self,
        node: &Node,
        batches: impl Iterator<Item = Result<RecordBatch>>,
    ) -> Result<Weighted> {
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
            true => typed(&node.schema, &[], all.iter().map(RecordBatch::num_rows).sum())?,
            false => concat_batches(&node.schema, &all)?,
        };
        Ok(Weighted::each(rows, 1))
    }

    pub(super) fn check_size(&self, bytes: usize) -> Result<()> {
        self.view_plan.database.monitor().check()?;
        match bytes as u64 > self.view_plan.database.memory_limit() / 8 {
            true => {
                Err(Error::MemoryLimit { message: "the change is too large to hold".to_owned() })
            }
            false => Ok(()),
        }
    }
}

/// What a node that takes each row on its own makes of some rows of each of its inputs.
fn row_by_row(node: &Node, inputs: Vec<Weighted>) -> Result<Weighted> {
    inputs.into_iter().filter(|input| !input.is_empty()).try_fold(
        Weighted::none(&node.schema),
        |all, input| {
            let (columns, own) = match &node.rule {
                Rule::Map(exprs) => (evaluate(exprs, &input.rows)?, input),
                Rule::Filter(predicate) => input
                    .passing(predicate)
                    .map(|passing| (passing.rows.columns().to_vec(), passing))?,
                _ => (input.rows.columns().to_vec(), input),
            };
            all.plus(&own.with(&node.schema, &columns)?)
        },
    )
}

/// `columns`, with the types of `others`.
pub(super) fn like(others: &[ArrayRef], columns: Vec<ArrayRef>) -> Result<Vec<ArrayRef>> {
    columns.iter().zip(others).map(|(values, other)| Ok(cast(values, other.data_type())?)).collect()
}
