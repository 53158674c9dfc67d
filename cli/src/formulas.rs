//! The flag `--escape-formulas` of the commands that write CSV.

use clap::Args;
use fragmenta::{Error, Result, Warning};

use crate::terminal::warn;

#[derive(Args)]
pub(crate) struct Formulas {
    /// In CSV and TSV, put an apostrophe before text that a spreadsheet would run as a formula [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    escape_formulas: Option<bool>,
}

impl Formulas {
    pub(crate) fn are_escaped(&self) -> bool {
        self.escape_formulas.unwrap_or(true)
    }

    /// Fails if the flag was turned on. Call this when the output is not CSV; `needs` names what the flag requires.
    pub(crate) fn refuse(&self, needs: &str) -> Result<()> {
        match self.escape_formulas {
            Some(true) => Err(Error::invalid(format!("--escape-formulas needs {needs}"))),
            _ => Ok(()),
        }
    }

    /// Tells the user how many values were escaped, if any were.
    pub(crate) fn report(cells: u64) {
        if cells > 0 {
            warn(format_args!("{} (--escape-formulas=false)", Warning::EscapedFormulas { cells }));
        }
    }
}
