//! Collects the rows that a statement changes, and evaluates its `RETURNING` on them.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, AsArray, RecordBatch, RecordBatchOptions, UInt64Array, new_null_array,
};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef, UInt64Type};
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::{
    Expr, Ident, SetExpr, Statement, TableFactor, TableWithJoins,
};
use fragmenta::{Error, Result, RowId, Rows, Snapshot, TableName, Warning};
use fragmenta_memory::{Sorter, Spool, with_sort_keys};
use fragmenta_provider::{from_datafusion, nullable, streaming_table, to_datafusion};

use super::returned::{Returned, extra_name};
use crate::output::Output;
use crate::planning::qualifier;
use crate::run::Runner;
use crate::syntax::{ident, relation, select_items};

/// The changed rows of a statement with `RETURNING`: inserted and updated rows as they will be, and deleted rows as they
/// were.
///
/// Each row comes with trailing values: one for each of the [`extras`](Self::extras), and then its position in the result.
pub(super) struct Returning {
    snapshot: Snapshot,
    target: Ident,
    returned: Returned,
    /// The columns of the rows. The types of the extras are known once their query has been planned.
    fields: Vec<FieldRef>,
    rows: Sorter,
    /// The number of queries whose rows were [`numbered`](Self::numbered).
    queries: u64,
    /// The number of stale cells in each column that a function computes.
    stale: BTreeMap<String, u64>,
}

impl Returning {
    /// Returns `None` if `statement` has no `RETURNING`.
    pub(super) fn of(
        statement: &Statement,
        target: &TableFactor,
        snapshot: &Snapshot,
    ) -> Result<Option<Self>> {
        let target = qualifier(target).unwrap_or_else(|| ident(""));
        Ok(Returned::of(statement, &target, snapshot.schema())?.map(|returned| {
            let all = nullable(snapshot.schema());
            let fields =
                all.fields().iter().filter(|field| returned.columns.contains(field.name()));
            Self {
                snapshot: snapshot.clone(),
                target,
                fields: fields.cloned().collect(),
                returned,
                rows: Sorter::new(snapshot.table().database().memory()),
                queries: 0,
                stale: BTreeMap::new(),
            }
        }))
    }

    /// Returns the target's columns that `RETURNING` may read.
    pub(super) fn columns(&self) -> &[String] {
        &self.returned.columns
    }

    pub(super) fn extras(&self) -> &[Expr] {
        &self.returned.extras
    }

    /// Adds each row's position as a last column to `rows`, whose columns must end with the extras.
    pub(super) fn numbered<'a>(&mut self, rows: Rows<'a>) -> Rows<'a> {
        let mut fields = rows.schema().fields().to_vec();
        if self.queries == 0 {
            let extras = fields[fields.len() - self.extras().len()..].iter().enumerate();
            self.fields.extend(extras.map(|(number, field)| {
                Arc::new(Field::clone(field).with_name(extra_name(number)).with_nullable(true))
            }));
        }
        // The rows of a MERGE's second query follow all those of its first.
        let mut next = self.queries << 56;
        self.queries += 1;
        fields.push(Arc::new(Field::new("position", DataType::UInt64, false)));
        let schema = nullable(&Schema::new(fields));
        Rows::new(
            schema.clone(),
            rows.map(move |batch| {
                let batch = batch?;
                let positions = next..next + batch.num_rows() as u64;
                next = positions.end;
                let positions: ArrayRef = Arc::new(UInt64Array::from_iter_values(positions));
                Ok(RecordBatch::try_new(schema.clone(), [batch.columns(), &[positions]].concat())?)
            }),
        )
    }

    /// Adds the stored `rows` with `values` written to them, or without `rows`, the complete new rows `values`.
    pub(super) fn add(
        &mut self,
        rows: Option<&[RowId]>,
        values: &RecordBatch,
        trailing: &[ArrayRef],
    ) -> Result<()> {
        let (cells, warnings) = self.snapshot.read_as_written(rows, values, self.columns())?;
        for warning in warnings {
            if let Warning::StaleCells { column, cells } = warning {
                *self.stale.entry(column).or_default() += cells;
            }
        }
        let (extras, positions) = trailing.split_at(self.extras().len());
        let typed = |(values, field): (&ArrayRef, &FieldRef)| match values.data_type() {
            DataType::Null => new_null_array(field.data_type(), values.len()),
            _ => values.clone(),
        };
        let columns = cells.columns().iter().chain(extras).zip(&self.fields).map(typed).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(values.num_rows()));
        let schema = Arc::new(Schema::new(self.fields.clone()));
        let batch = RecordBatch::try_new_with_options(schema, columns, &options)?;
        self.rows.push(with_sort_keys(
            positions[0].as_primitive::<UInt64Type>().values().to_vec(),
            &batch,
        )?)
    }

    /// Evaluates the whole result, so that any error comes before the commit.
    pub(super) fn evaluate(self, runner: &Runner) -> Result<Output> {
        let database = self.snapshot.table().database();
        let mut changed = Spool::new(database.memory());
        // A list that reads no column still needs the number of rows, so the sort key is then kept.
        let has_columns = !self.fields.is_empty();
        for batch in self.rows.finish(|| database.monitor().check())? {
            let mut batch = batch?;
            if has_columns {
                batch.remove_column(0);
            }
            changed.push(batch)?;
        }
        let schema = match has_columns {
            true => Schema::new(self.fields),
            false => Schema::new(vec![Field::new("$position", DataType::UInt64, false)]),
        };
        let table = runner.spooled_table(&self.target, Arc::new(schema), Arc::new(changed))?;
        let mut query =
            runner.binder().bind(select_items(self.returned.items, Vec::new(), None))?;
        if let DataFusionStatement::Statement(query) = &mut query
            && let Statement::Query(query) = &mut **query
            && let SetExpr::Select(select) = &mut *query.body
        {
            select.from = vec![table];
        }
        // One partition keeps the rows in order.
        let runner = runner.with_options(|options| options.execution.target_partitions = 1);
        let plan = runner.plan_blocking(query)?;
        let combines_rows = |node: &LogicalPlan| {
            Ok(matches!(
                node,
                LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) | LogicalPlan::Unnest(_)
            ))
        };
        if plan.exists(combines_rows).map_err(from_datafusion)? {
            return Err(Error::invalid(
                "RETURNING cannot have an aggregate, a window function or UNNEST",
            ));
        }
        let mut rows = runner.rows_blocking(plan)?;
        let mut result = Spool::new(database.memory());
        rows.try_for_each(|batch| result.push(batch?))?;
        let batches =
            futures::stream::iter(result.into_batches().map(|batch| batch.map_err(to_datafusion)));
        let output = Output::streaming(Box::pin(RecordBatchStreamAdapter::new(
            rows.schema().clone(),
            batches,
        )));
        let warnings =
            self.stale.into_iter().map(|(column, cells)| Warning::StaleCells { column, cells });
        Ok(output.with_warnings(warnings.collect()))
    }
}

impl Runner {
    /// Returns a bound reference to a table called `name` that has `rows`, under the names of `schema`.
    pub(super) fn spooled_table(
        &self,
        name: &Ident,
        schema: SchemaRef,
        rows: Arc<Spool>,
    ) -> Result<TableWithJoins> {
        let row_bytes = rows.bytes() / rows.row_count().max(1);
        let provider = streaming_table(schema.clone(), row_bytes, move || {
            let (schema, rows) = (schema.clone(), rows.clone());
            (0..rows.batch_count()).map(move |number| {
                Ok(RecordBatch::try_new(schema.clone(), rows.get(number)?.columns().to_vec())?)
            })
        })?;
        let mut table = relation(&TableName::new(TableName::DEFAULT_NAMESPACE, "t"));
        if let TableFactor::Table { name: written, .. } = &mut table.relation {
            *written = vec![name.clone()].into();
        }
        self.binder().point(&mut table.relation, provider);
        Ok(table)
    }
}
