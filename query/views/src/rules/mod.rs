//! The change rules: each computes the delta of an operator's output from the deltas of its inputs.
//!
//! A view's query is compiled into a [`Dataflow`], a graph of a few kinds of [`Rule`]. The graph holds no table
//! version, so it serves every refresh. A first build is a refresh in which every row is new.
//!
//! Rules that treat each row alone pass a batch on at once. Every other rule reads its input from an index or a buffer,
//! where the whole delta is sorted and equal rows have been merged. So it handles each key once, in bounded memory.

mod aggregate;
mod evaluation;
mod exact_sum;
mod join;
mod memo;
mod ordered;
mod recompute;
mod scalar;
mod source;
mod totals;
mod unnest;

use std::fmt::{self, Display};

use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::FieldRef;
use fragmenta::ObjectId;
use xxhash_rust::xxh3::xxh3_128;

pub(crate) use self::aggregate::Aggregate;
pub(crate) use self::evaluation::{Input, Refresh};
pub(crate) use self::join::{Comparison, Join, JoinIndex};
pub(crate) use self::memo::{Memo, UnsavedResults};
pub(crate) use self::ordered::{Counting, TopK};
pub(crate) use self::recompute::Recompute;
pub(crate) use self::scalar::Scalar;
pub(crate) use self::source::{Changes, SharedChanges, Source, Target};
pub(crate) use self::totals::Accumulator;
pub(crate) use self::unnest::Unnest;
use crate::state::Codec;

/// A node's position in its [`Dataflow`].
pub(crate) type NodeId = usize;

/// How a node computes its delta.
#[derive(Debug, PartialEq)]
pub(crate) enum Rule {
    /// The latest version of a table.
    Source(Source),
    /// Rows that never change, with a text that identifies them.
    Constant(String),
    /// One row with the current time.
    Clock,
    /// Passes its input on. At a build, an arrangement may supply the rows instead.
    Reuse,
    /// Computes new columns for each row.
    Map(Vec<Scalar>),
    /// Keeps the rows that satisfy a condition.
    Filter(Scalar),
    /// Changes the sign of each weight.
    Negate,
    /// Passes on the rows of all its inputs.
    Union,
    Unnest(Unnest),
    /// Merges equal rows, so that a row which is inserted and deleted reaches no later rule.
    Consolidate,
    /// Keeps its input's rows in order, for other rules to read. It is looked up by its first `keys` columns, and the
    /// leading columns have these `orders`.
    Index {
        keys: usize,
        orders: Vec<SortOptions>,
    },
    /// Returns one copy of each row of an index.
    Distinct,
    TopK(TopK),
    Join(Join),
    Aggregate(Aggregate),
    Recompute(Recompute),
    Memo(Memo),
}

/// One operator of a [`Dataflow`].
#[derive(Debug)]
pub(crate) struct Node {
    pub(crate) rule: Rule,
    pub(crate) inputs: Vec<NodeId>,
    /// The output columns. Their names serve only for labels.
    pub(crate) fields: Vec<FieldRef>,
    /// The encoding of the output rows, if the rule sorts or keeps them.
    pub(crate) codec: Codec,
    /// Tells users what the rows are, such as `orders`.
    pub(crate) origin: String,
}

impl Node {
    /// Describes what the node keeps between refreshes. Returns `None` if it keeps nothing.
    fn state_label(&self) -> Option<String> {
        let by = |keys: usize| match keys {
            0 => String::new(),
            _ => format!(" by {}", list(self.fields[..keys].iter().map(|field| field.name()))),
        };
        match &self.rule {
            Rule::Index { keys, .. }
            | Rule::Aggregate(Aggregate { keys, .. })
            | Rule::Recompute(Recompute { keys, .. }) => {
                Some(format!("{}{}", self.origin, by(*keys)))
            }
            Rule::Memo(memo) => Some(memo.label.clone()),
            _ => None,
        }
    }
}

/// The change rules of a query.
#[derive(Debug)]
pub(crate) struct Dataflow {
    /// Each node comes after its inputs.
    nodes: Vec<Node>,
    root: NodeId,
    /// For each node, the nodes that have it as an input, once for each such use.
    consumers: Vec<Vec<NodeId>>,
    /// The nodes that keep an index, each with its label.
    kept: Vec<(NodeId, String)>,
    /// A hash of the rules. Indexes that were kept under another hash cannot be used.
    pub(crate) id: ObjectId,
}

impl Dataflow {
    pub(crate) fn new(nodes: Vec<Node>, root: NodeId) -> Self {
        let mut consumers = vec![Vec::new(); nodes.len()];
        for (id, node) in nodes.iter().enumerate() {
            node.inputs.iter().for_each(|input| consumers[*input].push(id));
        }
        let kept = nodes
            .iter()
            .enumerate()
            .filter_map(|(id, node)| Some((id, node.state_label()?)))
            .collect();
        let mut dataflow = Self { nodes, root, consumers, kept, id: ObjectId::default() };
        dataflow.id = ObjectId::new(xxh3_128(format!("{dataflow:#}").as_bytes()));
        dataflow
    }

    /// Describes each index that the rules keep.
    pub(crate) fn labels(&self) -> impl Iterator<Item = &String> {
        self.kept.iter().map(|(_, label)| label)
    }

    /// Whether the index at `position` among the [`labels`](Self::labels) holds the results of a function. Such an
    /// index depends on nothing but its label.
    pub(crate) fn is_memo(&self, position: usize) -> bool {
        matches!(self.nodes[self.kept[position].0].rule, Rule::Memo(_))
    }

    fn sources(&self) -> impl Iterator<Item = (NodeId, &Source)> {
        self.nodes.iter().enumerate().filter_map(|(id, node)| match &node.rule {
            Rule::Source(source) => Some((id, source)),
            _ => None,
        })
    }
}

/// Prints one line for each node. Columns are known by position, so the text has none of the names that planning
/// generates. The alternate form adds the columns' types.
impl Display for Dataflow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (id, node) in self.nodes.iter().enumerate() {
            write!(f, "#{id} = {}", node.rule)?;
            if !node.inputs.is_empty() {
                write!(f, " of {}", list(node.inputs.iter().map(|input| format!("#{input}"))))?;
            }
            if f.alternate() {
                write!(f, ": {}", list(node.fields.iter().map(|field| field.data_type())))?;
            }
            writeln!(f)?;
        }
        write!(f, "result = #{}", self.root)
    }
}

impl Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Source(source) => source.fmt(f),
            Self::Constant(identity) => write!(f, "Constant({identity})"),
            Self::Clock => f.write_str("Clock"),
            Self::Reuse => f.write_str("Reuse"),
            Self::Map(columns) => write!(f, "Map({})", list(columns)),
            Self::Filter(condition) => write!(f, "Filter({condition})"),
            Self::Negate => f.write_str("Negate"),
            Self::Union => f.write_str("Union"),
            Self::Unnest(unnest) => unnest.fmt(f),
            Self::Consolidate => f.write_str("Consolidate"),
            Self::Index { orders, .. } => {
                let order = |order: &SortOptions| {
                    let direction = if order.descending { "DESC" } else { "ASC" };
                    format!(
                        "{direction} NULLS {}",
                        if order.nulls_first { "FIRST" } else { "LAST" }
                    )
                };
                write!(f, "Index({})", list(orders.iter().map(order)))
            }
            Self::Distinct => f.write_str("Distinct"),
            Self::TopK(top_k) => top_k.fmt(f),
            Self::Join(join) => join.fmt(f),
            Self::Aggregate(aggregate) => aggregate.fmt(f),
            Self::Recompute(recompute) => recompute.fmt(f),
            Self::Memo(memo) => memo.fmt(f),
        }
    }
}

/// Joins `items` with commas.
pub(crate) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}
