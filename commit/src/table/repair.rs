//! Mending a table's own log and its checkpoints.

use std::sync::Arc;

use fragmenta_format::{
    Catalog, CatalogChange, Error, Floors, Manifest, Result, Stamp, TransactionId, Version,
    catch_damage,
};

use super::TableLog;
use crate::files::CHECKPOINTS;
use crate::{Action, LogDamage, Transaction};

/// What replaying a damaged log, and skipping to a checkpoint after each gap, has found.
#[derive(Default)]
struct Survey {
    /// The last version that can be read.
    reached: Option<Arc<Manifest>>,
    /// The checkpoint after the last gap.
    resumed: Option<Version>,
    /// The versions whose checkpoints are damaged, and can be written again.
    rewritten: Vec<Arc<Manifest>>,
}

impl TableLog {
    /// Finds the damage to the log, and mends it if `approves` agrees.
    ///
    /// A damaged checkpoint is written again. A gap before a sound checkpoint costs the history up to that checkpoint.
    /// After any other gap, the table goes on from the last version before it, under a new number. If there is no
    /// such version, nothing is mended.
    pub fn repair(&self, approves: impl FnOnce(&LogDamage) -> bool) -> Result<LogDamage> {
        let mut damage = LogDamage { errors: self.verify()?, ..LogDamage::default() };
        if damage.errors.is_empty() {
            return Ok(damage);
        }
        let catalog = self.database.head()?;
        let last = self.history.last_version(&catalog)?;
        let Survey { reached, mut resumed, rewritten } = self.survey(&catalog, last)?;
        let Some(head) = reached.filter(|head| head.version() > Version::default()) else {
            damage.losses.push("every version, so the table can only be dropped".to_owned());
            return Ok(damage);
        };

        let (first, is_rewound) =
            (head.floors().version.max(Version::new(1)), head.version() < last);
        // The log may have been trimmed by a vacuum whose own commit is lost.
        let floor = self.floor()?;
        resumed = resumed.or((first < floor).then(|| floor.previous()));
        if is_rewound {
            let (kept, lost) = (head.version(), head.version().next().up_to(last));
            damage.losses.push(format!("the changes in {lost}, and the history before them; the table goes back to what it held at version {kept}"));
        } else if let Some(until) = resumed.filter(|until| first <= *until) {
            damage
                .losses
                .push(format!("time travel to {}; the table's rows are whole", first.up_to(until)));
        }
        let mut actions = Vec::new();
        for (tag, version) in head.tags() {
            if catch_damage(self.history.at(&catalog, *version))?.is_err() {
                damage.losses.push(format!("the tag '{tag}', of version {version}"));
                actions.push(Action::SetTag(tag.clone(), None));
            }
        }
        if !approves(&damage) {
            return Ok(damage);
        }

        rewritten.iter().try_for_each(|manifest| self.history.ensure_checkpoint(manifest))?;
        // If only a checkpoint tells of the last version, the database's log must learn of it too.
        if is_rewound || catch_damage(self.history.latest(&catalog))?.is_err() {
            resumed = Some(self.rewind(&catalog, &head, last.next())?);
        }
        actions.extend(resumed.map(|until| {
            Action::RaiseFloors(Floors { version: until.next(), ..Floors::default() })
        }));
        let id = TransactionId::new(self.database.environment.random());
        let head =
            self.commit(&Transaction::new(id, self.head()?.version(), "repair", actions))?.manifest;
        if let Some(until) = resumed {
            self.folder()
                .store()
                .delete_all(&self.trim(&head, head.version().get() - until.get())?)?;
        }
        Ok(LogDamage { is_mended: true, ..damage })
    }

    fn survey(&self, catalog: &Catalog, last: Version) -> Result<Survey> {
        let (first, mut checkpoints) = (self.floor()?, CHECKPOINTS.list(self.folder())?);
        checkpoints.retain(|version| (first..=last).contains(version));
        let start = catch_damage(self.history.at(catalog, first.previous()))?.ok();
        let rewritten = Vec::from_iter(start.clone().filter(|_| first > Version::new(1)));
        let (mut is_whole, mut survey) =
            (start.is_some(), Survey { reached: start, resumed: None, rewritten });
        for stop in checkpoints.iter().chain([&last]) {
            if let Some(from) = survey.reached.clone().filter(|_| is_whole) {
                let reached = self.replay_towards(catalog, from, *stop)?;
                (is_whole, survey.reached) = (reached.version() == *stop, Some(reached));
            }
            if !checkpoints.contains(stop) {
                continue;
            }
            match (catch_damage(self.history.read_checkpoint(*stop))?, &survey.reached) {
                (stored, Some(replayed)) if is_whole => {
                    survey
                        .rewritten
                        .extend((stored.ok().as_ref() != Some(replayed)).then(|| replayed.clone()));
                }
                (Ok(stored), _) => {
                    (is_whole, survey.resumed, survey.reached) =
                        (true, Some(*stop), Some(Arc::new(stored)))
                }
                (Err(_), _) => {}
            }
        }
        Ok(survey)
    }

    /// Replays up to `stop`, or up to the first edit that cannot be read. It halves its steps to find that one.
    fn replay_towards(
        &self,
        catalog: &Catalog,
        mut manifest: Arc<Manifest>,
        stop: Version,
    ) -> Result<Arc<Manifest>> {
        let mut step = stop.get() - manifest.version().get();
        while step > 0 && manifest.version() < stop {
            let until = Version::new(manifest.version().get() + step).min(stop);
            let edits = catch_damage(self.history.edits(catalog, manifest.version(), until))?;
            match edits
                .ok()
                .flatten()
                .and_then(|edits| self.history.replay(manifest.clone(), &edits).ok())
            {
                Some(later) => manifest = later,
                None => step /= 2,
            }
        }
        Ok(manifest)
    }

    /// Makes the contents of `old` the latest, as `version`.
    fn rewind(&self, catalog: &Catalog, old: &Manifest, version: Version) -> Result<Version> {
        let (environment, id) = (&self.database.environment, self.history.id);
        let transaction = TransactionId::new(environment.random());
        let stamp =
            Stamp { version, transaction, timestamp: environment.now().max(old.stamp().timestamp) };
        let seen = catalog.latest(id);
        self.history.ensure_checkpoint(&old.restamped(stamp))?;
        self.database.commit_steps(move |catalog| match catalog.latest(id) == seen {
            true => Ok(vec![CatalogChange::SetVersion(id, stamp)]),
            false => Err(Error::conflict("a writer committed during the repair; run it again")),
        })?;
        Ok(version)
    }
}
