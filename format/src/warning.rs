//! What is worth telling of work that did not fail.

use std::fmt;

use fragmenta_coverage::FragmentId;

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
