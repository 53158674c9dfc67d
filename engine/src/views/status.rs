//! Comparing a materialized view's lineage with its sources, to tell whether it is stale.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use fragmenta_format::{Definition, Lineage, Object, SEMANTICS, TransactionId, counted};
use xxhash_rust::xxh3::xxh3_128;

use crate::{ObjectId, Result, Snapshot, Table, TableName, Timestamp, Version};

/// A key in a [`Lineage`] that marks rows as computed under this
/// release's [`SEMANTICS`].
pub const SEMANTICS_ID: ObjectId = ObjectId::new(SEMANTICS as u128);

/// How up to date a materialized view is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ViewStatus {
    /// The view's definition.
    pub definition: Arc<Definition>,
    /// The number of source rows that were inserted, deleted or updated since the last refresh.
    /// `None` if the changes cannot be determined, in which case the next refresh rebuilds the
    /// view.
    pub changed_rows: Option<u64>,
    /// Why `changed_rows` is `None`, if it is.
    pub reason: Option<&'static str>,
    /// The stale materialized views that this view reads, directly or indirectly, in the order in
    /// which to refresh them.
    pub stale_sources: Vec<TableName>,
    /// The time that the view's rows are for, if its query compares values with the current time.
    pub as_of: Option<Timestamp>,
}

impl ViewStatus {
    /// Returns whether a refresh may change the view's rows, now or after its sources are
    /// refreshed.
    pub fn is_stale(&self) -> bool {
        self.changed_rows != Some(0) || !self.stale_sources.is_empty()
    }
}

/// The outdated entries of a view's lineage. An entry for a table comes with that table's latest
/// version.
type ChangedSources = Vec<(ObjectId, Option<Snapshot>)>;

impl Table {
    /// Returns whether a vacuum has removed `version`, according to the latest version.
    fn has_vacuumed(&self, version: Version) -> Result<bool> {
        let head = self.head()?;
        Ok(version < head.floors().version && head.check_retained(version).is_err())
    }
}

impl Snapshot {
    /// Returns the id that represents `tag` in a [`Lineage`], or `None`
    /// if the table has no such tag. The id changes when the tag moves.
    pub fn tag_id(&self, tag: &str) -> Option<ObjectId> {
        let table = self.table.object_id().get();
        let version = self.tags().get(tag)?.get();
        let bytes = [&table.to_be_bytes()[..], &version.to_be_bytes(), tag.as_bytes()].concat();
        Some(ObjectId::new(xxh3_128(&bytes)))
    }

    /// Returns how up to date this materialized view is, or `None` if it is an ordinary table.
    pub fn view_status(&self) -> Result<Option<ViewStatus>> {
        let Some(mut status) = self.direct_status()? else { return Ok(None) };
        let database = &self.table.database;
        let catalog = database.head()?;
        let mut sources = Vec::new();
        for definition in catalog.definitions() {
            let Object::MaterializedView(name) = &definition.object else { continue };
            let readers = catalog.dependants(&definition.object);
            if readers.iter().any(|reader| reader.id == status.definition.id) {
                sources.push((name, definition.id, readers));
            }
        }
        // A view has more dependants than any of its dependants, so this puts sources first.
        sources.sort_by_key(|(_, _, readers)| Reverse(readers.len()));
        let mut above_stale = BTreeSet::new();
        for (name, id, readers) in sources {
            if above_stale.contains(&id)
                || database.snapshot(name)?.direct_status()?.is_some_and(|status| status.is_stale())
            {
                above_stale.extend(readers.iter().map(|reader| reader.id));
                status.stale_sources.push(name.clone());
            }
        }
        Ok(Some(status))
    }

    /// Returns the view's status against its direct sources, ignoring whether those are stale
    /// themselves.
    fn direct_status(&self) -> Result<Option<ViewStatus>> {
        let Some(((definition, changed), lineage)) = self.changed_sources()?.zip(self.lineage())
        else {
            return Ok(None);
        };
        let changed_rows = self.count_changed_rows(&definition, lineage, changed)?;
        Ok(Some(ViewStatus {
            definition,
            changed_rows: changed_rows.ok(),
            reason: changed_rows.err(),
            stale_sources: Vec::new(),
            as_of: self
                .view_state()
                .filter(|state| state.reads_clock)
                .map(|state| state.refreshed_at),
        }))
    }

    /// Counts the source rows that changed since the view's last refresh, or returns why they cannot be counted.
    fn count_changed_rows(
        &self,
        definition: &Definition,
        lineage: &Lineage,
        changed: ChangedSources,
    ) -> Result<Result<u64, &'static str>> {
        let unknown = |reason| Ok(Err(reason));
        if self.calls_older_functions() {
            return unknown("a function that it calls has a new version");
        }
        if !lineage.contains_key(&SEMANTICS_ID) {
            return unknown("another release computed its rows, and SQL's meaning has changed");
        }
        if lineage.contains_key(&ObjectId::UNCOMMITTED_SOURCE) {
            return unknown(
                "it was computed inside a transaction, and a source changed before the commit",
            );
        }
        // The lineage lists the plain views that the query reads. Other definitions may read other columns.
        let mut definitions = self.table.database.definitions()?;
        definitions.retain(|other| {
            other.id == definition.id
                || matches!(other.object, Object::View(_)) && lineage.contains_key(&other.id)
        });
        let mut changed_rows = 0;
        for (id, source) in changed {
            let Some(source) = source else {
                return unknown(
                    "a view that it reads was replaced, or a tag that it reads was moved",
                );
            };
            let dependencies = definitions.iter().flat_map(|definition| &definition.dependencies);
            let seen = dependencies
                .filter(|dependency| dependency.id == id)
                .flat_map(|dependency| &dependency.columns);
            let read: Vec<&str> = seen
                .filter(|column| column.is_read)
                .filter_map(|column| source.name_of(column))
                .collect();
            match source.difference(lineage[&id], &read) {
                Err(_) if source.table.has_vacuumed(lineage[&id])? => {
                    return unknown("a source's history was vacuumed");
                }
                Ok(difference) if !self.was_computed_from(id, difference.other_commit) => {
                    return unknown(
                        "a source has lost the version that the view was computed from",
                    );
                }
                difference => changed_rows += difference?.rows,
            }
        }
        Ok(Ok(changed_rows))
    }

    /// Returns whether `commit` may be the one that made the version of `source` in this view's lineage.
    pub fn was_computed_from(&self, source: ObjectId, commit: Option<TransactionId>) -> bool {
        let recorded = self.view_state().and_then(|state| state.commits.get(&source));
        recorded.zip(commit).is_none_or(|(recorded, commit)| *recorded == commit)
    }

    /// Returns whether this handle has a later version of a function than the view was computed with.
    pub fn calls_older_functions(&self) -> bool {
        self.view_state().iter().flat_map(|state| &state.functions).any(|(name, version)| {
            self.table.database.function(name).is_some_and(|latest| latest.version() > *version)
        })
    }

    /// Returns the reason why a refresh of this materialized view is due. Returns `None` if it is not, and for a table.
    pub(crate) fn refresh_due(&self) -> Result<Option<String>> {
        let Some((definition, changed)) = self.changed_sources()? else { return Ok(None) };
        let database = &self.table.database;
        let state = self.view_state();
        // Like a computed column, a view is left to a program that has its functions.
        let lacks_function =
            state.iter().flat_map(|state| &state.functions).any(|(name, version)| {
                database.function(name).is_none_or(|latest| latest.version() < *version)
            });
        let is_early = state.zip(definition.refresh_every).is_some_and(|(state, period)| {
            database.shared.environment.elapsed(state.refreshed_at) < period
        });
        Ok(if lacks_function || is_early {
            None
        } else if !changed.is_empty() {
            Some(format!("changed: {}", counted(changed.len(), "source")))
        } else if self.calls_older_functions() {
            Some("a function has a new version".to_owned())
        } else {
            state.filter(|state| state.reads_clock).map(|_| "time has passed".to_owned())
        })
    }

    /// Returns a materialized view's definition and outdated lineage entries, or `None` for any
    /// other table.
    pub(crate) fn changed_sources(&self) -> Result<Option<(Arc<Definition>, ChangedSources)>> {
        let Some(lineage) = self.lineage() else { return Ok(None) };
        let database = &self.table.database;
        let catalog = database.head()?;
        let defined =
            |id: ObjectId| catalog.definitions().iter().find(|definition| definition.id == id);
        let Some(definition) = defined(self.table.object_id()) else { return Ok(None) };

        let tables = catalog.tables().filter(|(_, id)| lineage.contains_key(&ObjectId::from(*id)));
        let tables =
            tables.map(|(name, _)| database.snapshot(name)).collect::<Result<Vec<Self>>>()?;
        let tags: Vec<ObjectId> = tables
            .iter()
            .flat_map(|table| table.tags().keys().filter_map(|tag| table.tag_id(tag)))
            .collect();
        let mut changed =
            Vec::from_iter((!lineage.contains_key(&SEMANTICS_ID)).then_some((SEMANTICS_ID, None)));
        for (id, version) in lineage {
            match tables.iter().find(|table| table.table.object_id() == *id) {
                Some(source)
                    if source.version() == *version
                        && self.was_computed_from(*id, source.commit_id()) => {}
                None if *id == SEMANTICS_ID || tags.contains(id) || defined(*id).is_some() => {}
                source => changed.push((*id, source.cloned())),
            }
        }
        Ok(Some((definition.clone(), changed)))
    }
}
