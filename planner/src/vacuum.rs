//! Plans a vacuum, by deciding how far the table's floors rise.

use std::time::Duration;

use fragmenta_format::{Error, Floors, Manifest, Result, Stamp, Timestamp, Version};

/// The minimum time for which the files of an unfinished write are kept, so that a short retention
/// does not abort running writes.
const LONGEST_WRITE: Duration = Duration::from_hours(24);

/// Options that decide what a vacuum removes.
///
/// By default it keeps every tagged version, the versions that a materialized view still needs, and
/// every version that was current within the table's retention. The retention is the property
/// `history.retention`, or else 7 days.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct VacuumOptions {
    /// Removes the versions below this one, whatever their age. The latest always stays.
    pub before_version: Option<Version>,
    /// Removes the versions that had been replaced by this time, whatever the retention.
    pub before_timestamp: Option<Timestamp>,
    /// Also removes the files of unfinished writes at once. A write that is still running starts over if it can, and
    /// otherwise fails with a conflict.
    pub delete_unverified: bool,
    /// Erases deleted rows, old values and dropped columns from every file, in the materialized views over the table too.
    /// That removes every old version and unfinished write. It is refused while a tag holds such data.
    pub purge: bool,
    /// Reports what would be removed, and removes nothing.
    pub dry_run: bool,
    /// The minimum number of edits to keep in the table's log, 1,000 by default. A writer that
    /// stalls for more commits than this cannot learn its outcome.
    pub log_entries: u64,
}

impl Default for VacuumOptions {
    fn default() -> Self {
        Self {
            before_version: None,
            before_timestamp: None,
            delete_unverified: false,
            purge: false,
            dry_run: false,
            log_entries: 1000,
        }
    }
}

/// What a table keeps unless a vacuum is told otherwise.
#[derive(Clone, Copy, Debug)]
pub struct RetentionPolicy {
    /// How long a replaced version is kept.
    pub retention: Duration,
    /// The oldest version that a materialized view needs for its next refresh.
    pub needed_by_views: Option<Version>,
    /// The time now.
    pub now: Timestamp,
}

impl RetentionPolicy {
    /// Returns whether something that was replaced or dropped at `time` is past the retention.
    pub fn has_expired(&self, time: Timestamp) -> bool {
        time <= self.ago(self.retention)
    }

    /// Returns the age at which an uncommitted file counts as abandoned.
    pub fn abandoned_after(&self) -> Duration {
        self.retention.max(LONGEST_WRITE)
    }

    /// Returns the writer floor. A writer that read an earlier version has run for so long that it
    /// is presumed dead.
    pub fn abandoned_below(&self, history: &[Stamp]) -> Version {
        current_at(history, self.ago(self.abandoned_after()))
    }

    fn ago(&self, duration: Duration) -> Timestamp {
        let micros = duration.as_micros().try_into().unwrap_or(i64::MAX);
        Timestamp::new(self.now.get().saturating_sub(micros))
    }
}

fn current_at(history: &[Stamp], time: Timestamp) -> Version {
    let current = history.iter().rfind(|stamp| stamp.timestamp <= time);
    current.map_or_else(Version::default, |stamp| stamp.version)
}

impl VacuumOptions {
    /// Returns whether the options choose the versions to remove, overriding the retention.
    pub fn chooses_versions(&self) -> bool {
        self.before_version.is_some() || self.before_timestamp.is_some()
    }

    /// Fails if the options contradict each other.
    pub fn check(&self) -> Result<()> {
        if self.purge && self.chooses_versions() {
            return Err(Error::invalid(
                "a purge removes every old version, so it takes no version or time to keep them from",
            ));
        }
        Ok(())
    }

    /// Returns the floors to commit after `head`. `history` holds the stamps of the commits in the
    /// log.
    pub fn floors(&self, head: &Manifest, history: &[Stamp], policy: &RetentionPolicy) -> Floors {
        let by_age = current_at(history, policy.ago(policy.retention));
        let by_default = policy.needed_by_views.map_or(by_age, |needed| needed.min(by_age));
        let by_time = self.before_timestamp.map(|time| current_at(history, time));
        let version = self.before_version.into_iter().chain(by_time).min().unwrap_or(by_default);
        let writer = match self.delete_unverified {
            true => head.version().next(),
            false => policy.abandoned_below(history),
        };
        Floors {
            version: version.min(head.version()).max(head.floors().version),
            writer: writer.max(head.floors().writer),
        }
    }
}
