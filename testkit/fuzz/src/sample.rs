//! The format 1 fixture in memory, and the layout of an input that replaces one part of it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use fragmenta::store::{MemoryStore, Store};
use fragmenta::{Database, DatabaseOptions, Error, Result};
use fragmenta_sql::SqlCompiler;

/// Each file's content, by its path in the database.
pub(crate) static FILES: LazyLock<BTreeMap<String, Vec<u8>>> = LazyLock::new(|| {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/format-1");
    let file = |path: PathBuf| {
        let name = path.strip_prefix(&root).ok()?.to_str()?.to_owned();
        Some((name, std::fs::read(path).ok()?))
    };
    files_below(&root).into_iter().map(file).collect::<Option<_>>().expect("the fixture is there")
});

fn files_below(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flatten().flat_map(|entry| files_below(&entry.path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// Returns a store with the fixture's files that `keeps` selects.
pub(crate) fn copy(keeps: impl Fn(&str) -> bool) -> Result<Arc<MemoryStore>> {
    let store = MemoryStore::new();
    for (path, content) in FILES.iter().filter(|(path, _)| keeps(path)) {
        store.put_if_absent(path, content, &[])?;
    }
    Ok(Arc::new(store))
}

pub(crate) fn open(store: Arc<MemoryStore>) -> Database {
    Database::with_store(store, DatabaseOptions::new().cache_bytes(1 << 20))
        .with_compiler(Arc::new(SqlCompiler))
}

/// Encodes an input that replaces the part with this number by `content`.
pub(crate) fn input(part: usize, content: &[u8]) -> Vec<u8> {
    [&(part as u16).to_le_bytes(), content].concat()
}

/// Decodes an input into the part that it replaces and the new content.
pub(crate) fn split<'a, 'b, T>(parts: &'a [T], input: &'b [u8]) -> Result<(&'a T, &'b [u8])> {
    let (number, content) =
        input.split_first_chunk().ok_or_else(|| Error::invalid("the input names no part"))?;
    Ok((&parts[usize::from(u16::from_le_bytes(*number)) % parts.len()], content))
}
