//! Compiles `GROUP BY`, grouping sets and scalar subqueries.
//!
//! The aggregate rule only adds and subtracts. A `DISTINCT` call gives it each distinct value once, and `min`, `max` and
//! `first_value` give it the first row of each group in their order. A group with any other function is recomputed.

use std::sync::Arc;

use datafusion::arrow::datatypes::FieldRef;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment};
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{
    self as logical, Expr, GroupingSet, LogicalPlan, SortExpr, lit, when,
};
use fragmenta::Result;
use fragmenta_provider::{from_datafusion, source_of};

use super::ordered::{Ordered, Placeholder};
use super::select::Select;
use super::slots::{null, position_in, reference, slots_in};
use super::{Compiler, fields_of, is_ordered, no_rule};
use crate::clock::Clock;
use crate::rules::{Accumulator, Aggregate, Counting, NodeId, Recompute, Rule, TopK};

/// Which of a group's rows an accumulator gets its values from.
#[derive(Clone, PartialEq)]
enum Feed {
    AllRows,
    /// One row for each distinct value of this expression.
    Distinct(Expr),
    /// The first row in `order` that satisfies `conditions`. Calls that agree in both get the same row.
    First {
        conditions: Vec<Expr>,
        order: Vec<SortExpr>,
    },
}

/// One aggregate call, as the aggregate rule computes it.
struct AccumulatedCall {
    accumulator: Accumulator,
    value: Expr,
    feed: Feed,
}

impl Compiler<'_> {
    pub(super) fn aggregate(&mut self, plan: &logical::Aggregate) -> Result<NodeId> {
        let written = grouping_set_to_exprlist(&plan.group_expr).map_err(from_datafusion)?;
        let mut rows = self.lower(&plan.input, false)?;
        let exprs = self.bind_all(
            &mut rows,
            written.iter().copied().chain(&plan.aggr_expr),
            plan.input.schema(),
        )?;
        let (rows, mut keys) = self.share(rows, &exprs)?;
        let calls = keys.split_off(written.len());
        let keys = keys
            .into_iter()
            .map(|key| self.slots.comparable(key))
            .collect::<Result<Vec<Expr>>>()?;
        let fields = fields_of(&plan.schema);
        let results = &fields[fields.len() - calls.len()..];
        let Some(Expr::GroupingSet(sets)) = plan.group_expr.first() else {
            return self.group(&rows, &keys, &calls, results);
        };

        // Each grouping set is an aggregate of its own. Its id has a bit for each key that it lacks, and above those
        // the number of equal sets before it.
        let sets = grouping_sets(sets, &written);
        let mut parts = Vec::new();
        for (number, has) in sets.iter().enumerate() {
            let set_keys = Vec::from_iter(
                keys.iter().zip(has).filter(|(_, has)| **has).map(|(key, _)| key.clone()),
            );
            let groups = self.group(&rows, &set_keys, &calls, results)?;
            let groups = self.select(groups);
            let mut values = groups.columns.iter().cloned();
            let key = |(field, has): (&FieldRef, &bool)| {
                if *has && let Some(key) = values.next() { Ok(key) } else { null(field) }
            };
            let mut columns = fields.iter().zip(has).map(key).collect::<Result<Vec<Expr>>>()?;
            let earlier = sets[..number].iter().filter(|other| *other == has).count() as u64;
            let id = has.iter().fold(earlier, |id, has| id << 1 | u64::from(!has));
            columns.push(lit(ScalarValue::from(id)
                .cast_to(fields[keys.len()].data_type())
                .map_err(from_datafusion)?));
            columns.extend(values);
            parts.push(self.close_with(groups, &columns)?);
        }
        self.add(Rule::Union, parts, fields)
    }

    /// Returns a node with exactly one row, which has the value of the scalar subquery `plan`.
    pub(super) fn one_row(&mut self, plan: &LogicalPlan) -> Result<NodeId> {
        let rows = self.node_of(plan)?;
        if has_one_row(plan) {
            return Ok(rows);
        }
        // A second row is an error, so no more than two are needed.
        let limit = TopK {
            partition_columns: 0,
            sort_columns: 0,
            skip: 0,
            limit: 2,
            counting: Counting::Rows,
        };
        let rows = self.top_k(rows, &[], limit)?;
        let (field, rows) = (self.nodes[rows].fields[0].clone(), self.input(rows));
        let counted = self.map(&rows, &[lit(true), reference(rows.slots[0])])?;
        let accumulators = vec![Accumulator::Count, Accumulator::only_value(&field)?];
        self.add(
            Rule::Aggregate(Aggregate { keys: 0, accumulators, has_one_row: true }),
            vec![counted],
            vec![field],
        )
    }

    /// Returns a node with `keys` and the `results` of `calls`, for each group of `rows`.
    fn group(
        &mut self,
        rows: &Select,
        keys: &[Expr],
        calls: &[Expr],
        results: &[FieldRef],
    ) -> Result<NodeId> {
        if calls.is_empty() && !keys.is_empty() {
            let keys = self.close_with(rows.clone(), keys)?;
            return self.distinct(keys);
        }
        let mut fields =
            keys.iter().map(|key| self.slots.field_of(key)).collect::<Result<Vec<FieldRef>>>()?;
        fields.extend_from_slice(results);
        let parts = calls
            .iter()
            .map(|call| self.part(call))
            .collect::<Result<Option<Vec<AccumulatedCall>>>>()?;
        let Some(mut parts) = parts else {
            return self.recompute_groups(rows, keys, calls, fields);
        };
        parts.insert(
            0,
            AccumulatedCall {
                accumulator: Accumulator::Count,
                value: lit(true),
                feed: Feed::AllRows,
            },
        );

        let mut feeds = Vec::new();
        parts.iter().for_each(|part| _ = position_in(&mut feeds, &part.feed));
        let inputs = feeds
            .iter()
            .map(|feed| self.feed(rows, keys, &parts, feed))
            .collect::<Result<Vec<NodeId>>>()?;
        let input =
            if let [only] = inputs[..] { only } else { self.add_over(Rule::Union, inputs)? };
        let accumulators = parts.into_iter().map(|part| part.accumulator).collect();
        self.add(
            Rule::Aggregate(Aggregate { keys: keys.len(), accumulators, has_one_row: false }),
            vec![input],
            fields,
        )
    }

    /// Returns a node with `keys` and a column for each of `parts`, for the rows of `feed`. A part with another feed has
    /// NULL there.
    fn feed(
        &mut self,
        rows: &Select,
        keys: &[Expr],
        parts: &[AccumulatedCall],
        feed: &Feed,
    ) -> Result<NodeId> {
        let values = Vec::from_iter(
            parts.iter().filter(|part| part.feed == *feed).map(|part| part.value.clone()),
        );
        let wanted = [keys, &values].concat();
        let (fed, mut columns) = match feed {
            Feed::AllRows => (rows.clone(), wanted),
            Feed::Distinct(value) => {
                let pairs =
                    self.close_with(rows.clone(), &[keys, std::slice::from_ref(value)].concat())?;
                let pairs = self.distinct(pairs)?;
                let pairs = self.select(pairs);
                let columns = (0..wanted.len())
                    .map(|position| pairs.columns[position.min(keys.len())].clone());
                (pairs.clone(), columns.collect())
            }
            Feed::First { conditions, order } => {
                let mut ordered = Ordered::new(keys, order);
                let positions = ordered.add(&wanted);
                let first = self.first_rows(
                    rows.clone().and(conditions.clone()),
                    &ordered,
                    0,
                    1,
                    Counting::Rows,
                )?;
                let first = self.select(first);
                (
                    first.clone(),
                    positions.into_iter().map(|position| first.columns[position].clone()).collect(),
                )
            }
        };
        let mut values = columns.split_off(keys.len()).into_iter();
        for part in parts {
            let value = if part.feed == *feed { values.next() } else { None };
            columns.push(value.map_or_else(|| null(&self.slots.field_of(&part.value)?), Ok)?);
        }
        self.close_with(fed, &columns)
    }

    /// Returns how the aggregate rule computes `call`, or `None` if it cannot.
    fn part(&self, call: &Expr) -> Result<Option<AccumulatedCall>> {
        let Expr::AggregateFunction(AggregateFunction { func, params }) = call else {
            return Err(no_rule("this aggregate"));
        };
        let value = match &params.args[..] {
            [] => lit(true),
            [only] => only.clone(),
            _ => return Ok(None),
        };
        let filter = params.filter.as_deref().cloned();
        let value = match filter.clone() {
            Some(filter) => when(filter, value).end().map_err(from_datafusion)?,
            None => value,
        };
        let field = self.slots.field_of(&value)?;
        let not_null = value.clone().is_not_null();
        let added = if params.distinct { Feed::Distinct(value.clone()) } else { Feed::AllRows };
        let extreme = |is_min| Feed::First {
            conditions: vec![not_null.clone()],
            order: vec![value.clone().sort(is_min, true)],
        };
        let (accumulator, feed) = match func.name() {
            "count" => (Some(Accumulator::Count), added),
            name @ ("sum" | "avg") => {
                (Accumulator::of_sum(field.data_type(), name == "avg"), added)
            }
            name @ ("min" | "max" | "bool_and" | "bool_or") if is_ordered(field.data_type()) => (
                Some(Accumulator::only_value(&field)?),
                extreme(matches!(name, "min" | "bool_and")),
            ),
            name @ ("first_value" | "last_value") => {
                let ignores_nulls = params.null_treatment == Some(NullTreatment::IgnoreNulls);
                let order = params
                    .order_by
                    .iter()
                    .map(|key| if name == "last_value" { key.reverse() } else { key.clone() });
                let conditions =
                    filter.into_iter().chain(ignores_nulls.then_some(not_null)).collect();
                (
                    Some(Accumulator::only_value(&field)?),
                    Feed::First { conditions, order: order.collect() },
                )
            }
            _ => (None, added),
        };
        Ok(accumulator.map(|accumulator| AccumulatedCall { accumulator, value, feed }))
    }

    fn recompute_groups(
        &mut self,
        rows: &Select,
        keys: &[Expr],
        calls: &[Expr],
        fields: Vec<FieldRef>,
    ) -> Result<NodeId> {
        let mut ordered = Ordered::new(keys, &[]);
        ordered.add(&Vec::from_iter(slots_in(calls).into_iter().map(reference)));
        let input = self.close_with(rows.clone(), &ordered.columns)?;
        let placeholder = Placeholder::new("rows", &ordered, &self.nodes[input].fields)?;
        let groups = (0..keys.len()).map(|position| placeholder.column(position)).collect();
        let plan = logical::Aggregate::try_new(
            Arc::new(placeholder.plan.clone()),
            groups,
            placeholder.calls(calls)?,
        );
        let rule = Recompute {
            keys: keys.len(),
            plan: LogicalPlan::Aggregate(plan.map_err(from_datafusion)?),
        };
        let index = self.index(input, keys.len(), &[])?;
        self.add(Rule::Recompute(rule), vec![index], fields)
    }
}

/// Returns, for each of `sets`, whether it has each of `keys`.
fn grouping_sets(sets: &GroupingSet, keys: &[&Expr]) -> Vec<Vec<bool>> {
    let has = |set: &[Expr]| Vec::from_iter(keys.iter().map(|key| set.contains(key)));
    match sets {
        GroupingSet::GroupingSets(sets) => sets.iter().map(|set| has(set)).collect(),
        GroupingSet::Rollup(all) => (0..=all.len()).map(|count| has(&all[..count])).collect(),
        GroupingSet::Cube(all) => {
            let subset = |bits: u64| {
                Vec::from_iter(
                    (0..)
                        .zip(all)
                        .filter(|(place, _)| bits >> place & 1 == 1)
                        .map(|(_, key)| key.clone()),
                )
            };
            (0..1 << all.len()).map(|bits| has(&subset(bits))).collect()
        }
    }
}

fn has_one_row(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => has_one_row(plan.inputs()[0]),
        LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.is_empty(),
        LogicalPlan::EmptyRelation(empty) => empty.produce_one_row,
        LogicalPlan::TableScan(scan) => source_of::<Clock>(scan).is_some(),
        _ => false,
    }
}
