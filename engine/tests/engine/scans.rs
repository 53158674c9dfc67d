//! What scans and takes return, and what they cost.

use fragmenta::arrow::array::record_batch;
use fragmenta::{Entity, Error, IndexSpec, RowId, Scan, ScanStats, col};
use fragmenta_testkit::{OpenDatabase, TestStore, Verb, rows_of};

use crate::fixtures::{ids, rows, table};

fn cost(scan: Scan) -> ScanStats {
    let mut batches = scan.batches().unwrap();
    batches.by_ref().for_each(|batch| drop(batch.unwrap()));
    batches.stats()
}

fn layers_read(store: &TestStore) -> usize {
    let reads = store
        .take_requests()
        .into_iter()
        .filter(|request| request.verb == Verb::Read && request.path.ends_with(".parquet"));
    reads.map(|request| request.path).collect::<std::collections::BTreeSet<_>>().len()
}

#[test]
fn indexes_combine_and_leave_only_uncovered_rows_to_the_scan() {
    let (_, table) = table(10_000, 2500);
    table.create_index("by_id", IndexSpec::btree("id")).unwrap();
    table.create_index("by_key", IndexSpec::bitmap("key")).unwrap();
    table.append(rows(10_000..10_050)).unwrap();
    let read = |filter| cost(table.scan().unwrap().filter(filter));

    let both = read(col("id").lt(100).and(col("key").eq(3)));
    assert_eq!((both.rows_read, both.rows_checked), (10 + 50, 50));
    assert_eq!(read(col("id").lt(100).or(col("key").eq(3))).rows_read, 100 + 990 + 50);
    assert_eq!(read(!(col("id").ge(100).or(col("key").ne(3)))).rows_read, 10 + 50);
    assert_eq!(read(col("id").lt(100).and(col("name").eq("name 7"))).rows_checked, 100 + 50);
    assert_eq!(
        cost(table.scan().unwrap().filter(col("id").eq(1)).without_indexes()).rows_read,
        10_050
    );

    assert_eq!(
        table.scan().unwrap().select(["name"]).filter(col("id").eq(5)).explain().unwrap(),
        "version=4, columns=[name], filter=id = 5, indexes=[by_id (btree, uncovered_rows=50)], rows_left_to_scan=50"
    );
}

#[test]
fn a_lookup_opens_one_layer_and_then_finds_it_in_the_cache() {
    let (store, table) = table(40_000, 10_000);
    table.create_index("by_id", IndexSpec::btree("id")).unwrap();
    let table = store.open().table("t").unwrap();
    store.take_requests();
    assert_eq!(table.scan().unwrap().filter(col("id").between(5, 30_000)).count().unwrap(), 29_996);
    assert_eq!(layers_read(&store), 0);

    let lookup = |id| cost(table.scan().unwrap().filter(col("id").eq(id))).bytes_read;
    assert!((1..40_000).contains(&lookup(23_456)));
    assert_eq!((layers_read(&store), lookup(23_457)), (1, 0));
}

#[test]
fn a_scan_streams_and_a_limit_stops_it() {
    let (store, table) = table(6000, 3);
    store.take_requests();
    assert_eq!(ids(table.scan().unwrap().limit(4)), [0, 1, 2, 3]);
    assert_eq!(layers_read(&store), 2);
    assert_eq!(ids(table.scan().unwrap().filter(col("key").eq(7)).limit(2)), [7, 17]);
    assert!(layers_read(&store) < 10);

    let first = table.scan().unwrap().batch_size(5).batches().unwrap().next().unwrap().unwrap();
    assert_eq!(first, rows(0..5));
    assert!(layers_read(&store) <= 512);
}

#[test]
fn a_fragment_larger_than_one_read_batch_reads_in_order() {
    let (_, table) = table(150_000, 150_000);
    table.create_index("by_key", IndexSpec::bitmap("key")).unwrap();
    assert_eq!(ids(table.scan().unwrap()), (0..150_000).collect::<Vec<_>>());
    assert_eq!(
        ids(table.scan().unwrap().filter(col("key").eq(9))),
        (9..150_000).step_by(10).collect::<Vec<_>>()
    );
    assert_eq!(
        ids(table.scan().unwrap().filter(col("key").ne(9))),
        (0..150_000).filter(|id| id % 10 != 9).collect::<Vec<_>>()
    );
}

#[test]
fn take_gives_rows_by_id_in_the_order_asked() {
    let snapshot = table(30, 10).1.snapshot().unwrap();
    let taken = snapshot
        .take(&[25, 3, 25].map(RowId::new), ["name", "_rowid", "_rowaddr", "_fragid"])
        .unwrap();
    let expected = record_batch!(
        ("name", Utf8, ["name 25", "name 3", "name 25"]),
        ("_rowid", UInt64, [25, 3, 25]),
        ("_rowaddr", UInt64, [(2 << 32) + 5, 3, (2 << 32) + 5]),
        ("_fragid", UInt32, [2, 0, 2])
    );
    assert_eq!(rows_of(&taken), rows_of(&expected.unwrap()));
    assert_eq!(snapshot.take(&[], ["id"]).unwrap().num_rows(), 0);
    assert!(
        matches!(snapshot.take(&[1, 30].map(RowId::new), ["id"]), Err(Error::NotFound { entity: Entity::Row, name, .. }) if name == "30")
    );
}

#[test]
fn a_scan_that_does_not_fit_says_why() {
    let scan = table(1, 1).1.scan().unwrap();
    let message = |scan: Scan| scan.collect().unwrap_err().to_string();
    assert_eq!(
        message(scan.clone().select(["nme"])),
        "column 'nme' does not exist; did you mean 'name'?"
    );
    assert_eq!(
        message(scan.clone().filter(col("kye").eq(1))),
        "column 'kye' does not exist; did you mean 'key'?"
    );
    assert_eq!(
        message(scan.clone().filter(col("name").eq(1))),
        "cannot compare column 'name' of type Utf8 with 1"
    );
    assert_eq!(message(scan.batch_size(0)), "a scan's batch size must be at least 1");
}
