//! Plans the rows that an `INSERT` or a `CREATE TABLE … AS` writes.
//!
//! DataFusion's own plan would cast the values, which silently truncates fractions and drops struct fields.

use std::sync::Arc;

use datafusion::arrow::datatypes::{FieldRef, Schema};
use datafusion::catalog::default_table_source::provider_as_source;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, DataFusionError, ScalarValue, TableReference};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, PlanType, ToStringifiedPlan, Union, Values, lit,
};
use datafusion::sql::parser::{ExplainStatement, Statement as DataFusionStatement};
use datafusion::sql::sqlparser::ast::{self, Insert, Query, SetExpr, Statement, TableObject};
use fragmenta::{Entity, Error, Result};
use fragmenta_provider::bridge::blocking;
use fragmenta_provider::{Provider, from_datafusion, nullable};

use super::Runner;
use crate::syntax::{is_default, normalized, select, statement};

impl Runner {
    /// Plans an `INSERT` that is already bound.
    pub(super) async fn plan_insert(&self, insert: Insert) -> Result<LogicalPlan> {
        let Insert {
            table: TableObject::TableName(name),
            source: Some(source),
            columns,
            overwrite,
            ..
        } = insert
        else {
            return Err(Error::unsupported("this form of INSERT"));
        };
        let name = self.names().resolve_written(&name)?;
        let resolver = self.resolver.clone();
        let snapshot = blocking(move || resolver.pin(&name)).await?;
        let names: Vec<String> = columns
            .iter()
            .filter_map(|column| column.0.last()?.as_ident().map(normalized))
            .collect();
        snapshot.check_writable(&names)?;

        let all = nullable(&snapshot.writable_schema());
        let named = |(position, name): (usize, &String)| match all.fields().find(name) {
            _ if names[..position].contains(name) => {
                Err(Error::invalid(format!("column '{name}' is given twice")))
            }
            Some((_, field)) => Ok(field.clone()),
            None => Err(Error::not_found(
                Entity::Column,
                name,
                all.fields().iter().map(|field| field.name()),
            )),
        };
        let given: Vec<FieldRef> = match names.is_empty() {
            true => all.fields().to_vec(),
            false => names.iter().enumerate().map(named).collect::<Result<_>>()?,
        };
        let rows = self.plan_rows(*source, &given, |count| {
            let computed = snapshot
                .check_writable(snapshot.schema().fields().iter().map(|field| field.name()))
                .err();
            let reason = computed.map(|reason| format!("; {reason}")).unwrap_or_default();
            Error::invalid(format!(
                "the INSERT has {count} values for {} columns{reason}",
                given.len()
            ))
        });
        let rows = rows.await?;

        let value = |column: &FieldRef| match given
            .iter()
            .position(|other| other.name() == column.name())
        {
            Some(position) => Ok(Expr::Column(rows.schema().qualified_field(position).into())),
            None => Ok(self.assign(lit(ScalarValue::Null), column)?.alias(column.name())),
        };
        let values = all.fields().iter().map(value).collect::<Result<Vec<Expr>>>()?;
        let label = snapshot.table().name().table().to_owned();
        let operation = if overwrite { InsertOp::Overwrite } else { InsertOp::Append };
        let target = provider_as_source(Arc::new(Provider::new(snapshot).for_insert()));
        let insert = || {
            LogicalPlanBuilder::insert_into(
                LogicalPlanBuilder::from(rows).project(values)?.build()?,
                TableReference::bare(label),
                target,
                operation,
            )?
            .build()
        };
        insert().map_err(from_datafusion)
    }

    /// Plans `EXPLAIN INSERT`. DataFusion plans the `EXPLAIN` around a placeholder query, which our plan of the
    /// `INSERT` then replaces.
    pub(super) async fn plan_explained_insert(
        &self,
        mut explain: ExplainStatement,
        insert: Insert,
    ) -> Result<LogicalPlan> {
        let insert = self.plan_insert(insert).await?;
        *explain.statement = DataFusionStatement::Statement(Box::new(statement("SELECT 1")));
        let mut plan = self.plan_query(DataFusionStatement::Explain(explain)).await?;
        if let LogicalPlan::Explain(explain) = &mut plan {
            explain.stringified_plans = vec![insert.to_stringified(PlanType::InitialLogicalPlan)];
        }
        plan.map_children(|_| Ok(Transformed::yes(insert.clone())))
            .map(|plan| plan.data)
            .map_err(from_datafusion)
    }

    /// Plans `source`, and converts its rows to the names and types of `columns`. `miscount` builds the error for a row
    /// with the wrong number of values.
    pub(super) async fn plan_rows(
        &self,
        source: Query,
        columns: &[FieldRef],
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
    async fn plan_values(
        &self,
        mut cells: Vec<ast::Expr>,
        columns: &[FieldRef],
    ) -> Result<LogicalPlan> {
        cells
            .iter_mut()
            .filter(|cell| is_default(cell))
            .for_each(|cell| *cell = ast::Expr::value(ast::Value::Null));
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

    /// Converts `value` to the type of `column`, by the rules for assignment.
    pub(super) fn assign(&self, value: Expr, column: &FieldRef) -> Result<Expr> {
        fragmenta_semantics::assign(value, column, self.context.state_ref().read().config_options())
            .map_err(from_datafusion)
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
