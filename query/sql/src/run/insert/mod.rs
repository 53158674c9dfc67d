//! Plans an `INSERT`.
//!
//! DataFusion's own plan would cast the values, which silently truncates fractions and drops struct fields.

mod partition;
mod rows;

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{FieldRef, Schema};
use datafusion::catalog::default_table_source::provider_as_source;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{ScalarValue, TableReference};
use datafusion::logical_expr::dml::InsertOp;
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, PlanType, ToStringifiedPlan, lit,
};
use datafusion::sql::parser::{ExplainStatement, Statement as DataFusionStatement};
use datafusion::sql::sqlparser::ast::{Insert, TableObject};
use fragmenta::{Entity, Error, Result, Snapshot};
use fragmenta_provider::bridge::blocking;
use fragmenta_provider::{Provider, from_datafusion, nullable};

use self::rows::Defaults;
use super::Runner;
use crate::syntax::{normalized, statement};

/// The planned rows of an `INSERT`.
pub(super) struct NewRows {
    snapshot: Snapshot,
    /// The rows, with the table's writable columns, except those that the engine must fill with their defaults.
    pub(super) plan: LogicalPlan,
    /// The columns that the statement has values for.
    pub(super) given: Vec<String>,
    /// The columns to which `PARTITION` gives a value, each with that value.
    pub(super) partition: Vec<(String, ArrayRef)>,
}

/// Whether an `INSERT` does more than append rows or replace all rows. One DataFusion plan can express only those two.
pub(super) fn needs_several_steps(insert: &Insert) -> bool {
    insert.on.is_some()
        || insert.or.is_some()
        || insert.replace_into
        || insert.returning.is_some()
        || (insert.overwrite && insert.partitioned.is_some())
}

impl Runner {
    /// Plans an `INSERT` that is already bound. Unless it `will_run`, no default is evaluated.
    pub(super) async fn plan_insert(&self, insert: Insert, will_run: bool) -> Result<LogicalPlan> {
        let operation = if insert.overwrite { InsertOp::Overwrite } else { InsertOp::Append };
        let NewRows { snapshot, plan, .. } = self.plan_new_rows(insert, will_run).await?;
        let label = TableReference::bare(snapshot.table().name().table());
        let is_planned =
            |column: &FieldRef| plan.schema().has_column_with_unqualified_name(column.name());
        let target = Provider::new(snapshot).for_insert_of(is_planned);
        LogicalPlanBuilder::insert_into(
            plan,
            label,
            provider_as_source(Arc::new(target)),
            operation,
        )
        .and_then(LogicalPlanBuilder::build)
        .map_err(from_datafusion)
    }

    /// Plans the rows of an `INSERT` that is already bound.
    pub(super) async fn plan_new_rows(&self, insert: Insert, will_run: bool) -> Result<NewRows> {
        let TableObject::TableName(name) = &insert.table else {
            return Err(Error::unsupported("this form of INSERT"));
        };
        let name = self.names().resolve_written(name)?;
        let resolver = self.resolver.clone();
        let snapshot = blocking(move || resolver.pin(&name)).await?;
        let all = nullable(&snapshot.writable_schema());
        let partition = self.partition_values(&insert, &snapshot).await?;
        let fixed = |column: &FieldRef| partition.iter().find(|(name, _)| name == column.name());

        let listed = insert.columns.iter().filter_map(|column| column.0.last()?.as_ident());
        let listed: Vec<String> = listed.map(normalized).collect();
        snapshot.check_writable(&listed)?;
        let given: Vec<FieldRef> = match listed.is_empty() {
            true => all.fields().iter().filter(|column| fixed(column).is_none()).cloned().collect(),
            false => columns_named(&all, &listed)?,
        };
        if let Some((name, _)) = given.iter().find_map(fixed) {
            return Err(Error::invalid(format!(
                "column '{name}' has a value in PARTITION, so it cannot also be listed"
            )));
        }
        let miscount = |count| {
            let computed = snapshot
                .check_writable(snapshot.schema().fields().iter().map(|field| field.name()))
                .err();
            let reason = computed.map(|reason| format!("; {reason}")).unwrap_or_default();
            Error::invalid(format!(
                "the INSERT has {count} values for {} columns{reason}",
                given.len()
            ))
        };
        let (rows, omitted) = match insert.source {
            Some(source) => {
                let defaults = Defaults::of(&source, &given, &snapshot, will_run).await?;
                (self.plan_rows_with(*source, &given, &defaults, miscount).await?, defaults.omitted)
            }
            None => {
                let one_row = LogicalPlanBuilder::empty(true).build().map_err(from_datafusion)?;
                (one_row, (0..given.len()).collect())
            }
        };

        let mut values = Vec::new();
        for column in all.fields() {
            let position = given.iter().position(|other| other.name() == column.name());
            values.push(
                match (position.filter(|position| !omitted.contains(position)), fixed(column)) {
                    (Some(position), _) => {
                        Expr::Column(rows.schema().qualified_field(position).into())
                    }
                    (None, Some((name, value))) => {
                        lit(ScalarValue::try_from_array(value, 0).map_err(from_datafusion)?)
                            .alias(name)
                    }
                    (None, None) if snapshot.column_default(column.name())?.is_some() => continue,
                    (None, None) => {
                        self.assign(lit(ScalarValue::Null), column)?.alias(column.name())
                    }
                },
            );
        }
        let plan =
            LogicalPlanBuilder::from(rows).project(values).and_then(LogicalPlanBuilder::build);
        let given = given.iter().map(|column| column.name());
        let given = given.chain(partition.iter().map(|(name, _)| name)).cloned().collect();
        Ok(NewRows { snapshot, plan: plan.map_err(from_datafusion)?, given, partition })
    }

    /// Plans `EXPLAIN INSERT`. DataFusion plans the `EXPLAIN` around a placeholder query, which our plan of the
    /// `INSERT` then replaces.
    pub(super) async fn plan_explained_insert(
        &self,
        mut explain: ExplainStatement,
        insert: Insert,
    ) -> Result<LogicalPlan> {
        if explain.options.analyze && needs_several_steps(&insert) {
            return Err(Error::unsupported(
                "EXPLAIN ANALYZE of an INSERT that handles conflicts, returns rows or replaces a part of a table",
            ));
        }
        let insert = self.plan_insert(insert, explain.options.analyze).await?;
        *explain.statement = DataFusionStatement::Statement(Box::new(statement("SELECT 1")));
        let mut plan = self.plan_query(DataFusionStatement::Explain(explain)).await?;
        if let LogicalPlan::Explain(explain) = &mut plan {
            explain.stringified_plans = vec![insert.to_stringified(PlanType::InitialLogicalPlan)];
        }
        plan.map_children(|_| Ok(Transformed::yes(insert.clone())))
            .map(|plan| plan.data)
            .map_err(from_datafusion)
    }

    /// Converts `value` to the type of `column`, by the rules for assignment.
    pub(super) fn assign(&self, value: Expr, column: &FieldRef) -> Result<Expr> {
        fragmenta_semantics::assign(value, column, self.context.state_ref().read().config_options())
            .map_err(from_datafusion)
    }
}

fn columns_named(all: &Schema, names: &[String]) -> Result<Vec<FieldRef>> {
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
    names.iter().enumerate().map(named).collect()
}
