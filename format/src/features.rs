//! What a release must understand to read or write a table.

use std::collections::BTreeSet;

use crate::Flaw;

/// The features that this release understands. The base format needs none.
const KNOWN: &[&str] = &[];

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
    /// Fails if this release must not read.
    pub(crate) fn check_reader(&self) -> Result<(), Flaw> {
        check(&self.reader, "reading")
    }

    /// Fails if this release must not write.
    pub fn check_writer(&self) -> Result<(), Flaw> {
        check(&self.writer, "writing")
    }

    pub(crate) fn require(&mut self, more: &Self) -> Result<(), Flaw> {
        self.reader.extend(more.reader.iter().cloned());
        self.writer.extend(more.writer.iter().cloned());
        self.check_reader()
    }
}

fn check(needed: &BTreeSet<String>, activity: &str) -> Result<(), Flaw> {
    match needed.iter().find(|feature| !KNOWN.contains(&feature.as_str())) {
        Some(feature) => Err(Flaw::TooNew(format!("{activity} with the feature '{feature}'"))),
        None => Ok(()),
    }
}
