//! What a release must understand to read or write a table.

use std::collections::BTreeSet;

use crate::{Change, FormatError, Generator};

/// A reader must compute an expression's column in the rows that the column does not cover.
const COMPUTED_ON_READ: &str = "computed-on-read";

/// A writer must keep the names under which a function is given its inputs.
const FUNCTION_PARAMETERS: &str = "function-parameters";

/// A reader must know the fts options that came with the second set of defaults.
const TEXT_DEFAULTS_2: &str = "text-defaults-2";

/// A reader must take a column's analyzer or metric from the dropped index that the schema keeps.
const DROPPED_INDEXES: &str = "dropped-indexes";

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

    /// The features that a table needs for `change`, if it does not name them all yet.
    pub fn lacking_for(&self, change: &Change) -> Option<Self> {
        let mut needed = Self::default();
        if let Change::SetGenerator { generator: Some(generator), .. } = change {
            match &**generator {
                Generator::Expression(expression) if expression.semantics >= 2 => {
                    needed.reader.insert(COMPUTED_ON_READ.to_owned());
                }
                Generator::Function { parameters, .. } if !parameters.is_empty() => {
                    needed.writer.insert(FUNCTION_PARAMETERS.to_owned());
                }
                _ => {}
            }
        }
        if let Change::DefineIndex { definition, .. } = change
            && definition.options.contains_key("defaults_version")
        {
            needed.reader.insert(TEXT_DEFAULTS_2.to_owned());
        }
        if matches!(change, Change::SetSchema(schema) if !schema.dropped_indexes().is_empty()) {
            needed.reader.insert(DROPPED_INDEXES.to_owned());
        }
        let is_named =
            needed.reader.is_subset(&self.reader) && needed.writer.is_subset(&self.writer);
        (!is_named).then_some(needed)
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
