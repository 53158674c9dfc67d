//! Warnings about operations that succeeded.

use std::fmt;

use fragmenta_coverage::FragmentId;

use crate::{Error, Result};

/// Something that the user should know about a successful commit, read or export.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Warning {
    /// Fragments were removed from the table during an index build, so the index omits them.
    RetiredFragments {
        /// The index.
        index: String,
        /// The fragments.
        fragments: Vec<FragmentId>,
    },
    /// A read in the `fast` search mode skipped rows that its indexes do not cover.
    SkippedRows {
        /// The indexes that do not cover the rows.
        indexes: Vec<String>,
        /// The number of skipped rows.
        rows: u64,
    },
    /// A read used stale cells of a computed column as they are stored.
    StaleCells {
        /// The column.
        column: String,
        /// The number of stale cells.
        cells: u64,
    },
    /// Text in a CSV file was prefixed with an apostrophe, so that a spreadsheet does not run it as
    /// a formula.
    EscapedFormulas {
        /// The number of values and column names that were prefixed.
        cells: u64,
    },
    /// A refresh skipped the rows on which a column's function failed.
    FailedRows {
        /// The number of rows.
        rows: u64,
        /// The error for the first of them.
        first: String,
    },
    /// A file that a query read has a likely mistake. The value describes it.
    OddFile(String),
    /// A subsource lacks generated columns, because PostgreSQL does not publish them.
    UnpublishedColumns {
        /// The subsource.
        table: String,
        /// The columns.
        columns: Vec<String>,
    },
    /// `BEGIN` was ignored, because a transaction is open.
    AlreadyInTransaction,
    /// `COMMIT` or `ROLLBACK` was ignored, because no transaction is open.
    NoTransaction,
    /// A cluster's size is not an amount of memory, so it limits nothing.
    ClusterSizeIgnored {
        /// The cluster.
        cluster: String,
        /// The size as written.
        size: String,
    },
}

impl Warning {
    /// Fails if `warnings`, which come from the reads of a write, report stale cells.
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
                "the read used {} of the computed column '{column}'; refresh the column to get current values",
                counted(*cells, "stale cell")
            ),
            Self::EscapedFormulas { cells } => write!(
                f,
                "put an apostrophe before {} that a spreadsheet would run as a formula; import removes it again",
                counted(*cells, "value")
            ),
            Self::FailedRows { rows, first } => write!(
                f,
                "the refresh skipped {} that the function failed on. First, {first}",
                counted(*rows, "row")
            ),
            Self::OddFile(problem) => f.write_str(problem),
            Self::UnpublishedColumns { table, columns } => write!(
                f,
                "subsource '{table}' lacks the generated columns that PostgreSQL does not publish: {}",
                columns.join(", ")
            ),
            Self::AlreadyInTransaction => f.write_str("there is already a transaction in progress"),
            Self::NoTransaction => f.write_str("there is no transaction in progress"),
            Self::ClusterSizeIgnored { cluster, size } => write!(
                f,
                "the size '{size}' is not an amount of memory such as '2GB', so cluster '{cluster}' has no limit of its own"
            ),
        }
    }
}

/// Formats a number with its noun, as in `1 row` or `2 rows`.
pub fn counted(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}
