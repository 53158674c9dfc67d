//! What a release must understand to read or write a table.

use std::collections::BTreeSet;

use crate::FormatError;

/// A reader must compute an expression's column in the rows that the column does not cover.
pub(crate) const COMPUTED_ON_READ: &str = "computed-on-read";

/// A writer must keep the names under which a function is given its inputs.
pub(crate) const FUNCTION_PARAMETERS: &str = "function-parameters";

/// A reader must know the fts options that came with the second set of defaults.
pub(crate) const TEXT_DEFAULTS_2: &str = "text-defaults-2";

/// A reader must take a column's analyzer or metric from the dropped index that the schema keeps.
pub(crate) const DROPPED_INDEXES: &str = "dropped-indexes";

/// Tables commit to the database's log, and their own logs hold only copies.
const ONE_LOG: &str = "one-log";

/// The features that this release understands. The base format needs none.
const KNOWN: &[&str] =
    &[ONE_LOG, COMPUTED_ON_READ, FUNCTION_PARAMETERS, TEXT_DEFAULTS_2, DROPPED_INDEXES];

/// Names of additions to the format. An old release ignores fields that it does not know, so
/// whatever it must not ignore is announced here.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Features {
    /// Without these, a reader would give wrong answers.
    pub reader: BTreeSet<String>,
    /// Without these, a writer would do damage.
    pub writer: BTreeSet<String>,
}

impl Features {
    /// What a reader must understand of a database whose tables commit to its log.
    pub fn one_log() -> Self {
        Self { reader: [ONE_LOG.to_owned()].into(), ..Self::default() }
    }

    /// Whether they include [`one_log`](Self::one_log).
    pub fn has_one_log(&self) -> bool {
        self.reader.contains(ONE_LOG)
    }

    /// Fails if this release must not read.
    pub(crate) fn check_reader(&self) -> Result<(), FormatError> {
        check(&self.reader, "reading")
    }

    /// Fails if this release must not write.
    pub fn check_writer(&self) -> Result<(), FormatError> {
        check(&self.writer, "writing")
    }

    pub(crate) fn require(&mut self, more: &Self) -> Result<(), FormatError> {
        self.reader.extend(more.reader.iter().cloned());
        self.writer.extend(more.writer.iter().cloned());
        self.check_reader()
    }
}

fn check(needed: &BTreeSet<String>, activity: &str) -> Result<(), FormatError> {
    match needed.iter().find(|feature| !KNOWN.contains(&feature.as_str())) {
        Some(feature) => {
            Err(FormatError::TooNew(format!("{activity} with the feature '{feature}'")))
        }
        None => Ok(()),
    }
}
