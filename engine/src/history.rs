//! Earlier versions: time travel, tags, restores and the change feed.

use std::collections::BTreeMap;
use std::sync::Arc;

use fragmenta_commit::Action;
use fragmenta_format::{Edit, is_widening};

use crate::{Changes, Entity, Error, Result, Snapshot, Table, Timestamp, Version};

/// One commit in a table's history.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HistoryEntry {
    /// The version that the commit created.
    pub version: Version,
    /// The time of the commit.
    pub timestamp: Timestamp,
    /// The kind of commit, such as `append` or `refresh_index`.
    pub operation: String,
    /// A human-readable description of the commit.
    pub summary: String,
}

impl Snapshot {
    /// Returns the version that each tag points to.
    pub fn tags(&self) -> &BTreeMap<String, Version> {
        self.manifest().tags()
    }

    /// Returns the [tick](crate::DatabaseSnapshot::tick) and the version of each commit after `version`, up to this
    /// snapshot's. Without a `version`, it starts at the oldest commit that is known.
    pub fn ticks_after(&self, version: Option<Version>) -> Result<Vec<(i64, Version)>> {
        let log = &self.table().state.log;
        let edits = self.table().monitor().watch(|| match version {
            Some(version) => log.edits(version, self.version()),
            None => log.history(self.version()).map(Some),
        })?;
        let trimmed = || {
            Error::conflict(format!(
                "a vacuum has removed history of table '{}'",
                self.table().name()
            ))
        };
        Ok(edits
            .ok_or_else(trimmed)?
            .iter()
            .map(|edit| (edit.stamp.tick(), edit.stamp.version))
            .collect())
    }
}

impl Table {
    /// Returns the table's commits, oldest first. Commits that a vacuum has trimmed from the log
    /// are missing.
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

    /// Returns the table as it was at `version`.
    pub fn snapshot_at(&self, version: Version) -> Result<Snapshot> {
        match self.snapshot()? {
            latest if latest.version() == version => Ok(Snapshot { is_current: false, ..latest }),
            latest => {
                let old = self.monitor().watch(|| self.state.log.at(version))?;
                Ok(self.pin(old.distrusting(|file| latest.manifest().has_lost(file))))
            }
        }
    }

    /// Returns the version that `tag` points to.
    pub fn snapshot_at_tag(&self, tag: &str) -> Result<Snapshot> {
        self.snapshot_at(self.head()?.tag(&tag.to_lowercase())?)
    }

    /// Returns the version that was the latest at `time`.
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

    /// Tags `version`, which protects it from vacuum. Tag names are case-insensitive.
    pub fn create_tag(&self, tag: &str, version: Version) -> Result<Version> {
        self.alter("create_tag", |_| Ok(vec![Action::SetTag(tag.to_lowercase(), Some(version))]))
    }

    /// Like [`create_tag`](Self::create_tag), but moves the tag if it exists. No reader finds it missing.
    pub fn replace_tag(&self, tag: &str, version: Version) -> Result<Version> {
        let tag = tag.to_lowercase();
        self.retrying(|table| {
            let head = table.head()?;
            let old = head.tags().contains_key(&tag).then(|| Action::SetTag(tag.clone(), None));
            let actions = old.into_iter().chain([Action::SetTag(tag.clone(), Some(version))]);
            let transaction = table.transaction(head.version(), "replace_tag", actions.collect());
            match table.commit_transaction(&transaction) {
                Err(
                    Error::NotFound { entity: Entity::Tag, .. }
                    | Error::AlreadyExists { entity: Entity::Tag, .. },
                ) => Err(Error::conflict(format!("tag '{tag}' was created or dropped"))),
                committed => Ok(committed?.version()),
            }
        })
    }

    /// Drops a tag.
    pub fn drop_tag(&self, tag: &str) -> Result<Version> {
        self.alter("drop_tag", |_| Ok(vec![Action::SetTag(tag.to_lowercase(), None)]))
    }

    /// Commits a new version with the columns, rows and indexes of an earlier `version`.
    ///
    /// Tags and properties do not change, and ids that were assigned since are not reused. Fails if
    /// `version` lacks a column that a view reads, or has it under another type.
    pub fn restore(&self, version: Version) -> Result<Version> {
        self.alter("restore", |_| {
            Ok(vec![Action::Restore(self.monitor().watch(|| self.state.log.at(version))?)])
        })
    }

    /// Returns the net changes after version `from`, up to and including version `to`. Version 0 is
    /// the empty table.
    ///
    /// Fails if a column's type changed in between, unless it was widened.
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
        let new = self.snapshot_at(to)?;
        if let Some((_, before, after)) =
            (old.manifest().schema().retyped_in(new.manifest().schema()))
                .find(|(_, before, after)| !is_widening(before.data_type(), after.data_type()))
        {
            return Err(Error::invalid(format!(
                "column '{}' changed from {} to {} between versions {from} and {to}, so its old values cannot be shown; ask for the changes before and after that separately",
                after.name(),
                before.data_type(),
                after.data_type()
            )));
        }
        Ok(Changes::new(
            old.reader_in(None).clone(),
            new.reader_in(None).clone(),
            self.monitor().watch(|| self.state.log.edits(from, to))?.as_deref(),
            self.database.settings.scan_bytes(),
        ))
    }
}
