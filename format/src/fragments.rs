//! A table's fragments, in chunks that versions share.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use fragmenta_coverage::{FragmentId, FragmentSet, RowId, RowSet};

use crate::{FormatError, Fragment, Layer, Partition, Version};

const CHUNK_FRAGMENTS: usize = 256;

/// Rows seldom take more than so many times their stored size in memory.
const COMPRESSION: u64 = 16;

/// Identifies a chunk's content: so many fragments from this one on, as they were at this version.
///
/// Every process arrives at the same name for the same chunk, so checkpoints share files without
/// having to agree on anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ChunkName {
    /// The version that last changed it.
    pub changed_at: Version,
    /// Its first fragment.
    pub first: FragmentId,
    /// The number of its fragments.
    pub count: u32,
}

impl ChunkName {
    /// Reads a file's name.
    pub fn parse(name: &str) -> Option<Self> {
        let (changed_at, rest) = name.strip_suffix(".chunk")?.split_once('-')?;
        let (first, count) = rest.split_once('-')?;
        let (changed_at, first) =
            (Version::new(changed_at.parse().ok()?), FragmentId::new(first.parse().ok()?));
        Some(Self { changed_at, first, count: count.parse().ok()? })
    }
}

/// The name of the chunk's file.
impl fmt::Display for ChunkName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}.chunk", self.changed_at, self.first, self.count)
    }
}

/// Neighbouring fragments. An edit copies only the chunks that it changes, and a checkpoint writes
/// only those.
#[derive(Debug)]
pub struct Chunk {
    fragments: Vec<Arc<Fragment>>,
    changed_at: Version,
    ids: RangeInclusive<FragmentId>,
    rows: RangeInclusive<RowId>,
    live: OnceLock<RowSet>,
}

impl Chunk {
    /// `None` if there is no fragment.
    pub(crate) fn new(fragments: Vec<Arc<Fragment>>, changed_at: Version) -> Option<Self> {
        let each = || fragments.iter();
        let ids = each().map(|f| f.id).min()?..=each().map(|f| f.id).max()?;
        let rows = each().map(|f| f.rows.first()).min()?..=each().map(|f| f.rows.last()).max()?;
        Some(Self { fragments, changed_at, ids, rows, live: OnceLock::new() })
    }

    /// What identifies its content within its table.
    pub fn name(&self) -> ChunkName {
        ChunkName {
            changed_at: self.changed_at,
            first: self.fragments[0].id,
            count: self.fragments.len() as u32,
        }
    }

    pub(crate) fn fragments(&self) -> &[Arc<Fragment>] {
        &self.fragments
    }

    fn live(&self) -> &RowSet {
        self.live.get_or_init(|| Fragment::live_in(&self.fragments))
    }
}

/// The fragments of one version, ordered by partition and then by row id.
#[derive(Clone, Debug, Default)]
pub struct Fragments {
    chunks: Vec<Arc<Chunk>>,
    live: OnceLock<Arc<RowSet>>,
}

impl Fragments {
    pub(crate) fn from_chunks(chunks: Vec<Arc<Chunk>>) -> Self {
        Self { chunks, live: OnceLock::new() }
    }

    /// The chunks, in order.
    pub fn chunks(&self) -> &[Arc<Chunk>] {
        &self.chunks
    }

    /// The fragments, in order.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Fragment>> {
        self.chunks.iter().flat_map(|chunk| &chunk.fragments)
    }

    /// The number of fragments.
    pub fn len(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.fragments.len()).sum()
    }

    /// Whether there is no fragment.
    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    /// About how many bytes a row takes in memory: the most that it does in a sample of the fragments.
    pub fn row_bytes(&self) -> u64 {
        let ends = self.chunks.first().into_iter().chain(self.chunks.last());
        let sample = ends.flat_map(|chunk| {
            chunk
                .fragments
                .iter()
                .step_by(chunk.fragments.len().div_ceil(8))
                .chain(chunk.fragments.last())
        });
        let layers = sample.flat_map(|fragment| &fragment.layers);
        // A layer records the width of its widest row group, which one large value can make far more than is typical.
        let typical = |Layer { data, .. }: &Layer| {
            let stored = data.file.size / u64::from(data.rows.max(1));
            u64::from(data.row_bytes).min((stored * COMPRESSION).max(1 << 10))
        };
        layers.map(|layer| typical(layer)).max().unwrap_or(0)
    }

    /// The fragment with this id.
    pub fn get(&self, id: FragmentId) -> Option<&Arc<Fragment>> {
        let likely = self.chunks.iter().filter(|chunk| chunk.ids.contains(&id));
        likely.flat_map(|chunk| &chunk.fragments).find(|fragment| fragment.id == id)
    }

    /// Every row that is not deleted.
    pub fn live(&self) -> &RowSet {
        self.live.get_or_init(|| Arc::new(self.chunks.iter().map(|chunk| chunk.live()).collect()))
    }

    /// The live rows of the partitions that `picks`.
    pub fn live_where(&self, picks: impl Fn(&Partition) -> bool) -> RowSet {
        Fragment::live_in(self.iter().filter(|fragment| picks(&fragment.partition)))
    }

    /// The partitions in which some of `rows` are live.
    pub fn partitions_of(&self, rows: &RowSet) -> BTreeSet<Partition> {
        self.locate(rows).into_iter().map(|(fragment, _)| fragment.partition.clone()).collect()
    }

    /// The fragments in which some of `rows` are live, in order, each with those rows.
    pub fn locate(&self, rows: &RowSet) -> Vec<(&Arc<Fragment>, RowSet)> {
        let Some((lowest, highest)) = rows.first().zip(rows.last()) else { return Vec::new() };
        let reaches = |first: RowId, last: RowId| {
            first <= highest && lowest <= last && rows.overlaps(first, last)
        };
        let chunks =
            self.chunks.iter().filter(|chunk| reaches(*chunk.rows.start(), *chunk.rows.end()));
        let near = chunks
            .flat_map(|chunk| &chunk.fragments)
            .filter(|f| reaches(f.rows.first(), f.rows.last()));
        let found = near.map(|fragment| {
            let mut own = fragment.rows.set() & rows;
            own -= &fragment.deleted;
            (fragment, own)
        });
        found.filter(|(_, own)| !own.is_empty()).collect()
    }

    pub(crate) fn insert(
        &mut self,
        fragment: Arc<Fragment>,
        version: Version,
    ) -> Result<(), FormatError> {
        FormatError::ensure(self.get(fragment.id).is_none(), "a fragment is added twice")?;
        let at = self
            .chunks
            .partition_point(|chunk| chunk.fragments[0].precedes(&fragment))
            .saturating_sub(1);
        let mut fragments =
            self.chunks.get(at).map_or_else(Vec::new, |chunk| chunk.fragments.clone());
        let place = fragments.partition_point(|other| other.precedes(&fragment));
        let next = fragments.get(place).or_else(|| Some(&self.chunks.get(at + 1)?.fragments[0]));
        FormatError::ensure(
            next.is_none_or(|next| fragment.precedes(next)),
            "two fragments overlap",
        )?;

        let (replaced, parts) = if place == CHUNK_FRAGMENTS && at + 1 == self.chunks.len() {
            // Appends leave a full chunk as it is, so that no checkpoint writes it again.
            (at + 1..at + 1, vec![vec![fragment]])
        } else {
            fragments.insert(place, fragment);
            let keep = if fragments.len() > CHUNK_FRAGMENTS {
                CHUNK_FRAGMENTS / 2
            } else {
                fragments.len()
            };
            let rest = fragments.split_off(keep);
            (at..self.chunks.len().min(at + 1), vec![fragments, rest])
        };
        self.chunks.splice(
            replaced,
            parts.into_iter().filter_map(|part| Chunk::new(part, version)).map(Arc::new),
        );
        self.live.take();
        Ok(())
    }

    /// Replaces each of `ids` with what `change` makes of it, or removes it.
    pub(crate) fn update(
        &mut self,
        ids: &FragmentSet,
        version: Version,
        mut change: impl FnMut(&Fragment) -> Result<Option<Fragment>, FormatError>,
    ) -> Result<(), FormatError> {
        let mut found = 0;
        let mut chunks = Vec::with_capacity(self.chunks.len());
        for chunk in &self.chunks {
            if !ids.overlaps(*chunk.ids.start(), *chunk.ids.end())
                || !chunk.fragments.iter().any(|f| ids.contains(f.id))
            {
                chunks.push(chunk.clone());
                continue;
            }
            let mut fragments = Vec::with_capacity(chunk.fragments.len());
            for fragment in &chunk.fragments {
                if ids.contains(fragment.id) {
                    found += 1;
                    fragments.extend(change(fragment)?.map(Arc::new));
                } else {
                    fragments.push(fragment.clone());
                }
            }
            chunks.extend(Chunk::new(fragments, version).map(Arc::new));
        }
        *self = Self::from_chunks(chunks);
        FormatError::ensure(found == ids.len(), "a fragment that does not exist is changed")
    }
}

impl PartialEq for Fragments {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}
