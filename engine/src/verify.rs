//! Checking a table from its files.

use std::sync::Arc;

use fragmenta_commit::{DatabaseLog, TableLog};
use fragmenta_format::BlockFile;
use fragmenta_scan::{Cache, Files, KeyReader, Reader};

use crate::{Error, Operand, Result, Snapshot, Table};

const CACHE_BYTES: u64 = 256 << 20;

impl Table {
    /// Gives all the damage that it finds, each naming its file. It trusts no cache.
    ///
    /// It replays the log, checks the invariants, reads every block of every file that a kept version
    /// needs, decodes the latest version, and compares each of that one's indexes with a scan.
    /// An index on a formula is compared only if the database has a compiler.
    pub fn verify(&self) -> Result<Vec<Error>> {
        let mut damage = Vec::new();
        match self.look_for(&mut damage) {
            Err(found @ Error::Corrupt { .. }) => damage.push(found),
            looked => looked?,
        }
        if damage.is_empty() && self.head()?.lineage().is_some() {
            for companion in self.companions()? {
                damage.extend(companion.verify()?);
            }
        }
        damage.dedup_by_key(|found| found.to_string());
        Ok(damage)
    }

    fn look_for(&self, damage: &mut Vec<Error>) -> Result<()> {
        let shared = &self.database.shared;
        let log = TableLog::new(
            &DatabaseLog::new(shared.store.clone(), shared.environment.clone()),
            self.id(),
        );
        self.head()?;
        damage.extend(log.verify()?);
        let head = log.head()?;
        let progress = self.monitor().start("verifying", Some(head.fragments().live().len()));
        let (needed, owner) = (log.retention(&head, head.floors())?.needed, self.database.owner()?);
        let head = self.database.trusted(head);
        for file in needed.values().filter(|file| file.is_owned_by(owner)) {
            progress.advance(0)?;
            damage.extend(
                BlockFile::open(self.folder(), file)
                    .and_then(|blocks| blocks.verify(self.folder()))
                    .err(),
            );
        }
        if damage.is_empty() {
            let files =
                Files::new(self.id(), self.folder().clone(), Arc::new(Cache::new(CACHE_BYTES)));
            let snapshot = Snapshot {
                table: self.clone(),
                reader: Arc::new(Reader::new(files, head)),
                is_current: true,
            };
            snapshot
                .stored_rows(None)?
                .try_for_each(|batch| progress.advance(batch?.num_rows()))?;
            let settings = &self.database.settings;
            let compiler = settings.compiler.as_deref();
            for index in snapshot.reader.indexes() {
                if compiler.is_some() || !index.keys.iter().any(Operand::is_computed) {
                    let (files, schema) = (snapshot.reader.files(), snapshot.manifest().schema());
                    let keys = KeyReader::new(
                        files,
                        schema,
                        &index.index.definition,
                        compiler,
                        settings.budget(1),
                    )?;
                    damage.extend(index.segments.iter().filter_map(|segment| {
                        snapshot.reader.verify_segment(index, &keys, segment).err()
                    }));
                }
            }
        }
        Ok(())
    }
}
