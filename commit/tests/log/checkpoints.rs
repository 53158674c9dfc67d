//! Checkpoints keep the log short, and lose no version.

use fragmenta_commit::*;
use fragmenta_format::*;
use fragmenta_store::Store;
use fragmenta_test_store::{Fault, Request, TestStore, Verb};

use crate::fixtures::*;

#[test]
fn opening_a_table_costs_the_same_however_much_the_others_hold() {
    let cost = |tables: u128, commits: usize| {
        let (store, log) = created();
        grow(&log, 99);
        let shared = database(&store);
        let others = Vec::from_iter((2..2 + tables).map(|id| create(&shared, id)));
        (0..commits).for_each(|commit| grow(&others[commit % others.len()], 1));
        others[0].commit(&append(&others[0], 1000)).unwrap();
        let client = store.client();
        assert_eq!(open(&client).head().unwrap(), log.head().unwrap());
        let requests = client.take_requests();
        assert!(requests.iter().all(|request| !request.path.contains(".table-")));
        requests.len()
    };
    assert_eq!(cost(2, 64), cost(66, 640));
}

#[test]
fn every_version_can_be_read_from_either_log() {
    let (store, log) = created();
    grow(&log, 99);
    log.commit(&append(&log, 500)).unwrap();
    let behind = open(&store.client());
    behind.head().unwrap();
    grow(&log, 199);
    for reader in [&log, &behind, &open(&store.client())] {
        for version in [1, 63, 64, 65, 101, 130, 290, 300] {
            let expected = version - 1 + if version > 100 { 499 } else { 0 };
            assert_eq!(
                reader.at(Version::new(version)).unwrap().fragments().len() as u64,
                expected
            );
        }
        assert!(matches!(
            reader.at(Version::new(301)),
            Err(Error::NotFound { entity: Entity::Version, .. })
        ));
        assert_eq!(reader.history(Version::new(300)).unwrap().len(), 300);
    }
    assert!(store.list("catalog/log").unwrap().len() < 160);
}

#[test]
fn a_checkpoint_writes_only_the_chunks_that_changed_whoever_wrote_the_last() {
    let (store, log) = created();
    log.commit(&append(&log, 2000)).unwrap();
    let other = store.client();
    let other_log = open(&other);
    other_log.head().unwrap();
    grow(&log, 62);
    grow(&other_log, 64);
    let chunks = |client: &TestStore| {
        let requests = client.take_requests();
        requests.iter().filter(|r| r.verb == Verb::Put && r.path.ends_with(".chunk")).count()
    };
    assert_eq!((chunks(&store), chunks(&other)), (9, 1));
    assert_eq!(fragments(&store).unwrap(), 2126);
}

#[test]
fn a_failed_checkpoint_fails_no_commit_and_trims_nothing() {
    for part in [".root", ".edits", ".marker"] {
        for fault in [Fault::Fail, Fault::Refuse] {
            let (store, log) = created();
            store.script(move |request| request.path.ends_with(part).then_some(fault));
            grow(&log, 140);
            assert!(store.file(&entry_path(1)).is_some());
            store.script(|_| None);
            grow(&log, 140);
            assert!(store.file(&entry_path(1)).is_none());
            assert_eq!(fragments(&store).unwrap(), 280);
            assert!(log.verify().unwrap().is_empty());
        }
    }
}

#[test]
fn the_catalog_gives_a_name_once_and_survives_its_checkpoints() {
    let store = TestStore::new();
    let catalog = database(&store);
    let other = database(&store.client());
    store.once(Request::is_commit, move || {
        other.commit(vec![add_table("T", 1, false)]).map(|()| None).unwrap()
    });
    assert!(matches!(
        catalog.commit(vec![add_table("t", 2, false)]),
        Err(Error::AlreadyExists { .. })
    ));

    for id in 3..200 {
        catalog.commit(vec![add_table(&format!("n.t{}", id % 10), id, true)]).unwrap();
    }
    let object = fragmenta_format::Object::Table("t".into());
    catalog.commit(vec![CatalogAction::Drop { object, cascade: false, purge: true }]).unwrap();
    let reopened = database(&store.client()).head().unwrap();
    assert_eq!(
        (reopened.tables().count(), reopened.dropped().len(), reopened.discarded().len()),
        (10, 188, 1)
    );
    assert_eq!(reopened, catalog.head().unwrap());
}
