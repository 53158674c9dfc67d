//! A few large values among many small ones cost about their own size to read.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use fragmenta::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use fragmenta::{Database, IndexSpec, Scan, col};
use fragmenta_testkit::{OpenDatabase, TestStore};

const ROWS: i64 = 40_000;
const LARGE_BYTES: usize = 3 << 20;
const LARGE_ROWS: [i64; 3] = [0, 20_000, ROWS - 1];

fn database() -> Database {
    // Hashes do not compress.
    let hash =
        |n: usize| format!("{:016x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(n));
    let large: String = (0..LARGE_BYTES / 16).map(hash).collect();
    let texts = (0..ROWS).map(|id| if LARGE_ROWS.contains(&id) { &large[..] } else { "x" });
    let columns: [(&str, ArrayRef); 2] = [
        ("id", Arc::new(Int64Array::from_iter_values(0..ROWS))),
        ("text", Arc::new(StringArray::from_iter_values(texts))),
    ];
    let store = TestStore::new();
    let table =
        store.open().create_table("t", RecordBatch::try_from_iter(columns).unwrap()).unwrap();
    table.create_index("by_id", IndexSpec::btree("id")).unwrap();
    store.open()
}

/// Returns the bytes of text in a scan's result, and the bytes that the scan reads.
fn cost(scan: Scan) -> (usize, usize) {
    let mut batches = scan.select(["text"]).batches().unwrap();
    let bytes = |batch: RecordBatch| {
        batch.column(0).as_string::<i32>().iter().flatten().map(str::len).sum::<usize>()
    };
    (batches.by_ref().map(|batch| bytes(batch.unwrap())).sum(), batches.stats().bytes_read as usize)
}

#[test]
fn a_scan_reads_each_large_value_about_once() {
    let (given, read) = cost(database().table("t").unwrap().scan().unwrap());
    assert_eq!(given, ROWS as usize + LARGE_ROWS.len() * (LARGE_BYTES - 1));
    assert!(read < 4 * given, "{read} bytes were read");
}

#[test]
fn a_lookup_of_a_small_value_reads_no_large_one() {
    let table = database().table("t").unwrap();
    for id in [1_000, 19_999, 21_000] {
        let (given, read) = cost(table.scan().unwrap().filter(col("id").eq(id)));
        assert!(given == 1 && read < LARGE_BYTES / 10, "{read} bytes were read for row {id}");
    }
}
