//! A table as plainly as it can be written.

use std::collections::BTreeMap;

use fragmenta::RowId;
use fragmenta::arrow::array::RecordBatch;
use fragmenta::arrow::datatypes::Schema;

use crate::{Cell, Filter, Row, rows_of};

/// What a table should hold: its rows by id, and nothing else. Its methods panic on a column that it lacks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Model {
    columns: Vec<String>,
    rows: BTreeMap<RowId, Row>,
    next_id: u64,
}

impl Model {
    /// An empty table.
    pub fn new(schema: &Schema) -> Self {
        Self {
            columns: schema.fields().iter().map(|field| field.name().clone()).collect(),
            rows: BTreeMap::new(),
            next_id: 0,
        }
    }

    /// The names of the columns.
    pub fn columns(&self) -> &[String] {
        &self.columns
    }

    /// The rows.
    pub fn rows(&self) -> &BTreeMap<RowId, Row> {
        &self.rows
    }

    /// Adds rows. A column that they lack is NULL.
    pub fn append(&mut self, batch: &RecordBatch) {
        let sources: Vec<Option<usize>> =
            self.columns.iter().map(|name| batch.schema_ref().index_of(name).ok()).collect();
        for given in rows_of(batch) {
            let row =
                sources.iter().map(|source| source.map_or(Cell::Null, |at| given[at].clone()));
            self.rows.insert(RowId::new(self.next_id), row.collect());
            self.next_id += 1;
        }
    }

    /// The ids of the rows that pass `filter`, ascending.
    pub fn matching(&self, filter: &Filter) -> Vec<RowId> {
        let passes = |row: &Row| filter.test(&|name| &row[self.position(name)]) == Some(true);
        self.rows.iter().filter(|(_, row)| passes(row)).map(|(id, _)| *id).collect()
    }

    /// The rows that pass `filter`, in order.
    pub fn select(&self, filter: &Filter) -> Vec<Row> {
        self.matching(filter).iter().map(|id| self.rows[id].clone()).collect()
    }

    fn position(&self, column: &str) -> usize {
        self.columns.iter().position(|name| name == column).expect("the model has the column")
    }
}
