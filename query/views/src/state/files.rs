//! Keeps indexes in a materialized view's state files.
//!
//! A run is one block for each page, and then one block with its fences. The small runs of one refresh share a file, so
//! that its commit has few files to sync.

use std::sync::Arc;

use fragmenta::Result;
use fragmenta::views::StateFiles;
use fragmenta_format::{BlockWriter, FileRef, StateIndex, StateRun, ViewState};

use super::index::Index;
use super::run::Run;

/// The version of the encoding of entries and pages. A state of another version is not read.
pub(crate) const ENCODING: u32 = 1;

/// A larger run gets a file of its own, which can be deleted as soon as the run has been merged.
const SHARED_BYTES: u64 = 1 << 20;

/// The number of pages that are copied at a time.
const COPIED_PAGES: usize = 256;

/// Returns the indexes of `state`. Nothing is read yet.
pub(crate) fn load(files: &StateFiles, state: &ViewState) -> Vec<Index> {
    let run = |run: &StateRun| Arc::new(Run::stored(files, &state.files[run.file as usize], *run));
    state
        .indexes
        .iter()
        .map(|index| Index::new(index.runs.iter().map(run).collect(), index.skipped_entries))
        .collect()
}

/// Writes the new runs of `indexes`, and records the indexes with their `labels` in `state`.
pub(crate) fn save(
    files: &StateFiles,
    indexes: &[Index],
    labels: impl IntoIterator<Item = String>,
    state: &mut ViewState,
) -> Result<()> {
    let mut shared: Option<BlockWriter> = None;
    // Each run with its file, which is `None` for the shared one.
    let mut placed: Vec<(StateRun, Option<FileRef>)> = Vec::new();
    for run in indexes.iter().flat_map(|index| &index.runs) {
        placed.push(match (run.file(), &mut shared) {
            (Some(file), _) => (run.totals, Some(file.clone())),
            (None, _) if run.totals.bytes > SHARED_BYTES => {
                let mut file = files.create()?;
                (copy(run, &mut file)?, Some(file.finish(&[])?))
            }
            (None, Some(file)) => (copy(run, file)?, None),
            (None, none) => (copy(run, none.insert(files.create()?))?, None),
        });
    }
    let shared = shared.map(|file| file.finish(&[])).transpose()?;

    let mut used: Vec<FileRef> = Vec::new();
    let mut runs = placed.into_iter().map(|(mut run, file)| {
        let file = file.or_else(|| shared.clone());
        run.file = used.iter().take_while(|other| Some(*other) != file.as_ref()).count() as u32;
        used.extend(file.filter(|_| run.file as usize == used.len()));
        run
    });
    let describe = |(index, label): (&Index, String)| {
        let mut stored = StateIndex::default();
        (stored.label, stored.skipped_entries) = (label, index.skipped_entries());
        stored.runs.extend(runs.by_ref().take(index.runs.len()));
        stored
    };
    state.indexes = indexes.iter().zip(labels).map(describe).collect();
    (state.files, state.encoding) = (used, ENCODING);
    Ok(())
}

/// Appends `run` to `file`, and returns its place there.
fn copy(run: &Run, file: &mut BlockWriter) -> Result<StateRun> {
    let mut placed = run.totals;
    placed.first_block = file.blocks();
    for pages in Vec::from_iter(0..run.totals.pages).chunks(COPIED_PAGES) {
        run.read(pages)?.iter().try_for_each(|page| file.write(page))?;
    }
    file.write(&run.fences()?.to_block()).map(|()| placed)
}
