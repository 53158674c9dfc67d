//! A writer that prepares a random transaction on one version, together with its rule for the model.

use std::sync::Arc;

use fastrand::Rng;
use fragmenta_commit::{Action, Watch};
use fragmenta_coverage::{RowId, RowList, RowSet};
use fragmenta_format::{DataFile, FieldId, FileKind, Layer, Manifest, Partition};

use crate::files::Files;
use crate::model::{Cells, Effect, Model, Refusal, Rows};

/// One version, as the model and as the log have it.
#[derive(Clone, Default)]
pub(crate) struct Snapshot {
    pub(crate) model: Arc<Model>,
    pub(crate) manifest: Arc<Manifest>,
}

/// Applies a transaction to the model of the head, or says why it fails there.
type Rule = Box<dyn Fn(&mut Model) -> Result<Effect, Refusal>>;

pub(crate) struct Prepared {
    pub(crate) actions: Vec<Action>,
    pub(crate) read_fields: Vec<FieldId>,
    pub(crate) watch: Option<Watch>,
    pub(crate) rule: Rule,
    /// Whether it brings files, which a vacuum may have taken for abandoned.
    pub(crate) has_files: bool,
    /// Whether it changes rows or columns, which only a refresh may do to a materialized view.
    pub(crate) changes_contents: bool,
    /// The column that it drops or renames. Anyone may do that to a computed column of a materialized view.
    pub(crate) column: Option<FieldId>,
    /// Whether it commits even after a concurrent restore or overwrite.
    pub(crate) survives_reset: bool,
}

impl Prepared {
    pub(crate) fn new(
        action: Action,
        rule: impl Fn(&mut Model) -> Result<Effect, Refusal> + 'static,
    ) -> Self {
        Self {
            actions: vec![action],
            read_fields: Vec::new(),
            watch: None,
            rule: Box::new(rule),
            has_files: false,
            changes_contents: false,
            column: None,
            survives_reset: false,
        }
    }

    pub(crate) fn with_files(self) -> Self {
        Self { has_files: true, ..self }
    }

    pub(crate) fn changing_contents(self) -> Self {
        Self { changes_contents: true, ..self }
    }
}

/// The methods that prepare a transaction return `None` if the version has nothing to apply it to.
pub(crate) struct Writer<'a> {
    pub(crate) rng: &'a mut Rng,
    pub(crate) files: &'a mut Files,
    pub(crate) read: Snapshot,
    /// The versions from 0 up to `read`.
    pub(crate) earlier: &'a [Snapshot],
}

pub(crate) fn row_set(rows: &Rows) -> RowSet {
    rows.iter().copied().collect()
}

impl Writer<'_> {
    pub(crate) fn pick<T>(&mut self, items: impl IntoIterator<Item = T>) -> Option<T> {
        self.rng.choice(Vec::from_iter(items))
    }

    pub(crate) fn fields(&self) -> Vec<FieldId> {
        self.read.model.columns.keys().copied().collect()
    }

    pub(crate) fn field(&mut self) -> FieldId {
        self.pick(self.fields()).unwrap()
    }

    pub(crate) fn partition(&mut self) -> Partition {
        Partition::new(vec![self.rng.u8(0..2)])
    }

    /// Returns about one in `odds` of the live rows, and at least one.
    pub(crate) fn rows(&mut self, odds: u8) -> Option<Rows> {
        let live: Vec<RowId> = self.read.model.rows.keys().copied().collect();
        let one = self.pick(live.clone())?;
        Some(live.into_iter().filter(|id| *id == one || self.rng.u8(0..odds) == 0).collect())
    }

    /// Returns the values that `rows` have in the version that was read.
    pub(crate) fn copy(&self, rows: &Rows) -> Vec<Cells> {
        rows.iter().map(|id| self.read.model.rows[id].cells.clone()).collect()
    }

    pub(crate) fn data_file(&mut self, fields: Vec<FieldId>, rows: &[Cells]) -> DataFile {
        let file = self.files.write(FileKind::Layer, self.read.model.version, rows.to_vec());
        DataFile::new(file, fields, rows.len() as u32, 8)
    }

    /// Returns a layer that gives a new value to `field` in `rows`, and that value.
    pub(crate) fn layer(&mut self, rows: &Rows, field: FieldId) -> (Layer, u64) {
        let value = self.files.unique();
        let data = self.data_file(vec![field], &vec![[(field, value)].into(); rows.len()]);
        (Layer::new(data, RowList::new(row_set(rows)).unwrap()), value)
    }
}
