//! The log's protocol, under races and faults.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, Mutex, mpsc};

use arrow::datatypes::{DataType, Field, Schema as ArrowSchema};
use fragmenta_commit::*;
use fragmenta_format::*;
use fragmenta_store::Store;
use fragmenta_test_store::{Fault, Request, TestStore, Verb};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

/// The system's clock and random numbers, with waits that return at once.
#[derive(Debug)]
struct NoSleep;

impl Environment for NoSleep {
    fn now(&self) -> Timestamp {
        SystemEnvironment.now()
    }

    fn random(&self) -> u128 {
        SystemEnvironment.random()
    }

    fn sleep(&self, _: std::time::Duration) {}
}

fn database(store: &TestStore) -> Arc<DatabaseLog> {
    DatabaseLog::new(Arc::new(store.clone()), Arc::new(NoSleep))
}

fn open(store: &TestStore) -> TableLog {
    TableLog::new(&database(store), TableId::new(1))
}

fn transaction(log: &TableLog, action: Action) -> Transaction {
    let read = log.head().unwrap().version();
    Transaction::new(TransactionId::new(NoSleep.random()), read, "test", vec![action])
}

fn add_table(name: &str, id: u128, replace: bool) -> CatalogAction {
    CatalogAction::AddTable { name: name.into(), id: TableId::new(id), definition: None, replace }
}

fn creation(name: &str, id: u128) -> Transaction {
    let columns = ArrowSchema::new(vec![Field::new("a", DataType::Int32, true)]);
    let create = Action::CreateTable(Schema::new(&columns, &mut Counters::default()).unwrap());
    let mut creation =
        Transaction::new(TransactionId::new(id), Version::new(0), "create", vec![create]);
    creation.catalog.push(add_table(name, id, false));
    creation
}

fn create(database: &Arc<DatabaseLog>, id: u128) -> TableLog {
    let log = TableLog::new(database, TableId::new(id));
    log.commit(&creation(&format!("t{id}"), id)).unwrap();
    log
}

fn created() -> (TestStore, TableLog) {
    let store = TestStore::new();
    let log = create(&database(&store), 1);
    (store, log)
}

fn append(log: &TableLog, fragments: usize) -> Transaction {
    let fragment = |_| {
        let name = FileKind::Layer.name(Version::new(1), NoSleep.random());
        let file = BlockWriter::create(log.folder(), name).unwrap().finish(&[]).unwrap();
        NewFragment::new(Default::default(), DataFile::new(file, vec![FieldId::new(0)], 1, 4))
    };
    transaction(log, Action::Append((0..fragments).map(fragment).collect()))
}

fn grow(log: &TableLog, commits: usize) {
    (0..commits).for_each(|_| drop(log.commit(&append(log, 1)).unwrap()));
}

fn entry_path(position: u64) -> String {
    format!("catalog/log/{position:020}.edit")
}

fn fragments(store: &TestStore) -> Result<usize> {
    Ok(open(&store.client()).head()?.fragments().len())
}

fn is_damage<T>(result: Result<T>) -> bool {
    matches!(result, Err(Error::Corrupt { .. }))
}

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

/// A clock that advances by 100 ms each time it is read. Waits call `on_sleep`.
struct SteppingClock {
    micros: AtomicI64,
    on_sleep: Box<dyn Fn() + Send + Sync>,
}

impl std::fmt::Debug for SteppingClock {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("SteppingClock")
    }
}

impl Environment for SteppingClock {
    fn now(&self) -> Timestamp {
        Timestamp::new(self.micros.fetch_add(100_000, Ordering::SeqCst))
    }

    fn random(&self) -> u128 {
        SystemEnvironment.random()
    }

    fn sleep(&self, _: std::time::Duration) {
        (self.on_sleep)();
    }
}

#[test]
fn a_slow_writer_that_keeps_losing_makes_a_fast_one_wait() {
    let store = TestStore::new();
    let open_with = |store: TestStore, on_sleep| {
        DatabaseLog::new(Arc::new(store), Arc::new(SteppingClock { micros: 0.into(), on_sleep }))
    };
    // The fast writer reports `false` when it has committed, and `true` when it stops at the gate to wait.
    let (report, reports) = mpsc::channel();
    let reports = Arc::new(Mutex::new(reports));
    let gate = Arc::new(Mutex::new(()));
    let closed_gate = gate.lock().unwrap();
    let wait_at_gate = {
        let report = report.clone();
        let gate = gate.clone();
        move || {
            report.send(true).unwrap();
            drop(gate.lock());
        }
    };
    let slow = create(&open_with(store.clone(), Box::new(|| ())), 1);
    let fast = create(&open_with(store.client(), Box::new(wait_at_gate)), 2);
    let transaction = append(&slow, 1);

    // The fast writer takes each position that the slow one wants, until it is made to wait.
    let is_waiting = AtomicBool::new(false);
    let script_reports = reports.clone();
    store.script(move |request| {
        if request.is_commit() && !is_waiting.load(Ordering::SeqCst) {
            let fast = fast.clone();
            let report = report.clone();
            std::thread::spawn(move || {
                grow(&fast, 1);
                report.send(false)
            });
            is_waiting.store(script_reports.lock().unwrap().recv().unwrap(), Ordering::SeqCst);
        }
        None
    });
    slow.commit(&transaction).unwrap();
    assert!(store.list("catalog/log").unwrap().iter().all(|name| !name.starts_with("wait-")));
    drop(closed_gate);
    assert!(reports.lock().unwrap().iter().any(|is_waiting| !is_waiting));
}

#[test]
fn a_reservation_whose_holder_is_gone_is_overridden() {
    let (store, log) = created();
    let holder = store.client();
    let priority = database(&holder).priority();
    let reservation =
        open(&holder).reserve(priority, std::time::Duration::from_secs(3600)).unwrap();
    holder.script(|_| Some(Fault::Die));
    drop(reservation);
    let is_reserved =
        || store.list("catalog/log").unwrap().iter().any(|name| name.starts_with("wait-"));
    grow(&create(&database(&store), 2), 1);
    assert!(is_reserved());
    grow(&log, 1);
    assert!(!is_reserved());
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
