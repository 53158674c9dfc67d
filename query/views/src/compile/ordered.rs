//! Compiles the operators that depend on an order: `LIMIT`, windows and `ASOF` joins.

use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::common::{Column, DFSchema, JoinConstraint, ScalarValue};
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::logical_plan::{AsOfJoin, AsOfMatch};
use datafusion::logical_expr::{
    BinaryExpr, EmptyRelation, Expr, FetchType, Limit, LogicalPlan, Operator, SkipType, Sort,
    SortExpr, Window, lit,
};
use fragmenta::Result;
use fragmenta_provider::from_datafusion;

use super::select::Select;
use super::slots::{position_in, reference, slots_in, substitute};
use super::{Compiler, fields_of, no_rule};
use crate::rules::{Counting, NodeId, Recompute, Rule, TopK};

/// The columns of an index: a partition's key, a sort key, and the rest.
pub(super) struct Ordered {
    pub(super) columns: Vec<Expr>,
    keys: usize,
    orders: Vec<SortOptions>,
}

impl Ordered {
    pub(super) fn new(keys: &[Expr], order: &[SortExpr]) -> Self {
        let mut ordered = Self { columns: keys.to_vec(), keys: keys.len(), orders: Vec::new() };
        for SortExpr { expr, asc, nulls_first } in order {
            if !ordered.columns.contains(expr) {
                ordered.columns.push(expr.clone());
                ordered.orders.push(SortOptions { descending: !asc, nulls_first: *nulls_first });
            }
        }
        ordered
    }

    /// Appends those of `exprs` that are missing, and returns the position of each.
    pub(super) fn add(&mut self, exprs: &[Expr]) -> Vec<usize> {
        let positions = exprs.iter().map(|expr| position_in(&mut self.columns, expr)).collect();
        // DataFusion's operators need a column to count rows by.
        self.columns.extend(self.columns.is_empty().then(|| lit(true)));
        positions
    }
}

/// Stands for the rows of an index in the plan of a [`Recompute`].
pub(super) struct Placeholder<'a> {
    name: &'static str,
    ordered: &'a Ordered,
    pub(super) plan: LogicalPlan,
}

impl<'a> Placeholder<'a> {
    pub(super) fn new(
        name: &'static str,
        ordered: &'a Ordered,
        fields: &[FieldRef],
    ) -> Result<Self> {
        let fields = fields
            .iter()
            .enumerate()
            .map(|(position, field)| Field::clone(field).with_name(format!("c{position}")));
        let schema =
            DFSchema::try_from_qualified_schema(name, &Schema::new(Vec::from_iter(fields)))
                .map_err(from_datafusion)?;
        Ok(Self {
            name,
            ordered,
            plan: LogicalPlan::EmptyRelation(EmptyRelation {
                produce_one_row: false,
                schema: Arc::new(schema),
            }),
        })
    }

    pub(super) fn column(&self, position: usize) -> Expr {
        Expr::Column(Column::new(Some(self.name), format!("c{position}")))
    }

    /// Rewrites `calls` to read the placeholder's columns in place of slots, and gives each call a unique name.
    pub(super) fn calls(&self, calls: &[Expr]) -> Result<Vec<Expr>> {
        let column = |slot| {
            self.column(
                self.ordered.columns.iter().take_while(|other| **other != reference(slot)).count(),
            )
        };
        calls
            .iter()
            .enumerate()
            .map(|(number, call)| Ok(substitute(call, column)?.alias(format!("r{number}"))))
            .collect()
    }
}

impl Compiler<'_> {
    pub(super) fn sort(&mut self, sort: &Sort, keeps_order: bool) -> Result<Select> {
        let mut rows = self.lower(&sort.input, false)?;
        if keeps_order || sort.fetch.is_some() {
            let keys = self.bind_all(
                &mut rows,
                sort.expr.iter().map(|key| &key.expr),
                sort.input.schema(),
            )?;
            rows.order =
                sort.expr.iter().zip(keys).map(|(written, key)| written.with_expr(key)).collect();
        }
        self.slice(rows, 0, sort.fetch, keeps_order)
    }

    pub(super) fn limit(&mut self, limit: &Limit, keeps_order: bool) -> Result<Select> {
        let (Ok(SkipType::Literal(skip)), Ok(FetchType::Literal(fetch))) =
            (limit.get_skip_type(), limit.get_fetch_type())
        else {
            return Err(no_rule("a LIMIT that is not a constant"));
        };
        let fetch = fetch
            .filter(|fetch| limit.input.max_rows().is_none_or(|rows| skip > 0 || rows > *fetch));
        let rows = self.lower(&limit.input, keeps_order || skip > 0 || fetch.is_some())?;
        self.slice(rows, skip, fetch, keeps_order)
    }

    /// Returns `fetch` of `rows` after the first `skip`, in their order.
    fn slice(
        &mut self,
        rows: Select,
        skip: usize,
        fetch: Option<usize>,
        keeps_order: bool,
    ) -> Result<Select> {
        if skip == 0 && fetch.is_none() {
            return Ok(rows);
        }
        let count = |rows: usize| i64::try_from(rows).unwrap_or(i64::MAX);
        let order = rows.order.clone();
        let mut ordered = Ordered::new(&[], &order);
        let positions = ordered.add(&rows.columns);
        let node = match fetch {
            Some(fetch) => {
                self.first_rows(rows, &ordered, count(skip), count(fetch), Counting::Rows)?
            }
            None => {
                let all = self.close_with(rows.clone(), &ordered.columns)?;
                let skipped = self.first_rows(rows, &ordered, 0, count(skip), Counting::Rows)?;
                self.subtract(all, skipped)?
            }
        };
        let sliced = self.select(node);
        let column = |position: usize| sliced.columns[position].clone();
        let order = order
            .iter()
            .filter(|_| keeps_order)
            .map(|key| key.with_expr(column(position_in(&mut ordered.columns, &key.expr))));
        Ok(Select {
            order: order.collect(),
            columns: positions.into_iter().map(column).collect(),
            ..sliced.clone()
        })
    }

    /// Returns a node with the columns of `ordered`, for the first rows of each of its partitions.
    pub(super) fn first_rows(
        &mut self,
        rows: Select,
        ordered: &Ordered,
        skip: i64,
        limit: i64,
        counting: Counting,
    ) -> Result<NodeId> {
        let input = self.close_with(rows, &ordered.columns)?;
        let rule = TopK {
            partition_columns: ordered.keys,
            sort_columns: ordered.orders.len(),
            skip,
            limit,
            counting,
        };
        self.top_k(input, &ordered.orders, rule)
    }

    pub(super) fn top_k(
        &mut self,
        input: NodeId,
        orders: &[SortOptions],
        rule: TopK,
    ) -> Result<NodeId> {
        let index = self.index(input, rule.partition_columns, orders)?;
        self.add_over(Rule::TopK(rule), vec![index])
    }

    /// Returns the output of `window`. It may lack rows that fail `conditions`, which are over that output.
    pub(super) fn window(&mut self, window: &Window, conditions: &[&Expr]) -> Result<Select> {
        let mut rows = self.lower(&window.input, true)?;
        let calls = self.bind_all(&mut rows, &window.window_expr, window.input.schema())?;
        let functions = calls
            .iter()
            .map(|call| if let Expr::WindowFunction(call) = call { Some(&**call) } else { None });
        let functions = functions
            .collect::<Option<Vec<&WindowFunction>>>()
            .ok_or_else(|| no_rule("this window"))?;
        let mut keys = functions[0].params.partition_by.clone();
        keys.retain(|key| functions.iter().all(|call| call.params.partition_by.contains(key)));

        // If only the first ranks are wanted, the window needs only the first rows of each partition.
        let is_ranking = |call: &&WindowFunction| {
            counting_of(call).is_some()
                && call.params.partition_by == keys
                && call.params.order_by == functions[0].params.order_by
        };
        let limit_of = |condition: &&Expr| {
            let (column, highest) = upper_bound(condition)?;
            let call =
                window.schema.index_of_column(column).ok()?.checked_sub(rows.columns.len())?;
            Some((highest, counting_of(functions[call])?))
        };
        let limit =
            conditions.iter().find_map(limit_of).filter(|_| functions.iter().all(is_ranking));
        let order = if limit.is_some() { &functions[0].params.order_by } else { &rows.order };
        let mut ordered = Ordered::new(&keys, order);
        let mut positions = ordered.add(&rows.columns);
        ordered.add(&Vec::from_iter(slots_in(&calls).into_iter().map(reference)));
        let input = match limit {
            Some((highest, counting)) => self.first_rows(rows, &ordered, 0, highest, counting)?,
            None => self.close_with(rows, &ordered.columns)?,
        };

        let mut fields = self.nodes[input].fields.clone();
        let placeholder = Placeholder::new("rows", &ordered, &fields)?;
        let plan = Window::try_new(placeholder.calls(&calls)?, Arc::new(placeholder.plan))
            .map_err(from_datafusion)?;
        positions.extend(fields.len()..fields.len() + calls.len());
        fields.extend(fields_of(&window.schema).split_off(window.input.schema().fields().len()));
        let index = self.index(input, keys.len(), &ordered.orders)?;
        let rule = Recompute { keys: keys.len(), plan: LogicalPlan::Window(plan) };
        let node = self.add(Rule::Recompute(rule), vec![index], fields)?;
        Ok(self.columns_at(node, positions))
    }

    pub(super) fn as_of_join(&mut self, join: &AsOfJoin) -> Result<Select> {
        let AsOfMatch { left, op, right } = &*join.match_condition;
        let (left_keys, right_keys): (Vec<&Expr>, Vec<&Expr>) =
            join.on.iter().map(|(left, right)| (left, right)).unzip();
        let (mut indexes, mut plans, mut positions, mut fields) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for (name, plan, keys, time) in
            [("left", &join.left, left_keys, left), ("right", &join.right, right_keys, right)]
        {
            let mut rows = self.lower(plan, false)?;
            let keys = self
                .bind_all(&mut rows, keys, plan.schema())?
                .into_iter()
                .map(|key| self.slots.comparable(key));
            let mut ordered = Ordered::new(&keys.collect::<Result<Vec<Expr>>>()?, &[]);
            let time = ordered.add(&[self.bind(&mut rows, time, plan.schema())?])[0];
            positions.extend(
                ordered.add(&rows.columns).into_iter().map(|position| fields.len() + position),
            );
            let input = self.close_with(rows, &ordered.columns)?;
            fields.extend(self.nodes[input].fields.clone());
            indexes.push(self.index(input, join.on.len(), &[])?);
            let placeholder = Placeholder::new(name, &ordered, &self.nodes[input].fields)?;
            let keys =
                Vec::from_iter((0..join.on.len()).map(|position| placeholder.column(position)));
            plans.push((keys, placeholder.column(time), Arc::new(placeholder.plan)));
        }
        let (right, left) = (plans.remove(1), plans.remove(0));
        let condition = AsOfMatch { left: left.1, op: *op, right: right.1 };
        let plan = AsOfJoin::try_new(
            left.2,
            right.2,
            left.0.into_iter().zip(right.0).collect(),
            condition,
            JoinConstraint::On,
        );
        let rule = Recompute {
            keys: join.on.len(),
            plan: LogicalPlan::AsOfJoin(plan.map_err(from_datafusion)?),
        };
        let node = self.add(Rule::Recompute(rule), indexes, fields)?;
        Ok(self.columns_at(node, positions))
    }

    fn columns_at(&mut self, node: NodeId, positions: Vec<usize>) -> Select {
        let all = self.select(node);
        let columns = positions.into_iter().map(|position| all.columns[position].clone()).collect();
        all.with_columns(columns)
    }
}

fn counting_of(call: &WindowFunction) -> Option<Counting> {
    match call.fun.name() {
        "row_number" => Some(Counting::Rows),
        "rank" => Some(Counting::RowsWithTies),
        "dense_rank" => Some(Counting::Keys),
        _ => None,
    }
}

/// If `condition` holds only while a column of whole numbers is at most some number, returns both.
fn upper_bound(condition: &Expr) -> Option<(&Column, i64)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else { return None };
    let (column, operator, bound) = match (&**left, &**right) {
        (Expr::Column(column), Expr::Literal(bound, _)) => (column, *op, bound),
        (Expr::Literal(bound, _), Expr::Column(column)) => (column, op.swap()?, bound),
        _ => return None,
    };
    let ScalarValue::Int64(Some(bound)) = bound.cast_to(&DataType::Int64).ok()? else {
        return None;
    };
    match operator {
        Operator::Eq | Operator::LtEq => Some((column, bound)),
        Operator::Lt => Some((column, bound.saturating_sub(1))),
        _ => None,
    }
}
