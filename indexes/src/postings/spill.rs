//! Spills sorted runs to a temporary file.

use fragmenta_format::Result;
use fragmenta_memory::SpillFile;

use super::{Layout, Run, drain};
use crate::codec::Decoder;

/// Spilled pages are small, because a merge holds one page of every run in memory.
const LAYOUT: Layout = Layout::Rows(4096);

/// The temporary file of one build or merge.
#[derive(Default)]
pub(crate) struct Spill(SpillFile);

impl Spill {
    /// Writes all of `run` to the file. Returns a run that reads it back and frees its space.
    pub(crate) fn write(&self, run: Run<'_>) -> Result<Run<'static>> {
        let mut pages = Vec::new();
        drain(run, |groups| {
            LAYOUT.encode(groups, |page, _| self.0.write(page).map(|page| pages.push(page)))
        })?;
        Ok(Box::new(pages.into_iter().map(|page| {
            let page = page.read()?;
            LAYOUT
                .decode(&mut Decoder::new(&page))
                .map_err(|error| error.in_file("a temporary file"))
        })))
    }
}
