//! Partitioned tables, and indexes that are kept for some partitions.

use std::collections::BTreeSet;
use std::sync::Arc;

use fragmenta::arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use fragmenta::arrow::datatypes::{DataType, Field, Schema};
use fragmenta::{
    Database, Error, IndexOptions, IndexSpec, Partitions, Rows, Table, WriteOptions, col,
};
use fragmenta_testkit::{Model, OpenDatabase, Random, TestStore, Verb, rows_of};

use crate::fixtures::*;

/// Creates a table from [`rows`], in the ten partitions of `key`.
fn by_key(count: i64) -> (TestStore, Table) {
    let (store, options) = (TestStore::new(), WriteOptions::new().partition_by(["key"]));
    let database = store.open().with_compiler(Arc::new(Casts));
    (store, database.create_table_with("t", rows(0..count), &options).unwrap())
}

fn listed(text: &str) -> Partitions {
    text.parse().unwrap()
}

fn coverage(table: &Table) -> (u64, u64, u64) {
    let rows = table.snapshot().unwrap().freshness()[0].rows();
    (rows.current, rows.stale, rows.outside)
}

fn files_read(store: &TestStore, extension: &str) -> usize {
    let reads = store.take_requests().into_iter().filter(|request| request.verb == Verb::Read);
    reads
        .map(|request| request.path)
        .filter(|path| path.ends_with(extension))
        .collect::<BTreeSet<_>>()
        .len()
}

#[test]
fn any_value_of_any_ordered_type_is_a_partition_that_filters_and_names_find() {
    for (seed, data_type) in (0..).zip(Random::ordered_types()) {
        let mut random = Random::new(seed);
        let fields = [("c0", data_type.clone()), ("c1", DataType::Utf8), ("c2", DataType::Int8)];
        let schema =
            Arc::new(Schema::new(fields.map(|(name, kind)| Field::new(name, kind, true)).to_vec()));
        let columns = &["c0", "c1"][..1 + seed as usize % 2];
        let mut model = Model::new(&schema).partitioned_by(columns);
        let table = Database::in_memory()
            .create_table_with(
                "t",
                schema.clone(),
                &WriteOptions::new().partition_by(columns.to_vec()),
            )
            .unwrap();
        for _ in 0..2 {
            let batch = random.batch(&schema, 20);
            table.append(batch.clone()).unwrap();
            model.append(&batch);
        }
        compact(&table);
        table.create_index("i", IndexSpec::btree("c2")).unwrap();
        for _ in 0..20 {
            let filter = random.filter(&schema, 2);
            let found = table.scan().unwrap().filter(filter.to_predicate()).collect().unwrap();
            assert_eq!(rows_of(&found), model.select(&filter), "{data_type}: {filter}");
        }

        // The strategies generate some times that cannot be formatted as text.
        if data_type.is_temporal() {
            continue;
        }
        for fragment in table.snapshot().unwrap().fragments() {
            let name = fragment.metadata().partition.unwrap();
            let built =
                table.create_index("i", IndexSpec::btree("c2").within(listed(&name)).replacing());
            assert_eq!(built.unwrap().rows_indexed, fragment.row_count(), "{data_type}: {name}");
        }
    }
}

#[test]
fn both_zeros_share_a_partition_and_so_does_every_nan() {
    let values: ArrayRef = Arc::new(Float64Array::from(vec![0.0, -0.0, f64::NAN, -f64::NAN]));
    let batch = RecordBatch::try_from_iter([("x", values)]).unwrap();
    let table = Database::in_memory()
        .create_table_with("t", batch.clone(), &WriteOptions::new().partition_by(["x"]))
        .unwrap();
    assert_eq!(table.snapshot().unwrap().fragment_count(), 2);
    assert_eq!(rows_of(&table.scan().unwrap().collect().unwrap()), rows_of(&batch));
}

#[test]
fn a_filter_on_partitions_opens_no_file_of_the_others() {
    let (store, table) = by_key(1000);
    table.create_index("i", IndexSpec::btree("name").with("num_segments", 10)).unwrap();
    let store = store.client();
    let table = store.open().table("t").unwrap();
    assert_eq!(table.scan().unwrap().filter(col("key").gt(6)).count().unwrap(), 300);
    assert_eq!(files_read(&store, ".parquet"), 0);
    assert_eq!(ids_where(&table, col("key").is_in([3, 4]).and(col("id").lt(10))), [3, 4]);
    assert_eq!(files_read(&store, ".parquet"), 2);
    let scan = table.scan().unwrap().filter(col("name").eq("name 15").and(col("key").eq(5)));
    assert!(scan.explain().unwrap().contains("partitions=1"));
    assert_eq!(ids(scan), [15]);
    assert_eq!(files_read(&store, ".segment"), 1);
}

#[test]
fn every_method_builds_and_merges_over_fragments_whose_ids_interleave() {
    for method in [
        "btree",
        "bitmap",
        "zonemap",
        "bloomfilter",
        "label_list",
        "ngram",
        "rtree",
        "fts",
        "ivf_sq",
    ] {
        let (_, table) = by_key(50);
        (1..4).for_each(|round| _ = table.append(rows(round * 50..round * 50 + 50)).unwrap());
        assert_eq!(compact(&table).fragments_added, 10);
        assert_eq!(
            table
                .create_index("i", spec(method, "id").with("num_segments", 3))
                .unwrap()
                .rows_indexed,
            200
        );
        assert_sound(&table);
        assert_eq!(table.optimize_index("i", None).unwrap().segments_after, 1);
        assert_sound(&table);
        assert_eq!(ids_where(&table, col("id").between(109, 111)), [110, 111, 109]);
    }
}

#[test]
fn rows_that_outgrow_the_memory_limit_still_make_one_fragment_for_each_partition() {
    let (batches, width, partitions) = (12, 4000, 300);
    let batch = |number: i64| {
        let ids = || number * 1000..(number + 1) * 1000;
        let columns: [(&str, ArrayRef); 3] = [
            ("id", Arc::new(Int64Array::from_iter_values(ids()))),
            ("key", Arc::new(Int64Array::from_iter_values(ids().map(|id| id % partitions)))),
            ("text", Arc::new(StringArray::new_repeated("x".repeat(width), 1000))),
        ];
        Ok(RecordBatch::try_from_iter(columns)?)
    };
    let database = Database::in_memory().with_memory_limit(64 << 20).unwrap();
    let given = Rows::new(batch(0).unwrap().schema(), (0..batches).map(batch));
    let table =
        database.create_table_with("t", given, &WriteOptions::new().partition_by(["key"])).unwrap();
    assert_eq!(table.snapshot().unwrap().fragment_count(), partitions as usize);
    let mut expected: Vec<i64> = (0..batches * 1000).collect();
    expected.sort_by_key(|id| id % partitions);
    assert_eq!(ids(table.scan().unwrap()), expected);
}

#[test]
fn a_row_that_changes_its_partition_gets_a_new_id_and_conflicts_with_any_change_to_the_old() {
    let (_, table) = by_key(10);
    let (moving, stale) = (set_key(&table, &[1, 2], 2), set_key(&table, &[3], 2));
    commit(&table, set_name(&table, &[3], "three")).unwrap();
    assert!(matches!(commit(&table, stale), Err(Error::Conflict { .. })));
    let twice = table.commit("test", [moving.clone(), set_name(&table, &[1], "lost")]);
    assert!(twice.unwrap_err().to_string().contains("changes its partition"));

    let outcome = commit(&table, moving).unwrap();
    assert_eq!((outcome.rows_updated, outcome.rows_inserted, outcome.rows_deleted), (2, 0, 0));
    assert_eq!(ids_where(&table, col("key").eq(2)), [2, 1]);
    assert_eq!(ids_where(&table, col("_rowid").is_in([1, 2, 10])), [2, 1]);
    assert_eq!(ids_where(&table, col("_rowid").eq(1)), [0; 0]);
}

#[test]
fn a_scope_widens_and_narrows_and_a_refresh_stays_within_it() {
    let (_, table) = by_key(100);
    let ensure = |spec: IndexSpec| table.ensure_index("i", spec).unwrap().rows_indexed;
    assert_eq!(ensure(IndexSpec::btree("id").within(listed("key=1; key=2; key=77"))), 20);
    table.append(rows(100..200)).unwrap();
    assert_eq!(coverage(&table), (20, 20, 160));
    assert_eq!(ensure(IndexSpec::btree("id").within(listed("key=2;key=3"))), 30);
    assert_eq!(table.refresh_index("i").unwrap().rows_indexed, 10);
    commit(&table, set_key(&table, &[0], 77)).unwrap();
    assert_eq!(coverage(&table), (60, 1, 139));

    assert_eq!(ensure(IndexSpec::btree("id")), 140);
    let before = version(&table);
    assert_eq!((ensure(IndexSpec::btree("id")), version(&table)), (0, before));
    assert_eq!(table.snapshot().unwrap().segments_in("i", Some(&listed("key=1"))).unwrap(), 2);
    table.drop_index_in("i", &listed("key=1")).unwrap();
    commit(&table, set_key(&table, &[5], 78)).unwrap();
    assert_eq!(coverage(&table), (179, 1, 20));
    assert_eq!(ids_where(&table, col("id").between(100, 102)), [100, 101, 102]);
}

#[test]
fn a_segment_commits_without_the_rows_that_left_the_scope() {
    let (_, table) = by_key(100);
    table.create_index("i", IndexSpec::btree("id").with("train", false)).unwrap();
    let plan = table.plan_refresh("i", &IndexOptions::new()).unwrap();
    let results: Vec<_> =
        plan.tasks.iter().map(|task| table.run_index_task(task).unwrap()).collect();
    table.drop_index_in("i", &listed("key=4")).unwrap();
    assert_eq!(table.commit_index(&plan, results).unwrap().rows_indexed, 90);
    assert_eq!(coverage(&table), (90, 0, 10));
}
