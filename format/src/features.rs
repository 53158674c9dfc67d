//! Feature flags, which stop an older release from misreading or damaging a table or a catalog.

use std::collections::BTreeSet;

use crate::FormatError;

/// A reader must evaluate a computed column's expression for the rows outside its coverage.
pub(crate) const COMPUTED_ON_READ: &str = "computed-on-read";

/// A writer must preserve the names under which a function receives its inputs.
pub(crate) const FUNCTION_PARAMETERS: &str = "function-parameters";

/// A reader must understand the full-text options that came with version 2 of their defaults.
pub(crate) const TEXT_DEFAULTS_2: &str = "text-defaults-2";

/// A reader must take a column's analyzer or metric from the dropped index that the schema records.
pub(crate) const DROPPED_INDEXES: &str = "dropped-indexes";

/// A writer must enforce and preserve the constraints, defaults and lengths in the schema.
pub(crate) const RULES: &str = "rules";

/// A reader must understand the definition of a namespace.
pub(crate) const NAMESPACES: &str = "namespaces";

/// A reader must map the names in a definition's query to the names that its dependencies have now.
pub(crate) const RENAMED_SOURCES: &str = "renamed-sources";

/// A reader must understand the change that sets a materialized view's state.
pub(crate) const VIEW_STATE: &str = "view-state";

/// A reader must understand connections, sources and subsources.
pub(crate) const SOURCES: &str = "sources";

/// A reader must convert the cells of a layer that has a narrower type than its column.
const WIDENED_COLUMNS: &str = "widened-columns";

/// Tables commit to the database's log, and their own logs hold only copies.
const ONE_LOG: &str = "one-log";

/// The features that this release supports. The base format requires none.
const KNOWN: &[&str] = &[
    ONE_LOG,
    COMPUTED_ON_READ,
    FUNCTION_PARAMETERS,
    TEXT_DEFAULTS_2,
    DROPPED_INDEXES,
    RULES,
    NAMESPACES,
    RENAMED_SOURCES,
    WIDENED_COLUMNS,
    VIEW_STATE,
    SOURCES,
];

/// The extensions of the format that a table or a catalog uses. An older release ignores unknown
/// fields, so any addition that is unsafe to ignore is named here.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Features {
    /// Features without which a reader would return wrong answers.
    pub reader: BTreeSet<String>,
    /// Features without which a writer would damage the data.
    pub writer: BTreeSet<String>,
}

impl Features {
    /// The features of a database whose tables all commit to the database's log.
    pub fn one_log() -> Self {
        Self { reader: [ONE_LOG.to_owned()].into(), ..Self::default() }
    }

    /// The features of a table with a column that was [widened](crate::is_widening) after some of its
    /// cells were written.
    pub fn widened_columns() -> Self {
        Self { reader: [WIDENED_COLUMNS.to_owned()].into(), ..Self::default() }
    }

    /// Whether this set includes [`one_log`](Self::one_log).
    pub fn has_one_log(&self) -> bool {
        self.reader.contains(ONE_LOG)
    }

    /// Fails if this release lacks a feature that readers need.
    pub(crate) fn check_reader(&self) -> Result<(), FormatError> {
        check(&self.reader, "reading")
    }

    /// Fails if this release lacks a feature that writers need.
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
