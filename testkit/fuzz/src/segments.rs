//! Fuzzes index segments. An input replaces one block, or the trailer, of a segment.

use std::sync::{Arc, LazyLock};

use fragmenta::Result;
use fragmenta::store::{MemoryStore, Store};
use fragmenta_format::{BlockFile, BlockWriter, Change, Edit, Folder, Index, Manifest, Segment};

use crate::sample::{self, FILES};
use crate::uses;

/// The table that has an index of each method.
const TABLE: &str = "items";

/// One replaceable part of a segment. `parts` holds the segment's blocks and then its trailer, and `replaced` indexes
/// it.
struct Page {
    index: Arc<Index>,
    segment: Arc<Segment>,
    parts: Arc<Vec<Vec<u8>>>,
    replaced: usize,
}

static HEAD: LazyLock<Manifest> = LazyLock::new(|| {
    let mut head = Manifest::default();
    let log = format!("tables/{}/log/", uses::id_of(TABLE));
    for (_, edit) in FILES.iter().filter(|(path, _)| path.starts_with(&log)) {
        Edit::from_bytes(edit).and_then(|edit| head.apply(&edit)).expect("the fixture is intact");
    }
    head
});

static PAGES: LazyLock<Vec<Page>> = LazyLock::new(|| read_pages().expect("the fixture is intact"));

fn folder(store: &Arc<MemoryStore>) -> Folder {
    Folder::table(store.clone(), uses::id_of(TABLE))
}

fn read_pages() -> Result<Vec<Page>> {
    let folder = folder(&sample::copy(|_| true)?);
    let mut pages = Vec::new();
    for index in HEAD.indexes() {
        let segment = &index.segments[0];
        let file = BlockFile::open(&folder, &segment.file)?;
        let blocks = file.read(&folder, 0..file.blocks())?;
        let parts = blocks.iter().map(|block| block.to_vec()).chain([file.trailer().to_vec()]);
        let parts = Arc::new(Vec::from_iter(parts));
        pages.extend((0..parts.len()).map(|replaced| Page {
            index: index.clone(),
            segment: segment.clone(),
            parts: parts.clone(),
            replaced,
        }));
    }
    Ok(pages)
}

pub(crate) fn pages() -> Vec<Vec<u8>> {
    let seed = |(number, page): (usize, &Page)| sample::input(number, &page.parts[page.replaced]);
    PAGES.iter().enumerate().map(seed).collect()
}

/// Commits the changed segment in place of the intact one, and then searches and merges its index.
pub(crate) fn try_page(input: &[u8]) -> Result<()> {
    let (Page { index, segment, parts, replaced }, content) = sample::split(&PAGES, input)?;
    let part = |number: usize| if number == *replaced { content } else { &parts[number] };
    let store = sample::copy(|path| !path.ends_with(&segment.file.name))?;
    let folder = folder(&store);
    let mut changed = Segment::clone(segment);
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

    let table = sample::open(store).table(TABLE)?;
    let name = &index.definition.name;
    let searched = uses::index(&table.snapshot()?, name);
    let merged = table.plan_merge(name, None)?.map(|task| table.run_merge_task(&task));
    searched.and(merged.transpose().map(drop))
}
