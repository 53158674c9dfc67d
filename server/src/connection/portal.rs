//! Portals and cursors.

use std::rc::Rc;
use std::time::Instant;

use fragmenta::Monitor;
use fragmenta_memory::Spool;
use fragmenta_postgres::error::{Failure, PAST_LIMIT, Result};
use fragmenta_postgres::{Column, formats};
use fragmenta_sql::Parameters;

use super::Connection;
use super::extended::Prepared;
use super::rows::{Rows, Sink, Wait};
use crate::commands::{Command, Sql};
use crate::limits;

/// A command that is bound to its parameters. A cursor is a portal too.
pub(super) struct Portal {
    pub(super) prepared: Rc<Prepared>,
    pub(super) parameters: Parameters,
    /// Which columns are wanted in binary.
    formats: Vec<bool>,
    pub(super) state: State,
    /// Whether it was declared `WITH HOLD`, and so outlives the commit of its transaction.
    pub(super) is_held: bool,
    /// Whether the transaction that declared it has committed. Later rollbacks leave it open.
    pub(super) is_committed: bool,
    pub(super) started: Instant,
}

pub(super) enum State {
    New,
    /// The rows, and the command tag. If `is_counted`, the number of rows is appended to the tag.
    Running {
        rows: Rows,
        tag: String,
        is_counted: bool,
    },
    /// A `FETCH`, with the columns of its cursor.
    Fetching(Vec<Column>),
    Done(String),
    /// The text had no statement.
    Empty,
}

impl Portal {
    pub(super) fn new(prepared: Rc<Prepared>, parameters: Parameters, formats: Vec<bool>) -> Self {
        Self {
            prepared,
            parameters,
            formats,
            state: State::New,
            is_held: false,
            is_committed: false,
            started: Instant::now(),
        }
    }

    pub(super) fn is_new(&self) -> bool {
        matches!(self.state, State::New)
    }

    /// Returns the columns of a portal that has started, unless it has no rows.
    pub(super) fn columns(&self) -> Option<&[Column]> {
        match &self.state {
            State::Running { rows, .. } => Some(&rows.columns),
            State::Fetching(columns) => Some(columns),
            _ => None,
        }
    }

    /// Gives `columns` the formats that the client has asked for, if it has.
    pub(super) fn formatted(&self, mut columns: Vec<Column>) -> Result<Vec<Column>> {
        if !self.formats.is_empty() {
            let formats = formats(&self.formats, columns.len())?;
            columns
                .iter_mut()
                .zip(formats)
                .for_each(|(column, is_binary)| column.is_binary = is_binary);
        }
        Ok(columns)
    }
}

pub(super) fn no_portal(name: &str) -> Failure {
    Failure::new("34000", format!("cursor \"{name}\" does not exist"))
}

impl Connection<'_> {
    pub(super) fn declare(
        &mut self,
        name: &str,
        mut cursor: Portal,
        query: &Sql,
        monitor: Monitor,
    ) -> Result<()> {
        if !cursor.is_held && !self.session.is_in_transaction() {
            return Err(Failure::new("25P01", "DECLARE needs an open transaction, or WITH HOLD"));
        }
        self.check_new_portal(name)?;
        let mut rows = self.query(query, &cursor.parameters, monitor)?;
        rows.columns = cursor.formatted(rows.columns)?;
        // The end of the transaction may delete the files that the rows are in.
        if cursor.is_held && !rows.is_subscription {
            let mut held = Spool::new(self.session.database().memory());
            rows.batches.try_for_each(|batch| held.push(batch?))?;
            rows.batches = Box::new(held.into_batches());
        }
        cursor.state = State::Running { rows, tag: "SELECT".to_owned(), is_counted: true };
        self.portals.insert(name.to_owned(), cursor);
        Ok(())
    }

    pub(super) fn check_new_portal(&self, name: &str) -> Result<()> {
        if !name.is_empty() && self.portals.contains_key(name) {
            return Err(Failure::new("42P03", format!("cursor \"{name}\" already exists")));
        } else if !name.is_empty() && self.portals.len() >= limits::PORTALS {
            return Err(Failure::new(
                PAST_LIMIT,
                format!("{} cursors are open, which is the limit", limits::PORTALS),
            ));
        }
        Ok(())
    }

    pub(super) fn cursor_columns(&self, name: &str) -> Result<Vec<Column>> {
        Ok(self
            .portals
            .get(name)
            .and_then(Portal::columns)
            .ok_or_else(|| no_portal(name))?
            .to_vec())
    }

    /// Runs a `FETCH` or a `MOVE`, and returns its number of rows. A cursor that fails is closed.
    pub(super) fn fetch(
        &mut self,
        command: &Command,
        columns: &[Column],
        sink: Sink<'_>,
    ) -> Result<u64> {
        let Command::Fetch { cursor, rows: limit, timeout, .. } = command else { return Ok(0) };
        let mut portal = self.portals.remove(cursor).ok_or_else(|| no_portal(cursor))?;
        let State::Running { rows, .. } = &mut portal.state else { return Err(no_portal(cursor)) };
        let wait = timeout.map_or(Wait::ForAny, |time| Wait::Until(Instant::now() + time));
        let sent = self.send(rows, columns, sink, *limit, wait)?;
        self.portals.insert(cursor.clone(), portal);
        Ok(sent)
    }
}
