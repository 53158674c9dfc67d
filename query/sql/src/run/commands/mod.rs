//! Dispatches our own statements to the code that runs them.

mod alter;
mod clear;

use fragmenta::Result;

use super::{Runner, maintenance, tables};
use crate::output::Output;
use crate::syntax::{Command, ViewCommand};

impl Runner {
    pub(crate) async fn run_ours(&self, command: Command) -> Result<Output> {
        match &command {
            Command::View(view) if matches!(**view, ViewCommand::Create(_)) => {
                self.retrying_conflicts(|| self.run_command(command.clone())).await
            }
            _ => self.run_command(command).await,
        }
    }

    async fn run_command(&self, command: Command) -> Result<Output> {
        self.on_blocking_thread(move |runner| runner.dispatch(command)).await
    }

    /// Runs `command`. It blocks.
    fn dispatch(&self, command: Command) -> Result<Output> {
        let database = &self.database;
        let names = self.names();
        match command {
            Command::ShowTables { namespace } => tables::show(database, namespace.as_deref()),
            Command::ShowCreate(name) => self.show_create(&names.resolve(&name)),
            Command::Index(table, command) => self.index(&names.resolve(&table), command),
            Command::DropAnyIndex { name, if_exists, cascade } => {
                self.drop_anywhere(name, if_exists, cascade)
            }
            Command::View(command) => self.views(*command),
            Command::Source(command) => self.sources(*command),
            Command::Call { procedure, arguments } => self.call(&procedure, &arguments),
            Command::Table(table, command) => {
                maintenance::run(&database.table(names.resolve(&table))?, command, &self.context)
            }
            Command::Column(table, column, command) => {
                self.alter_column(&names.resolve(&table), &column, *command)
            }
            Command::AddColumns { table, if_not_exists, columns } => {
                self.add_columns(&names.resolve(&table), if_not_exists, columns)
            }
            Command::AddField { table, if_not_exists, parents, field } => {
                self.add_field(&names.resolve(&table), if_not_exists, &parents, *field)
            }
            Command::AddConstraint(table, constraint) => {
                self.add_constraint(&names.resolve(&table), *constraint)
            }
            Command::FillColumns { table, are_new, columns, source } => {
                self.fill_columns(&names.resolve(&table), are_new, &columns, &source)
            }
            Command::DropPartitions { table, if_exists, partitions } => {
                self.drop_partitions(&names.resolve(&table), if_exists, &partitions)
            }
            Command::Alter { table, if_exists, actions } => {
                self.alter_table(&names.resolve(&table), if_exists, &actions)
            }
            Command::Several(commands) => {
                database.atomically("drop", |database| self.dispatch_all(database, &commands))
            }
            Command::Rename { kind, from, to, if_exists } => {
                self.rename(kind, &names.resolve(&from), &to, if_exists)
            }
            Command::Truncate { tables, restarts } => self
                .truncate(&Vec::from_iter(tables.iter().map(|name| names.resolve(name))), restarts),
        }
    }
}
