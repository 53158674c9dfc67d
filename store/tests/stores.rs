//! The contract of `Store` on the memory store and the local store, and what is particular to the local store.

use std::fs::File;
use std::time::{Duration, Instant, SystemTime};

use fragmenta_store::{LocalStore, MemoryStore, Store, StoreError, location};
use fragmenta_test_store::check_contract;

#[test]
fn the_memory_store_meets_the_contract() {
    check_contract(MemoryStore::new);
}

#[test]
fn the_local_store_meets_the_contract() {
    let root = tempfile::tempdir().unwrap();
    check_contract(|| {
        let folder = tempfile::tempdir_in(&root).unwrap().keep();
        LocalStore::new(folder.join("not/yet/there")).unwrap()
    });
}

#[test]
fn only_an_inventory_shows_the_draft_of_a_killed_put() {
    let folder = tempfile::tempdir().unwrap();
    let store = LocalStore::new(folder.path()).unwrap();
    store.put_if_absent("log/1", b"", &[]).unwrap();
    std::fs::write(folder.path().join("log/.draft-1-2"), "half").unwrap();
    assert_eq!(store.list("log").unwrap(), ["1"]);
    let draft = store.inventory("log").unwrap().remove(0);
    assert_eq!((draft.path.as_str(), draft.size), ("log/.draft-1-2", 4));
    store.delete_all(&[draft.path]).unwrap();
    assert_eq!(store.inventory("").unwrap().len(), 1);
}

#[test]
fn a_put_that_has_lost_its_name_writes_no_draft_but_still_syncs_its_files() {
    let folder = tempfile::tempdir().unwrap();
    let store = LocalStore::new(folder.path()).unwrap();
    store.put_if_absent("log/1", b"first", &[]).unwrap();
    let log = File::open(folder.path().join("log")).unwrap();
    log.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let put = |after: &[String]| store.put_if_absent("log/1", b"second", after).unwrap_err();
    assert!(matches!(put(&[]), StoreError::AlreadyExists { .. }));
    assert!(matches!(put(&["log/missing".to_owned()]), StoreError::NotWritten(_)));
    assert_eq!(log.metadata().unwrap().modified().unwrap(), SystemTime::UNIX_EPOCH);
}

#[test]
fn a_stopped_writer_does_not_block_a_put() {
    let folder = tempfile::tempdir().unwrap();
    let store = LocalStore::new(folder.path()).unwrap();
    store.put_if_absent("log/1", b"", &[]).unwrap();
    let stopped = File::open(folder.path().join("log")).unwrap();
    stopped.try_lock().unwrap();
    store.put_if_absent("log/2", b"", &[]).unwrap();
    assert_eq!(store.list("log").unwrap(), ["1", "2"]);
}

#[test]
fn a_put_survives_the_deletion_of_its_draft() {
    let folder = tempfile::tempdir().unwrap();
    let store = LocalStore::new(folder.path()).unwrap();
    std::thread::scope(|scope| {
        let vacuum = scope.spawn(|| {
            for _ in 0..5 {
                let is_draft = |path: &String| path.contains(".draft-");
                let draft = || {
                    store.inventory("").unwrap().into_iter().map(|file| file.path).find(is_draft)
                };
                store.delete(&std::iter::repeat_with(draft).flatten().next().unwrap()).unwrap();
            }
        });
        for number in (0..).take_while(|_| !vacuum.is_finished()) {
            store.put_if_absent(&format!("log/{number}"), b"x", &[]).unwrap();
        }
    });
}

#[test]
fn a_file_url_names_its_folder_and_a_mangled_address_names_none() {
    for url in ["file:///a/my%20db", "FILE:/a/my%20db", "file://localhost/a/my db", "/a/my db"] {
        assert_eq!(location::resolve(url).unwrap(), "/a/my db");
    }
    assert_eq!(location::resolve("/a/50%25:/b").unwrap(), "/a/50%25:/b");
    for mangled in ["s3:/bucket/db", "gs:/bucket", "file://host/db"] {
        assert!(location::open(mangled).is_err(), "{mangled}");
    }
}

#[test]
fn a_local_listing_shows_each_of_many_quick_changes() {
    let folder = tempfile::tempdir().unwrap();
    let reader = LocalStore::new(&folder).unwrap();
    let writer = LocalStore::new(&folder).unwrap();
    for number in 0..300 {
        writer.create(&format!("log/{number:03}")).unwrap().finish().unwrap();
        writer.delete(&format!("log/{:03}", number - 2)).unwrap();
        for _ in 0..3 {
            assert_eq!(
                reader.list_after("log", &format!("{:03}", number - 1), 9).unwrap(),
                [format!("{number:03}")]
            );
        }
    }
}

#[test]
fn a_local_listing_is_cached_only_after_a_clock_tick_and_until_the_folder_changes() {
    let folder = tempfile::tempdir().unwrap();
    let store = LocalStore::new(&folder).unwrap();
    let log = folder.path().join("log");
    store.put_if_absent("log/0", b"", &[]).unwrap();

    // Renames the one file but keeps the folder's modification time, as a change within one clock tick does.
    // The first listing that misses the rename came from the cache.
    let modified = SystemTime::UNIX_EPOCH + Duration::from_millis(1_000_000_500);
    let start = Instant::now();
    let mut name = 0;
    loop {
        std::fs::rename(log.join(name.to_string()), log.join((name + 1).to_string())).unwrap();
        name += 1;
        File::open(&log).unwrap().set_modified(modified).unwrap();
        if store.list("log").unwrap() != [name.to_string()] {
            break;
        }
        assert!(start.elapsed() < Duration::from_secs(60), "the listing is never cached");
    }
    assert!(start.elapsed() > Duration::from_millis(50), "the listing was cached within the tick");

    store.put_if_absent("log/new", b"", &[]).unwrap();
    assert_eq!(store.list("log").unwrap(), [&name.to_string(), "new"]);
}
