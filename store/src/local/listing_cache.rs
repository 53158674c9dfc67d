//! Caches folder listings, so that listing an unchanged folder costs one `stat`.
//!
//! Every read lists the database's log, which often has not changed. A cached listing is valid while the folder's
//! modification time stays the same. However, a file system advances that time in ticks, so a second change within one
//! tick would go unnoticed. A listing is therefore cached only if it began at least a full tick after this process
//! first saw the folder's current modification time.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use super::listing;
use crate::Result;

/// The longest tick of a file system whose times have fractions of a second.
const FINE_TICK: Duration = Duration::from_millis(50);

/// The longest tick of a file system whose times are whole seconds.
const COARSE_TICK: Duration = Duration::from_secs(3);

/// The maximum number of cached folders. The cache is cleared when it is full.
const MAX_FOLDERS: usize = 64;

/// The maximum number of names in a cached listing, which bounds the cache's memory.
const MAX_NAMES: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct ListingCache(Mutex<HashMap<PathBuf, Cached>>);

#[derive(Clone, Debug)]
struct Cached {
    /// When the folder was modified and created. A folder that is restored from a copy has a new creation time.
    times: (SystemTime, Option<SystemTime>),
    /// When this process first saw those times.
    since: Instant,
    /// `None` until a full tick has passed, or if there are too many names.
    names: Option<Arc<[String]>>,
}

impl ListingCache {
    /// Returns the same names as [`listing::names_after`], from the cache if possible.
    pub(super) fn names_after(&self, folder: &Path, after: &str) -> Result<Vec<String>> {
        // Opening the folder makes a network file system ask its server, which a plain `stat` may not.
        let metadata = File::open(folder).and_then(|folder| folder.metadata());
        let Ok(times) = metadata.and_then(|folder| Ok((folder.modified()?, folder.created().ok())))
        else {
            return listing::names_after(folder, after);
        };
        let cached = self.cached().get(folder).filter(|cached| cached.times == times).cloned();
        let is_fine = times
            .0
            .duration_since(SystemTime::UNIX_EPOCH)
            .is_ok_and(|time| time.subsec_nanos() > 0);
        let names = match cached {
            Some(Cached { names: Some(names), .. }) => names,
            Some(cached)
                if cached.since.elapsed() > if is_fine { FINE_TICK } else { COARSE_TICK } =>
            {
                let names: Arc<[String]> = listing::names_after(folder, "")?.into();
                self.remember(
                    folder,
                    Cached { names: (names.len() <= MAX_NAMES).then(|| names.clone()), ..cached },
                );
                names
            }
            Some(_) => return listing::names_after(folder, after),
            None => {
                self.remember(folder, Cached { times, since: Instant::now(), names: None });
                return listing::names_after(folder, after);
            }
        };
        Ok(names[names.partition_point(|name| name.as_str() <= after)..].to_vec())
    }

    fn remember(&self, folder: &Path, cached: Cached) {
        let mut all = self.cached();
        if all.len() >= MAX_FOLDERS {
            all.clear();
        }
        all.insert(folder.to_owned(), cached);
    }

    fn cached(&self) -> MutexGuard<'_, HashMap<PathBuf, Cached>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
