//! What the bytes of a database are for.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use fragmenta_format::{FileKind, FileRef, Manifest};

use crate::reserve::RESERVE;
use crate::vacuum::{StoredFile, is_draft};
use crate::{Database, Error, Result, Table, TableName, Version};

/// What some files are kept for.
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
    /// Files that only earlier versions need, of which this tag is the first to keep them.
    Tag(String),
    /// A log, with its checkpoints.
    Log,
    /// A dropped table, with the name that it had if that is known.
    DroppedTable(Option<TableName>),
    /// The files of writes that are unfinished, or were killed.
    Leftovers,
    /// The file that a vacuum deletes to commit on a full disk.
    Reserve,
    /// Files that Fragmenta did not write, and never deletes.
    Foreign,
}

/// Leaves out the name of the index, tag or dropped table.
impl fmt::Display for Purpose {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::LiveData => "live data",
            Self::Index(_) => "index",
            Self::ViewState => "view state",
            Self::OldVersions => "old versions",
            Self::Tag(_) => "tag",
            Self::Log => "log",
            Self::DroppedTable(_) => "dropped table",
            Self::Leftovers => "leftovers",
            Self::Reserve => "reserve for a full disk",
            Self::Foreign => "files of other programs",
        })
    }
}

/// The files of one table, or of the database itself, that have one purpose.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The table or materialized view, if they have one.
    pub table: Option<TableName>,
    /// What they are kept for.
    pub purpose: Purpose,
    /// The size of those in the database's folder.
    pub bytes: u64,
    /// The size of those in external paths.
    pub external_bytes: u64,
}

#[derive(Default)]
struct Totals(BTreeMap<Purpose, (u64, u64)>);

impl Totals {
    fn add(&mut self, purpose: Purpose, size: u64, is_external: bool) {
        let (inside, outside) = self.0.entry(purpose).or_default();
        *if is_external { outside } else { inside } += size;
    }

    fn of(self, table: Option<&TableName>) -> impl Iterator<Item = Usage> {
        self.0.into_iter().map(move |(purpose, (bytes, external_bytes))| Usage {
            table: table.cloned(),
            purpose,
            bytes,
            external_bytes,
        })
    }
}

impl Database {
    /// Fails if nothing was ever committed at its location. Every other call takes such a location for an empty database.
    pub fn check_exists(&self) -> Result<()> {
        if self.shared.catalog.head()?.stamp().version == Version::default() {
            return Err(Error::invalid("there is no Fragmenta database at this location"));
        }
        Ok(())
    }

    /// Accounts for every file in the database's folder, and for the database's files in external paths.
    /// It lists them all.
    pub fn usage(&self) -> Result<Vec<Usage>> {
        let (mut usage, mut totals, mut counted) = (Vec::new(), Totals::default(), Vec::new());
        for name in self.table_names()? {
            match self.table(name).and_then(|table| table.usage_in(&mut counted)) {
                Err(Error::NotFound { .. }) => {}
                own => usage.extend(own?),
            }
        }
        for orphan in self.orphans()? {
            let purpose = Purpose::DroppedTable(orphan.name.as_ref().map(TableName::owner));
            for file in self.files_of(&orphan)? {
                totals.add(purpose.clone(), file.listed.size, file.is_external());
            }
            counted.push(orphan.folder.path(""));
        }
        counted.sort();
        for file in self.store().inventory("")? {
            let before = counted.partition_point(|prefix| *prefix <= file.path);
            let purpose = match file.path.split('/').next() {
                _ if counted[..before]
                    .last()
                    .is_some_and(|prefix| file.path.starts_with(prefix)) =>
                {
                    continue;
                }
                Some(RESERVE) => Purpose::Reserve,
                Some("catalog") if is_draft(&file.path) => Purpose::Leftovers,
                Some("catalog") => Purpose::Log,
                _ => Purpose::Foreign,
            };
            totals.add(purpose, file.size, false);
        }
        usage.extend(totals.of(None));
        Ok(usage)
    }
}

impl Table {
    /// Accounts for its files, and for those of its state if it is a materialized view.
    pub fn usage(&self) -> Result<Vec<Usage>> {
        self.usage_in(&mut Vec::new())
    }

    /// Adds the folders that it accounts for to `folders`.
    fn usage_in(&self, folders: &mut Vec<String>) -> Result<Vec<Usage>> {
        let (mut totals, tables) =
            (Totals::default(), [vec![self.clone()], self.companions()?].concat());
        for table in &tables {
            for (purpose, file) in table.retrying(Self::purposes)? {
                let is_state = table.id() != self.id()
                    && matches!(purpose, Purpose::LiveData | Purpose::Index(_));
                let purpose = if is_state { Purpose::ViewState } else { purpose };
                totals.add(purpose, file.listed.size, file.is_external());
            }
        }
        folders.extend(tables.iter().map(|table| table.folder().path("")));
        Ok(totals.of(Some(self.name())).collect())
    }

    fn purposes(&self) -> Result<Vec<(Purpose, StoredFile)>> {
        // The listing comes before the version that explains it.
        let files = self.stored_files(&*self.head()?)?;
        let (head, log) = (self.head()?, &self.state.log);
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
        for index in head.indexes() {
            mark(
                &mut index.segments.iter().map(|segment| &segment.file),
                Purpose::Index(index.definition.name.clone()),
            );
        }
        let purpose = |file: &StoredFile| match known.get(&file.name) {
            Some(purpose) => purpose.clone(),
            None if file.read().is_some() || is_draft(&file.name) => Purpose::Leftovers,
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
