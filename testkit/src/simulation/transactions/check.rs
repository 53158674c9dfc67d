//! Judges a recorded history. This file and those that it uses know nothing of the engine.

use std::collections::BTreeMap;
use std::iter::Sum;
use std::rc::Rc;

use super::conflicts::{Commit, lost_write, may_conflict};
use super::model::{Ids, Table, Tables};
use super::record::{Event, Maintenance, Operation, Outcome, Statement, VisibleTables};
use super::transaction::Transaction;

/// How the transactions of a history ended. A run in which few commit or conflict shows little.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TransactionCounts {
    /// The transactions that committed a write.
    pub committed: u64,
    /// Those of them that committed after a concurrent write to one of the same tables.
    pub rebased: u64,
    /// The transactions whose commit was a conflict.
    pub conflicted: u64,
    /// The transactions whose commit failed, or had an unknown outcome, because of a fault.
    pub interrupted: u64,
}

impl Sum for TransactionCounts {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), |total, more| Self {
            committed: total.committed + more.committed,
            rebased: total.rebased + more.rebased,
            conflicted: total.conflicted + more.conflicted,
            interrupted: total.interrupted + more.interrupted,
        })
    }
}

/// The error describes an anomaly.
type Verdict<T = ()> = Result<T, String>;

fn ensure(holds: bool, anomaly: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(anomaly()) }
}

/// Replays `events` from the tables `first`, and describes the first anomaly.
pub(super) fn check(first: &VisibleTables, events: &[Event]) -> Verdict<TransactionCounts> {
    let mut ids = Ids::default();
    let tables = first.iter().map(|(name, table)| {
        (*name, Table::new(&table.contents.rows, table.contents.has_unique, &mut ids))
    });
    let mut checker = Checker {
        first: Rc::new(tables.collect()),
        ids,
        commits: Vec::new(),
        open: BTreeMap::new(),
        visible: first,
        last_vacuum: None,
        counts: TransactionCounts::default(),
    };
    for (index, event) in events.iter().enumerate() {
        checker.event(index, event).map_err(|anomaly| format!("event {index}: {anomaly}"))?;
    }
    Ok(checker.counts)
}

struct Checker<'a> {
    first: Rc<Tables>,
    ids: Ids,
    commits: Vec<Commit>,
    /// The open transaction of each client.
    open: BTreeMap<usize, Transaction>,
    visible: &'a VisibleTables,
    /// The index of the last vacuum's event. A vacuum may remove what an open transaction needs.
    last_vacuum: Option<usize>,
    counts: TransactionCounts,
}

impl<'a> Checker<'a> {
    fn event(&mut self, index: usize, event: &'a Event) -> Verdict {
        let Event { client, operation, outcome, visible, .. } = event;
        ensure(!matches!(outcome, Outcome::Unexpected(_)), || "an error has no cause".into())?;
        if let Some(visible) = visible {
            let previous = std::mem::replace(&mut self.visible, visible);
            check_versions(event, previous, visible)?;
        }
        match operation {
            Operation::Begin { is_serializable } => {
                self.open.insert(*client, Transaction::begin(index, self.now(), *is_serializable));
            }
            Operation::Execute(_) | Operation::Savepoint | Operation::RollbackTo(_) => {
                self.step(event)?;
            }
            Operation::Rollback => drop(self.open.remove(client)),
            Operation::Commit => self.commit(index, event)?,
            Operation::Autocommit(statement) => self.autocommit(index, event, statement)?,
            Operation::Maintain(_, Maintenance::Vacuum { .. }) => self.last_vacuum = Some(index),
            Operation::Maintain(..) | Operation::Observe => {}
            Operation::TimeTravel(found) => {
                let mut states =
                    self.commits.iter().map(|commit| &commit.after).chain([&self.first]);
                let is_found = |tables: &Rc<Tables>| {
                    found.iter().all(|(name, contents)| tables[name].contents() == *contents)
                };
                ensure(states.any(is_found), || "time travel shows half a commit".into())?;
            }
            Operation::Backup(found) => {
                let earlier = self.commits_since(event.start).iter().map(|commit| &commit.before);
                let is_found = |tables: &Rc<Tables>| {
                    let expected = tables.iter().map(|(name, table)| (*name, table.contents()));
                    expected.eq(found.clone())
                };
                ensure(earlier.chain([&self.now()]).any(is_found), || {
                    "a backup lacks a commit, or has half of one".into()
                })?;
            }
        }
        self.check_visible(&self.now())
    }

    fn now(&self) -> Rc<Tables> {
        self.commits.last().map_or(&self.first, |commit| &commit.after).clone()
    }

    fn commits_since(&self, start: usize) -> &[Commit] {
        &self.commits[self.commits.partition_point(|commit| commit.event < start)..]
    }

    fn check_visible(&self, tables: &Tables) -> Verdict {
        let expected = Vec::from_iter(tables.iter().map(|(name, table)| (name, table.contents())));
        let found = self.visible.iter().map(|(name, table)| (name, table.contents.clone()));
        ensure(found.eq(expected.iter().cloned()), || {
            format!("a write is lost, partly committed or not committed; expected {expected:?}")
        })
    }

    fn step(&mut self, Event { client, operation, outcome, .. }: &Event) -> Verdict {
        let transaction = self.open.get_mut(client).ok_or("no transaction is open")?;
        let is_vacuumed = self.last_vacuum >= Some(transaction.start);
        if let Operation::Execute(statement) = operation
            && (*outcome == Outcome::Fault
                || (is_vacuumed && matches!(outcome, Outcome::Conflict(_))))
        {
            transaction.note_reads(statement, true);
            return Ok(());
        }
        let expected = transaction.run(operation, &mut self.ids);
        ensure(*outcome == expected, || format!("a torn or stale read; expected {expected:?}"))
    }

    fn commit(&mut self, index: usize, event: &Event) -> Verdict {
        let transaction = self.open.remove(&event.client).ok_or("no transaction is open")?;
        let now = self.now();
        let concurrent = self.commits_since(transaction.start);
        let lost = lost_write(&transaction, false, concurrent, &now);
        let own = &transaction.workspace.writes;
        let is_rebased =
            concurrent.iter().any(|other| !other.writes.tables.is_disjoint(&own.tables));
        if let Outcome::Conflict(_) = event.outcome {
            let has_reason = lost.is_some()
                || self.last_vacuum >= Some(transaction.start)
                || concurrent.iter().any(|other| may_conflict(&transaction, other));
            self.counts.conflicted += 1;
            return ensure(has_reason && !own.tables.is_empty(), || "a false conflict".into());
        }
        let is_interrupted = matches!(event.outcome, Outcome::Fault | Outcome::Unknown);
        ensure(is_interrupted || event.outcome == Outcome::Done, || {
            "an error has no cause".into()
        })?;
        self.counts.interrupted += u64::from(is_interrupted);
        if event.visible.is_none() {
            // An acknowledged commit without a new version must have had nothing to write.
            let expected =
                if is_interrupted { Tables::clone(&now) } else { transaction.applied_to(&now) };
            return self.check_visible(&expected);
        }
        lost.map_or(Ok(()), |lost| Err(format!("a lost update: {lost}")))?;
        if transaction.is_serializable
            && let Some(read) = transaction.first_stale_read(&now, &mut self.ids)
        {
            return Err(format!("it is not serializable at its commit: {read}"));
        }
        self.counts.committed += 1;
        self.counts.rebased += u64::from(is_rebased);
        self.add_commit(index, transaction)
    }

    /// A statement that stalled may have read the tables from before the stall, or from after it.
    fn autocommit(&mut self, index: usize, event: &Event, statement: &Statement) -> Verdict {
        let concurrent = self.commits_since(event.start);
        let is_redefined =
            concurrent.iter().any(|other| other.writes.redefined.contains(statement.table));
        let first = concurrent.first().map_or_else(|| self.now(), |commit| commit.before.clone());
        let is_excused = match event.outcome {
            Outcome::Fault | Outcome::Unknown => true,
            Outcome::NotFound => is_redefined,
            Outcome::Conflict(_) => is_redefined || self.last_vacuum >= Some(event.start),
            _ => false,
        };
        if is_excused && event.visible.is_none() {
            return Ok(());
        }
        let now = self.now();
        let mut attempt = |start: usize, snapshot: Rc<Tables>| {
            let mut transaction = Transaction::begin(start, snapshot, false);
            let expected = transaction.workspace.execute(statement, &mut self.ids);
            ensure(event.outcome == expected || event.outcome == Outcome::Unknown, || {
                format!("a torn or stale read; expected {expected:?}")
            })?;
            if event.visible.is_none() {
                return self.check_visible(&transaction.applied_to(&self.now()));
            }
            let lost = lost_write(&transaction, true, self.commits_since(start), &self.now());
            lost.map_or_else(
                || self.add_commit(index, transaction),
                |lost| Err(format!("a lost update: {lost}")),
            )
        };
        attempt(event.start, first).or_else(|_| attempt(index, now))
    }

    fn add_commit(&mut self, event: usize, transaction: Transaction) -> Verdict {
        let before = self.now();
        let after = transaction.applied_to(&before);
        for (name, table) in &after {
            ensure(!table.has_duplicate_key(name), || format!("table {name} has a duplicate key"))?;
        }
        self.check_visible(&after)?;
        let writes = transaction.workspace.writes;
        self.commits.push(Commit { event, before, after: Rc::new(after), writes });
        Ok(())
    }
}

/// Checks that only a commit or maintenance made new versions, and a commit at most one of each table.
fn check_versions(event: &Event, before: &VisibleTables, after: &VisibleTables) -> Verdict {
    let may_have_committed = event.outcome.is_success() || event.outcome == Outcome::Unknown;
    match event.operation {
        Operation::Maintain(..) => Ok(()),
        Operation::Commit | Operation::Autocommit(_) if may_have_committed => {
            after.iter().try_for_each(|(name, table)| {
                let old = before.get(name).filter(|old| old.id == table.id);
                ensure(table.version <= old.map_or(0, |old| old.version) + 1, || {
                    format!("an earlier version of {name} shows half a commit")
                })
            })
        }
        _ => Err("something that was not committed is visible".into()),
    }
}
