//! Checkpoints: a stored manifest, from which a reader replays only the later edits.
//!
//! A checkpoint is one [`Root`] file and one file for each [`Chunk`] of fragments. Successive
//! checkpoints share the chunks that did not change.

use std::sync::Arc;

use crate::{Chunk, ChunkName, FormatError, Fragments, Manifest};

/// The top file of a checkpoint: a manifest whose fragments are replaced by the names of their
/// chunks.
#[derive(Clone, Debug)]
pub struct Root {
    pub(crate) manifest: Manifest,
    pub(crate) chunks: Vec<ChunkName>,
}

impl Root {
    /// Creates the root of a checkpoint of `manifest`.
    pub fn of(manifest: &Manifest) -> Self {
        let chunks = manifest.fragments.chunks().iter().map(|chunk| chunk.name()).collect();
        Self { manifest: Manifest { fragments: Fragments::default(), ..manifest.clone() }, chunks }
    }

    /// The names of the chunks that complete the manifest, in order.
    pub fn chunks(&self) -> &[ChunkName] {
        &self.chunks
    }

    /// Rebuilds the manifest from `chunks`, which must match [`chunks`](Self::chunks).
    pub fn with_chunks(self, chunks: Vec<Arc<Chunk>>) -> Result<Manifest, FormatError> {
        FormatError::ensure(
            chunks.iter().map(|chunk| chunk.name()).eq(self.chunks),
            "the chunks do not match the names in the checkpoint's root",
        )?;
        self.manifest.features.check_reader()?;
        self.manifest.check_definitions()?;
        self.manifest.check_locations()?;
        Ok(Manifest { fragments: Fragments::from_chunks(chunks), ..self.manifest })
    }
}
