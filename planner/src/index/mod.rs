//! Plans for building an index, and for refreshing one.

mod siblings;
mod spec;
mod tasks;
mod wire;

use std::sync::Arc;

use fragmenta_coverage::{FragmentId, RowList, RowSet};
use fragmenta_format::{
    Addressing, Entity, Error, Fragment, Index, IndexDefinition, IndexId, Manifest, Options,
    Result, Schema, Scope, Segment,
};
use fragmenta_indexes::{addressing, inherit_options, override_options};

pub use self::spec::{IndexOptions, IndexSpec, option_name};
use self::tasks::{NUM_SEGMENTS, ROWS_PER_RANGE, TaskSizing};
pub(crate) use self::tasks::{SEGMENT_ROWS, by_rows};
use crate::{IndexCoverage, Origin, key};

const TRAIN: &str = "train";

/// Options that lay out a whole index, which a refresh therefore cannot take.
const FULL_BUILD_OPTIONS: [&str; 3] = [TRAIN, "build_mode", ROWS_PER_RANGE];

/// Which index a plan's segments are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IndexTarget {
    /// A new index.
    New {
        /// Whether it replaces an index of the same name.
        replace: bool,
    },
    /// An existing index.
    Existing(IndexId),
    /// An existing index without segments, whose options the plan changes.
    Redefined(IndexId),
}

/// A plan to create or refresh an index, pinned to one version of the table.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct IndexPlan {
    /// The plan's identity.
    pub origin: Origin,
    /// The index.
    pub definition: Arc<IndexDefinition>,
    /// Whether the index is new or exists already.
    pub target: IndexTarget,
    /// Partitions that the commit adds to the scope of an existing index.
    pub widening: Option<Scope>,
    /// The tasks, which can run in any order, in any process, and more than once.
    pub tasks: Vec<IndexTask>,
}

/// A task that builds one segment or, in range mode, one segment for each range of keys. It carries
/// all the table metadata that the build needs.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct IndexTask {
    /// The plan that the task belongs to.
    pub origin: Origin,
    /// The index, with this segment's own options.
    pub definition: Arc<IndexDefinition>,
    /// The table's columns.
    pub schema: Schema,
    /// The rows to index, by fragment, in order.
    pub sources: Vec<(Arc<Fragment>, RowSet)>,
    /// The external path to write the segments to, if any.
    pub location: Option<String>,
    /// The maximum number of threads for the whole plan, if the table sets one.
    pub max_threads: Option<u64>,
}

impl IndexTask {
    /// Returns the number of rows to index.
    pub fn row_count(&self) -> u64 {
        self.sources.iter().map(|(_, rows)| rows.len()).sum()
    }

    /// Returns the rows to index. A row's position in the list is its ordinal in the segment.
    pub fn rows(&self) -> Result<RowList> {
        let rows = RowList::new(self.sources.iter().map(|(_, rows)| rows).collect());
        rows.ok_or_else(|| {
            Error::invalid(format!(
                "a segment holds from 1 to {} rows; raise {NUM_SEGMENTS}",
                u32::MAX
            ))
        })
    }

    /// Returns the task's result, given the segments that it built.
    pub fn result(&self, segments: Vec<Segment>) -> IndexResult {
        let sources =
            self.sources.iter().map(|(fragment, rows)| (fragment.id, rows.clone())).collect();
        IndexResult { origin: self.origin, segments, sources }
    }
}

/// The segments that a task has built. No reader sees them until they are committed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct IndexResult {
    /// The plan that the result belongs to.
    pub origin: Origin,
    /// The segments.
    pub segments: Vec<Segment>,
    /// The rows in the segments, by fragment.
    pub sources: Vec<(FragmentId, RowSet)>,
}

impl IndexPlan {
    /// Plans a new index over every live row in its partitions. `workers` is the number of workers
    /// that will share the tasks.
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
        let task_sizing = TaskSizing::take(&mut given, manifest, method.name(), workers)?;
        let train = take_train(&mut given)?;
        if !train {
            task_sizing.check_unused()?;
        }
        let name = name.to_owned();
        let method_name = method.name().to_owned();
        let mut definition =
            IndexDefinition::new(name, method_name, keys, Options::new(), Addressing::RowId);
        let earlier = manifest.ranking_like(&definition).filter(|_| spec.inherits);
        let earlier = earlier.max_by_key(|index| index.precedence());
        let inherited = earlier.map(|index| method.inherited(&index.definition.options));
        let inherited = inherited.unwrap_or_default();
        let mut options = inherit_options(method, &inherited, &given, &[NUM_SEGMENTS, TRAIN])?;
        task_sizing.size_ranges(&given, &mut options)?;
        (definition.addressing, definition.options) = (addressing(&options), options);
        definition.scope = spec.scope(manifest)?;
        let definition = Arc::new(definition);
        let rows =
            if train { definition.scope.rows(manifest.fragments()) } else { Default::default() };
        let tasks = task_sizing.tasks(origin, manifest, &definition, &rows);
        Ok(Self {
            origin,
            definition,
            target: IndexTarget::New { replace: spec.replace },
            widening: None,
            tasks,
        })
    }

    /// Plans segments for exactly the uncovered live rows in an index's scope. An index without segments also accepts
    /// options for the whole index, such as another analyzer.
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

    /// Plans to [`create`](Self::create) an index. If it exists, the plan instead adds the
    /// partitions of `spec` to its scope and builds their uncovered rows.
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
        let mut given = spec.options.0.clone();
        let scope = spec.scope(manifest)?;
        let built = if take_train(&mut given)? { scope.clone() } else { Scope::NONE };
        Ok(Self {
            widening: Some(scope),
            ..Self::fill(origin, manifest, index, given, &built, workers)?
        })
    }

    /// Plans segments for the uncovered rows of an existing index in the partitions `within`.
    fn fill(
        origin: Origin,
        manifest: &Manifest,
        index: &Arc<Index>,
        mut given: Options,
        within: &Scope,
        workers: usize,
    ) -> Result<Self> {
        let mut definition = IndexDefinition::clone(&index.definition);
        let method = fragmenta_indexes::method(&definition.method)?;
        let options = &index.definition.options;
        let task_sizing = TaskSizing::take(&mut given, manifest, method.name(), workers)?;
        let overridden = override_options(method, options, &given, &[NUM_SEGMENTS]);
        // An index without segments may change any option, because no stored data depends on the
        // old ones.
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
        task_sizing.check_ranges(options)?;
        let definition = Arc::new(definition);
        let rows =
            &IndexCoverage::of(manifest, index).uncovered & &within.rows(manifest.fragments());
        let tasks = task_sizing.tasks(origin, manifest, &definition, &rows);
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
