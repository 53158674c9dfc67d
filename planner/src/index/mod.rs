//! Plans for building an index, and for refreshing one.

mod spec;
mod tasks;
mod wire;

use std::sync::Arc;

use fragmenta_coverage::{FragmentId, RowList, RowSet};
use fragmenta_format::{
    Addressing, Entity, Error, Fragment, Index, IndexDefinition, IndexId, Manifest, Options,
    Result, Schema, Scope, Segment, TableId, TransactionId, Version,
};
use fragmenta_indexes::{addressing, inherit_options, override_options, rows_per_range};

pub use self::spec::{IndexOptions, IndexSpec};
use self::tasks::{Cut, NUM_SEGMENTS};
pub(crate) use self::tasks::{SEGMENT_ROWS, by_rows};
use crate::{IndexCoverage, key};

const ROWS_PER_RANGE: &str = "rows_per_range";
const TRAIN: &str = "train";

/// These say how a whole index is laid out, so a refresh cannot honour them.
const FULL_BUILD_OPTIONS: [&str; 3] = [TRAIN, "build_mode", ROWS_PER_RANGE];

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
    /// One that exists and has no segment, which the plan gives other options.
    Redefined(IndexId),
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
    /// Partitions that the commit adds to the scope of an index that exists.
    pub widening: Option<Scope>,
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
    /// The external path that its segments are written under, if any.
    pub location: Option<String>,
    /// The most threads that the whole of its plan may use, if the table limits them.
    pub max_threads: Option<u64>,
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
    /// Plans a new index over every live row of its partitions, for so many `workers` to share.
    pub fn create(
        origin: Origin,
        manifest: &Manifest,
        name: &str,
        spec: &IndexSpec,
        workers: usize,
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
        let (cut, train) =
            (Cut::take(&mut given, manifest, method.name(), workers)?, take_train(&mut given)?);
        if !train {
            cut.check_unused()?;
        }
        let (name, method_name) = (name.to_owned(), method.name().to_owned());
        let mut definition =
            IndexDefinition::new(name, method_name, keys, Options::new(), Addressing::RowId);
        let earlier = manifest.ranking_like(&definition).max_by_key(|index| index.id);
        let inherited = earlier.map(|index| method.inherited(&index.definition.options));
        let mut options = inherit_options(
            method,
            &inherited.unwrap_or_default(),
            &given,
            &[NUM_SEGMENTS, TRAIN],
        )?;
        if rows_per_range(&options).is_some() {
            if cut.num_segments.is_some() {
                return Err(Error::invalid(format!(
                    "option '{NUM_SEGMENTS}' does not go with build_mode = 'range', where {ROWS_PER_RANGE} sizes the segments"
                )));
            }
            let sized = cut.sizing.rows.filter(|_| !given.contains_key(ROWS_PER_RANGE));
            options
                .extend(sized.map(|rows| {
                    (ROWS_PER_RANGE.to_owned(), rows.min(u32::MAX.into()).to_string())
                }));
        }
        cut.check_ranges(&options)?;
        (definition.addressing, definition.options) = (addressing(&options), options);
        definition.scope = spec.scope(manifest)?;
        let definition = Arc::new(definition);
        let rows =
            if train { definition.scope.rows(manifest.fragments()) } else { Default::default() };
        let tasks = cut.tasks(origin, manifest, &definition, &rows);
        Ok(Self {
            origin,
            definition,
            target: IndexTarget::New { replace: spec.replace },
            widening: None,
            tasks,
        })
    }

    /// Plans segments for the live rows in an index's scope that it does not cover, and for no others.
    /// An index with no segment may be given any option, such as another analyzer.
    pub fn refresh(
        origin: Origin,
        manifest: &Manifest,
        name: &str,
        options: &IndexOptions,
        workers: usize,
    ) -> Result<Self> {
        let index = manifest.index(name)?;
        if let Some(option) =
            FULL_BUILD_OPTIONS.iter().find(|option| options.0.contains_key(**option))
        {
            return Err(Error::invalid(format!(
                "option '{option}' is for creating an index, and a refresh does not take it"
            )));
        }
        Self::fill(origin, manifest, index, options.0.clone(), &index.definition.scope, workers)
    }

    /// Plans to [`create`](Self::create) an index or, if it exists, to add the partitions of `spec` to its
    /// scope and to build what it lacks in those.
    pub fn ensure(
        origin: Origin,
        manifest: &Manifest,
        name: &str,
        spec: &IndexSpec,
        workers: usize,
    ) -> Result<Self> {
        let Some(index) = manifest.index(name).ok().filter(|_| !spec.replace) else {
            return Self::create(origin, manifest, name, spec, workers);
        };
        if !spec.describes(&index.definition, manifest.schema())? {
            return Err(Error::invalid(format!(
                "index '{name}' exists already, with another method or key"
            )));
        }
        let (mut given, scope) = (spec.options.0.clone(), spec.scope(manifest)?);
        let built =
            if take_train(&mut given)? { scope.clone() } else { Scope::Only(Default::default()) };
        Ok(Self {
            widening: Some(scope),
            ..Self::fill(origin, manifest, index, given, &built, workers)?
        })
    }

    fn fill(
        origin: Origin,
        manifest: &Manifest,
        index: &Arc<Index>,
        mut given: Options,
        within: &Scope,
        workers: usize,
    ) -> Result<Self> {
        let mut definition = IndexDefinition::clone(&index.definition);
        let (method, options) =
            (fragmenta_indexes::method(&definition.method)?, &index.definition.options);
        let cut = Cut::take(&mut given, manifest, method.name(), workers)?;
        let overridden = override_options(method, options, &given, &[NUM_SEGMENTS]);
        // With no segment, the index has nothing that other options could disagree with.
        let is_redefined = overridden.is_err() && index.segments.is_empty();
        definition.options = match is_redefined {
            true => inherit_options(method, &method.chosen(options), &given, &[NUM_SEGMENTS])?,
            false => overridden?,
        };
        definition.addressing = addressing(&definition.options);
        let differs = |option: &&&str| definition.options.get(**option) != options.get(**option);
        if let Some(option) = FULL_BUILD_OPTIONS.iter().find(differs) {
            return Err(Error::invalid(format!(
                "option '{option}' cannot change in an index that exists"
            )));
        }
        cut.check_ranges(options)?;
        let (definition, rows) = (
            Arc::new(definition),
            &IndexCoverage::of(manifest, index).uncovered & &within.rows(manifest.fragments()),
        );
        let tasks = cut.tasks(origin, manifest, &definition, &rows);
        let (definition, target) = match is_redefined {
            true => (definition, IndexTarget::Redefined(index.id)),
            false => (index.definition.clone(), IndexTarget::Existing(index.id)),
        };
        Ok(Self { origin, definition, target, widening: None, tasks })
    }
}

fn take_train(options: &mut Options) -> Result<bool> {
    let parse = |value: String| {
        value.to_lowercase().parse().map_err(|_| {
            Error::invalid(format!("option '{TRAIN}' must be true or false, not '{value}'"))
        })
    };
    options.remove(TRAIN).map_or(Ok(true), parse)
}
