//! Runs a command in two steps: starting it, which shows its columns, and finishing it, which sends its rows.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::arrow::array::{AsArray, RecordBatch, StringArray};
use datafusion::arrow::datatypes::UInt64Type;
use fragmenta::Monitor;
use fragmenta_memory::Spool;
use fragmenta_postgres::error::{Failure, PAST_LIMIT, Result};
use fragmenta_postgres::{Column, formats};
use fragmenta_sql::{BlockingOutput, BlockingSession, Kind, Parameters};

use super::Connection;
use super::extended::Prepared;
use super::rows::{Rows, Sink, Wait};
use crate::catalog::{self, Login, Need};
use crate::commands::{Command, Sql};
use crate::wire::Signal;
use crate::{limits, settings};

/// A command with its parameters. A cursor is one too.
pub(super) struct Portal {
    pub(super) prepared: Rc<Prepared>,
    pub(super) parameters: Parameters,
    /// Which columns are wanted in binary.
    formats: Vec<bool>,
    state: State,
    /// Whether it outlives its transaction.
    pub(super) is_held: bool,
    started: Instant,
}

enum State {
    New,
    /// The rows, and the start of the reply that their number completes. Some replies have no number.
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
    /// Gives the session a new monitor, which a request to cancel and the timeout reach.
    pub(super) fn watch(&mut self) -> Monitor {
        let monitor = Monitor::new();
        self.session.set_monitor(monitor.clone());
        self.client.begin(&monitor, self.settings.timeout);
        monitor
    }

    /// Calls `work` with the session, or with a fork that has PostgreSQL's catalog if `sql` needs that.
    pub(super) fn with_session<T>(
        &mut self,
        sql: &Sql,
        work: impl FnOnce(&mut BlockingSession) -> fragmenta::Result<T>,
    ) -> Result<T> {
        if sql.need == Need::Nothing || sql.statement.is_setting() {
            return Ok(work(&mut self.session)?);
        }
        let login = Login {
            user: self.user.clone(),
            process: self.client.number,
            settings: self.settings.clone(),
        };
        Ok(work(&mut catalog::fork(&self.session, sql.need, login)?)?)
    }

    pub(super) fn execute(&mut self, sql: &Sql, parameters: &Parameters) -> Result<BlockingOutput> {
        let is_beginning = sql.is_plain_begin && !self.session.is_in_transaction();
        let output = self
            .with_session(sql, |session| session.execute_with(sql.statement.clone(), parameters))?;
        if is_beginning {
            self.apply_default_isolation()?;
        }
        // A `BEGIN` within an implicit transaction makes that an ordinary one, and needs no warning.
        if self.is_implicit && ["BEGIN", "START TRANSACTION"].contains(&sql.tag.as_str()) {
            self.is_implicit = false;
        } else {
            output.warnings().iter().for_each(|warning| self.warn(&warning.to_string()));
        }
        self.is_implicit &= self.session.is_in_transaction();
        Ok(output)
    }

    fn apply_default_isolation(&mut self) -> Result<()> {
        if self.settings.is_serializable() {
            self.session.sql("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE")?;
        }
        Ok(())
    }

    /// Starts a query or a subscription, and fails on any other statement.
    pub(super) fn query(
        &mut self,
        sql: &Sql,
        parameters: &Parameters,
        monitor: Monitor,
    ) -> Result<Rows> {
        let kind = self.session.kind_of(&sql.statement)?;
        if !matches!(
            kind,
            Kind::Read | Kind::Subscription | Kind::Change { returns_rows: true, .. }
        ) {
            return Err(Failure::new("42P11", format!("{} returns no rows", sql.tag)));
        }
        let output = self.execute(sql, parameters)?;
        let columns = output.schema().map(|schema| Column::all_of(&schema)).unwrap_or_default();
        Ok(Rows::new(columns, Box::new(output), monitor, kind == Kind::Subscription))
    }

    /// Starts `portal`. If `more_may_follow` in the same request, a write first opens an implicit transaction.
    pub(super) fn start(&mut self, portal: &mut Portal, more_may_follow: bool) -> Result<()> {
        let (prepared, monitor) = (portal.prepared.clone(), self.watch());
        portal.started = Instant::now();
        let Some(command) = &prepared.command else {
            portal.state = State::Empty;
            return Ok(());
        };
        let kind = match command {
            Command::Sql(sql) => prepared.kind(&self.session, sql)?,
            _ if self.session.has_failed_transaction() => {
                return Err(Failure::new(
                    "25P02",
                    "the transaction has failed, and takes only ROLLBACK",
                ));
            }
            Command::CopyIn { .. } | Command::Declare { is_held: false, .. } => Kind::Command,
            _ => Kind::Read,
        };
        let is_on_session = matches!(command, Command::Sql(sql) if sql.statement.is_setting());
        let is_serializable =
            matches!(kind, Kind::Change { .. }) && self.settings.is_serializable();
        if (more_may_follow || is_serializable)
            && !is_on_session
            && !matches!(kind, Kind::Read | Kind::Subscription)
            && !self.session.is_in_transaction()
        {
            self.session.sql("BEGIN")?;
            self.is_implicit = true;
            self.apply_default_isolation()?;
        }
        let done = |tag: &str| State::Done(tag.to_owned());
        portal.state = match command {
            Command::Sql(sql) => self.start_sql(portal, sql, kind, monitor)?,
            Command::Set { name, value, tag } => {
                let value = value.clone().unwrap_or_else(|| self.initial.1.get(name).to_owned());
                self.set(name, &value).map(|()| done(tag))?
            }
            Command::Show(name) => {
                let row = RecordBatch::try_from_iter([(
                    name,
                    Arc::new(StringArray::from(vec![self.settings.get(name)])) as _,
                )])?;
                let columns = portal.formatted(Column::all_of(&row.schema()))?;
                let rows = Rows::new(columns, Box::new(std::iter::once(Ok(row))), monitor, false);
                State::Running { rows, tag: "SHOW".to_owned(), is_counted: false }
            }
            Command::Discard if self.session.is_in_transaction() => {
                return Err(Failure::new("25001", "DISCARD ALL cannot run inside a transaction"));
            }
            Command::Discard => self.reset().map(|()| done("DISCARD ALL"))?,
            Command::Deallocate(Some(name), sql) if self.statements.remove(name).is_some() => {
                done(&sql.tag)
            }
            Command::Deallocate(name, sql) => {
                self.statements.retain(|_, _| name.is_some());
                self.execute(sql, &portal.parameters).map(|_| done(&sql.tag))?
            }
            Command::Declare { cursor, is_binary, is_held, query } => {
                let mut declared =
                    Portal::new(prepared.clone(), portal.parameters.clone(), vec![*is_binary]);
                declared.is_held = *is_held;
                self.declare(cursor, declared, query, monitor).map(|()| done("DECLARE CURSOR"))?
            }
            Command::Fetch { is_move: true, .. } => {
                State::Done(format!("MOVE {}", self.fetch(command, &[], Sink::Nowhere)?))
            }
            Command::Fetch { cursor, .. } => {
                State::Fetching(portal.formatted(self.cursor_columns(cursor)?)?)
            }
            Command::Close(Some(cursor)) => self
                .portals
                .remove(cursor)
                .map(|_| done("CLOSE CURSOR"))
                .ok_or_else(|| no_portal(cursor))?,
            Command::Close(None) => {
                self.portals.clear();
                done("CLOSE CURSOR ALL")
            }
            Command::CopyIn { table, columns, format } => {
                State::Done(format!("COPY {}", self.copy_in(table, columns.as_deref(), format)?))
            }
            Command::CopyOut { query, format } => {
                let rows = self.query(query, &portal.parameters, monitor)?;
                State::Done(format!("COPY {}", self.copy_out(rows, format)?))
            }
        };
        Ok(())
    }

    fn start_sql(
        &mut self,
        portal: &Portal,
        sql: &Sql,
        kind: Kind,
        monitor: Monitor,
    ) -> Result<State> {
        let mut output = self.execute(sql, &portal.parameters)?;
        if sql.tag == "COMMIT" || (sql.tag == "ROLLBACK" && !self.session.is_in_transaction()) {
            self.portals.retain(|_, portal| portal.is_held);
        } else if sql.tag == "USE" {
            self.settings.set(settings::SEARCH_PATH, &self.session.namespace())?;
        }
        let (tag, is_counted) = match kind {
            Kind::Change { verb: "INSERT", .. } => ("INSERT 0", true),
            Kind::Change { verb, .. } => (verb, true),
            Kind::Read if ["SHOW", "EXPLAIN"].contains(&sql.tag.as_str()) => {
                (sql.tag.as_str(), false)
            }
            Kind::Read | Kind::Subscription => ("SELECT", true),
            Kind::Report | Kind::Command => (sql.tag.as_str(), false),
        };
        let columns = match (kind, portal.prepared.described_columns(), output.schema()) {
            (Kind::Change { returns_rows: false, .. }, ..) => {
                return Ok(State::Done(format!("{tag} {}", changed_rows(&mut output)?)));
            }
            (Kind::Command, ..) | (_, Some(None), _) | (.., None) => {
                return Ok(State::Done(tag.to_owned()));
            }
            (_, described, Some(schema)) => {
                let columns = Column::all_of(&schema);
                let kinds =
                    |columns: &[Column]| Vec::from_iter(columns.iter().map(|column| column.kind));
                if described.flatten().is_some_and(|described| kinds(described) != kinds(&columns))
                {
                    return Err(Failure::new("0A000", "cached plan must not change result type"));
                }
                columns
            }
        };
        let rows = Rows::new(
            portal.formatted(columns)?,
            Box::new(output),
            monitor,
            kind == Kind::Subscription,
        );
        Ok(State::Running { rows, tag: tag.to_owned(), is_counted })
    }

    /// Sends at most `max_rows` of a portal that has started, and then says whether it is complete.
    pub(super) fn finish(&mut self, portal: &mut Portal, max_rows: Option<u64>) -> Result<()> {
        let tag = match (&mut portal.state, &portal.prepared.command) {
            (State::Running { rows, tag, is_counted }, _) => {
                let sent =
                    self.send(rows, &rows.columns.clone(), Sink::DataRows, max_rows, Wait::ForAll)?;
                if Some(sent) == max_rows {
                    self.wire.out.signal(Signal::Suspended);
                    return Ok(());
                }
                if *is_counted { format!("{tag} {sent}") } else { tag.clone() }
            }
            (State::Fetching(columns), Some(fetch)) => {
                let tag = format!("FETCH {}", self.fetch(fetch, columns, Sink::DataRows)?);
                portal.state = State::Done("FETCH 0".to_owned());
                tag
            }
            (State::Done(tag), _) => tag.clone(),
            _ => {
                self.wire.out.signal(Signal::EmptyQuery);
                return Ok(());
            }
        };
        self.shared.metrics.add_statement(portal.started.elapsed());
        self.wire.out.complete(&tag);
        Ok(())
    }

    fn declare(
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
    fn fetch(&mut self, command: &Command, columns: &[Column], sink: Sink<'_>) -> Result<u64> {
        let Command::Fetch { cursor, rows: limit, timeout, .. } = command else { return Ok(0) };
        let mut portal = self.portals.remove(cursor).ok_or_else(|| no_portal(cursor))?;
        let State::Running { rows, .. } = &mut portal.state else { return Err(no_portal(cursor)) };
        let wait =
            timeout.map_or(Wait::ForAny, |time: Duration| Wait::Until(Instant::now() + time));
        let sent = self.send(rows, columns, sink, *limit, wait)?;
        self.portals.insert(cursor.clone(), portal);
        Ok(sent)
    }
}

/// Returns the number that a change without `RETURNING` gives as its one value.
pub(super) fn changed_rows(output: &mut BlockingOutput) -> Result<u64> {
    let counts = output.map(|batch| {
        Ok(batch?
            .column(0)
            .as_primitive_opt::<UInt64Type>()
            .into_iter()
            .flatten()
            .flatten()
            .sum::<u64>())
    });
    counts.sum()
}
