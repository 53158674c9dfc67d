//! The first write to a database of format 1.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use fragmenta::store::{LocalStore, Store};
use fragmenta::{BackupOptions, Database, Error, HistoryEntry, RepairOptions, TableName};
use fragmenta_testkit::{Fault, OpenDatabase, Request, TestStore, Verb};

use crate::fixtures::{assert_sound, rows, version};

pub(crate) fn format_1() -> TestStore {
    let (fixture, store) = (
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../testkit/fixtures/format-1"),
        TestStore::new(),
    );
    let fixture = LocalStore::new(fixture).unwrap();
    for file in fixture.inventory("").unwrap() {
        store.overwrite(&file.path, Some(&fixture.read(&file.path).unwrap()));
    }
    store
}

/// A table's name and history, and the numbers of its rows and tags.
type Summary = (TableName, Vec<HistoryEntry>, u64, usize);

/// Each table, and the number of definitions.
fn contents(database: &Database) -> (Vec<Summary>, usize) {
    let names = database.table_names().unwrap().into_iter().filter(|name| name.table() != "new");
    let describe = |name: TableName| {
        let head = database.snapshot(&name).unwrap();
        (name, head.table().history().unwrap(), head.row_count(), head.tags().len())
    };
    (names.map(describe).collect(), database.definitions().unwrap().len())
}

fn log_of_items(store: &TestStore) -> Vec<String> {
    let folder = format!("tables/{}/log", store.open().table("items").unwrap().object_id());
    store.list(&folder).unwrap().iter().map(|name| format!("{folder}/{name}")).collect()
}

#[test]
fn a_read_changes_nothing() {
    let store = format_1();
    let (database, backup) = (store.open(), TestStore::new().open());
    let mut options = BackupOptions::default();
    options.history = true;
    database.backup(&backup, &options).unwrap();
    assert_eq!(contents(&backup), contents(&database));
    assert!(database.repair(&RepairOptions::default()).unwrap().is_empty());
    assert!(
        store.take_requests().iter().all(|request| matches!(request.verb, Verb::Read | Verb::List))
    );
}

#[test]
fn a_database_migrates_atomically_wherever_the_first_write_is_killed() {
    let expected = contents(&format_1().open());
    for step in 0.. {
        let (store, requests) = (format_1(), AtomicUsize::new(0));
        store.script(move |request| {
            let is_write = !matches!(request.verb, Verb::Read | Verb::List);
            (is_write && requests.fetch_add(1, Ordering::SeqCst) == step).then_some(Fault::Die)
        });
        let is_created = store.open().create_table("new", rows(0..1)).is_ok();
        store.crash();

        let database = store.client().open();
        assert_eq!(contents(&database), expected, "killed at step {step}");
        let items = database.table("items").unwrap();
        let before = version(&items);
        (0..140).for_each(|_| _ = items.set_properties(&[("note", Some("x"))]).unwrap());
        let items = store.client().open().table("items").unwrap();
        assert_eq!(items.history().unwrap().last().unwrap().version.get(), before + 140);
        if is_created {
            assert!(step > expected.0.len());
            return assert_sound(&items);
        }
    }
}

#[test]
fn a_commit_of_the_older_release_that_gets_in_before_the_fence_is_kept() {
    let store = format_1();
    let (expected, last) = (contents(&store.open()), log_of_items(&store).pop().unwrap());
    let (held_back, other) = (store.lose(|path| path == last), store.client());
    let items = store.open().table("items").unwrap();
    let before = version(&items);
    store.once(
        move |request: &Request| request.verb == Verb::Put && request.path == last,
        move || {
            other.overwrite(&held_back[0].0, Some(&held_back[0].1));
            None
        },
    );
    assert_eq!(items.set_properties(&[("note", Some("x"))]).unwrap().get(), before + 2);
    let history = store.client().open().table("items").unwrap().history().unwrap();
    assert!(
        expected
            .0
            .iter()
            .any(|(_, other, ..)| history.starts_with(other) && other.len() + 1 == history.len())
    );
}

#[test]
fn a_gap_in_a_log_of_format_1_is_damage_before_and_after_the_migration() {
    for is_migrated in [false, true] {
        let store = format_1();
        let items = store.open().table("items").unwrap();
        if is_migrated {
            items.set_properties(&[("note", Some("x"))]).unwrap();
        }
        let log = log_of_items(&store);
        let lost = &log[log.len() - 4..log.len() - 2];
        store.lose(|path| lost.iter().any(|other| other == path));
        let items = store.client().open().table("items").unwrap();
        assert!(matches!(items.snapshot(), Err(Error::Corrupt { .. })));
        assert!(matches!(items.set_properties(&[("note", None)]), Err(Error::Corrupt { .. })));
        assert!(items.verify().unwrap()[0].to_string().ends_with("are missing"));
    }
}
