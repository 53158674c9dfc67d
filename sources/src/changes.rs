//! Buffers the changes to one table, merged so that each row is written once.

use foldhash::HashMap;
use fragmenta::{Error, Result};

use crate::pgoutput::{Cell, Change, Relation};
use crate::upstream;

/// What some changes do to one row.
pub(crate) struct ChangedRow {
    /// The identity of the stored row, or `None` if the row is new.
    pub(crate) stored: Option<Vec<Cell>>,
    /// The row's values, or `None` if it is deleted. Columns that were added after the change are left out.
    pub(crate) cells: Option<Vec<Cell>>,
}

/// The changes that arrive under one [`Relation`].
pub(crate) struct Changes {
    /// For each column of a message, whether the subsource has it. Those that it has are its first columns.
    is_followed: Vec<bool>,
    /// The subsource's columns that identify a row.
    pub(crate) identity: Vec<usize>,
    rows: Vec<ChangedRow>,
    /// The live rows among `rows`, by their present identity. Under `REPLICA IDENTITY FULL`, several may share one.
    live: HashMap<Vec<Cell>, Vec<usize>>,
}

impl Changes {
    /// Returns `None` unless the columns of `relation` are those that `table` starts with.
    pub(crate) fn new(relation: &Relation, table: &upstream::Table) -> Option<Self> {
        let is_followed = |(name, _): &(String, bool)| !table.generated.contains(name);
        let columns = Vec::from_iter(relation.columns.iter().filter(|column| is_followed(column)));
        let names = table.columns.get(..columns.len())?.iter().map(|column| &column.name);
        names.eq(columns.iter().map(|(name, _)| name)).then(|| Self {
            is_followed: relation.columns.iter().map(is_followed).collect(),
            identity: (0..columns.len()).filter(|at| columns[*at].1).collect(),
            rows: Vec::new(),
            live: HashMap::default(),
        })
    }

    pub(crate) fn push(&mut self, change: Change) -> Result<()> {
        let (at, cells) = match change {
            Change::Insert(new) => {
                self.rows.push(ChangedRow { stored: None, cells: None });
                (self.rows.len() - 1, self.followed(new)?)
            }
            Change::Delete(old) => {
                let at = self.find(self.identify(&self.followed(old)?))?;
                self.rows[at].cells = None;
                return Ok(());
            }
            Change::Update { old, new } => {
                let mut cells = self.followed(new)?;
                let identity = self.identify(
                    old.map(|old| self.followed(old)).transpose()?.as_ref().unwrap_or(&cells),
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

    fn followed(&self, mut cells: Vec<Cell>) -> Result<Vec<Cell>> {
        if cells.len() != self.is_followed.len() {
            return Err(Error::invalid(
                "a row in the upstream log does not have its table's columns",
            ));
        }
        let mut is_followed = self.is_followed.iter();
        cells.retain(|_| is_followed.next() == Some(&true));
        Ok(cells)
    }
}
