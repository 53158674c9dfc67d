//! Runs one SQL statement at a time and prints its result. Scripts and the interactive shell both use it.

use fragmenta::Monitor;
use fragmenta_io::TextStyle;
use fragmenta_sql::{Output, Session, Statement};
use tokio::runtime::Runtime;

use crate::error::Result;
use crate::printer::Printer;
use crate::terminal::{Terminal, Work, eprint_line};

/// A session, and the format in which to print its results.
pub(crate) struct Client<'a> {
    pub(crate) session: Session,
    pub(crate) runtime: Runtime,
    /// The text format of results, or `None` to draw them as tables.
    pub(crate) style: Option<TextStyle>,
    pub(crate) terminal: &'a Terminal,
}

impl Client<'_> {
    /// Runs `statement` and prints its result. Returns the number of rows, or `None` if the result has no columns.
    pub(crate) fn execute(&mut self, statement: Statement) -> Result<Option<usize>> {
        let work = self.terminal.begin();
        self.session.set_monitor(work.showing_progress());
        // Wait for a write to end even after a signal, so that its true outcome is reported.
        let output = self.runtime.block_on(self.session.execute(statement));
        work.end();
        let output = output?;
        output
            .warnings()
            .iter()
            .for_each(|warning| eprint_line(format_args!("warning: {warning}")));
        self.runtime.block_on(print(output, self.style.clone(), &work))
    }
}

async fn print(mut output: Output, style: Option<TextStyle>, work: &Work) -> Result<Option<usize>> {
    let Some(schema) = output.schema() else { return Ok(None) };
    let mut printer = Printer::new(style, schema);
    loop {
        let Ok(next) = tokio::time::timeout(Monitor::CHECK_INTERVAL, output.next()).await else {
            work.monitor.check()?;
            continue;
        };
        let Some(batch) = next? else { break };
        if printer.rows() > 0 {
            work.monitor.check()?;
        }
        printer.push(&batch)?;
    }
    printer.end()?;
    Ok(Some(printer.rows()))
}
