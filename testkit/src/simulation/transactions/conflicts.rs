//! When a commit must conflict, and when it may.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::model::{Id, Tables, Writes, passes};
use super::record::{K, Name, Row, U};
use super::transaction::{Read, Transaction};

/// A transaction that has committed.
pub(super) struct Commit {
    /// The index of its event.
    pub(super) event: usize,
    pub(super) before: Rc<Tables>,
    pub(super) after: Rc<Tables>,
    pub(super) writes: Writes,
}

impl Commit {
    /// Returns the rows of `table` that it inserted, deleted, or wrote in one of `columns`, each with its cells
    /// before and after.
    fn changes(&self, table: Name, columns: &[usize]) -> Vec<(Id, Option<Row>, Option<Row>)> {
        let row_in = |tables: &Tables, id: Id| tables.get(table)?.rows.get(&id).copied();
        let tables = self.before.get(table).into_iter().chain(self.after.get(table));
        let ids: BTreeSet<Id> = tables.flat_map(|table| table.rows.keys().copied()).collect();
        let is_written = |id: Id| columns.iter().any(|at| self.writes.cells.contains(&(id, *at)));
        ids.into_iter()
            .map(|id| (id, row_in(&self.before, id), row_in(&self.after, id)))
            .filter(|(id, before, after)| before.is_none() || after.is_none() || is_written(*id))
            .collect()
    }
}

/// Describes a write that would be lost if `transaction` committed after `concurrent`, which led to `now`.
///
/// A single statement may delete a row in which a column that it did not read has changed. A transaction
/// of several may not, because an earlier statement may have read that column.
pub(super) fn lost_write(
    transaction: &Transaction,
    is_single: bool,
    concurrent: &[Commit],
    now: &Tables,
) -> Option<String> {
    let (own, then) = (&transaction.workspace.writes, &transaction.snapshot);
    let id_in = |tables: &Tables, name: Name| tables.get(name).map(|table| table.id);
    // A refresh, or a statement that matched no row, has written nothing that could be lost.
    let is_written = |name: Name| {
        let [old, new] = [&**then, &transaction.workspace.tables].map(|tables| tables.get(name));
        own.redefined.contains(name) || old.map(|table| &table.rows) != new.map(|table| &table.rows)
    };
    let mut written = own.tables.iter().filter(|name| is_written(name));
    if let Some(name) = written.find(|name| id_in(then, name) != id_in(now, name)) {
        return Some(format!("table {name} was created or dropped"));
    }
    for Commit { event, writes, .. } in concurrent {
        let clashes = |cell: &(Id, usize)| {
            own.cells.contains(cell)
                || own.inputs.contains(cell)
                || (!is_single && own.deleted.contains(&cell.0))
        };
        if writes.cells.iter().any(clashes) {
            return Some(format!("event {event} wrote one of its cells"));
        }
        let mut rows = own.cells.iter().map(|(id, _)| id).chain(&own.deleted);
        if rows.any(|id| writes.deleted.contains(id)) {
            return Some(format!("event {event} deleted one of its rows"));
        }
    }
    let rows_in = |tables: &Tables, name: Name, filter| {
        tables.get(name).map(|table| table.matching(filter)).unwrap_or_default()
    };
    for (name, filter) in &own.replaced {
        if rows_in(then, name, filter) != rows_in(now, name, filter) {
            return Some(format!("rows that it replaced in {name} were changed"));
        }
    }
    for (name, filter) in &own.upserted {
        let known = rows_in(then, name, filter);
        if rows_in(now, name, filter).iter().any(|(id, _)| known.iter().all(|old| old.0 != *id)) {
            return Some(format!("a key that it upserted in {name} was inserted"));
        }
    }
    None
}

/// Returns whether `other` is a reason for `transaction` to conflict, even if no write would be lost.
pub(super) fn may_conflict(transaction: &Transaction, other: &Commit) -> bool {
    let own = &transaction.workspace.writes;
    let takes_key = |(table, row): &(Name, Row)| {
        let mut theirs = other.changes(table, &[K, U]).into_iter().filter_map(|(.., after)| after);
        theirs.any(|their| [K, U].iter().any(|at| row[*at].is_some() && row[*at] == their[*at]))
    };
    let changes_read = |Read { table, filter, columns }: &Read| {
        other.writes.redefined.contains(table)
            || other.changes(table, columns).iter().any(|(id, before, after)| {
                transaction.changed_rows.contains(id)
                    || before.iter().chain(after).any(|row| passes(filter, row))
            })
    };
    !own.swept.is_disjoint(&other.writes.tables)
        || !own.tables.is_disjoint(&other.writes.redefined)
        || own.keyed.iter().any(takes_key)
        || (transaction.is_serializable && transaction.reads.iter().any(changes_read))
}
