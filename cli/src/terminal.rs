//! Progress bars, messages and Ctrl-C.

use std::fmt::Display;
use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use fragmenta::{Error, Monitor, Progress};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use crate::error::{Failure, Result};

/// Work that ends sooner than this shows no bar.
const QUIET: Duration = Duration::from_millis(200);

/// Writes a line to standard error. If that is closed, there is nobody to tell.
pub(crate) fn tell(message: impl Display) {
    let _ = writeln!(std::io::stderr(), "{}", harmless(&message.to_string()));
}

/// Writes a line for people to standard output.
pub(crate) fn say(message: impl Display) -> Result<()> {
    writeln!(std::io::stdout(), "{}", harmless(&message.to_string()))
        .map_err(Failure::io("standard output"))
}

/// `text` with escapes for the control characters that a terminal would obey, but for line breaks and tabs.
pub(crate) fn harmless(text: &str) -> String {
    text.chars().fold(String::with_capacity(text.len()), |mut shown, c| {
        match c.is_control() && !matches!(c, '\n' | '\t') {
            true => shown += &format!("\\u{:04x}", u32::from(c)),
            false => shown.push(c),
        }
        shown
    })
}

/// `1 row`, `2 rows`.
pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Knows the work in hand, so that Ctrl-C can cancel it.
pub(crate) struct Terminal(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    monitor: Monitor,
    /// Whether the process has nothing to undo, so that a signal can end it at once.
    is_idle: bool,
}

impl Terminal {
    /// The first Ctrl-C, SIGTERM or SIGHUP cancels the work, and a second ends the process, which no table minds.
    pub(crate) fn new() -> Self {
        let terminal = Self(Arc::default());
        let handler = Self(terminal.0.clone());
        // Without a handler, the first one ends the process.
        let _ = ctrlc::set_handler(move || match &*handler.state() {
            State { is_idle: true, .. } => {
                Failure::from(Error::Cancelled).report();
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

    /// Lets a signal end the process until the next work begins. Returns whether one has cancelled the last work.
    pub(crate) fn idle(&self) -> bool {
        let mut state = self.state();
        state.is_idle = true;
        state.monitor.check().is_err()
    }

    /// Starts a piece of work. It keeps the monitor of the work before it, unless that was cancelled.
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

/// One piece of work: its switch, and its bar, which shows only on a terminal.
#[derive(Clone)]
pub(crate) struct Work {
    pub(crate) monitor: Monitor,
    bar: ProgressBar,
}

impl Work {
    /// A monitor that shows the engine's own reports.
    pub(crate) fn showing_progress(&self) -> Monitor {
        let work = self.clone();
        self.monitor.clone().on_progress(move |Progress { activity, rows, total_rows, .. }| {
            work.show(activity, rows, total_rows)
        })
    }

    /// Shows `done` out of `total`, in any unit. With no total, `done` counts rows.
    pub(crate) fn show(&self, activity: &'static str, done: u64, total: Option<u64>) {
        if self.bar.elapsed() < QUIET {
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

    /// Takes the bar off the screen.
    pub(crate) fn end(&self) {
        self.bar.finish_and_clear();
    }
}
