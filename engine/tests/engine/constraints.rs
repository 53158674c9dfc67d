//! Keys and identities, for every kind of writer.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::ops::Range;
use std::sync::Arc;

use fragmenta::arrow::array::{
    ArrayRef, Int64Array, RecordBatch, TimestampSecondArray, record_batch,
};
use fragmenta::{
    BackupOptions, ColumnDefault, Constraint, Error, Identity, Result, Table, Version,
    WriteOptions, col,
};
use fragmenta_testkit::{OpenDatabase, Request, TestStore, Verb};

use crate::fixtures::*;

/// Creates the table `t` with the primary key `id`.
fn keyed(count: i64) -> (TestStore, Table) {
    let (store, table) = table(count, 1 << 20);
    table.add_constraint(&Constraint::primary_key(["id"])).unwrap();
    (store, table)
}

fn only_ids(ids: impl IntoIterator<Item = i64>) -> RecordBatch {
    let ids = Arc::new(Int64Array::from_iter_values(ids)) as ArrayRef;
    RecordBatch::try_from_iter([("id", ids)]).unwrap()
}

#[track_caller]
fn assert_duplicate<T: Debug>(result: Result<T>, id: i64) {
    let expected = format!("duplicate key (id) = ({id}), which breaks constraint 't_pkey'");
    assert!(
        result.as_ref().is_err_and(|error| error.to_string().starts_with(&expected)),
        "{result:?}"
    );
}

#[test]
fn staged_rows_and_prepared_fragments_are_checked() {
    let (store, table) = keyed(3);
    let stage = |ids: Range<i64>| reopen(&store).stage(rows(ids), &WriteOptions::new()).unwrap();
    assert_duplicate(table.append_staged([stage(2..4)]), 2);
    assert_duplicate(table.append_staged([stage(5..7), stage(6..8)]), 6);
    assert_duplicate(table.overwrite_staged([stage(0..2), stage(1..3)]), 1);
    let overtaken = stage(9..10);
    table.append(rows(9..10)).unwrap();
    assert_duplicate(reopen(&store).append_staged([overtaken]), 9);

    let fragment = table.snapshot().unwrap().fragments().remove(0);
    let new_ids = record_batch!(("key", Int64, [1]), ("id", Int64, [2])).unwrap();
    assert_duplicate(commit(&table, fragment.update_columns(new_ids, "key", "key").unwrap()), 2);
    assert_eq!(ids(table.scan().unwrap()), [0, 1, 2, 9]);
}

#[test]
fn a_key_and_a_duplicate_never_both_commit() {
    let add_key = |table: &Table| table.add_constraint(&Constraint::primary_key(["id"]));

    let (store, table) = self::table(3, 3);
    let other = reopen(&store);
    store.stall(Request::is_commit, move || _ = other.append(rows(1..2)).unwrap());
    assert_duplicate(add_key(&table), 1);

    let (store, table) = self::table(3, 3);
    let other = reopen(&store);
    let staged = other.stage(rows(2..3), &WriteOptions::new()).unwrap();
    let transaction = other.database().begin().unwrap();
    transaction.table("t").unwrap().append(rows(0..1)).unwrap();
    store.stall(Request::is_commit, move || _ = add_key(&other).unwrap());
    assert_duplicate(table.append(rows(1..2)), 1);
    assert_duplicate(table.append_staged([staged]), 2);
    assert!(matches!(transaction.commit(), Err(Error::Conflict { .. })));
    assert_eq!(ids(table.scan().unwrap()), [0, 1, 2]);
}

#[test]
fn two_writers_cannot_each_set_one_column_of_a_duplicate() {
    let (store, table) = table(2, 2);
    table.add_constraint(&Constraint::unique(["key", "name"])).unwrap();
    let transaction = store.client().open().begin().unwrap();
    let own = transaction.table("t").unwrap();
    commit(&own, set_key(&own, &[0], 1)).unwrap();
    commit(&table, set_name(&table, &[0], "name 1")).unwrap();
    assert!(matches!(transaction.commit(), Err(Error::Conflict { .. })));
}

#[test]
fn a_restore_keeps_the_key_or_is_refused() {
    let (_, table) = keyed(3);
    table.delete(col("id").eq(1)).unwrap();
    let refusal = table.restore(Version::new(1)).unwrap_err().to_string();
    assert!(refusal.contains("t_pkey"), "{refusal}");
    table.restore(Version::new(2)).unwrap();
    assert_duplicate(table.append(rows(1..2)), 1);
    assert_sound(&table);
}

#[test]
fn an_identity_repeats_no_number_across_handles_rollbacks_restores_and_backups() {
    let (store, table) = table(0, 1);
    let identity = ColumnDefault::Identity(Identity::new(1, 1, false));
    let empty = table.set_default("id", Some(&identity)).unwrap();
    let mut seen = BTreeSet::new();
    let mut insert = |table: &Table| {
        let known = ids(table.scan().unwrap()).len();
        table.append(record_batch!(("key", Int64, [0, 0])).unwrap()).unwrap();
        let new = ids(table.scan().unwrap()).split_off(known);
        assert!(new.len() == 2 && new.iter().all(|id| seen.insert(*id)), "{new:?}");
    };
    // A handle that keeps inserting takes numbers in advance.
    let other = reopen(&store);
    (0..24).for_each(|_| [&table, &other].into_iter().for_each(&mut insert));
    let transaction = store.client().open().begin().unwrap();
    insert(&transaction.table("t").unwrap());
    transaction.rollback();
    insert(&reopen(&store));
    table.restore(empty).unwrap();
    insert(&reopen(&store));
    let backup = TestStore::new();
    store.open().backup(&backup.open(), &BackupOptions::default()).unwrap();
    insert(&reopen(&backup));
}

#[test]
fn of_sixteen_threads_that_insert_the_same_keys_one_wins_each() {
    let (store, table) = keyed(0);
    let handles = [table, reopen(&store)];
    let insert_all = |thread: i64| {
        let table = &handles[thread as usize % 2];
        let is_inserted = |id: &i64| match table.append(only_ids([*id])) {
            Ok(_) => true,
            failed => {
                assert_duplicate(failed, *id);
                false
            }
        };
        Vec::from_iter((0..12).map(|step| (step + thread / 4) % 12).filter(is_inserted))
    };
    let mut won: Vec<i64> = std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..16).map(|thread| scope.spawn(move || insert_all(thread))));
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    let mut stored = ids(handles[0].scan().unwrap());
    [&mut won, &mut stored].into_iter().for_each(|ids| ids.sort_unstable());
    assert_eq!((won, stored), (Vec::from_iter(0..12), Vec::from_iter(0..12)));
}

#[test]
fn a_write_whose_keys_spill_finds_duplicates_among_its_own_old_and_concurrent_rows() {
    const LIMIT: u64 = 64 << 20;
    let (store, other) = keyed(3);
    let client = store.client();
    let database = client.open().with_memory_limit(LIMIT).unwrap();
    // With all the memory reserved, a sort of over 1 MiB spills.
    let mut reservation = database.memory().reservation();
    reservation.resize(LIMIT as usize);
    let table = database.table("t").unwrap();
    let append = |extra: i64| table.append(only_ids((10..80_000).chain([extra])));
    assert_duplicate(append(2), 2);
    assert_duplicate(append(11), 11);
    client.stall(Request::is_commit, move || _ = other.append(rows(5..6)).unwrap());
    assert_duplicate(append(5), 5);
    assert_eq!(table.snapshot().unwrap().row_count(), 4);
}

#[test]
fn writers_keep_the_index_of_a_key_fresh_without_extra_versions() {
    let (store, table) = keyed(1);
    for write in 0..20 {
        let first = 1 + write * 1500;
        if write % 2 == 0 {
            table.append(only_ids(first..first + 1000)).unwrap();
            table.append(only_ids(first + 1000..first + 1500)).unwrap();
        } else {
            // The other writer takes the ids that the transaction gave to the rows that it indexes.
            let transaction = store.client().open().begin().unwrap();
            transaction.table("t").unwrap().append(only_ids(first + 1..first + 1500)).unwrap();
            table.append(only_ids([first])).unwrap();
            transaction.commit().unwrap();
        }
        let index = table.indexes().unwrap().remove(0);
        assert!(index.unindexed_rows < 4096 && index.segments.len() <= 6, "{index:?}");
    }
    assert_eq!(version(&table), 2 + 2 * 20);
    (0..30_000).step_by(1499).for_each(|id| assert_duplicate(table.append(only_ids([id])), id));
    assert_sound(&table);
}

#[test]
fn single_rows_do_not_pile_up_outside_the_index_of_a_key() {
    let (_, table) = keyed(1);
    (1..140).for_each(|id| _ = table.append(only_ids([id])).unwrap());
    assert!(table.indexes().unwrap()[0].unindexed_fragments < 20);
    assert_eq!(version(&table), 141);
}

#[test]
fn a_key_check_reads_about_as_much_at_ten_times_the_rows() {
    let bytes_read = |count: i64| {
        let store = TestStore::new();
        let table = store.open().create_table("t", only_ids((0..count).map(|id| 2 * id))).unwrap();
        table.add_constraint(&Constraint::primary_key(["id"])).unwrap();
        let client = store.client();
        client.open().table("t").unwrap().append(only_ids([count + 1])).unwrap();
        let reads = client.take_requests().into_iter().filter(|request| request.verb == Verb::Read);
        let size = |request: Request| match request.range.is_empty() {
            true => store.file(&request.path).map_or(0, |file| file.len() as u64),
            false => request.range.end - request.range.start,
        };
        reads.map(size).sum::<u64>()
    };
    let (small, large) = (bytes_read(40_000), bytes_read(400_000));
    assert!(large < small * 3 / 2, "{small} and {large} bytes");
}

#[test]
fn a_duplicate_that_cannot_be_printed_breaks_its_key() {
    let beyond_the_calendar: ArrayRef = Arc::new(TimestampSecondArray::from(vec![1 << 60]));
    let rows = RecordBatch::try_from_iter([("at", beyond_the_calendar)]).unwrap();
    let table = TestStore::new().open().create_table("t", &rows).unwrap();
    table.add_constraint(&Constraint::unique(["at"])).unwrap();
    assert!(matches!(table.append(&rows), Err(Error::Constraint { .. })));
}
