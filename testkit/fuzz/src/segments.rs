//! Inputs that take the place of one block, or of the trailer, of a segment.

use std::sync::{Arc, LazyLock};

use fragmenta::Result;
use fragmenta::store::{MemoryStore, Store};
use fragmenta_format::{BlockFile, BlockWriter, Change, Edit, Folder, Index, Manifest, Segment};

use crate::sample::{self, FILES};
use crate::uses;

/// The table that has an index of each method.
const TABLE: &str = "items";

/// A segment's blocks and then its trailer, and the one of them that is replaced.
struct Page {
    index: Arc<Index>,
    segment: Arc<Segment>,
    parts: Arc<Vec<Vec<u8>>>,
    at: usize,
}

static HEAD: LazyLock<Manifest> = LazyLock::new(|| {
    let (mut head, log) = (Manifest::default(), format!("tables/{}/log/", uses::id_of(TABLE)));
    for (_, edit) in FILES.iter().filter(|(path, _)| path.starts_with(&log)) {
        Edit::from_bytes(edit).and_then(|edit| head.apply(&edit)).expect("the fixture is whole");
    }
    head
});

static PAGES: LazyLock<Vec<Page>> = LazyLock::new(|| read_pages().expect("the fixture is whole"));

fn folder(store: &Arc<MemoryStore>) -> Folder {
    Folder::table(store.clone(), uses::id_of(TABLE))
}

fn read_pages() -> Result<Vec<Page>> {
    let (folder, mut pages) = (folder(&sample::copy(|_| true)?), Vec::new());
    for index in HEAD.indexes() {
        let segment = &index.segments[0];
        let file = BlockFile::open(&folder, &segment.file)?;
        let blocks = file.read(&folder, 0..file.blocks())?;
        let parts = blocks.iter().map(|block| block.to_vec()).chain([file.trailer().to_vec()]);
        let parts = Arc::new(Vec::from_iter(parts));
        pages.extend((0..parts.len()).map(|at| Page {
            index: index.clone(),
            segment: segment.clone(),
            parts: parts.clone(),
            at,
        }));
    }
    Ok(pages)
}

pub(crate) fn pages() -> Vec<Vec<u8>> {
    let seed = |(number, page): (usize, &Page)| sample::input(number, &page.parts[page.at]);
    PAGES.iter().enumerate().map(seed).collect()
}

/// One more commit puts the changed segment in the place of the sound one.
pub(crate) fn try_page(input: &[u8]) -> Result<()> {
    let (Page { index, segment, parts, at }, content) = sample::split(&PAGES, input)?;
    let part = |own: usize| if own == *at { content } else { &parts[own] };
    let store = sample::copy(|path| !path.ends_with(&segment.file.name))?;
    let (folder, mut changed) = (folder(&store), Segment::clone(segment));
    let mut out = BlockWriter::create(&folder, segment.file.name.clone())?;
    (0..parts.len() - 1).try_for_each(|block| out.write(part(block)))?;
    changed.file = out.finish(part(parts.len() - 1))?;

    let changes = vec![
        Change::RemoveSegment { index: index.id, segment: segment.file.name.clone() },
        Change::AddSegment { index: index.id, segment: changed.into() },
    ];
    let stamp = fragmenta_format::Stamp { version: HEAD.version().next(), ..HEAD.stamp() };
    let edit = Edit::new(stamp, "refresh_index", HEAD.counters(), changes);
    let slot = folder.path(&format!("log/{:020}.edit", stamp.version.get()));
    store.put_if_absent(&slot, &edit.to_bytes(), &[])?;

    let (table, name) = (sample::open(store).table(TABLE)?, &index.definition.name);
    let searched = uses::index(&table.snapshot()?, name);
    let merged = table.plan_merge(name, None)?.map(|task| table.run_merge_task(&task));
    searched.and(merged.transpose().map(drop))
}
