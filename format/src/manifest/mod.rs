//! The manifest: all metadata of a table at one version.

mod apply;
mod check;
mod external;
mod ranking;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::{
    ComputedColumn, Counters, Entity, Error, Features, FieldId, FileRef, Floors, Fragments, Index,
    IndexId, Lineage, Properties, Result, Schema, Stamp, Version, ViewState,
};

/// A table's schema, fragments, indexes and other metadata at one version. No method does I/O, and
/// clones share most of their memory.
///
/// The default is version 0, the state before the table is created.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Manifest {
    pub(crate) stamp: Stamp,
    pub(crate) features: Features,
    pub(crate) schema: Schema,
    pub(crate) fragments: Fragments,
    pub(crate) indexes: Vec<Arc<Index>>,
    pub(crate) computed: Vec<Arc<ComputedColumn>>,
    pub(crate) lineage: Option<Arc<Lineage>>,
    pub(crate) view_state: Option<Arc<ViewState>>,
    pub(crate) counters: Counters,
    pub(crate) floors: Floors,
    pub(crate) tags: Arc<BTreeMap<String, Version>>,
    pub(crate) properties: Arc<BTreeMap<String, String>>,
    pub(crate) locations: Arc<BTreeSet<String>>,
    pub(crate) lost: Arc<BTreeSet<String>>,
}

impl Manifest {
    /// The commit that made this version.
    pub fn stamp(&self) -> Stamp {
        self.stamp
    }

    /// The version.
    pub fn version(&self) -> Version {
        self.stamp.version
    }

    /// The features that readers and writers of the table must support.
    pub fn features(&self) -> &Features {
        &self.features
    }

    /// The columns.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The fragments.
    pub fn fragments(&self) -> &Fragments {
        &self.fragments
    }

    /// The indexes, in the order in which they were created.
    pub fn indexes(&self) -> &[Arc<Index>] {
        &self.indexes
    }

    /// Looks up an index by name, ignoring case.
    pub fn index(&self, name: &str) -> Result<&Arc<Index>> {
        let lower = name.to_lowercase();
        let found = self.indexes.iter().find(|index| index.definition.name.to_lowercase() == lower);
        found.ok_or_else(|| {
            Error::not_found(
                Entity::Index,
                name,
                self.indexes.iter().map(|index| &index.definition.name),
            )
        })
    }

    /// The index with this id, unless it was dropped or replaced.
    pub fn index_by_id(&self, id: IndexId) -> Option<&Arc<Index>> {
        self.indexes.iter().find(|index| index.id == id)
    }

    /// The computed columns.
    pub fn computed(&self) -> &[Arc<ComputedColumn>] {
        &self.computed
    }

    /// The column with this id, if it is computed.
    pub fn computed_by_id(&self, id: FieldId) -> Option<&Arc<ComputedColumn>> {
        self.computed.iter().find(|column| column.field == id)
    }

    /// Returns the computed columns among `fields` and among their direct and indirect inputs, in
    /// dependency order: each column comes after its inputs.
    pub fn chain(&self, fields: impl IntoIterator<Item = FieldId>) -> Vec<&Arc<ComputedColumn>> {
        let mut seen = BTreeSet::new();
        let mut chain = Vec::new();
        let mut pending: Vec<(FieldId, bool)> = fields.into_iter().map(|id| (id, false)).collect();
        pending.reverse();
        while let Some((id, are_inputs_done)) = pending.pop() {
            let Some(column) = self.computed_by_id(id) else { continue };
            if are_inputs_done {
                chain.push(column);
            } else if seen.insert(id) {
                pending.push((id, true));
                pending.extend(column.generator.inputs().iter().map(|input| (*input, false)));
            }
        }
        chain
    }

    /// Returns `fields` and every column that they are computed from, directly or indirectly.
    pub fn with_inputs(&self, fields: impl IntoIterator<Item = FieldId>) -> BTreeSet<FieldId> {
        let mut all = BTreeSet::from_iter(fields);
        all.extend(
            self.chain(all.clone()).into_iter().flat_map(|column| column.generator.inputs()),
        );
        all
    }

    /// The sources of the table's rows, if the table belongs to a materialized view.
    pub fn lineage(&self) -> Option<&Lineage> {
        self.lineage.as_deref()
    }

    /// A materialized view's state. It is `None` for a table, and for a view that was last refreshed in format 1.
    pub fn view_state(&self) -> Option<&Arc<ViewState>> {
        self.view_state.as_ref()
    }

    /// Returns a manifest for reading that has only `columns`, under the given names. Ids that are
    /// not in the schema are skipped, and no column counts as computed.
    pub fn with_columns<'a>(
        &self,
        columns: impl Iterator<Item = (FieldId, &'a String)>,
    ) -> Result<Self> {
        let named = columns.filter_map(|(id, name)| {
            Some((id, Arc::new(self.schema.by_id(id)?.as_ref().clone().with_name(name))))
        });
        let mut projected = Self {
            schema: self.schema.with_columns(named.collect())?,
            computed: Vec::new(),
            ..self.clone()
        };
        projected.indexes.retain(|index| {
            index.definition.fields().all(|id| projected.schema.by_id(id).is_some())
        });
        Ok(projected)
    }

    /// The next unused ids.
    pub fn counters(&self) -> Counters {
        self.counters
    }

    /// The bounds below which a vacuum may have deleted files.
    pub fn floors(&self) -> Floors {
        self.floors
    }

    /// The version that each tag names.
    pub fn tags(&self) -> &BTreeMap<String, Version> {
        &self.tags
    }

    /// Fails unless `version` can still be read, tagged and restored, according to this manifest.
    pub fn check_retained(&self, version: Version) -> Result<()> {
        if version == Version::default() || version > self.version() {
            return Err(Error::missing(Entity::Version, version));
        }
        if version < self.floors.version && !self.tags.values().any(|tagged| *tagged == version) {
            return Err(Error::invalid(format!(
                "version {version} was removed by a vacuum; the oldest untagged version is {}",
                self.floors.version
            )));
        }
        Ok(())
    }

    /// The version that a tag names.
    pub fn tag(&self, name: &str) -> Result<Version> {
        self.tags
            .get(name)
            .copied()
            .ok_or_else(|| Error::not_found(Entity::Tag, name, self.tags.keys()))
    }

    /// The table's properties.
    pub fn properties(&self) -> &BTreeMap<String, String> {
        &self.properties
    }

    /// A typed view of the properties that configure the engine.
    pub fn engine_properties(&self) -> Properties<'_> {
        Properties::new(&self.properties)
    }

    /// Every external location that has ever been configured for the table.
    pub fn locations(&self) -> &BTreeSet<String> {
        &self.locations
    }

    /// Whether a repair gave up `file` as damaged. A read of an earlier version skips such a
    /// segment.
    pub fn has_lost(&self, file: &FileRef) -> bool {
        self.lost.contains(&file.name)
    }

    /// Returns the same content under a later `stamp`. A repair uses this to skip lost versions.
    #[must_use]
    pub fn restamped(&self, stamp: Stamp) -> Self {
        Self { stamp, ..self.clone() }
    }

    /// The files that this version refers to. A shared layer appears once for each of its
    /// fragments.
    pub fn files(&self) -> impl Iterator<Item = &FileRef> {
        let layers = self
            .fragments
            .iter()
            .flat_map(|fragment| &fragment.layers)
            .map(|layer| &layer.data.file);
        let segments = self.indexes.iter().flat_map(|index| &index.segments);
        let state = self.view_state.iter().flat_map(|state| &state.files);
        layers.chain(segments.map(|segment| &segment.file)).chain(state)
    }
}
