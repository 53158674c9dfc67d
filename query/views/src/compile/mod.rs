//! Compiles a query's optimized plan into change rules.
//!
//! Most operators are expressed by others. An outer join is an inner join plus an anti join, an anti join is its input
//! minus a semi join, and a scalar subquery is a join with one row. So few kinds of rule are needed.
//!
//! Nothing here depends on the tables' rows, so a query gets the same rules in every process.

mod aggregates;
mod calls;
mod inner_join;
mod joins;
mod ordered;
mod select;
mod slots;
mod tables;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::logical_plan::{MaterializedCteId, MaterializedCtePlan};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::optimizer::Optimizer;
use fragmenta::{Error, Result};
use fragmenta_provider::from_datafusion;

use self::select::Select;
use self::slots::Slots;
use crate::rules::{Dataflow, Node, NodeId, Rule, Unnest, list};
use crate::state::{ASCENDING, Codec};

/// This rule of DataFusion would move a comparison's operand above the join that it belongs to.
const SHARED_EXPRESSIONS_RULE: &str = "common_sub_expression_eliminate";

/// A query's change rules, with what only a build needs.
pub(crate) struct Compiled {
    pub(crate) dataflow: Arc<Dataflow>,
    /// The plans that supply the rows of constants and of reused arrangements in a build.
    pub(crate) initial: HashMap<NodeId, LogicalPlan>,
    /// Whether the rules can be cached for as long as the definitions, columns and functions stay the same.
    pub(crate) is_reusable: bool,
}

/// Compiles an analyzed plan. Fails with an error that names the operator, if one has no change rule.
pub(crate) fn compile(plan: &LogicalPlan, session: &SessionState) -> Result<Compiled> {
    let mut compiler = Compiler {
        session,
        nodes: Vec::new(),
        tables: Vec::new(),
        known: HashMap::new(),
        slots: Slots::default(),
        shared: HashMap::new(),
        initial: HashMap::new(),
        is_reusable: true,
    };
    let root = compiler.node_of(&compiler.optimize(plan)?)?;
    let Compiler { nodes, initial, is_reusable, .. } = compiler;
    Ok(Compiled { dataflow: Arc::new(Dataflow::new(nodes, root)), initial, is_reusable })
}

struct Compiler<'a> {
    session: &'a SessionState,
    nodes: Vec<Node>,
    /// For each node, the names of the tables that its rows come from.
    tables: Vec<BTreeSet<String>>,
    /// The nodes by their rule's text and their inputs, so that equal parts of a query share one.
    known: HashMap<(String, Vec<NodeId>), Vec<NodeId>>,
    slots: Slots,
    /// The nodes of the `WITH … AS MATERIALIZED` queries.
    shared: HashMap<MaterializedCteId, NodeId>,
    initial: HashMap<NodeId, LogicalPlan>,
    is_reusable: bool,
}

impl Compiler<'_> {
    fn optimize(&self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        let session = self.session;
        let rules =
            session.optimizers().iter().filter(|rule| rule.name() != SHARED_EXPRESSIONS_RULE);
        let analyzed =
            session.analyzer().execute_and_check(plan.clone(), session.config_options(), |_, _| {});
        let optimizer = Optimizer::with_rules(rules.cloned().collect());
        analyzed
            .and_then(|plan| optimizer.optimize(plan, session, |_, _| {}))
            .map_err(from_datafusion)
    }

    /// Returns a node with the rows of `plan`.
    fn node_of(&mut self, plan: &LogicalPlan) -> Result<NodeId> {
        let rows = self.lower(plan, false)?;
        self.close(rows)
    }

    /// Returns the rows of `plan`. With `keeps_order`, they also have the order that the plan gives them, if any.
    fn lower(&mut self, plan: &LogicalPlan, keeps_order: bool) -> Result<Select> {
        let node = match plan {
            LogicalPlan::TableScan(scan) => return self.table(scan),
            LogicalPlan::Values(_) | LogicalPlan::EmptyRelation(_) => {
                self.constant(plan, "rows")?
            }
            LogicalPlan::SubqueryAlias(_) | LogicalPlan::Repartition(_) => {
                return self.lower(plan.inputs()[0], keeps_order);
            }
            LogicalPlan::Filter(filter) => {
                let conditions = split_conjunction(&filter.predicate);
                let mut rows = match (&*filter.input, &filter.input.inputs()[..]) {
                    (LogicalPlan::Window(window), _) => self.window(window, &conditions)?,
                    (LogicalPlan::Projection(kept), [LogicalPlan::Window(window)])
                        if kept.expr.iter().all(|expr| expr.try_as_col().is_some()) =>
                    {
                        let mut rows = self.window(window, &conditions)?;
                        let columns = self.bind_all(&mut rows, &kept.expr, &window.schema)?;
                        rows.with_columns(columns)
                    }
                    (input, _) => self.lower(input, keeps_order)?,
                };
                let conditions = self.bind_all(&mut rows, conditions, filter.input.schema())?;
                rows.conditions.extend(conditions);
                return Ok(rows);
            }
            LogicalPlan::Projection(projection) => {
                let mut rows = self.lower(&projection.input, keeps_order)?;
                let columns =
                    self.bind_all(&mut rows, &projection.expr, projection.input.schema())?;
                return self.project(rows, columns);
            }
            LogicalPlan::Sort(sort) => return self.sort(sort, keeps_order),
            LogicalPlan::Limit(limit) => return self.limit(limit, keeps_order),
            LogicalPlan::Window(window) => return self.window(window, &[]),
            LogicalPlan::Join(join) => return self.join(join),
            LogicalPlan::AsOfJoin(join) => return self.as_of_join(join),
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate)?,
            LogicalPlan::Union(union) => {
                let inputs =
                    union.inputs.iter().map(|input| self.node_of(input)).collect::<Result<_>>()?;
                self.add(Rule::Union, inputs, fields_of(&union.schema))?
            }
            LogicalPlan::Unnest(unnest) => {
                let (input, fields) = (self.node_of(&unnest.input)?, fields_of(&unnest.schema));
                let rule = Unnest::new(unnest, &fields_of(unnest.input.schema()), &fields);
                self.add(Rule::Unnest(rule), vec![input], fields)?
            }
            LogicalPlan::MaterializedCte(MaterializedCtePlan::Cte(shared)) => {
                let body = self.node_of(&shared.cte)?;
                self.shared.insert(shared.id, body);
                return self.lower(&shared.continuation, keeps_order);
            }
            LogicalPlan::MaterializedCte(MaterializedCtePlan::Scan(scan))
                if let Some(body) = self.shared.get(&scan.id) =>
            {
                *body
            }
            LogicalPlan::RecursiveQuery(_) => return Err(no_rule("a recursive query")),
            other => {
                return Err(no_rule(
                    other.display().to_string().split(':').next().unwrap_or_default(),
                ));
            }
        };
        Ok(self.select(node))
    }

    /// Adds a node, unless an equal one exists. Returns its id.
    fn add(&mut self, rule: Rule, inputs: Vec<NodeId>, fields: Vec<FieldRef>) -> Result<NodeId> {
        let is_equal = |other: &Node| {
            let is_same_rule = match &rule {
                Rule::Constant(_) | Rule::Reuse => false,
                Rule::Index { .. } => true,
                rule => *rule == other.rule,
            };
            is_same_rule
                && other
                    .fields
                    .iter()
                    .map(|field| field.data_type())
                    .eq(fields.iter().map(|field| field.data_type()))
        };
        let alike = self.known.entry((rule.to_string(), inputs.clone())).or_default();
        if let Some(equal) = alike.iter().find(|id| is_equal(&self.nodes[**id])) {
            return Ok(*equal);
        }
        alike.push(self.nodes.len());

        let mut tables =
            BTreeSet::from_iter(inputs.iter().flat_map(|input| self.tables[*input].clone()));
        match &rule {
            Rule::Source(source) => tables.extend([source.name.to_string()]),
            Rule::Constant(_) => tables.extend(["constants".to_owned()]),
            Rule::Clock => tables.extend(["the time".to_owned()]),
            _ => {}
        }
        let origin = match (&rule, inputs.first()) {
            (Rule::Join(_), _) => format!("join of {}", list(&tables)),
            (Rule::Aggregate(_) | Rule::Distinct, _) => format!("groups of {}", list(&tables)),
            (Rule::Recompute(_), _) => format!("results for {}", list(&tables)),
            (Rule::TopK(_), _) => format!("first rows of {}", list(&tables)),
            (_, Some(input)) if self.tables[*input] == tables => self.nodes[*input].origin.clone(),
            _ => list(&tables),
        };
        let codec = match &rule {
            Rule::Index { orders, .. } => Codec::new(&fields, orders)?,
            Rule::Consolidate | Rule::Join(_) | Rule::Aggregate(_) | Rule::Recompute(_) => {
                Codec::new(&fields, &[])?
            }
            _ => Codec::new(&[], &[])?,
        };
        self.tables.push(tables);
        self.nodes.push(Node { rule, inputs, fields, codec, origin });
        Ok(self.nodes.len() - 1)
    }

    /// Adds a node whose output has the columns of its first input.
    fn add_over(&mut self, rule: Rule, inputs: Vec<NodeId>) -> Result<NodeId> {
        let fields = self.nodes[inputs[0]].fields.clone();
        self.add(rule, inputs, fields)
    }

    /// Returns an index of the rows of `input` by its first `keys` columns, and then by columns with these `orders`.
    fn index(&mut self, input: NodeId, keys: usize, orders: &[SortOptions]) -> Result<NodeId> {
        let rule = Rule::Index {
            keys: keys + orders.len(),
            orders: if orders.is_empty() {
                Vec::new()
            } else {
                [&vec![ASCENDING; keys], orders].concat()
            },
        };
        self.add_over(rule, vec![input])
    }

    fn distinct(&mut self, input: NodeId) -> Result<NodeId> {
        let index = self.index(input, self.nodes[input].fields.len(), &[])?;
        self.add_over(Rule::Distinct, vec![index])
    }

    /// Returns the rows of `all` minus those of `some`, which must be a subset of them.
    fn subtract(&mut self, all: NodeId, some: NodeId) -> Result<NodeId> {
        let negated = self.add_over(Rule::Negate, vec![some])?;
        let sum = self.add_over(Rule::Union, vec![all, negated])?;
        self.add_over(Rule::Consolidate, vec![sum])
    }
}

/// Returns the columns of `schema`, all nullable.
fn fields_of(schema: &DFSchema) -> Vec<FieldRef> {
    schema.fields().iter().map(|field| Arc::new(Field::clone(field).with_nullable(true))).collect()
}

/// Whether values of `data_type` compare as their encodings do.
fn is_ordered(data_type: &DataType) -> bool {
    !data_type.is_nested() && !matches!(data_type, DataType::Null | DataType::Interval(_))
}

fn no_rule(what: &str) -> Error {
    Error::invalid(format!("there is no change rule for {what}"))
}
