//! What each statement means, on tables that are maps of rows.

use std::collections::{BTreeMap, BTreeSet};

use super::record::{
    Action, COLUMNS, Contents, Filter, K, Name, Outcome, P, PARTITIONED, Row, Statement, TRANSIENT,
    U,
};

/// Identifies a row or a table. No id is used twice in a history.
pub(super) type Id = u64;

/// The source of new ids.
#[derive(Default)]
pub(super) struct Ids(Id);

impl Ids {
    fn take(&mut self) -> Id {
        self.0 += 1;
        self.0
    }
}

#[derive(Clone, Debug)]
pub(super) struct Table {
    pub(super) id: Id,
    pub(super) rows: BTreeMap<Id, Row>,
    pub(super) has_unique: bool,
    pub(super) added_columns: usize,
}

pub(super) type Tables = BTreeMap<Name, Table>;

pub(super) fn passes(filter: &Filter, row: &Row) -> bool {
    filter.iter().all(|(column, range)| row[*column].is_some_and(|cell| range.contains(&cell)))
}

/// Returns the filter for the rows that equal `row` in `column`.
pub(super) fn same_as(row: &Row, column: usize) -> Filter {
    Vec::from_iter(row[column].map(|cell| (column, cell..=cell)))
}

impl Table {
    pub(super) fn new(rows: &[Row], has_unique: bool, ids: &mut Ids) -> Self {
        let rows = rows.iter().map(|row| (ids.take(), *row)).collect();
        Self { id: ids.take(), rows, has_unique, added_columns: 0 }
    }

    pub(super) fn contents(&self) -> Contents {
        let mut rows = Vec::from_iter(self.rows.values().copied());
        rows.sort_unstable();
        Contents { rows, has_unique: self.has_unique, added_columns: self.added_columns }
    }

    pub(super) fn matching(&self, filter: &Filter) -> Vec<(Id, Row)> {
        let rows = self.rows.iter().filter(|(_, row)| passes(filter, row));
        rows.map(|(id, row)| (*id, *row)).collect()
    }

    pub(super) fn has_duplicate_key(&self, name: Name) -> bool {
        let repeats = |column: usize| {
            let mut seen = BTreeSet::new();
            self.rows.values().filter_map(|row| row[column]).any(|key| !seen.insert(key))
        };
        (name != TRANSIENT && repeats(K)) || (self.has_unique && repeats(U))
    }
}

/// What a transaction has written, and what those writes rely on.
#[derive(Clone, Debug, Default)]
pub(super) struct Writes {
    /// The tables of all its statements that can write.
    pub(super) tables: BTreeSet<Name>,
    /// The cells that it updated.
    pub(super) cells: BTreeSet<(Id, usize)>,
    /// The cells that a statement read in the rows that the same statement updated or deleted.
    pub(super) inputs: BTreeSet<(Id, usize)>,
    /// The rows that it deleted, or moved to another partition.
    pub(super) deleted: BTreeSet<Id>,
    /// The rows that it inserted or upserted, or whose keys it set.
    pub(super) keyed: Vec<(Name, Row)>,
    /// The filters by which it upserted.
    pub(super) upserted: Vec<(Name, Filter)>,
    /// The sets of rows that it overwrote or dropped, whichever rows they had.
    pub(super) replaced: Vec<(Name, Filter)>,
    /// The tables on which it ran a statement that depends on all their rows.
    pub(super) swept: BTreeSet<Name>,
    /// The tables that it created, dropped, altered or overwrote whole.
    pub(super) redefined: BTreeSet<Name>,
}

/// The tables as one transaction sees them.
#[derive(Clone, Debug)]
pub(super) struct Workspace {
    pub(super) tables: Tables,
    pub(super) writes: Writes,
}

impl Workspace {
    pub(super) fn new(tables: &Tables) -> Self {
        Self { tables: tables.clone(), writes: Writes::default() }
    }

    /// Runs `statement`, which changes nothing if it fails.
    pub(super) fn execute(&mut self, statement: &Statement, ids: &mut Ids) -> Outcome {
        let mut after = self.clone();
        let outcome = after.execute_unchecked(statement, ids);
        let table = after.tables.get(statement.table);
        if table.is_some_and(|table| table.has_duplicate_key(statement.table)) {
            return Outcome::DuplicateKey;
        }
        if outcome.is_success() {
            *self = after;
        }
        outcome
    }

    /// Like [`execute`](Self::execute), but allows duplicate keys.
    pub(super) fn execute_unchecked(&mut self, statement: &Statement, ids: &mut Ids) -> Outcome {
        let (name, writes) = (statement.table, &mut self.writes);
        if !matches!(statement.action, Action::Select(..) | Action::Count(_)) {
            writes.tables.insert(name);
        }
        if statement.action.is_sweeping() {
            writes.swept.insert(name);
        }
        if statement.action.redefines() {
            writes.redefined.insert(name);
        }
        match (&statement.action, self.tables.get_mut(name)) {
            (Action::Create(rows), None) => {
                self.tables.insert(name, Table::new(rows, false, ids));
                Outcome::Done
            }
            (_, None) => Outcome::NotFound,
            (Action::Drop, Some(_)) => {
                writes.replaced.push((name, Filter::new()));
                self.tables.remove(name);
                Outcome::Done
            }
            (action, Some(table)) => Editor { name, table, writes, ids }.execute(action),
        }
    }
}

impl Action {
    /// Returns whether any concurrent change to the table may make the statement conflict.
    pub(super) fn is_sweeping(&self) -> bool {
        use Action::*;
        self.redefines() || matches!(self, OverwritePartitions(_) | CreateIndex(_) | RefreshIndexes)
    }

    /// Returns whether the statement may make any concurrent user of the table conflict.
    fn redefines(&self) -> bool {
        use Action::*;
        matches!(self, Overwrite(_) | Create(_) | Drop | AddUnique | DropUnique | AddColumn(_))
    }
}

/// Runs a statement on one table that exists.
struct Editor<'a> {
    name: Name,
    table: &'a mut Table,
    writes: &'a mut Writes,
    ids: &'a mut Ids,
}

impl Editor<'_> {
    fn execute(&mut self, action: &Action) -> Outcome {
        match action {
            Action::Select(filter, columns) => {
                let project = |(_, row): (Id, Row)| columns.iter().map(|at| row[*at]).collect();
                let mut rows: Vec<Vec<_>> =
                    self.table.matching(filter).into_iter().map(project).collect();
                rows.sort_unstable();
                return Outcome::Rows(rows);
            }
            Action::Count(filter) => return count(&self.table.matching(filter)),
            Action::Insert(rows) => rows.iter().for_each(|row| self.insert(*row)),
            Action::Update { filter, column, input, number } => {
                let rows = self.rows_to_change(filter, *input);
                for (id, mut row) in rows.iter().copied() {
                    row[*column] = input.map_or(*number, |input| Some(row[input]? + (*number)?));
                    self.update(id, row, &[*column]);
                }
                return count(&rows);
            }
            Action::Delete(filter) => {
                let rows = self.rows_to_change(filter, None);
                rows.iter().for_each(|(id, _)| self.delete(*id));
                return count(&rows);
            }
            Action::Upsert(row) => return self.upsert(row),
            Action::Overwrite(rows) => self.replace([Filter::new()], rows),
            Action::OverwritePartitions(rows) => {
                self.replace(rows.iter().map(|row| same_as(row, P)), rows)
            }
            Action::Create(_) => return Outcome::AlreadyExists,
            Action::AddUnique if self.table.has_unique => return Outcome::AlreadyExists,
            Action::DropUnique if !self.table.has_unique => return Outcome::NotFound,
            Action::AddUnique | Action::DropUnique => self.table.has_unique ^= true,
            Action::AddColumn(_) => self.table.added_columns += 1,
            Action::Drop | Action::CreateIndex(_) | Action::RefreshIndexes => {}
        }
        Outcome::Done
    }

    fn rows_to_change(&mut self, filter: &Filter, input: Option<usize>) -> Vec<(Id, Row)> {
        let rows = self.table.matching(filter);
        for column in filter.iter().map(|(column, _)| *column).chain(input) {
            self.writes.inputs.extend(rows.iter().map(|(id, _)| (*id, column)));
        }
        rows
    }

    fn insert(&mut self, row: Row) {
        self.writes.keyed.push((self.name, row));
        self.table.rows.insert(self.ids.take(), row);
    }

    fn delete(&mut self, id: Id) {
        self.writes.deleted.insert(id);
        self.table.rows.remove(&id);
    }

    fn update(&mut self, id: Id, row: Row, columns: &[usize]) {
        if self.name == PARTITIONED && self.table.rows[&id][P] != row[P] {
            self.writes.inputs.extend((0..COLUMNS.len()).map(|column| (id, column)));
            self.delete(id);
            return self.insert(row);
        }
        if columns.contains(&K) || columns.contains(&U) {
            self.writes.keyed.push((self.name, row));
        }
        self.writes.cells.extend(columns.iter().map(|column| (id, *column)));
        self.table.rows.insert(id, row);
    }

    fn upsert(&mut self, row: &Row) -> Outcome {
        let matches = self.rows_to_change(&same_as(row, K), None);
        self.writes.upserted.push((self.name, same_as(row, K)));
        let others = Vec::from_iter((0..COLUMNS.len()).filter(|column| *column != K));
        matches.iter().for_each(|(id, _)| self.update(*id, *row, &others));
        if matches.is_empty() {
            self.insert(*row);
        }
        Outcome::Count(u64::from(matches.is_empty()))
    }

    fn replace(&mut self, filters: impl IntoIterator<Item = Filter>, rows: &[Row]) {
        for filter in filters {
            self.table.matching(&filter).iter().for_each(|(id, _)| self.delete(*id));
            self.writes.replaced.push((self.name, filter));
        }
        rows.iter().for_each(|row| self.insert(*row));
    }
}

fn count(rows: &[(Id, Row)]) -> Outcome {
    Outcome::Count(rows.len() as u64)
}
