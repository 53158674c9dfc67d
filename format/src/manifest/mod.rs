//! A table at one version.

mod apply;
mod check;
mod external;
mod ranking;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::{
    ComputedColumn, Counters, Entity, Error, Features, FieldId, FileRef, Floors, Fragments, Index,
    IndexId, Lineage, Properties, Result, Schema, Stamp, Version,
};

/// Everything that a table is at one version. Nothing here needs I/O, and a clone shares nearly all.
///
/// The default is version 0, the table before it exists.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Manifest {
    pub(crate) stamp: Stamp,
    pub(crate) features: Features,
    pub(crate) schema: Schema,
    pub(crate) fragments: Fragments,
    pub(crate) indexes: Vec<Arc<Index>>,
    pub(crate) computed: Vec<Arc<ComputedColumn>>,
    pub(crate) lineage: Option<Arc<Lineage>>,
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

    /// What readers and writers must understand.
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

    /// The indexes, in the order of their declaration.
    pub fn indexes(&self) -> &[Arc<Index>] {
        &self.indexes
    }

    /// The index of this name, whatever its case.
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

    /// The computed columns among `fields` and all that those are computed from, each after its inputs.
    pub fn chain(&self, fields: impl IntoIterator<Item = FieldId>) -> Vec<&Arc<ComputedColumn>> {
        let (mut seen, mut chain) = (BTreeSet::new(), Vec::new());
        let mut pending: Vec<(FieldId, bool)> = fields.into_iter().map(|id| (id, false)).collect();
        pending.reverse();
        while let Some((id, has_inputs)) = pending.pop() {
            let Some(column) = self.computed_by_id(id) else { continue };
            if has_inputs {
                chain.push(column);
            } else if seen.insert(id) {
                pending.push((id, true));
                pending.extend(column.generator.inputs().iter().map(|input| (*input, false)));
            }
        }
        chain
    }

    /// `fields`, and every column that those are computed from, directly or not.
    pub fn with_inputs(&self, fields: impl IntoIterator<Item = FieldId>) -> BTreeSet<FieldId> {
        let mut all = BTreeSet::from_iter(fields);
        all.extend(
            self.chain(all.clone()).into_iter().flat_map(|column| column.generator.inputs()),
        );
        all
    }

    /// What its rows were derived from, if they were.
    pub fn lineage(&self) -> Option<&Lineage> {
        self.lineage.as_deref()
    }

    /// The same rows for a reader, with only those of these columns that it has, under these names.
    pub fn with_columns<'a>(
        &self,
        columns: impl Iterator<Item = (FieldId, &'a String)>,
    ) -> Result<Self> {
        let named = columns.filter_map(|(id, name)| {
            Some((id, Arc::new(self.schema.by_id(id)?.as_ref().clone().with_name(name))))
        });
        let mut seen = Self {
            schema: self.schema.with_columns(named.collect())?,
            computed: Vec::new(),
            ..self.clone()
        };
        seen.indexes
            .retain(|index| index.definition.fields().all(|id| seen.schema.by_id(id).is_some()));
        Ok(seen)
    }

    /// The next ids.
    pub fn counters(&self) -> Counters {
        self.counters
    }

    /// What a vacuum may have deleted.
    pub fn floors(&self) -> Floors {
        self.floors
    }

    /// The version that each tag names.
    pub fn tags(&self) -> &BTreeMap<String, Version> {
        &self.tags
    }

    /// Fails unless `version` can still be read, tagged and restored, as far as this version knows.
    pub fn check_retained(&self, version: Version) -> Result<()> {
        if version == Version::default() || version > self.version() {
            return Err(Error::missing(Entity::Version, version));
        }
        if version < self.floors.version && !self.tags.values().any(|tagged| *tagged == version) {
            return Err(Error::invalid(format!(
                "version {version} was removed by a vacuum; the oldest without a tag is {}",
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

    /// The properties, as the engine reads them.
    pub fn engine_properties(&self) -> Properties<'_> {
        Properties::new(&self.properties)
    }

    /// Every place outside the database that the table has ever been told to write to.
    pub fn locations(&self) -> &BTreeSet<String> {
        &self.locations
    }

    /// Whether a repair has given up `file`, which was damaged. An earlier version does without such a segment.
    pub fn has_lost(&self, file: &FileRef) -> bool {
        self.lost.contains(&file.name)
    }

    /// The same contents as a later version, for a repair that goes on without the versions between.
    #[must_use]
    pub fn restamped(&self, stamp: Stamp) -> Self {
        Self { stamp, ..self.clone() }
    }

    /// The files that this version needs. A shared layer comes once for each of its fragments.
    pub fn files(&self) -> impl Iterator<Item = &FileRef> {
        let layers = self
            .fragments
            .iter()
            .flat_map(|fragment| &fragment.layers)
            .map(|layer| &layer.data.file);
        layers.chain(
            self.indexes.iter().flat_map(|index| &index.segments).map(|segment| &segment.file),
        )
    }
}
