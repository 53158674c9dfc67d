//! Lets a writer check the rows that others commit while it runs, as an upsert must for the keys that it inserts.

use std::sync::Arc;

use fragmenta_coverage::{RowId, RowSet};
use fragmenta_format::{FieldId, Manifest, Result};

/// Fields in which a transaction relies on some values being absent, as an upsert does with the
/// keys that it inserts.
#[derive(Clone, Debug)]
pub struct Watch {
    pub(crate) fields: Vec<FieldId>,
    pub(crate) first_new_row: RowId,
    pub(crate) checker: Option<Arc<dyn Checker>>,
}

impl Watch {
    /// Watches `fields` for values that are inserted or updated after the version `read`. Any such value
    /// is a conflict.
    pub fn new(fields: Vec<FieldId>, read: &Manifest) -> Self {
        Self { fields, first_new_row: read.counters().row, checker: None }
    }

    /// Lets `checker` decide which new values conflict.
    #[must_use]
    pub fn checked_by(self, checker: Arc<dyn Checker>) -> Self {
        Self { checker: Some(checker), ..self }
    }
}

/// Decides whether concurrent rows with new values in the fields of a [`Watch`] are a conflict.
pub trait Checker: std::fmt::Debug + Send + Sync {
    /// Returns whether `rows` of `head` certainly cause no conflict. It runs while other commits wait, so
    /// it must do no I/O.
    fn rules_out(&self, head: &Manifest, rows: &RowSet) -> bool;

    /// Reads `rows` of `head`, and returns an error to abort the commit.
    fn check(&self, head: &Arc<Manifest>, rows: &RowSet) -> Result<()>;
}
