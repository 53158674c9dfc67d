//! How many rows and requests an index saves a read.

use std::collections::BTreeSet;
use std::sync::Arc;

use fragmenta::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use fragmenta::{IndexSpec, Order, Scan, ScanStats, Table, WriteOptions, col};
use fragmenta_testkit::{OpenDatabase, TestStore};

use crate::fixtures::{ids, reopen, spec, table};

const ROWS: i64 = 100_000;

/// `n` takes each value below `ROWS` once, in no order, and `few` each below 4 equally often.
fn shuffled() -> (TestStore, Table) {
    let column = |value: fn(i64) -> i64| {
        Arc::new(Int64Array::from_iter_values((0..ROWS).map(value))) as ArrayRef
    };
    let rows = RecordBatch::try_from_iter([
        ("id", column(|id| id)),
        ("n", column(|id| id * 7919 % ROWS)),
        ("few", column(|id| id % 4)),
    ]);
    let store = TestStore::new();
    let table = store.open().create_table_with(
        "t",
        rows.unwrap(),
        &WriteOptions::new().rows_per_fragment(30_000),
    );
    (store, table.unwrap())
}

fn cost(scan: Scan) -> (usize, ScanStats) {
    let mut batches = scan.batches().unwrap();
    (batches.by_ref().map(|batch| batch.unwrap().num_rows()).sum(), batches.stats())
}

/// How many files of a kind a new process reads for a scan.
fn files_read(store: &TestStore, kind: &str, run: impl Fn(Scan)) -> usize {
    let client = store.client();
    run(client.open().table("t").unwrap().scan().unwrap());
    client
        .take_requests()
        .into_iter()
        .map(|request| request.path)
        .filter(|path| path.ends_with(kind))
        .collect::<BTreeSet<String>>()
        .len()
}

#[test]
fn a_lookup_over_many_pages_keeps_them_only_when_it_is_repeated() {
    let (store, parts) = shuffled();
    let table =
        store.open().create_table("whole", parts.scan().unwrap().collect().unwrap()).unwrap();
    table.create_index("i", IndexSpec::btree("n")).unwrap();
    let reads = |below: i64| {
        [(); 3].map(|()| {
            cost(table.scan().unwrap().filter(col("n").lt(below)).select(["id"])).1.bytes_read > 0
        })
    };
    assert_eq!(reads(1), [true, false, false]);
    assert_eq!(reads(10), [true, true, false]);
    assert_eq!(reads(1000), [true, true, false]);
}

#[test]
fn a_lookup_in_ranges_opens_one_segment() {
    let (store, table) = shuffled();
    let spec = IndexSpec::btree("n").with("build_mode", "range").with("rows_per_range", 15_000);
    assert_eq!(table.create_index("i", spec).unwrap().segments_added, 7);
    assert_eq!(
        files_read(&store, ".segment", |scan| assert_eq!(
            ids(scan.filter(col("n").eq(7919 * 5))),
            [5]
        )),
        1
    );
    assert_eq!(
        files_read(&store, ".segment", |scan| assert_eq!(
            ids(scan.order_by([Order::ascending("n")]).limit(1)),
            [0]
        )),
        1
    );
    assert_eq!(table.plan_merge("i", None).unwrap(), None);
}

#[test]
fn an_exact_count_reads_no_layer_and_a_read_of_most_rows_is_a_plain_scan() {
    let (store, table) = shuffled();
    table.create_index("i", IndexSpec::btree("n")).unwrap();
    table.delete(col("n").eq(77)).unwrap();
    assert_eq!(
        files_read(&store, ".parquet", |scan| assert_eq!(
            scan.filter(col("n").ge(10)).count().unwrap(),
            99_989
        )),
        0
    );

    let checked =
        |least: i64| cost(table.scan().unwrap().filter(col("n").ge(least))).1.rows_checked;
    assert_eq!([checked(10_000), checked(80_000)], [99_999, 0]);
}

#[test]
fn the_first_rows_of_an_order_come_from_the_end_of_a_btree() {
    let (_, table) = shuffled();
    table.create_index("i", IndexSpec::btree("n").with("num_segments", 4)).unwrap();
    table.create_index("j", IndexSpec::new("btree", ["few", "id"])).unwrap();
    table.delete(col("n").gt(ROWS - 20)).unwrap();
    let scan = table.scan().unwrap().limit(5);
    let cases = [
        (scan.clone().order_by([Order::ascending("n")]), 5),
        (scan.clone().order_by([Order::descending("n")]), 80),
        (scan.clone().order_by([Order::ascending("n")]).filter(col("n").gt(500)), 5),
        (scan.clone().order_by([Order::descending("few")]), 5),
        (scan.clone().order_by([Order::descending("id")]).filter(col("few").eq(2)), 5),
    ];
    for (scan, most) in cases {
        let (rows, stats) = cost(scan.clone());
        assert!(rows == 5 && stats.rows_read <= most, "{stats:?} for {}", scan.explain().unwrap());
        assert_eq!(ids(scan.clone()), ids(scan.without_indexes()));
    }
}

#[test]
fn several_keys_narrow_a_lookup_from_the_left() {
    let (_, table) = shuffled();
    table.create_index("i", IndexSpec::new("btree", ["few", "n"])).unwrap();
    let read = |filter| cost(table.scan().unwrap().filter(filter)).1.rows_read;
    assert_eq!(read(col("n").lt(400).and(col("few").is_in([1, 3]))), 200);
    assert_eq!(read(col("few").gt(2).and(col("n").lt(400))), 25_000);
    assert_eq!(read(col("n").lt(400)), 100_000);
}

#[test]
fn without_a_compiler_a_table_with_a_formula_is_read_and_written_but_not_refreshed() {
    let (store, table) = table(10, 10);
    table.create_index("i", spec("ngram", "key")).unwrap();
    let table = reopen(&store);
    table.append(crate::fixtures::rows(10..12)).unwrap();
    assert_eq!(ids(table.scan().unwrap().filter(col("key").eq(1))), [1, 11]);
    assert!(
        table
            .refresh_index("i")
            .unwrap_err()
            .to_string()
            .contains("cannot evaluate text(key): the database has no compiler")
    );
    assert!(table.verify().unwrap().is_empty());
}
