//! Reads whole segments: to merge them, and to check them against the table.

use std::collections::BTreeMap;
use std::sync::Arc;

use fragmenta_coverage::{RowId, RowList, RowSet};
use fragmenta_filter::{KeyRange, KeySet};
use fragmenta_format::{BlockFile, BlockWriter, Error, FileRef, IndexDefinition, Result, Segment};
use fragmenta_indexes::{KeySource, MergeInput, Method, SegmentFile};
use fragmenta_planner::IndexCoverage;

use crate::search::covered;
use crate::{Reader, SegmentKeys};

/// A method that keeps no exact keys is asked about at most so many groups of them.
const INEXACT_PROBES: usize = 4096;

impl Reader {
    /// Writes one segment of `rows`, which are the live rows that `inputs` cover.
    /// Only a method that keeps no exact keys reads the table for it.
    pub fn merge(
        &self,
        method: &dyn Method,
        definition: &IndexDefinition,
        inputs: &[&Arc<Segment>],
        rows: &RowList,
        out: BlockWriter,
    ) -> Result<FileRef> {
        if !method.is_exact() {
            return method.build(&self.keys(definition, rows.set())?, &definition.options, out);
        }
        let folder = self.files.folder();
        let files = inputs
            .iter()
            .map(|segment| BlockFile::open(folder, &segment.file))
            .collect::<Result<Vec<BlockFile>>>()?;
        let mut merged = Vec::new();
        for (segment, file) in inputs.iter().zip(&files) {
            let (kept, mut ordinals) =
                (segment.coverage.mask(rows.set()), vec![None; segment.built.count() as usize]);
            let (old, new) = (segment.built.positions_of(&kept), rows.positions_of(&kept));
            old.into_iter()
                .flatten()
                .zip(new.into_iter().flatten())
                .for_each(|(old, new)| ordinals[old as usize] = Some(new));
            merged.push(MergeInput { file: SegmentFile::new(folder, file, &()), ordinals });
        }
        method.merge(&merged, &definition.options, out)
    }

    /// Fails unless `segment` finds each live row that it covers under the key that the table has for it, and under no other.
    pub fn verify_segment(&self, index: &IndexCoverage, segment: &Segment) -> Result<()> {
        let (Some(method), live) = (index.method, self.manifest.fragments().live()) else {
            return Ok(());
        };
        let rows = segment.coverage.mask(live);
        let (source, mut ids) = (self.keys(&index.index.definition, &rows)?, rows.iter());
        let mut by_key: BTreeMap<Option<Vec<u8>>, Vec<RowId>> =
            BTreeMap::from([(None, Vec::new())]);
        for part in 0..source.lengths().len() {
            let keys = source.read(part)?;
            (0..keys.len())
                .zip(ids.by_ref())
                .for_each(|(row, id)| by_key.entry(keys.get(row)).or_default().push(id));
        }
        let groups: Vec<(Option<Vec<u8>>, Vec<RowId>)> = by_key.into_iter().collect();
        for probe in
            groups.chunks(if method.is_exact() { 1 } else { groups.len().div_ceil(INEXACT_PROBES) })
        {
            let points = probe
                .iter()
                .flat_map(|(key, _)| key)
                .map(|key| KeyRange { start: key.clone(), end: Some([key, &[0][..]].concat()) });
            let keys = KeySet::new(points, probe[0].0.is_none());
            let found =
                self.files.with_segment(&segment.file, |file| method.search(file, &keys))?;
            let expected: RowSet = probe.iter().flat_map(|(_, rows)| rows).copied().collect();
            let sure = &covered(segment, &found.sure) & live;
            if !sure.is_subset(&expected)
                || !(&expected - &sure).is_subset(&covered(segment, &found.maybe))
            {
                let detail = format!(
                    "index '{}' does not agree with the table",
                    index.index.definition.name
                );
                return Err(Error::corrupt(&self.files.folder().locate(&segment.file)?, detail));
            }
        }
        Ok(())
    }

    fn keys(&self, definition: &IndexDefinition, rows: &RowSet) -> Result<SegmentKeys> {
        let sources: Vec<_> = self
            .manifest
            .fragments()
            .locate(rows)
            .into_iter()
            .map(|(fragment, own)| (fragment.clone(), own))
            .collect();
        SegmentKeys::new(&self.files, self.manifest.schema(), definition, &sources)
    }
}
