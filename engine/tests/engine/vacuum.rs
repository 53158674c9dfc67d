//! Each of a vacuum's rules.

use std::sync::Arc;
use std::time::Duration;

use fragmenta::{Database, DatabaseOptions, Error, Table, VacuumOptions, Version, WriteOptions};
use fragmenta_commit::Environment;
use fragmenta_testkit::{Request, TestEnvironment, TestStore, Verb};

use crate::fixtures::*;

fn count(store: &TestStore, kind: &str) -> usize {
    store.paths().iter().filter(|path| path.starts_with("tables/") && path.ends_with(kind)).count()
}

fn replace(table: &Table, id: i64) {
    table.overwrite(rows(id..id + 1), &WriteOptions::new()).unwrap();
}

#[test]
fn old_versions_go_with_their_files_and_tagged_ones_stay() {
    let (store, table) = table(1, 1);
    (1..4).for_each(|id| replace(&table, id));
    table.create_tag("keep", Version::new(2)).unwrap();
    let mut options = VacuumOptions::default();
    (options.before_version, options.dry_run) = (Some(Version::new(4)), true);
    let (before, foreseen) = (store.paths(), table.vacuum(&options).unwrap());
    assert_eq!(store.paths(), before);

    options.dry_run = false;
    assert_eq!(table.vacuum(&options).unwrap(), foreseen);
    assert_eq!(
        (foreseen.old_versions, foreseen.files_removed, count(&store, ".parquet")),
        (2, 2, 2)
    );
    assert_eq!(ids(reopen(&store).snapshot_at_tag("keep").unwrap().scan()), [1]);
    let gone = Version::new(3);
    for error in [
        table.snapshot_at(gone).unwrap_err(),
        table.restore(gone).unwrap_err(),
        table.create_tag("late", gone).unwrap_err(),
    ] {
        assert!(error.to_string().contains("version 3 was removed by a vacuum"), "{error}");
    }

    // Floors only rise, and a vacuum that raises none makes no version.
    options.before_version = Some(Version::new(1));
    table.drop_tag("keep").unwrap();
    assert_eq!((table.vacuum(&options).unwrap().files_removed, version(&table)), (1, 7));
    assert!(table.snapshot_at(gone).is_err());
}

#[test]
fn by_default_a_week_of_versions_and_of_unfinished_writes_is_kept() {
    let (store, environment) = (TestStore::new(), Arc::new(TestEnvironment::new(1)));
    let db = Database::with_store(
        Arc::new(store.clone()),
        DatabaseOptions::new().environment(environment.clone()),
    );
    let (table, day) = (db.create_table("t", rows(0..1)).unwrap(), Duration::from_secs(86_400));
    let abandoned = set_key(&table, &[0], 1);
    replace(&table, 1);
    environment.advance(day * 6);
    let then = environment.now();
    assert_eq!(table.vacuum(&VacuumOptions::default()).unwrap().files_removed, 0);

    let young = set_key(&table, &[1], 2);
    environment.advance(day * 2);
    assert_eq!(table.vacuum(&VacuumOptions::default()).unwrap().files_removed, 2);
    assert!(commit(&table, abandoned).is_err());
    commit(&table, young).unwrap();
    assert_eq!(table.snapshot_at_time(then).unwrap().version().get(), 2);
    assert_sound(&table);
}

#[test]
fn a_write_whose_files_a_vacuum_may_have_taken_fails_and_other_files_stay() {
    let (store, table) = table(1, 1);
    let stranger =
        store.paths().into_iter().find(|path| path.ends_with(".parquet")).unwrap() + ".backup";
    store.overwrite(&stranger, Some(b"mine"));
    let update = set_key(&table, &[0], 1);
    assert_eq!(table.vacuum(&everything(1000)).unwrap().files_removed, 1);
    assert!(
        matches!(commit(&table, update), Err(Error::Conflict { reason }) if reason.contains("vacuum"))
    );
    assert!(store.file(&stranger).is_some());
}

#[test]
fn an_update_whose_file_is_deleted_just_before_its_commit_is_retried() {
    let (store, table) = table(1, 1);
    let other_writer = reopen(&store);
    store.once(Request::is_commit, move || {
        other_writer.vacuum(&everything(1000)).map(|_| None).unwrap()
    });
    table.update(fragmenta::col("id").eq(0), &[], |_| Ok(rows(9..10))).unwrap();
    assert_eq!(ids(table.scan().unwrap()), [9]);
}

#[test]
fn the_log_orders_a_tag_or_a_restore_against_a_vacuum() {
    let acts: [fn(&Table) -> fragmenta::Result<Version>; 2] =
        [|table| table.create_tag("t", Version::new(1)), |table| table.restore(Version::new(1))];
    for (act, vacuum_is_first) in acts.into_iter().flat_map(|act| [(act, true), (act, false)]) {
        let (store, table) = table(1, 1);
        replace(&table, 1);
        let other_writer = reopen(&store);
        if vacuum_is_first {
            store.once(Request::is_commit, move || {
                other_writer.vacuum(&everything(1000)).map(|_| None).unwrap()
            });
            assert!(act(&table).unwrap_err().to_string().contains("removed by a vacuum"));
        } else {
            store.once(Request::is_commit, move || act(&other_writer).map(|_| None).unwrap());
            table.vacuum(&everything(1000)).unwrap();
            assert!(store.paths().iter().any(|path| path.contains("/data/0-")));
        }
        assert_sound(&table);
    }
}

#[test]
fn the_log_is_trimmed_behind_checkpoints_and_a_marker() {
    let (store, table) = table(1, 1);
    let idle = reopen(&store);
    idle.snapshot().unwrap();
    table.create_tag("first", Version::new(1)).unwrap();
    (1..140).for_each(|id| replace(&table, id));
    table.vacuum(&everything(1000)).unwrap();
    assert_eq!((table.history().unwrap().len(), count(&store, ".edits")), (142, 2));

    store.take_requests();
    table.vacuum(&everything(5)).unwrap();
    let requests = store.take_requests();
    let last_put = requests.iter().rposition(|request| request.verb == Verb::Put).unwrap();
    assert!(
        requests[last_put].path.ends_with(".marker")
            && requests[..last_put].iter().all(|request| request.verb != Verb::Delete)
    );
    assert_eq!(table.history().unwrap().len(), 5);
    let count = |store: &TestStore, kind: &str| {
        store
            .paths()
            .iter()
            .filter(|path| path.starts_with("tables/") && path.ends_with(kind))
            .count()
    };
    assert_eq!([".edits", ".root", ".chunk"].map(|kind| count(&store, kind)), [0, 2, 2]);
    assert_eq!(
        (ids(idle.scan().unwrap()), ids(reopen(&store).snapshot_at_tag("first").unwrap().scan())),
        (vec![139], vec![0])
    );

    table.drop_tag("first").unwrap();
    table.vacuum(&everything(5)).unwrap();
    assert_eq!([".root", ".chunk", ".parquet"].map(|kind| count(&store, kind)), [1, 1, 1]);
    assert_sound(&table);
}

#[test]
fn a_writer_stalled_across_a_vacuum_never_reports_a_success_that_is_lost() {
    let (store, table) = table(1, 1);
    let (other, pause) = (reopen(&store), store.pause(Request::is_commit));
    let stalled = std::thread::spawn(move || table.create_tag("lost", Version::new(1)));
    pause.wait();
    (1..200).for_each(|id| replace(&other, id));
    other.vacuum(&everything(1)).unwrap();
    drop(pause);

    // The stalled writer wins a position that was trimmed, and the table's log no longer records its first winner.
    assert!(matches!(stalled.join().unwrap(), Err(Error::UnknownOutcome { .. })));
    let head = reopen(&store).snapshot().unwrap();
    assert_eq!((head.version().get(), head.tags().len()), (201, 0));
}
