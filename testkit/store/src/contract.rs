//! The behaviour that the engine expects of every store, as one check for each rule.

use fragmenta_store::{Store, StoreError};

/// Checks that a store follows the rules in the documentation of [`Store`].
///
/// Each rule is checked on a fresh store, so `new_store` must return an empty one on every call. Durability is not
/// checked, because that would take a real power cut.
///
/// ```
/// fragmenta_test_store::check_contract(fragmenta_store::MemoryStore::new);
/// ```
///
/// # Panics
/// At the first rule that the store breaks, with a message that states the rule.
pub fn check_contract<S: Store>(mut new_store: impl FnMut() -> S) {
    let rules: [fn(&dyn Store); 11] = [
        uploads_read_back,
        dropped_uploads_leave_no_file,
        missing_files_are_not_found,
        puts_never_overwrite,
        one_concurrent_put_wins,
        puts_need_their_earlier_files,
        listings_cover_one_folder,
        listings_can_start_after_a_name,
        inventories_cover_every_depth,
        folders_are_deleted_whole,
        paths_stay_inside_the_store,
    ];
    for rule in rules {
        let store = new_store();
        assert!(
            inventory(&store, "").is_empty(),
            "the contract needs an empty store for each rule"
        );
        rule(&store);
    }
}

/// Creates a file at each path, with the path as its content.
fn put_all(store: &dyn Store, paths: &[&str]) {
    for path in paths {
        store.put_if_absent(path, path.as_bytes(), &[]).expect("a put of a new name must succeed");
    }
}

/// The path and size of each file below `folder`.
fn inventory(store: &dyn Store, folder: &str) -> Vec<String> {
    let files =
        store.inventory(folder).expect("`inventory` must succeed, also on a missing folder");
    files.iter().map(|file| format!("{} {}", file.path, file.size)).collect()
}

fn list(store: &dyn Store, folder: &str) -> Vec<String> {
    store.list(folder).expect("`list` must succeed, also on a missing folder")
}

fn uploads_read_back(store: &dyn Store) {
    let path = "a/b/file";
    let block = vec![7; 3 << 20];
    let parts = [b"head", &block[..], &block[..], b"tail"];
    let mut upload = store.create(path).expect("an upload must start, also in a new folder");
    for part in parts {
        upload.write(part).expect("an upload must accept data");
    }
    upload.finish().expect("an upload must finish");
    store.sync(&[path.into()]).expect("`sync` must accept a finished upload");

    let content = parts.concat();
    let len = content.len() as u64;
    assert_eq!(store.size(path).ok(), Some(len), "`size` must return the file's length");
    assert!(
        store.read(path).expect("a finished upload must be readable") == content,
        "`read` must return the bytes of all writes, in order"
    );
    for range in [2..5, len - 4..len] {
        assert_eq!(
            store.read_range(path, range.clone()).expect("a range of a file must be readable"),
            content[range.start as usize..range.end as usize],
            "`read_range` must return exactly the bytes {range:?}"
        );
    }
    for range in [len - 1..len + 1, 0..u64::MAX] {
        assert!(
            matches!(store.read_range(path, range), Err(StoreError::Truncated { .. })),
            "`read_range` must fail with `Truncated` for a range that passes the end of the file"
        );
    }
}

fn dropped_uploads_leave_no_file(store: &dyn Store) {
    let mut upload = store.create("a/file").expect("an upload must start");
    upload.write(&[7; 1 << 20]).expect("an upload must accept data");
    drop(upload);
    assert!(inventory(store, "").is_empty(), "an upload that is dropped must leave no file");
}

fn missing_files_are_not_found(store: &dyn Store) {
    let errors =
        [store.read("a/b").err(), store.read_range("a/b", 0..1).err(), store.size("a/b").err()];
    assert!(
        errors.iter().all(|error| matches!(error, Some(StoreError::NotFound { .. }))),
        "`read`, `read_range` and `size` must fail with `NotFound` for a missing file"
    );
}

fn puts_never_overwrite(store: &dyn Store) {
    put_all(store, &["log/1"]);
    assert!(
        matches!(store.put_if_absent("log/1", b"x", &[]), Err(StoreError::AlreadyExists { .. })),
        "`put_if_absent` must fail with `AlreadyExists` if the name is taken"
    );
    assert_eq!(
        store.read("log/1").expect("a file must be readable after its put"),
        "log/1",
        "a put that fails must leave the existing file unchanged"
    );
}

fn one_concurrent_put_wins(store: &dyn Store) {
    let start = std::sync::Barrier::new(8);
    let put = |writer: u8| {
        start.wait();
        store.put_if_absent("log/1", &[writer; 100], &[]).ok().map(|()| writer)
    };
    let winners: Vec<u8> = std::thread::scope(|scope| {
        let writers: Vec<_> = (0..8).map(|writer| scope.spawn(move || put(writer))).collect();
        writers
            .into_iter()
            .filter_map(|writer| writer.join().expect("a put must not panic"))
            .collect()
    });
    assert_eq!(winners.len(), 1, "exactly one of several concurrent puts of a name must succeed");
    assert_eq!(
        store.read("log/1").expect("a file must be readable after its put"),
        [winners[0]; 100][..],
        "the file must hold the bytes of the put that succeeded"
    );
    assert_eq!(list(store, "log"), ["1"], "the puts that failed must leave no file");
}

fn puts_need_their_earlier_files(store: &dyn Store) {
    put_all(store, &["data/here"]);
    let put = store.put_if_absent("log/1", b"x", &["data/here".into(), "data/gone".into()]);
    assert!(
        matches!(put, Err(StoreError::NotWritten(_))),
        "`put_if_absent` must fail with `NotWritten` if a file in `after` is missing"
    );
    assert!(list(store, "log").is_empty(), "a put that reports `NotWritten` must leave no file");
    store
        .put_if_absent("log/1", b"x", &["data/here".into()])
        .expect("a put must succeed if the files in `after` exist");
}

fn listings_cover_one_folder(store: &dyn Store) {
    put_all(store, &["t/b", "t/a", "t/deeper/c", "tt/d", "t/gone"]);
    store.delete("t/gone").expect("`delete` must succeed");
    store.delete("t/never").expect("`delete` must accept a missing file");
    assert_eq!(
        list(store, "t"),
        ["a", "b"],
        "`list` must return the folder's own files, ascending"
    );
}

fn listings_can_start_after_a_name(store: &dyn Store) {
    put_all(store, &["t/d", "t/b", "t/a", "t/c", "tt/e"]);
    for (after, limit, expected) in
        [("a", 2, &["b", "c"][..]), ("bb", 9, &["c", "d"]), ("d", 9, &[])]
    {
        assert_eq!(
            store.list_after("t", after, limit).expect("`list_after` must succeed"),
            expected,
            "`list_after` must return the first {limit} names that sort after {after:?}"
        );
    }
}

fn inventories_cover_every_depth(store: &dyn Store) {
    put_all(store, &["t/b", "t/a/deep", "tt/d", "top"]);
    assert_eq!(
        inventory(store, "t"),
        ["t/a/deep 8", "t/b 3"],
        "`inventory` must return every file below the folder with its size, ascending by path"
    );
    assert_eq!(
        store.folders("t").expect("`folders` must succeed"),
        ["a"],
        "`folders` must return the folders directly in the folder"
    );
    store
        .delete_all(&["t/b".into(), "t/never".into(), "tt/d".into()])
        .expect("`delete_all` must accept missing files");
    assert_eq!(
        inventory(store, ""),
        ["t/a/deep 8", "top 3"],
        "`delete_all` must remove exactly the files that it is given"
    );
}

fn folders_are_deleted_whole(store: &dyn Store) {
    put_all(store, &["t/b", "t/a/deep", "tt/d"]);
    store.delete_folder("t").expect("`delete_folder` must succeed");
    store.delete_folder("never").expect("`delete_folder` must accept a missing folder");
    assert_eq!(
        inventory(store, ""),
        ["tt/d 4"],
        "`delete_folder` must remove exactly the files below the folder"
    );
}

fn paths_stay_inside_the_store(store: &dyn Store) {
    for path in ["../x", "/x", "a/../../x", "a//b", "", "a\\b"] {
        // The read goes first, so that a store which does not check paths fails before it writes outside its root.
        let is_refused = |error| matches!(error, Some(StoreError::InvalidPath { .. }));
        assert!(
            is_refused(store.read(path).err())
                && is_refused(store.put_if_absent(path, b"", &[]).err()),
            "`read` and `put_if_absent` must fail with `InvalidPath` for {path:?}"
        );
    }
}
