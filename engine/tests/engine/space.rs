//! Retention, and a vacuum or a purge under concurrent writers and faults.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use fragmenta::{
    CompactionOptions, Database, DatabaseOptions, Error, IndexSpec, MaintenanceKind, Table,
    VacuumOptions, Version, WriteOptions, col,
};
use fragmenta_testkit::{Fault, Request, TestEnvironment, TestStore, Verb};

use crate::fixtures::*;

const HOUR: Duration = Duration::from_hours(1);

fn purge(table: &Table) -> fragmenta::Result<()> {
    let mut options = VacuumOptions::default();
    options.purge = true;
    table.vacuum(&options).map(drop)
}

/// The files that have the name of the row that [`with_deleted_row`] deletes.
fn traces(store: &TestStore) -> Vec<String> {
    let has = |path: &String| store.file(path).unwrap().windows(6).any(|bytes| bytes == b"name 5");
    store.paths().into_iter().filter(has).collect()
}

fn with_deleted_row() -> (TestStore, Table) {
    let (store, table) = table(6, 2);
    table.create_index("i", IndexSpec::btree("name")).unwrap();
    table.delete(col("id").eq(5)).unwrap();
    assert!(traces(&store).len() >= 2);
    (store, table)
}

#[test]
fn the_retention_property_replaces_the_default_of_a_week() {
    for (property, value, hours) in
        [("history.retention", "30 days", 720), ("snapshot.time-retained", "2 h", 2)]
    {
        let (store, clock) = (TestStore::new(), Arc::new(TestEnvironment::new(1)));
        let options = DatabaseOptions::new().environment(clock.clone());
        let db = Database::with_store(Arc::new(store.clone()), options);
        let retained = WriteOptions::new().property(property, value);
        let [table, _] =
            ["t", "u"].map(|name| db.create_table_with(name, rows(0..1), &retained).unwrap());
        table.overwrite(rows(1..2), &WriteOptions::new()).unwrap();
        db.drop_table("u").unwrap();
        let layers = || store.paths().iter().filter(|path| path.ends_with(".parquet")).count();

        clock.advance(HOUR * (hours - 1));
        assert_eq!(db.maintenance().run().unwrap(), []);
        assert_eq!(table.vacuum(&VacuumOptions::default()).unwrap().files_removed, 0);
        clock.advance(HOUR * 2);
        let done = db.maintenance().run().unwrap().into_iter().map(|job| job.work);
        assert_eq!(
            (done.collect::<Vec<_>>(), layers()),
            (vec![MaintenanceKind::Vacuum, MaintenanceKind::RemoveFiles], 1)
        );
    }
    let (_, table) = table(1, 1);
    for value in ["30", "-1 days", "soon", ""] {
        let error = table.set_properties(&[("history.retention", Some(value))]).unwrap_err();
        assert!(error.to_string().contains("a duration with its unit"), "{error}");
    }
    table.set_properties(&[("history.author", Some("a note"))]).unwrap();
}

#[test]
fn a_short_retention_spares_a_write_that_is_running() {
    let (_, table) = table(2, 2);
    table.set_properties(&[("history.retention", Some("0 s"))]).unwrap();
    let (update, staged) =
        (set_key(&table, &[0], 7), table.stage(rows(3..4), &WriteOptions::new()).unwrap());
    table.append(rows(2..3)).unwrap();
    assert_eq!(table.vacuum(&VacuumOptions::default()).unwrap().old_versions, 2);
    commit(&table, update).unwrap();
    table.append_staged([staged.clone()]).unwrap();
    table.append_staged([staged]).unwrap();
    assert_eq!(ids(table.scan().unwrap()), [0, 1, 2, 3]);
}

#[test]
fn removing_an_old_leftover_spares_a_running_write_that_read_the_same_version() {
    let folder = tempfile::tempdir().unwrap();
    let db = Database::open(&folder).unwrap();
    let table = db.create_table("t", rows(0..1)).unwrap();
    drop(table.stage(rows(1..2), &WriteOptions::new()).unwrap());
    for file in db.store().inventory("tables").unwrap() {
        let file = File::open(folder.path().join(file.path)).unwrap();
        file.set_modified(SystemTime::now() - HOUR * 24 * 8).unwrap();
    }
    let running = table.stage(rows(2..3), &WriteOptions::new()).unwrap();
    for removed in [1, 0] {
        assert_eq!(table.vacuum(&VacuumOptions::default()).unwrap().files_removed, removed);
    }
    table.append_staged([running]).unwrap();
    table.vacuum(&everything(1)).unwrap();
    assert_eq!(ids(table.scan().unwrap()), [0, 2]);
    assert_sound(&table);
}

#[test]
fn rows_in_memory_are_written_again_if_a_vacuum_takes_their_files() {
    let (store, table) = table(1, 1);
    let (db, other_writer) = (table.database(), reopen(&store));
    let interfere = || {
        let other_writer = other_writer.clone();
        store.once(Request::is_commit, move || {
            other_writer.vacuum(&everything(1000)).map(|_| None).unwrap()
        });
    };
    interfere();
    table.append(rows(1..2)).unwrap();
    interfere();
    let created = db.create_table("u", rows(5..6)).unwrap();
    assert_eq!((ids(table.scan().unwrap()), ids(created.scan().unwrap())), (vec![0, 1], vec![5]));
    [table, created].iter().for_each(assert_sound);
}

#[test]
fn without_room_to_commit_a_vacuum_first_deletes_what_earlier_floors_have_freed() {
    let (store, table) = table(1, 1);
    table.overwrite(rows(1..2), &WriteOptions::new()).unwrap();
    store.script(|request| (request.verb == Verb::Delete).then_some(Fault::Fail));
    assert!(table.vacuum(&everything(1000)).is_err());
    store.set_quota(Some(store.used_bytes()));
    assert!(reopen(&store).append(rows(2..3)).is_err());
    assert_eq!(reopen(&store).vacuum(&everything(1000)).unwrap().files_removed, 1);
}

#[test]
fn a_purge_that_is_killed_at_any_request_is_finished_by_the_next() {
    for last in 0.. {
        let ((store, table), seen) = (with_deleted_row(), AtomicUsize::new(0));
        store.settle();
        store.script(move |request| {
            let writes = !matches!(request.verb, Verb::Read | Verb::List);
            (writes && seen.fetch_add(1, Ordering::Relaxed) == last).then_some(Fault::Die)
        });
        let is_done = purge(&table).is_ok();
        store.crash();
        let table = reopen(&store);
        assert_sound(&table);
        if !is_done {
            purge(&table).unwrap();
        }
        assert_eq!(
            (traces(&store), ids(table.scan().unwrap())),
            (vec![], vec![0, 1, 2, 3, 4]),
            "{last}"
        );
        if is_done {
            assert!(last > 10);
            break;
        }
    }
}

#[test]
fn work_that_began_before_a_purge_cannot_bring_the_data_back() {
    let (store, table) = table(6, 2);
    let compaction = table.plan_compaction(&CompactionOptions::default()).unwrap();
    let index = table.plan_index("i", &IndexSpec::btree("name")).unwrap();
    let compacted = table.run_compaction_task(&compaction.tasks[0]).unwrap();
    let built = table.run_index_task(&index.tasks[0]).unwrap();
    table.delete(col("id").eq(5)).unwrap();

    // The index is committed while the purge runs, and the compaction after it.
    let other_writer = reopen(&store);
    store.once(Request::is_commit, move || {
        other_writer.commit_index(&index, [built]).map(|_| None).unwrap()
    });
    purge(&table).unwrap();
    assert!(matches!(
        table.commit_compaction(&compaction, [compacted]),
        Err(Error::Conflict { .. })
    ));
    assert_eq!((traces(&store), table.indexes().unwrap()[0].indexed_rows), (vec![], 5));
}

#[test]
fn a_purge_never_succeeds_while_a_tag_or_a_restore_that_raced_it_holds_the_data() {
    let acts: [fn(&Table) -> fragmenta::Result<Version>; 2] =
        [|table| table.create_tag("late", Version::new(2)), |table| table.restore(Version::new(2))];
    for (act, nth) in acts.into_iter().flat_map(|act| (0..5).map(move |nth| (act, nth))) {
        let ((store, table), seen) = (with_deleted_row(), AtomicUsize::new(0));
        let other_writer = reopen(&store);
        let is_nth = move |request: &Request| {
            request.is_commit() && seen.fetch_add(1, Ordering::Relaxed) == nth
        };
        store.once(is_nth, move || act(&other_writer).ok().and(None));
        match purge(&table) {
            // A restore that comes early enough makes the row live again.
            Ok(()) if ids(table.scan().unwrap()).contains(&5) => {}
            Ok(()) => assert_eq!(traces(&store), [""; 0], "commit {nth}"),
            Err(error) => assert!(error.to_string().contains("during the purge"), "{error}"),
        }
        assert_sound(&table);
    }
}
