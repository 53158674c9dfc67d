//! Sorts statements by what they return, and by the role that they need.

use std::ops::ControlFlow;

use datafusion::sql::parser::{ResetStatement, Statement as DataFusionStatement};
use datafusion::sql::sqlparser::ast::{ObjectName, Select, Set, Statement, Visitor};
use fragmenta_format::Properties;
use fragmenta_semantics::walk::walk;

use super::{
    APPROXIMATE_ORDER, CLUSTER, ColumnCommand, Command, Control, Explained, IndexCommand,
    NamespaceCommand, Parsed, SettingCommand, SourceCommand, TableCommand, VIEW_FRESHNESS,
    ViewCommand,
};

/// The settings of DataFusion that any role may change, by the start of their names. None of them is a limit or a path.
const HARMLESS_SETTINGS: [&str; 5] = [
    "timezone",
    "datafusion.execution.enable_ansi_mode",
    "datafusion.explain.",
    "datafusion.optimizer.enable_",
    "datafusion.optimizer.join_reordering",
];

/// What a session may do. Each role may do all that the ones before it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// Queries and subscribes.
    Reader,
    /// Also changes rows and definitions.
    Writer,
    /// Also reads and writes files, connects to other servers, and changes limits.
    Admin,
}

impl Role {
    /// Returns the role's name, in lower case.
    pub fn name(self) -> &'static str {
        ["reader", "writer", "admin"][self as usize]
    }

    /// Returns the role with this name.
    pub fn named(name: &str) -> Option<Self> {
        [Self::Reader, Self::Writer, Self::Admin].into_iter().find(|role| role.name() == name)
    }
}

/// The kind of result that a statement has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The rows of a statement that changes nothing.
    Read,
    /// The endless rows of `SUBSCRIBE`. While nothing changes, the batches are empty.
    Subscription,
    /// The number of rows that an `INSERT`, `UPDATE`, `DELETE` or `MERGE` has changed. With `RETURNING`, the rows themselves.
    Change {
        /// The statement's first word.
        verb: &'static str,
        /// Whether it has `RETURNING`.
        returns_rows: bool,
    },
    /// Rows that describe the work that was done, as `CALL` and `OPTIMIZE` return.
    Report,
    /// No result that a PostgreSQL client would expect, as for `CREATE INDEX` or `SET`.
    Command,
}

impl Parsed {
    /// Returns the kind of result. For `EXECUTE` or an unbound statement, ask the statement that it becomes.
    pub(crate) fn kind(&self) -> Kind {
        let change = |verb, returns_rows| Kind::Change { verb, returns_rows };
        match self {
            Self::WithValues(parsed, _) => parsed.kind(),
            Self::Control(Control::Subscribe(_)) => Kind::Subscription,
            Self::Control(Control::Execute(_)) | Self::Unbound(_) => Kind::Command,
            Self::Setting(_, SettingCommand::Show) => Kind::Read,
            other if other.is_setting() => Kind::Command,
            other if other.needed_role() == Role::Reader => Kind::Read,
            Self::Ours(Command::Source(source))
                if matches!(**source, SourceCommand::ShowConnections) =>
            {
                Kind::Read
            }
            Self::DataFusion(statement) => match &**statement {
                DataFusionStatement::Statement(inner) => match &**inner {
                    Statement::Insert(insert) => change("INSERT", insert.returning.is_some()),
                    Statement::Update(update) => change("UPDATE", update.returning.is_some()),
                    Statement::Delete(delete) => change("DELETE", delete.returning.is_some()),
                    Statement::Merge(merge) => change("MERGE", merge.output.is_some()),
                    _ => Kind::Command,
                },
                DataFusionStatement::CopyTo(_) => change("COPY", false),
                _ => Kind::Report,
            },
            Self::Ours(command) if is_report(command) => Kind::Report,
            _ => Kind::Command,
        }
    }

    /// Returns the lowest role that may run the statement. Whatever is not listed here needs an admin.
    pub(crate) fn needed_role(&self) -> Role {
        match self {
            Self::WithValues(parsed, _) => parsed.needed_role(),
            Self::Ours(command) => role_for_command(command),
            Self::DataFusion(statement) => role_for_statement(statement),
            Self::Setting(_, SettingCommand::Show) => Role::Reader,
            Self::Setting(name, _) => match name.as_str() {
                APPROXIMATE_ORDER | CLUSTER | VIEW_FRESHNESS => Role::Reader,
                name if Properties::is_for_reads(name) => Role::Reader,
                name if Properties::is_reserved(name) && name != Properties::EXTERNAL_PATH => {
                    Role::Writer
                }
                _ => Role::Admin,
            },
            Self::Control(control) => match control {
                Control::Namespace(
                    NamespaceCommand::Create { .. } | NamespaceCommand::Drop { .. },
                ) => Role::Writer,
                // The statement that `EXECUTE` runs is checked when it runs.
                Control::Namespace(NamespaceCommand::Use(_) | NamespaceCommand::Show)
                | Control::Transaction(_)
                | Control::Prepare(..)
                | Control::Execute(_)
                | Control::Deallocate(_)
                | Control::Subscribe(_) => Role::Reader,
            },
            Self::Unbound(_) => Role::Admin,
        }
    }
}

/// Whether `command` returns rows about its work. One that PostgreSQL has too does not, since its clients expect none.
fn is_report(command: &Command) -> bool {
    match command {
        Command::Call { .. }
        | Command::Table(_, TableCommand::Optimize(_))
        | Command::Index(_, IndexCommand::Refresh { .. } | IndexCommand::Optimize { .. }) => true,
        Command::Table(_, TableCommand::Vacuum(options)) => !options.is_empty(),
        Command::Column(_, _, command) => matches!(**command, ColumnCommand::Refresh { .. }),
        Command::View(view) => matches!(**view, ViewCommand::Explain(_)),
        _ => false,
    }
}

fn role_for_command(command: &Command) -> Role {
    match command {
        Command::ShowTables { .. }
        | Command::ShowCreate(_)
        | Command::Index(_, IndexCommand::Show)
        | Command::Table(_, TableCommand::ShowProperties) => Role::Reader,
        Command::View(view) => match **view {
            ViewCommand::Show(_) | ViewCommand::Explain(Explained::Refresh(_)) => Role::Reader,
            _ => Role::Writer,
        },
        Command::Source(source) => match **source {
            SourceCommand::Show | SourceCommand::ShowSubsources(_) => Role::Reader,
            _ => Role::Admin,
        },
        Command::Table(_, TableCommand::SetProperties(properties))
            if properties.iter().any(|(name, _)| names_a_path(name)) =>
        {
            Role::Admin
        }
        Command::Alter { actions, .. } | Command::Several(actions) => {
            actions.iter().map(role_for_command).fold(Role::Writer, Role::max)
        }
        Command::Index(..)
        | Command::Table(..)
        | Command::Column(..)
        | Command::AddColumns { .. }
        | Command::AddField { .. }
        | Command::AddConstraint(..)
        | Command::DropPartitions { .. }
        | Command::Rename { .. }
        | Command::Truncate { .. }
        | Command::FillColumns { .. }
        | Command::Call { .. }
        | Command::DropAnyIndex { .. } => Role::Writer,
    }
}

fn role_for_statement(statement: &DataFusionStatement) -> Role {
    let inner = match statement {
        DataFusionStatement::Explain(explain) => return role_for_statement(&explain.statement),
        DataFusionStatement::Reset(ResetStatement::Variable(name)) => {
            return role_for_setting(name);
        }
        DataFusionStatement::Statement(inner) => &**inner,
        _ => return Role::Admin,
    };
    match inner {
        Statement::Query(query) if walk(query, &mut FindWrites).is_continue() => Role::Reader,
        Statement::ShowVariable { .. }
        | Statement::ShowColumns { .. }
        | Statement::ShowFunctions { .. }
        | Statement::ExplainTable { .. } => Role::Reader,
        Statement::Set(Set::SingleAssignment { variable, .. }) => role_for_setting(variable),
        Statement::CreateTable(table) if names_a_path(&table.table_options.to_string()) => {
            Role::Admin
        }
        Statement::Query(_)
        | Statement::Insert(_)
        | Statement::Update(_)
        | Statement::Delete(_)
        | Statement::Merge(_)
        | Statement::CreateTable(_) => Role::Writer,
        _ => Role::Admin,
    }
}

fn role_for_setting(name: &ObjectName) -> Role {
    let name = name.to_string().to_lowercase();
    if HARMLESS_SETTINGS.iter().any(|start| name.starts_with(start)) {
        Role::Reader
    } else {
        Role::Admin
    }
}

fn names_a_path(properties: &str) -> bool {
    properties.to_lowercase().contains(Properties::EXTERNAL_PATH)
}

/// Stops at a statement inside a query, or at `SELECT INTO`.
struct FindWrites;

impl Visitor for FindWrites {
    type Break = ();

    fn pre_visit_statement(&mut self, _: &Statement) -> ControlFlow<()> {
        ControlFlow::Break(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<()> {
        if select.into.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}
