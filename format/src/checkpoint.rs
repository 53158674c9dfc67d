//! A manifest on disk: a root over chunks of fragments.

use std::sync::Arc;

use crate::{Chunk, ChunkName, FormatError, Fragments, Manifest};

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
