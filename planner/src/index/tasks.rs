//! Splits an index build into tasks.

use std::sync::Arc;

use fragmenta_coverage::{RowList, RowSet};
use fragmenta_format::{
    Error, Fragment, IndexDefinition, Manifest, Options, Properties, Result, Sizing,
};
use fragmenta_indexes::{count_option, rows_per_range};

use super::IndexTask;
use crate::{Origin, balance};

pub(super) const NUM_SEGMENTS: &str = "num_segments";
pub(super) const ROWS_PER_RANGE: &str = "rows_per_range";

/// By default a build makes one segment for this many rows, so that machines can share a large
/// build.
pub(crate) const SEGMENT_ROWS: u64 = 32 << 20;

/// The minimum number of rows for which a build gives a worker a segment of its own.
const WORKER_ROWS: u64 = 64 << 10;

type Sources = Vec<(Arc<Fragment>, RowSet)>;

/// The settings that decide how one build is split into tasks.
pub(super) struct TaskSizing {
    num_segments: Option<u32>,
    sizing: Sizing,
    /// The sizing that the build's own options ask for, without the table's properties.
    asked: Sizing,
    workers: u64,
}

impl TaskSizing {
    /// Removes the sizing options from `given`, and reads them. They override the table's
    /// properties.
    pub(super) fn take(
        given: &mut Options,
        manifest: &Manifest,
        method: &str,
        workers: usize,
    ) -> Result<Self> {
        let build_options: Options =
            given.extract_if(.., |name, _| Properties::is_for_builds(name)).collect();
        build_options.iter().try_for_each(|(name, value)| Properties::check(name, Some(value)))?;
        let default_sizing = Properties::new(&Options::new()).sizing(method);
        for (name, value) in &build_options {
            if Properties::new(&[(name.clone(), value.clone())].into()).sizing(method)
                == default_sizing
            {
                return Err(Error::invalid(format!("option '{name}' is not for a {method} index")));
            }
        }
        let asked = Properties::new(&build_options).sizing(method);
        let count = given.remove(NUM_SEGMENTS);
        if count.is_some() && asked.rows.or(asked.segments).is_some() {
            return Err(Error::invalid(format!(
                "option '{NUM_SEGMENTS}' does not go with another option that sizes the segments"
            )));
        }
        Ok(Self {
            num_segments: count.map(|value| count_option(NUM_SEGMENTS, &value)).transpose()?,
            sizing: manifest.engine_properties().under(&build_options).sizing(method),
            asked,
            workers: workers as u64,
        })
    }

    /// Fails if a sizing option was given, for a plan that builds nothing.
    pub(super) fn check_unused(&self) -> Result<()> {
        let Sizing { rows, segments, threads, .. } = self.asked;
        match rows.or(segments).or(threads).is_some() || self.num_segments.is_some() {
            true => Err(Error::invalid(format!(
                "with train = false nothing is built; give '{NUM_SEGMENTS}' and other sizes to the refresh"
            ))),
            false => Ok(()),
        }
    }

    /// For a new index in range mode, sets `rows_per_range` in `options` to the configured segment size, unless `given`
    /// names it. Fails if the sizing options contradict the ranges.
    pub(super) fn size_ranges(&self, given: &Options, options: &mut Options) -> Result<()> {
        if rows_per_range(options).is_none() {
            return Ok(());
        }
        if self.num_segments.is_some() {
            return Err(Error::invalid(format!(
                "option '{NUM_SEGMENTS}' does not go with build_mode = 'range', where {ROWS_PER_RANGE} sizes the segments"
            )));
        }
        if let Some(rows) = self.sizing.rows.filter(|_| !given.contains_key(ROWS_PER_RANGE)) {
            options.insert(ROWS_PER_RANGE.to_owned(), rows.min(u32::MAX.into()).to_string());
        }
        self.check_ranges(options)
    }

    /// Fails if the requested segment size differs from the `rows_per_range` in the index's
    /// `options`.
    pub(super) fn check_ranges(&self, options: &Options) -> Result<()> {
        match self.asked.rows.zip(rows_per_range(options)) {
            Some((asked, range)) if asked.min(u32::MAX.into()) != u64::from(range) => {
                Err(Error::invalid(format!(
                    "the index has rows_per_range = {range}, so its segments cannot have {asked} rows"
                )))
            }
            _ => Ok(()),
        }
    }

    /// Returns the tasks that index `rows`, which must be live.
    pub(super) fn tasks(
        &self,
        origin: Origin,
        manifest: &Manifest,
        definition: &Arc<IndexDefinition>,
        rows: &RowSet,
    ) -> Vec<IndexTask> {
        let located = manifest.fragments().locate(rows).into_iter();
        let sources: Sources = located.map(|(fragment, rows)| (fragment.clone(), rows)).collect();
        let total = rows.len();
        let max_segments = self.sizing.segments.unwrap_or(u64::MAX);
        let parts = match (self.num_segments, rows_per_range(&definition.options), self.sizing.rows)
        {
            (Some(count), ..) => by_fragments(sources, count.into()),
            (_, Some(_), _) => by_fragments(sources, total.div_ceil(u32::MAX.into())),
            (.., Some(size)) => {
                by_rows(sources, size.max(total.div_ceil(max_segments)).min(u32::MAX.into()))
            }
            _ => by_fragments(
                sources,
                total
                    .div_ceil(SEGMENT_ROWS)
                    .max(self.workers.min(total / WORKER_ROWS))
                    .min(max_segments),
            ),
        };
        let task = |sources: Sources| IndexTask {
            origin,
            definition: definition.clone(),
            schema: manifest.schema().clone(),
            sources,
            location: manifest.engine_properties().external_path().map(str::to_owned),
            max_threads: self.sizing.threads,
        };
        parts.into_iter().map(task).collect()
    }
}

/// Splits `sources` into up to `count` balanced runs of whole fragments.
fn by_fragments(sources: Sources, count: u64) -> Vec<Sources> {
    let weights: Vec<u64> = sources.iter().map(|(_, rows)| rows.len()).collect();
    let mut sources = sources.into_iter();
    balance(&weights, count as usize)
        .into_iter()
        .map(|run| sources.by_ref().take(run.len()).collect())
        .collect()
}

/// Splits `sources` into runs of `size` rows. The last run may be shorter.
pub(crate) fn by_rows(sources: Sources, size: u64) -> Vec<Sources> {
    let (mut parts, mut room): (Vec<Sources>, u64) = (Vec::new(), 0);
    for (fragment, rows) in
        sources.into_iter().filter_map(|(fragment, rows)| Some((fragment, RowList::new(rows)?)))
    {
        let mut start = 0;
        while start < rows.count() {
            if room == 0 {
                parts.push(Vec::new());
                room = size;
            }
            let end = start + room.min((rows.count() - start).into()) as u32;
            let taken = rows.rows_at(std::iter::once(start..end));
            (room, start) = (room - taken.len(), end);
            parts
                .last_mut()
                .into_iter()
                .for_each(|part| part.push((fragment.clone(), taken.clone())));
        }
    }
    parts
}
