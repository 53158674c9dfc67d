//! A query's plan, as a tree of delta rules.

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

pub(super) struct Node {
    pub(super) plan: LogicalPlan,
    /// The plan's columns, all of which take NULL.
    pub(super) schema: SchemaRef,
    pub(super) inputs: Vec<Node>,
    pub(super) rule: Rule,
}

pub(super) enum Rule {
    Table(Source),
    /// Its rows never change.
    Constant,
    /// It reads a version that the query names, whose rows never change.
    Version(Snapshot),
    /// It has the rows of all its inputs, column by column.
    Union,
    Filter(Physical),
    Map(Vec<Physical>),
    Join(Join),
    Aggregate(Aggregate),
    /// It has the rows of its input, which an arrangement can look up.
    Reused(Reused),
}

pub(super) struct Source {
    pub(super) snapshot: Snapshot,
    /// The columns that it gives, and those that its filter reads.
    pub(super) reads: Vec<String>,
    pub(super) filter: Option<Predicate>,
}

impl Node {
    /// Fails with what it has no rule for. Each aggregate gets the next number in `aggregates`, after its input's.
    pub(super) fn new(
        plan: &LogicalPlan,
        state: &SessionState,
        aggregates: &mut usize,
    ) -> Result<Self> {
        if plan.expressions().iter().any(reads_more_than_its_row) {
            return Err(no_rule("a subquery or a full-text match in an expression"));
        }
        let mut below = |inputs: Vec<&LogicalPlan>| {
            inputs
                .into_iter()
                .map(|input| Self::new(input, state, aggregates))
                .collect::<Result<Vec<Self>>>()
        };
        let rule = match plan {
            LogicalPlan::TableScan(scan) if scan.fetch.is_some() || scan.skip.is_some() => {
                return Err(no_rule("LIMIT"));
            }
            LogicalPlan::TableScan(scan) if let Some(reused) = source_of::<Reused>(scan) => {
                let inner = reused
                    .plan(scan.projection.as_deref())
                    .and_then(|inner| state.optimize(&inner))
                    .map_err(from_datafusion)?;
                return Ok(Self::of(plan.clone(), below(vec![&inner])?, Rule::Reused(reused)));
            }
            LogicalPlan::Aggregate(whole)
                if !whole.group_expr.iter().any(|group| matches!(group, Expr::GroupingSet(_))) =>
            {
                let inputs = below(plan.inputs())?;
                *aggregates += 1;
                return Aggregate::node(whole, inputs, *aggregates - 1, state);
            }
            LogicalPlan::TableScan(scan) => table(scan, state)?,
            LogicalPlan::Values(_) | LogicalPlan::EmptyRelation(_) => Rule::Constant,
            LogicalPlan::Union(_) | LogicalPlan::SubqueryAlias(_) => Rule::Union,
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => Rule::Union,
            LogicalPlan::Filter(filter) => {
                Rule::Filter(physical(&filter.predicate, filter.input.schema(), state)?)
            }
            LogicalPlan::Projection(map) => {
                Rule::Map(all_physical(&map.expr, map.input.schema(), state)?)
            }
            LogicalPlan::Join(join) => Rule::Join(Join::new(join, state)?),
            LogicalPlan::Limit(_) | LogicalPlan::Sort(_) => return Err(no_rule("LIMIT")),
            LogicalPlan::Window(_) => return Err(no_rule("a window function")),
            LogicalPlan::Aggregate(_) => return Err(no_rule("grouping sets")),
            other => {
                return Err(no_rule(
                    other.display().to_string().split(':').next().unwrap_or_default(),
                ));
            }
        };
        Ok(Self::of(plan.clone(), below(plan.inputs())?, rule))
    }

    pub(super) fn of(plan: LogicalPlan, inputs: Vec<Self>, rule: Rule) -> Self {
        Self { schema: nullable(plan.schema().as_arrow()), plan, inputs, rule }
    }

    pub(super) fn column(&self, at: usize) -> Expr {
        Expr::Column(self.plan.schema().qualified_field(at).into())
    }

    /// Its aggregates and those below it, in order of number.
    pub(super) fn aggregates(&self) -> Vec<(&Self, &Aggregate)> {
        let mut all: Vec<_> = self.inputs.iter().flat_map(Self::aggregates).collect();
        if let Rule::Aggregate(own) = &self.rule {
            all.push((self, own));
        }
        all
    }
}

fn table(scan: &TableScan, state: &SessionState) -> Result<Rule> {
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
    let filter = (!scan.filters.is_empty()).then(|| provider.predicate(state, &scan.filters));
    Ok(Rule::Table(Source {
        snapshot: snapshot.clone(),
        reads,
        filter: filter.transpose().map_err(from_datafusion)?,
    }))
}

/// A full-text match goes by the analyzer of an index, which can change with no row changing.
fn reads_more_than_its_row(expr: &Expr) -> bool {
    let reaches_out = |part: &Expr| {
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
    expr.exists(reaches_out).unwrap_or(true)
}

pub(super) fn no_rule(what: &str) -> Error {
    Error::invalid(format!("there is no delta rule for {what}"))
}

pub(crate) fn physical(expr: &Expr, schema: &DFSchema, state: &SessionState) -> Result<Physical> {
    state.create_physical_expr(expr.clone(), schema).map_err(from_datafusion)
}

pub(crate) fn all_physical(
    exprs: &[Expr],
    schema: &Arc<DFSchema>,
    state: &SessionState,
) -> Result<Vec<Physical>> {
    exprs.iter().map(|expr| physical(expr, schema, state)).collect()
}
