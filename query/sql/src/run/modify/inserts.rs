//! Prepares an `INSERT` that overwrites rows, handles conflicts or returns rows.

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::sql::sqlparser::ast::{Expr, Insert, Statement, TableFactor, TableWithJoins};
use fragmenta::{Error, Pending, Predicate, Result, Rows, Snapshot, Value, WriteOptions, col};
use fragmenta_format::Properties;
use tokio::runtime::Handle;

use super::conflicts::{OnConflict, handles_conflicts};
use super::returning::Returning;
use crate::clock;
use crate::filter::lowered;
use crate::run::Runner;
use crate::run::insert::NewRows;
use crate::syntax::{InsertScope, select};

/// Returns the name of the operation in the table's history.
pub(super) fn operation(insert: &Insert) -> &'static str {
    match (insert.overwrite, handles_conflicts(insert)) {
        (true, _) => "overwrite",
        (false, true) => "upsert",
        (false, false) => "append",
    }
}

impl Runner {
    pub(super) fn prepare_insert(
        &self,
        insert: &Insert,
        target: &TableFactor,
        snapshot: &Snapshot,
        returning: Option<&mut Returning>,
    ) -> Result<Vec<Pending>> {
        let plain = Insert { on: None, returning: None, ..insert.clone() };
        let Statement::Insert(bound) = self.bind_statement(Statement::Insert(plain))? else {
            return Err(Error::unsupported("this form of INSERT"));
        };
        let NewRows { plan, given, partition, .. } =
            Handle::current().block_on(self.plan_new_rows(bound, true))?;
        // The order of the rows decides which duplicate is skipped, and is the order of `RETURNING`.
        let rows = || match insert.overwrite {
            true => self.rows_blocking(plan),
            false => self.keeping_order().rows_blocking(plan),
        };
        if let Some(on_conflict) = OnConflict::of(insert, &given, snapshot)? {
            return self.prepare_upsert(rows()?, &on_conflict, target, snapshot, returning);
        }
        let options = WriteOptions::new();
        let change = if insert.overwrite {
            let filter = match InsertScope::of(insert)? {
                InsertScope::Filter(condition) => {
                    Some(self.predicate_of(condition, target, snapshot)?)
                }
                InsertScope::Partition(_) => replaced_partitions(&partition, snapshot),
            };
            let rows = rows()?;
            match filter {
                Some(filter) => snapshot.prepare_overwrite_where(&filter, rows, &options)?,
                None => snapshot.prepare_overwrite(rows, &options)?,
            }
        } else if let Some(returning) = returning {
            append_and_report(rows()?, snapshot, returning)?
        } else {
            snapshot.prepare_append(rows()?, &options)?
        };
        Ok(vec![change])
    }

    /// Plans the condition of `REPLACE WHERE`.
    fn predicate_of(
        &self,
        condition: &Expr,
        target: &TableFactor,
        snapshot: &Snapshot,
    ) -> Result<Predicate> {
        let from = vec![TableWithJoins { relation: target.clone(), joins: Vec::new() }];
        let query = self.binder().bind(select(Vec::new(), from, Some(condition.clone())))?;
        let plan = self.plan_blocking(query)?;
        let mut nodes = std::iter::successors(Some(&plan), |node| node.inputs().first().copied());
        let planned = nodes.find_map(|node| match node {
            LogicalPlan::Filter(filter) => Some(unnormalize_col(filter.predicate.clone())),
            _ => None,
        });
        let planned =
            planned.ok_or_else(|| Error::unsupported(format!("REPLACE WHERE {condition}")))?;
        lowered(&clock::state_of(&self.context), snapshot, planned, &condition.to_string())
    }
}

/// Returns the filter for what an overwrite with these `PARTITION` values replaces, or `None` if the new rows and the
/// table's properties decide. As in Spark, an overwrite is dynamic only if some partition column has no value.
fn replaced_partitions(values: &[(String, ArrayRef)], snapshot: &Snapshot) -> Option<Predicate> {
    let is_dynamic = Properties::new(snapshot.properties()).overwrites_dynamically()
        && values.len() < snapshot.partition_columns().len();
    let tests = values.iter().map(|(name, value)| match Value::at(value, 0) {
        Some(known) if value.logical_null_count() == 0 => col(name).eq(known),
        _ => col(name).is_null(),
    });
    (!values.is_empty() && !is_dynamic).then(|| Predicate::all(tests))
}

fn append_and_report(
    rows: Rows<'_>,
    snapshot: &Snapshot,
    returning: &mut Returning,
) -> Result<Pending> {
    let complete = snapshot.complete_rows(rows);
    let schema = complete.schema().clone();
    let reported = returning.numbered(complete).map(|batch| {
        let mut batch = batch?;
        let positions = batch.remove_column(batch.num_columns() - 1);
        returning.add(None, &batch, &[positions]).map(|()| batch)
    });
    snapshot.prepare_complete_append(Rows::new(schema, reported))
}
