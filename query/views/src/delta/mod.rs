//! Works out how a query's rows changed from how its tables did, or else works them all out again.

mod aggregate;
mod join;
mod keys;
mod node;
mod parts;
mod reused;
mod run;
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

pub(crate) use self::keys::{Keyed, Keys};
pub(crate) use self::node::all_physical;
use self::node::{Node, Rule};
pub(crate) use self::reused::{KeyedTable, Reused};
use self::run::Run;
pub(crate) use self::weighted::{
    Encoded, Physical, Weighted, converter, evaluate, out_of_step, retyped, test, typed,
};
use crate::errors::is_query_error;

/// A query, planned on one version of each of its tables. Its calls block.
pub struct ViewPlan {
    pub(crate) state: SessionState,
    /// The optimized plan.
    pub plan: LogicalPlan,
    /// Its rules, or why it has none.
    root: Result<Node, String>,
    database: Database,
}

/// What one of a query's aggregates keeps.
pub(crate) struct State {
    pub(crate) schema: SchemaRef,
    /// How many of those columns are the group's key.
    pub(crate) keys: usize,
    /// A hash of the aggregate's plan. A mismatch forces a rebuild.
    pub(crate) id: ObjectId,
}

/// How a query's rows, and each of its states, changed.
pub(crate) struct Change {
    pub(crate) rows: Weighted,
    pub(crate) states: Vec<Weighted>,
    /// Whether its tables changed in any way that it could see.
    pub(crate) has_cause: bool,
}

impl ViewPlan {
    /// Optimizes `plan`, and derives its change rules if it has any.
    pub fn new(plan: &LogicalPlan, state: SessionState, database: &Database) -> Result<Self> {
        let plan = state.optimize(plan).map_err(from_datafusion)?;
        let root = match Node::new(&plan, &state, &mut 0) {
            Err(reason) if is_query_error(&reason) => Err(reason.to_string()),
            root => Ok(root?),
        };
        Ok(Self { state, plan, root, database: database.clone() })
    }

    /// Its columns, all of which take NULL.
    pub(crate) fn schema(&self) -> SchemaRef {
        nullable(self.plan.schema().as_arrow())
    }

    /// Why it is always recomputed, if it is.
    pub fn obstacle(&self) -> Option<&str> {
        self.root.as_ref().err().map(String::as_str)
    }

    pub(crate) fn states(&self) -> Vec<State> {
        let aggregates = self.root.iter().flat_map(Node::aggregates).map(|(node, aggregate)| {
            let text = node.plan.display_indent_schema().to_string();
            State {
                schema: numbered(&node.schema),
                keys: aggregate.groups.len(),
                id: ObjectId::new(xxh3_128(text.as_bytes())),
            }
        });
        aggregates.collect()
    }

    /// The change since the versions in `from`, when its states were `states`.
    pub(crate) fn change(&self, from: &Lineage, states: Vec<&dyn Keyed>) -> Result<Change> {
        let root = self.root.as_ref().map_err(Error::invalid)?;
        let mut run = Run {
            view_plan: self,
            from,
            states: states.into_iter().map(|state| (state, None)).collect(),
            changed_rows: 0,
        };
        let rows = run.change(root)?.consolidated()?;
        let states = run
            .states
            .into_iter()
            .map(|(_, change)| {
                change.ok_or_else(|| {
                    Error::internal("a refresh skipped one of the view's aggregates")
                })
            })
            .collect::<Result<_>>()?;
        Ok(Change { rows, states, has_cause: run.changed_rows > 0 })
    }

    /// All its rows, and those of each state.
    pub(crate) fn recompute(&self) -> Result<(Rows<'static>, Vec<Arc<Spool>>)> {
        let mut states = Vec::new();
        let plan = self
            .root
            .as_ref()
            .map_or(Ok(self.plan.clone()), |root| self.filled(root, &mut states))?;
        let (rows, schema) = (self.execute(&plan)?, self.schema());
        Ok((Rows::new(schema.clone(), rows.map(move |batch| retyped(&schema, &batch?))), states))
    }

    /// A node's plan, with the state of each aggregate worked out, and put in the aggregate's place.
    fn filled(&self, node: &Node, states: &mut Vec<Arc<Spool>>) -> Result<LogicalPlan> {
        if node.aggregates().is_empty() {
            return Ok(node.plan.clone());
        }
        let inputs = node.inputs.iter().map(|input| self.filled(input, states));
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
        let schema = numbered(&node.schema);
        let mut groups = Spool::new(self.database.memory());
        self.execute(&plan)?.try_for_each(|batch| groups.push(retyped(&schema, &batch?)?))?;
        let groups = Arc::new(groups);
        states.push(groups.clone());
        holding(node.plan.schema(), groups)
    }

    /// Runs a plan that is optimized already.
    fn execute(&self, plan: &LogicalPlan) -> Result<Rows<'static>> {
        let query = Query::new(self.state.clone(), plan.clone(), &self.database);
        let rows = Handle::current().block_on(query)?.rows()?;
        Ok(bridge::rows(rows, self.database.monitor().clone()))
    }
}

pub(crate) fn state_column(at: usize) -> Expr {
    Expr::Column(Column::new_unqualified(format!("c{at}")))
}

/// `schema`, with the names of [`state_column`].
fn numbered(schema: &Schema) -> SchemaRef {
    let fields = schema.fields().iter().enumerate().map(|(at, field)| {
        Field::new(state_column(at).to_string(), field.data_type().clone(), true)
    });
    Arc::new(Schema::new(fields.collect::<Vec<Field>>()))
}

/// A plan that gives `rows` as the columns of `schema`.
fn holding(schema: &DFSchema, rows: Arc<Spool>) -> Result<LogicalPlan> {
    let own = numbered(schema.as_arrow());
    let table = streaming_table(own.clone(), rows.bytes() / rows.row_count().max(1), move || {
        let (rows, own) = (rows.clone(), own.clone());
        (0..rows.batch_count()).map(move |number| retyped(&own, &rows.get(number)?))
    });
    let scan = LogicalPlanBuilder::scan("$rows", provider_as_source(table?), None)
        .and_then(LogicalPlanBuilder::build);
    named_like(schema, (0..).map(state_column), Arc::new(scan.map_err(from_datafusion)?))
}

/// A projection of `values`, under the names of `schema`.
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
