//! Listing a folder again at the cost of one `stat`, while nothing in it changes.
//!
//! Every read lists the database's log. A file system moves a folder's time of modification in ticks, so a second
//! change within one tick would not show. A listing is therefore kept only if it began after that tick had surely ended.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use super::listing;
use crate::Result;

/// No tick is longer, where times have fractions of a second and where they have none.
const FINE_TICK: Duration = Duration::from_millis(50);
const COARSE_TICK: Duration = Duration::from_secs(3);

/// The most folders that are remembered, and the most names in one.
const MOST_FOLDERS: usize = 64;
const MOST_NAMES: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Listings(Mutex<HashMap<PathBuf, Known>>);

#[derive(Clone, Debug)]
struct Known {
    /// When the folder was modified and created. One that is put back from a copy has a new time of creation.
    times: (SystemTime, Option<SystemTime>),
    /// When this process first saw those times.
    since: Instant,
    names: Option<Arc<[String]>>,
}

impl Listings {
    /// What [`listing::names_after`] gives.
    pub(super) fn names_after(&self, folder: &Path, after: &str) -> Result<Vec<String>> {
        // To open the folder makes a network file system ask its server.
        let metadata = File::open(folder).and_then(|folder| folder.metadata());
        let Ok(times) = metadata.and_then(|folder| Ok((folder.modified()?, folder.created().ok())))
        else {
            return listing::names_after(folder, after);
        };
        let known = self.known().get(folder).filter(|known| known.times == times).cloned();
        let is_fine = times
            .0
            .duration_since(SystemTime::UNIX_EPOCH)
            .is_ok_and(|time| time.subsec_nanos() > 0);
        let names = match known {
            Some(Known { names: Some(names), .. }) => names,
            Some(known)
                if known.since.elapsed() > if is_fine { FINE_TICK } else { COARSE_TICK } =>
            {
                let names: Arc<[String]> = listing::names_after(folder, "")?.into();
                self.remember(
                    folder,
                    Known { names: (names.len() <= MOST_NAMES).then(|| names.clone()), ..known },
                );
                names
            }
            Some(_) => return listing::names_after(folder, after),
            None => {
                self.remember(folder, Known { times, since: Instant::now(), names: None });
                return listing::names_after(folder, after);
            }
        };
        Ok(names[names.partition_point(|name| name.as_str() <= after)..].to_vec())
    }

    fn remember(&self, folder: &Path, known: Known) {
        let mut all = self.known();
        if all.len() >= MOST_FOLDERS {
            all.clear();
        }
        all.insert(folder.to_owned(), known);
    }

    fn known(&self) -> MutexGuard<'_, HashMap<PathBuf, Known>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
