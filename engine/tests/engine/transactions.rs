//! The life of a transaction: its commit, its savepoints, its files and what it refuses.

use std::fmt::Debug;

use fragmenta::{
    BackupOptions, CompactionOptions, Database, Error, IndexSpec, Isolation, RepairOptions, Result,
    Table, TransactionOptions, Version, col,
};
use fragmenta_testkit::{Fault, OpenDatabase, Request};

use crate::fixtures::*;
use crate::migration::format_1;

fn all_ids(table: &Table) -> Vec<i64> {
    ids(table.scan().unwrap())
}

#[track_caller]
fn assert_refused<T: Debug>(result: Result<T>, cause: &str) {
    let is_refused =
        matches!(&result, Err(Error::InvalidInput { message }) if message.contains(cause));
    assert!(is_refused, "{result:?}");
}

#[test]
fn a_commit_is_one_put_and_one_version_of_each_table() {
    let (store, table) = table(3, 3);
    let transaction = table.database().begin().unwrap();
    let (own, new) =
        (transaction.table("t").unwrap(), transaction.create_table("new", rows(0..1)).unwrap());
    store.take_requests();
    for id in 3..6 {
        own.append(rows(id..id + 1)).unwrap();
        new.append(rows(id..id + 1)).unwrap();
    }
    own.delete(col("id").eq(0)).unwrap();
    new.create_index("i", IndexSpec::btree("id")).unwrap();
    assert_eq!((all_ids(&table), all_ids(&own)), (vec![0, 1, 2], vec![1, 2, 3, 4, 5]));
    transaction.commit().unwrap();
    assert_eq!(store.take_requests().iter().filter(|request| request.is_commit()).count(), 1);

    store.crash();
    let (table, new) = (reopen(&store), store.client().open().table("new").unwrap());
    assert_eq!((version(&table), all_ids(&table)), (2, vec![1, 2, 3, 4, 5]));
    assert_eq!((version(&new), ids_where(&new, col("id").ge(4))), (1, vec![4, 5]));
    [&table, &new].into_iter().for_each(assert_sound);
}

#[test]
fn a_rollback_to_a_savepoint_undoes_rows_tables_and_a_failure() {
    let (store, table) = table(2, 2);
    let transaction = table.database().begin().unwrap();
    let own = transaction.table("t").unwrap();
    own.append(rows(2..3)).unwrap();
    let savepoint = transaction.savepoint().unwrap();
    for id in [7, 8] {
        own.delete(col("id").lt(2)).unwrap();
        own.append(rows(id..id + 1)).unwrap();
        transaction.create_table("passing", rows(0..1)).unwrap();
        assert_eq!(all_ids(&own), [2, id]);
        let stale = set_key(&own, &[3], 0);
        transaction.fail();
        transaction.rollback_to(&savepoint).unwrap();
        assert_eq!(all_ids(&own), [0, 1, 2]);
        assert_refused(commit(&own, stale), "before any rollback");
    }
    assert_refused(table.database().begin().unwrap().rollback_to(&savepoint), "another");
    transaction.commit().unwrap();
    assert_eq!(all_ids(&table), [0, 1, 2]);
    assert!(table.database().table("passing").is_err());
    assert_eq!(store.paths().iter().filter(|path| path.ends_with(".parquet")).count(), 2);
}

#[test]
fn a_read_only_transaction_keeps_its_snapshot_and_refuses_writes() {
    let (store, table) = table(2, 2);
    let mut options = TransactionOptions::default();
    options.is_read_only = true;
    let transaction = table.database().begin_with(options).unwrap();
    table.append(rows(2..3)).unwrap();
    let (own, files) = (transaction.table("t").unwrap(), store.paths());
    assert_eq!(all_ids(&own), [0, 1]);
    assert_refused(own.append(rows(5..6)), "read-only");
    assert_refused(transaction.drop_table("t"), "read-only");
    assert_refused(transaction.create_table("new", rows(0..1)), "read-only");
    transaction.commit().unwrap();
    assert_eq!(store.paths(), files);
}

#[test]
fn a_failed_transaction_takes_only_a_rollback_and_an_ended_one_nothing() {
    let (_, table) = table(1, 1);
    let transaction = table.database().begin().unwrap();
    let own = transaction.table("t").unwrap();
    own.append(rows(1..2)).unwrap();
    transaction.fail();
    assert_refused(own.scan(), "has failed");
    assert_refused(transaction.savepoint(), "has failed");
    assert_refused(transaction.commit(), "has failed");
    assert_refused(own.append(rows(2..3)), "has ended");
    assert_eq!(all_ids(&table), [0]);
}

#[test]
fn a_write_that_arrives_during_the_commit_is_refused_and_not_lost() {
    let (store, table) = table(1, 1);
    let transaction = table.database().begin().unwrap();
    let own = transaction.table("t").unwrap();
    own.append(rows(1..2)).unwrap();
    store.stall(Request::is_commit, move || assert_refused(own.append(rows(2..3)), "has ended"));
    transaction.commit().unwrap();
    assert_eq!(all_ids(&table), [0, 1]);
}

#[test]
fn a_rollback_or_a_conflict_leaves_no_file_and_no_folder() {
    for conflicts in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::open(&folder).unwrap();
        let table = database.create_table("t", rows(0..3)).unwrap();
        let transaction = database.begin().unwrap();
        table.delete(col("id").eq(1)).unwrap();
        let files = || {
            let listed = database.store().inventory("").unwrap().into_iter();
            (
                Vec::from_iter(listed.map(|file| file.path)),
                database.store().folders("tables").unwrap(),
            )
        };
        let before = files();
        let own = transaction.table("t").unwrap();
        own.append(rows(3..5)).unwrap();
        commit(&own, set_key(&own, &[1], 7)).unwrap();
        own.create_index("i", IndexSpec::btree("id")).unwrap();
        transaction.create_table("new", rows(0..1)).unwrap();
        assert_ne!(files(), before);
        match conflicts {
            true => assert!(matches!(transaction.commit(), Err(Error::Conflict { .. }))),
            false => transaction.rollback(),
        }
        assert_eq!(files(), before);
    }
}

#[test]
fn a_commit_with_an_unknown_outcome_keeps_its_files() {
    let (store, table) = table(1, 1);
    let transaction = table.database().begin().unwrap();
    transaction.table("t").unwrap().append(rows(1..2)).unwrap();
    transaction.create_table("new", rows(5..6)).unwrap();
    store.script(|request| request.is_commit().then_some(Fault::LandLate));
    assert!(matches!(transaction.commit(), Err(Error::UnknownOutcome { .. })));
    assert_eq!(store.land_late_puts(), 1);
    assert_eq!(all_ids(&reopen(&store)), [0, 1]);
    assert_eq!(all_ids(&store.client().open().table("new").unwrap()), [5]);
}

#[test]
fn maintenance_is_refused_inside_a_transaction() {
    let (_, table) = table(4, 1);
    let transaction = table.database().begin().unwrap();
    let own = transaction.table("t").unwrap();
    let refusals = [
        own.compact(&CompactionOptions::default()).map(drop),
        own.vacuum(&everything(1)).map(drop),
        own.verify().map(drop),
        transaction.maintenance().run().map(drop),
        transaction.purge_table("t", false),
        transaction.repair(&RepairOptions::default()).map(drop),
        transaction.backup(&Database::in_memory(), &BackupOptions::default()).map(drop),
        transaction.begin().map(drop),
    ];
    refusals.into_iter().for_each(|result| assert_refused(result, "inside a transaction"));
    let provisional = own.append(rows(4..5)).unwrap().version;
    assert_refused(own.create_tag("mine", provisional), "not committed");
    assert_refused(own.restore(provisional), "not committed");
    transaction.commit().unwrap();
    assert_eq!(version(&table), 2);
}

#[test]
fn a_vacuum_that_removes_its_snapshot_or_its_files_is_a_conflict() {
    let (store, table) = table(2, 1);
    // The checkpoints of the database's log move the table's edits to its own log, which a vacuum trims.
    let pass_checkpoints =
        || (0..130).for_each(|_| _ = table.set_properties(&[("note", Some(""))]).unwrap());
    pass_checkpoints();
    let [writer, dropper] = [(); 2].map(|()| store.client().open().begin().unwrap());
    let own = writer.table("t").unwrap();
    own.append(rows(2..3)).unwrap();
    dropper.drop_table("t").unwrap();
    pass_checkpoints();
    table.vacuum(&everything(1)).unwrap();

    assert!(matches!(own.scan().unwrap().collect(), Err(Error::Conflict { .. })));
    assert_eq!(own.history().unwrap().last().unwrap().operation, "append");
    for transaction in [writer, dropper] {
        let result = transaction.commit();
        assert!(matches!(result, Err(Error::Conflict { .. })), "{result:?}");
    }
    assert_eq!(all_ids(&table), [0, 1]);
    assert_sound(&table);
}

#[test]
fn a_transaction_migrates_a_database_of_format_1() {
    let store = format_1();
    let count = |database: &Database, name: &str| database.snapshot(name).unwrap().row_count();
    let database = store.open();
    let (items, orders) = (count(&database, "items"), count(&database, "shop.orders"));
    let before = version(&database.table("items").unwrap());
    let transaction = database.begin_with(Isolation::Serializable).unwrap();
    let own = transaction.table("items").unwrap();
    for id in [1, 2] {
        assert_eq!(own.delete(col("id").eq(id)).unwrap().rows_deleted, 1);
    }
    transaction.table("shop.orders").unwrap().delete(col("item").is_not_null()).unwrap();
    let left = count(&transaction, "shop.orders");
    assert!(left < orders && store.take_requests().iter().all(|request| !request.is_commit()));
    transaction.commit().unwrap();

    store.crash();
    let database = store.client().open();
    assert_eq!((count(&database, "items"), count(&database, "shop.orders")), (items - 2, left));
    let table = database.table("items").unwrap();
    assert_eq!(version(&table), before + 1);
    assert_eq!(table.snapshot_at(Version::new(before)).unwrap().row_count(), items);
    assert_sound(&table);
}
