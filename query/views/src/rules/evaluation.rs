//! Runs a dataflow for one refresh.

use std::collections::HashMap;
use std::sync::OnceLock;

use datafusion::logical_expr::LogicalPlan;
use fragmenta::{Database, Result, Timestamp};
use rayon::prelude::*;

use super::source::{Changes, SharedChanges, Target};
use super::{Dataflow, NodeId, Rule, UnsavedResults, ordered};
use crate::clock::Clock;
use crate::delta::{Delta, Sink, cast_all};
use crate::execute::execute;
use crate::state::{Buffer, Index, Runs};

/// What a refresh starts from.
#[derive(Clone, Copy)]
pub(crate) enum Input<'a> {
    /// Nothing, so every row is new. The plans give the rows of constants and of reused arrangements. Of the indexes,
    /// only the results of functions are read, to save calls.
    Build(&'a HashMap<NodeId, LogicalPlan>),
    /// The state of an earlier refresh, whose time was `then`.
    Changes { changes: &'a Changes, then: Timestamp },
}

/// One run of a dataflow, up to the table versions and the time of `target`.
pub(crate) struct Refresh<'a> {
    pub(crate) dataflow: &'a Dataflow,
    pub(crate) target: &'a dyn Target,
    pub(crate) input: Input<'a>,
    /// The indexes before the refresh, in the order of [`Dataflow::labels`].
    pub(crate) indexes: &'a [Index],
    pub(crate) unsaved: &'a UnsavedResults,
}

impl Refresh<'_> {
    /// Passes the delta of the query's rows to `emit`. Returns each index with its own delta.
    pub(crate) fn run(&self, emit: Sink<'_>) -> Result<Vec<Index>> {
        let Dataflow { nodes, kept, .. } = self.dataflow;
        let database = self.target.database();
        let empty = Index::default();
        let mut old = vec![&empty; nodes.len()];
        kept.iter().zip(self.indexes).for_each(|((id, _), index)| old[*id] = index);
        let evaluation = Evaluation {
            refresh: self,
            database,
            is_needed: self.needed_nodes(),
            buffers: nodes.iter().map(|_| Buffer::new(database)).collect(),
            old,
            new: nodes.iter().map(|_| OnceLock::new()).collect(),
            emit,
        };
        evaluation.read_sources()?;
        (0..nodes.len())
            .filter(|id| evaluation.is_needed[*id])
            .try_for_each(|id| evaluation.run_node(id))?;
        evaluation.finish_indexes(nodes.len())?;
        self.unsaved.clear();
        let mut new = evaluation.new;
        Ok(kept.iter().map(|(id, _)| new[*id].take().unwrap_or_default()).collect())
    }

    /// In a build, returns the plan that supplies the rows of the node `id`, if it has one.
    fn initial(&self, id: NodeId) -> Option<&LogicalPlan> {
        if let Input::Build(initial) = self.input { initial.get(&id) } else { None }
    }

    /// Returns whether each node must run. A node is skipped if it only feeds nodes whose rows an arrangement supplies.
    fn needed_nodes(&self) -> Vec<bool> {
        let Dataflow { nodes, root, consumers, kept, .. } = self.dataflow;
        let mut is_needed = vec![false; nodes.len()];
        kept.iter().map(|(id, _)| id).chain([root]).for_each(|id| is_needed[*id] = true);
        for id in (0..nodes.len()).rev() {
            is_needed[id] |=
                consumers[id].iter().any(|user| is_needed[*user] && self.initial(*user).is_none());
        }
        is_needed
    }
}

struct Evaluation<'a> {
    refresh: &'a Refresh<'a>,
    database: &'a Database,
    is_needed: Vec<bool>,
    /// For each node, the input that waits for it to run.
    buffers: Vec<Buffer<'a>>,
    /// For each node, its index before the refresh.
    old: Vec<&'a Index>,
    /// For each node that has run, its index with its delta.
    new: Vec<OnceLock<Index>>,
    emit: Sink<'a>,
}

impl Evaluation<'_> {
    /// Passes output of the node `id` to the nodes that read it.
    fn push(&self, id: NodeId, delta: Delta) -> Result<()> {
        if delta.is_empty() {
            return Ok(());
        }
        self.database.monitor().check()?;
        let Dataflow { root, consumers, .. } = self.refresh.dataflow;
        for user in consumers[id]
            .iter()
            .filter(|user| self.is_needed[**user] && self.refresh.initial(**user).is_none())
        {
            self.receive(*user, delta.clone())?;
        }
        if id == *root { (self.emit)(delta) } else { Ok(()) }
    }

    fn receive(&self, id: NodeId, delta: Delta) -> Result<()> {
        let node = &self.refresh.dataflow.nodes[id];
        match &node.rule {
            Rule::Map(scalars) => {
                let columns =
                    scalars.iter().map(|scalar| scalar.evaluate(&delta.columns, delta.len()));
                self.push(id, Delta { columns: columns.collect::<Result<_>>()?, ..delta })
            }
            Rule::Filter(condition) => {
                let passes =
                    condition.test(|position| delta.columns[position].clone(), delta.len())?;
                self.push(id, delta.filter(&passes)?)
            }
            Rule::Negate => self.push(id, delta.negated()),
            Rule::Unnest(unnest) => unnest.apply(delta, &|delta| self.push(id, delta)),
            Rule::Aggregate(aggregate) => {
                self.buffers[id].push(aggregate.partial_totals(&node.codec, &delta)?)
            }
            Rule::Memo(memo) => self.buffers[id].push(memo.input.encode_delta(delta)?),
            Rule::Index { .. } | Rule::Consolidate => {
                self.buffers[id].push(node.codec.encode_delta(delta)?)
            }
            _ => self.push(id, Delta { columns: cast_all(&delta.columns, &node.fields)?, ..delta }),
        }
    }

    fn read_sources(&self) -> Result<()> {
        let Refresh { dataflow, target, input, .. } = *self.refresh;
        let emit = |id: NodeId, delta: Delta| {
            self.push(
                id,
                Delta { columns: cast_all(&delta.columns, &dataflow.nodes[id].fields)?, ..delta },
            )
        };
        let Input::Changes { changes, .. } = input else {
            let mut sources = dataflow.sources().filter(|(id, _)| self.is_needed[*id]);
            return sources.try_for_each(|(id, source)| {
                source.read(source.pin(target)?.scan(), 1, &|rows| emit(id, rows))
            });
        };
        let within_refresh = SharedChanges::default();
        let mut side_by_side = Vec::new();
        for ((id, source), (_, change)) in dataflow.sources().zip(&changes.0) {
            let shared =
                target.shared_changes().or(changes.repeats(change).then_some(&within_refresh));
            let read = move |side| source.delta(change, side, shared, &|delta| emit(id, delta));
            // A shared read holds a lock during its scan, so it must not run on one of the scan's threads.
            match shared.is_none() && change.is_small() {
                true => side_by_side.extend([(read, 0), (read, 1)]),
                false => (0..2).try_for_each(read)?,
            }
        }
        side_by_side.into_par_iter().with_max_len(1).try_for_each(|(read, side)| read(side))
    }

    /// Sorts the deltas of the [`Rule::Index`] nodes before `end`, which have all their input by now.
    fn finish_indexes(&self, end: NodeId) -> Result<()> {
        let nodes = &self.refresh.dataflow.nodes;
        let open = (0..end).filter(|id| {
            matches!(nodes[*id].rule, Rule::Index { .. }) && self.new[*id].get().is_none()
        });
        let (unchanged, changed): (Vec<NodeId>, Vec<NodeId>) =
            open.partition(|id| self.buffers[*id].is_empty());
        let finish = |id: &NodeId| {
            self.buffers[*id].finish().map(|delta| self.keep(*id, self.old[*id].with_delta(delta)))
        };
        unchanged.iter().try_for_each(finish)?;
        changed.par_iter().try_for_each(finish)
    }

    fn keep(&self, id: NodeId, index: Index) {
        self.new[id].get_or_init(|| index);
    }

    /// Returns the index of a [`Rule::Index`] node that has been finished.
    fn index(&self, id: NodeId) -> &Index {
        self.new[id].get().unwrap_or(self.old[id])
    }

    /// Runs the node `id` if its rule needs its whole input at once. All earlier nodes must have run.
    fn run_node(&self, id: NodeId) -> Result<()> {
        let (database, nodes) = (self.database, &self.refresh.dataflow.nodes);
        let node = &nodes[id];
        let emit: Sink<'_> = &|delta| self.push(id, delta);
        let is_build = matches!(self.refresh.input, Input::Build(_));
        if let Some(plan) = self.refresh.initial(id) {
            return execute(plan, database)?
                .try_for_each(|rows| emit(Delta::uniform(&rows?, &node.fields, 1)?));
        }
        if node.inputs.iter().any(|input| matches!(nodes[*input].rule, Rule::Index { .. })) {
            self.finish_indexes(id)?;
        }
        let inputs = Vec::from_iter(
            node.inputs.iter().map(|input| (self.index(*input), &nodes[*input].codec)),
        );
        let kept = match &node.rule {
            Rule::Clock => {
                let Delta { columns, weights } = self.clock_delta();
                return emit(Delta { columns: cast_all(&columns, &node.fields)?, weights });
            }
            Rule::Consolidate => {
                return Runs::of(&self.buffers[id].finish()?).emit(&node.codec, database, emit);
            }
            Rule::Distinct => return ordered::distinct(inputs[0].0, inputs[0].1, database, emit),
            Rule::TopK(top_k) => return top_k.delta(inputs[0].0, inputs[0].1, database, emit),
            Rule::Join(join) => return join.delta(&inputs, &node.codec, database, emit),
            Rule::Aggregate(aggregate) => {
                let partials = self.buffers[id].finish()?;
                aggregate.advance(
                    node,
                    Runs::of(&partials),
                    self.old[id],
                    is_build,
                    database,
                    emit,
                )?
            }
            Rule::Recompute(recompute) => {
                recompute.advance(node, &inputs, self.old[id], is_build, database, emit)?
            }
            Rule::Memo(memo) => memo.advance(
                Runs::of(&self.buffers[id].finish()?),
                self.old[id],
                self.refresh.unsaved,
                is_build,
                database,
                emit,
            )?,
            _ => return Ok(()),
        };
        self.keep(id, kept);
        Ok(())
    }

    fn clock_delta(&self) -> Delta {
        let now = self.refresh.target.time().get();
        let (times, weights) = match self.refresh.input {
            Input::Build(_) => (vec![now], vec![1]),
            Input::Changes { then, .. } => (vec![then.get(), now], vec![-1, 1]),
        };
        Delta { columns: vec![Clock::values(times)], weights }
    }
}
