//! Applies an edit to a [`Manifest`], checking the invariants that the edit could break.

use std::collections::BTreeMap;
use std::sync::Arc;

use fragmenta_coverage::{Coverage, FragmentId, FragmentSet, RowSet};

use super::check::{check_fragment, check_segment};
use crate::{
    Change, ComputedColumn, Counters, Edit, FieldId, FormatError, Fragment, Index, IndexId, Layer,
    Manifest,
};

impl Manifest {
    /// Applies the edit for the next version. After an error the manifest is partly changed, and
    /// must be discarded.
    pub fn apply(&mut self, edit: &Edit) -> Result<(), FormatError> {
        FormatError::ensure(
            edit.stamp.version == self.version().next(),
            "it is not the table's next version",
        )?;
        self.stamp = edit.stamp;
        self.extend(&edit.changes, edit.counters)
    }

    /// Applies more changes to the current version. A writer uses this while it builds that
    /// version's edit.
    pub fn extend(&mut self, changes: &[Change], counters: Counters) -> Result<(), FormatError> {
        FormatError::ensure(counters.is_at_least(&self.counters), "it lowers an id counter")?;
        self.counters = counters;
        changes.iter().try_for_each(|change| self.apply_change(change))?;
        self.check_definitions()
    }

    fn apply_change(&mut self, change: &Change) -> Result<(), FormatError> {
        let version = self.version();
        match change {
            Change::RequireFeatures(features) => self.features.require(features)?,
            Change::SetSchema(schema) => self.schema = schema.clone(),
            Change::AddFragment(fragment) => {
                check_fragment(fragment, &self.counters)?;
                self.fragments.insert(fragment.clone(), version)?;
            }
            Change::RemoveFragments(ids) => self.fragments.update(ids, version, |_| Ok(None))?,
            Change::DeleteRows(rows) => self.delete(rows)?,
            Change::AddLayer { fragments, layer } => {
                self.change_fragments(fragments, |fragment| {
                    fragment.layers.push(layer.clone());
                    Ok(())
                })?
            }
            Change::RewriteLayers { fragment, removed, added } => {
                self.change_fragments(&[*fragment].into_iter().collect(), |fragment| {
                    rewrite(fragment, removed, added)
                })?;
            }
            Change::DefineIndex { index, definition } => {
                let is_new =
                    self.index_by_id(*index).is_none() && self.index(&definition.name).is_err();
                FormatError::ensure(is_new, "an index is defined twice")?;
                self.indexes.push(Arc::new(Index {
                    id: *index,
                    definition: definition.clone(),
                    segments: Vec::new(),
                }));
            }
            Change::DropIndex(index) => drop(self.indexes.remove(self.index_position(*index)?)),
            Change::AddSegment { index, segment } => {
                self.check_location(segment)?;
                let index = self.index_mut(*index)?;
                check_segment(segment, &index.segments)?;
                index.segments.push(segment.clone());
            }
            Change::RemoveSegment { index, segment } => {
                let index = self.index_mut(*index)?;
                index.segments.remove(segment_position(index, segment)?);
            }
            Change::Uncover { index, segment, rows } => {
                let index = self.index_mut(*index)?;
                let position = segment_position(index, segment)?;
                Arc::make_mut(&mut index.segments[position]).coverage.shrink(rows);
            }
            Change::SetProperty { name, value } => set(&mut self.properties, name, value.clone()),
            Change::SetTag { name, version } => set(&mut self.tags, name, *version),
            Change::SetFloors(floors) => {
                FormatError::ensure(
                    floors.version >= self.floors.version && floors.writer >= self.floors.writer,
                    "it lowers a floor",
                )?;
                self.floors = *floors;
            }
            Change::SetScope { index, scope } => {
                Arc::make_mut(&mut self.index_mut(*index)?.definition).scope = scope.clone();
            }
            Change::AddLocation(location) => {
                Arc::make_mut(&mut self.locations).insert(location.clone());
            }
            Change::MarkLost(name) => {
                Arc::make_mut(&mut self.lost).insert(name.clone());
            }
            Change::SetGenerator { field, generator } => {
                self.computed.retain(|column| column.field != *field);
                let column = |generator| ComputedColumn {
                    field: *field,
                    generator,
                    coverage: Coverage::default(),
                };
                self.computed.extend(generator.clone().map(column).map(Arc::new));
            }
            Change::SetLineage(lineage) => self.lineage = Some(lineage.clone()),
            Change::SetViewState(state) => self.view_state = Some(state.clone()),
            Change::CoverColumn { field, rows } => {
                let coverage = self.coverage_mut(*field)?;
                *coverage = Coverage::new(coverage.rows() | rows);
            }
            Change::UncoverColumn { field, rows } => self.coverage_mut(*field)?.shrink(rows),
        }
        Ok(())
    }

    fn delete(&mut self, rows: &RowSet) -> Result<(), FormatError> {
        let located: BTreeMap<FragmentId, RowSet> = self
            .fragments
            .locate(rows)
            .into_iter()
            .map(|(fragment, rows)| (fragment.id, rows))
            .collect();
        FormatError::ensure(
            located.values().map(RowSet::len).sum::<u64>() == rows.len(),
            "a row that is not live is deleted",
        )?;
        self.change_fragments(&located.keys().copied().collect(), |fragment| {
            fragment.deleted |= &located[&fragment.id];
            Ok(())
        })
    }

    fn change_fragments(
        &mut self,
        ids: &FragmentSet,
        change: impl Fn(&mut Fragment) -> Result<(), FormatError>,
    ) -> Result<(), FormatError> {
        let counters = self.counters;
        self.fragments.update(ids, self.stamp.version, |fragment| {
            let mut fragment = fragment.clone();
            change(&mut fragment)?;
            check_fragment(&fragment, &counters)?;
            Ok(Some(fragment))
        })
    }

    fn coverage_mut(&mut self, field: FieldId) -> Result<&mut Coverage, FormatError> {
        let column = self.computed.iter_mut().find(|column| column.field == field);
        let column = column
            .ok_or_else(|| FormatError::malformed(format!("column {field} is not computed")))?;
        Ok(&mut Arc::make_mut(column).coverage)
    }

    fn index_position(&self, id: IndexId) -> Result<usize, FormatError> {
        self.indexes
            .iter()
            .position(|index| index.id == id)
            .ok_or_else(|| FormatError::malformed(format!("there is no index {id}")))
    }

    fn index_mut(&mut self, id: IndexId) -> Result<&mut Index, FormatError> {
        let position = self.index_position(id)?;
        Ok(Arc::make_mut(&mut self.indexes[position]))
    }
}

/// Removes the layers named in `removed`, and puts `added` where the topmost of them was.
fn rewrite(
    fragment: &mut Fragment,
    removed: &[String],
    added: &Option<Arc<Layer>>,
) -> Result<(), FormatError> {
    let is_removed = |layer: &Arc<Layer>| removed.contains(&layer.data.file.name);
    let has = |name: &String| fragment.layers.iter().any(|layer| layer.data.file.name == *name);
    let topmost = fragment.layers.iter().rposition(is_removed).filter(|_| removed.iter().all(has));
    let above = topmost
        .ok_or_else(|| FormatError::malformed("a layer that does not exist is rewritten"))?
        + 1;
    fragment.layers.splice(above..above, added.clone());
    fragment.layers.retain(|layer| !is_removed(layer));
    Ok(())
}

fn segment_position(index: &Index, name: &str) -> Result<usize, FormatError> {
    let position = index.segments.iter().position(|segment| segment.file.name == name);
    position.ok_or_else(|| FormatError::malformed(format!("there is no segment {name}")))
}

fn set<T: Clone>(map: &mut Arc<BTreeMap<String, T>>, name: &str, value: Option<T>) {
    match value {
        Some(value) => Arc::make_mut(map).insert(name.to_owned(), value),
        None => Arc::make_mut(map).remove(name),
    };
}
