//! Writes an ivf segment. Each round of rows that fits the budget becomes one shard.

use std::collections::HashSet;

use arrow::array::RecordBatch;
use arrow::datatypes::ToByteSlice;
use fragmenta_format::{BlockWriter, Error, FileRef, Result};
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use super::cluster::{Point, Space};
use super::distance::scale_for;
use super::layout::Shard;
use super::page::{Form, Page};
use super::{Vectors, calibrate, quantize};
use crate::Metric;
use crate::codec::Encoder;
use crate::source::PartLoader;
use crate::{Budget, Job, KeySource};

/// By default, a shard of at most this many rows has a single list, which is searched exhaustively.
const FEW_ROWS: usize = 1024;

/// The lists of `ivf_sq` are this many times as long as those of the other methods. Its codes are faster to scan than
/// floats, and fewer lists are faster to build.
const LONGER_LISTS: usize = 5;

/// The number of sample rows per list that k-means is trained on.
const SAMPLE_PER_LIST: usize = 32;

/// The number of rows that serve as trial queries when a shard is calibrated.
const TRIALS: usize = 128;

/// The memory per row, apart from its vector, while rows are assigned to lists.
const POINT_BYTES: usize = 96;

pub(super) struct Builder {
    pub(super) metric: Metric,
    pub(super) lists: Option<u32>,
    pub(super) form: Form,
    pub(super) bits: u32,
}

impl Builder {
    pub(super) fn build(&self, keys: &dyn KeySource, job: Job<'_>) -> Result<FileRef> {
        let mut loader = PartLoader::new(keys, job.budget)?;
        let mut out = (job.create)()?;
        let mut shards = Vec::new();
        let mut dimension = None;
        while !loader.is_done() {
            let parts = loader.next_round(|first: u32, part: &RecordBatch| {
                let vectors = Vectors::new(part.column(0))?;
                let bytes = vectors.bytes() + part.num_rows() * POINT_BYTES;
                Ok(((first, vectors, part.schema()), bytes))
            })?;
            let points = parts.iter().flat_map(|(first, vectors, _)| {
                vectors.iter().map(move |(row, vector)| (first + row, vector))
            });
            let points: Vec<Point<'_>> =
                points.filter(|(_, vector)| scale_for(self.metric, vector).is_some()).collect();
            let Some((_, first)) = points.first() else { continue };
            let wanted = *dimension.get_or_insert(first.len());
            if let Some((_, other)) = points.iter().find(|(_, vector)| vector.len() != wanted) {
                let column = parts[0].2.field(0).name();
                return Err(Error::invalid(format!(
                    "column '{column}' has vectors of dimension {wanted} and of dimension {}",
                    other.len()
                )));
            }
            let shard = self.write_lists(&points, job.budget, &mut out)?;
            shards.push(out.blocks());
            out.write(&shard.encode())?;
        }
        out.finish(&Encoder::default().number(dimension.unwrap_or(0) as u32).list(&shards).finish())
    }

    fn write_lists(
        &self,
        points: &[Point<'_>],
        budget: Budget,
        out: &mut BlockWriter,
    ) -> Result<Shard> {
        let default_count = match points.len() {
            ..=FEW_ROWS => 1,
            rows if self.form == Form::Bytes => rows.isqrt() / LONGER_LISTS,
            rows => rows.isqrt(),
        };
        let count = self.lists.map_or(default_count, |lists| lists as usize);
        let drawn = distinct_sample(points, TRIALS + count.saturating_mul(SAMPLE_PER_LIST));
        let (trials, sample) = drawn.split_at(TRIALS.min(drawn.len() / 4));
        let count = count.min(sample.len());
        let space = Space::new(self.metric, sample);
        let mut centres = space.centres(sample, count);
        let owners =
            if count == 1 { vec![0; points.len()] } else { space.assign(points, &centres) };
        let sparse = calibrate::sparse_trials(&space, &centres, points, &owners, TRIALS);
        centres
            .iter_mut()
            .zip(space.origin.iter().cycle())
            .for_each(|(value, origin)| *value += origin);

        let mut lists: Vec<Vec<Point<'_>>> = vec![Vec::new(); count];
        points.iter().zip(&owners).for_each(|(point, owner)| lists[*owner as usize].push(*point));
        let sizes = lists.iter().map(|list| list.len() as u32).collect();
        let groups = |list| match self.form {
            Form::Floats => vec![list],
            Form::Bytes | Form::Rotated => quantize::by_scale(list, self.metric),
        };
        let lists: Vec<Vec<Vec<Point<'_>>>> = lists.into_par_iter().map(groups).collect();
        let rows = self.form.page_rows(space.dimension());
        let mut blocks = vec![out.blocks()];
        let mut pages: Vec<&[Point<'_>]> = Vec::new();
        for groups in &lists {
            pages.extend(groups.iter().flat_map(|group| group.chunks(rows)));
            blocks.push(out.blocks() + pages.len() as u32);
        }
        let mut shard = Shard { reach: f32::INFINITY, sizes, blocks, centres };
        if count > 1 && trials.len() == TRIALS {
            let reaches = [trials, &sparse].into_iter().filter(|trials| !trials.is_empty());
            shard.reach = reaches
                .map(|trials| {
                    calibrate::reach(self.metric, &space, &shard, points, &owners, trials)
                })
                .fold(0.0, f32::max);
        }

        for pages in pages.chunks(8 * budget.workers()) {
            let encoded: Vec<Vec<u8>> = pages
                .par_iter()
                .map(|page| Page::encode(page, self.metric, self.form, self.bits))
                .collect();
            encoded.iter().try_for_each(|page| out.write(page))?;
        }
        Ok(shard)
    }
}

/// Returns up to `max_points` points with distinct vectors, in pseudo-random order. Duplicates of one vector would
/// crowd the other vectors out of the centres and trial queries.
fn distinct_sample<'a>(points: &[Point<'a>], max_points: usize) -> Vec<Point<'a>> {
    let mut shuffled = points.to_vec();
    let mut seen = HashSet::new();
    shuffled.par_sort_by_cached_key(|(row, _)| xxh3_64(&row.to_le_bytes()));
    let is_new = |(_, vector): &Point<'_>| seen.insert(xxh3_64(vector.to_byte_slice()));
    shuffled.into_iter().filter(is_new).take(max_points).collect()
}
