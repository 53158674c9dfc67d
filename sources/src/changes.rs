//! Buffers the changes to one table, merged so that each row is written once.

use foldhash::HashMap;
use fragmenta::{Error, Result};

use crate::pgoutput::{Cell, Change, Relation};
use crate::upstream;

/// The net effect of the buffered changes on one row.
pub(crate) struct ChangedRow {
    /// The identity of the stored row, or `None` if the row is new.
    pub(crate) stored: Option<Vec<Cell>>,
    /// The row's values, or `None` if it is deleted. Columns that were added after the change are left out.
    pub(crate) cells: Option<Vec<Cell>>,
}

/// The changes that arrive under one [`Relation`].
pub(crate) struct Changes {
    /// The number of columns in a message. They are the subsource's first columns.
    column_count: usize,
    /// The subsource's columns that identify a row.
    pub(crate) identity: Vec<usize>,
    rows: Vec<ChangedRow>,
    /// The live rows among `rows`, by their present identity. Under `REPLICA IDENTITY FULL`, several may share one.
    live: HashMap<Vec<Cell>, Vec<usize>>,
}

impl Changes {
    /// Returns `None` unless the columns of `relation` are those that `table` starts with.
    pub(crate) fn new(relation: &Relation, table: &upstream::Table) -> Option<Self> {
        let columns = &relation.columns;
        let names = table.columns.get(..columns.len())?.iter().map(|column| &column.name);
        names.eq(columns.iter().map(|(name, _)| name)).then(|| Self {
            column_count: columns.len(),
            identity: (0..columns.len()).filter(|at| columns[*at].1).collect(),
            rows: Vec::new(),
            live: HashMap::default(),
        })
    }

    pub(crate) fn push(&mut self, change: Change) -> Result<()> {
        let (at, cells) = match change {
            Change::Insert(new) => {
                self.rows.push(ChangedRow { stored: None, cells: None });
                (self.rows.len() - 1, self.checked(new)?)
            }
            Change::Delete(old) => {
                let at = self.find(self.identify(&self.checked(old)?))?;
                self.rows[at].cells = None;
                return Ok(());
            }
            Change::Update { old, new } => {
                let mut cells = self.checked(new)?;
                let identity = self.identify(
                    old.map(|old| self.checked(old)).transpose()?.as_ref().unwrap_or(&cells),
                );
                let at = self.find(identity.clone())?;
                let earlier = self.rows[at].cells.take().into_iter().flatten().enumerate();
                for (column, value) in earlier.chain(self.identity.iter().copied().zip(identity)) {
                    if cells[column] == Cell::Unchanged {
                        cells[column] = value;
                    }
                }
                (at, cells)
            }
        };
        self.live.entry(self.identify(&cells)).or_default().push(at);
        self.rows[at].cells = Some(cells);
        Ok(())
    }

    /// Returns the changed rows, and empties the buffer.
    pub(crate) fn take(&mut self) -> Vec<ChangedRow> {
        self.live = HashMap::default();
        std::mem::take(&mut self.rows)
    }

    /// Returns the position of a row that has `identity`, and takes it out of the live rows.
    fn find(&mut self, identity: Vec<Cell>) -> Result<usize> {
        if identity.is_empty() || identity.contains(&Cell::Unchanged) {
            return Err(Error::invalid("the upstream log does not say which row a change is for"));
        }
        Ok(self.live.get_mut(&identity).and_then(Vec::pop).unwrap_or_else(|| {
            self.rows.push(ChangedRow { stored: Some(identity), cells: None });
            self.rows.len() - 1
        }))
    }

    fn identify(&self, cells: &[Cell]) -> Vec<Cell> {
        self.identity.iter().map(|column| cells[*column].clone()).collect()
    }

    fn checked(&self, cells: Vec<Cell>) -> Result<Vec<Cell>> {
        if cells.len() != self.column_count {
            return Err(Error::invalid(
                "a row in the upstream log does not have its table's columns",
            ));
        }
        Ok(cells)
    }
}
