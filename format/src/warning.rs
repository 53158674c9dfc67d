//! What is worth telling of work that did not fail.

use std::fmt;

use fragmenta_coverage::FragmentId;

use crate::{Error, Result};

/// Something that a commit or a read left out.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Warning {
    /// Fragments left the table while an index was being built from them.
    RetiredFragments {
        /// The index.
        index: String,
        /// The fragments.
        fragments: Vec<FragmentId>,
    },
    /// A read in the `fast` search mode did not look at some rows.
    SkippedRows {
        /// The indexes that do not cover them.
        indexes: Vec<String>,
        /// Their number.
        rows: u64,
    },
    /// A read met cells of a computed column that do not follow from their inputs, and went by their stored values.
    StaleCells {
        /// The column.
        column: String,
        /// Their number.
        cells: u64,
    },
    /// Text in a CSV file got an apostrophe, so that a spreadsheet does not run it as a formula.
    EscapedFormulas {
        /// The number of values and column names that got one.
        cells: u64,
    },
}

impl Warning {
    /// Fails if a change whose reads have these warnings would act on stale cells.
    pub fn refuse_stale(warnings: &[Self]) -> Result<()> {
        warnings.iter().try_for_each(|warning| match warning {
            Self::StaleCells { column, cells } => Err(Error::invalid(format!(
                "the change would act on {} of the computed column '{column}'; refresh the column first",
                counted(*cells, "stale cell")
            ))),
            _ => Ok(()),
        })
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::RetiredFragments { index, fragments } => {
                let names: Vec<String> =
                    fragments.iter().map(|id| format!("fragment {id}")).collect();
                write!(
                    f,
                    "index '{index}' leaves out what was retired during its build: {}",
                    names.join(", ")
                )
            }
            Self::SkippedRows { indexes, rows } => write!(
                f,
                "search mode 'fast' skipped {} not covered by index '{}'",
                counted(*rows, "row"),
                indexes.join("' or '")
            ),
            Self::StaleCells { column, cells } => write!(
                f,
                "the read met {} of the computed column '{column}'; refresh the column to get current values",
                counted(*cells, "stale cell")
            ),
            Self::EscapedFormulas { cells } => write!(
                f,
                "put an apostrophe before {} that a spreadsheet would run as a formula; import removes it again",
                counted(*cells, "value")
            ),
        }
    }
}

/// `1 row`, `2 rows`.
pub fn counted(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}
