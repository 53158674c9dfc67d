//! A log with one table, and commits to it.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema as ArrowSchema};
use fragmenta_commit::*;
use fragmenta_format::*;
use fragmenta_test_store::TestStore;

/// The system's clock and random numbers, with waits that return at once.
#[derive(Debug)]
pub(crate) struct NoSleep;

impl Environment for NoSleep {
    fn now(&self) -> Timestamp {
        SystemEnvironment.now()
    }

    fn random(&self) -> u128 {
        SystemEnvironment.random()
    }

    fn sleep(&self, _: std::time::Duration) {}
}

pub(crate) fn database(store: &TestStore) -> Arc<DatabaseLog> {
    DatabaseLog::new(Arc::new(store.clone()), Arc::new(NoSleep))
}

pub(crate) fn open(store: &TestStore) -> TableLog {
    TableLog::new(&database(store), TableId::new(1))
}

pub(crate) fn transaction(log: &TableLog, action: Action) -> Transaction {
    let read = log.head().unwrap().version();
    Transaction::new(TransactionId::new(NoSleep.random()), read, "test", vec![action])
}

pub(crate) fn add_table(name: &str, id: u128, replace: bool) -> CatalogAction {
    CatalogAction::AddTable { name: name.into(), id: TableId::new(id), definition: None, replace }
}

pub(crate) fn creation(name: &str, id: u128) -> Transaction {
    let columns = ArrowSchema::new(vec![Field::new("a", DataType::Int32, true)]);
    let create = Action::CreateTable(Schema::new(&columns, &mut Counters::default()).unwrap());
    let mut creation =
        Transaction::new(TransactionId::new(id), Version::new(0), "create", vec![create]);
    creation.catalog.push(add_table(name, id, false));
    creation
}

pub(crate) fn create(database: &Arc<DatabaseLog>, id: u128) -> TableLog {
    let log = TableLog::new(database, TableId::new(id));
    log.commit(&creation(&format!("t{id}"), id)).unwrap();
    log
}

pub(crate) fn created() -> (TestStore, TableLog) {
    let store = TestStore::new();
    let log = create(&database(&store), 1);
    (store, log)
}

pub(crate) fn append(log: &TableLog, fragments: usize) -> Transaction {
    let fragment = |_| {
        let name = FileKind::Layer.name(Version::new(1), NoSleep.random());
        let file = BlockWriter::create(log.folder(), name).unwrap().finish(&[]).unwrap();
        NewFragment::new(Default::default(), DataFile::new(file, vec![FieldId::new(0)], 1, 4))
    };
    transaction(log, Action::Append((0..fragments).map(fragment).collect()))
}

pub(crate) fn grow(log: &TableLog, commits: usize) {
    (0..commits).for_each(|_| drop(log.commit(&append(log, 1)).unwrap()));
}

pub(crate) fn entry_path(position: u64) -> String {
    format!("catalog/log/{position:020}.edit")
}

pub(crate) fn fragments(store: &TestStore) -> Result<usize> {
    Ok(open(&store.client()).head()?.fragments().len())
}

pub(crate) fn is_damage<T>(result: Result<T>) -> bool {
    matches!(result, Err(Error::Corrupt { .. }))
}
