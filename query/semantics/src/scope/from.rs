//! Plans a `FROM` clause, and tracks the names by which the query can refer to its columns.
//!
//! `USING (k)` merges two key columns into one. One of them keeps its name and serves as the merged
//! column. The other is renamed to a hidden name, so that a bare `k` is not ambiguous. A full join
//! hides both, and adds their `COALESCE` as the merged column.

use datafusion::common::{Column, Result, TableReference, plan_err};
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::planner::RelationPlannerContext;
use datafusion::logical_expr::{Expr as PlanExpr, LogicalPlan, LogicalPlanBuilder, Projection};
use datafusion::sql::sqlparser::ast::*;

use super::marks::needs_a_scope;
use super::names::{self, Named};
use super::planned::Planned;
use super::{MergedColumns, lateral_call, unnest, whole_rows};
use crate::ast::{binary, chain, normalized};
use crate::joins::{constraint, constraint_mut, is_unnest};

/// The plan of a `FROM` clause, and the columns that it makes visible.
pub(super) struct Scope {
    pub(super) plan: LogicalPlan,
    /// Each table's columns, for `t.c` and `t.*`.
    pub(super) columns: Vec<Named>,
    /// The columns that `*` expands to.
    pub(super) star: Vec<Named>,
    /// Each hidden name, paired with the text that replaces it in the names of the output columns.
    pub(super) hidden: Vec<(String, String)>,
}

impl From<LogicalPlan> for Scope {
    fn from(plan: LogicalPlan) -> Self {
        let columns: Vec<Named> = plan.schema().columns().into_iter().map(Named::from).collect();
        Self { plan, star: columns.clone(), columns, hidden: Vec::new() }
    }
}

impl Scope {
    /// Plans `from`. `rows_of` names the tables whose whole row the query uses, as in `count(t.*)`.
    pub(super) fn plan(
        from: Vec<TableWithJoins>,
        merged: MergedColumns,
        rows_of: &[String],
        context: &mut dyn RelationPlannerContext,
    ) -> Result<Self> {
        let mut planner = Planner { merged, rows_of, context, hidden_names: 0 };
        let mut scope: Option<Self> = None;
        for item in from {
            scope = Some(match scope {
                None => planner.tables(item)?,
                // A lateral item may refer to the tables before it.
                Some(left) if is_lateral(&item.relation) => {
                    let first = Join {
                        relation: item.relation,
                        global: false,
                        join_operator: JoinOperator::CrossJoin(JoinConstraint::None),
                    };
                    std::iter::once(first)
                        .chain(item.joins)
                        .try_fold(left, |left, join| planner.join(left, join))?
                }
                Some(left) => {
                    let right = planner.tables(item)?;
                    planner.combine(left, right, JoinOperator::CrossJoin(JoinConstraint::None))?
                }
            });
        }
        scope.map_or_else(Self::one_row, Ok)
    }

    fn one_row() -> Result<Self> {
        LogicalPlanBuilder::empty(true).build().map(Self::from)
    }

    /// Replaces the scope's plan. Columns that `plan` lacks leave the scope, and its new columns
    /// are appended.
    pub(super) fn extend(mut self, plan: LogicalPlan) -> Self {
        let (before, after) = (self.plan.schema().columns(), plan.schema().columns());
        for list in [&mut self.columns, &mut self.star] {
            list.retain(|named| after.contains(&named.column));
            list.extend(
                after.iter().filter(|column| !before.contains(column)).cloned().map(Named::from),
            );
        }
        Self { plan, ..self }
    }

    /// Adds a column that `*` does not include.
    pub(super) fn add(&mut self, value: PlanExpr, column: &Column) -> Result<()> {
        let columns = self.plan.schema().columns().into_iter().map(PlanExpr::Column);
        let exprs =
            columns.chain([value.alias_qualified(column.relation.clone(), &column.name)]).collect();
        self.plan = LogicalPlan::Projection(Projection::try_new(exprs, self.plan.clone().into())?);
        Ok(())
    }

    /// Returns the index in `star` of the column `name`. Fails unless there is exactly one.
    fn find(&self, name: &str, side: &str) -> Result<usize> {
        match (0..self.star.len())
            .filter(|index| self.star[*index].name == name)
            .collect::<Vec<usize>>()[..]
        {
            [only] => Ok(only),
            [] => {
                plan_err!("the {side} side of the join has no column '{name}', which USING names")
            }
            _ => plan_err!(
                "the {side} side of the join has more than one column '{name}', so USING is ambiguous"
            ),
        }
    }

    fn hide(&mut self, position: usize, hidden_name: String) -> Result<()> {
        let old = self.star[position].column.clone();
        let new = Column::new(old.relation.clone(), hidden_name);
        let renamed = |column: Column| match column == old {
            true => PlanExpr::Column(column).alias_qualified(new.relation.clone(), &new.name),
            false => PlanExpr::Column(column),
        };
        let exprs = self.plan.schema().columns().into_iter().map(renamed).collect();
        self.plan = LogicalPlan::Projection(Projection::try_new(exprs, self.plan.clone().into())?);
        for named in
            self.columns.iter_mut().chain(&mut self.star).filter(|named| named.column == old)
        {
            named.column = new.clone();
        }
        self.hidden.push((new.name, old.name));
        Ok(())
    }
}

fn is_lateral(factor: &TableFactor) -> bool {
    matches!(
        factor,
        TableFactor::Derived { lateral: true, .. } | TableFactor::Function { lateral: true, .. }
    ) || is_unnest(factor)
        || lateral_call::argument_of(factor).is_some()
}

struct Planner<'a> {
    merged: MergedColumns,
    rows_of: &'a [String],
    context: &'a mut dyn RelationPlannerContext,
    hidden_names: usize,
}

impl Planner<'_> {
    /// Returns a new name that no other column of the scope has.
    fn hidden_name(&mut self, name: &str) -> String {
        self.hidden_names += 1;
        format!("{name}${}$", self.hidden_names)
    }

    fn tables(&mut self, TableWithJoins { relation, joins }: TableWithJoins) -> Result<Scope> {
        let first = self.table(relation)?;
        joins.into_iter().try_fold(first, |left, join| self.join(left, join))
    }

    fn table(&mut self, factor: TableFactor) -> Result<Scope> {
        match factor {
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                self.tables(*table_with_joins)
            }
            TableFactor::NestedJoin { table_with_joins, alias }
                if needs_a_scope(&table_with_joins, false) =>
            {
                let inner = self.tables(*table_with_joins)?;
                let visible = inner.star.iter().map(|named| PlanExpr::Column(named.column.clone()));
                let visible =
                    Planned::new(LogicalPlanBuilder::from(inner.plan).project(visible)?.build()?);
                let table_with_joins =
                    Box::new(TableWithJoins { relation: visible.factor(), joins: Vec::new() });
                self.context
                    .plan(TableFactor::NestedJoin { table_with_joins, alias })
                    .map(Scope::from)
            }
            list @ (TableFactor::UNNEST { with_ordinality: true, .. }
            | TableFactor::Function { .. })
                if is_unnest(&list) =>
            {
                let join = Join {
                    relation: list,
                    global: false,
                    join_operator: JoinOperator::CrossJoin(JoinConstraint::None),
                };
                unnest::join(Scope::one_row()?, join, self.context)
            }
            call if lateral_call::argument_of(&call).is_some() => plan_err!(
                "a search for a column's vectors must follow that column's table in FROM, without USING or NATURAL"
            ),
            other => whole_rows::add(self.context.plan(other)?.into(), self.rows_of),
        }
    }

    fn join(&mut self, left: Scope, mut join: Join) -> Result<Scope> {
        let names = match constraint(&join.join_operator) {
            Some(JoinConstraint::Using(names)) => {
                Some(names.iter().map(key_name).collect::<Result<Vec<String>>>()?)
            }
            Some(JoinConstraint::Natural) => None,
            _ if is_lateral(&join.relation) => {
                names::rename(&mut join, &left);
                if let Some(argument) = lateral_call::argument_of(&join.relation).cloned() {
                    return lateral_call::join(left, join, argument, self.context);
                }
                if unnest::reads_columns(&join.relation) {
                    return unnest::join(left, join, self.context);
                }
                let plan = self.plan_join(&left.plan, join)?;
                return Ok(left.extend(plan));
            }
            _ => {
                let right = self.table(join.relation)?;
                return self.combine(left, right, join.join_operator);
            }
        };
        let right = self.table(join.relation)?;
        let shared = || {
            left.star
                .iter()
                .map(|named| named.name.clone())
                .filter(|name| right.star.iter().any(|other| other.name == *name))
                .collect()
        };
        let names = names.unwrap_or_else(shared);
        self.merge(left, right, &names, join.join_operator)
    }

    fn plan_join(&mut self, left: &LogicalPlan, join: Join) -> Result<LogicalPlan> {
        let left = Planned::new(left.clone());
        let table_with_joins =
            Box::new(TableWithJoins { relation: left.factor(), joins: vec![join] });
        self.context.plan(TableFactor::NestedJoin { table_with_joins, alias: None })
    }

    /// Joins two scopes with an `ON` condition or without a condition.
    fn combine(
        &mut self,
        mut left: Scope,
        right: Scope,
        mut join_operator: JoinOperator,
    ) -> Result<Scope> {
        left.columns.extend(right.columns);
        left.star.extend(right.star);
        left.hidden.extend(right.hidden);
        names::rename(&mut join_operator, &left);
        let right = Planned::new(right.plan);
        left.plan = self.plan_join(
            &left.plan,
            Join { relation: right.factor(), global: false, join_operator },
        )?;
        // A semi join or an anti join has the columns of only one side.
        let plan = left.plan.clone();
        Ok(left.extend(plan))
    }

    /// Joins two scopes with `USING (names)`, and merges each pair of key columns.
    fn merge(
        &mut self,
        mut left: Scope,
        mut right: Scope,
        names: &[String],
        mut operator: JoinOperator,
    ) -> Result<Scope> {
        use JoinOperator::*;
        let is_full = matches!(operator, FullOuter(_));
        let keeps_right =
            matches!(operator, Right(_) | RightOuter(_) | RightSemi(_) | RightAnti(_));
        let mut pairs: Vec<[Named; 2]> = Vec::new();
        for name in names {
            if pairs.iter().any(|[earlier, _]| earlier.name == *name) {
                return plan_err!("USING names the column '{name}' twice");
            }
            let (on_left, on_right) = (left.find(name, "left")?, right.find(name, "right")?);
            if is_full || keeps_right {
                left.hide(on_left, self.hidden_name(name))?;
            }
            if !keeps_right {
                right.hide(on_right, self.hidden_name(name))?;
            }
            pairs.push([left.star[on_left].clone(), right.star[on_right].clone()]);
        }
        let equal = |[left, right]: &[Named; 2]| {
            binary(left.to_syntax(), &BinaryOperator::Eq, right.to_syntax())
        };
        let equalities = pairs
            .iter()
            .map(equal)
            .chain(pairs.is_empty().then(|| Expr::value(Value::Boolean(true))));
        if let Some(on) = constraint_mut(&mut operator) {
            *on = JoinConstraint::On(chain(equalities.collect(), &BinaryOperator::And));
        }

        let mut scope = self.combine(left, right, operator)?;
        for (position, [left, right]) in pairs.into_iter().enumerate() {
            let place =
                |named: &Named| scope.star.iter().position(|other| other.column == named.column);
            // After a semi join or an anti join, there is nothing to merge.
            let Some((on_left, on_right)) = place(&left).zip(place(&right)) else { continue };
            let mut merged = Named {
                relation: left.relation.clone().min(right.relation.clone()),
                ..if keeps_right { right.clone() } else { left.clone() }
            };
            if is_full {
                let relation = self.hidden_name("");
                scope.hidden.push((format!("{relation}."), String::new()));
                merged.column = Column::new(Some(TableReference::bare(relation)), &left.name);
                scope.add(
                    coalesce(vec![PlanExpr::Column(left.column), PlanExpr::Column(right.column)]),
                    &merged.column,
                )?;
            }
            let position = match self.merged {
                MergedColumns::First => position,
                MergedColumns::InPlace if left.relation <= right.relation => on_left,
                MergedColumns::InPlace => on_right - 1,
            };
            scope.star.remove(on_right);
            scope.star.remove(on_left);
            scope.star.insert(position, merged);
        }
        Ok(scope)
    }
}

fn key_name(name: &ObjectName) -> Result<String> {
    match &name.0[..] {
        [ObjectNamePart::Identifier(only)] => Ok(normalized(only)),
        _ => plan_err!("USING takes the bare name of a column, not {name}"),
    }
}
