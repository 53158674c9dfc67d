//! Runs one SQL statement at a time and prints its result. Scripts and the interactive shell both use it.

use arrow::array::RecordBatch;
use fragmenta::Error;
use fragmenta_sql::{BlockingSession, Statement};

use crate::error::Result;
use crate::printer::{Format, Printer};
use crate::terminal::{Terminal, warn};

/// A session, and the format in which to print its results.
pub(crate) struct Client<'a> {
    pub(crate) session: BlockingSession,
    pub(crate) format: Format,
    pub(crate) escapes_formulas: bool,
    pub(crate) shows_time: bool,
    /// Whether a signal arrived too late to stop the last statement. It then stops the next one.
    pub(crate) is_cancelled: bool,
    /// Whether a signal between statements leaves the process running.
    pub(crate) is_interactive: bool,
    pub(crate) terminal: &'a Terminal,
}

impl Client<'_> {
    /// Runs `statement` and prints its result. Returns the number of rows, or `None` if the result has no columns.
    ///
    /// Any error fails the open transaction, including a syntax error or a failure to print.
    pub(crate) fn execute(
        &mut self,
        statement: fragmenta::Result<Statement>,
    ) -> Result<Option<usize>> {
        let statement = if self.is_cancelled { Err(Error::Cancelled) } else { statement };
        let outcome = statement.map_err(Into::into).and_then(|statement| self.run(statement));
        let rows = outcome.inspect_err(|_| self.session.fail_transaction())?;
        // Reading and parsing do not check a monitor, so let a signal end a script while they run.
        self.is_cancelled = !self.is_interactive && self.terminal.idle();
        Ok(rows)
    }

    /// Returns the rows of `query` without printing them.
    pub(crate) fn query(&mut self, query: &str) -> Result<Vec<RecordBatch>> {
        self.session.set_monitor(self.terminal.begin().monitor);
        Ok(self.session.sql(query)?)
    }

    /// Rolls back a transaction that is still open, with a warning.
    pub(crate) fn close(mut self) -> Result<()> {
        if self.session.is_in_transaction() {
            warn("the transaction was not committed, so it was rolled back");
        }
        Ok(self.session.rollback()?)
    }

    fn run(&mut self, statement: Statement) -> Result<Option<usize>> {
        let work = self.terminal.begin();
        self.session.set_monitor(work.showing_progress());
        // The session waits for a write to end even after a signal, so the write's true outcome is reported.
        let output = self.session.execute(statement);
        work.end();
        let output = output?;
        output.warnings().iter().for_each(warn);
        let Some(schema) = output.schema() else { return Ok(None) };
        let mut printer = Printer::new(self.format, self.escapes_formulas, schema);
        for batch in output {
            printer.push(&batch?)?;
        }
        printer.finish().map(Some)
    }
}
