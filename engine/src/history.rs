//! Earlier versions: time travel, tags, restores and the change feed.

use std::collections::BTreeMap;
use std::sync::Arc;

use fragmenta_commit::Action;
use fragmenta_format::Edit;

use crate::{Changes, Error, Result, Snapshot, Table, Timestamp, Version};

/// One commit in a table's history.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HistoryEntry {
    /// The version that it made.
    pub version: Version,
    /// When.
    pub timestamp: Timestamp,
    /// Its kind: `append`, `refresh_index` and so on.
    pub operation: String,
    /// What it did, in words.
    pub summary: String,
}

impl Snapshot {
    /// The version that each tag names.
    pub fn tags(&self) -> &BTreeMap<String, Version> {
        self.manifest().tags()
    }
}

impl Table {
    /// Its commits, oldest first, as far back as a vacuum has left the log.
    pub fn history(&self) -> Result<Vec<HistoryEntry>> {
        let entry = |Edit { stamp, operation, summary, .. }: Edit| HistoryEntry {
            version: stamp.version,
            timestamp: stamp.timestamp,
            operation,
            summary,
        };
        let edits = self.monitor().watch(|| self.state.log.history(self.head()?.version()))?;
        Ok(edits.into_iter().map(entry).collect())
    }

    /// The table as it was at `version`.
    pub fn snapshot_at(&self, version: Version) -> Result<Snapshot> {
        match self.snapshot()? {
            latest if latest.version() == version => Ok(Snapshot { is_current: false, ..latest }),
            latest => {
                let old = self.monitor().watch(|| self.state.log.at(version))?;
                Ok(self.pin(old.distrusting(|file| latest.manifest().has_lost(file))))
            }
        }
    }

    /// The version that a tag names.
    pub fn snapshot_at_tag(&self, tag: &str) -> Result<Snapshot> {
        self.snapshot_at(self.head()?.tag(&tag.to_lowercase())?)
    }

    /// The version that was the latest at `time`.
    pub fn snapshot_at_time(&self, time: Timestamp) -> Result<Snapshot> {
        let current = self.history()?.into_iter().rfind(|entry| entry.timestamp <= time);
        let none = || {
            Error::invalid(format!(
                "table '{}' has no version that old: it did not exist, or a vacuum has removed it",
                self.name()
            ))
        };
        self.snapshot_at(current.ok_or_else(none)?.version)
    }

    /// Names a version, which keeps it from every vacuum. Tags ignore case.
    pub fn create_tag(&self, tag: &str, version: Version) -> Result<Version> {
        self.alter("create_tag", |_| Ok(vec![Action::SetTag(tag.to_lowercase(), Some(version))]))
    }

    /// Drops a tag.
    pub fn drop_tag(&self, tag: &str) -> Result<Version> {
        self.alter("drop_tag", |_| Ok(vec![Action::SetTag(tag.to_lowercase(), None)]))
    }

    /// Makes a new version with the columns, rows and indexes of an earlier one. No id is given again,
    /// and tags and properties stay as they are. It fails if that version lacks a column which a view reads.
    pub fn restore(&self, version: Version) -> Result<Version> {
        self.alter("restore", |_| {
            Ok(vec![Action::Restore(self.monitor().watch(|| self.state.log.at(version))?)])
        })
    }

    /// The net change after `from`, up to and including `to`. Version 0 is the empty table.
    pub fn changes(&self, from: Version, to: Version) -> Result<Changes> {
        if from > to {
            return Err(Error::invalid(format!(
                "changes cannot go from version {from} back to {to}"
            )));
        }
        let old = if from == Version::default() {
            self.pin(Arc::default())
        } else {
            self.snapshot_at(from)?
        };
        Ok(Changes::new(
            old.reader_in(None).clone(),
            self.snapshot_at(to)?.reader_in(None).clone(),
            self.monitor().watch(|| self.state.log.edits(from, to))?.as_deref(),
            self.database.settings.scan_bytes(),
        ))
    }
}
