//! A commit happens once or not at all, under races and faults.

use std::sync::{Arc, Mutex};

use fragmenta_commit::*;
use fragmenta_format::*;
use fragmenta_store::Store;
use fragmenta_test_store::{Fault, Request, TestStore};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::fixtures::*;

proptest! {
    #![proptest_config(Config {
        cases: 60,
        rng_seed: RngSeed::Fixed(0xf4a6),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn an_acknowledged_commit_is_there_once_and_a_failed_one_never(seed in any::<u64>()) {
        let mut random = fastrand::Rng::with_seed(seed);
        let (store, first) = created();
        grow(&first, random.choice([0, 50, 115]).unwrap());
        let mut acknowledged = Vec::new();
        let mut failed = Vec::new();
        let clients = [store.client(), store.client(), store.client().remote()].map(|client| (open(&client), client));
        let pending: Vec<(usize, Transaction)> = (0..30).map(|_| random.usize(0..3)).map(|writer| (writer, append(&clients[writer].0, 1))).collect();
        for (writer, transaction) in &pending {
            let (log, client) = &clients[*writer];
            let chance = Mutex::new(random.fork());
            let odds = random.choice([2, 6, 30]).unwrap();
            client.script(move |_| {
                let mut chance = chance.lock().unwrap();
                chance.choice([Fault::Fail, Fault::Refuse, Fault::LandThenFail, Fault::LandLate]).filter(|_| chance.u8(0..odds) == 0)
            });
            match log.commit(transaction) {
                Ok(committed) => acknowledged.push((transaction.id, committed.version())),
                Err(Error::UnknownOutcome { .. }) => {}
                Err(_) => failed.push(transaction.id),
            }
            if random.bool() {
                store.land_late_puts();
            }
        }
        store.crash();

        let log = open(&store.client());
        let head = log.head()?;
        let stamps: Vec<_> = log.history(head.version())?.iter().map(|edit| (edit.stamp.transaction, edit.stamp.version)).collect();
        prop_assert!(acknowledged.iter().all(|commit| stamps.contains(commit)));
        prop_assert!(stamps.iter().all(|(id, _)| !failed.contains(id) && stamps.iter().filter(|(other, _)| other == id).count() == 1));
        prop_assert!(head.files().all(|file| store.file(&log.folder().path(&file.name)).is_some()));
        head.check()?;
    }
}

#[test]
fn a_writer_that_loses_its_position_takes_the_next_with_new_ids() {
    let (store, log) = created();
    let other = open(&store.client());
    store.once(Request::is_commit, move || other.commit(&append(&other, 2)).map(|_| None).unwrap());
    let committed = log.commit(&append(&log, 1)).unwrap();
    assert_eq!((committed.version().get(), committed.manifest.fragments().live().len()), (3, 3));
    assert_eq!(committed.manifest, open(&store).head().unwrap());
}

#[test]
fn an_outcome_that_cannot_be_learned_is_unknown_and_committing_again_settles_it() {
    for lands in [true, false] {
        let (store, log) = created();
        let transaction = append(&log, 1);
        store.script(|request| request.is_commit().then_some(Fault::LandLate));
        assert!(matches!(log.commit(&transaction), Err(Error::UnknownOutcome { .. })));
        store.script(|_| None);
        if lands {
            assert_eq!(store.land_late_puts(), 1);
        }
        assert_eq!(log.commit(&transaction).unwrap().version().get(), 2);
        store.crash();
        assert_eq!(fragments(&store).unwrap(), 1);
    }
}

#[test]
fn a_writer_that_stalls_while_the_log_is_trimmed_commits_once() {
    // It stalls before its put, which then takes a freed name, or after a put that won.
    for stalls_at in ["/log/", "/floors"] {
        for is_definition in [false, true] {
            let (store, _) = created();
            let stalled = database(&store);
            let other = open(&store.client());
            let log = TableLog::new(&stalled, TableId::new(1));
            let transaction = append(&log, 1);
            let is_held = move |request: &Request| {
                request.path.contains(stalls_at) && (request.is_commit() || stalls_at == "/floors")
            };
            store.once(is_held, move || {
                grow(&other, 200);
                None
            });
            if is_definition {
                let object = fragmenta_format::Object::Cluster("c".into());
                let definition = Arc::new(Definition::new(object));
                stalled.commit(vec![CatalogAction::Define { definition, replace: false }]).unwrap();
            } else {
                log.commit(&transaction).unwrap();
            }
            let definitions = database(&store.client()).head().unwrap().definitions().len();
            assert_eq!(
                (definitions, fragments(&store).unwrap()),
                if is_definition { (1, 200) } else { (0, 201) }
            );
        }
    }
}

#[test]
fn a_commit_whose_file_is_gone_fails_for_sure() {
    let (store, log) = created();
    let transaction = append(&log, 1);
    store.lose(|path| path.contains("/data/"));
    assert!(matches!(log.commit(&transaction), Err(Error::Io(_))));
}

#[test]
fn commits_that_wait_share_one_put_and_each_has_its_own_outcome() {
    let store = TestStore::new();
    let shared = database(&store);
    let log = create(&shared, 1);
    grow(&log, 1);
    let row = log.head().unwrap().fragments().live().clone();
    let mut waiting = Vec::from_iter((0..5).map(|_| (log.clone(), append(&log, 1))));
    waiting.extend([(); 2].map(|()| (log.clone(), transaction(&log, Action::Delete(row.clone())))));
    waiting.extend([2, 3].map(|id| (TableLog::new(&shared, TableId::new(id)), creation("u", id))));
    let first = append(&log, 1);
    let pause = store.pause(Request::is_commit);
    store.take_requests();
    let outcomes = std::thread::scope(|scope| {
        scope.spawn(|| log.commit(&first).unwrap());
        pause.wait();
        let threads =
            Vec::from_iter(waiting.iter().map(|(log, next)| scope.spawn(|| log.commit(next))));
        while !format!("{shared:?}").contains("Queue(9 waiting)") {
            std::thread::yield_now();
        }
        drop(pause);
        Vec::from_iter(threads.into_iter().map(|thread| thread.join().unwrap()))
    });
    assert_eq!(store.take_requests().iter().filter(|request| request.is_commit()).count(), 2);
    let errors = Vec::from_iter(outcomes.iter().filter_map(|outcome| outcome.as_ref().err()));
    assert!(
        matches!(errors[..], [Error::Conflict { .. }, Error::AlreadyExists { .. }]),
        "{errors:?}"
    );
    assert_eq!(fragments(&store).unwrap(), 6);
}

#[test]
fn a_feature_for_writers_leaves_a_table_readable_but_not_writable() {
    let (store, log) = created();
    let features = Features { writer: ["teleport".to_owned()].into(), ..Features::default() };
    let stamp = Stamp { version: Version::new(2), ..Stamp::default() };
    let last = database(&store).head().unwrap();
    let edit = Edit::new(
        stamp,
        "upgrade",
        log.head().unwrap().counters(),
        vec![Change::RequireFeatures(features)],
    );
    let edit = TableEdit::new(TableId::new(1), stamp, EditBody::Inline(edit.to_bytes().into()));
    let mut entry = CatalogEdit::new(stamp, last.stamp().transaction);
    entry.changes.push(CatalogChange::EditTable(Arc::new(edit)));
    store.put_if_absent(&entry_path(2), &entry.to_bytes(), &[]).unwrap();
    assert_eq!(log.head().unwrap().version().get(), 2);
    let error = log.commit(&append(&log, 1)).unwrap_err();
    assert!(
        matches!(error, Error::Unsupported { .. }) && error.to_string().contains("teleport"),
        "{error}"
    );
}
