//! Plans for building an index, and for refreshing one.

mod spec;
mod wire;

use std::sync::Arc;

use fragmenta_coverage::{FragmentId, RowList, RowSet};
use fragmenta_format::{
    Entity, Error, Fragment, IndexDefinition, IndexId, Manifest, Options, Result, Schema, Segment,
    TableId, TransactionId, Version,
};
use fragmenta_indexes::{
    addressing, count_option, override_options, resolve_options, rows_per_range,
};

pub use self::spec::{IndexOptions, IndexSpec};
use crate::{IndexCoverage, balance, key};

const NUM_SEGMENTS: &str = "num_segments";
const TRAIN: &str = "train";

/// These say how a whole index is laid out, so a refresh cannot honour them.
const FULL_BUILD_OPTIONS: [&str; 3] = [TRAIN, "build_mode", "rows_per_range"];

/// Unless told otherwise, a build makes a segment for every so many rows, so that machines can share it.
const SEGMENT_ROWS: u64 = 32 << 20;

/// Which plan something belongs to. Its tasks and their results carry this too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// The table.
    pub table: TableId,
    /// The version that was planned from.
    pub version: Version,
    /// The id that the plan commits under, which is why it commits at most once.
    pub transaction: TransactionId,
}

impl Origin {
    /// The origin of a plan made from `manifest`.
    pub fn new(table: TableId, manifest: &Manifest, transaction: TransactionId) -> Self {
        Self { table, version: manifest.version(), transaction }
    }
}

/// Which index a plan's segments are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IndexTarget {
    /// A new one.
    New {
        /// Whether it takes the place of one with the same name.
        replace: bool,
    },
    /// One that exists.
    Existing(IndexId),
}

/// The work of creating or refreshing an index, pinned to one version of the table.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct IndexPlan {
    /// Its identity.
    pub origin: Origin,
    /// The index.
    pub definition: Arc<IndexDefinition>,
    /// Whether that index is new.
    pub target: IndexTarget,
    /// They can run in any order and any process, and more than once.
    pub tasks: Vec<IndexTask>,
}

/// The work of building one segment, or the ranges of one sorted order. It holds all that the build needs to know of the table.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct IndexTask {
    /// The plan that it belongs to.
    pub origin: Origin,
    /// The index, with this segment's own options.
    pub definition: Arc<IndexDefinition>,
    /// The table's columns.
    pub schema: Schema,
    /// The rows to index, by fragment, in order.
    pub sources: Vec<(Arc<Fragment>, RowSet)>,
}

impl IndexTask {
    /// The number of rows to index.
    pub fn row_count(&self) -> u64 {
        self.sources.iter().map(|(_, rows)| rows.len()).sum()
    }

    /// The rows to index, numbered as the segment numbers them.
    pub fn rows(&self) -> Result<RowList> {
        let rows = RowList::new(self.sources.iter().map(|(_, rows)| rows).collect());
        rows.ok_or_else(|| {
            Error::invalid(format!(
                "a segment holds from 1 to {} rows; raise {NUM_SEGMENTS}",
                u32::MAX
            ))
        })
    }

    /// What running it gave.
    pub fn result(&self, segments: Vec<Segment>) -> IndexResult {
        let sources =
            self.sources.iter().map(|(fragment, rows)| (fragment.id, rows.clone())).collect();
        IndexResult { origin: self.origin, segments, sources }
    }
}

/// What a task has built. No reader sees it until it is committed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct IndexResult {
    /// The plan that it belongs to.
    pub origin: Origin,
    /// The segments.
    pub segments: Vec<Segment>,
    /// The rows in them, by fragment.
    pub sources: Vec<(FragmentId, RowSet)>,
}

impl IndexPlan {
    /// Plans a new index over every live row.
    pub fn create(
        origin: Origin,
        manifest: &Manifest,
        name: &str,
        spec: &IndexSpec,
    ) -> Result<Self> {
        if name.is_empty() {
            return Err(Error::invalid("an index's name cannot be empty"));
        }
        if !spec.replace && manifest.index(name).is_ok() {
            return Err(Error::AlreadyExists { entity: Entity::Index, name: name.to_owned() });
        }
        let method = fragmenta_indexes::method(&spec.method)?;
        let keys = key::checked(method, &spec.keys, manifest.schema())?;

        let mut given = spec.options.0.clone();
        let (segments, train) = (take_segments(&mut given)?, take_train(&mut given)?);
        let options = resolve_options(method, &given, &[NUM_SEGMENTS, TRAIN])?;
        if segments.is_some() && rows_per_range(&options).is_some() {
            return Err(Error::invalid(format!(
                "option '{NUM_SEGMENTS}' does not go with build_mode = 'range', where rows_per_range sizes the segments"
            )));
        }
        let addressing = addressing(&options);
        let definition = Arc::new(IndexDefinition::new(
            name.to_owned(),
            method.name().to_owned(),
            keys,
            options,
            addressing,
        ));
        let rows = if train { manifest.fragments().live() } else { &RowSet::new() };
        let tasks = tasks(origin, manifest, &definition, rows, segments);
        Ok(Self { origin, definition, target: IndexTarget::New { replace: spec.replace }, tasks })
    }

    /// Plans segments for the live rows that an index does not cover, and for no others.
    pub fn refresh(
        origin: Origin,
        manifest: &Manifest,
        name: &str,
        options: &IndexOptions,
    ) -> Result<Self> {
        let index = manifest.index(name)?;
        let mut given = options.0.clone();
        if let Some(option) = FULL_BUILD_OPTIONS.iter().find(|option| given.contains_key(**option))
        {
            return Err(Error::invalid(format!(
                "option '{option}' is for creating an index, and a refresh does not take it"
            )));
        }
        let segments = take_segments(&mut given)?;
        let mut own = IndexDefinition::clone(&index.definition);
        own.options = override_options(
            fragmenta_indexes::method(&own.method)?,
            &own.options,
            &given,
            &[NUM_SEGMENTS],
        )?;
        let tasks = tasks(
            origin,
            manifest,
            &Arc::new(own),
            &IndexCoverage::of(manifest, index).uncovered,
            segments,
        );
        Ok(Self {
            origin,
            definition: index.definition.clone(),
            target: IndexTarget::Existing(index.id),
            tasks,
        })
    }
}

fn tasks(
    origin: Origin,
    manifest: &Manifest,
    definition: &Arc<IndexDefinition>,
    rows: &RowSet,
    segments: Option<u32>,
) -> Vec<IndexTask> {
    let sources = manifest.fragments().locate(rows);
    let weights: Vec<u64> = sources.iter().map(|(_, rows)| rows.len()).collect();
    let most_rows =
        if rows_per_range(&definition.options).is_some() { u32::MAX.into() } else { SEGMENT_ROWS };
    let segments = segments.map_or(rows.len().div_ceil(most_rows), u64::from);
    let mut sources = sources.into_iter().map(|(fragment, rows)| (fragment.clone(), rows));
    let task = |run: std::ops::Range<usize>| IndexTask {
        origin,
        definition: definition.clone(),
        schema: manifest.schema().clone(),
        sources: sources.by_ref().take(run.len()).collect(),
    };
    balance(&weights, segments as usize).into_iter().map(task).collect()
}

fn take_segments(options: &mut Options) -> Result<Option<u32>> {
    options.remove(NUM_SEGMENTS).map(|value| count_option(NUM_SEGMENTS, &value)).transpose()
}

fn take_train(options: &mut Options) -> Result<bool> {
    let parse = |value: String| {
        value.to_lowercase().parse().map_err(|_| {
            Error::invalid(format!("option '{TRAIN}' must be true or false, not '{value}'"))
        })
    };
    options.remove(TRAIN).map_or(Ok(true), parse)
}
