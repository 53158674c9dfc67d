//! Records the tables that an overlay has created and the rows that it has updated, even if a savepoint undid them.

use std::collections::{BTreeMap, BTreeSet};

use fragmenta_coverage::{RowId, RowSet};
use fragmenta_format::{FieldId, TableId};

use crate::{Action, Transaction};

/// The tables that an [`Overlay`](crate::Overlay) has created, and the committed rows that it has updated.
/// A rollback to a savepoint removes nothing from it.
#[derive(Clone, Debug, Default)]
pub struct Footprint {
    created: BTreeSet<TableId>,
    written: BTreeMap<(TableId, FieldId), RowSet>,
    moved: BTreeMap<TableId, RowSet>,
}

impl Footprint {
    /// Returns the tables that the overlay has created. Nobody else can have written to their folders.
    pub fn created_tables(&self) -> impl Iterator<Item = TableId> {
        self.created.iter().copied()
    }

    /// Returns the committed rows of `table` for which the overlay may have shown other values in `fields`.
    pub fn updated_rows(
        &self,
        table: TableId,
        fields: impl IntoIterator<Item = FieldId>,
    ) -> RowSet {
        let written = fields.into_iter().filter_map(|field| self.written.get(&(table, field)));
        // A moved row has a new id, so later updates of it are not recorded under the old one.
        written.chain(self.moved.get(&table)).collect()
    }

    /// Adds `transaction` on `table`, whose row ids from `first_provisional` on are provisional.
    pub(super) fn add(
        &mut self,
        table: TableId,
        transaction: &Transaction,
        first_provisional: RowId,
    ) {
        let committed = |rows: &RowSet| match rows.last() {
            Some(last) if last >= first_provisional => {
                let count = last.get() - first_provisional.get() + 1;
                rows - &RowSet::consecutive(first_provisional, count)
            }
            _ => rows.clone(),
        };
        for action in &transaction.actions {
            match action {
                Action::CreateTable(_) => drop(self.created.insert(table)),
                Action::Write { layer, .. } => {
                    let rows = committed(layer.rows.set());
                    for field in &layer.data.fields {
                        *self.written.entry((table, *field)).or_default() |= &rows;
                    }
                }
                Action::Move { rows, .. } => {
                    *self.moved.entry(table).or_default() |= &committed(rows);
                }
                _ => {}
            }
        }
    }
}
