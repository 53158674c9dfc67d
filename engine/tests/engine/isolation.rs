//! What happens to a transaction when another writer commits before it.

use std::sync::Arc;

use fragmenta::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use fragmenta::{
    Error, IndexSpec, Isolation, Predicate, Result, Table, Transaction, WriteOptions, col,
};
use fragmenta_testkit::{OpenDatabase, TestStore};

use crate::fixtures::*;

/// Starts a transaction in another process, and returns it with its handle to the table `t`.
fn begin(store: &TestStore, isolation: Isolation) -> (Transaction, Table) {
    let transaction = store.client().open().begin_with(isolation).unwrap();
    let table = transaction.table("t").unwrap();
    (transaction, table)
}

fn set_where(table: &Table, filter: Predicate, column: &str, value: i64) {
    let constant = |old: &RecordBatch| {
        let values = Arc::new(Int64Array::from_value(value, old.num_rows())) as ArrayRef;
        Ok(RecordBatch::try_from_iter([(column, values)])?)
    };
    table.update(filter, &[], constant).unwrap();
}

fn is_conflict(result: Result<()>) -> bool {
    match result {
        Ok(()) => false,
        Err(Error::Conflict { .. }) => true,
        Err(other) => panic!("{other}"),
    }
}

#[test]
fn changes_to_its_own_new_rows_miss_the_rows_that_took_their_provisional_ids() {
    let (store, table) = table(1, 1);
    let (transaction, own) = begin(&store, Isolation::Snapshot);
    own.append(rows(1..4)).unwrap();
    own.delete(col("id").eq(1)).unwrap();
    set_where(&own, col("id").eq(2), "key", 77);
    own.create_index("mine", IndexSpec::btree("key")).unwrap();
    own.append(rows(4..5)).unwrap();
    own.refresh_index("mine").unwrap();
    table.append(rows(11..16)).unwrap();
    table.create_index("theirs", IndexSpec::btree("id")).unwrap();
    transaction.commit().unwrap();

    assert_eq!(ids(table.scan().unwrap()), [0, 11, 12, 13, 14, 15, 2, 3, 4]);
    assert_eq!(ids_where(&table, col("key").eq(77)), [2]);
    assert_eq!(ids_where(&table, col("key").eq(3)), [13, 3]);
    let covered = Vec::from_iter(table.indexes().unwrap().iter().map(|index| index.indexed_rows));
    assert_eq!(covered, [4, 6]);
    assert_sound(&table);
}

#[test]
fn an_overwrite_replaces_the_rows_that_the_transaction_inserted() {
    let (store, table) = table(2, 2);
    let (transaction, own) = begin(&store, Isolation::Snapshot);
    own.append(rows(2..4)).unwrap();
    own.overwrite(rows(7..9), &WriteOptions::new()).unwrap();
    transaction.commit().unwrap();
    assert_eq!(ids(table.scan().unwrap()), [7, 8]);
}

#[test]
fn a_row_that_has_moved_to_another_partition_can_be_changed_again() {
    let store = TestStore::new();
    let options = WriteOptions::new().partition_by(["key"]);
    let table = store.open().create_table_with("t", rows(0..2), &options).unwrap();
    let (transaction, own) = begin(&store, Isolation::Snapshot);
    set_where(&own, col("id").eq(0), "key", 5);
    set_where(&own, col("id").eq(0), "key", 6);
    set_where(&own, col("key").eq(6), "id", 60);
    table.append(rows(2..4)).unwrap();
    transaction.commit().unwrap();
    assert_eq!(ids_where(&table, col("key").lt(5)), [1, 2, 3]);
    assert_eq!(ids_where(&table, col("key").ge(5)), [60]);
}

#[test]
fn a_column_that_a_statement_read_conflicts_only_in_that_statements_rows() {
    for (row, conflicts) in [(0, false), (1, true)] {
        let (store, table) = table(2, 2);
        let (transaction, own) = begin(&store, Isolation::Snapshot);
        set_where(&own, col("id").eq(0), "key", 7);
        set_where(&own, col("name").eq("name 1"), "key", 8);
        commit(&table, set_name(&table, &[row], "other")).unwrap();
        assert_eq!(is_conflict(transaction.commit()), conflicts);
    }
}

#[test]
fn a_fold_of_its_own_layers_keeps_a_concurrent_write() {
    let (store, table) = table(12, 12);
    commit(&table, set_key(&table, &[0], 50)).unwrap();
    let (transaction, own) = begin(&store, Isolation::Snapshot);
    for row in 1..12 {
        commit(&own, set_name(&own, &[row], "mine")).unwrap();
    }
    commit(&table, set_key(&table, &[1], 50)).unwrap();
    transaction.commit().unwrap();
    assert_eq!(ids_where(&table, col("key").eq(50)), [0, 1]);
    assert_eq!(ids_where(&table, col("name").eq("mine")).len(), 11);
}

#[test]
fn dropping_a_table_conflicts_with_a_concurrent_insert_in_either_order() {
    for drops_first in [false, true] {
        let (store, _) = table(1, 1);
        let (dropper, _) = begin(&store, Isolation::Snapshot);
        let (inserter, own) = begin(&store, Isolation::Snapshot);
        dropper.drop_table("t").unwrap();
        own.append(rows(1..2)).unwrap();
        let (first, second) = if drops_first { (dropper, inserter) } else { (inserter, dropper) };
        first.commit().unwrap();
        assert!(is_conflict(second.commit()));
        let count = store.open().snapshot("t").map(|table| table.row_count());
        assert_eq!(count.ok(), (!drops_first).then_some(2));
    }
}

#[test]
fn serializable_checks_its_predicates_in_a_table_that_it_only_read() {
    type Change = fn(&Table);
    let changes: [(Change, bool); 7] = [
        (|table| _ = table.append(rows(11..12)).unwrap(), true),
        (|table| _ = table.delete(col("id").eq(1)).unwrap(), true),
        (|table| set_where(table, col("id").eq(2), "key", 1), true),
        (|table| set_where(table, col("id").eq(1), "key", 2), true),
        (|table| _ = table.append(rows(12..13)).unwrap(), false),
        (|table| _ = commit(table, set_name(table, &[1], "other")).unwrap(), false),
        (|table| _ = compact(table), false),
    ];
    for (number, (change, alters_answer)) in changes.into_iter().enumerate() {
        for isolation in [Isolation::Snapshot, Isolation::Serializable] {
            let (store, table) = table(3, 1);
            let (transaction, own) = begin(&store, isolation);
            assert_eq!(ids_where(&own, col("key").eq(1)), [1]);
            transaction.create_table("result", rows(0..1)).unwrap();
            change(&table);
            let conflicts = alters_answer && isolation == Isolation::Serializable;
            assert_eq!(is_conflict(transaction.commit()), conflicts, "change {number}");
        }
    }
}

#[test]
fn serializable_finds_a_row_that_passes_only_with_both_writers_cells() {
    let (store, table) = table(2, 2);
    let (transaction, own) = begin(&store, Isolation::Serializable);
    commit(&own, set_key(&own, &[0], 7)).unwrap();
    assert!(ids_where(&own, col("key").eq(7).and(col("name").eq("other"))).is_empty());
    commit(&table, set_name(&table, &[0], "other")).unwrap();
    assert!(is_conflict(transaction.commit()));
}

#[test]
fn serializable_is_checked_again_after_it_loses_its_position() {
    let (store, table) = table(2, 2);
    let client = store.client();
    let transaction = client.open().begin_with(Isolation::Serializable).unwrap();
    assert_eq!(transaction.snapshot("t").unwrap().row_count(), 2);
    transaction.create_table("result", rows(0..1)).unwrap();
    client.stall(|request| request.is_commit(), move || _ = table.append(rows(2..3)).unwrap());
    assert!(is_conflict(transaction.commit()));
}
