//! Turns the panics of the `parquet` crate, which some damaged files cause, into errors.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use fragmenta::{Error, Result};

thread_local!(static IS_CATCHING: Cell<bool> = const { Cell::new(false) });

/// Stops the panics that [`import`](crate::import()) turns into errors from also being printed.
///
/// This wraps the panic hook of the whole process, so it is for a program to call, and not for a library. All other
/// panics still reach the previous hook.
pub fn silence_caught_panics() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_CATCHING.get() {
                previous(panic);
            }
        }));
    });
}

/// Runs `decode`, and reports a panic as a damaged file.
pub(super) fn catch_panic<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    IS_CATCHING.set(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(decode));
    IS_CATCHING.set(false);
    outcome.map_err(|_| Error::invalid("it is damaged"))?
}
