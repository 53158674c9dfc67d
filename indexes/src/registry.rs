//! Finds an index method by name, among the built-in methods and those that the process has registered.

use std::sync::{PoisonError, RwLock};

use fragmenta_format::{Entity, Error, Options, Result};

use crate::Method;
use crate::bitmap::Bitmap;
use crate::bloomfilter::BloomFilter;
use crate::btree::BTree;
use crate::fm::Fm;
use crate::fts::FullText;
use crate::ivf::{Form, Ivf};
use crate::label_list::LabelList;
use crate::ngram::NGram;
use crate::rtree::RTree;
use crate::zonemap::ZoneMap;

/// The built-in methods.
pub static METHODS: &[&dyn Method] = &[
    &BTree,
    &Bitmap,
    &ZoneMap,
    &BloomFilter,
    &LabelList,
    &NGram,
    &Fm,
    &RTree,
    &FullText,
    &Ivf(Form::Floats),
    &Ivf(Form::Bytes),
    &Ivf(Form::Rotated),
];

/// Other engines' vector methods. The error for these names recommends `ivf_rq`.
const OTHER_VECTOR_METHODS: [&str; 6] =
    ["diskann", "hnsw", "ivf_hnsw_flat", "ivf_hnsw_pq", "ivf_hnsw_sq", "ivf_pq"];

static REGISTERED: RwLock<Vec<&'static dyn Method>> = RwLock::new(Vec::new());

/// Options that the engine interprets by name, whichever method an index has.
const RESERVED_OPTIONS: [&str; 5] =
    ["addressing", "build_mode", "num_segments", "rows_per_range", "train"];

/// Adds an index method to this process, for every database, until the process ends.
///
/// Call it before opening a database, because an open table may remember that the method was unknown. A process
/// that has not registered the method can still read and write the table. It treats the index as covering no rows,
/// and cannot refresh it.
///
/// Fails if the method's name or one of its aliases is taken, if it declares an option that the engine interprets
/// itself, or if it ranks rows. Ranked searches read the layouts of the built-in methods directly.
pub fn register(method: &'static dyn Method) -> Result<()> {
    let name = method.name();
    if names(method).any(str::is_empty) {
        return Err(Error::invalid("an index method's name cannot be empty"));
    }
    if method.ranking(&Options::new())?.is_some() {
        return Err(Error::unsupported(format!(
            "registering '{name}', an index method that ranks rows"
        )));
    }
    if let Some(option) =
        method.options().iter().find(|option| RESERVED_OPTIONS.contains(&option.name()))
    {
        return Err(Error::invalid(format!(
            "index method '{name}' declares the reserved option '{}'; give the option another name",
            option.name()
        )));
    }
    let mut registered = REGISTERED.write().unwrap_or_else(PoisonError::into_inner);
    if let Some(taken) = names(method).find(|name| find(&registered, name).is_some()) {
        return Err(Error::AlreadyExists { entity: Entity::Method, name: taken.to_owned() });
    }
    registered.push(method);
    Ok(())
}

/// Returns the built-in methods, followed by the registered ones.
pub fn methods() -> Vec<&'static dyn Method> {
    [METHODS, &REGISTERED.read().unwrap_or_else(PoisonError::into_inner)].concat()
}

/// Returns the method with this name or alias, ignoring case.
pub fn method(name: &str) -> Result<&'static dyn Method> {
    let found = find(&REGISTERED.read().unwrap_or_else(PoisonError::into_inner), name);
    found.ok_or_else(|| {
        match OTHER_VECTOR_METHODS.contains(&name.to_ascii_lowercase().replace('-', "_").as_str()) {
            true => Error::invalid(format!(
                "there is no index method '{name}'; use ivf_rq for a small and fast vector index"
            )),
            false => Error::not_found(Entity::Method, name, methods().into_iter().flat_map(names)),
        }
    })
}

fn find(registered: &[&'static dyn Method], name: &str) -> Option<&'static dyn Method> {
    let mut all = METHODS.iter().chain(registered).copied();
    all.find(|method| names(*method).any(|known| known.eq_ignore_ascii_case(name)))
}

fn names(method: &'static dyn Method) -> impl Iterator<Item = &'static str> {
    std::iter::once(method.name()).chain(method.aliases().iter().copied())
}
