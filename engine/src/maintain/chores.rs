//! Finding the chores that are due, and doing each.

use fragmenta_commit::TableLog;
use fragmenta_format::{Folder, Manifest, TableId, counted};
use fragmenta_planner::{is_past_keeping, upkeep_due};

use super::{Chore, Pass, Report};
use crate::vacuum::VACUUM;
use crate::{
    CompactionOptions, Database, Entity, Error, MergeTask, Result, Table, Upkeep, VacuumOptions,
    Version,
};

impl Chore {
    /// A cancellation ends all maintenance, and any other failure only this chore.
    pub(super) fn report(self, outcome: Result<()>) -> Result<Report> {
        match outcome {
            Ok(()) => Ok(Report::Done(self)),
            Err(Error::Cancelled) => Err(Error::Cancelled),
            Err(error) => {
                Ok(Report::Failed { what: format!("{}: {}", self.table, self.work), error })
            }
        }
    }
}

impl Table {
    pub(super) fn chores(&self, pass: Pass) -> Result<Vec<Chore>> {
        let (head, mut due) = (self.snapshot()?, Vec::new());
        if pass == Pass::Vacuum {
            let expired = self.first_expired(head.manifest())?;
            due.extend(expired.map(|version| {
                (Upkeep::Vacuum, format!("version {version} was replaced over 7 days ago"))
            }));
        } else {
            if let Some((_, moved)) =
                head.moved_sources()?.filter(|_| self.database.settings.refresher.is_some())
                && !moved.is_empty()
            {
                due.push((
                    Upkeep::RefreshView,
                    format!("changed: {}", counted(moved.len(), "source")),
                ));
            }
            due.extend(upkeep_due(head.manifest(), &|recipe| self.database.knows(recipe)));
        }
        Ok(due
            .into_iter()
            .map(|(work, reason)| Chore { table: self.name().to_string(), work, reason })
            .collect())
    }

    /// Does each chore once at most, so that live writers cannot keep it from the other tables.
    pub(super) fn tend(&self, pass: Pass, report: &mut dyn FnMut(Report)) -> Result<()> {
        let mut tried = Vec::new();
        loop {
            let chores = self.chores(pass);
            let next =
                chores.map(|chores| chores.into_iter().find(|chore| !tried.contains(&chore.work)));
            let chore = match next {
                Ok(Some(chore)) => chore,
                Ok(None) | Err(Error::NotFound { entity: Entity::Table, .. }) => return Ok(()),
                Err(error) => {
                    report(Report::Failed { what: self.name().to_string(), error });
                    return Ok(());
                }
            };
            tried.push(chore.work.clone());
            match self.carry_out(&chore.work) {
                // It was dropped meanwhile.
                Err(Error::NotFound {
                    entity: Entity::Table | Entity::Column | Entity::Index,
                    ..
                }) => {}
                outcome => report(chore.report(outcome)?),
            }
        }
    }

    fn carry_out(&self, work: &Upkeep) -> Result<()> {
        match work {
            Upkeep::RefreshView => {
                self.database.settings.refresher.iter().try_for_each(|views| views.refresh(self))
            }
            Upkeep::Compact => self.compact(&CompactionOptions::size_tiered()).map(drop),
            Upkeep::RefreshColumn(name) => self.refresh_alone(name),
            Upkeep::RefreshIndex(name) => self.refresh_index(name).map(drop),
            Upkeep::MergeSegments(name) => {
                while self.merge(|origin, head| MergeTask::due(origin, head, name))? {}
                Ok(())
            }
            Upkeep::Vacuum => self.vacuum(&VacuumOptions::default()).map(drop),
            other => Err(Error::unsupported(other)),
        }
    }

    /// The oldest version that a vacuum would remove. One that a vacuum replaced does not count, or
    /// each vacuum would make the next one due.
    fn first_expired(&self, head: &Manifest) -> Result<Option<Version>> {
        let mut oldest = head.floors().version.max(Version::new(1));
        while oldest < head.version() {
            match self.state.log.edits(oldest, oldest.next())?.as_deref() {
                Some([next])
                    if !is_past_keeping(
                        next.stamp.timestamp,
                        self.database.shared.environment.now(),
                    ) =>
                {
                    break;
                }
                Some([next]) if next.operation != VACUUM => return Ok(Some(oldest)),
                _ => oldest = oldest.next(),
            }
        }
        Ok(None)
    }
}

impl Database {
    pub(super) fn expired_tables(&self) -> Result<Vec<(TableId, Chore)>> {
        let (catalog, now) = (self.shared.catalog.head()?, self.shared.environment.now());
        let expired = catalog.dropped().iter().filter(|(_, time)| is_past_keeping(**time, now));
        let chore = |id: TableId| Chore {
            table: Folder::table(self.shared.store.clone(), id).prefix().to_owned(),
            work: Upkeep::RemoveFiles,
            reason: "it was dropped over 7 days ago".to_owned(),
        };
        Ok(expired.map(|(id, _)| (*id, chore(*id))).collect())
    }

    /// Only its log knows its external paths, so those go first. A log that cannot be read is one that
    /// an earlier attempt had come to.
    pub(super) fn remove_files(&self, id: TableId) -> Result<()> {
        self.monitor().check()?;
        let folder = Folder::table(self.shared.store.clone(), id);
        let head = match TableLog::new(folder.clone(), self.shared.environment.clone()).head() {
            Err(Error::Corrupt { .. }) => Default::default(),
            head => head?,
        };
        for place in folder.everywhere(head.locations())? {
            place.store().delete_folder(place.prefix())?;
        }
        self.shared.catalog.forget_table(id)
    }
}
