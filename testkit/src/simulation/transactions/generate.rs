//! Chooses random statements. Keys and values come from small ranges, so that transactions often meet.

use super::record::{
    Action, COLUMNS, Filter, K, Maintenance, Name, P, PARTITIONED, PLAIN, Row, Statement,
    TRANSIENT, U, X, Y,
};
use crate::Random;

/// The number of rows with which each table starts. They have the lowest keys.
pub(super) const FIRST_ROWS: usize = 6;

/// For each column, the number of its values. Those of `Y` also grow by updates.
const VALUES: [usize; COLUMNS.len()] = [12, 16, 3, 3, 1000];

/// The kind of statements in a history. The special kinds bring about races that are rare in a mix.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Workload {
    Mixed,
    /// Reads and updates single cells of a few rows.
    Narrow,
    /// Inserts rows with new keys, and changes them before they are committed.
    Growing,
}

pub(super) struct Generator {
    pub(super) random: Random,
    /// The table that most statements of this history use.
    busy_table: Name,
    workload: Workload,
    has_definitions: bool,
    has_vacuums: bool,
    /// The number of names that were given to columns and indexes.
    names: usize,
}

impl Generator {
    /// Most histories lack definitions or vacuums, since those excuse conflicts that would otherwise be false.
    pub(super) fn new(seed: u64) -> Self {
        use Workload::*;
        let mut random = Random::new(seed);
        let workload = random.pick(&[Mixed, Mixed, Mixed, Mixed, Narrow, Growing]);
        let has_definitions = workload == Mixed && random.one_in(2);
        let tables = [PLAIN, PARTITIONED, if has_definitions { TRANSIENT } else { PLAIN }];
        let (busy_table, has_vacuums) =
            (random.pick(&tables), workload != Narrow && random.one_in(3));
        Self { random, busy_table, workload, has_definitions, has_vacuums, names: 0 }
    }

    fn table(&mut self) -> Name {
        self.random.pick(&[self.busy_table, self.busy_table, PLAIN, PARTITIONED])
    }

    fn value(&mut self, column: usize) -> i64 {
        self.random.below(VALUES[column]) as i64
    }

    /// Returns a row whose keys are probably free.
    fn new_row(&mut self) -> Row {
        let mut row: Row = std::array::from_fn(|column| Some(self.value(column)));
        row[K] = Some((FIRST_ROWS - 1 + self.random.below(VALUES[K] - FIRST_ROWS)) as i64);
        row[U] = row[U].filter(|_| !self.random.one_in(3));
        row
    }

    /// Returns rows that can replace a whole table.
    fn distinct_rows(&mut self, count: i64) -> Vec<Row> {
        let first = self.random.pick(&[0, 0, 7]);
        let row = |key| {
            let mut row = self.new_row();
            (row[K], row[U]) = (Some(key), Some(key));
            row
        };
        (first..first + count).map(row).collect()
    }

    fn filter(&mut self, key: i64) -> Filter {
        let column = self.random.pick(&[U, P, X, X]);
        let (value, partition) = (self.value(column), self.value(P));
        match self.random.below(16) {
            0 => Filter::new(),
            1 => vec![(K, key..=key + 2)],
            2 | 3 => vec![(column, value..=value)],
            4 | 5 => vec![(column, value..=value), (P, partition..=partition)],
            _ => vec![(K, key..=key)],
        }
    }

    fn update(&mut self, filter: Filter) -> Action {
        let column = self.random.pick(&[K, U, P, P, X, X, X, Y, Y, Y]);
        let (input, number) = match column {
            Y => (Some(self.random.pick(&[Y, Y, X])), Some(1 + self.value(Y))),
            K if self.random.one_in(3) => (Some(K), Some(1)),
            U if self.random.one_in(4) => (None, None),
            _ => (None, Some(self.value(column))),
        };
        Action::Update { filter, column, input, number }
    }

    /// Returns a statement that shares rows with many others, but seldom a cell.
    fn narrow_statement(&mut self) -> Statement {
        let mut equals = |column: usize, values: usize| {
            let value = self.random.below(values) as i64;
            (column, value..=value)
        };
        let (filter, pair) = (vec![equals(K, 4)], vec![equals(P, 2), equals(X, 2)]);
        let (column, number) = (self.random.pick(&[P, X, Y]), Some(self.random.below(2) as i64));
        let action = match self.random.below(8) {
            0 => Action::Count(pair),
            1 | 2 => Action::Update { filter, column, input: None, number },
            _ => Action::Update { filter, column, input: Some(column), number },
        };
        Statement { table: PLAIN, action }
    }

    /// Returns a statement, which often uses the same row as `previous`.
    pub(super) fn statement(&mut self, previous: Option<&Statement>) -> Statement {
        match self.workload {
            Workload::Mixed => self.mixed_statement(previous),
            Workload::Narrow => self.narrow_statement(),
            Workload::Growing => self.growing_statement(previous),
        }
    }

    fn growing_statement(&mut self, previous: Option<&Statement>) -> Statement {
        let action = match previous.and_then(|last| key_of(&last.action)) {
            Some(key) if self.random.one_in(4) => Action::Delete(vec![(K, key..=key)]),
            Some(key) if !self.random.one_in(3) => self.update(vec![(K, key..=key)]),
            _ => {
                let mut row = self.new_row();
                (row[K], row[U]) = (Some(self.value(Y)), None);
                Action::Insert(vec![row])
            }
        };
        Statement { table: self.busy_table, action }
    }

    fn mixed_statement(&mut self, previous: Option<&Statement>) -> Statement {
        let (table, key) = match previous.and_then(|last| Some((last.table, key_of(&last.action)?)))
        {
            Some(same) if self.random.one_in(2) => same,
            _ => (self.table(), self.random.below(FIRST_ROWS + 2) as i64),
        };
        if self.has_definitions && self.random.one_in(5) {
            return self.definition();
        }
        let filter = self.filter(key);
        let action = match self.random.below(40) {
            0..7 => {
                let columns = (0..COLUMNS.len()).filter(|_| self.random.one_in(2));
                Action::Select(
                    filter,
                    Some(Vec::from_iter(columns)).filter(|all| !all.is_empty()).unwrap_or(vec![Y]),
                )
            }
            7..10 => Action::Count(filter),
            10..17 => {
                Action::Insert((0..self.random.pick(&[1, 1, 2])).map(|_| self.new_row()).collect())
            }
            17..31 => self.update(filter),
            31..35 if !filter.is_empty() => Action::Delete(filter),
            38 => Action::Overwrite(self.distinct_rows(5)),
            39 if table == PARTITIONED => Action::OverwritePartitions(self.distinct_rows(1)),
            _ => {
                let mut row = self.new_row();
                row[K] = Some(key);
                Action::Upsert(row)
            }
        };
        Statement { table, action }
    }

    fn definition(&mut self) -> Statement {
        self.names += 1;
        let (table, name) = (self.table(), format!("extra{}", self.names));
        let (table, action) = match self.random.below(9) {
            0..3 => (TRANSIENT, Action::Create(self.distinct_rows(4))),
            3 => (TRANSIENT, Action::Drop),
            4 | 5 => (table, Action::AddUnique),
            6 => (table, Action::DropUnique),
            7 => (table, Action::AddColumn(name)),
            _ => (table, Action::CreateIndex(name)),
        };
        Statement { table, action }
    }

    /// Returns the next statements of a transaction. Usually that is one, and sometimes enough updates of a few
    /// rows to make their layers fold.
    pub(super) fn statements(&mut self, previous: Option<&Statement>) -> Vec<Statement> {
        match self.random.below(40) {
            0 => vec![Statement { table: self.table(), action: Action::RefreshIndexes }],
            1 | 2 => {
                let first = self.random.below(FIRST_ROWS) as i64;
                let update = |step: i64| {
                    let key = (first + step / 2) % FIRST_ROWS as i64;
                    let column = [X, Y][step as usize % 2];
                    let (filter, number) = (vec![(K, key..=key)], Some(self.value(column)));
                    let action = Action::Update { filter, column, input: None, number };
                    Statement { table: PLAIN, action }
                };
                (0..5).map(update).collect()
            }
            _ => vec![self.statement(previous)],
        }
    }

    pub(super) fn maintenance(&mut self) -> (Name, Maintenance) {
        let maintenance = match self.random.below(30) {
            0 => Maintenance::FillLog,
            1..15 if self.has_vacuums => Maintenance::Vacuum {
                log_entries: self.random.pick(&[1, 3, 1000]),
                deletes_unverified: self.random.one_in(2),
            },
            number if number % 2 == 0 => Maintenance::Compact,
            _ => self.random.pick(&[Maintenance::RefreshIndexes, Maintenance::MergeSegments]),
        };
        (self.table(), maintenance)
    }
}

/// Returns the key of a row that `action` names.
fn key_of(action: &Action) -> Option<i64> {
    match action {
        Action::Insert(rows) | Action::Overwrite(rows) | Action::Create(rows) => rows.first()?[K],
        Action::Upsert(row) => row[K],
        Action::Select(filter, _) | Action::Update { filter, .. } | Action::Delete(filter) => {
            filter.iter().find(|(column, _)| *column == K).map(|(_, keys)| *keys.start())
        }
        _ => None,
    }
}
