//! The test store's faults have their documented effects.

use std::io::ErrorKind;

use fragmenta_store::{MemoryStore, Store, StoreError};
use fragmenta_test_store::{Fault, TestStore, Verb, check_contract};

fn upload(store: &TestStore, path: &str, data: &[u8]) -> Result<(), StoreError> {
    let mut upload = store.create(path)?;
    upload.write(data)?;
    upload.finish()
}

#[test]
fn a_refused_put_stores_nothing_and_reports_that() {
    let store = TestStore::new();
    store.once(|request| request.verb == Verb::Put, || Some(Fault::Refuse));
    assert!(matches!(store.put_if_absent("a", b"x", &[]), Err(StoreError::NotWritten(_))));
    assert!(store.paths().is_empty());
}

#[test]
fn a_full_disk_takes_writes_again_after_a_delete() {
    let store = TestStore::new();
    upload(&store, "a", b"1234").unwrap();
    store.client().set_quota(Some(store.used_bytes() + 1));
    let is_full = |error: StoreError| matches!(error, StoreError::Io { source, .. } if source.kind() == ErrorKind::StorageFull);
    assert!(is_full(upload(&store, "b", b"12").unwrap_err()));
    let put = store.put_if_absent("b", b"12", &[]);
    assert!(matches!(
        put.map_err(|error| match error {
            StoreError::NotWritten(cause) => is_full(*cause),
            _ => false,
        }),
        Err(true)
    ));
    store.delete("a").unwrap();
    store.put_if_absent("b", b"12345", &[]).unwrap();
}

#[test]
fn a_stalled_put_lands_after_its_earlier_files_are_lost() {
    let store = TestStore::new();
    upload(&store, "data/a", b"rows").unwrap();
    let other = store.client();
    store.stall(
        |request| request.path == "log/1",
        move || {
            assert_eq!(other.lose(|_| true), [("data/a".to_owned(), "rows".into())]);
        },
    );
    store.put_if_absent("log/1", b"x", &["data/a".into()]).unwrap();
    assert_eq!(store.paths(), ["log/1"]);
}

#[test]
fn a_put_that_loses_its_name_still_makes_its_files_durable() {
    let store = TestStore::new();
    store.put_if_absent("log/1", b"x", &[]).unwrap();
    upload(&store, "data/named", b"").unwrap();
    upload(&store, "data/other", b"").unwrap();
    let put = store.put_if_absent("log/1", b"y", &["data/named".into()]);
    assert!(matches!(put, Err(StoreError::AlreadyExists { .. })));
    store.crash();
    assert_eq!(store.paths(), ["data/named", "log/1"]);
}

#[test]
fn a_test_store_without_faults_meets_the_contract() {
    check_contract(TestStore::new);
}

#[test]
fn writes_and_crashes_reach_the_underlying_store() {
    let files = MemoryStore::new();
    let store = TestStore::over(files.clone());
    upload(&store, "data/unsynced", b"rows").unwrap();
    store.put_if_absent("log/1", b"x", &[]).unwrap();
    assert_eq!(files.read("data/unsynced").unwrap(), "rows");
    store.crash();
    assert_eq!(files.list("data").unwrap(), [""; 0]);
    assert_eq!(files.list("log").unwrap(), ["1"]);
}

#[test]
fn sequential_requests_are_separate_round_trips() {
    let store = TestStore::new().remote();
    let list = || drop(store.list("a"));
    assert_eq!(store.round_trips(|| (0..2).for_each(|_| list())), 2);
    assert_eq!(store.round_trips(|| {}), 0);
}
