//! Dispatches our own statements to the code that runs them.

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
        self.on_blocking_thread(move |runner| {
            let database = &runner.database;
            let names = runner.names();
            match command {
                Command::ShowTables { namespace } => tables::show(database, namespace.as_deref()),
                Command::ShowCreate(name) => runner.show_create(&names.resolve(&name)),
                Command::Index(table, command) => runner.index(&names.resolve(&table), command),
                Command::DropAnyIndex { name, if_exists, cascade } => {
                    runner.drop_anywhere(name, if_exists, cascade)
                }
                Command::View(command) => runner.views(*command),
                Command::Call { procedure, arguments } => runner.call(&procedure, &arguments),
                Command::Table(table, command) => {
                    maintenance::run(&database.table(names.resolve(&table))?, command)
                }
                Command::Column(table, column, command) => {
                    runner.computed(&names.resolve(&table), &column, *command)
                }
                Command::AddColumns { table, if_not_exists, columns } => {
                    runner.add_columns(&names.resolve(&table), if_not_exists, columns)
                }
                Command::FillColumns { table, are_new, columns, source } => {
                    runner.fill_columns(&names.resolve(&table), are_new, &columns, &source)
                }
            }
        })
        .await
    }
}
