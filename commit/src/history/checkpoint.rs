//! A table's checkpoints. Each stores a whole manifest as a root file that lists chunks of
//! fragments. Checkpoints share the chunks that have not changed.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use fragmenta_format::{
    Chunk, ChunkName, FormatError, Manifest, Result, Root, Version, catch_damage,
};

use super::History;
use crate::files::{CHECKPOINTS, put_shared, read_referenced};

const CHUNKS: &str = "chunks";

impl History {
    fn chunk_path(&self, name: ChunkName) -> String {
        self.folder.path(&format!("{CHUNKS}/{name}"))
    }

    fn read_root(&self, version: Version) -> Result<Root> {
        let path = CHECKPOINTS.path(&self.folder, version);
        Root::from_bytes(&read_referenced(&self.folder, &path)?)
            .map_err(|error| error.in_file(&path))
    }

    fn read_chunk(&self, name: ChunkName) -> Result<Arc<Chunk>> {
        let path = self.chunk_path(name);
        let parse = |bytes: &[u8]| {
            let chunk = Chunk::from_bytes(bytes)?;
            FormatError::ensure(chunk.name() == name, "it holds another chunk")
                .map(|()| Arc::new(chunk))
        };
        parse(&read_referenced(&self.folder, &path)?).map_err(|error| error.in_file(&path))
    }

    pub(crate) fn read_checkpoint(&self, version: Version) -> Result<Manifest> {
        let root = self.read_root(version)?;
        let chunks = self.folder.each(root.chunks(), |name| self.read_chunk(*name))?;
        let manifest = root.with_chunks(chunks).and_then(|manifest| {
            FormatError::ensure(manifest.version() == version, "it holds another version")
                .map(|()| manifest)
        });
        manifest.map_err(|error| error.in_file(&CHECKPOINTS.path(&self.folder, version)))
    }

    /// Writes the root of a checkpoint, and the chunks that the previous checkpoint lacks.
    pub(crate) fn write_checkpoint(&self, manifest: &Manifest) -> Result<()> {
        let checkpoints = CHECKPOINTS.list(&self.folder)?;
        let previous = checkpoints.into_iter().rfind(|version| *version <= manifest.version());
        // If the previous root cannot be read, every chunk is put again, which is harmless.
        let previous = previous.and_then(|version| self.read_root(version).ok());
        let stored: HashSet<&ChunkName> = previous.iter().flat_map(Root::chunks).collect();
        let chunks = manifest.fragments().chunks().iter();
        self.folder.each(
            &Vec::from_iter(chunks.filter(|chunk| !stored.contains(&chunk.name()))),
            |chunk| put_shared(&self.folder, &self.chunk_path(chunk.name()), &chunk.to_bytes()),
        )?;
        let path = CHECKPOINTS.path(&self.folder, manifest.version());
        put_shared(&self.folder, &path, &Root::of(manifest).to_bytes())
    }

    /// Writes a checkpoint, reads it back, and replaces any of its existing files that is damaged.
    pub(crate) fn ensure_checkpoint(&self, manifest: &Manifest) -> Result<()> {
        let replace = |path: String, bytes: Vec<u8>| {
            self.folder.store().delete(&path)?;
            put_shared(&self.folder, &path, &bytes)
        };
        self.write_checkpoint(manifest)?;
        self.folder.each(manifest.fragments().chunks(), |chunk| {
            match catch_damage(self.read_chunk(chunk.name()))? {
                Ok(_) => Ok(()),
                Err(_) => replace(self.chunk_path(chunk.name()), chunk.to_bytes()),
            }
        })?;
        match catch_damage(self.read_checkpoint(manifest.version()))? {
            Ok(stored) if stored == *manifest => Ok(()),
            _ => replace(
                CHECKPOINTS.path(&self.folder, manifest.version()),
                Root::of(manifest).to_bytes(),
            ),
        }
    }

    /// Returns the paths of the roots and chunks before `floor` that the checkpoints of the `kept`
    /// versions do not need.
    pub(crate) fn checkpoint_files_below(
        &self,
        floor: Version,
        kept: &BTreeSet<Version>,
    ) -> Result<Vec<String>> {
        let mut needed: HashSet<ChunkName> = HashSet::new();
        for version in kept {
            needed.extend(self.read_root(*version)?.chunks());
        }
        let roots = CHECKPOINTS.list(&self.folder)?.into_iter();
        let roots = roots.filter(|root| *root < floor && !kept.contains(root));
        // If a later version uses a chunk from before the floor, so does the version just before
        // the floor, which is among `kept`.
        let chunks =
            self.stored_chunks()?.filter(|name| name.changed_at < floor && !needed.contains(name));
        let roots = roots.map(|version| CHECKPOINTS.path(&self.folder, version));
        Ok(roots.chain(chunks.map(|name| self.chunk_path(name))).collect())
    }

    /// Returns the paths of the roots and chunks of the versions after `latest`.
    pub(super) fn checkpoint_files_after(&self, latest: Version) -> Result<Vec<String>> {
        let chunks = self.stored_chunks()?.filter(|name| name.changed_at > latest);
        let mut paths = CHECKPOINTS.paths_after(&self.folder, latest)?;
        paths.extend(chunks.map(|name| self.chunk_path(name)));
        Ok(paths)
    }

    fn stored_chunks(&self) -> Result<impl Iterator<Item = ChunkName>> {
        let names = self.folder.store().list(&self.folder.path(CHUNKS))?;
        Ok(names.into_iter().filter_map(|name| ChunkName::parse(&name)))
    }
}
