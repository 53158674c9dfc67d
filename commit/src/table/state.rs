//! A manifest as the state of a log, and its chunked checkpoints.

use std::collections::HashSet;
use std::sync::Arc;

use fragmenta_format::{
    Chunk, ChunkName, Edit, Features, Flaw, Folder, Manifest, Result, Root, Stamp,
};

use crate::log::{Entry, State, put_shared, read_referenced};

pub(super) const CHUNKS: &str = "chunks";

pub(super) fn chunk_path(folder: &Folder, name: ChunkName) -> String {
    folder.path(&format!("{CHUNKS}/{name}"))
}

pub(super) fn read_root(folder: &Folder, path: &str) -> Result<Root> {
    Root::from_bytes(&read_referenced(folder, path)?).map_err(|flaw| flaw.in_file(path))
}

fn read_chunk(folder: &Folder, name: ChunkName) -> Result<Arc<Chunk>> {
    let path = chunk_path(folder, name);
    let parse = |bytes: &[u8]| {
        let chunk = Chunk::from_bytes(bytes)?;
        Flaw::unless(chunk.name() == name, "it holds another chunk").map(|()| Arc::new(chunk))
    };
    parse(&read_referenced(folder, &path)?).map_err(|flaw| flaw.in_file(&path))
}

impl Entry for Edit {
    fn stamp(&self) -> Stamp {
        self.stamp
    }

    fn to_bytes(&self) -> Vec<u8> {
        self.to_bytes()
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, Flaw> {
        Self::from_bytes(bytes)
    }
}

impl State for Manifest {
    type Entry = Edit;

    fn stamp(&self) -> Stamp {
        self.stamp()
    }

    fn features(&self) -> &Features {
        self.features()
    }

    fn apply(&mut self, edit: &Edit) -> Result<(), Flaw> {
        self.apply(edit)
    }

    fn load(folder: &Folder, path: &str) -> Result<Self> {
        let root = read_root(folder, path)?;
        let chunks = folder.each(root.chunks(), |name| read_chunk(folder, *name))?;
        root.with_chunks(chunks).map_err(|flaw| flaw.in_file(path))
    }

    fn save(&self, folder: &Folder, previous: Option<&str>) -> Result<Vec<u8>> {
        // Without the previous root, every chunk is simply offered again.
        let previous = previous.and_then(|path| read_root(folder, path).ok());
        let stored: HashSet<&ChunkName> = previous.iter().flat_map(Root::chunks).collect();
        for chunk in
            self.fragments().chunks().iter().filter(|chunk| !stored.contains(&chunk.name()))
        {
            put_shared(folder, &chunk_path(folder, chunk.name()), &chunk.to_bytes())?;
        }
        Ok(Root::of(self).to_bytes())
    }
}
