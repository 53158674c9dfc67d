//! The steps of a simulation, which are printed if it fails.

use std::fmt::Debug;

/// The steps so far. They are printed if the trace is dropped during a panic.
pub(super) struct Trace {
    /// The seed and length of the history, which reproduce the run.
    history: String,
    steps: Vec<String>,
}

impl Trace {
    pub(super) fn new(history: impl Debug) -> Self {
        Self { history: format!("{history:?}"), steps: Vec::new() }
    }

    pub(super) fn push(&mut self, step: String) {
        self.steps.push(step);
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{} went wrong after these steps:\n{}", self.history, self.steps.join("\n"));
        }
    }
}
