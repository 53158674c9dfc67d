//! Transactions on indexes, and the repair that gives up a segment.

use std::collections::BTreeSet;
use std::sync::Arc;

use fragmenta_commit::{Action, BuiltSegments};
use fragmenta_coverage::RowList;
use fragmenta_format::{
    Addressing, FileKind, IndexDefinition, IndexId, IndexKey, Options, Scope, Segment,
    SegmentVersions,
};

use crate::model::{Effect, Index, Model, Refusal, Rows, conflict_if};
use crate::writer::{Prepared, Writer, row_set};

/// Returns the index `name` of the head. It conflicts if that is not the index that was read.
fn same_index<'a>(head: &'a mut Model, read: &Model, name: &str) -> Result<&'a mut Index, Refusal> {
    let index = head.indexes.get_mut(name);
    index.filter(|index| index.created_at == read.indexes[name].created_at).ok_or(Refusal::Conflict)
}

/// A new segment covers those of its rows that have the same key, are in scope and are not covered yet.
fn cover(
    head: &mut Model,
    read: &Model,
    name: &str,
    segment: &str,
    rows: &Rows,
) -> Result<Effect, Refusal> {
    conflict_if(head.live(rows.clone()).is_empty())?;
    let mut index = head.indexes[name].clone();
    for id in rows {
        if head.is_unchanged(read, *id, &[index.key])
            && index.partitions.contains(&head.rows[id].partition)
        {
            index.covered.entry(*id).or_insert(segment.to_owned());
        }
    }
    head.indexes.insert(name.to_owned(), index);
    Ok(Effect::Either)
}

impl Writer<'_> {
    fn index(&mut self) -> Option<(String, IndexId)> {
        let name = self.pick(self.read.model.indexes.clone().into_keys())?;
        let id = self.read.manifest.index(&name).unwrap().id;
        Some((name, id))
    }

    fn segment(&mut self, rows: &Rows) -> Option<Segment> {
        let built = RowList::new(row_set(rows))?;
        let keys = self.copy(rows);
        let file = self.files.write(FileKind::Segment, self.read.model.version, keys);
        Some(Segment::new(file, built, Options::new(), SegmentVersions::new(1, 1)))
    }

    /// Builds a segment of some rows, and returns it with its name and those rows.
    fn build(&mut self) -> Option<(BuiltSegments, String, Rows)> {
        let rows = self.rows(2)?;
        let segment = self.segment(&rows)?;
        let name = segment.file.name.clone();
        let located = self.read.manifest.fragments().locate(&row_set(&rows));
        let sources = located.into_iter().map(|(fragment, rows)| (fragment.id, rows)).collect();
        Some((BuiltSegments::new(vec![segment], sources), name, rows))
    }

    pub(crate) fn create_index(&mut self) -> Option<Prepared> {
        let (built, segment, rows) = self.build()?;
        let name = self.pick(["i", "j"])?;
        let key = self.field();
        let partitions = BTreeSet::from([self.partition(), self.partition()]);
        let keys = vec![IndexKey::Column(key)];
        let mut definition = IndexDefinition::new(
            name.into(),
            "btree".into(),
            keys,
            Options::new(),
            Addressing::RowId,
        );
        definition.scope = Scope::Only(partitions.clone());
        let replace = self.rng.bool();
        let read = self.read.model.clone();
        let action = Action::CreateIndex {
            definition: Arc::new(definition),
            replace,
            segments: vec![built],
        };
        let prepared = Prepared::new(action, move |head| {
            head.require_column(key)?;
            let partitions = partitions.clone();
            let index = Index { created_at: head.version, key, partitions, covered: [].into() };
            if head.indexes.insert(name.to_owned(), index).is_some() && !replace {
                return Err(Refusal::AlreadyExists);
            }
            cover(head, &read, name, &segment, &rows)
        });
        Some(prepared.with_files())
    }

    pub(crate) fn add_segment(&mut self) -> Option<Prepared> {
        let (name, index) = self.index()?;
        let (built, segment, rows) = self.build()?;
        let read = self.read.model.clone();
        let action = Action::AddSegments { index, name: name.clone(), segments: vec![built] };
        let prepared = Prepared::new(action, move |head| {
            same_index(head, &read, &name)?;
            cover(head, &read, &name, &segment, &rows)
        });
        Some(prepared.with_files())
    }

    pub(crate) fn merge_segments(&mut self) -> Option<Prepared> {
        let (name, index) = self.index()?;
        let read = self.read.model.clone();
        let covered = &read.indexes[&name].covered;
        let inputs = Vec::from_iter(BTreeSet::from_iter(covered.values().cloned()));
        let merged = self.segment(&read.live(covered.keys().copied()))?;
        let action = Action::MergeSegments {
            index,
            name: name.clone(),
            inputs: inputs.clone(),
            merged: vec![merged.clone()],
        };
        let prepared = Prepared::new(action, move |head| {
            let segments = same_index(head, &read, &name)?.covered.values_mut();
            for segment in segments.filter(|segment| inputs.contains(segment)) {
                segment.clone_from(&merged.file.name);
            }
            Ok(Effect::Either)
        });
        Some(prepared.with_files())
    }

    pub(crate) fn drop_index(&mut self) -> Option<Prepared> {
        let (name, _) = self.index()?;
        Some(Prepared::new(Action::DropIndex(name.clone()), move |head| {
            head.indexes.remove(&name).map(|_| Effect::NewVersion).ok_or(Refusal::NotFound)
        }))
    }

    pub(crate) fn widen_index(&mut self) -> Option<Prepared> {
        let (name, index) = self.index()?;
        let partition = self.partition();
        let read = self.read.model.clone();
        let scope = Scope::Only([partition.clone()].into());
        Some(Prepared::new(Action::WidenIndex { index, name: name.clone(), scope }, move |head| {
            let is_new = same_index(head, &read, &name)?.partitions.insert(partition.clone());
            Ok(if is_new { Effect::NewVersion } else { Effect::Skipped })
        }))
    }

    pub(crate) fn narrow_index(&mut self) -> Option<Prepared> {
        let (name, _) = self.index()?;
        let partition = self.partition();
        let action = Action::NarrowIndex(name.clone(), [partition.clone()].into());
        Some(Prepared::new(action, move |head| {
            let index = head.indexes.get_mut(&name).ok_or(Refusal::NotFound)?;
            index.partitions.remove(&partition);
            index
                .covered
                .retain(|id, _| head.rows.get(id).is_some_and(|row| row.partition != partition));
            Ok(Effect::Either)
        }))
    }

    /// Gives up a segment, and clears some cells of a computed column.
    pub(crate) fn abandon(&mut self) -> Option<Prepared> {
        let read = self.read.model.clone();
        let segment =
            self.pick(read.indexes.values().flat_map(|index| index.covered.values().cloned()));
        let field = self.pick(read.computed.keys().copied())?;
        let rows = self.rows(4)?;
        let (layer, value) = self.layer(&rows, field);
        let action = Action::Abandon {
            files: Vec::from_iter(segment.clone()),
            cleared: vec![Arc::new(layer)],
        };
        let prepared = Prepared::new(action, move |head| {
            head.require_column(field)?;
            head.lost_segments.extend(segment.clone());
            head.uncover_lost_segments();
            for id in &rows {
                head.set(*id, field, value, false);
                head.computed.get_mut(&field).unwrap().current.remove(id);
            }
            Ok(Effect::NewVersion)
        });
        Some(prepared.with_files())
    }
}

impl Model {
    pub(crate) fn uncover_lost_segments(&mut self) {
        for index in self.indexes.values_mut() {
            index.covered.retain(|_, segment| !self.lost_segments.contains(segment));
        }
    }
}
