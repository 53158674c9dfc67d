//! Tables that several tests start from.

use std::ops::Range;
use std::sync::Arc;

use fragmenta::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use fragmenta::arrow::datatypes::Int64Type;
use fragmenta::{Scan, Table, WriteOptions};
use fragmenta_testkit::TestStore;

/// Rows with `id`, `key` = `id` % 10, and `name`.
pub fn rows(ids: Range<i64>) -> RecordBatch {
    let columns: [(&str, ArrayRef); 3] = [
        ("id", Arc::new(Int64Array::from_iter_values(ids.clone()))),
        ("key", Arc::new(Int64Array::from_iter_values(ids.clone().map(|id| id % 10)))),
        ("name", Arc::new(StringArray::from_iter_values(ids.map(|id| format!("name {id}"))))),
    ];
    RecordBatch::try_from_iter_with_nullable(
        columns.map(|(name, values)| (name, values, name != "id")),
    )
    .unwrap()
}

/// The table `t` of so many [`rows`], in fragments of a size.
pub fn table(count: i64, rows_per_fragment: u32) -> (TestStore, Table) {
    let store = TestStore::new();
    let table = store.open().create_table_with(
        "t",
        rows(0..count),
        &WriteOptions::new().rows_per_fragment(rows_per_fragment),
    );
    (store, table.unwrap())
}

/// The table `t`, as another process sees it.
pub fn reopen(store: &TestStore) -> Table {
    store.client().open().table("t").unwrap()
}

pub fn ids(scan: Scan) -> Vec<i64> {
    scan.select(["id"]).collect().unwrap().column(0).as_primitive::<Int64Type>().values().to_vec()
}

pub fn version(table: &Table) -> u64 {
    table.snapshot().unwrap().version().get()
}
