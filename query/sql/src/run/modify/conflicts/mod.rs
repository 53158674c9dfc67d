//! Prepares an `INSERT` that skips the rows that would break a key, or updates the stored rows in their place.
//!
//! The engine looks up the keys. `DO UPDATE` then runs as `UPDATE … FROM excluded`, on only the rows that it found.

mod clause;

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt64Array};
use datafusion::arrow::compute::{filter, filter_record_batch};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef, UInt64Type};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::{
    DoUpdate, Expr, Statement, TableFactor, UpdateTableFromKind,
};
use fragmenta::{Error, Pending, ROW_ID, Result, RowId, Rows, Snapshot};
use fragmenta_memory::Spool;
use fragmenta_provider::{Provider, nullable};
use roaring::RoaringTreemap;

use self::clause::{EXCLUDED, Key};
pub(super) use self::clause::{OnConflict, handles_conflicts};
use super::lower::{Lowered, lower};
use super::returning::Returning;
use super::unmatched::qualify_with_source;
use super::{columns_read, effects};
use crate::planning::qualifier;
use crate::run::Runner;
use crate::syntax::{expression, ident, normalized, statement};

/// The last two columns of `excluded`: the id of the stored row, and the new row's position in the statement.
const STORED_ROW: &str = "$stored row";
const POSITION: &str = "$position";

/// The new rows whose key a stored row has.
struct Excluded {
    schema: SchemaRef,
    rows: Spool,
    stored: RoaringTreemap,
}

impl Runner {
    pub(super) fn prepare_upsert(
        &self,
        rows: Rows<'_>,
        on_conflict: &OnConflict,
        target: &TableFactor,
        snapshot: &Snapshot,
        mut returning: Option<&mut Returning>,
    ) -> Result<Vec<Pending>> {
        let OnConflict { keys, update, skips_repeats } = on_conflict;
        let names = Vec::from_iter(keys.iter().map(|key| key.name.as_str()));
        let (marked, mut changes) = snapshot.find_duplicates(rows, &names)?;
        let schema = Arc::new(snapshot.writable_schema());
        let mut fields = nullable(&schema).fields().to_vec();
        fields.extend(
            [STORED_ROW, POSITION].map(|name| Arc::new(Field::new(name, DataType::UInt64, true))),
        );
        let mut excluded = Excluded {
            schema: Arc::new(Schema::new(fields)),
            rows: Spool::new(snapshot.table().database().memory()),
            stored: RoaringTreemap::new(),
        };
        let mut next = 0;
        let inserted = marked.map(|batch| {
            let mut batch = batch?;
            let is_new = batch.remove_column(batch.num_columns() - 1);
            let stored = batch.remove_column(batch.num_columns() - 1);
            let is_new = is_new.as_boolean();
            let end = next + batch.num_rows() as u64;
            let positions: ArrayRef = Arc::new(UInt64Array::from_iter_values(next..end));
            next = end;
            if update.is_some() {
                // Such a row would update one that this statement inserts.
                if let Some(row) = (0..batch.num_rows())
                    .find(|row| !skips_repeats && !is_new.value(*row) && stored.is_null(*row))
                {
                    return Err(touched_twice(&keys[0], &batch, row));
                }
                excluded.push(&batch, stored, positions.clone(), *skips_repeats)?;
            }
            let new = filter_record_batch(&batch, is_new)?;
            if let Some(returning) = &mut returning {
                returning.add(None, &new, &[filter(&positions, is_new)?])?;
            }
            Ok(new)
        });
        changes.push(snapshot.prepare_complete_append(Rows::new(schema, inserted))?);
        if let Some(update) = update {
            changes.extend(
                self.prepare_do_update(update, &keys[0], excluded, target, snapshot, returning)?,
            );
        }
        Ok(changes)
    }

    fn prepare_do_update(
        &self,
        update: &DoUpdate,
        key: &Key,
        excluded: Excluded,
        target: &TableFactor,
        snapshot: &Snapshot,
        mut returning: Option<&mut Returning>,
    ) -> Result<Vec<Pending>> {
        let written = as_statement(update.clone(), target, snapshot)?;
        let provider =
            Provider::new(snapshot.clone()).among(excluded.stored.iter().map(RowId::new));
        let (mut bound, target) = self.bind_change(&written, target, provider)?;
        let column = |table, name: &str| Expr::CompoundIdentifier(vec![table, ident(name)]);
        let new_rows = Arc::new(excluded.rows);
        if let Statement::Update(update) = &mut bound {
            let table = self.spooled_table(&ident(EXCLUDED), excluded.schema, new_rows.clone())?;
            update.from = Some(UpdateTableFromKind::AfterSet(vec![table]));
            let row_id = column(qualifier(&target).unwrap_or_else(|| ident("")), ROW_ID);
            let condition = update.selection.take().unwrap_or_else(|| expression("true", &[]));
            let stored_row = column(ident(EXCLUDED), STORED_ROW);
            update.selection =
                Some(expression("$0 = $1 AND ($2)", &[&row_id, &stored_row, &condition]));
        }

        let mut changes = Vec::new();
        let mut updating = RoaringTreemap::new();
        let position = [column(ident(EXCLUDED), POSITION)];
        for Lowered { query, mut layout } in
            lower(bound, target, &snapshot.writable_schema(), &position)?
        {
            // The query is planned even without rows, so that a mistake in it is always reported.
            let plan = self.plan_lowered(query, &layout, snapshot)?;
            let rows = match excluded.stored.is_empty() {
                true => Rows::from(plan.schema().as_arrow().clone()),
                false => self.rows_blocking(plan)?,
            };
            let schema = rows.schema().clone();
            let rows = rows
                .inspect(|batch| batch.iter().for_each(|batch| updating.extend(numbers(batch, 1))));
            layout.allows_repeats = true;
            changes.extend(effects::prepare(
                snapshot,
                Rows::new(schema, rows),
                &layout,
                returning.as_deref_mut(),
            )?);
        }
        if new_rows.row_count() > excluded.stored.len() {
            check_touched_once(&new_rows, &updating, key)?;
        }
        let mut read = columns_read(&DataFusionStatement::Statement(Box::new(written)), snapshot)?;
        read.extend(key.inputs());
        read.extend(returning.iter().flat_map(|returning| returning.columns()).cloned());
        changes.into_iter().map(|change| change.depending_on(&read)).collect()
    }
}

impl Excluded {
    /// Adds those of the `new` rows that have a `stored` row.
    fn push(
        &mut self,
        new: &RecordBatch,
        stored: ArrayRef,
        positions: ArrayRef,
        skips_repeats: bool,
    ) -> Result<()> {
        let ids = stored.as_primitive::<UInt64Type>().iter();
        let is_kept = ids.map(|id| id.is_some_and(|id| self.stored.insert(id) || !skips_repeats));
        let is_kept = BooleanArray::from(Vec::from_iter(is_kept));
        let all = RecordBatch::try_new(
            self.schema.clone(),
            [new.columns(), &[stored, positions]].concat(),
        )?;
        self.rows.push(filter_record_batch(&all, &is_kept)?)
    }
}

/// Returns the row ids or positions in the column of `batch` that is `from_end` columns before its end.
fn numbers(batch: &RecordBatch, from_end: usize) -> impl Iterator<Item = u64> {
    batch
        .column(batch.num_columns() - from_end)
        .as_primitive::<UInt64Type>()
        .values()
        .iter()
        .copied()
}

/// Returns `update` as an `UPDATE` of `target`, in which a column without a table's name is the stored row's.
fn as_statement(
    mut update: DoUpdate,
    target: &TableFactor,
    snapshot: &Snapshot,
) -> Result<Statement> {
    let name = qualifier(target);
    if name.as_ref().is_some_and(|name| normalized(name) == EXCLUDED) {
        return Err(Error::invalid(
            "DO UPDATE calls the new row excluded, so give the table another name with AS",
        ));
    }
    let columns = snapshot.schema().fields().iter().filter(|field| field.name() != EXCLUDED);
    qualify_with_source(
        &mut update,
        name,
        &ident(""),
        &Schema::new(Vec::from_iter(columns.cloned())),
    )?;
    let mut whole = statement("UPDATE t SET c = 0");
    if let Statement::Update(inner) = &mut whole {
        inner.table.relation = target.clone();
        (inner.assignments, inner.selection) = (update.assignments, update.selection);
    }
    Ok(whole)
}

/// Fails if one of the `excluded` rows meets a row that an earlier one has updated. `updating` has the positions of those
/// that pass the `WHERE` of `DO UPDATE`.
fn check_touched_once(excluded: &Spool, updating: &RoaringTreemap, key: &Key) -> Result<()> {
    let mut updated = RoaringTreemap::new();
    for batch in excluded.batches() {
        let batch = batch?;
        for (row, (stored, position)) in numbers(&batch, 2).zip(numbers(&batch, 1)).enumerate() {
            if updated.contains(stored) {
                return Err(touched_twice(key, &batch, row));
            }
            updated.extend(updating.contains(position).then_some(stored));
        }
    }
    Ok(())
}

fn touched_twice(key: &Key, new: &RecordBatch, row: usize) -> Error {
    let names = key.inputs();
    let value = |name: &String| array_value_to_string(new.column_by_name(name)?, row).ok();
    let values = Vec::from_iter(names.iter().filter_map(value));
    Error::invalid(format!(
        "an INSERT cannot affect a row a second time, but its rows repeat ({}) = ({}) of the key '{}'",
        names.join(", "),
        values.join(", "),
        key.name
    ))
}
