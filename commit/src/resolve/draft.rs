//! The edit that a transaction is being resolved into.

use std::borrow::Cow;
use std::sync::Arc;

use fragmenta_format::{
    Change, Counters, Edit, Error, FormatError, Manifest, Result, Stamp, Warning, counted,
};

use super::ConcurrentChanges;
use crate::Committed;

/// The maximum number of notes in an edit's summary. A transaction has some for each statement.
const MAX_NOTES: usize = 32;

/// Collects an edit's changes. Each is applied to a copy of the head at once, so that the next
/// action sees it and a change that breaks an invariant is refused.
pub(crate) struct Draft<'a> {
    head: Arc<Manifest>,
    /// The table before the transaction that is being applied.
    before: Arc<Manifest>,
    /// The changes that this transaction did not see.
    pub(super) concurrent: Cow<'a, ConcurrentChanges>,
    manifest: Manifest,
    edit: Edit,
    notes: Vec<String>,
    tallies: Vec<(u64, (&'static str, &'static str))>,
    warnings: Vec<Warning>,
}

impl<'a> Draft<'a> {
    /// Starts the edit of `head` that will be committed as `stamp`.
    pub(crate) fn new(head: Arc<Manifest>, stamp: Stamp) -> Result<Self> {
        let edit = Edit::new(stamp, "", head.counters(), Vec::new());
        let mut manifest = Manifest::clone(&head);
        manifest.apply(&edit).map_err(broken)?;
        Ok(Self {
            concurrent: Cow::Owned(ConcurrentChanges::since(head.version())),
            before: head.clone(),
            head,
            manifest,
            edit,
            notes: Vec::new(),
            tallies: Vec::new(),
            warnings: Vec::new(),
        })
    }

    /// Returns the table after the changes so far.
    pub(crate) fn manifest(&self) -> &Manifest {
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

    /// Prepares for the next transaction. The edit is named after the first that changes something.
    pub(super) fn start_step(&mut self, concurrent: Cow<'a, ConcurrentChanges>, operation: &str) {
        self.concurrent = concurrent;
        if self.edit.changes.is_empty() {
            operation.clone_into(&mut self.edit.operation);
        } else {
            self.before = Arc::new(self.manifest.clone());
        }
    }

    /// Returns the table before the transaction that is being applied. It includes the draft's earlier
    /// transactions, so a statement sees what the statements before it did.
    pub(super) fn before(&self) -> Arc<Manifest> {
        self.before.clone()
    }

    /// Returns the counters from which the draft assigns ids.
    pub(crate) fn first_counters(&self) -> Counters {
        self.head.counters()
    }

    /// Sets the name of the edit's operation in the table's history.
    pub(crate) fn set_operation(&mut self, operation: &str) {
        operation.clone_into(&mut self.edit.operation);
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

    pub(crate) fn finish(mut self) -> Committed {
        if self.edit.changes.is_empty() {
            return Committed { manifest: self.head, edit: None, warnings: self.warnings };
        }
        if self.notes.len() > MAX_NOTES {
            let omitted = self.notes.split_off(MAX_NOTES).len();
            self.notes.push(counted(omitted, "more change"));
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
