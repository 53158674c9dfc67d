//! Checking a database and its tables from their files.

use fragmenta_format::{BlockFile, FileRef, TableId, catch_damage};
use fragmenta_indexes::Budget;
use fragmenta_scan::KeyReader;
use fragmenta_store::overlapped_transfers;

use crate::{Database, Error, Operand, Result, Snapshot, Table};

/// How often a check starts over because a vacuum removed the version that it was reading.
const ATTEMPTS: usize = 100;

impl Database {
    /// Reads the database's log and its checkpoints, and gives all the damage that it finds, each naming its file.
    /// It fails if there is no database here. [`Table::verify`] checks each table.
    pub fn verify_log(&self) -> Result<Vec<Error>> {
        let database = self.reopened();
        let damage = self.monitor().watch(|| database.shared.catalog.verify())?;
        if damage.is_empty() { database.check_exists().map(|()| damage) } else { Ok(damage) }
    }
}

impl Table {
    /// Gives all the damage that it finds, each naming its file. It trusts no cache.
    ///
    /// It replays the log, checks the invariants, reads every block of every file that a kept version
    /// needs, decodes the latest version, and compares each of that one's indexes with a scan.
    /// An index on a formula is compared only if the database has a compiler.
    pub fn verify(&self) -> Result<Vec<Error>> {
        let mut damage = Vec::new();
        for attempt in 1.. {
            damage.clear();
            match self.monitor().watch(|| self.reopened()?.collect_damage(&mut damage)) {
                Err(Error::Conflict { .. }) if attempt < ATTEMPTS => {}
                checked => {
                    damage.extend(catch_damage(checked)?.err());
                    break;
                }
            }
        }
        damage.dedup_by_key(|found| found.to_string());
        Ok(damage)
    }

    fn reopened(&self) -> Result<Self> {
        let table = self.database.reopened().table(self.name())?;
        if table.id() == self.id() { Ok(table) } else { self.check_exists().map(|()| table) }
    }

    fn collect_damage(&self, damage: &mut Vec<Error>) -> Result<()> {
        damage.extend(self.state.log.verify()?);
        let head = self.snapshot()?;
        damage.extend(head.damaged_files()?.into_iter().map(|(_, error)| error));
        damage.extend(head.source_ahead()?);
        for state_table in if head.lineage().is_some() { self.state_tables()? } else { Vec::new() }
        {
            match state_table.collect_damage(damage) {
                // A refresh has replaced it.
                Err(Error::NotFound { .. }) => {}
                checked => checked?,
            }
        }
        Ok(())
    }
}

impl Snapshot {
    /// The damaged layers and segments of this version and of those kept before it, but for those that a repair has dealt with.
    pub(crate) fn damaged_files(&self) -> Result<Vec<(FileRef, Error)>> {
        let table = &self.table;
        let head = self.manifest();
        let owner = self.table.database.owner()?;
        let needed = table.state.log.files_of(head, true)?.into_values();
        let is_current = |file: &FileRef| head.files().any(|candidate| candidate.name == file.name);
        let files = needed
            .filter(|file| file.is_owned_by(owner) && (!head.has_lost(file) || is_current(file)));
        let files = Vec::from_iter(files);
        let progress = table.monitor().start("verifying", Some(self.row_count()));
        let read = |file: &FileRef| {
            catch_damage(BlockFile::read_whole(table.folder(), file, |_| progress.advance(0)))
        };
        let found = overlapped_transfers(table.folder().store(), &files, |file| file.size, read)?;
        let mut damage = Vec::from_iter(found.into_iter().filter_map(Result::err));
        if damage.is_empty() {
            let decoded =
                self.stored_rows(None)?.try_for_each(|batch| progress.advance(batch?.num_rows()));
            damage.extend(catch_damage(decoded)?.err());
        }
        if damage.is_empty() {
            damage = self.wrong_segments()?;
        }
        let with_file = |error: Error| {
            let is_named = |candidate: &&FileRef| matches!(&error, Error::Corrupt { file, .. } if *file == table.folder().describe(candidate));
            match files.iter().find(is_named) {
                Some(file) => Ok((file.clone(), error)),
                None => Err(error),
            }
        };
        damage.into_iter().map(with_file).collect()
    }

    /// Compares each segment with a scan.
    fn wrong_segments(&self) -> Result<Vec<Error>> {
        let settings = &self.table.database.settings;
        let mut damage = Vec::new();
        let compiler = settings.compiler.as_deref();
        let schema = self.manifest().schema();
        let allowance = settings.memory.allowance();
        for index in self.reader.indexes() {
            if compiler.is_some() || !index.keys.iter().any(Operand::is_computed) {
                let definition = &index.index.definition;
                let keys = KeyReader::new(
                    self.reader.files(),
                    schema,
                    definition,
                    compiler,
                    Budget::new(allowance.bytes()),
                )?;
                for segment in &index.segments {
                    let checked = self.reader.verify_segment(index, &keys, segment);
                    damage.extend(catch_damage(checked)?.err());
                }
            }
        }
        Ok(damage)
    }

    /// The damage, if this is a materialized view whose rows follow from a version that its source lacks.
    /// A log of format 1 shows the loss of its newest entry in no other way.
    pub(crate) fn source_ahead(&self) -> Result<Option<Error>> {
        let Some(lineage) = self.lineage() else { return Ok(None) };
        let database = &self.table.database;
        let catalog = self.table.database.head()?;
        for (id, version) in lineage {
            let Some(name) = catalog.name_of(TableId::new(id.get())) else { continue };
            let source = database.table_in(&catalog, name)?;
            if source.snapshot_in(&catalog).is_ok_and(|source| source.version() < *version) {
                let detail = format!(
                    "version {version} is missing, which '{}' was computed from",
                    self.table.name()
                );
                return Ok(Some(Error::corrupt(&source.folder().path("log"), detail)));
            }
        }
        Ok(None)
    }
}
