//! Changes that one process prepares and another commits.

use fragmenta::arrow::array::{Int64Array, RecordBatch};
use fragmenta::{
    CompactionOptions, Database, Error, RowId, StagedRows, Table, VacuumOptions, WriteOptions,
};

/// Rows that do not compress, so that their file is too large to travel in the log.
fn rows(start: i64) -> RecordBatch {
    let values = (start..start + 3000).map(|n| n.wrapping_mul(0x5851_f42d_4c95_7f2d));
    RecordBatch::try_from_iter([(
        "n",
        std::sync::Arc::new(Int64Array::from_iter_values(values)) as _,
    )])
    .unwrap()
}

fn staged(table: &Table, start: i64) -> Vec<StagedRows> {
    table.snapshot().unwrap().stage_fragments(rows(start), None, &WriteOptions::new()).unwrap()
}

fn count(table: &Table) -> u64 {
    table.scan().unwrap().count().unwrap()
}

#[test]
fn a_commit_that_is_repeated_long_after_never_doubles_its_rows() {
    let table = Database::in_memory().create_table("t", rows(0)).unwrap();
    let new = staged(&table, 3000);
    table.append_staged(new.clone()).unwrap();
    table.compact(&CompactionOptions::default()).unwrap();
    for round in 0..4 {
        let set = |n: usize| table.set_properties(&[("n", Some(&format!("{round}.{n}")))]).unwrap();
        let latest = (0..100).map(set).max().unwrap();
        let mut options = VacuumOptions::default();
        (options.before_version, options.log_entries) = (Some(latest), 1);
        table.vacuum(&options).unwrap();
        let repeated = table.append_staged(new.clone());
        assert!(matches!(repeated, Ok(_) | Err(Error::Conflict { .. })), "{repeated:?}");
        assert_eq!(count(&table), 6000);
    }
}

#[test]
fn a_discard_deletes_only_the_files_that_no_commit_has_taken() {
    let table = Database::in_memory().create_table("t", rows(0)).unwrap();
    let (taken, left) = (staged(&table, 3000), staged(&table, 6000));
    let version = table.append_staged(taken.clone()).unwrap().version;
    table.compact(&CompactionOptions::default()).unwrap();
    let files = || table.database().store().inventory("tables").unwrap().len();
    let before = files();
    table.discard([table.prepare_staged([taken, left].concat()).unwrap()]).unwrap();
    assert_eq!(files(), before - 1);
    assert_eq!(table.snapshot_at(version).unwrap().scan().collect().unwrap().num_rows(), 6000);
}

#[test]
fn a_change_is_restored_once_and_only_on_its_table() {
    let db = Database::in_memory();
    let (table, other) =
        (db.create_table("t", rows(0)).unwrap(), db.create_table("u", rows(0)).unwrap());
    let mut bytes = table.snapshot().unwrap().prepare_delete([RowId::new(1)]).to_bytes().unwrap();
    assert!(matches!(other.restore_changes([&bytes[..]]), Err(Error::InvalidInput { .. })));
    for _ in 0..2 {
        table.commit("delete", table.restore_changes([&bytes[..], &bytes[..]]).unwrap()).unwrap();
        assert_eq!((count(&table), table.history().unwrap().len()), (2999, 2));
    }
    bytes[20] ^= 1;
    assert!(matches!(table.restore_changes([&bytes[..]]), Err(Error::Corrupt { .. })));
}
