//! Fuzzes the files of the database's log, which the format 1 fixture lacks. An input replaces the message in one such
//! file of a generated database.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use fragmenta::arrow::array::record_batch;
use fragmenta::store::{Bytes, MemoryStore, Store};
use fragmenta::{Database, DatabaseOptions, Result};
use fragmenta_format::{seal, unseal};
use fragmenta_testkit::TestEnvironment;

use crate::{sample, uses};

/// The number of commits: enough for the log to be checkpointed, and for earlier edits to be copied to the table's own
/// log.
const COMMITS: i64 = 130;

/// The files of a small database, by path. They are the same in every run.
static FILES: LazyLock<BTreeMap<String, Bytes>> =
    LazyLock::new(|| write_database().expect("a database can be written in memory"));

fn write_database() -> Result<BTreeMap<String, Bytes>> {
    let store = Arc::new(MemoryStore::new());
    let options = DatabaseOptions::new().environment(Arc::new(TestEnvironment::new(0)));
    let database = Database::with_store(store.clone(), options);
    let row = |id: i64| record_batch!(("id", Int64, [id]));
    let table = database.create_table("t", row(0)?)?;
    database.create_table("dropped", row(0)?)?;
    database.drop_table("dropped")?;
    for id in 1..COMMITS {
        table.append(row(id)?)?;
    }
    let files = store.inventory("")?.into_iter();
    files.map(|file| Ok((file.path.clone(), store.read(&file.path)?))).collect()
}

/// Returns the paths of the last entry, the database's last checkpoint, and the last batch of edits. Reading the
/// history needs all three.
fn replaced_paths() -> Vec<&'static String> {
    let kinds = [("catalog/", ".edit"), ("catalog/", ".root"), ("tables/", ".edits")];
    let last =
        |(start, end)| FILES.keys().rfind(|path| path.starts_with(start) && path.ends_with(end));
    kinds.into_iter().map(last).collect::<Option<_>>().expect("the database has each kind of file")
}

fn magic(path: &str) -> &'static [u8; 4] {
    FILES[path].first_chunk().expect("a sealed file starts with its kind")
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let seed = |(number, path): (usize, &String)| {
        sample::input(number, unseal(magic(path), &FILES[path]).expect("the file is intact"))
    };
    replaced_paths().into_iter().enumerate().map(seed).collect()
}

pub(crate) fn try_file(input: &[u8]) -> Result<()> {
    let paths = replaced_paths();
    let store = MemoryStore::new();
    let (replaced, message) = sample::split(&paths, input)?;
    for (path, content) in FILES.iter().filter(|(path, _)| path != replaced) {
        store.put_if_absent(path, content, &[])?;
    }
    store.put_if_absent(replaced, &seal(magic(replaced), message), &[])?;
    let database = sample::open(Arc::new(store));
    _ = (database.dropped_tables(), database.verify_log());
    uses::everything(&database.table("t")?)
}
