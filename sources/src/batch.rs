//! The upstream transactions that will become one commit.

use std::collections::BTreeMap;

use fragmenta::sources::Source;
use fragmenta::{Database, Error, ObjectId, Result, Table, Transaction};

use crate::apply::apply;
use crate::changes::Changes;
use crate::pgoutput::{Cell, Change, Relation};
use crate::subsource::Subsource;

/// The most memory that buffered changes take before they are written, whatever the limit allows.
const MAX_BUFFER_BYTES: usize = 128 << 20;

/// Buffers changes, and writes them to one open transaction whenever they fill their share of the memory.
pub(crate) struct Batch {
    database: Database,
    transaction: Option<Transaction>,
    pub(crate) subsources: Vec<Subsource>,
    /// The subsources that take the stream's changes to each upstream table, as positions in `subsources`.
    routes: BTreeMap<u32, Vec<usize>>,
    /// The buffer of each subsource, once the stream has described its table.
    buffers: Vec<Option<Changes>>,
    buffered_bytes: usize,
}

impl Batch {
    pub(crate) fn new(database: &Database, subsources: Vec<Subsource>) -> Self {
        let buffers = subsources.iter().map(|_| None).collect();
        Self {
            database: database.as_follower(),
            transaction: None,
            subsources,
            routes: BTreeMap::new(),
            buffers,
            buffered_bytes: 0,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.transaction.is_none() && self.buffered_bytes == 0
    }

    /// Returns a subsource, and its table in the batch's transaction.
    pub(crate) fn open(&mut self, at: usize) -> Result<(&mut Subsource, Table)> {
        let transaction = match self.transaction.take() {
            Some(open) => open,
            None => self.database.begin()?,
        };
        let table = self.subsources[at].table(self.transaction.insert(transaction))?;
        Ok((&mut self.subsources[at], table))
    }

    /// Sends the stream's changes to each subsource that has not stopped, unless it is one of `skipped`.
    pub(crate) fn route(&mut self, skipped: &[usize]) {
        self.routes.clear();
        for (at, subsource) in self.subsources.iter().enumerate() {
            if subsource.error.is_none() && !skipped.contains(&at) {
                self.routes.entry(subsource.upstream.oid).or_default().push(at);
            }
        }
    }

    pub(crate) fn follows(&self, oid: u32) -> bool {
        self.routes.contains_key(&oid)
    }

    /// Prepares for changes that have the columns of `relation`. Returns the subsources whose columns differ.
    pub(crate) fn set_relation(&mut self, relation: &Relation) -> Result<Vec<ObjectId>> {
        let mut mismatched = Vec::new();
        for at in self.routes.get(&relation.oid).cloned().unwrap_or_default() {
            self.write(at)?;
            self.buffers[at] = Changes::new(relation, &self.subsources[at].upstream);
            mismatched.extend(self.buffers[at].is_none().then_some(self.subsources[at].id));
        }
        Ok(mismatched)
    }

    /// Adds a change, whose message had `bytes` bytes.
    pub(crate) fn push(&mut self, oid: u32, change: Change, bytes: usize) -> Result<()> {
        let Some(route) = self.routes.get(&oid) else { return Ok(()) };
        let mut failures = Vec::new();
        for (at, change) in route.iter().zip(std::iter::repeat_n(change, route.len())) {
            // A cell may be held three times: in the row, in its identity, and as a key of the hash table.
            self.buffered_bytes +=
                3 * (bytes + size_of::<Cell>() * (self.subsources[*at].upstream.columns.len() + 2));
            let buffer = self.buffers[*at].as_mut().ok_or_else(|| {
                Error::invalid("PostgreSQL sent a change before the columns of its table")
            })?;
            failures.extend(buffer.push(change).err().map(|failure| (*at, failure)));
        }
        for (at, failure) in failures {
            self.run(at, |_, _| Err(failure))?;
        }
        let budget = (self.database.memory().limit() / 4).min(MAX_BUFFER_BYTES);
        if self.buffered_bytes > budget { self.write_all() } else { Ok(()) }
    }

    pub(crate) fn truncate(&mut self, oid: u32) -> Result<()> {
        for at in self.routes.get(&oid).cloned().unwrap_or_default() {
            self.buffers[at].as_mut().map(Changes::take);
            self.run(at, |_, table| table.truncate().map(drop))?;
        }
        Ok(())
    }

    /// Runs `work` on a subsource and its table. After a permanent error, the subsource stops.
    pub(crate) fn run(
        &mut self,
        at: usize,
        work: impl FnOnce(&mut Subsource, &Table) -> Result<()>,
    ) -> Result<()> {
        let (subsource, table) = self.open(at)?;
        let outcome = work(subsource, &table);
        subsource.stop_on_failure(&table, outcome)?;
        if subsource.error.is_some() {
            self.buffers[at].as_mut().map(Changes::take);
            self.routes.values_mut().for_each(|route| route.retain(|other| *other != at));
        }
        Ok(())
    }

    fn write(&mut self, at: usize) -> Result<()> {
        let Some(buffer) = &mut self.buffers[at] else { return Ok(()) };
        let rows = buffer.take();
        if rows.is_empty() {
            return Ok(());
        }
        let identity = buffer.identity.clone();
        self.run(at, |subsource, table| apply(table, &subsource.upstream, &identity, &rows))
    }

    fn write_all(&mut self) -> Result<()> {
        self.buffered_bytes = 0;
        (0..self.subsources.len()).try_for_each(|at| self.write(at))
    }

    /// Commits the changes together with the progress of `source`.
    pub(crate) fn commit(&mut self, source: &mut Source) -> Result<()> {
        self.write_all()?;
        match self.transaction.take() {
            Some(transaction) => {
                transaction.advance_source(source).and_then(|()| transaction.commit())
            }
            None => self.database.advance_source(source),
        }
    }
}
