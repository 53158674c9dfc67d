//! Fuzzes index segments. An input replaces one block, or the trailer, of a segment.

use std::sync::{Arc, LazyLock};

use fragmenta::store::{MemoryStore, Store};
use fragmenta::{IndexSpec, Result};
use fragmenta_commit::{DatabaseLog, SystemEnvironment, TableLog};
use fragmenta_format::{
    BlockFile, BlockWriter, Change, Edit, Folder, Index, Manifest, Segment, Stamp,
};

use crate::{sample, uses};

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

/// The fixture's table, with indexes of the methods that format 1 lacks.
struct Extended {
    /// The table as the fixture has it.
    fixture: Arc<Manifest>,
    /// The changes that add the indexes.
    changes: Vec<Change>,
    head: Arc<Manifest>,
    /// Holds the segments of `head`.
    folder: Folder,
}

static EXTENDED: LazyLock<Extended> = LazyLock::new(|| extend().expect("the fixture is intact"));
static PAGES: LazyLock<Vec<Page>> = LazyLock::new(|| read_pages().expect("the fixture is intact"));

fn folder(store: &Arc<MemoryStore>) -> Folder {
    Folder::table(store.clone(), uses::id_of(TABLE))
}

fn extend() -> Result<Extended> {
    let store = sample::copy(|_| true)?;
    let database_log = DatabaseLog::new(store.clone(), Arc::new(SystemEnvironment));
    let log = TableLog::new(&database_log, uses::id_of(TABLE));
    let fixture = log.head()?;
    let table = sample::open(store.clone()).table(TABLE)?;
    table.create_index("by_bits", IndexSpec::ivf_rq("vector"))?;
    table.create_index("by_part", IndexSpec::fm("name"))?;
    let head = log.head()?;
    let edits = log.edits(fixture.version(), head.version())?.expect("nothing was vacuumed");
    let changes = edits.into_iter().flat_map(|edit| edit.changes);
    // Leaving out the required features keeps the table in format 1, where `try_page` can commit by writing one file.
    let changes = changes.filter(|change| !matches!(change, Change::RequireFeatures(_))).collect();
    Ok(Extended { fixture, changes, head, folder: folder(&store) })
}

fn read_pages() -> Result<Vec<Page>> {
    let Extended { head, folder, .. } = &*EXTENDED;
    let mut pages = Vec::new();
    for index in head.indexes() {
        let segment = &index.segments[0];
        let file = BlockFile::open(folder, &segment.file)?;
        let blocks = file.read(folder, 0..file.blocks())?;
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

    let Extended { fixture, changes, head, .. } = &*EXTENDED;
    let replacement = [
        Change::RemoveSegment { index: index.id, segment: segment.file.name.clone() },
        Change::AddSegment { index: index.id, segment: changed.into() },
    ];
    let stamp = Stamp { version: fixture.version().next(), ..fixture.stamp() };
    let edit =
        Edit::new(stamp, "refresh_index", head.counters(), [changes, &replacement[..]].concat());
    let slot = folder.path(&format!("log/{:020}.edit", stamp.version.get()));
    store.put_if_absent(&slot, &edit.to_bytes(), &[])?;

    let table = sample::open(store).table(TABLE)?;
    let name = &index.definition.name;
    // A search uses only one of the two indexes on the column `vector`.
    match name.as_str() {
        "by_bits" => _ = table.drop_index("by_vector")?,
        "by_vector" => _ = table.drop_index("by_bits")?,
        _ => {}
    }
    let searched = uses::index(&table.snapshot()?, name);
    let merged = table.plan_merge(name, None)?.map(|task| table.run_merge_task(&task));
    searched.and(merged.transpose().map(drop))
}
