//! The change rules: computes the delta of a query's rows from the deltas of its tables.
//!
//! A [`ViewPlan`] is a tree of [`Node`]s, one per operator. [`ViewPlan::delta`] evaluates the tree
//! for an incremental refresh, and [`ViewPlan::recompute`] runs the whole query for a rebuild.
//! Neither stores anything: the caller owns the view's rows and the aggregates' states.

mod accumulators;
mod aggregate;
mod evaluation;
mod join;
mod keys;
mod node;
mod reused;
mod weighted;

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::catalog::default_table_source::provider_as_source;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, internal_datafusion_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Projection};
use fragmenta::{Database, Error, ObjectId, Result, Rows};
use fragmenta_format::Lineage;
use fragmenta_memory::Spool;
use fragmenta_provider::{Query, bridge, from_datafusion, nullable, streaming_table};
use tokio::runtime::Handle;
use xxhash_rust::xxh3::xxh3_128;

use self::evaluation::Evaluation;
pub(crate) use self::keys::{Keys, Probe};
pub(crate) use self::node::all_physical;
use self::node::{Node, Rule};
pub(crate) use self::reused::{ArrangedTable, Reused};
pub(crate) use self::weighted::{
    Encoded, Physical, WeightedRows, batch_of, converter, evaluate, evaluate_predicate,
    inconsistent_delta, retyped,
};
use crate::errors::is_query_error;

/// A view's query, planned on one version of each source table, with its change rules.
pub struct ViewPlan {
    pub(crate) session: SessionState,
    /// The optimized plan.
    pub plan: LogicalPlan,
    /// The root of the tree of change rules, or the reason why the query has none.
    root: Result<Node, String>,
    database: Database,
}

/// Describes the state of one aggregate: a row per group, with the group key in the leading columns
/// and the accumulators after them.
pub(crate) struct AggregateState {
    pub(crate) schema: SchemaRef,
    /// The number of leading columns that form the group key.
    pub(crate) keys: usize,
    /// A hash of the aggregate's plan. A mismatch forces a rebuild.
    pub(crate) id: ObjectId,
}

/// The result of an incremental step: the delta of the query's rows, and the delta of each
/// aggregate's state, in the order of [`ViewPlan::states`].
pub(crate) struct PlanDelta {
    pub(crate) rows: WeightedRows,
    pub(crate) states: Vec<WeightedRows>,
    /// Whether any source row may have changed in a column that the query reads.
    pub(crate) sources_changed: bool,
}

impl ViewPlan {
    /// Optimizes `plan`, and derives its change rules if it has any.
    pub fn new(plan: &LogicalPlan, session: SessionState, database: &Database) -> Result<Self> {
        let plan = session.optimize(plan).map_err(from_datafusion)?;
        let root = match Node::new(&plan, &session, &mut 0) {
            Err(reason) if is_query_error(&reason) => Err(reason.to_string()),
            root => Ok(root?),
        };
        Ok(Self { session, plan, root, database: database.clone() })
    }

    /// Returns the query's output columns, all marked nullable.
    pub(crate) fn schema(&self) -> SchemaRef {
        nullable(self.plan.schema().as_arrow())
    }

    /// Returns why the query can never be maintained incrementally, or `None` if it can.
    pub fn obstacle(&self) -> Option<&str> {
        self.root.as_ref().err().map(String::as_str)
    }

    /// Describes the state of each aggregate, inputs before their consumers.
    pub(crate) fn states(&self) -> Vec<AggregateState> {
        let aggregates = self.root.iter().flat_map(Node::aggregates).map(|(node, aggregate)| {
            let text = node.plan.display_indent_schema().to_string();
            AggregateState {
                schema: state_schema(&node.schema),
                keys: aggregate.groups.len(),
                id: ObjectId::new(xxh3_128(text.as_bytes())),
            }
        });
        aggregates.collect()
    }

    /// Computes the deltas from the table versions in `from` to the versions that this plan reads.
    /// `states` holds each aggregate's state as of `from`, in the order of
    /// [`states`](Self::states).
    pub(crate) fn delta(&self, from: &Lineage, states: Vec<&dyn Probe>) -> Result<PlanDelta> {
        let root = self.root.as_ref().map_err(Error::invalid)?;
        let mut evaluation = Evaluation {
            view_plan: self,
            from,
            states: states.into_iter().map(|state| (state, None)).collect(),
            changed_rows: 0,
        };
        let rows = evaluation.delta(root)?.consolidated()?;
        let states = evaluation
            .states
            .into_iter()
            .map(|(_, delta)| {
                delta.ok_or_else(|| {
                    Error::internal("a refresh skipped one of the view's aggregates")
                })
            })
            .collect::<Result<_>>()?;
        Ok(PlanDelta { rows, states, sources_changed: evaluation.changed_rows > 0 })
    }

    /// Runs the whole query. Returns its rows, and the rows of each aggregate's state.
    pub(crate) fn recompute(&self) -> Result<(Rows<'static>, Vec<Arc<Spool>>)> {
        let mut states = Vec::new();
        let plan = self
            .root
            .as_ref()
            .map_or(Ok(self.plan.clone()), |root| self.compute_states(root, &mut states))?;
        let (rows, schema) = (self.execute(&plan)?, self.schema());
        Ok((Rows::new(schema.clone(), rows.map(move |batch| retyped(&schema, &batch?))), states))
    }

    /// Computes the state of each aggregate at or below `node`, and appends it to `states`. Returns
    /// the node's plan with each aggregate replaced by a scan of its state, so that no aggregate
    /// runs twice.
    fn compute_states(&self, node: &Node, states: &mut Vec<Arc<Spool>>) -> Result<LogicalPlan> {
        if node.aggregates().is_empty() {
            return Ok(node.plan.clone());
        }
        let inputs = node.inputs.iter().map(|input| self.compute_states(input, states));
        let mut inputs = inputs.collect::<Result<Vec<LogicalPlan>>>()?.into_iter();
        if let (Rule::Reused(_), Some(input)) = (&node.rule, inputs.as_slice().first()) {
            return named_like(
                node.plan.schema(),
                input.schema().columns().into_iter().map(Expr::Column),
                Arc::new(input.clone()),
            );
        }
        let next = |_| {
            inputs
                .next()
                .map(Transformed::yes)
                .ok_or_else(|| internal_datafusion_err!("a rule lacks an input"))
        };
        let plan = node.plan.clone().map_children(next).map_err(from_datafusion)?.data;
        let Rule::Aggregate(_) = node.rule else { return Ok(plan) };
        let schema = state_schema(&node.schema);
        let mut groups = Spool::new(self.database.memory());
        self.execute(&plan)?.try_for_each(|batch| groups.push(retyped(&schema, &batch?)?))?;
        let groups = Arc::new(groups);
        states.push(groups.clone());
        scan_of(node.plan.schema(), groups)
    }

    /// Runs a plan that is already optimized.
    fn execute(&self, plan: &LogicalPlan) -> Result<Rows<'static>> {
        let query = Query::new(self.session.clone(), plan.clone(), &self.database);
        let rows = Handle::current().block_on(query)?.rows()?;
        Ok(bridge::rows(rows, self.database.monitor().clone()))
    }
}

/// Returns a reference to the column at `index` in an aggregate's state.
pub(crate) fn state_column(index: usize) -> Expr {
    Expr::Column(Column::new_unqualified(format!("c{index}")))
}

/// Returns `schema` with its columns renamed as in [`state_column`].
fn state_schema(schema: &Schema) -> SchemaRef {
    let fields = schema.fields().iter().enumerate().map(|(index, field)| {
        Field::new(state_column(index).to_string(), field.data_type().clone(), true)
    });
    Arc::new(Schema::new(fields.collect::<Vec<Field>>()))
}

/// Returns a plan that scans `rows` as the columns of `schema`.
fn scan_of(schema: &DFSchema, rows: Arc<Spool>) -> Result<LogicalPlan> {
    let spool_schema = state_schema(schema.as_arrow());
    let table =
        streaming_table(spool_schema.clone(), rows.bytes() / rows.row_count().max(1), move || {
            let (rows, spool_schema) = (rows.clone(), spool_schema.clone());
            (0..rows.batch_count()).map(move |number| retyped(&spool_schema, &rows.get(number)?))
        });
    let scan = LogicalPlanBuilder::scan("$rows", provider_as_source(table?), None)
        .and_then(LogicalPlanBuilder::build);
    named_like(schema, (0..).map(state_column), Arc::new(scan.map_err(from_datafusion)?))
}

/// Returns a projection of `values` whose columns have the names in `schema`.
fn named_like(
    schema: &DFSchema,
    values: impl IntoIterator<Item = Expr>,
    input: Arc<LogicalPlan>,
) -> Result<LogicalPlan> {
    let named = schema
        .iter()
        .zip(values)
        .map(|((qualifier, field), value)| value.alias_qualified(qualifier.cloned(), field.name()));
    Projection::try_new(named.collect(), input)
        .map(LogicalPlan::Projection)
        .map_err(from_datafusion)
}
