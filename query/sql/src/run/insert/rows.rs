//! Plans the query or the `VALUES` of an `INSERT` or a `CREATE TABLE … AS`.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{FieldRef, Schema};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, DataFusionError, ScalarValue};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Union, Values, lit};
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::{self, Query, SetExpr, Statement};
use fragmenta::{Error, Result, Snapshot};
use fragmenta_provider::bridge::blocking;
use fragmenta_provider::{from_datafusion, nullable};

use crate::run::Runner;
use crate::syntax::{is_default, select};

/// What `DEFAULT` means in the columns of a `VALUES` list, by position. In any other column it is NULL.
#[derive(Default)]
pub(super) struct Defaults {
    /// The columns that are `DEFAULT` in every row, and so are left to the engine.
    pub(super) omitted: Vec<usize>,
    /// For a column that is `DEFAULT` in only some rows, the values of those rows.
    values: HashMap<usize, ArrayRef>,
}

impl Defaults {
    /// Finds the `DEFAULT` cells of `source`, whose rows have the `columns` of `snapshot`. Evaluating them uses up the
    /// numbers of an identity, so it is done only if the statement `will_run`.
    pub(super) async fn of(
        source: &Query,
        columns: &[FieldRef],
        snapshot: &Snapshot,
        will_run: bool,
    ) -> Result<Self> {
        let mut defaults = Self::default();
        let SetExpr::Values(ast::Values { rows, .. }) = &*source.body else { return Ok(defaults) };
        for (position, column) in columns.iter().enumerate() {
            if snapshot.column_default(column.name())?.is_none() {
                continue;
            }
            let cells = rows.iter().filter_map(|row| row.content.get(position));
            let count = cells.filter(|cell| is_default(cell)).count();
            if count == rows.len() {
                defaults.omitted.push(position);
            } else if count > 0 && will_run {
                let (snapshot, column) = (snapshot.clone(), column.clone());
                let values =
                    blocking(move || snapshot.default_values(column.name(), count)).await?;
                defaults.values.insert(position, values);
            }
        }
        Ok(defaults)
    }
}

impl Runner {
    /// Plans `source`, and converts its rows to the names and types of `columns`. `miscount` builds the error for a row
    /// with the wrong number of values.
    pub(in crate::run) async fn plan_rows(
        &self,
        source: Query,
        columns: &[FieldRef],
        miscount: impl Fn(usize) -> Error,
    ) -> Result<LogicalPlan> {
        self.plan_rows_with(source, columns, &Defaults::default(), miscount).await
    }

    /// Like [`plan_rows`](Self::plan_rows), for a table that has `defaults`.
    pub(super) async fn plan_rows_with(
        &self,
        source: Query,
        columns: &[FieldRef],
        defaults: &Defaults,
        miscount: impl Fn(usize) -> Error,
    ) -> Result<LogicalPlan> {
        let check =
            |count: usize| if count == columns.len() { Ok(()) } else { Err(miscount(count)) };
        let is_bare = source.with.is_none()
            && source.order_by.is_none()
            && source.limit_clause.is_none()
            && source.pipe_operators.is_empty();
        match *source.body {
            SetExpr::Values(values) if is_bare => {
                values.rows.iter().try_for_each(|row| check(row.content.len()))?;
                self.plan_values(
                    values.rows.into_iter().flat_map(|row| row.content).collect(),
                    columns,
                    defaults,
                )
                .await
            }
            _ => {
                let rows = self
                    .plan_query(DataFusionStatement::Statement(Box::new(Statement::Query(
                        Box::new(source),
                    ))))
                    .await?;
                if let LogicalPlan::Ddl(_) = rows {
                    return Err(Error::unsupported("SELECT INTO as the rows of another statement"));
                }
                check(rows.schema().fields().len())?;
                let value = |(value, column): (_, &FieldRef)| {
                    Ok(self.assign(Expr::Column(value), column)?.alias(column.name()))
                };
                let values = rows
                    .schema()
                    .columns()
                    .into_iter()
                    .zip(columns)
                    .map(value)
                    .collect::<Result<Vec<Expr>>>()?;
                LogicalPlanBuilder::from(rows)
                    .project(values)
                    .and_then(LogicalPlanBuilder::build)
                    .map_err(from_datafusion)
            }
        }
    }

    /// Plans the cells of a `VALUES` list as one select list. Each cell is converted separately, so the cells of a
    /// column need no common type.
    pub(super) async fn plan_values(
        &self,
        mut cells: Vec<ast::Expr>,
        columns: &[FieldRef],
        defaults: &Defaults,
    ) -> Result<LogicalPlan> {
        let mut default_cells = Vec::new();
        for (number, cell) in cells.iter_mut().enumerate().filter(|(_, cell)| is_default(cell)) {
            *cell = ast::Expr::value(ast::Value::Null);
            default_cells.push((number / columns.len(), number % columns.len()));
        }
        let cells = match self.plan_query(select(cells, Vec::new(), None)).await? {
            LogicalPlan::Projection(list)
                if matches!(*list.input, LogicalPlan::EmptyRelation(_)) =>
            {
                list.expr
            }
            _ => {
                return Err(Error::invalid(
                    "VALUES cannot have an aggregate, a window function or UNNEST",
                ));
            }
        };
        let state = self.context.state();
        let mut cells = cells.into_iter().peekable();
        let mut values = Vec::new();
        while cells.peek().is_some() {
            let row = columns.iter().zip(&mut cells).map(|(column, cell)| {
                fragmenta_semantics::assign(cell.unalias(), column, state.config_options())
            });
            values.push(row.collect::<Result<Vec<Expr>, _>>().map_err(from_datafusion)?);
        }
        for (position, given) in &defaults.values {
            let rows = default_cells.iter().filter(|(_, column)| column == position);
            for (number, (row, _)) in rows.enumerate() {
                let value =
                    lit(ScalarValue::try_from_array(given, number).map_err(from_datafusion)?);
                values[*row][*position] = self.assign(value, &columns[*position])?;
            }
        }
        // DataFusion evaluates the cells of VALUES before it has run their subqueries.
        let is_subquery = |part: &Expr| {
            Ok(matches!(part, Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_)))
        };
        if values.iter().flatten().any(|cell| cell.exists(is_subquery).unwrap_or(true)) {
            return union_of_rows(values, columns).map_err(from_datafusion);
        }
        let schema =
            DFSchema::try_from(nullable(&Schema::new(columns))).map_err(from_datafusion)?;
        Ok(LogicalPlan::Values(Values { schema: Arc::new(schema), values }))
    }
}

fn union_of_rows(
    rows: Vec<Vec<Expr>>,
    columns: &[FieldRef],
) -> Result<LogicalPlan, DataFusionError> {
    let select = |row: Vec<Expr>| {
        let cells = row.into_iter().zip(columns).map(|(cell, column)| cell.alias(column.name()));
        LogicalPlanBuilder::empty(true).project(cells)?.build().map(Arc::new)
    };
    let mut selects = rows.into_iter().map(select).collect::<Result<Vec<_>, _>>()?;
    match selects.len() {
        1 => Ok(Arc::unwrap_or_clone(selects.remove(0))),
        _ => Union::try_new_with_loose_types(selects).map(LogicalPlan::Union),
    }
}
