//! Transactions that add, change, delete and rewrite rows.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fragmenta_commit::{Action, NewFragment, Watch};
use fragmenta_coverage::{RowId, RowList};
use fragmenta_format::{FieldId, Layer};

use crate::model::{Cells, Effect, Model, Refusal, Rows, conflict_if};
use crate::writer::{Prepared, Writer, row_set};

/// Conflicts if one of `rows` was deleted, or changed in a column that was read or is written, or if a
/// column that was read has been redefined.
fn check_rows(
    head: &Model,
    read: &Model,
    rows: &Rows,
    read_field: FieldId,
    written: &[FieldId],
) -> Result<(), Refusal> {
    let fields = [&[read_field], written].concat();
    conflict_if(rows.iter().any(|id| !head.is_unchanged(read, *id, &fields)))?;
    conflict_if(head.is_redefined(read, read_field))
}

impl Writer<'_> {
    /// Returns a file of new rows, and their values.
    pub(crate) fn new_rows(&mut self, fields: Vec<FieldId>) -> (NewFragment, Vec<Cells>) {
        let count = self.rng.usize(1..6);
        let row = |_| fields.iter().map(|field| (*field, self.files.unique())).collect();
        let rows: Vec<Cells> = (0..count).map(row).collect();
        (NewFragment::new(self.partition(), self.data_file(fields, &rows)), rows)
    }

    /// An append. Some watch a key, as an upsert does.
    pub(crate) fn append(&mut self) -> Option<Prepared> {
        let (file, rows) = self.new_rows(self.fields());
        let key = (self.rng.u8(0..4) == 0).then(|| self.field());
        let read = self.read.model.clone();
        let mut prepared = Prepared::new(Action::Append(vec![file.clone()]), move |head| {
            if let Some(key) = key {
                let is_old =
                    |id| read.rows.contains_key(id) && head.is_unchanged(&read, *id, &[key]);
                conflict_if(!head.rows.keys().all(is_old))?;
            }
            head.insert(&file.partition, &rows);
            Ok(Effect::NewVersion)
        });
        prepared.watch = key.map(|key| Watch::new(vec![key], &self.read.manifest));
        Some(prepared.with_files().changing_contents())
    }

    pub(crate) fn overwrite(&mut self) -> Option<Prepared> {
        let (file, rows) = self.new_rows(self.fields());
        let read = self.read.model.clone();
        let replaced = read.rows.keys().copied().collect();
        let action = Action::Overwrite { files: vec![file.clone()], replaced };
        let prepared = Prepared::new(action, move |head| {
            conflict_if(head.has_changed(&read))?;
            head.rows.clear();
            head.insert(&file.partition, &rows);
            head.reset_at = head.version;
            Ok(Effect::NewVersion)
        });
        Some(prepared.with_files().changing_contents())
    }

    pub(crate) fn delete(&mut self) -> Option<Prepared> {
        let rows = self.rows(4)?;
        let read_field = self.field();
        let read = self.read.model.clone();
        let prepared = Prepared::new(Action::Delete(row_set(&rows)), move |head| {
            check_rows(head, &read, &rows, read_field, &[])?;
            head.rows.retain(|id, _| !rows.contains(id));
            Ok(Effect::NewVersion)
        });
        Some(Prepared { read_fields: vec![read_field], ..prepared.changing_contents() })
    }

    pub(crate) fn update(&mut self) -> Option<Prepared> {
        let rows = self.rows(4)?;
        let same = &self.rows(4)? & &rows;
        let field = self.field();
        let read_field = self.field();
        let (layer, value) = self.layer(&rows, field);
        let read = self.read.model.clone();
        let unchanged = [(field, row_set(&same))].into();
        let action = Action::Write { layer: Arc::new(layer), unchanged };
        let prepared = Prepared::new(action, move |head| {
            check_rows(head, &read, &rows, read_field, &[field])?;
            head.require_column(field)?;
            rows.iter().for_each(|id| head.set(*id, field, value, same.contains(id)));
            Ok(Effect::NewVersion)
        });
        let prepared = prepared.with_files().changing_contents();
        Some(Prepared { read_fields: vec![read_field], ..prepared })
    }

    pub(crate) fn move_rows(&mut self) -> Option<Prepared> {
        let rows = self.rows(6)?;
        let field = self.field();
        let copies = self.copy(&rows);
        let file = NewFragment::new(self.partition(), self.data_file(self.fields(), &copies));
        let read = self.read.model.clone();
        let mut current: BTreeMap<FieldId, Vec<u64>> = BTreeMap::new();
        for (field, column) in &read.computed {
            let covered = (0..).zip(&rows).filter(|(_, id)| column.current.contains(id));
            current.insert(*field, covered.map(|(position, _)| position).collect());
        }
        let action = Action::Move {
            rows: row_set(&rows),
            fields: vec![field],
            files: vec![file.clone()],
            current: current.clone(),
        };
        let prepared = Prepared::new(action, move |head| {
            check_rows(head, &read, &rows, field, &Vec::from_iter(head.columns.keys().copied()))?;
            head.rows.retain(|id, _| !rows.contains(id));
            let ids = head.insert(&file.partition, &copies);
            for (field, positions) in &current {
                if !head.is_redefined(&read, *field) {
                    let covered = positions.iter().map(|position| ids[*position as usize]);
                    head.computed.get_mut(field).unwrap().current.extend(covered);
                }
            }
            Ok(Effect::NewVersion)
        });
        Some(Prepared { read_fields: vec![field], ..prepared.with_files().changing_contents() })
    }

    /// Rewrites up to three adjacent fragments. No value changes, whatever happened concurrently.
    pub(crate) fn compact(&mut self) -> Option<Prepared> {
        let all = Vec::from_iter(self.read.manifest.fragments().iter().cloned());
        let start = self.pick(0..all.len())?;
        let adjacent = all[start..].iter().take(self.rng.usize(1..4));
        let sources: Vec<_> =
            adjacent.filter(|source| source.partition == all[start].partition).cloned().collect();
        let groups: Vec<Rows> =
            sources.iter().map(|source| source.live().iter().collect()).collect();
        let copies = self.copy(&groups.iter().flatten().copied().collect());
        let size = self.rng.usize(1..=copies.len());
        let files = copies.chunks(size).map(|rows| self.data_file(self.fields(), rows)).collect();
        let read = self.read.model.clone();
        let prepared = Prepared::new(Action::Compact { sources, files }, move |head| {
            let live = head.live(groups.iter().flatten().copied());
            let was_compacted = |id: &RowId| head.rows[id].fragment != read.rows[id].fragment;
            Ok(if live.is_empty() || live.iter().any(was_compacted) {
                Effect::Skipped
            } else if groups.iter().all(|group| !group.is_disjoint(&live)) {
                Effect::NewVersion
            } else {
                // A source is gone, and the model cannot tell whether a compaction took it first.
                Effect::Either
            })
        });
        Some(prepared.with_files())
    }

    /// Folds all the layers above a fragment's first into one. No value changes.
    pub(crate) fn fold(&mut self) -> Option<Prepared> {
        let manifest = self.read.manifest.clone();
        let fragment = self.pick(manifest.fragments().iter().filter(|f| f.layers.len() > 2))?;
        let layers = &fragment.layers[1..];
        let is_written = |id: &_| layers.iter().any(|layer| layer.rows.set().contains(*id));
        let rows: Rows = fragment.live().iter().filter(is_written).collect();
        let list = RowList::new(row_set(&rows))?;
        let fields = BTreeSet::from_iter(layers.iter().flat_map(|layer| layer.data.fields.clone()));
        let data = self.data_file(Vec::from_iter(fields), &self.copy(&rows));
        let action = Action::Fold {
            fragment: fragment.id,
            removed: layers.iter().map(|layer| layer.data.file.name.clone()).collect(),
            layer: Arc::new(Layer::new(data, list)),
        };
        Some(Prepared::new(action, |_| Ok(Effect::Either)).with_files())
    }
}
