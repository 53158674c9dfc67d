//! The table properties that configure the engine.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fragmenta::arrow::array::{ArrayRef, Int64Array, ListArray, RecordBatch, StringArray};
use fragmenta::arrow::datatypes::Float32Type;
use fragmenta::{
    Database, DatabaseOptions, Error, IndexSpec, Match, Monitor, Order, SearchMode, Table,
    VectorQuery, Warning, WriteOptions, col,
};
use fragmenta_commit::Environment;
use fragmenta_testkit::{OpenDatabase, TestEnvironment, TestStore};

use crate::fixtures::*;

fn set(table: &Table, name: &str, value: &str) {
    table.set_properties(&[(name, Some(value))]).unwrap();
}

fn skipped(index: &str, rows: u64) -> Vec<Warning> {
    vec![Warning::SkippedRows { indexes: vec![index.to_owned()], rows }]
}

fn segment_rows(table: &Table) -> Vec<u64> {
    table.indexes().unwrap()[0].segments.iter().map(|segment| segment.rows).collect()
}

#[test]
fn fast_mode_reads_only_covered_rows_and_writes_ignore_it() {
    let (store, table) = table(100_000, 50_000);
    table.create_index("i", IndexSpec::btree("key")).unwrap();
    table.append(rows(100_000..100_100)).unwrap();
    set(&table, "global-index.search-mode", "fast");
    for (filter, covered) in [(col("key").eq(3), 10_000), (col("key").ge(0), 100_000)] {
        let scan = table.scan().unwrap().filter(filter);
        assert_eq!((scan.count().unwrap(), ids(scan.clone()).len()), (covered, covered as usize));
        assert!(ids(scan.clone().order_by([Order::descending("id")]).limit(1))[0] < 100_000);
        assert_eq!(scan.warnings().unwrap(), skipped("i", 100));
        assert_eq!(scan.search_mode(SearchMode::Full).count().unwrap(), covered + covered / 1000);
    }
    assert_eq!(table.scan().unwrap().filter(col("id").ge(0)).count().unwrap(), 100_100);

    let threes = |database: Database| {
        database.table("t").unwrap().scan().unwrap().filter(col("key").eq(3)).count().unwrap()
    };
    assert_eq!(
        threes(store.open().with_property("scalar-index.search-mode", Some("detail")).unwrap()),
        10_010
    );
    assert_eq!(
        threes(store.open().with_property("vector-index.search-mode", Some("full")).unwrap()),
        10_000
    );
    assert_eq!(
        threes(store.open().with_property("global-index.enabled", Some("false")).unwrap()),
        10_010
    );

    assert_eq!(
        table.upsert(rows(100_099..100_100), &["key"], &WriteOptions::new()).unwrap().rows_updated,
        10_010
    );
    assert_eq!(table.delete(col("key").eq(3)).unwrap().rows_deleted, 10_010);
}

#[test]
fn each_family_has_its_own_mode() {
    let batch = |id: i64| {
        let columns: [(&str, ArrayRef); 3] = [
            ("id", Arc::new(Int64Array::from(vec![id]))),
            ("body", Arc::new(StringArray::from(vec!["fox"]))),
            (
                "v",
                Arc::new(ListArray::from_iter_primitive::<Float32Type, _, _>([Some([Some(
                    id as f32,
                )])])),
            ),
        ];
        RecordBatch::try_from_iter(columns).unwrap()
    };
    let table = Database::in_memory().create_table("t", batch(0)).unwrap();
    for (name, spec) in [
        ("s", IndexSpec::btree("id")),
        ("t", IndexSpec::fts("body")),
        ("v", IndexSpec::ivf_flat("v")),
    ] {
        table.create_index(name, spec).unwrap();
    }
    table.append(batch(1)).unwrap();
    let (text, near) = (
        || table.search(Match::new("body", "fox"), 5).unwrap(),
        || table.search(VectorQuery::new("v", [1.0]), 5).unwrap(),
    );
    let found = || {
        let filtered = |filter| table.scan().unwrap().filter(filter).count().unwrap() as usize;
        let hits = [text(), near(), near().filter(col("id").ge(0))]
            .map(|search| search.hits().unwrap().len());
        [
            filtered(col("id").ge(0)),
            filtered(col("body").has_words("fox")),
            hits[0],
            hits[1],
            hits[2],
        ]
    };
    for (family, expected) in
        [("scalar", [1, 2, 2, 2, 1]), ("full-text", [2, 1, 1, 2, 2]), ("vector", [2, 2, 2, 1, 1])]
    {
        let name = format!("{family}-index.search-mode");
        set(&table, &name, "FAST");
        assert_eq!(found(), expected, "{family}");
        table.set_properties(&[(&name, None)]).unwrap();
    }
    assert_eq!(found(), [2; 5]);
    assert_eq!(text().search_mode(SearchMode::Fast).warnings().unwrap(), skipped("t", 1));
    assert_eq!(near().search_mode(SearchMode::Fast).warnings().unwrap(), skipped("v", 1));
}

#[test]
fn with_indexes_disabled_no_segment_is_read() {
    let (store, table) = table(100, 50);
    table.create_index("i", IndexSpec::btree("key")).unwrap();
    table.create_index("j", IndexSpec::fts("name")).unwrap();
    set(&table, "global-index.enabled", "false");
    store.take_requests();
    assert_eq!(ids_where(&table, col("key").eq(3)).len(), 10);
    assert_eq!(table.search(Match::new("name", "17"), 5).unwrap().hits().unwrap().len(), 1);
    assert!(store.take_requests().iter().all(|request| !request.path.ends_with(".segment")));
}

#[test]
fn the_update_policy_refuses_an_update_or_uncovers_its_partitions() {
    let options = WriteOptions::new().partition_by(["key"]);
    let table = Database::in_memory().create_table_with("t", rows(0..100), &options).unwrap();
    table.create_index("by_name", IndexSpec::btree("name")).unwrap();
    table.create_index("by_id", IndexSpec::btree("id")).unwrap();
    table.drop_index_in("by_name", &"key=9".parse().unwrap()).unwrap();
    let (early, covered) = (set_name(&table, &[0], "x"), || -> Vec<u64> {
        table.indexes().unwrap().iter().map(|index| index.indexed_rows).collect()
    });

    set(&table, "global-index.column-update-action", "throw_error");
    assert!(commit(&table, early).unwrap_err().to_string().contains("by_name"));
    commit(&table, set_name(&table, &[99], "outside the scope")).unwrap();
    assert_eq!(covered(), [100, 90]);

    set(&table, "global-index.column-update-action", "DROP_PARTITION_INDEX");
    commit(&table, set_name(&table, &[0, 15], "x")).unwrap();
    assert_eq!(covered(), [100, 70]);
    assert_eq!(table.refresh_index("by_name").unwrap().rows_indexed, 20);
}

#[test]
fn a_writer_waits_only_for_indexes_that_cover_its_partition_and_a_timeout_names_its_version() {
    let (store, clock) = (TestStore::new(), Arc::new(TestEnvironment::new(1)));
    let database =
        Database::with_store(Arc::new(store), DatabaseOptions::new().environment(clock.clone()));
    let options = WriteOptions::new()
        .partition_by(["key"])
        .property("visibility-callback.enabled", "true")
        .property("visibility-callback.timeout", "2 s");
    let table = database.create_table_with("t", rows(0..2), &options).unwrap();
    table.create_index("i", IndexSpec::btree("id")).unwrap();
    table.append(rows(5..6)).unwrap();
    commit(&table, set_name(&table, &[0], "no key")).unwrap();
    table.append_with(rows(10..11), &WriteOptions::new().refresh(true)).unwrap();

    let start = clock.now().get();
    let error = table.append(rows(11..12)).unwrap_err();
    assert!(
        matches!(error, Error::Unindexed { version: made, .. } if made.get() == version(&table)),
        "{error}"
    );
    assert_eq!(clock.now().get() - start, Duration::from_secs(2).as_micros() as i64);
    assert_eq!(ids_where(&table, col("id").eq(11)), [11]);
}

#[test]
fn sizing_properties_cut_builds_and_bound_merges() {
    let (_, table) = table(1000, 400);
    set(&table, "sorted-index.records-per-range", "300");
    set(&table, "global-index.row-count-per-shard", "100");
    let build = |spec: IndexSpec| {
        table.create_index("i", spec.replacing()).map(|_| segment_rows(&table)).unwrap()
    };
    assert_eq!(build(IndexSpec::bitmap("key")), [300, 300, 300, 100]);
    assert_eq!(build(IndexSpec::btree("id").with("build_mode", "range")), [300, 300, 300, 100]);
    assert_eq!(
        build(IndexSpec::btree("id").with("sorted-index.records-per-range", 600)),
        [600, 400]
    );
    assert_eq!(build(IndexSpec::btree("id").with("num_segments", 1)), [1000]);
    assert_eq!(build(IndexSpec::fts("name")), [100; 10]);
    assert_eq!(table.maintenance().run().unwrap(), []);
    set(&table, "global-index.build.max-shard", "4");
    assert_eq!(build(IndexSpec::fts("name")), [250; 4]);
    assert_eq!(ids_where(&table, col("name").has_words("777")), [777]);
}

#[test]
fn a_build_keeps_to_its_threads() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
    for property in ["global-index.thread-num", "sorted-index.build.max-parallelism"] {
        let ((_, table), threads) = (table(1000, 50), Arc::new(Mutex::new(HashSet::new())));
        set(&table, property, "2");
        let seen = threads.clone();
        let monitor = Monitor::new()
            .on_progress(move |_| _ = seen.lock().unwrap().insert(rayon::current_num_threads()));
        pool.install(|| {
            table
                .with_monitor(monitor)
                .create_index("i", IndexSpec::btree("id").with("num_segments", 20))
        })
        .unwrap();
        assert_eq!(*threads.lock().unwrap(), [2].into());
    }
}

fn segments_below(folder: &Path) -> Vec<PathBuf> {
    let tables = folder.join("tables").read_dir().into_iter().flatten().flatten();
    tables
        .flat_map(|table| table.path().join("indexes").read_dir().into_iter().flatten().flatten())
        .map(|file| file.path())
        .collect()
}

#[test]
fn tables_share_an_external_path_that_vacuum_verify_and_maintenance_follow() {
    let (folder, clock) = (tempfile::tempdir().unwrap(), Arc::new(TestEnvironment::new(1)));
    let open = |store: &TestStore| {
        Database::with_store(
            Arc::new(store.clone()),
            DatabaseOptions::new().environment(clock.clone()),
        )
    };
    let (store, path) = (TestStore::new(), format!("file://{}", folder.path().display()));
    let options = WriteOptions::new().property("global-index.external-path", &path);
    let [a, b] =
        ["a", "b"].map(|name| open(&store).create_table_with(name, rows(0..10), &options).unwrap());
    for table in [&a, &b] {
        table.create_index("i", IndexSpec::btree("id")).unwrap();
        table.append_with(rows(10..20), &WriteOptions::new().refresh(true)).unwrap();
    }
    a.optimize_index("i", None).unwrap();
    assert!(store.paths().iter().all(|path| !path.ends_with(".segment")));
    assert_eq!(segments_below(folder.path()).len(), 5);
    assert_eq!(a.vacuum(&everything(1)).unwrap().files_removed, 2);
    assert_eq!(ids_where(&open(&store).table("b").unwrap(), col("id").eq(15)), [15]);

    // The path is remembered after the property, and every file that pointed there, is gone.
    a.set_properties(&[("global-index.external-path", None)]).unwrap();
    a.create_index("i", IndexSpec::btree("id").replacing()).unwrap();
    a.vacuum(&everything(1)).unwrap();
    let left = segments_below(folder.path());
    assert_eq!(left.len(), 2);
    assert_sound(&a);

    std::fs::remove_file(&left[0]).unwrap();
    assert!(b.verify().unwrap()[0].to_string().contains(left[0].to_str().unwrap()));
    open(&store).drop_table("b").unwrap();
    clock.advance(Duration::from_hours(7 * 24));
    open(&store).maintenance().run().unwrap();
    assert!(segments_below(folder.path()).is_empty());
}
