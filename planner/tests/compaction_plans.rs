//! Compaction plans, judged by a plain list of fragment sizes.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema as ArrowSchema};
use fragmenta_coverage::RowList;
use fragmenta_format::{
    Change, Counters, DataFile, Edit, Error, FieldId, FileRef, Fragment, Layer, Manifest,
    Partition, Schema, Stamp, TableId, TransactionId, Version,
};
use fragmenta_planner::{CompactionOptions, CompactionPlan, Origin};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const ROW_BYTES: u64 = 10;

/// The model of a fragment.
#[derive(Clone, Copy, Debug, Default)]
struct Shape {
    partition: u8,
    live: u32,
    deleted: u32,
    updated: u32,
    has_dropped_column: bool,
}

impl Shape {
    fn needs_rewrite(self, options: &CompactionOptions) -> bool {
        let limit = options.materialize_deletions_threshold * f64::from(self.live + self.deleted);
        (options.materialize_deletions && f64::from(self.deleted) > limit)
            || f64::from(self.updated) > limit
            || self.has_dropped_column
    }
}

/// Returns a manifest in which each fragment's id is its position in `shapes`.
fn manifest(shapes: &[Shape]) -> Manifest {
    let mut counters = Counters::default();
    let columns = ArrowSchema::new(vec![Field::new("a", DataType::Int32, true)]);
    let mut changes = vec![Change::SetSchema(Schema::new(&columns, &mut counters).unwrap())];
    let dropped = counters.take_field().unwrap();
    for shape in shapes {
        let data = |rows: u32| {
            let mut file = FileRef::default();
            file.size = u64::from(rows) * ROW_BYTES;
            let fields = [FieldId::new(0)].into_iter();
            let fields = fields.chain(shape.has_dropped_column.then_some(dropped));
            DataFile::new(file, fields.collect(), rows, 4)
        };
        let rows = counters.take_rows(shape.live + shape.deleted).unwrap();
        let first = |count: u32| rows.set().iter().take(count as usize).collect();
        let id = counters.take_fragment().unwrap();
        let partition = Partition::new(vec![shape.partition]);
        let mut fragment = Fragment::new(id, partition, rows.clone(), data(rows.count()));
        fragment.deleted = first(shape.deleted);
        let updated = RowList::new(first(shape.updated));
        fragment.layers.extend(updated.map(|rows| Arc::new(Layer::new(data(rows.count()), rows))));
        changes.push(Change::AddFragment(Arc::new(fragment)));
    }
    let stamp = Stamp { version: Version::new(1), ..Stamp::default() };
    let mut manifest = Manifest::default();
    manifest.apply(&Edit::new(stamp, "test", counters, changes)).unwrap();
    manifest
}

fn plan(shapes: &[Shape], options: &CompactionOptions) -> Result<CompactionPlan, Error> {
    let manifest = manifest(shapes);
    CompactionPlan::new(
        Origin::new(TableId::new(1), &manifest, TransactionId::new(2)),
        &manifest,
        options,
    )
}

/// Replaces each task's sources with the fragments that it would write. Returns the number of rows rewritten.
fn carry_out(plan: &CompactionPlan, shapes: &mut Vec<Shape>) -> u32 {
    let mut rewritten = 0;
    for task in plan.tasks.iter().rev() {
        let start = task.sources[0].get() as usize;
        let sources = start..start + task.sources.len();
        let rows: u32 = shapes[sources.clone()].iter().map(|shape| shape.live).sum();
        let partition = shapes[start].partition;
        let written = (0..rows).step_by(task.rows_per_fragment as usize).map(|done| Shape {
            partition,
            live: task.rows_per_fragment.min(rows - done),
            ..Shape::default()
        });
        shapes.splice(sources, written);
        rewritten += rows;
    }
    rewritten
}

fn shapes() -> impl Strategy<Value = Vec<Shape>> {
    let rarely = || prop_oneof![5 => Just(0), 1 => 1..5u32];
    let shape = (0..3u8, 1..20u32, rarely(), rarely(), prop::bool::weighted(0.05)).prop_map(
        |(partition, live, deleted, updated, has_dropped_column)| Shape {
            partition,
            live,
            deleted,
            updated: updated.min(live),
            has_dropped_column,
        },
    );
    vec(shape, 0..30).prop_map(|mut shapes| {
        shapes.sort_by_key(|shape| shape.partition);
        shapes
    })
}

fn options() -> impl Strategy<Value = CompactionOptions> {
    (1..60u32, prop::option::of(1..600u64), any::<bool>(), 0..5u8, any::<bool>()).prop_map(
        |(rows, bytes, materializes, tenths, is_size_tiered)| {
            let mut options = CompactionOptions::default();
            options.target_rows_per_fragment = rows;
            options.max_bytes_per_file = bytes;
            options.materialize_deletions = materializes;
            options.materialize_deletions_threshold = f64::from(tenths) / 10.0;
            options.is_size_tiered = is_size_tiered;
            options
        },
    )
}

fn target(options: &CompactionOptions) -> u32 {
    let fitting = options.max_bytes_per_file.map_or(u32::MAX, |bytes| (bytes / ROW_BYTES) as u32);
    fitting.clamp(1, options.target_rows_per_fragment)
}

proptest! {
    #![proptest_config(Config {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn each_task_rewrites_adjacent_fragments_of_one_partition_for_a_gain(
        shapes in shapes(),
        mut options in options(),
        limit in prop::option::of(0..12usize),
    ) {
        options.max_source_fragments = limit;
        let plan = plan(&shapes, &options)?;
        let target = target(&options);
        let all = Vec::from_iter(plan.tasks.iter().flat_map(|task| &task.sources).map(|id| id.get() as usize));
        prop_assert!(all.is_sorted_by(|a, b| a < b) && all.len() <= limit.unwrap_or(usize::MAX));
        for task in &plan.tasks {
            prop_assert_eq!(task.rows_per_fragment, target);
            prop_assert!(task.sources.windows(2).all(|pair| pair[0].get() + 1 == pair[1].get()));
            let sources = &shapes[task.sources[0].get() as usize..][..task.sources.len()];
            let rows: u32 = sources.iter().map(|shape| shape.live).sum();
            let needs_rewrite = |shape: &Shape| shape.needs_rewrite(&options);
            prop_assert!(sources.iter().all(|shape| shape.partition == sources[0].partition));
            prop_assert!(sources.iter().all(|shape| shape.live < target || needs_rewrite(shape)));
            prop_assert!(rows.div_ceil(target) < sources.len() as u32 || sources.iter().any(needs_rewrite));
            if options.is_size_tiered && sources.len() > 1 {
                prop_assert!(sources.len() >= 4 && sources.iter().all(|shape| 2 * shape.live <= rows));
            }
        }
        for (position, shape) in shapes.iter().enumerate().filter(|_| limit.is_none()) {
            prop_assert!(!shape.needs_rewrite(&options) || all.contains(&position));
        }
        prop_assert_eq!(CompactionPlan::from_bytes(&plan.to_bytes())?, plan);
    }

    #[test]
    fn repeated_compaction_comes_to_rest(mut shapes in shapes(), options in options()) {
        for _ in 0..10 {
            carry_out(&plan(&shapes, &options)?, &mut shapes);
        }
        prop_assert_eq!(plan(&shapes, &options)?.tasks, []);
        prop_assert!(!shapes.iter().any(|shape| shape.needs_rewrite(&options)));
    }

    #[test]
    fn size_tiers_rewrite_a_row_a_logarithmic_number_of_times(appends in vec(1..5u32, 1..60)) {
        let mut shapes = Vec::new();
        let mut rewritten = 0;
        for live in appends.iter().copied() {
            shapes.push(Shape { live, ..Shape::default() });
            rewritten += carry_out(&plan(&shapes, &CompactionOptions::size_tiered())?, &mut shapes);
        }
        let rows: u32 = appends.iter().sum();
        prop_assert!(rewritten <= rows * rows.ilog2());
        prop_assert!(shapes.len() as u32 <= 4 * (rows.ilog2() + 1));
    }
}

#[test]
fn options_out_of_range_are_refused() {
    for (rows, threshold) in [(0, 0.1), (1, -0.1), (1, 1.1), (1, f64::NAN)] {
        let mut options = CompactionOptions::default();
        options.target_rows_per_fragment = rows;
        options.materialize_deletions_threshold = threshold;
        assert!(matches!(plan(&[], &options), Err(Error::InvalidInput { .. })));
    }
}
