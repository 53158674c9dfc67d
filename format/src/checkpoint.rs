//! A manifest on disk: a root over chunks of fragments.

use std::fmt;
use std::sync::Arc;

use fragmenta_coverage::FragmentId;

use crate::{Chunk, FormatError, Fragments, Manifest, Version};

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

/// A manifest with names in the place of its chunks.
#[derive(Clone, Debug)]
pub struct Root {
    pub(crate) manifest: Manifest,
    pub(crate) chunks: Vec<ChunkName>,
}

impl Root {
    /// The root of `manifest`.
    pub fn of(manifest: &Manifest) -> Self {
        let chunks = manifest.fragments.chunks().iter().map(|chunk| chunk.name()).collect();
        Self { manifest: Manifest { fragments: Fragments::default(), ..manifest.clone() }, chunks }
    }

    /// The chunks that it needs, in order.
    pub fn chunks(&self) -> &[ChunkName] {
        &self.chunks
    }

    /// Puts the manifest back together.
    pub fn with_chunks(self, chunks: Vec<Arc<Chunk>>) -> Result<Manifest, FormatError> {
        FormatError::ensure(
            chunks.iter().map(|chunk| chunk.name()).eq(self.chunks),
            "its chunks are not the ones that it names",
        )?;
        self.manifest.features.check_reader()?;
        self.manifest.check_definitions()?;
        self.manifest.check_locations()?;
        Ok(Manifest { fragments: Fragments::from_chunks(chunks), ..self.manifest })
    }
}
