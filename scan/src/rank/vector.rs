//! Runs a search for the nearest vectors.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::datatypes::DataType;
use fragmenta_coverage::{RowId, RowSet};
use fragmenta_filter::FilterError;
use fragmenta_format::{Error, Result};
use fragmenta_indexes::{Probe, Ranking, Shortlist, Top, Vectors, nearest};
use fragmenta_planner::{Hit, IndexCoverage, VectorQuery};
use rayon::prelude::*;

use super::Context;
use super::measure::{Nearest, mismatch};
use crate::Reader;
use crate::live::offer_rows;

/// Query vectors are searched in groups that want about this many hits together, which bounds their candidates.
const GROUP_HITS: usize = 1 << 16;

/// If a filter leaves fewer than one row in this many, those rows are read from the table, and the index is not
/// searched.
const SELECTIVE: u64 = 64;

impl Reader {
    /// Validates the query's vectors and prepares them for its metric. Also returns the index with that metric, if there
    /// is one.
    pub(super) fn probes(
        &self,
        query: &VectorQuery,
    ) -> Result<(Vec<Probe>, Option<&Arc<IndexCoverage>>)> {
        let field = query
            .column
            .resolve(self.readable_schema())
            .map_err(|error| self.filter_error(error))?;
        if !Vectors::fit(field.data_type()) {
            return Err(Error::invalid(FilterError::wrong_type(&field, "a list of floats")));
        }
        let (min, max) = (query.min_distance, query.max_distance);
        if min.partial_cmp(&max).is_none_or(Ordering::is_gt) {
            return Err(Error::invalid(format!(
                "min_distance, {min}, must be at most max_distance, {max}"
            )));
        }
        let metric = query.metric.unwrap_or_else(|| self.metric(&query.column));
        let probe = |vector: &Vec<f32>| match field.data_type() {
            DataType::FixedSizeList(_, size) if *size as usize != vector.len() => {
                Err(mismatch(&query.column, vector.len(), *size as usize))
            }
            _ if vector.is_empty() => Err(Error::invalid("the query vector has dimension 0")),
            _ => Probe::new(metric, vector),
        };
        let probes = query.vectors().iter().map(probe).collect::<Result<_>>()?;
        Ok((probes, self.ranked_index(&query.column, Ranking::Vector(metric))))
    }
}

/// Returns, for each query vector, the nearest `count` rows within the query's range of distances. The rows that are
/// too near are found like any others, so that the recall beyond them is the usual one.
pub(super) fn search(
    context: &Context<'_>,
    query: &VectorQuery,
    count: usize,
) -> Result<Vec<Vec<Hit>>> {
    let (probes, index) = context.reader.probes(query)?;
    let mut lists = vec![Vec::new(); probes.len()];
    let mut pending = Vec::from_iter(0..probes.len());
    let mut asked = count;
    while !pending.is_empty() {
        let mut most_too_near = 0;
        for group in std::mem::take(&mut pending).chunks(GROUP_HITS.div_ceil(asked)) {
            let mut searches =
                Vec::from_iter(group.iter().map(|number| Nearest::new(&probes[*number], asked)));
            find_nearest(context, query, index, &mut searches)?;
            for (number, search) in group.iter().zip(searches) {
                let mut hits = search.into_hits(*number);
                let too_near = hits.partition_point(|hit| hit.distance < Some(query.min_distance));
                if hits.len() < asked || hits.len() - too_near >= count {
                    hits.retain(|hit| hit.distance <= Some(query.max_distance));
                    lists[*number] = hits.into_iter().skip(too_near).take(count).collect();
                } else {
                    pending.push(*number);
                    most_too_near = most_too_near.max(too_near);
                }
            }
        }
        asked = most_too_near.saturating_mul(4).saturating_add(count);
    }
    Ok(lists)
}

fn find_nearest(
    context: &Context<'_>,
    query: &VectorQuery,
    index: Option<&Arc<IndexCoverage>>,
    searches: &mut [Nearest<'_>],
) -> Result<()> {
    let live = context.reader.manifest.fragments().live();
    let allowed = context.allowed.as_ref().unwrap_or(live);
    let covered =
        index.filter(|index| context.is_fast(index)).map(|index| allowed - &index.unbuilt);
    let allowed = covered.as_ref().unwrap_or(allowed);
    let Some(index) =
        index.filter(|_| context.use_indexes && allowed.len() * SELECTIVE >= live.len())
    else {
        return context.measure_for_all(&query.column, allowed.clone(), searches);
    };
    let candidates = search_index(context, query, index, searches)?;
    context.measure_for_all(&query.column, &index.uncovered & allowed, searches)?;
    let best = Vec::from_iter(candidates.iter().map(|found| found.best.clone()));
    context.measure_for_each(&query.column, &best, searches)?;

    // Also measure the rows whose codes are too coarse to rule them out.
    let unsure = |(found, search): (Candidates, &Nearest<'_>)| {
        let mut unsure = RowSet::new();
        for (segment, mut rows) in index.segments.iter().zip(found.doubtful) {
            rows.retain(|(upper_bound, _)| *upper_bound > search.top.threshold());
            rows.sort_unstable_by_key(|(_, ordinal)| *ordinal);
            let spans = rows.iter().map(|(_, ordinal)| *ordinal..ordinal.saturating_add(1));
            unsure |= &segment.built.rows_at(spans);
        }
        &unsure - &found.best
    };
    let unsure = Vec::from_iter(candidates.into_iter().zip(&*searches).map(unsure));
    context.measure_for_each(&query.column, &unsure, searches)
}

/// The rows that an index of codes has found for one query vector, whose true distances are not yet known.
#[derive(Default)]
struct Candidates {
    /// The rows with the nearest codes.
    best: RowSet,
    /// For each segment, the rows that may be among the nearest, as (upper bound on closeness, ordinal).
    doubtful: Vec<Vec<(f32, u32)>>,
}

/// Searches every segment for each of `searches`. An index of whole vectors fills in their hits, and leaves no
/// candidates.
fn search_index(
    context: &Context<'_>,
    query: &VectorQuery,
    index: &IndexCoverage,
    searches: &mut [Nearest<'_>],
) -> Result<Vec<Candidates>> {
    let Context { reader, files, allowed, .. } = context;
    files.open_ahead(&index.segments)?;
    let masks = Vec::from_iter(index.segments.iter().map(|segment| {
        let live_rows =
            reader.derived.live_segments.of(segment, reader.manifest.fragments().live());
        live_rows.mask(segment, allowed.as_ref())
    }));
    let is_exact = index.method.is_some_and(|method| method.is_exact());
    let factor = if is_exact { 1 } else { query.refine_factor.max(1) as usize };
    let lists = query.nprobes.map(|lists| lists as usize);
    let run = |search: &mut Nearest<'_>| {
        let count = search.top.capacity();
        let mut near = Top::<RowId>::new(count.saturating_mul(factor));
        let mut shortlist = Shortlist::new(count);
        let mut found = Candidates::default();
        for (segment, mask) in index.segments.iter().zip(&masks) {
            let mut segment_top = near.above();
            files.with_segment(&segment.file, |file| {
                nearest(file, search.probe, lists, mask.as_ref(), &mut segment_top, &mut shortlist)
            })?;
            offer_rows(segment, segment_top, &mut near);
            found.doubtful.push(shortlist.take());
        }
        match is_exact {
            true => search.top = near,
            false => found.best = near.into_best().map(|(_, row)| row).collect(),
        }
        Ok(found)
    };
    searches.par_iter_mut().map(run).collect()
}
