//! Verifying a database and its tables against their stored files.

use fragmenta_format::{BlockFile, FileRef, TableId, catch_damage};
use fragmenta_indexes::Budget;
use fragmenta_store::overlapped_transfers;

use crate::{Database, Error, Operand, Result, Snapshot, Table};

/// Maximum number of attempts. A verification restarts when a vacuum removes the version that it is
/// reading.
const ATTEMPTS: usize = 100;

impl Database {
    /// Checks the database's log and checkpoints, and returns an error for each problem, which
    /// names the damaged file. Fails if no database exists here. Use [`Table::verify`] to check
    /// each table.
    pub fn verify_log(&self) -> Result<Vec<Error>> {
        self.check_no_transaction("verify")?;
        let database = self.reopened();
        let damage = self.monitor().watch(|| database.shared.catalog.verify())?;
        if damage.is_empty() { database.check_exists().map(|()| damage) } else { Ok(damage) }
    }
}

impl Table {
    /// Checks the table, bypassing all caches, and returns an error for each problem, which names
    /// the damaged file.
    ///
    /// It replays the log, checks the invariants, reads every block of every file that a retained
    /// version needs, decodes the latest version, and compares that version's indexes with a scan.
    /// An index on a formula is compared only if the database has a compiler.
    pub fn verify(&self) -> Result<Vec<Error>> {
        self.database.check_no_transaction("verify")?;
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
        Ok(())
    }
}

impl Snapshot {
    /// Returns the damaged files of this version and of retained earlier versions,
    /// except those that a repair has already abandoned.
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

    /// Compares each segment with a scan, and returns an error for each mismatch.
    fn wrong_segments(&self) -> Result<Vec<Error>> {
        let settings = &self.table.database.settings;
        let mut damage = Vec::new();
        let schema = self.manifest().schema();
        let allowance = settings.memory.allowance();
        for index in self.reader.indexes() {
            if settings.compiler.is_some() || !index.keys.iter().any(Operand::is_computed) {
                let budget = Budget::new(allowance.bytes());
                let keys = self.table.key_reader(schema, &index.index.definition, budget)?;
                for segment in &index.segments {
                    let checked = self.reader.verify_segment(index, &keys, segment);
                    damage.extend(catch_damage(checked)?.err());
                }
            }
        }
        Ok(damage)
    }

    /// Returns an error if this is a materialized view that was computed from a version which its
    /// source no longer has. In format 1, that is the only evidence that a log has lost its newest
    /// entry.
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
