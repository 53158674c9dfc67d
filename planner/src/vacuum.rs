//! Plans for a vacuum: how far its floors rise, and which files go.

use std::time::Duration;

use fragmenta_format::{FileKind, Floors, Manifest, Stamp, Timestamp, Version};

/// How long versions, and the files of unfinished writes, are kept unless told otherwise.
const KEPT_FOR: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// What a vacuum keeps. By default that is every tagged version, and all that was current in the last 7 days.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct VacuumOptions {
    /// Removes the versions below this one, whatever their age. The latest always stays.
    pub before_version: Option<Version>,
    /// Removes the versions that had been replaced by this time, in the place of 7 days ago.
    pub before_timestamp: Option<Timestamp>,
    /// Also removes the files of unfinished writes that are younger than 7 days. Those writes then conflict.
    pub delete_unverified: bool,
    /// Only counts.
    pub dry_run: bool,
    /// The fewest entries to keep in the log, 1,000 by default. A writer that stalls for more
    /// commits than this cannot learn its outcome.
    pub log_entries: u64,
}

impl Default for VacuumOptions {
    fn default() -> Self {
        Self {
            before_version: None,
            before_timestamp: None,
            delete_unverified: false,
            dry_run: false,
            log_entries: 1000,
        }
    }
}

impl VacuumOptions {
    /// The floors to commit after `head`, given the commits in the log and the time.
    pub fn floors(&self, head: &Manifest, history: &[Stamp], now: Timestamp) -> Floors {
        let current_at = |time: Timestamp| {
            history
                .iter()
                .rfind(|stamp| stamp.timestamp <= time)
                .map_or_else(Version::default, |stamp| stamp.version)
        };
        let by_age = current_at(kept_since(now));
        let asked =
            self.before_version.into_iter().chain(self.before_timestamp.map(current_at)).min();
        Floors {
            version: asked.unwrap_or(by_age).min(head.version()).max(head.floors().version),
            writer: if self.delete_unverified { head.version().next() } else { by_age }
                .max(head.floors().writer),
        }
    }
}

fn kept_since(now: Timestamp) -> Timestamp {
    Timestamp::new(now.get().saturating_sub(KEPT_FOR.as_micros() as i64))
}

/// Whether what was replaced or dropped at `time` has been kept for its 7 days.
pub fn is_past_keeping(time: Timestamp, now: Timestamp) -> bool {
    time <= kept_since(now)
}

/// Whether a file that no kept version needs can go. If it `was_committed` it can never be again,
/// and otherwise only the writer floor proves that. A file that no writer of ours named stays.
pub fn is_garbage(name: &str, was_committed: bool, floors: Floors) -> bool {
    FileKind::version_in(name).is_some_and(|read| was_committed || read < floors.writer)
}
