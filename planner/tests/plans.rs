//! Plans, on manifests that point to no real file.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema as ArrowSchema};
use fragmenta_coverage::{RowId, RowList, RowSet};
use fragmenta_filter::{Predicate, col};
use fragmenta_format::*;
use fragmenta_planner::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const CURRENT: SegmentVersions = SegmentVersions::new(1, 1);

fn change(manifest: &mut Manifest, change: impl FnOnce(&mut Counters) -> Change) {
    let mut counters = manifest.counters();
    let changes = vec![change(&mut counters)];
    manifest
        .apply(&Edit::new(
            Stamp { version: manifest.version().next(), ..Stamp::default() },
            "test",
            counters,
            changes,
        ))
        .unwrap();
}

fn table(fragment_rows: &[u32]) -> Manifest {
    let mut manifest = Manifest::default();
    let columns = ArrowSchema::new(
        ["a", "b", "c"].map(|name| Field::new(name, DataType::Int32, true)).to_vec(),
    );
    change(&mut manifest, |counters| Change::SetSchema(Schema::new(&columns, counters).unwrap()));
    for rows in fragment_rows {
        change(&mut manifest, |counters| {
            let data = DataFile::new(FileRef::default(), Vec::new(), *rows, 1);
            Change::AddFragment(Arc::new(Fragment::new(
                counters.take_fragment().unwrap(),
                Default::default(),
                counters.take_rows(*rows).unwrap(),
                data,
            )))
        });
    }
    manifest
}

fn origin(manifest: &Manifest) -> Origin {
    Origin::new(TableId::new(1), manifest, TransactionId::new(2))
}

fn index(
    manifest: &mut Manifest,
    name: &str,
    spec: IndexSpec,
    covered: &RowSet,
    versions: SegmentVersions,
) {
    let definition =
        IndexPlan::create(origin(manifest), manifest, name, &spec, 1).unwrap().definition;
    change(manifest, |counters| Change::DefineIndex {
        index: counters.take_index().unwrap(),
        definition,
    });
    if let Some(built) = RowList::new(covered.clone()) {
        let index = manifest.index(name).unwrap().id;
        let segment = Segment::new(FileRef::default(), built, Options::new(), versions);
        change(manifest, |_| Change::AddSegment { index, segment: Arc::new(segment) });
    }
}

fn first(count: u64) -> RowSet {
    RowSet::consecutive(RowId::new(0), count)
}

/// Returns the minimum weight of the heaviest of `parts` runs, by trying every split.
fn lightest(weights: &[u64], parts: usize) -> u64 {
    if parts == 1 {
        return weights.iter().sum();
    }
    (1..=weights.len() - parts + 1)
        .map(|cut| lightest(&weights[..cut], 1).max(lightest(&weights[cut..], parts - 1)))
        .min()
        .unwrap()
}

proptest! {
    #![proptest_config(Config {
        cases: 200,
        rng_seed: RngSeed::Fixed(0xf4a6),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn runs_are_contiguous_and_as_even_as_can_be(weights in vec(1..30u64, 1..9), parts in 1..12usize) {
        let runs = balance(&weights, parts);
        prop_assert_eq!(runs.len(), parts.min(weights.len()));
        prop_assert!(runs.iter().cloned().flatten().eq(0..weights.len()) && runs.iter().all(|run| !run.is_empty()));
        let heaviest = runs.iter().map(|run| weights[run.clone()].iter().sum::<u64>()).max();
        prop_assert_eq!(heaviest, Some(lightest(&weights, runs.len())));
    }

    #[test]
    fn a_compaction_groups_small_neighbours_and_only_where_that_leaves_fewer(sizes in vec(1..12u32, 0..20), target in 1..15u32, most in 1..25usize) {
        let manifest = table(&sizes);
        let mut options = CompactionOptions::default();
        (options.target_rows_per_fragment, options.max_source_fragments) = (target, Some(most));
        let plan = CompactionPlan::new(origin(&manifest), &manifest, &options)?;
        let all: Vec<u32> = plan.tasks.iter().flat_map(|task| &task.sources).map(|id| id.get()).collect();
        prop_assert!(all.len() <= most && all.windows(2).all(|pair| pair[0] < pair[1]));
        for task in &plan.tasks {
            let rows: Vec<u32> = task.sources.iter().map(|id| sizes[id.get() as usize]).collect();
            prop_assert!(task.sources.windows(2).all(|pair| pair[0].get() + 1 == pair[1].get()));
            prop_assert!(rows.iter().all(|count| *count < target) && rows.iter().sum::<u32>().div_ceil(target) < rows.len() as u32);
        }
        if sizes.len() > 1 && most > 1 && sizes.iter().sum::<u32>() <= target {
            prop_assert_eq!(all.len(), sizes.len().min(most));
        }
        prop_assert_eq!(CompactionPlan::from_bytes(&plan.to_bytes())?, plan);
    }

    #[test]
    fn a_refresh_builds_the_uncovered_live_rows_and_no_others(sizes in vec(2..9u32, 1..9), marks in vec(0..4u8, 80), segments in 1..5usize) {
        let mut manifest = table(&sizes);
        let all = manifest.fragments().live().clone();
        let marked = |mark: u8| all.iter().filter(|row| marks[row.get() as usize] >= mark).collect::<RowSet>();
        index(&mut manifest, "i", IndexSpec::zonemap("a").with("rows_per_zone", 5), &marked(2), CURRENT);
        let deleted: RowSet = manifest.fragments().iter().map(|fragment| fragment.rows.last()).collect();
        change(&mut manifest, |_| Change::DeleteRows(deleted.clone()));
        let expected: Vec<RowId> = all.iter().filter(|row| marks[row.get() as usize] < 2 && !deleted.contains(*row)).collect();

        let plan = IndexPlan::refresh(origin(&manifest), &manifest, "I", &IndexOptions::new().with("NUM_SEGMENTS", segments), 1)?;
        let sources: Vec<_> = plan.tasks.iter().flat_map(|task| &task.sources).collect();
        prop_assert_eq!(&sources.iter().flat_map(|(_, rows)| rows.iter()).collect::<Vec<_>>(), &expected);
        prop_assert_eq!(plan.tasks.len(), segments.min(sources.len()));
        prop_assert!(plan.tasks.iter().all(|task| task.definition.options["rows_per_zone"] == "5"));

        let status = IndexCoverage::of(&manifest, manifest.index("i")?).status(&manifest);
        prop_assert_eq!((status.unindexed_rows, status.unindexed_fragments), (expected.len() as u64, sources.len() as u64));

        prop_assert_eq!(&IndexPlan::from_bytes(&plan.to_bytes())?, &plan);
        for task in &plan.tasks {
            prop_assert_eq!(&IndexTask::from_bytes(&task.to_bytes())?, task);
            let result = task.result(vec![Segment::new(FileRef::default(), task.rows()?, Options::new(), CURRENT)]);
            prop_assert_eq!(IndexResult::from_bytes(&result.to_bytes())?, result);
            prop_assert!(IndexResult::from_bytes(&task.to_bytes()).is_err());
        }
    }
}

#[test]
fn a_segment_of_an_unknown_version_covers_nothing() {
    let mut manifest = table(&[10]);
    index(&mut manifest, "i", IndexSpec::btree("a"), &first(10), SegmentVersions::new(99, 1));
    let coverage = IndexCoverage::of(&manifest, manifest.index("i").unwrap());
    assert_eq!((coverage.segments.len(), coverage.uncovered.len()), (0, 10));
}

#[test]
fn the_percentage_is_rounded_down() {
    let percent = |rows: &[u32], covered: u64| {
        let mut manifest = table(rows);
        index(&mut manifest, "i", IndexSpec::btree("a"), &first(covered), CURRENT);
        IndexCoverage::of(&manifest, manifest.index("i").unwrap())
            .status(&manifest)
            .indexed_percent()
    };
    assert_eq!(
        [percent(&[3], 2), percent(&[100_000], 99_999), percent(&[], 0)],
        [Some(66.66), Some(99.99), None]
    );
}

#[test]
fn indexes_are_searched_wherever_they_can_spare_a_row() {
    let mut manifest = table(&[100]);
    index(&mut manifest, "a_zones", IndexSpec::zonemap("a"), &first(100), CURRENT);
    index(&mut manifest, "a_tree", IndexSpec::btree("a"), &first(90), CURRENT);
    index(&mut manifest, "b_empty", IndexSpec::btree("b"), &first(0), CURRENT);
    index(&mut manifest, "b_zones", IndexSpec::zonemap("b"), &first(70), CURRENT);
    let indexes: Vec<_> = manifest
        .indexes()
        .iter()
        .map(|index| Arc::new(IndexCoverage::of(&manifest, index)))
        .collect();
    let choice = |predicate: Predicate| {
        let path =
            AccessPath::choose(predicate.bind(manifest.schema().arrow()).unwrap(), &indexes, None);
        let names = |search: &Search| {
            search
                .indexes()
                .iter()
                .map(|index| index.index.definition.name.clone())
                .collect::<Vec<_>>()
                .join(" ")
        };
        path.search.map(|search| (names(&search), search.uncovered().len(), path.rest.is_some()))
    };
    let [a, b, c] = ["a", "b", "c"].map(|name| move || col(name).eq(1));

    assert_eq!(choice(!a()), Some(("a_tree".into(), 10, false)));
    assert_eq!(choice(a().and(b())), Some(("a_tree b_empty b_zones".into(), 10, false)));
    assert_eq!(choice(a().or(b())), Some(("a_tree b_empty b_zones".into(), 30, false)));
    assert_eq!(choice(!(a().or(c()))), Some(("a_tree".into(), 10, true)));
    assert_eq!(choice(a().and(c()).or(b())), Some(("b_empty b_zones a_tree".into(), 30, false)));
    assert_eq!(choice(a().or(c())), None);
}
