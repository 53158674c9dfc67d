//! A table at one version, ready to be read.

use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::SchemaRef;
use fragmenta_coverage::RowSet;
use fragmenta_filter::{FilterError, Predicate};
use fragmenta_format::{Entity, Error, Manifest, Result};
use fragmenta_planner::{AccessPath, IndexCoverage};

use crate::{Column, Files};

/// Reads one version of a table. What it works out from the manifest, it keeps for the next read.
#[derive(Debug)]
pub struct Reader {
    pub(crate) files: Files,
    pub(crate) manifest: Arc<Manifest>,
    indexes: OnceLock<Vec<Arc<IndexCoverage>>>,
    readable: OnceLock<SchemaRef>,
}

impl Reader {
    /// Reads the version that `manifest` describes.
    pub fn new(files: Files, manifest: Arc<Manifest>) -> Self {
        Self { files, manifest, indexes: OnceLock::new(), readable: OnceLock::new() }
    }

    /// The version.
    pub fn manifest(&self) -> &Arc<Manifest> {
        &self.manifest
    }

    /// The table's files.
    pub fn files(&self) -> &Files {
        &self.files
    }

    /// Each index, with what it covers.
    pub fn indexes(&self) -> &[Arc<IndexCoverage>] {
        let coverage = |index| Arc::new(IndexCoverage::of(&self.manifest, index));
        self.indexes.get_or_init(|| self.manifest.indexes().iter().map(coverage).collect())
    }

    /// The table's columns, and then the hidden ones.
    pub fn readable_schema(&self) -> &SchemaRef {
        let schema = self.manifest.schema();
        self.readable.get_or_init(|| {
            Column::schema(
                schema,
                &Column::all(schema).chain(Column::hidden(schema)).collect::<Vec<Column>>(),
            )
        })
    }

    /// Plans a scan of `columns` in the rows that pass `filter`. It does no I/O.
    pub fn plan(
        self: &Arc<Self>,
        columns: Vec<Column>,
        filter: Option<&Predicate>,
        use_indexes: bool,
    ) -> Result<ScanPlan> {
        let choose = |filter: &Predicate| -> Result<(Predicate, AccessPath)> {
            let condition =
                filter.bind(self.readable_schema()).map_err(|error| self.unfit(error))?;
            let indexes = if use_indexes { self.indexes() } else { &[] };
            Ok((filter.clone(), AccessPath::choose(condition, &self.manifest, indexes)))
        };
        Ok(ScanPlan {
            reader: self.clone(),
            schema: Column::schema(self.manifest.schema(), &columns),
            columns,
            filter: filter.map(choose).transpose()?,
            within: None,
            limit: None,
            batch_size: None,
        })
    }

    fn unfit(&self, error: FilterError) -> Error {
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

/// A scan that is ready to run, as often as wanted. Its `Display` is what `EXPLAIN` shows.
#[derive(Clone, Debug)]
pub struct ScanPlan {
    pub(crate) reader: Arc<Reader>,
    pub(crate) columns: Vec<Column>,
    pub(crate) schema: SchemaRef,
    pub(crate) filter: Option<(Predicate, AccessPath)>,
    pub(crate) within: Option<RowSet>,
    pub(crate) limit: Option<u64>,
    pub(crate) batch_size: Option<usize>,
}

impl ScanPlan {
    /// Looks at these rows only.
    #[must_use]
    pub fn within(self, rows: Option<RowSet>) -> Self {
        Self { within: rows, ..self }
    }

    /// Stops after so many rows.
    #[must_use]
    pub fn limit(self, rows: Option<u64>) -> Self {
        Self { limit: rows, ..self }
    }

    /// Gives at most so many rows in a batch.
    #[must_use]
    pub fn batch_size(self, rows: Option<usize>) -> Self {
        Self { batch_size: rows, ..self }
    }

    /// The schema of its batches.
    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub(crate) fn path(&self) -> Option<&AccessPath> {
        self.filter.as_ref().map(|(_, path)| path)
    }
}

impl fmt::Display for ScanPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let manifest = &self.reader.manifest;
        let columns: Vec<&str> =
            self.columns.iter().map(|column| column.field.name().as_str()).collect();
        write!(f, "version={}, columns=[{}]", manifest.version(), columns.join(", "))?;
        if let Some((filter, _)) = &self.filter {
            write!(f, ", filter={filter}")?;
        }
        if let Some(limit) = self.limit {
            write!(f, ", limit={limit}")?;
        }
        let search = self.path().and_then(|path| path.search.as_ref());
        let describe = |IndexCoverage { index, uncovered, .. }: &IndexCoverage| {
            format!(
                "{} ({}, uncovered_rows={})",
                index.definition.name,
                index.definition.method,
                uncovered.len()
            )
        };
        let indexes: Vec<String> = search
            .iter()
            .flat_map(|search| search.indexes())
            .map(|index| describe(index))
            .collect();
        let mut left =
            search.map_or_else(|| manifest.fragments().live().clone(), |search| search.uncovered());
        self.within.iter().for_each(|rows| left &= rows);
        write!(f, ", indexes=[{}], rows_left_to_scan={}", indexes.join(", "), left.len())
    }
}
