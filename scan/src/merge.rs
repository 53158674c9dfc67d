//! Opens the inputs of a segment merge, and maps their ordinals to those of the result.

use std::sync::Arc;

use fragmenta_coverage::{RowList, RowSet};
use fragmenta_format::{BlockFile, Fragment, Result, Segment};
use fragmenta_indexes::{
    Job, MergeInput, Method, Renumbering, SegmentFile, Written, rows_per_range,
};

use crate::{KeyReader, Reader};

impl Reader {
    /// Merges `inputs` into segments of `rows`, the live rows that they cover. The result is the same as a build of
    /// those rows.
    ///
    /// It rebuilds from the table if the method cannot merge. It also does so for a range build, whose scattered rows
    /// would take more memory to renumber than to sort.
    pub fn merge(
        &self,
        method: &dyn Method,
        keys: &KeyReader,
        inputs: &[&Arc<Segment>],
        rows: &RowList,
        job: Job<'_>,
    ) -> Result<Vec<Written>> {
        if !method.can_merge() || rows_per_range(job.options).is_some() {
            return method.build(&keys.of(&self.sources(rows.set())), job);
        }
        let folder = self.files.folder();
        let files = folder.each(inputs, |segment| {
            let folder = self.files.folder_for_segment(&segment.file)?;
            BlockFile::open(&folder, &segment.file).map(|file| (folder, file))
        })?;
        let merged = inputs.iter().zip(&files).map(|(segment, (folder, file))| {
            let kept = segment.coverage.mask(rows.set());
            let ordinals =
                Renumbering::new(segment.built.positions_of(&kept), rows.positions_of(&kept));
            MergeInput { file: SegmentFile::new(folder, file, &()), ordinals }
        });
        method.merge(&merged.collect::<Vec<MergeInput<'_>>>(), job)
    }

    /// Groups the live rows among `rows` by fragment.
    pub(crate) fn sources(&self, rows: &RowSet) -> Vec<(Arc<Fragment>, RowSet)> {
        self.manifest
            .fragments()
            .locate(rows)
            .into_iter()
            .map(|(fragment, rows)| (fragment.clone(), rows))
            .collect()
    }
}
