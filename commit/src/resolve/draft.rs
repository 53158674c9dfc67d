//! The edit that a transaction is being resolved into.

use std::sync::Arc;

use fragmenta_format::{
    Change, Counters, Edit, Error, FormatError, Manifest, Result, Stamp, Warning, counted,
};

use super::ConcurrentChanges;
use crate::Committed;

/// Collects an edit's changes. Each is applied to a copy of the head at once, so that the next
/// action sees it and a change that breaks an invariant is refused.
pub(super) struct Draft<'a> {
    head: &'a Arc<Manifest>,
    pub(super) concurrent: &'a ConcurrentChanges,
    manifest: Manifest,
    edit: Edit,
    notes: Vec<String>,
    tallies: Vec<(u64, (&'static str, &'static str))>,
    warnings: Vec<Warning>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(
        head: &'a Arc<Manifest>,
        concurrent: &'a ConcurrentChanges,
        stamp: Stamp,
        operation: &str,
    ) -> Result<Self> {
        let edit = Edit::new(stamp, operation, head.counters(), Vec::new());
        let mut manifest = Manifest::clone(head);
        manifest.apply(&edit).map_err(broken)?;
        Ok(Self {
            head,
            concurrent,
            manifest,
            edit,
            notes: Vec::new(),
            tallies: Vec::new(),
            warnings: Vec::new(),
        })
    }

    /// Returns the table after the changes so far.
    pub(super) fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    pub(super) fn counters(&mut self) -> &mut Counters {
        &mut self.edit.counters
    }

    /// Adds a change. If the change needs a format feature that the table does not require yet, the
    /// requirement is added first.
    pub(super) fn push(&mut self, change: Change) -> Result<()> {
        if let Some(features) = self.manifest.features().lacking_for(&change) {
            self.push(Change::RequireFeatures(features))?;
        }
        self.manifest.extend(std::slice::from_ref(&change), self.edit.counters).map_err(broken)?;
        self.edit.changes.push(change);
        Ok(())
    }

    /// Returns the table before the transaction.
    pub(super) fn head(&self) -> &'a Manifest {
        self.head
    }

    /// Marks the edit as one that may have changed any cell.
    pub(super) fn reset(&mut self) {
        self.edit.resets = true;
    }

    /// Adds to a total in the summary, such as `3 rows deleted`.
    pub(super) fn tally(&mut self, number: u64, noun: &'static str, verb: &'static str) {
        match self.tallies.iter_mut().find(|(_, what)| *what == (noun, verb)) {
            Some((total, _)) => *total += number,
            None => self.tallies.extend((number > 0).then_some((number, (noun, verb)))),
        }
    }

    /// Adds to the summary that the table's history shows.
    pub(super) fn note(&mut self, note: String) {
        self.notes.push(note);
    }

    pub(super) fn warn(&mut self, warning: Warning) {
        self.warnings.push(warning);
    }

    pub(super) fn finish(mut self) -> Committed {
        if self.edit.changes.is_empty() {
            return Committed { manifest: self.head.clone(), edit: None, warnings: self.warnings };
        }
        self.notes.extend(
            self.tallies
                .iter()
                .map(|(total, (noun, verb))| format!("{} {verb}", counted(*total, noun))),
        );
        self.edit.summary = self.notes.join("; ");
        Committed {
            manifest: Arc::new(self.manifest),
            edit: Some(self.edit),
            warnings: self.warnings,
        }
    }
}

fn broken(error: FormatError) -> Error {
    Error::invalid(format!("the transaction does not fit the table: {error}"))
}
