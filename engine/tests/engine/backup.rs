//! Backups of a live database.

use fragmenta::{
    BackupOptions, BackupOutcome, Database, Error, IndexSpec, Result, Version, WriteOptions, col,
};
use fragmenta_testkit::{Fault, OpenDatabase, Request, TestStore, Verb};

use crate::fixtures::*;

fn back_up(source: &Database, target: &TestStore, history: bool) -> Result<BackupOutcome> {
    let mut options = BackupOptions::default();
    options.history = history;
    source.backup(&target.open(), &options)
}

fn layers(store: &TestStore) -> usize {
    store.paths().iter().filter(|path| path.ends_with(".parquet")).count()
}

#[test]
fn a_second_run_copies_only_what_is_new_and_removes_what_is_gone() {
    let ((store, table), target) = (table(4, 1), TestStore::new());
    table.create_index("i", IndexSpec::btree("id")).unwrap();
    table.create_tag("first", Version::new(1)).unwrap();
    store.open().create_table("passing", rows(0..1)).unwrap();
    let first = back_up(&store.open(), &target, false).unwrap();
    assert_eq!((first.tables, first.files_copied), (2, 6));

    table.append(rows(4..5)).unwrap();
    store.take_requests();
    assert_eq!(back_up(&store.open(), &target, false).unwrap().files_copied, 1);
    assert_eq!(
        store
            .take_requests()
            .iter()
            .filter(|request| request.verb == Verb::Read && request.path.contains("/data/"))
            .count(),
        1
    );
    let copy = reopen(&target);
    assert_eq!((ids_where(&copy, col("id").ge(3)), version(&copy)), (vec![3, 4], 4));
    assert_eq!(ids(copy.snapshot_at_tag("first").unwrap().scan()), [0, 1, 2, 3]);
    assert!(copy.snapshot_at(Version::new(3)).unwrap_err().to_string().contains("removed"));

    table.drop_tag("first").unwrap();
    compact(&table);
    store.open().purge_table("passing", false).unwrap();
    back_up(&store.open(), &target, false).unwrap();
    assert_eq!(
        (layers(&target), back_up(&store.open(), &target, false).unwrap().files_copied),
        (1, 0)
    );
    assert_sound(&reopen(&target));
}

#[test]
fn with_history_every_kept_version_can_be_read() {
    let ((store, table), target) = (table(1, 1), TestStore::new());
    for round in 0..3 {
        (0..40).for_each(|at| {
            _ = table.overwrite(rows(0..2 + round * 40 + at), &WriteOptions::new()).unwrap()
        });
        back_up(&store.open(), &target, true).unwrap();
    }
    let copy = reopen(&target);
    assert_eq!(copy.history().unwrap(), table.history().unwrap());
    (1..=121).for_each(|at| {
        assert_eq!(copy.snapshot_at(Version::new(at)).unwrap().scan().count().unwrap(), at)
    });
    assert_sound(&copy);
}

#[test]
fn a_backup_restarts_when_a_vacuum_removes_what_it_is_copying() {
    let ((store, table), target) = (table(4, 1), TestStore::new());
    let source = store.client();
    source.once(
        |request| request.path.contains("/data/"),
        move || {
            table.append(rows(4..5)).unwrap();
            compact(&table);
            table.vacuum(&everything(1)).map(|_| None).unwrap()
        },
    );
    back_up(&source.open(), &target, false).unwrap();
    assert_eq!((ids(reopen(&target).scan().unwrap()), layers(&target)), (vec![0, 1, 2, 3, 4], 1));
}

#[test]
fn a_backup_never_overwrites_other_data() {
    let ((store, _), (other, _), target) = (table(2, 1), table(1, 1), TestStore::new());
    let refuses = |source: &TestStore, target: &TestStore, history: bool, reason: &str| {
        let before = target.paths();
        let error = back_up(&source.open(), target, history).unwrap_err().to_string();
        assert!(error.contains(reason) && target.paths() == before, "{error}");
    };
    refuses(&store, &other, false, "not a backup");
    refuses(&store, &store, false, "not a backup");
    refuses(&TestStore::new(), &target, false, "no Fragmenta database");
    reopen(&store).append(rows(2..3)).unwrap();
    back_up(&store.open(), &target, false).unwrap();
    refuses(&target, &store, false, "not a backup");
    refuses(&store, &target, true, "lacks the history");
    reopen(&target).append(rows(9..10)).unwrap();
    refuses(&store, &target, false, "changed after its backup");
}

#[test]
fn damage_fails_a_backup_and_leaves_the_one_before() {
    let ((store, table), target) = (table(2, 2), TestStore::new());
    back_up(&store.open(), &target, false).unwrap();
    table.append(rows(2..3)).unwrap();
    let new = store
        .paths()
        .into_iter()
        .find(|path| path.ends_with(".parquet") && target.file(path).is_none())
        .unwrap();
    let mut flipped = store.file(&new).unwrap().to_vec();
    flipped[1] ^= 1;
    store.overwrite(&new, Some(&flipped));
    assert!(
        matches!(back_up(&store.open(), &target, false), Err(Error::Corrupt { file, .. }) if file == new)
    );
    assert_eq!((ids(reopen(&target).scan().unwrap()), layers(&target)), (vec![0, 1], 1));
}

#[test]
fn a_backup_that_is_written_to_after_a_killed_run_shows_nothing_of_that_run() {
    for history in [false, true] {
        let ((store, table), target) = (table(1, 1), TestStore::new());
        back_up(&store.open(), &target, history).unwrap();
        (100..105).for_each(|id| _ = table.append(rows(id..id + 1)).unwrap());
        let killed = target.client();
        killed.once(Request::is_commit, || Some(Fault::Die));
        back_up(&store.open(), &killed, history).unwrap_err();

        let promoted = reopen(&target);
        for id in 1..140 {
            promoted.append(rows(id..id + 1)).unwrap();
        }
        let reopened = reopen(&target);
        assert_eq!(ids(reopened.scan().unwrap()), Vec::from_iter(0..140));
        let early = reopened.snapshot_at(Version::new(7)).unwrap();
        assert_eq!(ids(early.scan()), Vec::from_iter(0..7));
        assert_sound(&reopened);
    }
}
