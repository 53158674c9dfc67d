//! Upserts of batches with different columns, dynamic overwrites, drafts, and the properties of other systems.

use fragmenta::arrow::array::{RecordBatch, record_batch};
use fragmenta::{Database, Error, Order, Predicate, Table, WriteOptions};
use fragmenta_testkit::{Row, rows_of};

use crate::fixtures::{assert_refused, assert_sound, version};

fn sorted(table: &Table) -> Vec<Row> {
    rows_of(&table.scan().unwrap().order_by([Order::ascending("id")]).collect().unwrap())
}

fn days(ids: Vec<i32>, days: Vec<i32>) -> RecordBatch {
    record_batch!(("id", Int32, ids), ("day", Int32, days)).unwrap()
}

#[test]
fn an_upsert_sets_only_the_cells_that_each_batch_has() {
    let rows = record_batch!(
        ("id", Int32, [1, 2, 3]),
        ("label", Utf8, ["nut", "bolt", "pin"]),
        ("stock", Int32, [40, 50, 60])
    );
    let table = Database::in_memory().create_table("t", rows.unwrap()).unwrap();
    let batches = vec![
        record_batch!(("id", Int64, [1, 3, 4]), ("stock", Float64, [41.0, 61.0, 70.0])).unwrap(),
        record_batch!(
            ("label", Utf8, [Some("screw"), None, Some("nail")]),
            ("id", Int8, [2, 3, 4])
        )
        .unwrap(),
    ];
    let outcome = table.upsert(batches.clone(), &["id"], &WriteOptions::new()).unwrap();
    assert_eq!((outcome.rows_updated, outcome.rows_inserted, version(&table)), (3, 1, 2));
    let wanted = record_batch!(
        ("id", Int32, [1, 2, 3, 4]),
        ("label", Utf8, [Some("nut"), Some("screw"), None, Some("nail")]),
        ("stock", Int32, [41, 50, 61, 70])
    );
    assert_eq!(sorted(&table), rows_of(&wanted.unwrap()));
    assert_eq!(
        table.upsert(batches, &["label"], &WriteOptions::new()).unwrap_err().to_string(),
        "the rows lack the key 'label'"
    );
}

#[test]
fn a_dynamic_overwrite_keeps_the_other_partitions() {
    let options =
        WriteOptions::new().partition_by(["day"]).property("dynamic-partition-overwrite", "true");
    let rows = days(vec![1, 2, 3], vec![1, 2, 2]);
    let table = Database::in_memory().create_table_with("t", rows, &options).unwrap();
    table.overwrite(days(vec![8, 9], vec![2, 3]), &WriteOptions::new()).unwrap();
    assert_eq!(sorted(&table), rows_of(&days(vec![1, 8, 9], vec![1, 2, 3])));

    // A row of the partition is deleted between the write and its commit.
    let staged = table.stage(days(vec![7], vec![2]), &WriteOptions::new()).unwrap();
    table.delete(fragmenta::col("id").eq(8)).unwrap();
    table.append(days(vec![6], vec![2])).unwrap();
    table.overwrite_staged([staged]).unwrap();
    assert_eq!(sorted(&table), rows_of(&days(vec![1, 7, 9], vec![1, 2, 3])));

    // Two writers fill a partition that was empty, and the later one replaces the other's row.
    let staged = [3, 4].map(|id| table.stage(days(vec![id], vec![4]), &WriteOptions::new()));
    staged.into_iter().for_each(|rows| _ = table.overwrite_staged([rows.unwrap()]).unwrap());
    assert_eq!(sorted(&table), rows_of(&days(vec![1, 4, 7, 9], vec![1, 4, 2, 3])));

    table.overwrite(days(vec![5], vec![1]), &WriteOptions::new().dynamic_overwrite(false)).unwrap();
    assert_eq!(sorted(&table), rows_of(&days(vec![5], vec![1])));
    assert_sound(&table);
}

#[test]
fn a_draft_is_found_only_once_it_is_published() {
    let (folder, options) = (tempfile::tempdir().unwrap(), WriteOptions::new());
    let (db, rows) = (Database::open(&folder).unwrap(), days(vec![1], vec![2]));
    let [kept, lost] = [(); 2].map(|()| db.draft_table("t", rows.schema(), &options).unwrap());
    let worker = Database::open(&folder).unwrap().resume_draft("t", kept.id());
    let staged = worker.stage(rows.clone(), &options).unwrap();
    assert_eq!(db.table_names().unwrap(), []);

    assert_eq!(sorted(&kept.clone().publish([staged]).unwrap()), rows_of(&rows));
    assert!(matches!(lost.clone().publish([]), Err(Error::AlreadyExists { .. })));
    assert!(kept.discard().is_err());
    lost.discard().unwrap();
    assert_eq!(std::fs::read_dir(folder.path().join("tables")).unwrap().count(), 1);
}

#[test]
fn a_property_of_another_system_is_true_of_the_table_or_refused() {
    let table = Database::in_memory().create_table("t", days(vec![], vec![])).unwrap();
    let set = |name, value| table.set_properties(&[(name, value)]);
    for (name, value) in [
        ("primary-key", "id"),
        ("merge-engine", "partial-update"),
        ("bucket", "4"),
        ("delta.appendOnly", "true"),
        ("snapshot.num-retained.max", "90"),
        ("partition.expiration-time", "7 d"),
        ("fields.id.default-value", "1"),
    ] {
        let refusal = set(name, Some(value)).unwrap_err().to_string();
        assert!(refusal.contains(&name.to_lowercase()), "{refusal}");
        set(name, None).unwrap();
    }
    for (name, value) in
        [("bucket", "-1"), ("row-tracking.enabled", "TRUE"), ("owner", "me"), ("source.url", "x")]
    {
        set(name, Some(value)).unwrap();
    }
}

#[test]
fn an_update_writes_columns_that_are_named_like_hidden_ones() {
    let rows = |row_ids: Vec<i32>, addresses: Vec<i32>| {
        record_batch!(
            ("id", Int32, [1, 2]),
            ("_rowid", Int32, row_ids),
            ("_rowaddr", Int32, addresses)
        )
        .unwrap()
    };
    let table = Database::in_memory().create_table("t", rows(vec![1, 0], vec![1, 0])).unwrap();
    table.upsert(rows(vec![5, 6], vec![7, 8]), &["id"], &WriteOptions::new()).unwrap();
    assert_eq!(sorted(&table), rows_of(&rows(vec![5, 6], vec![7, 8])));

    let head = table.snapshot().unwrap();
    let ids_last = record_batch!(("_rowid", Int32, [9]), ("_rowid", UInt64, [1])).unwrap();
    table.commit("update", [head.prepare_update(ids_last).unwrap()]).unwrap();
    assert_eq!(sorted(&table), rows_of(&rows(vec![5, 9], vec![7, 8])));

    // The table's own columns identify no row.
    for name in ["_rowid", "_rowaddr"] {
        let cells = record_batch!((name, Int32, [0]), ("id", Int32, [9])).unwrap();
        assert_refused(head.prepare_update(cells), &["must have the column _rowid"]);
    }
}

#[test]
fn only_an_upsert_deletes_missing_rows() {
    let table = Database::in_memory().create_table("t", days(vec![1, 2], vec![1, 1])).unwrap();
    let options = WriteOptions::new().delete_missing(Predicate::all([]));
    let rows = days(vec![2, 3], vec![5, 5]);
    assert_refused(table.append_with(&rows, &options), &["delete_missing"]);
    assert_refused(table.overwrite(&rows, &options), &["delete_missing"]);
    table.upsert(&rows, &["id"], &options).unwrap();
    assert_eq!(sorted(&table), rows_of(&rows));
}
