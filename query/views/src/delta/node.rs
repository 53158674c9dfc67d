//! Builds the tree of change rules from a query's optimized plan.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};
use fragmenta::{Error, Predicate, Result, Snapshot};
use fragmenta_provider::{HasWords, Provider, from_datafusion, nullable, source_of};

use super::Reused;
use super::aggregate::Aggregate;
use super::join::Join;
use super::weighted::Physical;

/// One operator of the plan, with its change rule and its inputs.
pub(super) struct Node {
    pub(super) plan: LogicalPlan,
    /// The operator's output columns, all marked nullable.
    pub(super) schema: SchemaRef,
    pub(super) inputs: Vec<Node>,
    pub(super) rule: Rule,
}

/// How a node computes its delta and answers a probe.
pub(super) enum Rule {
    /// A scan of a table's latest version. Its delta comes from the table's history.
    Table(Source),
    /// Literal rows, whose delta is always empty.
    Constant,
    /// A scan of a version that the query names, as with `VERSION AS OF`. Its delta is empty.
    Version(Snapshot),
    /// Passes on the rows of all its inputs. This covers `UNION ALL`, an alias, and a sort without
    /// a limit, since a view's rows have no order.
    Union,
    /// Keeps the rows that satisfy the predicate, with their weights.
    Filter(Physical),
    /// Computes new columns for each row, and keeps its weight.
    Map(Vec<Physical>),
    Join(Join),
    Aggregate(Aggregate),
    /// Passes on the delta of its input, but answers probes from an arrangement when it can.
    Reused(Reused),
}

/// A scan of a source table.
pub(super) struct Source {
    pub(super) snapshot: Snapshot,
    /// The columns that the scan returns or filters on. Changes to other columns are ignored.
    pub(super) reads: Vec<String>,
    pub(super) filter: Option<Predicate>,
}

impl Node {
    /// Builds the tree for `plan`, or fails with an error that names the operator that has no
    /// change rule. `aggregates` counts the aggregates so far, and numbers each one after those in
    /// its input.
    pub(super) fn new(
        plan: &LogicalPlan,
        session: &SessionState,
        aggregates: &mut usize,
    ) -> Result<Self> {
        if plan.expressions().iter().any(reads_more_than_its_row) {
            return Err(no_rule("a subquery or a full-text match in an expression"));
        }
        let mut build_inputs = |inputs: Vec<&LogicalPlan>| {
            inputs
                .into_iter()
                .map(|input| Self::new(input, session, aggregates))
                .collect::<Result<Vec<Self>>>()
        };
        let rule = match plan {
            LogicalPlan::TableScan(scan) if scan.fetch.is_some() || scan.skip.is_some() => {
                return Err(no_rule("LIMIT"));
            }
            LogicalPlan::TableScan(scan) if let Some(reused) = source_of::<Reused>(scan) => {
                let inner = reused
                    .plan(scan.projection.as_deref())
                    .and_then(|inner| session.optimize(&inner))
                    .map_err(from_datafusion)?;
                return Ok(Self::of(
                    plan.clone(),
                    build_inputs(vec![&inner])?,
                    Rule::Reused(reused),
                ));
            }
            LogicalPlan::Aggregate(aggregate)
                if !aggregate
                    .group_expr
                    .iter()
                    .any(|group| matches!(group, Expr::GroupingSet(_))) =>
            {
                let inputs = build_inputs(plan.inputs())?;
                *aggregates += 1;
                return Aggregate::node(aggregate, inputs, *aggregates - 1, session);
            }
            LogicalPlan::TableScan(scan) => table_rule(scan, session)?,
            LogicalPlan::Values(_) | LogicalPlan::EmptyRelation(_) => Rule::Constant,
            LogicalPlan::Union(_) | LogicalPlan::SubqueryAlias(_) => Rule::Union,
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => Rule::Union,
            LogicalPlan::Filter(filter) => {
                Rule::Filter(physical(&filter.predicate, filter.input.schema(), session)?)
            }
            LogicalPlan::Projection(map) => {
                Rule::Map(all_physical(&map.expr, map.input.schema(), session)?)
            }
            LogicalPlan::Join(join) => Rule::Join(Join::new(join, session)?),
            LogicalPlan::Limit(_) | LogicalPlan::Sort(_) => return Err(no_rule("LIMIT")),
            LogicalPlan::Window(_) => return Err(no_rule("a window function")),
            LogicalPlan::Aggregate(_) => return Err(no_rule("grouping sets")),
            other => {
                return Err(no_rule(
                    other.display().to_string().split(':').next().unwrap_or_default(),
                ));
            }
        };
        Ok(Self::of(plan.clone(), build_inputs(plan.inputs())?, rule))
    }

    pub(super) fn of(plan: LogicalPlan, inputs: Vec<Self>, rule: Rule) -> Self {
        Self { schema: nullable(plan.schema().as_arrow()), plan, inputs, rule }
    }

    pub(super) fn column(&self, index: usize) -> Expr {
        Expr::Column(self.plan.schema().qualified_field(index).into())
    }

    /// Returns the aggregates in this subtree, in the order of their numbers.
    pub(super) fn aggregates(&self) -> Vec<(&Self, &Aggregate)> {
        let mut all: Vec<_> = self.inputs.iter().flat_map(Self::aggregates).collect();
        if let Rule::Aggregate(aggregate) = &self.rule {
            all.push((self, aggregate));
        }
        all
    }
}

fn table_rule(scan: &TableScan, session: &SessionState) -> Result<Rule> {
    let provider =
        source_of::<Provider>(scan).ok_or_else(|| no_rule("a table function or a system table"))?;
    let Some(snapshot) = provider.latest() else {
        return Ok(Rule::Version(provider.snapshot().clone()));
    };
    let filtered = scan.filters.iter().flat_map(Expr::column_refs).map(|column| &column.name);
    let reads: Vec<String> = scan
        .projected_schema
        .fields()
        .iter()
        .map(|field| field.name())
        .chain(filtered)
        .cloned()
        .collect();
    if reads.iter().any(|name| snapshot.schema().fields().find(name).is_none()) {
        return Err(no_rule("a hidden column"));
    }
    let filter = (!scan.filters.is_empty()).then(|| provider.predicate(session, &scan.filters));
    Ok(Rule::Table(Source {
        snapshot: snapshot.clone(),
        reads,
        filter: filter.transpose().map_err(from_datafusion)?,
    }))
}

/// Returns whether `expr` can change while its row stays the same. That is true of a subquery, and
/// of a full-text match, which depends on the analyzer of an index.
fn reads_more_than_its_row(expr: &Expr) -> bool {
    let reads_other_data = |part: &Expr| {
        Ok(match part {
            Expr::ScalarFunction(call) => HasWords::of(&call.func).is_some(),
            other => matches!(
                other,
                Expr::ScalarSubquery(_)
                    | Expr::InSubquery(_)
                    | Expr::Exists(_)
                    | Expr::SetComparison(_)
            ),
        })
    };
    expr.exists(reads_other_data).unwrap_or(true)
}

pub(super) fn no_rule(what: &str) -> Error {
    Error::invalid(format!("there is no delta rule for {what}"))
}

pub(crate) fn physical(expr: &Expr, schema: &DFSchema, session: &SessionState) -> Result<Physical> {
    session.create_physical_expr(expr.clone(), schema).map_err(from_datafusion)
}

pub(crate) fn all_physical(
    exprs: &[Expr],
    schema: &Arc<DFSchema>,
    session: &SessionState,
) -> Result<Vec<Physical>> {
    exprs.iter().map(|expr| physical(expr, schema, session)).collect()
}
