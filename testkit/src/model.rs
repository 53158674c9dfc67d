//! A reference model of a table. It works row by row and shares no logic with the engine.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use fragmenta::RowId;
use fragmenta::arrow::array::RecordBatch;
use fragmenta::arrow::datatypes::Schema;

use crate::{Cell, Filter, Row, rows_of};

/// The rows that a table should hold, by row id. Methods panic if they are given an unknown column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Model {
    columns: Vec<String>,
    rows: BTreeMap<RowId, Row>,
    next_id: u64,
    partition_by: Vec<String>,
    clock: u64,
    written_at: BTreeMap<(RowId, String), u64>,
    changed_at: BTreeMap<(RowId, String), u64>,
}

impl Model {
    /// Creates an empty table.
    pub fn new(schema: &Schema) -> Self {
        Self {
            columns: schema.fields().iter().map(|field| field.name().clone()).collect(),
            rows: BTreeMap::new(),
            next_id: 0,
            partition_by: Vec::new(),
            clock: 0,
            written_at: BTreeMap::new(),
            changed_at: BTreeMap::new(),
        }
    }

    /// Partitions the table by `columns`. The table must still be empty.
    #[must_use]
    pub fn partitioned_by(self, columns: &[&str]) -> Self {
        Self { partition_by: columns.iter().map(|name| (*name).to_owned()).collect(), ..self }
    }

    /// The cells of a row in the partition columns.
    pub fn partition_of<'a>(&self, row: &'a Row) -> Vec<&'a Cell> {
        self.partition_by.iter().map(|name| &row[self.position(name)]).collect()
    }

    /// Compares the partitions of two rows: ascending, with NULL last.
    fn order(&self, a: &Row, b: &Row) -> Ordering {
        let nulls_last = |(a, b): (&Cell, &Cell)| {
            a.compare(b).unwrap_or((*a == Cell::Null).cmp(&(*b == Cell::Null)))
        };
        self.partition_of(a)
            .into_iter()
            .zip(self.partition_of(b))
            .map(nulls_last)
            .fold(Ordering::Equal, Ordering::then)
    }

    fn insert(&mut self, mut rows: Vec<Row>) {
        rows.sort_by(|a, b| self.order(a, b));
        for row in rows {
            self.rows.insert(RowId::new(self.next_id), row);
            self.next_id += 1;
        }
    }

    /// Assigns a new id to each row whose partition differs from its partition in `before`. The row's cells keep their
    /// update times.
    fn move_rows(&mut self, before: &Self) {
        let mut moved = before.matching(&Filter::All(Vec::new()));
        moved.retain(|id| self.order(&self.rows[id], &before.rows[id]).is_ne());
        moved.sort_by(|a, b| self.order(&self.rows[a], &self.rows[b]));
        for (old, new) in moved.iter().zip((self.next_id..).map(RowId::new)) {
            for clocks in [&mut self.written_at, &mut self.changed_at] {
                let row_clocks = clocks.extract_if(.., |(row, _), _| row == old);
                let row_clocks: Vec<_> =
                    row_clocks.map(|((_, column), clock)| ((new, column), clock)).collect();
                clocks.extend(row_clocks);
            }
        }
        let rows = moved.iter().filter_map(|id| self.rows.remove(id)).collect();
        self.insert(rows);
    }

    /// The names of the columns.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// The rows, by id.
    pub fn rows(&self) -> &BTreeMap<RowId, Row> {
        &self.rows
    }

    /// One cell of a row, which must exist.
    pub fn cell(&self, row: RowId, column: &str) -> &Cell {
        &self.rows[&row][self.position(column)]
    }

    /// A logical clock: the number of cell updates so far.
    pub(crate) fn clock(&self) -> u64 {
        self.clock
    }

    /// The [`clock`](Self::clock) just after the cell was last updated under this column name, or 0 if it never was.
    pub(crate) fn written_at(&self, row: RowId, column: &str) -> u64 {
        self.written_at.get(&(row, column.to_owned())).copied().unwrap_or(0)
    }

    /// Like [`written_at`](Self::written_at), but counts only updates that changed the value.
    pub(crate) fn changed_at(&self, row: RowId, column: &str) -> u64 {
        self.changed_at.get(&(row, column.to_owned())).copied().unwrap_or(0)
    }

    /// Appends rows. Columns that `batch` lacks are NULL.
    pub fn append(&mut self, batch: &RecordBatch) {
        self.insert(self.padded_rows(batch));
    }

    fn padded_rows(&self, batch: &RecordBatch) -> Vec<Row> {
        let sources: Vec<Option<usize>> =
            self.columns.iter().map(|name| batch.schema_ref().index_of(name).ok()).collect();
        let row = |given: Row| {
            sources
                .iter()
                .map(|source| source.map_or(Cell::Null, |position| given[position].clone()))
                .collect()
        };
        rows_of(batch).into_iter().map(row).collect()
    }

    /// The ids of the rows that pass `filter`, in the table's order: by partition, and then ascending.
    pub fn matching(&self, filter: &Filter) -> Vec<RowId> {
        let passes = |row: &Row| filter.test(&|name| &row[self.position(name)]) == Some(true);
        let mut ids: Vec<RowId> =
            self.rows.iter().filter(|(_, row)| passes(row)).map(|(id, _)| *id).collect();
        ids.sort_by(|a, b| self.order(&self.rows[a], &self.rows[b]));
        ids
    }

    /// The rows that pass `filter`, in order.
    pub fn select(&self, filter: &Filter) -> Vec<Row> {
        self.matching(filter).iter().map(|id| self.rows[id].clone()).collect()
    }

    /// Deletes rows, which must exist.
    pub fn delete(&mut self, rows: &[RowId]) {
        rows.iter().for_each(|id| drop(self.rows.remove(id).expect("the model has the row")));
    }

    /// Applies `change` to `column` in each of `rows`, which must exist.
    pub fn update(&mut self, rows: &[RowId], column: &str, change: impl Fn(&Cell) -> Cell) {
        let before = self.clone();
        self.set(rows, column, change);
        self.move_rows(&before);
    }

    fn set(&mut self, rows: &[RowId], column: &str, change: impl Fn(&Cell) -> Cell) {
        let position = self.position(column);
        for id in rows {
            let cell = &mut self.rows.get_mut(id).expect("the model has the row")[position];
            let new = change(cell);
            self.clock += 1;
            if new != *cell {
                self.changed_at.insert((*id, column.to_owned()), self.clock);
            }
            *cell = new;
            self.written_at.insert((*id, column.to_owned()), self.clock);
        }
    }

    /// Updates the rows whose `key` matches a row of `batch`, and appends the other rows of `batch`. If several rows of
    /// `batch` have the same key, the last one wins.
    pub fn upsert(&mut self, batch: &RecordBatch, key: &str) {
        let given = rows_of(batch);
        let key_position = batch.schema_ref().index_of(key).expect("the batch has the key");
        let before = self.clone();
        let mut new = Vec::new();
        for (number, row) in given.iter().enumerate() {
            if given[number + 1..].iter().any(|later| {
                later[key_position].compare(&row[key_position]).is_some_and(|order| order.is_eq())
            }) {
                continue;
            }
            let matching = before
                .matching(&Filter::In(key.to_owned(), batch.column(key_position).slice(number, 1)));
            for (field, cell) in
                batch.schema_ref().fields().iter().zip(row).filter(|(field, _)| field.name() != key)
            {
                self.set(&matching, field.name(), |_| cell.clone());
            }
            if matching.is_empty() {
                new.extend(self.padded_rows(&batch.slice(number, 1)));
            }
        }
        self.move_rows(&before);
        self.insert(new);
    }

    /// Adds a column of NULLs.
    pub fn add_column(&mut self, name: &str) {
        self.columns.push(name.to_owned());
        self.rows.values_mut().for_each(|row| row.push(Cell::Null));
    }

    /// Drops a column.
    pub fn drop_column(&mut self, name: &str) {
        let position = self.position(name);
        self.columns.remove(position);
        self.rows.values_mut().for_each(|row| drop(row.remove(position)));
    }

    /// Renames a column.
    pub fn rename_column(&mut self, name: &str, new_name: &str) {
        let position = self.position(name);
        self.columns[position] = new_name.to_owned();
        self.partition_by
            .iter_mut()
            .filter(|column| *column == name)
            .for_each(|column| *column = new_name.to_owned());
    }

    /// Restores the columns and rows of an earlier state. Row ids are never reused.
    pub fn restore(&mut self, earlier: &Self) {
        *self = Self { next_id: self.next_id, clock: self.clock, ..earlier.clone() };
    }

    /// The change feed since an `earlier` state with the same columns, sorted.
    pub fn changes_since(&self, earlier: &Self) -> Vec<Row> {
        let labelled = |row: &Row, label: &str| [&row[..], &[Cell::Bytes(label.into())]].concat();
        let side = |from: &Self, to: &Self, gone: &str, changed: &str| -> Vec<Row> {
            let differing = from.rows.iter().filter(|(id, row)| to.rows.get(id) != Some(row));
            differing
                .map(|(id, row)| {
                    labelled(row, if to.rows.contains_key(id) { changed } else { gone })
                })
                .collect()
        };
        let mut all = [
            side(earlier, self, "delete", "update_preimage"),
            side(self, earlier, "insert", "update_postimage"),
        ]
        .concat();
        all.sort();
        all
    }

    fn position(&self, column: &str) -> usize {
        self.columns.iter().position(|name| name == column).expect("the model has the column")
    }
}
