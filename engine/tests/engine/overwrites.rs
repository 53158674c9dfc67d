//! Overwrites of a part of a table, and truncation.

use fragmenta::arrow::array::{RecordBatch, record_batch};
use fragmenta::{
    Constraint, Database, Error, IndexSpec, Pending, Snapshot, Table, WriteOptions, col,
};
use fragmenta_testkit::{OpenDatabase, Request, TestStore, Verb};

use crate::fixtures::*;

fn row(id: i64, key: impl Into<Option<i64>>) -> RecordBatch {
    record_batch!(("id", Int64, [id]), ("key", Int64, [key.into()])).unwrap()
}

/// Creates `t` with 20 rows, in the ten partitions of `key`. The row with the id `n` has the row id `2 * (n % 10) + n / 10`.
fn partitioned(database: &Database) -> Table {
    database
        .create_table_with("t", rows(0..20), &WriteOptions::new().partition_by(["key"]))
        .unwrap()
}

#[test]
fn an_overwrite_with_a_filter_is_one_commit_that_keeps_the_coverage_of_other_rows() {
    let table = partitioned(&Database::in_memory());
    table.create_index("by_id", IndexSpec::btree("id")).unwrap();
    let before = version(&table);
    let done = table.overwrite_where(col("key").eq(3), row(100, 3), &WriteOptions::new()).unwrap();
    assert_eq!((done.rows_deleted, done.rows_inserted, version(&table)), (2, 1, before + 1));
    assert_eq!(ids_where(&table, col("key").eq(3)), [100]);
    let coverage = table.snapshot().unwrap().freshness()[0].rows();
    assert_eq!((coverage.current, coverage.stale), (18, 1));
    assert_sound(&table);
}

#[test]
fn a_new_row_outside_the_filter_changes_nothing() {
    let (store, table) = table(20, 8);
    let (before, files) = (version(&table), store.paths());
    let options = WriteOptions::new();
    let refuses = |filter, new: Vec<RecordBatch>, options: &WriteOptions, part: &str| {
        let error = table.overwrite_where(filter, new, options).unwrap_err().to_string();
        assert!(error.contains(part), "{error}");
    };
    refuses(col("key").eq(3), vec![row(100, 3), row(101, 4)], &options, "key = 4");
    refuses(col("key").ne(3), vec![row(100, None)], &options, "key = NULL");
    refuses(col("name").eq("a"), vec![row(100, 3)], &options, "name = NULL");
    refuses(col("_rowid").lt(3), vec![row(100, 3)], &options, "_rowid");
    refuses(col("nothing").lt(3), vec![row(100, 3)], &options, "nothing");
    refuses(
        col("key").eq(3),
        vec![row(100, 3)],
        &options.clone().dynamic_overwrite(true),
        "dynamic",
    );
    assert_eq!((version(&table), store.paths()), (before, files));
}

type Write = fn(&Table);

/// Concurrent writes, each with whether it changes the partition 3.
const WRITES: [(Write, bool); 9] = [
    (|table| _ = table.append(row(50, 3)).unwrap(), true),
    (|table| _ = table.append(row(50, 4)).unwrap(), false),
    (|table| _ = table.delete(col("id").eq(13)).unwrap(), true),
    (|table| _ = table.delete(col("id").eq(14)).unwrap(), false),
    (|table| _ = commit(table, set_name(table, &[6], "x")).unwrap(), true),
    (|table| _ = commit(table, set_name(table, &[8], "x")).unwrap(), false),
    (|table| _ = commit(table, set_key(table, &[8], 3)).unwrap(), true),
    (|table| _ = commit(table, set_key(table, &[8], 5)).unwrap(), false),
    (
        |table| {
            _ = table.overwrite_where(col("key").eq(4), row(50, 4), &WriteOptions::new()).unwrap()
        },
        false,
    ),
];

/// The two ways to replace the partition 3.
const OVERWRITES: [fn(&Snapshot) -> fragmenta::Result<Pending>; 2] = [
    |read| read.prepare_overwrite_where(&col("key").eq(3), row(100, 3), &WriteOptions::new()),
    |read| read.prepare_overwrite(row(100, 3), &WriteOptions::new().dynamic_overwrite(true)),
];

#[test]
fn an_overwrite_conflicts_only_with_changes_to_what_it_replaces() {
    for (number, (write, is_conflict)) in WRITES.into_iter().enumerate() {
        for (overwrite, is_in_transaction) in
            OVERWRITES.into_iter().flat_map(|one| [(one, false), (one, true)])
        {
            let database = Database::in_memory();
            let table = partitioned(&database);
            let outcome = if is_in_transaction {
                database.transaction(|transaction| {
                    let own = transaction.table("t")?;
                    own.append(row(99, 3))?;
                    commit(&own, overwrite(&own.snapshot()?)?)?;
                    write(&table);
                    Ok(())
                })
            } else {
                let change = overwrite(&table.snapshot().unwrap()).unwrap();
                write(&table);
                commit(&table, change).map(drop)
            };
            match outcome {
                Err(Error::Conflict { .. }) if is_conflict => {
                    assert_eq!(ids_where(&table, col("id").ge(99)), [0; 0])
                }
                Ok(()) if !is_conflict => assert_eq!(ids_where(&table, col("key").eq(3)), [100]),
                other => panic!("write {number}, in a transaction: {is_in_transaction}: {other:?}"),
            }
        }
    }
}

#[test]
fn a_filter_sees_an_update_in_place_under_any_name_of_its_column() {
    for (key, is_conflict) in [(3, true), (5, false)] {
        let (_, table) = table(20, 8);
        let change = OVERWRITES[0](&table.snapshot().unwrap()).unwrap();
        commit(&table, set_key(&table, &[4], key)).unwrap();
        table.rename_column("key", "other").unwrap();
        assert_eq!(matches!(commit(&table, change), Err(Error::Conflict { .. })), is_conflict);
    }
}

#[test]
fn rows_read_from_the_table_conflict_and_other_rows_replace_what_came_meanwhile() {
    let store = TestStore::new();
    let table = partitioned(&store.open());
    table.add_constraint(&Constraint::primary_key(["id"])).unwrap();
    let options = WriteOptions::new();
    let read = table.scan().unwrap().filter(col("key").eq(3)).batches().unwrap();
    table.append(row(50, 3)).unwrap();
    let lost = table.overwrite_where(col("key").eq(3), read, &options);
    assert!(matches!(lost, Err(Error::Conflict { .. })), "{lost:?}");
    assert_eq!(ids_where(&table, col("key").eq(3)), [3, 13, 50]);

    // The concurrent row has the primary key of the new row, which is no duplicate because it is replaced.
    let moments: [fn(&Request) -> bool; 2] =
        [|request| request.verb == Verb::Upload, Request::is_commit];
    for (id, moment) in (100..).zip(moments) {
        let other = table.clone();
        let other = if id == 100 { other } else { reopen(&store) };
        store.once(moment, move || other.append(row(id, 3)).map(|_| None).unwrap());
        table.overwrite_where(col("key").eq(3), row(id, 3), &options).unwrap();
        assert_eq!(ids_where(&table, col("key").eq(3)), [id]);
    }
    assert_sound(&table);
}

#[test]
fn truncating_deletes_every_partition_and_keeps_the_keys() {
    let database = Database::in_memory();
    let options =
        WriteOptions::new().partition_by(["key"]).property("dynamic-partition-overwrite", "true");
    let table = database.create_table_with("t", rows(0..20), &options).unwrap();
    table.add_constraint(&Constraint::primary_key(["id"])).unwrap();
    let transaction = database.begin().unwrap();
    assert_eq!(transaction.table("t").unwrap().truncate().unwrap().rows_deleted, 20);
    transaction.rollback();
    assert_eq!(table.truncate().unwrap().rows_deleted, 20);
    table.append(row(1, 1)).unwrap();
    assert!(matches!(table.append(row(1, 2)), Err(Error::Constraint { .. })));
    assert_eq!(ids(table.scan().unwrap()), [1]);
}
