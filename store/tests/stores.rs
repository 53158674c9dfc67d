//! The contract of `Store`, on every implementation.

use fragmenta_store::{LocalStore, MemoryStore, Store, StoreError, location};

fn on_each_store(test: impl Fn(&dyn Store)) {
    test(&MemoryStore::new());
    let folder = tempfile::tempdir().unwrap();
    test(&LocalStore::new(folder.path().join("not/yet/there")).unwrap());
}

#[test]
fn an_upload_reads_back_whole_and_in_ranges() {
    on_each_store(|store| {
        let block = vec![7; 3 << 20];
        let mut upload = store.create("a/b/file").unwrap();
        for part in [b"head", &block[..], &block[..], b"tail"] {
            upload.write(part).unwrap();
        }
        upload.finish().unwrap();
        store.sync(&["a/b/file".into()]).unwrap();

        let len = 8 + (6 << 20);
        assert_eq!(store.size("a/b/file").unwrap(), len);
        assert_eq!(store.read("a/b/file").unwrap().len() as u64, len);
        assert_eq!(store.read_range("a/b/file", 2..5).unwrap(), &b"ad\x07"[..]);
        assert_eq!(store.read_range("a/b/file", len - 4..len).unwrap(), &b"tail"[..]);
        for too_far in [len - 1..len + 1, 0..u64::MAX] {
            assert!(matches!(
                store.read_range("a/b/file", too_far),
                Err(StoreError::Truncated { .. })
            ));
        }
        assert!(matches!(store.read("a/b/other"), Err(StoreError::NotFound { .. })));
    });
}

#[test]
fn an_upload_that_is_dropped_leaves_no_file() {
    on_each_store(|store| {
        store.create("a/file").unwrap().write(&[7; 1 << 20]).unwrap();
        assert!(store.inventory("").unwrap().is_empty());
    });
}

#[test]
fn exactly_one_racing_put_wins() {
    on_each_store(|store| {
        let winners: Vec<u8> = std::thread::scope(|scope| {
            let put = |n: u8| {
                scope.spawn(move || store.put_if_absent("log/1", &[n; 100], &[]).ok().map(|()| n))
            };
            let racers: Vec<_> = (0..8).map(put).collect();
            racers.into_iter().filter_map(|racer| racer.join().unwrap()).collect()
        });
        assert_eq!(winners.len(), 1);
        assert_eq!(store.read("log/1").unwrap(), &[winners[0]; 100][..]);
        assert_eq!(store.list("log").unwrap(), ["1"]);
    });
}

#[test]
fn a_put_fails_if_a_file_that_it_follows_is_missing() {
    on_each_store(|store| {
        let put = store.put_if_absent("log/1", b"x", &["data/gone".into()]);
        assert!(matches!(put, Err(StoreError::NotWritten(_))));
        assert!(store.list("log").unwrap().is_empty());
    });
}

#[test]
fn a_listing_has_the_files_of_one_folder() {
    on_each_store(|store| {
        for path in ["t/b", "t/a", "t/deeper/c", "tt/d", "t/gone"] {
            store.put_if_absent(path, b"", &[]).unwrap();
        }
        store.delete("t/gone").unwrap();
        store.delete("t/never").unwrap();
        assert_eq!(store.list("t").unwrap(), ["a", "b"]);
    });
}

#[test]
fn a_listing_can_start_after_a_name() {
    on_each_store(|store| {
        for path in ["t/d", "t/b", "t/a", "t/c", "tt/e"] {
            store.put_if_absent(path, b"", &[]).unwrap();
        }
        assert_eq!(store.list_after("t", "a", 2).unwrap(), ["b", "c"]);
        assert_eq!(store.list_after("t", "bb", 9).unwrap(), ["c", "d"]);
        assert!(store.list_after("t", "d", 9).unwrap().is_empty());
    });
}

#[test]
fn an_inventory_has_the_files_at_every_depth() {
    on_each_store(|store| {
        let found = |folder: &str| -> Vec<String> {
            let files = store.inventory(folder).unwrap();
            files.iter().map(|file| format!("{} {}", file.path, file.size)).collect()
        };
        assert!(found("").is_empty());
        for path in ["t/b", "t/a/deep", "tt/d", "top"] {
            store.put_if_absent(path, path.as_bytes(), &[]).unwrap();
        }
        assert_eq!(found("t"), ["t/a/deep 8", "t/b 3"]);
        assert_eq!(store.folders("t").unwrap(), ["a"]);
        store.delete_all(&["t/b".into(), "t/never".into(), "tt/d".into()]).unwrap();
        assert_eq!(found(""), ["t/a/deep 8", "top 3"]);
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
fn a_put_outlasts_the_deletion_of_its_draft() {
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
fn no_path_leaves_the_store() {
    on_each_store(|store| {
        for path in ["../x", "/x", "a/../../x", "a//b", "", "a\\b"] {
            assert!(matches!(store.read(path), Err(StoreError::InvalidPath { .. })), "{path}");
            assert!(
                matches!(store.put_if_absent(path, b"", &[]), Err(StoreError::InvalidPath { .. })),
                "{path}"
            );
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
fn a_local_listing_shows_each_change_however_soon_or_late_it_comes() {
    let folder = tempfile::tempdir().unwrap();
    let (reader, writer) = (LocalStore::new(&folder).unwrap(), LocalStore::new(&folder).unwrap());
    for number in 0..300 {
        writer.create(&format!("log/{number:03}")).unwrap().finish().unwrap();
        writer.delete(&format!("log/{:03}", number - 2)).unwrap();
        for pause in [0, if number % 100 == 50 { 60 } else { 0 }, 0] {
            std::thread::sleep(std::time::Duration::from_millis(pause));
            assert_eq!(
                reader.list_after("log", &format!("{:03}", number - 1), 9).unwrap(),
                [format!("{number:03}")]
            );
        }
    }
}
