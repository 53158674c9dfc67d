//! The ordered list of a table's fragments, stored in chunks that successive versions share.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use fragmenta_coverage::{FragmentId, FragmentSet, RowId, RowSet};

use crate::{FormatError, Fragment, Layer, Partition, Version};

/// The maximum number of fragments in a chunk, which bounds what a small edit copies.
const CHUNK_FRAGMENTS: usize = 256;

/// A typical upper bound on the ratio of a row's size in memory to its stored size.
const MAX_COMPRESSION_RATIO: u64 = 16;

/// The name of a [`Chunk`], derived from its content.
///
/// Every process derives the same name for the same chunk, so checkpoints share chunk files without
/// any coordination.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ChunkName {
    /// The version that last changed the chunk.
    pub changed_at: Version,
    /// The id of the chunk's first fragment.
    pub first: FragmentId,
    /// The number of fragments in the chunk.
    pub count: u32,
}

impl ChunkName {
    /// Parses the name of a chunk's file.
    pub fn parse(name: &str) -> Option<Self> {
        let (changed_at, rest) = name.strip_suffix(".chunk")?.split_once('-')?;
        let (first, count) = rest.split_once('-')?;
        let changed_at = Version::new(changed_at.parse().ok()?);
        let first = FragmentId::new(first.parse().ok()?);
        Some(Self { changed_at, first, count: count.parse().ok()? })
    }
}

/// The name of the chunk's file.
impl fmt::Display for ChunkName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}.chunk", self.changed_at, self.first, self.count)
    }
}

/// A run of adjacent fragments. An edit copies only the chunks that it changes, and a checkpoint
/// writes only the changed chunks.
#[derive(Debug)]
pub struct Chunk {
    fragments: Vec<Arc<Fragment>>,
    changed_at: Version,
    ids: RangeInclusive<FragmentId>,
    rows: RangeInclusive<RowId>,
    live: OnceLock<RowSet>,
}

impl Chunk {
    /// Returns `None` if `fragments` is empty.
    pub(crate) fn new(fragments: Vec<Arc<Fragment>>, changed_at: Version) -> Option<Self> {
        let each = || fragments.iter();
        let ids = each().map(|f| f.id).min()?..=each().map(|f| f.id).max()?;
        let rows = each().map(|f| f.rows.first()).min()?..=each().map(|f| f.rows.last()).max()?;
        Some(Self { fragments, changed_at, ids, rows, live: OnceLock::new() })
    }

    /// The name that identifies the chunk's content within its table.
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

    /// Whether there are no fragments.
    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    /// Estimates the bytes that a row takes in memory, as the maximum over a sample of the
    /// fragments.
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
        // A layer records the width of its widest row group, which a single large value can
        // inflate. So the width is capped by an estimate from the stored size.
        let typical = |Layer { data, .. }: &Layer| {
            let stored = data.file.size / u64::from(data.rows.max(1));
            u64::from(data.row_bytes).min((stored * MAX_COMPRESSION_RATIO).max(1 << 10))
        };
        layers.map(|layer| typical(layer)).max().unwrap_or(0)
    }

    /// The fragment with this id.
    pub fn get(&self, id: FragmentId) -> Option<&Arc<Fragment>> {
        let candidates = self.chunks.iter().filter(|chunk| chunk.ids.contains(&id));
        candidates.flat_map(|chunk| &chunk.fragments).find(|fragment| fragment.id == id)
    }

    /// Every row that is not deleted.
    pub fn live(&self) -> &RowSet {
        self.live.get_or_init(|| Arc::new(self.chunks.iter().map(|chunk| chunk.live()).collect()))
    }

    /// Returns the live rows of the partitions for which `picks` is true.
    pub fn live_where(&self, picks: impl Fn(&Partition) -> bool) -> RowSet {
        Fragment::live_in(self.iter().filter(|fragment| picks(&fragment.partition)))
    }

    /// The partitions in which some of `rows` are live.
    pub fn partitions_of(&self, rows: &RowSet) -> BTreeSet<Partition> {
        self.locate(rows).into_iter().map(|(fragment, _)| fragment.partition.clone()).collect()
    }

    /// Returns each fragment that holds live rows of `rows`, together with those rows, in table
    /// order.
    pub fn locate(&self, rows: &RowSet) -> Vec<(&Arc<Fragment>, RowSet)> {
        let Some((lowest, highest)) = rows.first().zip(rows.last()) else { return Vec::new() };
        let overlaps = |first: RowId, last: RowId| {
            first <= highest && lowest <= last && rows.overlaps(first, last)
        };
        let chunks =
            self.chunks.iter().filter(|chunk| overlaps(*chunk.rows.start(), *chunk.rows.end()));
        let candidates = chunks
            .flat_map(|chunk| &chunk.fragments)
            .filter(|f| overlaps(f.rows.first(), f.rows.last()));
        let found = candidates.map(|fragment| {
            let mut live = fragment.rows.set() & rows;
            live -= &fragment.deleted;
            (fragment, live)
        });
        found.filter(|(_, live)| !live.is_empty()).collect()
    }

    pub(crate) fn insert(
        &mut self,
        fragment: Arc<Fragment>,
        version: Version,
    ) -> Result<(), FormatError> {
        FormatError::ensure(self.get(fragment.id).is_none(), "a fragment is added twice")?;
        let chunk_index = self
            .chunks
            .partition_point(|chunk| chunk.fragments[0].precedes(&fragment))
            .saturating_sub(1);
        let mut fragments =
            self.chunks.get(chunk_index).map_or_else(Vec::new, |chunk| chunk.fragments.clone());
        let offset = fragments.partition_point(|other| other.precedes(&fragment));
        let next =
            fragments.get(offset).or_else(|| Some(&self.chunks.get(chunk_index + 1)?.fragments[0]));
        FormatError::ensure(
            next.is_none_or(|next| fragment.precedes(next)),
            "two fragments overlap",
        )?;

        let (replaced, parts) = if offset == CHUNK_FRAGMENTS && chunk_index + 1 == self.chunks.len()
        {
            // An append starts a new chunk, so that no checkpoint has to write the full one again.
            (chunk_index + 1..chunk_index + 1, vec![vec![fragment]])
        } else {
            fragments.insert(offset, fragment);
            let keep = if fragments.len() > CHUNK_FRAGMENTS {
                CHUNK_FRAGMENTS / 2
            } else {
                fragments.len()
            };
            let rest = fragments.split_off(keep);
            (chunk_index..self.chunks.len().min(chunk_index + 1), vec![fragments, rest])
        };
        self.chunks.splice(
            replaced,
            parts.into_iter().filter_map(|part| Chunk::new(part, version)).map(Arc::new),
        );
        self.live.take();
        Ok(())
    }

    /// Replaces each fragment in `ids` with the result of `change`, or removes it if the result is
    /// `None`.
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
