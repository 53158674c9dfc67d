//! What an import tells its caller: progress while it runs, and the outcome at the end.

use std::fmt;

use arrow::datatypes::{Fields, SchemaRef};
use fragmenta::Version;

/// The outcome of a successful import.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Imported {
    /// The schema of the table, if the import created it.
    pub created: Option<SchemaRef>,
    /// The columns that the import added to an existing table.
    pub columns_added: Fields,
    /// The table's version after the import.
    pub version: Version,
    /// The number of new rows.
    pub rows_inserted: u64,
    /// The number of existing rows that an upsert updated.
    pub rows_updated: u64,
    /// The number of new fragments.
    pub fragments_added: u64,
    /// The notes and warnings about the files, in the order of the files. Show them to the user.
    pub remarks: Vec<Remark>,
}

/// A message about one file of an import. It names the file, and the option that overrides the guess.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remark {
    /// Something that the importer guessed, such as the delimiter.
    Note(String),
    /// Something that looks like a mistake in the file, such as one word in a column of numbers.
    Warning(String),
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Note(message) => write!(f, "note: {message}"),
            Self::Warning(message) => write!(f, "warning: {message}"),
        }
    }
}

/// The progress of one pass over one file.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ImportProgress {
    /// The purpose of the pass, such as `checking types` or `importing`.
    pub activity: &'static str,
    /// The amount read so far: rows while decoding Parquet, and otherwise bytes of the file.
    pub done: u64,
    /// The size of the file, in the same unit as `done`.
    pub total: u64,
}
