//! Finds the head of the database's log, by replaying entries on a cached catalog or a checkpoint.

use std::sync::Arc;

use fragmenta_format::{Catalog, CatalogEdit, FormatError, Result, Version, catch_damage};
use fragmenta_store::both;

use super::listing::Listing;
use super::{DatabaseLog, locked};
use crate::files::{
    CHECKPOINTS, ENTRIES, MARKERS, floor, missing, read_if_present, read_referenced,
};

/// The maximum number of entries to request at once, so that a stray file with a huge position
/// cannot cause endless requests.
const READ_AT_ONCE: usize = 256;

impl DatabaseLog {
    /// Returns the latest catalog. It includes every commit that any process acknowledged before
    /// this call.
    pub fn head(&self) -> Result<Arc<Catalog>> {
        if let Some(overlay) = &self.overlay {
            return overlay.check_open().map(|()| self.last_seen().unwrap_or_default());
        }
        let known = self.last_seen();
        let followed = match known.as_ref().filter(|known| known.position() > Version::default()) {
            Some(known) => self.follow(known)?,
            None => None,
        };
        let (head, listing) = followed.map_or_else(|| self.load(), Ok)?;

        let mut seen = locked(&self.seen);
        seen.leases = listing.leases;
        // Another thread may have cached a newer head during this call. Otherwise this head
        // replaces the cached one even if it is older, because the database may have been restored
        // from a copy.
        let is_unchanged =
            seen.catalog.as_ref().map(Arc::as_ptr) == known.as_ref().map(Arc::as_ptr);
        match &seen.catalog {
            Some(newer) if !is_unchanged && newer.position() >= head.position() => {
                Ok(newer.clone())
            }
            _ => {
                seen.has_other_writers =
                    known.is_some_and(|known| known.position() != head.position());
                Ok(seen.catalog.insert(head).clone())
            }
        }
    }

    /// Replays the entries after `known`. Returns `None` if they were trimmed, or do not continue
    /// from `known`.
    fn follow(&self, known: &Arc<Catalog>) -> Result<Option<(Arc<Catalog>, Listing)>> {
        let listing = Listing::from(&self.folder, known.position())?;
        if !listing.has(known.stamp()) {
            return Ok(None);
        }
        // Nothing is new. The floor need not be read, because the last entry is never deleted and
        // an object store lists a page atomically.
        if listing.last() == known.position() && self.store.is_remote() {
            return Ok(Some((known.clone(), listing)));
        }
        let Ok(mut head) = catch_damage(self.replay(known.clone(), listing.last()))? else {
            return Ok(None);
        };
        // Below the floor, a missing entry may have been trimmed, and a present one may be a
        // stalled writer's.
        let floor = floor(&self.folder)?;
        if !Arc::ptr_eq(&head, known) {
            Arc::make_mut(&mut head).mark_copied(floor.previous());
        }
        Ok((floor <= known.position().next()).then_some((head, listing)))
    }

    /// Loads the head from a checkpoint, and starts over if the floor rises during the load.
    fn load(&self) -> Result<(Arc<Catalog>, Listing)> {
        let list_markers = || MARKERS.list(&self.folder);
        let list_checkpoints = || CHECKPOINTS.list(&self.folder);
        let (mut markers, mut checkpoints) =
            both(self.store.as_ref(), list_markers, list_checkpoints);
        // Parallel listings may show a new marker without its checkpoint, which would look like
        // damage.
        let mut did_overlap = self.store.is_remote();
        loop {
            let marker = markers?.pop();
            let loaded = catch_damage(self.load_from(&checkpoints?, marker))?;
            let markers_now = list_markers()?;
            if markers_now.last() == marker.as_ref() && (loaded.is_ok() || !did_overlap) {
                return loaded;
            }
            (markers, checkpoints, did_overlap) = (Ok(markers_now), list_checkpoints(), false);
        }
    }

    fn load_from(
        &self,
        checkpoints: &[Version],
        marker: Option<Version>,
    ) -> Result<(Arc<Catalog>, Listing)> {
        let floor = marker.unwrap_or(Version::new(1));
        let (start, listing) = both(
            self.store.as_ref(),
            || self.latest_checkpoint(checkpoints, floor),
            || Listing::from(&self.folder, floor),
        );
        let listing = listing?;
        // A marker or a checkpoint proves that the log reached its position, even if the entry is
        // lost.
        let last = listing.last().max(marker.max(checkpoints.last().copied()).unwrap_or_default());
        Ok((self.replay(Arc::new(start?), last)?, listing))
    }

    /// Returns the latest undamaged checkpoint that the entries from `floor` on can continue.
    pub(super) fn latest_checkpoint(
        &self,
        checkpoints: &[Version],
        floor: Version,
    ) -> Result<Catalog> {
        let mut damage = None;
        for position in checkpoints.iter().rev().filter(|position| position.next() >= floor) {
            match catch_damage(self.read_checkpoint(*position))? {
                Ok(catalog) => return Ok(catalog),
                Err(error) => damage = damage.or(Some(error)),
            }
        }
        if floor <= Version::new(1) {
            return Ok(Catalog::default());
        }
        Err(damage.unwrap_or_else(|| missing(&CHECKPOINTS.path(&self.folder, floor.previous()))))
    }

    pub(super) fn read_checkpoint(&self, position: Version) -> Result<Catalog> {
        let path = CHECKPOINTS.path(&self.folder, position);
        let parse = |bytes: &[u8]| {
            let catalog = Catalog::from_bytes(bytes)?;
            FormatError::ensure(catalog.position() == position, "it holds another version")
                .map(|()| catalog)
        };
        parse(&read_referenced(&self.folder, &path)?).map_err(|error| error.in_file(&path))
    }

    /// Applies the entries up to and including `last`. A missing entry is damage.
    pub(super) fn replay(&self, mut catalog: Arc<Catalog>, last: Version) -> Result<Arc<Catalog>> {
        while catalog.position() < last {
            let positions = (catalog.position().next().get()..=last.get()).take(READ_AT_ONCE);
            let entries =
                self.folder.each(&Vec::from_iter(positions.map(Version::new)), |position| {
                    self.entry(*position)?
                        .ok_or_else(|| missing(&ENTRIES.path(&self.folder, *position)))
                })?;
            for entry in entries {
                let applied = Arc::make_mut(&mut catalog).apply(&entry);
                applied.map_err(|error| {
                    error.in_file(&ENTRIES.path(&self.folder, entry.stamp.version))
                })?;
            }
        }
        Ok(catalog)
    }

    pub(super) fn entry(&self, position: Version) -> Result<Option<CatalogEdit>> {
        self.read_entry(&ENTRIES.path(&self.folder, position), position)
    }

    /// Reads the entry at `position` from `path`, which is the entry's own file or its receipt.
    pub(super) fn read_entry(&self, path: &str, position: Version) -> Result<Option<CatalogEdit>> {
        let parse = |bytes: &[u8]| {
            let entry = CatalogEdit::from_bytes(bytes)?;
            FormatError::ensure(entry.stamp.version == position, "it holds another version")
                .map(|()| entry)
        };
        let bytes = read_if_present(&self.folder, path)?;
        bytes.map(|bytes| parse(&bytes).map_err(|error| error.in_file(path))).transpose()
    }
}
