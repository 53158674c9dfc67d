//! Logs with lost, damaged or replaced files.

use fragmenta_format::*;
use fragmenta_store::Store;

use crate::fixtures::*;

#[test]
fn lost_entries_are_damage_for_readers_and_writers_however_many_and_however_new() {
    for (first, last) in [(3, 3), (4, 8), (11, 11), (9, 11), (1, 11)] {
        let (store, log) = created();
        let behind = [open(&store.client()), open(&store.client().remote())];
        behind.iter().for_each(|reader| drop(reader.head().unwrap()));
        grow(&log, 10);
        (first..=last).for_each(|position| store.overwrite(&entry_path(position), None));
        let expected = format!("{} is damaged: it is missing", entry_path(first));
        for reader in behind.iter().chain([&open(&store)]) {
            assert_eq!(reader.head().unwrap_err().to_string(), expected);
        }
        assert!(is_damage(database(&store).commit(Vec::new())));
    }
    let (store, _) = created();
    store.lose(|path| path.starts_with("catalog/log/"));
    assert!(is_damage(fragments(&store)));
}

#[test]
fn a_gap_in_a_tables_own_log_is_damage() {
    let (store, log) = created();
    let other = create(&database(&store), 2);
    for _ in 0..4 {
        grow(&log, 5);
        grow(&other, 59);
    }
    let batches = store.list(&log.folder().path("log")).unwrap();
    for (lost, versions) in [(1, "7 to 11"), (3, "17 to 21")] {
        let damaged = store.copy();
        damaged.overwrite(&log.folder().path(&format!("log/{}", batches[lost])), None);
        // The table has a checkpoint at version 16, so its head needs only the last batch.
        assert_eq!(is_damage(fragments(&damaged)), lost == 3);
        let error = open(&damaged).history(Version::new(21)).unwrap_err().to_string();
        assert!(
            error.ends_with(&format!("/log is damaged: versions {versions} are missing")),
            "{error}"
        );
    }
}

#[test]
fn a_damaged_checkpoint_costs_nothing() {
    let (store, log) = created();
    grow(&log, 200);
    let is_part = |path: &String| path.ends_with(".root") || path.ends_with(".chunk");
    for path in store.paths().into_iter().filter(is_part) {
        for content in [None, Some(&b"FRG"[..])] {
            let damaged = store.copy();
            damaged.overwrite(&path, content);
            grow(&open(&damaged), 1);
            assert_eq!(fragments(&damaged).unwrap(), 201, "{path}");
        }
    }
}

#[test]
fn a_handle_follows_a_database_that_was_put_back_from_a_copy() {
    for commits_since in [0, 3, 5] {
        let (store, log) = created();
        let copy = store.copy();
        grow(&log, 3);
        let other = open(&copy);
        (0..commits_since).for_each(|_| drop(other.commit(&append(&other, 2)).unwrap()));
        store.lose(|_| true);
        copy.paths().iter().for_each(|path| store.overwrite(path, copy.file(path).as_deref()));
        grow(&log, 1);
        assert_eq!(log.head().unwrap(), open(&store.client()).head().unwrap());
        assert_eq!(fragments(&store).unwrap(), 2 * commits_since + 1);
    }
}
