//! A table at one version, ready to be read.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use arrow::datatypes::SchemaRef;
use fragmenta_filter::{Condition, FilterError};
use fragmenta_format::{Entity, Error, FieldId, Folder, Index, Manifest};
use fragmenta_planner::{AccessPath, IndexCoverage, PartitionMap, Staleness};

use crate::live::LiveSegments;
use crate::{Column, Files};

/// Reads one version of a table. It caches what it derives from the manifest for later reads.
#[derive(Debug)]
pub struct Reader {
    pub(crate) files: Files,
    pub(crate) manifest: Arc<Manifest>,
    /// The same version with all its columns. `manifest` may have only the columns that a view reads.
    pub(crate) whole: Arc<Manifest>,
    /// The cached results of [`current`](Self::current), without and with a compiler. `None` stands for this reader.
    pub(crate) current: [OnceLock<Option<Arc<Reader>>>; 2],
    pub(crate) derived: Arc<Derived>,
}

/// The state that is derived from the manifest. Readers that differ only in their folder handles share it.
#[derive(Debug, Default)]
pub(crate) struct Derived {
    /// The readers behind [`Reader::current`]. They hold the folder handle of the first caller.
    pub(crate) current: [OnceLock<Option<Reader>>; 2],
    staleness: OnceLock<Vec<Staleness>>,
    indexes: OnceLock<Vec<Arc<IndexCoverage>>>,
    readable: OnceLock<SchemaRef>,
    partitions: OnceLock<Option<PartitionMap>>,
    pub(crate) live_segments: LiveSegments,
    /// The estimated number of distinct values in each column that has been asked about.
    pub(crate) distinct: Mutex<HashMap<FieldId, f64>>,
}

impl Reader {
    /// Reads the version that `manifest` describes, with each cell as it is stored.
    pub fn new(files: Files, manifest: Arc<Manifest>) -> Self {
        Self {
            files,
            whole: manifest.clone(),
            manifest,
            current: Default::default(),
            derived: Arc::default(),
        }
    }

    /// Returns the same reader with another handle to the table's folder.
    #[must_use]
    pub fn through(&self, folder: &Folder) -> Self {
        Self {
            files: self.files.in_folder(folder.clone()),
            manifest: self.manifest.clone(),
            whole: self.whole.clone(),
            current: Default::default(),
            derived: self.derived.clone(),
        }
    }

    /// Returns a reader of the same rows through `manifest`, which may omit or rename columns.
    #[must_use]
    pub fn narrowed(&self, manifest: Arc<Manifest>) -> Self {
        Self { whole: self.whole.clone(), ..Self::new(self.files.clone(), manifest) }
    }

    /// The manifest with all columns, even if the reader is [`narrowed`](Self::narrowed).
    pub fn whole(&self) -> &Manifest {
        &self.whole
    }

    pub(crate) fn staleness(&self) -> &[Staleness] {
        self.derived.staleness.get_or_init(|| Staleness::of_all(&self.whole))
    }

    /// The manifest of the version that is read.
    pub fn manifest(&self) -> &Arc<Manifest> {
        &self.manifest
    }

    /// Each index, with what it covers.
    pub fn indexes(&self) -> &[Arc<IndexCoverage>] {
        let coverage = |index| Arc::new(IndexCoverage::of(&self.manifest, &self.as_read(index)));
        self.derived.indexes.get_or_init(|| self.manifest.indexes().iter().map(coverage).collect())
    }

    /// Removes the rows in which a key is computed on read from the coverage of `index`. The index's entries describe
    /// the stored cells.
    fn as_read(&self, index: &Arc<Index>) -> Arc<Index> {
        let mut index = index.clone();
        for id in index.definition.clone().fields() {
            if let Some(computed) = self.files.on_read(id) {
                let segments = Arc::make_mut(&mut index).segments.iter_mut();
                segments.for_each(|segment| Arc::make_mut(segment).coverage.shrink(&computed.rows));
            }
        }
        index
    }

    /// The table's columns, and then the hidden ones.
    pub fn readable_schema(&self) -> &SchemaRef {
        let schema = self.manifest.schema();
        self.derived.readable.get_or_init(|| {
            Column::schema(
                schema,
                &Column::all(schema).chain(Column::hidden(schema)).collect::<Vec<Column>>(),
            )
        })
    }

    /// Chooses the indexes and partitions that narrow down the rows for `condition`.
    pub(crate) fn path(&self, condition: Condition, indexes: &[Arc<IndexCoverage>]) -> AccessPath {
        let mut fields = self.manifest.schema().partition_fields();
        let partitions =
            fields.any(|field| condition.columns().contains(field.name())).then(|| {
                self.derived.partitions.get_or_init(|| PartitionMap::of(&self.manifest)).as_ref()
            });
        AccessPath::choose(condition, indexes, partitions.flatten())
    }

    pub(crate) fn filter_error(&self, error: FilterError) -> Error {
        match error {
            FilterError::UnknownColumn { column } => Error::not_found(
                Entity::Column,
                &column,
                self.readable_schema().fields().iter().map(|field| field.name()),
            ),
            other => Error::invalid(other),
        }
    }
}
