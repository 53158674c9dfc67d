//! Reporting storage usage by table and purpose.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use fragmenta_format::{FileKind, FileRef, Manifest};

use crate::commit::RESERVE;
use crate::vacuum::{Orphan, StoredFile, is_draft};
use crate::{Database, Error, ObjectId, Result, Table, TableName};

/// Why a file is kept.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Purpose {
    /// The layers of the latest version.
    LiveData,
    /// The segments of the index with this name.
    Index(String),
    /// The latest state of a materialized view.
    ViewState,
    /// Files that only earlier versions need.
    OldVersions,
    /// Files that only earlier versions need and that a tag keeps. If several tags keep a file, it
    /// counts for the first by name.
    Tag(String),
    /// A log, with its checkpoints.
    Log,
    /// A dropped table or materialized view, with its last name, if known, and its id.
    DroppedTable(Option<TableName>, ObjectId),
    /// The files of writes that are still running or were interrupted.
    Leftovers,
    /// The file that a vacuum deletes to commit on a full disk.
    Reserve,
    /// Files that Fragmenta did not write, and never deletes.
    Foreign,
}

/// Prints the purpose without the name of the index, tag or dropped table.
impl fmt::Display for Purpose {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::LiveData => "live data",
            Self::Index(_) => "index",
            Self::ViewState => "view state",
            Self::OldVersions => "old versions",
            Self::Tag(_) => "tag",
            Self::Log => "log",
            Self::DroppedTable(..) => "dropped table",
            Self::Leftovers => "leftovers",
            Self::Reserve => "reserve for a full disk",
            Self::Foreign => "files of other programs",
        })
    }
}

/// The total size of the files that one table, or the database itself, keeps for one purpose.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The table or materialized view that owns the files, if any.
    pub table: Option<TableName>,
    /// Why the files are kept.
    pub purpose: Purpose,
    /// The size of the files in the database's folder.
    pub bytes: u64,
    /// The size of the files in external paths.
    pub external_bytes: u64,
}

/// Running totals of internal and external bytes, and the table folders that have been counted.
#[derive(Default)]
struct Totals {
    bytes: BTreeMap<(Option<TableName>, Purpose), (u64, u64)>,
    folders: BTreeSet<String>,
}

impl Totals {
    fn add(&mut self, table: Option<&TableName>, purpose: Purpose, size: u64, is_external: bool) {
        let (inside, outside) = self.bytes.entry((table.cloned(), purpose)).or_default();
        *if is_external { outside } else { inside } += size;
    }

    fn add_table(&mut self, table: &Table) -> Result<()> {
        for part in [vec![table.clone()], table.state_tables(&*table.database.head()?)?].concat() {
            for (purpose, file) in part.retrying(Table::purposes)? {
                let is_state = part.id() != table.id()
                    && matches!(purpose, Purpose::LiveData | Purpose::Index(_));
                let purpose = if is_state { Purpose::ViewState } else { purpose };
                self.add(Some(table.name()), purpose, file.listed.size, file.is_external());
            }
            self.folders.insert(part.folder().prefix().to_owned());
        }
        Ok(())
    }

    fn add_orphan(
        &mut self,
        database: &Database,
        orphan: &Orphan,
        view: Option<&TableName>,
    ) -> Result<()> {
        let purpose = match view {
            Some(_) => Purpose::OldVersions,
            None if orphan.was_dropped => {
                Purpose::DroppedTable(orphan.name.as_ref().map(TableName::owner), orphan.id.into())
            }
            None => Purpose::Leftovers,
        };
        for file in database.files_of(orphan)? {
            self.add(view, purpose.clone(), file.listed.size, file.is_external());
        }
        self.folders.insert(orphan.folder.prefix().to_owned());
        Ok(())
    }

    /// Returns the totals, with those of tables before those of the database itself.
    fn finish(self) -> Vec<Usage> {
        let usage = |((table, purpose), (bytes, external_bytes))| Usage {
            table,
            purpose,
            bytes,
            external_bytes,
        };
        let mut all: Vec<Usage> = self.bytes.into_iter().map(usage).collect();
        all.sort_by_key(|usage| usage.table.is_none());
        all
    }
}

impl Database {
    /// Returns the storage usage of the database's folder and of its files in external paths. This
    /// lists every file.
    pub fn usage(&self) -> Result<Vec<Usage>> {
        self.check_no_transaction("a report of storage usage")?;
        let mut totals = Totals::default();
        let mut views = BTreeSet::new();
        for name in self.table_names()? {
            let added = self.table(&name).and_then(|table| {
                views.extend(table.head()?.lineage().map(|_| name));
                totals.add_table(&table)
            });
            match added {
                // The table was dropped concurrently.
                Err(Error::NotFound { .. }) => {}
                added => added?,
            }
        }
        for orphan in self.orphans()? {
            totals.add_orphan(self, &orphan, orphan.view().and_then(|view| views.get(&view)))?;
        }
        for file in self.store().inventory("")? {
            let folder = file.path.match_indices('/').nth(1).map(|(end, _)| &file.path[..end]);
            let purpose = match file.path.split('/').next() {
                _ if folder.is_some_and(|folder| totals.folders.contains(folder)) => continue,
                Some(RESERVE) => Purpose::Reserve,
                Some("catalog") if is_draft(&file.path) => Purpose::Leftovers,
                Some("catalog") => Purpose::Log,
                _ => Purpose::Foreign,
            };
            totals.add(None, purpose, file.size, false);
        }
        Ok(totals.finish())
    }
}

impl Table {
    /// Returns the table's storage usage. For a materialized view, this includes its state.
    pub fn usage(&self) -> Result<Vec<Usage>> {
        self.database.check_no_transaction("a report of storage usage")?;
        let mut totals = Totals::default();
        totals.add_table(self)?;
        if self.head()?.lineage().is_some() {
            for orphan in self.database.orphans()? {
                if orphan.view().as_ref() == Some(self.name()) {
                    totals.add_orphan(&self.database, &orphan, Some(self.name()))?;
                }
            }
        }
        Ok(totals.finish())
    }

    fn purposes(&self) -> Result<Vec<(Purpose, StoredFile)>> {
        // List the files before reading the head, so that the head knows every listed file that was
        // committed.
        let files = self.database.stored_files(self.folder(), &*self.head()?)?;
        let head = self.head()?;
        let log = &self.state.log;
        let retention = log.retention(&head, head.floors())?;
        let old = retention.needed.into_keys().chain(retention.committed);
        let mut known: HashMap<String, Purpose> =
            old.map(|name| (name, Purpose::OldVersions)).collect();
        let mut mark = |files: &mut dyn Iterator<Item = &FileRef>, purpose: Purpose| {
            known.extend(files.map(|file| (file.name.clone(), purpose.clone())));
        };
        for (tag, version) in head.tags().iter().rev() {
            mark(&mut Manifest::files(&*log.at(*version)?), Purpose::Tag(tag.clone()));
        }
        mark(&mut head.files(), Purpose::LiveData);
        mark(&mut head.view_state().into_iter().flat_map(|state| &state.files), Purpose::ViewState);
        for index in head.indexes() {
            mark(
                &mut index.segments.iter().map(|segment| &segment.file),
                Purpose::Index(index.definition.name.clone()),
            );
        }
        let purpose = |file: &StoredFile| match known.get(&file.name) {
            Some(purpose) => purpose.clone(),
            None if file.read_version().is_some() || is_draft(&file.name) => Purpose::Leftovers,
            None => match file.name.split_once('/') {
                Some((folder, _)) if FileKind::ALL.iter().all(|kind| kind.folder() != folder) => {
                    Purpose::Log
                }
                _ => Purpose::Foreign,
            },
        };
        Ok(files.into_iter().map(|file| (purpose(&file), file)).collect())
    }
}
