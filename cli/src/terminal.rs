//! Progress bars, messages and Ctrl-C.

use std::fmt::Display;
use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use arrow::temporal_conversions::timestamp_us_to_datetime;
use fragmenta::{Error, Monitor, Progress, Timestamp};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use crate::error::{Failure, Result};

/// The delay before a progress bar appears, so that quick commands do not flicker.
const BAR_DELAY: Duration = Duration::from_millis(200);

/// Writes a line to standard error. A failure is ignored, because there is nowhere left to report it.
pub(crate) fn eprint_line(message: impl Display) {
    let _ = writeln!(std::io::stderr(), "{}", escape_controls(&message.to_string()));
}

/// Prints `failure` to standard error, unless it is a broken pipe.
pub(crate) fn report(failure: &Failure) {
    if !failure.is_broken_pipe() {
        eprint_line(format_args!("error: {failure}"));
    }
}

/// Writes a human-readable line to standard output.
pub(crate) fn print_line(message: impl Display) -> Result<()> {
    writeln!(std::io::stdout(), "{}", escape_controls(&message.to_string()))
        .map_err(Failure::io("standard output"))
}

/// Escapes the control characters in `text`, except line breaks and tabs, so that data cannot control the terminal.
pub(crate) fn escape_controls(text: &str) -> String {
    text.chars().fold(String::with_capacity(text.len()), |mut shown, c| {
        match c.is_control() && !matches!(c, '\n' | '\t') {
            true => shown += &format!("\\u{:04x}", u32::from(c)),
            false => shown.push(c),
        }
        shown
    })
}

/// Writes a warning to standard error.
pub(crate) fn warn(message: impl Display) {
    eprint_line(format_args!("warning: {message}"));
}

/// Formats a number with its noun: `1 row`, `2 rows`.
pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Tracks the current operation, so that a signal can cancel it.
pub(crate) struct Terminal(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    monitor: Monitor,
    /// Whether the process has nothing to undo, so that a signal can end it at once.
    is_idle: bool,
}

impl Terminal {
    /// Installs the signal handler. The first Ctrl-C, SIGTERM or SIGHUP cancels the current operation.
    /// A second one ends the process, which is safe because commits are atomic.
    pub(crate) fn new() -> Self {
        let terminal = Self(Arc::default());
        let handler = Self(terminal.0.clone());
        // If the handler cannot be installed, the first signal ends the process.
        let _ = ctrlc::set_handler(move || match &*handler.state() {
            State { is_idle: true, .. } => {
                report(&Error::Cancelled.into());
                std::process::exit(1)
            }
            State { monitor, .. } if monitor.check().is_ok() => monitor.cancel(),
            _ => std::process::exit(1),
        });
        terminal
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Lets a signal end the process until the next operation begins. Returns whether the last one was cancelled.
    pub(crate) fn idle(&self) -> bool {
        let mut state = self.state();
        state.is_idle = true;
        state.monitor.check().is_err()
    }

    /// Starts an operation. It reuses the previous operation's monitor, unless that was cancelled.
    pub(crate) fn begin(&self) -> Work {
        let bar = ProgressBar::hidden().with_finish(ProgressFinish::AndClear);
        let mut state = self.state();
        if state.monitor.check().is_err() {
            state.monitor = Monitor::new();
        }
        state.is_idle = false;
        Work { monitor: state.monitor.clone(), bar }
    }
}

/// One operation: the monitor that cancels it, and its progress bar, which is drawn only on a terminal.
#[derive(Clone)]
pub(crate) struct Work {
    pub(crate) monitor: Monitor,
    bar: ProgressBar,
}

impl Work {
    /// Returns a monitor that draws the engine's progress reports on this operation's bar.
    pub(crate) fn showing_progress(&self) -> Monitor {
        let work = self.clone();
        self.monitor.clone().on_progress(move |Progress { activity, rows, total_rows, .. }| {
            work.show(activity, rows, total_rows)
        })
    }

    /// Shows `done` out of `total`, in any unit. With no total, `done` counts rows.
    pub(crate) fn show(&self, activity: &'static str, done: u64, total: Option<u64>) {
        if self.bar.elapsed() < BAR_DELAY {
            return;
        }
        if self.bar.message() != activity {
            let template = if total.is_some() {
                "{msg} {wide_bar} {percent}% {elapsed}"
            } else {
                "{msg} {human_pos} rows {elapsed}"
            };
            self.bar.set_style(
                ProgressStyle::with_template(template)
                    .unwrap_or_else(|_| ProgressStyle::default_bar()),
            );
            self.bar.set_message(activity);
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.set_length(total.unwrap_or(0));
        self.bar.set_position(done);
    }

    /// Clears the progress bar.
    pub(crate) fn end(&self) {
        self.bar.finish_and_clear();
    }
}

/// Formats a time as RFC 3339, in UTC.
pub(crate) fn instant(time: Timestamp) -> impl Display {
    timestamp_us_to_datetime(time.get()).unwrap_or_default().format("%Y-%m-%dT%H:%M:%S%.6fZ")
}
