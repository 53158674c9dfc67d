//! Repairs a table's own log and its checkpoints.

use std::sync::Arc;

use fragmenta_format::{
    Catalog, CatalogChange, Error, Floors, Manifest, Result, Stamp, TransactionId, Version,
    catch_damage,
};

use super::TableLog;
use crate::files::CHECKPOINTS;
use crate::{Action, LogDamage, Transaction};

/// The result of replaying a damaged log, skipping to the next checkpoint after each gap.
#[derive(Default)]
struct Survey {
    /// The last version that can be read.
    reached: Option<Arc<Manifest>>,
    /// The checkpoint after the last gap.
    resumed: Option<Version>,
    /// The manifests whose checkpoints may be damaged and can be written again.
    rewritten: Vec<Arc<Manifest>>,
}

impl TableLog {
    /// Finds the damage to the table's log, and repairs it if `approves` returns true.
    ///
    /// A damaged checkpoint is written again. If an undamaged checkpoint follows a gap, only the
    /// history up to that checkpoint is lost. After any other gap, the last version before the gap
    /// becomes the head, under a new version number. If no version can be read, nothing is
    /// repaired.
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

        let first = head.floors().version.max(Version::new(1));
        let is_rewound = head.version() < last;
        // The log may have been trimmed by a vacuum whose own commit is lost.
        let floor = self.floor()?;
        resumed = resumed.or((first < floor).then(|| floor.previous()));
        if is_rewound {
            let kept = head.version();
            let lost = head.version().next().up_to(last);
            damage.losses.push(format!("the changes in {lost}, and the history before them; the table goes back to what it held at version {kept}"));
        } else if let Some(until) = resumed.filter(|until| first <= *until) {
            damage.losses.push(format!("time travel to {}; no rows are lost", first.up_to(until)));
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
        // If the last version is known only from a checkpoint, it must be recorded in the
        // database's log too.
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
        let first = self.floor()?;
        let mut checkpoints = CHECKPOINTS.list(self.folder())?;
        checkpoints.retain(|version| (first..=last).contains(version));
        let start = catch_damage(self.history.at(catalog, first.previous()))?.ok();
        let rewritten = Vec::from_iter(start.clone().filter(|_| first > Version::new(1)));
        let mut is_whole = start.is_some();
        let mut survey = Survey { reached: start, resumed: None, rewritten };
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

    /// Replays up to `stop`, or up to the first unreadable edit, which it finds by bisection.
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

    /// Commits the contents of `old` as the table's latest version, numbered `version`.
    fn rewind(&self, catalog: &Catalog, old: &Manifest, version: Version) -> Result<Version> {
        let environment = &self.database.environment;
        let id = self.history.id;
        let transaction = TransactionId::new(environment.random());
        let stamp = Stamp { version, ..old.stamp().next(transaction, environment.now()) };
        let seen = catalog.latest(id);
        self.history.ensure_checkpoint(&old.restamped(stamp))?;
        self.database.commit_derived(move |catalog| match catalog.latest(id) == seen {
            true => Ok(vec![CatalogChange::SetVersion(id, stamp)]),
            false => Err(Error::conflict("a writer committed during the repair; run it again")),
        })?;
        Ok(version)
    }
}
