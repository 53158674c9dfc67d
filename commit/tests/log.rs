//! The log's protocol, under races and faults.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema as ArrowSchema};
use fragmenta_commit::*;
use fragmenta_format::*;
use fragmenta_store::Store;
use fragmenta_testkit::{
    Fault, Random, Request, TestEnvironment, TestStore, Verb, seeded, strategies,
};
use proptest::prelude::*;

fn open(store: &TestStore) -> TableLog {
    TableLog::new(
        Folder::table(Arc::new(store.clone()), TableId::new(1)),
        Arc::new(TestEnvironment::new(1)),
    )
}

fn transaction(log: &TableLog, action: Action) -> Transaction {
    Transaction::new(
        TransactionId::new(SystemEnvironment.random()),
        log.head().unwrap().version(),
        "test",
        vec![action],
    )
}

fn created() -> (TestStore, TableLog) {
    let store = TestStore::new();
    let log = open(&store);
    let schema = Schema::new(
        &ArrowSchema::new(vec![Field::new("a", DataType::Int32, true)]),
        &mut Counters::default(),
    );
    log.commit(&transaction(&log, Action::CreateTable(schema.unwrap()))).unwrap();
    (store, log)
}

fn append(log: &TableLog, fragments: usize) -> Transaction {
    let file = || {
        BlockWriter::create(
            log.folder(),
            FileKind::Layer.name(Version::new(1), SystemEnvironment.random()),
        )?
        .finish(&[])
    };
    transaction(
        log,
        Action::Append(
            (0..fragments)
                .map(|_| DataFile::new(file().unwrap(), vec![FieldId::new(0)], 1, 4))
                .map(|data| NewFragment::new(Default::default(), data))
                .collect(),
        ),
    )
}

fn grow(log: &TableLog, commits: usize) {
    (0..commits).for_each(|_| drop(log.commit(&append(log, 1)).unwrap()));
}

fn entry_path(log: &TableLog, version: u64) -> String {
    log.folder().path(&format!("log/{version:020}.edit"))
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn an_acknowledged_commit_is_there_once_and_a_failed_one_never(mut random in strategies::random()) {
        let (store, _) = created();
        let (mut acknowledged, mut failed) = (Vec::new(), Vec::new());
        let clients = [(); 3].map(|()| store.client()).map(|client| (open(&client), client));
        let pending: Vec<(usize, Transaction)> = (0..30).map(|_| random.below(3)).map(|at| (at, append(&clients[at].0, 1))).collect();
        for (at, transaction) in &pending {
            let ((log, client), chance) = (&clients[*at], std::sync::Mutex::new(Random::new(random.below(1 << 30) as u64)));
            let odds = random.pick(&[2, 6, 30]);
            client.script(move |_| {
                let mut chance = chance.lock().unwrap();
                chance.one_in(odds).then(|| chance.pick(&[Fault::Fail, Fault::LandThenFail, Fault::LandLate]))
            });
            match log.commit(transaction) {
                Ok(committed) => acknowledged.push((transaction.id, committed.version())),
                Err(Error::UnknownOutcome { .. }) => {}
                Err(_) => failed.push(transaction.id),
            }
            if random.one_in(2) {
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
fn a_writer_that_loses_its_slot_takes_the_next_with_new_ids() {
    let (store, log) = created();
    let rival = open(&store.client());
    store.once(Request::is_commit, move || rival.commit(&append(&rival, 2)).map(|_| None).unwrap());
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
        assert_eq!(open(&store.client()).head().unwrap().fragments().len(), 1);
    }
}

#[test]
fn a_commit_whose_file_is_gone_fails_for_sure() {
    let (store, log) = created();
    let transaction = append(&log, 1);
    store
        .paths()
        .iter()
        .filter(|path| path.contains("/data/"))
        .for_each(|path| store.overwrite(path, None));
    assert!(matches!(log.commit(&transaction), Err(Error::Io(_))));
}

#[test]
fn opening_reads_one_checkpoint_and_never_lists_the_log() {
    let (store, log) = created();
    grow(&log, 199);
    let client = store.client();
    assert_eq!(open(&client).head().unwrap(), log.head().unwrap());
    let requests = client.take_requests();
    assert!(
        !requests
            .iter()
            .any(|request| request.verb == Verb::List && request.path.ends_with("/log"))
    );
    // The entries 193 to 200, and a look at the two slots after them.
    assert_eq!(requests.iter().filter(|request| request.path.ends_with(".edit")).count(), 10);
    for version in [1, 63, 64, 65, 130] {
        assert_eq!(log.at(Version::new(version)).unwrap().fragments().len() as u64, version - 1);
    }
    assert!(matches!(
        log.at(Version::new(201)),
        Err(Error::NotFound { entity: Entity::Version, .. })
    ));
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
        client
            .take_requests()
            .iter()
            .filter(|r| r.verb == Verb::Put && r.path.ends_with(".chunk"))
            .count()
    };
    assert_eq!((chunks(&store), chunks(&other)), (9, 1));
    assert_eq!(open(&store).head().unwrap().fragments().len(), 2126);
}

#[test]
fn a_failed_checkpoint_does_not_fail_its_commit() {
    let (store, log) = created();
    store.script(|request| request.path.ends_with(".root").then_some(Fault::Fail));
    grow(&log, 70);
    assert_eq!(open(&store.client()).head().unwrap().version().get(), 71);
}

#[test]
fn a_lost_entry_is_damage_and_not_the_end_of_the_log() {
    let (store, log) = created();
    grow(&log, 4);
    store.overwrite(&entry_path(&log, 3), None);
    let error = open(&store).head().unwrap_err();
    assert_eq!(error.to_string(), format!("{} is damaged: it is missing", entry_path(&log, 3)));
}

#[test]
fn a_feature_for_writers_leaves_a_table_readable_but_not_writable() {
    let (store, log) = created();
    let features = Features { writer: ["teleport".to_owned()].into(), ..Features::default() };
    let edit = Edit::new(
        Stamp { version: Version::new(2), ..Stamp::default() },
        "upgrade",
        log.head().unwrap().counters(),
        vec![Change::RequireFeatures(features)],
    );
    store.put_if_absent(&entry_path(&log, 2), &edit.to_bytes(), &[]).unwrap();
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
    let open =
        |store: &TestStore| CatalogLog::new(Arc::new(store.clone()), Arc::new(SystemEnvironment));
    let (catalog, rival) = (open(&store), open(&store.client()));
    store.once(Request::is_commit, move || {
        rival.add_table(&"T".into(), TableId::new(1), None, false).map(|()| None).unwrap()
    });
    assert!(matches!(
        catalog.add_table(&"t".into(), TableId::new(2), None, false),
        Err(Error::AlreadyExists { .. })
    ));

    for id in 3..100 {
        catalog
            .add_table(&format!("n.t{}", id % 10).as_str().into(), TableId::new(id), None, true)
            .unwrap();
    }
    catalog.drop_object(&fragmenta_format::Object::Table("t".into()), false).unwrap();
    let reopened = open(&store.client()).head().unwrap();
    assert_eq!((reopened.tables().count(), reopened.dropped().len()), (10, 88));
    assert_eq!(reopened, catalog.head().unwrap());
}
