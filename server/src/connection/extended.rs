//! The extended protocol: statements that are parsed once, and then bound to values.

use std::cell::OnceCell;
use std::rc::Rc;

use datafusion::arrow::array::{ArrayRef, new_null_array};
use datafusion::arrow::datatypes::{DataType, Field};
use fragmenta_postgres::error::{Failure, PAST_LIMIT, Result, SYNTAX};
use fragmenta_postgres::{Column, Scalar, Type, formats, parameter};
use fragmenta_sql::{BlockingSession, Kind, Parameters};

use super::portal::{Portal, no_portal};
use super::{Connection, text_of};
use crate::commands::{self, Command, Sql};
use crate::limits;
use crate::wire::{Message, Signal, Target};

/// The oid of PostgreSQL's type `unknown`. Like 0, it leaves a parameter's type to the server.
const UNKNOWN: u32 = 705;

pub(super) struct Prepared {
    /// `None` if the text had no statement.
    pub(super) command: Option<Command>,
    /// The oid of each parameter, and the type that its values are read as.
    parameters: Vec<(u32, Type)>,
    /// The number of parameters that the statement uses. A client may declare more.
    used: usize,
    kind: OnceCell<Kind>,
    /// The columns that the client was told about, if it asked. It then expects them of every run.
    columns: OnceCell<Option<Vec<Column>>>,
}

impl Prepared {
    fn new(command: Option<Command>, parameters: Vec<(u32, Type)>, used: usize) -> Self {
        Self { command, parameters, used, kind: OnceCell::new(), columns: OnceCell::new() }
    }

    pub(super) fn simple(command: Command) -> Self {
        Self::new(Some(command), Vec::new(), 0)
    }

    /// Returns the kind of `sql`, which must be this statement's command. The result is cached.
    pub(super) fn kind(&self, session: &BlockingSession, sql: &Sql) -> Result<Kind> {
        // The statement that `EXECUTE` names may have been replaced.
        let known = self.kind.get().copied().filter(|_| sql.tag != "EXECUTE");
        let kind = known.map_or_else(|| session.kind_of(&sql.statement), Ok)?;
        let _ = self.kind.set(kind);
        Ok(kind)
    }

    pub(super) fn described_columns(&self) -> Option<Option<&[Column]>> {
        self.columns.get().map(Option::as_deref)
    }
}

fn no_statement(name: &str) -> Failure {
    Failure::new("26000", format!("prepared statement \"{name}\" does not exist"))
}

impl Connection<'_> {
    pub(super) fn parse(&mut self, name: String, text: &[u8], mut oids: Vec<u32>) -> Result<()> {
        if name.is_empty() {
            self.statements.remove("");
        } else if self.statements.contains_key(&name) {
            return Err(Failure::new(
                "42P05",
                format!("prepared statement \"{name}\" already exists"),
            ));
        } else if self.statements.len() >= limits::STATEMENTS {
            return Err(Failure::new(
                PAST_LIMIT,
                format!("{} statements are prepared, which is the limit", limits::STATEMENTS),
            ));
        }
        let mut commands = commands::parse(text_of(text)?)?;
        let command = commands.pop();
        if !commands.is_empty() {
            return Err(Failure::new(
                SYNTAX,
                "cannot insert multiple commands into a prepared statement",
            ));
        }
        let sql = match &command {
            Some(
                Command::Sql(sql)
                | Command::Declare { query: sql, .. }
                | Command::CopyOut { query: sql, .. },
            ) => Some(sql),
            _ => None,
        };
        let used = sql.map_or(0, |sql| sql.statement.parameter_count());
        if used > usize::from(u16::MAX) {
            return Err(Failure::new(
                PAST_LIMIT,
                "a statement has more than 65535 parameters, which is the limit",
            ));
        }
        oids.resize(oids.len().max(used), 0);
        let mut inferred = Vec::new();
        if let Some(sql) = sql.filter(|_| oids[..used].iter().any(|oid| [0, UNKNOWN].contains(oid)))
        {
            self.new_monitor();
            inferred = self.with_session(sql, |session| session.parameter_types(&sql.statement))?;
        }
        let typed = |(position, oid): (usize, u32)| match oid {
            0 | UNKNOWN => {
                let kind = inferred
                    .get(position)
                    .and_then(Option::as_deref)
                    .map_or(Scalar::Text.into(), Type::of);
                Ok((kind.oid(), kind))
            }
            _ => Type::with_oid(oid).map(|kind| (oid, kind)).ok_or_else(|| {
                Failure::new(
                    "0A000",
                    format!(
                        "the type with oid {oid}, which ${} has, is not supported",
                        position + 1
                    ),
                )
            }),
        };
        let parameters = oids.into_iter().enumerate().map(typed).collect::<Result<_>>()?;
        self.statements.insert(name, Rc::new(Prepared::new(command, parameters, used)));
        self.wire.out.signal(Signal::Parsed);
        Ok(())
    }

    pub(super) fn bind(
        &mut self,
        portal: String,
        statement: &str,
        (given_formats, values): (&[bool], Vec<Option<Vec<u8>>>),
        result_formats: Vec<bool>,
    ) -> Result<()> {
        let prepared =
            self.statements.get(statement).ok_or_else(|| no_statement(statement))?.clone();
        self.check_new_portal(&portal)?;
        let (given, wanted) = (values.len(), prepared.parameters.len());
        if given != wanted {
            return Err(Failure::mismatch(format!(
                "{given} values were given for {wanted} parameters"
            )));
        }
        let values = prepared
            .parameters
            .iter()
            .zip(formats(given_formats, given)?)
            .zip(values)
            .take(prepared.used);
        let values = values.map(|(((_, kind), is_binary), value)| match value {
            // An untyped NULL fits a column of any type.
            None => Ok(new_null_array(&DataType::Null, 1)),
            _ => parameter(*kind, is_binary, value, &self.settings.zone),
        });
        let parameters = Parameters::positional(values.collect::<Result<_>>()?);
        self.portals.insert(portal, Portal::new(prepared, parameters, result_formats));
        self.wire.out.signal(Signal::Bound);
        Ok(())
    }

    pub(super) fn describe(&mut self, target: Target) -> Result<()> {
        let columns = match target {
            Target::Statement(name) => {
                let prepared =
                    self.statements.get(&name).ok_or_else(|| no_statement(&name))?.clone();
                let null =
                    |(_, kind): &(u32, Type)| parameter(*kind, false, None, &self.settings.zone);
                let nulls = prepared.parameters[..prepared.used]
                    .iter()
                    .map(null)
                    .collect::<Result<Vec<ArrayRef>>>()?;
                let columns = self.columns_of(&prepared, &Parameters::positional(nulls))?;
                self.wire
                    .out
                    .parameters(&Vec::from_iter(prepared.parameters.iter().map(|(oid, _)| *oid)));
                prepared.columns.get_or_init(|| columns).clone()
            }
            Target::Portal(name) => self.with_portal(&name, Self::describe_portal)?,
        };
        self.wire.out.columns(columns.as_deref());
        Ok(())
    }

    /// Nearly always, `Execute` comes next. Starting the portal then saves planning it twice.
    fn describe_portal(&mut self, portal: &mut Portal) -> Result<Option<Vec<Column>>> {
        if !portal.is_new() {
            return Ok(portal.columns().map(<[Column]>::to_vec));
        }
        let prepared = portal.prepared.clone();
        if let Some(Command::Sql(sql)) = &prepared.command
            && let kind @ (Kind::Read | Kind::Subscription | Kind::Report) =
                prepared.kind(&self.session, sql)?
            && (kind != Kind::Report || self.wire.next_kind()? == Message::EXECUTE)
        {
            self.start(portal, false)?;
            return self.describe_portal(portal);
        }
        let columns = match prepared.described_columns() {
            Some(columns) => columns.map(<[Column]>::to_vec),
            None => self.columns_of(&prepared, &portal.parameters)?,
        };
        columns.map(|columns| portal.formatted(columns)).transpose()
    }

    /// Returns the columns of a statement, without running it.
    fn columns_of(
        &mut self,
        prepared: &Prepared,
        parameters: &Parameters,
    ) -> Result<Option<Vec<Column>>> {
        Ok(match &prepared.command {
            Some(Command::Sql(sql))
                if !matches!(
                    prepared.kind(&self.session, sql)?,
                    Kind::Command | Kind::Change { returns_rows: false, .. }
                ) =>
            {
                self.new_monitor();
                let schema = self
                    .with_session(sql, |session| session.columns_of(&sql.statement, parameters))?;
                schema.map(|schema| Column::all_of(&schema))
            }
            Some(Command::Show(name)) => {
                Some(vec![Column::of(&Field::new(*name, DataType::Utf8, false))])
            }
            Some(Command::Fetch { cursor, is_move: false, .. }) => {
                Some(self.cursor_columns(cursor)?)
            }
            _ => None,
        })
    }

    pub(super) fn execute_portal(&mut self, name: &str, max_rows: Option<u64>) -> Result<()> {
        self.with_portal(name, |connection, portal| {
            if portal.is_new() {
                // A client that starts a `COPY` may wait for the reply before it sends anything else.
                let is_copy = matches!(
                    portal.prepared.command,
                    Some(Command::CopyIn { .. } | Command::CopyOut { .. })
                );
                let more_may_follow = !is_copy && connection.wire.next_kind()? != Message::SYNC;
                connection.start(portal, more_may_follow)?;
            }
            connection.finish(portal, max_rows)
        })
    }

    /// Calls `work` with a portal. If that fails, the portal is closed.
    fn with_portal<T>(
        &mut self,
        name: &str,
        work: impl FnOnce(&mut Self, &mut Portal) -> Result<T>,
    ) -> Result<T> {
        let (name, mut portal) = self.portals.remove_entry(name).ok_or_else(|| no_portal(name))?;
        let outcome = work(self, &mut portal)?;
        self.portals.entry(name).or_insert(portal);
        Ok(outcome)
    }

    pub(super) fn close(&mut self, target: &Target) {
        match target {
            Target::Statement(name) => drop(self.statements.remove(name)),
            Target::Portal(name) => drop(self.portals.remove(name)),
        }
        self.wire.out.signal(Signal::Closed);
    }
}
