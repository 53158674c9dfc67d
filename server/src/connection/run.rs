//! Runs a command in two steps: starting it, which shows its columns, and finishing it, which sends its rows.

use std::sync::Arc;
use std::time::Instant;

use datafusion::arrow::array::{AsArray, RecordBatch, StringArray};
use datafusion::arrow::datatypes::UInt64Type;
use fragmenta::Monitor;
use fragmenta_postgres::Column;
use fragmenta_postgres::error::{Failure, Result};
use fragmenta_sql::{BlockingOutput, BlockingSession, Kind, Parameters, Role};

use super::Connection;
use super::portal::{Portal, State, no_portal};
use super::rows::{Rows, Sink, Wait};
use crate::catalog::{self, CatalogUse, Context};
use crate::commands::{Command, Sql, TransactionControl};
use crate::settings;
use crate::wire::Signal;

impl Connection<'_> {
    /// Gives the session a new monitor, which is cancelled by a cancel request or by `statement_timeout`.
    pub(super) fn new_monitor(&mut self) -> Monitor {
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
        if sql.catalog_use == CatalogUse::Nothing || sql.statement.is_setting() {
            return Ok(work(&mut self.session)?);
        }
        let context = self.catalog_context(sql.catalog_use)?;
        Ok(work(&mut catalog::fork(&self.session, sql.catalog_use, context)?)?)
    }

    fn catalog_context(&self, catalog_use: CatalogUse) -> Result<Context> {
        // Only an admin may learn who else can log in.
        let lists_users = catalog_use >= CatalogUse::Tables && self.role == Role::Admin;
        let mut users = vec![(self.user.clone(), self.role)];
        if lists_users {
            let all = self.shared.authenticator.users()?;
            let others = all.roles().filter(|(name, _)| *name != self.user);
            users.extend(others.map(|(name, role)| (name.to_owned(), self.shared.limit(role))));
        }
        let monitor = self.session.database().monitor().clone();
        let usage = match catalog_use {
            CatalogUse::Sizes => self.shared.template.database().with_monitor(monitor).usage()?,
            _ => Vec::new(),
        };
        Ok(Context {
            user: self.user.clone(),
            process: self.client.number,
            settings: self.settings.clone(),
            users,
            usage,
        })
    }

    pub(super) fn execute(&mut self, sql: &Sql, parameters: &Parameters) -> Result<BlockingOutput> {
        let was_in_transaction = self.session.is_in_transaction();
        let output = self
            .with_session(sql, |session| session.execute_with(sql.statement.clone(), parameters))?;
        // The client does not know of an implicit transaction, so its `BEGIN` deserves no warning.
        if !(self.is_implicit && matches!(sql.control, Some(TransactionControl::Begin { .. }))) {
            output.warnings().iter().for_each(|warning| self.warn(&warning.to_string()));
        }
        if let Some(control) = &sql.control {
            self.after_control(control, was_in_transaction)?;
        }
        Ok(output)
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
        let (prepared, monitor) = (portal.prepared.clone(), self.new_monitor());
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
            self.begin_implicit_transaction()?;
        }
        let done = |tag: &str| State::Done(tag.to_owned());
        portal.state = match command {
            Command::Sql(sql) => self.start_sql(portal, sql, kind, monitor)?,
            Command::Set { name, value, tag } => {
                let value =
                    value.clone().unwrap_or_else(|| self.initial_settings.get(name).to_owned());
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
        if sql.tag == "USE" {
            self.set(settings::SEARCH_PATH, &self.session.namespace())?;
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
}

/// Returns the number of changed rows, which is the output of a change without `RETURNING`.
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
