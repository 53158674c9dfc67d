//! Fuzzes edits and checkpoints. An input replaces the message inside one checksummed file of the fixture.

use fragmenta::Result;
use fragmenta::store::Store;
use fragmenta_format::{seal, unseal};

use crate::sample::{self, FILES};
use crate::uses;

const EDITS: &[&str] = &[".edit"];
const CHECKPOINTS: &[&str] = &[".root", ".chunk"];

pub(crate) fn edits() -> Vec<Vec<u8>> {
    seeds(EDITS)
}

pub(crate) fn checkpoints() -> Vec<Vec<u8>> {
    seeds(CHECKPOINTS)
}

/// Replaces an edit. Later edits and all checkpoints of its log are removed, so a reader replays the log up to the
/// input.
pub(crate) fn try_edit(input: &[u8]) -> Result<()> {
    try_file(EDITS, input, |replaced, other| {
        let folder = &replaced[..replaced.rfind("log/").unwrap_or(0)];
        let is_later = other.ends_with(".root") || (other.ends_with(".edit") && other > replaced);
        !(other.starts_with(folder) && is_later)
    })
}

/// Replaces a checkpoint. The first entry of the database's log is removed, so a reader has to use the database's
/// checkpoint.
pub(crate) fn try_checkpoint(input: &[u8]) -> Result<()> {
    try_file(CHECKPOINTS, input, |_, other| other != "catalog/log/00000000000000000001.edit")
}

fn paths(endings: &[&str]) -> Vec<&'static String> {
    FILES.keys().filter(|path| endings.iter().any(|ending| path.ends_with(ending))).collect()
}

fn magic(path: &str) -> &'static [u8; 4] {
    FILES[path].first_chunk().expect("a sealed file starts with its kind")
}

fn seeds(endings: &[&str]) -> Vec<Vec<u8>> {
    let seed = |(number, path): (usize, &String)| {
        sample::input(number, unseal(magic(path), &FILES[path]).expect("the fixture is intact"))
    };
    paths(endings).into_iter().enumerate().map(seed).collect()
}

/// Replaces one file, and uses the database. `keeps(replaced, other)` decides which other files are copied.
fn try_file(endings: &[&str], input: &[u8], keeps: fn(&str, &str) -> bool) -> Result<()> {
    let paths = paths(endings);
    let (path, message) = sample::split(&paths, input)?;
    let store = sample::copy(|other| other != *path && keeps(path, other))?;
    store.put_if_absent(path, &seal(magic(path), message), &[])?;
    let database = sample::open(store);
    let names = database.table_names()?;
    match uses::table_of(path) {
        Some(name) => uses::everything(&database.table(name)?),
        None => names.iter().try_for_each(|name| uses::definitions(&database, name)),
    }
}
