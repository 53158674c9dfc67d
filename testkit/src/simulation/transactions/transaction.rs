//! A transaction in the checker's model: what it has done, and what its commit does.

use std::rc::Rc;

use super::model::{Id, Ids, Tables, Workspace, same_as};
use super::record::{Action, COLUMNS, Filter, K, Name, Operation, Outcome, Statement, U};

/// The `columns` of the rows that pass `filter`, on which a statement's outcome may depend.
pub(super) struct Read {
    pub(super) table: Name,
    pub(super) filter: Filter,
    pub(super) columns: Vec<usize>,
}

pub(super) struct Transaction {
    /// The number of events before it began.
    pub(super) start: usize,
    pub(super) is_serializable: bool,
    pub(super) snapshot: Rc<Tables>,
    pub(super) workspace: Workspace,
    savepoints: Vec<Workspace>,
    /// Its statements and savepoints, with their outcomes. A rollback to a savepoint keeps these, and the next
    /// two fields, because the client has seen the outcomes.
    steps: Vec<(Operation, Outcome)>,
    pub(super) reads: Vec<Read>,
    pub(super) changed_rows: Vec<Id>,
}

impl Transaction {
    pub(super) fn begin(start: usize, snapshot: Rc<Tables>, is_serializable: bool) -> Self {
        Self {
            start,
            is_serializable,
            workspace: Workspace::new(&snapshot),
            snapshot,
            savepoints: Vec::new(),
            steps: Vec::new(),
            reads: Vec::new(),
            changed_rows: Vec::new(),
        }
    }

    /// Runs a statement, a savepoint or a rollback to one, and returns the outcome that it must have.
    pub(super) fn run(&mut self, operation: &Operation, ids: &mut Ids) -> Outcome {
        let mut outcome = Outcome::Done;
        match operation {
            Operation::Execute(statement) => {
                outcome = self.workspace.execute(statement, ids);
                self.note_reads(statement, outcome == Outcome::DuplicateKey);
                let writes = &self.workspace.writes;
                self.changed_rows.extend(writes.cells.iter().map(|(id, _)| id));
                self.changed_rows.extend(&writes.deleted);
            }
            Operation::RollbackTo(index) => {
                self.savepoints.truncate(index + 1);
                self.workspace = self.savepoints[*index].clone();
            }
            _ => self.savepoints.push(self.workspace.clone()),
        }
        self.steps.push((operation.clone(), outcome.clone()));
        outcome
    }

    /// Notes what `statement` reads. One that `has_failed` may have stopped anywhere.
    pub(super) fn note_reads(&mut self, statement: &Statement, has_failed: bool) {
        let mut read = |filter: &Filter, columns: &[usize]| {
            let columns = filter.iter().map(|(column, _)| column).chain(columns).copied().collect();
            self.reads.push(Read { table: statement.table, filter: filter.clone(), columns });
        };
        match &statement.action {
            Action::Select(filter, columns) => read(filter, columns),
            Action::Count(filter) | Action::Delete(filter) => read(filter, &[]),
            Action::Update { filter, input, .. } => read(filter, input.as_slice()),
            Action::Upsert(row) => read(&same_as(row, K), &[]),
            // No row passes this filter, so an insert reads only that the table exists.
            Action::Insert(_) => read(&vec![(K, -1..=-1)], &[]),
            _ => read(&Filter::new(), &Vec::from_iter(0..COLUMNS.len())),
        }
        if has_failed {
            read(&Filter::new(), &[K, U]);
        }
    }

    /// Runs the transaction again on `tables`, and describes the first statement that then gives another answer.
    ///
    /// Such a statement did not see a write that was committed before this transaction, which is a dependency
    /// against the order of commits. Every cycle of dependencies has one of those.
    pub(super) fn first_stale_read(&self, tables: &Rc<Tables>, ids: &mut Ids) -> Option<String> {
        let mut again = Self::begin(self.start, tables.clone(), true);
        self.steps.iter().find_map(|(operation, outcome)| {
            let serial = match operation {
                // Keys are checked after the commit, since a statement that was rolled back claims none.
                Operation::Execute(statement) if outcome.is_success() => {
                    let serial = again.workspace.execute_unchecked(statement, ids);
                    if statement.action.is_sweeping() { outcome.clone() } else { serial }
                }
                Operation::Execute(statement) if statement.action.is_sweeping() => outcome.clone(),
                _ => again.run(operation, ids),
            };
            (serial != *outcome).then(|| format!("{operation:?} gave {outcome:?}, not {serial:?}"))
        })
    }

    /// Returns `tables` with this transaction's writes.
    pub(super) fn applied_to(&self, tables: &Tables) -> Tables {
        let Workspace { tables: own, writes } = &self.workspace;
        let mut tables = tables.clone();
        for name in &writes.tables {
            match (self.snapshot.get(name), own.get(name), tables.get_mut(name)) {
                (Some(old), Some(new), Some(table)) if old.id == new.id => {
                    table.rows.retain(|id, _| !writes.deleted.contains(id));
                    let inserted = new.rows.iter().filter(|(id, _)| !old.rows.contains_key(id));
                    table.rows.extend(inserted.map(|(id, row)| (*id, *row)));
                    for (id, column) in &writes.cells {
                        if let Some((row, written)) = table.rows.get_mut(id).zip(new.rows.get(id)) {
                            row[*column] = written[*column];
                        }
                    }
                    if old.has_unique != new.has_unique {
                        table.has_unique = new.has_unique;
                    }
                    table.added_columns += new.added_columns - old.added_columns;
                }
                (Some(old), Some(new), None) if old.id == new.id => {}
                (_, Some(new), _) => drop(tables.insert(name, new.clone())),
                (Some(_), None, _) => drop(tables.remove(name)),
                (None, None, _) => {}
            }
        }
        tables
    }
}
