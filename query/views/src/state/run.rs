//! A run: a sorted list of distinct entries with weights, which never changes.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use fragmenta::store::Bytes;
use fragmenta::views::{StateFile, StateFiles};
use fragmenta::{Database, Error, Result};
use fragmenta_format::{FileRef, StateRun};
use fragmenta_memory::{Reservation, Spilled};

use super::page::{Fences, Pager};

/// A new run keeps its pages in extents of about this size. Each is in memory, or is spilled as a whole.
const EXTENT_BYTES: usize = 32 << 10;

#[derive(Debug)]
pub(crate) struct Run {
    /// The run's size and, if it is stored, its place in its file.
    pub(super) totals: StateRun,
    pages: Pages,
}

#[derive(Debug)]
enum Pages {
    New { fences: Arc<Fences>, extents: Extents },
    Stored(Box<Stored>),
}

/// A run in a state file, which is opened on first use.
#[derive(Debug)]
struct Stored {
    files: StateFiles,
    file: FileRef,
    opened: OnceLock<(StateFile, Arc<Fences>)>,
}

#[derive(Debug)]
struct Extents {
    full: Vec<Extent>,
    open: Vec<u8>,
    /// Each page's extent, and its bytes there.
    places: Vec<(u32, Range<u32>)>,
    reservation: Reservation,
}

#[derive(Debug)]
enum Extent {
    InMemory(Bytes),
    Spilled(Spilled),
}

impl Extents {
    fn push(&mut self, page: &[u8], database: &Database) -> Result<()> {
        let start = self.open.len() as u32;
        self.places.push((self.full.len() as u32, start..start + page.len() as u32));
        self.open.extend_from_slice(page);
        if self.open.len() >= EXTENT_BYTES { self.end_extent(database) } else { Ok(()) }
    }

    /// Runs leave three quarters of the memory limit to the buffers that they are sorted in, and to other work.
    fn end_extent(&mut self, database: &Database) -> Result<()> {
        database.monitor().check()?;
        let memory = database.memory();
        let is_tiny = self.full.is_empty() && self.open.len() < EXTENT_BYTES;
        let limit = if is_tiny { usize::MAX } else { memory.limit() / 4 };
        self.full.push(match self.reservation.grow_within(self.open.len(), limit) {
            true => Extent::InMemory(Bytes::copy_from_slice(&self.open)),
            false => Extent::Spilled(memory.file().write(&self.open)?),
        });
        self.open.clear();
        Ok(())
    }

    fn read(&self, pages: &[u32]) -> Result<Vec<Bytes>> {
        let place = |page: &u32| &self.places[*page as usize];
        let mut found = Vec::with_capacity(pages.len());
        for together in pages.chunk_by(|a, b| place(a).0 == place(b).0) {
            let bytes = match &self.full[place(&together[0]).0 as usize] {
                Extent::InMemory(bytes) => bytes.clone(),
                Extent::Spilled(spilled) => spilled.read()?.into(),
            };
            found.extend(
                together
                    .iter()
                    .map(place)
                    .map(|(_, at)| bytes.slice(at.start as usize..at.end as usize)),
            );
        }
        Ok(found)
    }
}

impl Run {
    /// Creates a run of the entries that `fill` passes to its argument, which must ascend. Returns `None` if there
    /// are none.
    pub(super) fn write(
        database: &Database,
        fill: impl FnOnce(&mut dyn FnMut(&[u8], i64) -> Result<()>) -> Result<()>,
    ) -> Result<Option<Arc<Self>>> {
        let reservation = database.memory().reservation();
        let mut extents =
            Extents { full: Vec::new(), open: Vec::new(), places: Vec::new(), reservation };
        let mut pager = Pager::new(|page: &[u8]| extents.push(page, database));
        fill(&mut |entry, weight| pager.push(entry, weight))?;
        let (fences, totals) = pager.finish()?;
        if !extents.open.is_empty() {
            extents.end_extent(database)?;
        }
        extents.open = Vec::new();
        let pages = Pages::New { fences: Arc::new(fences), extents };
        Ok((totals.entries > 0).then(|| Arc::new(Self { totals, pages })))
    }

    /// Returns a run in a state file.
    pub(super) fn stored(files: &StateFiles, file: &FileRef, totals: StateRun) -> Self {
        Self {
            totals,
            pages: Pages::Stored(Box::new(Stored {
                files: files.clone(),
                file: file.clone(),
                opened: OnceLock::new(),
            })),
        }
    }

    /// Returns the file that holds the run, if it is stored.
    pub(super) fn file(&self) -> Option<&FileRef> {
        match &self.pages {
            Pages::New { .. } => None,
            Pages::Stored(stored) => Some(&stored.file),
        }
    }

    pub(super) fn fences(&self) -> Result<&Fences> {
        match &self.pages {
            Pages::New { fences, .. } => Ok(fences),
            Pages::Stored(stored) => Ok(&self.open(stored)?.1),
        }
    }

    /// Reads `pages`, which must ascend.
    pub(super) fn read(&self, pages: &[u32]) -> Result<Vec<Bytes>> {
        match &self.pages {
            Pages::New { extents, .. } => extents.read(pages),
            Pages::Stored(stored) => {
                let blocks =
                    Vec::from_iter(pages.iter().map(|page| self.totals.first_block + page));
                self.open(stored)?.0.read(&blocks)
            }
        }
    }

    fn open<'a>(
        &self,
        Stored { files, file, opened }: &'a Stored,
    ) -> Result<&'a (StateFile, Arc<Fences>)> {
        if let Some(opened) = opened.get() {
            return Ok(opened);
        }
        let open = files.open(file)?;
        let parse = |block: &[u8]| {
            let fences = Fences::parse(block).filter(|fences| fences.pages() == self.totals.pages);
            fences.ok_or_else(|| Error::corrupt(open.path(), "the fences of a run are malformed"))
        };
        let fences =
            open.parsed(self.totals.first_block + self.totals.pages, parse, Fences::bytes)?;
        Ok(opened.get_or_init(|| (open, fences)))
    }

    /// Returns the error for a page that cannot be parsed.
    pub(super) fn malformed(&self) -> Error {
        const DETAIL: &str = "a page of a view's state is malformed";
        self.file()
            .map_or_else(|| Error::internal(DETAIL), |file| Error::corrupt(&file.name, DETAIL))
    }
}
