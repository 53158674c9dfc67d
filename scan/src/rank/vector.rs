//! Runs a search for the nearest vectors.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, UInt64Type};
use fragmenta_coverage::{RowId, RowSet};
use fragmenta_filter::FilterError;
use fragmenta_format::{Error, Result};
use fragmenta_indexes::{Probe, Ranking, Shortlist, Top, Vectors, nearest};
use fragmenta_planner::{Hit, IndexCoverage, VectorQuery};

use super::Context;
use crate::live::offer_rows;
use crate::{Column, Reader};

/// If a filter leaves fewer than one row in this many, those rows are read from the table, and the index is not
/// searched.
const SELECTIVE: u64 = 64;

impl Reader {
    /// Validates the query's vector and prepares it for its metric. Also returns the index with that metric, if there
    /// is one.
    pub(super) fn probe(
        &self,
        query: &VectorQuery,
    ) -> Result<(Probe, Option<&Arc<IndexCoverage>>)> {
        let field = query
            .column
            .resolve(self.readable_schema())
            .map_err(|error| self.filter_error(error))?;
        match field.data_type() {
            other if !Vectors::fit(other) => {
                return Err(Error::invalid(FilterError::wrong_type(&field, "a list of floats")));
            }
            DataType::FixedSizeList(_, size) if *size as usize != query.vector.len() => {
                return Err(mismatch(query, *size as usize));
            }
            _ if query.vector.is_empty() => {
                return Err(Error::invalid("the query vector has dimension 0"));
            }
            _ => {}
        }
        let (min, max) = (query.min_distance, query.max_distance);
        if min.partial_cmp(&max).is_none_or(Ordering::is_gt) {
            return Err(Error::invalid(format!(
                "min_distance, {min}, must be at most max_distance, {max}"
            )));
        }
        let metric = query.metric.unwrap_or_else(|| self.metric(&query.column));
        let index = self.ranked_index(&query.column, Ranking::Vector(metric));
        Ok((Probe::new(metric, &query.vector)?, index))
    }
}

fn mismatch(query: &VectorQuery, stored: usize) -> Error {
    Error::invalid(format!(
        "the query vector has dimension {}, and column '{}' has dimension {stored}",
        query.vector.len(),
        query.column
    ))
}

/// Returns the nearest `count` rows within the query's range of distances. The rows that are too near are found like
/// any others, so that the recall beyond them is the usual one.
pub(super) fn search(context: &Context<'_>, query: &VectorQuery, count: usize) -> Result<Vec<Hit>> {
    let mut asked = count;
    loop {
        let mut hits = nearest_rows(context, query, asked)?;
        let too_near = hits.partition_point(|hit| hit.distance < Some(query.min_distance));
        if hits.len() < asked || hits.len() - too_near >= count {
            hits.retain(|hit| hit.distance <= Some(query.max_distance));
            return Ok(hits.into_iter().skip(too_near).take(count).collect());
        }
        asked = too_near.saturating_mul(4).saturating_add(count);
    }
}

fn nearest_rows(context: &Context<'_>, query: &VectorQuery, count: usize) -> Result<Vec<Hit>> {
    let reader = context.reader;
    let mut top = Top::new(count);
    let (probe, index) = reader.probe(query)?;
    let live = reader.manifest.fragments().live();
    let allowed = context.allowed.as_ref().unwrap_or(live);
    let covered =
        index.filter(|index| context.is_fast(index)).map(|index| allowed - &index.unbuilt);
    let allowed = covered.as_ref().unwrap_or(allowed);
    match index.filter(|_| context.use_indexes && allowed.len() * SELECTIVE >= live.len()) {
        None => measure(context, query, &probe, allowed.clone(), &mut top)?,
        Some(index) => {
            let is_exact = index.method.is_some_and(|method| method.is_exact());
            let mut near = Top::new(if is_exact {
                count
            } else {
                count.saturating_mul(query.refine_factor.max(1) as usize)
            });
            let mut shortlist = Shortlist::new(count);
            let mut doubtful = Vec::new();
            context.files.open_ahead(&index.segments)?;
            for segment in &index.segments {
                let mask = reader
                    .derived
                    .live_segments
                    .of(segment, live)
                    .mask(segment, context.allowed.as_ref());
                let mut segment_top = near.above();
                let lists = query.nprobes.map(|lists| lists as usize);
                context.files.with_segment(&segment.file, |file| {
                    nearest(file, &probe, lists, mask.as_ref(), &mut segment_top, &mut shortlist)
                })?;
                offer_rows(segment, segment_top, &mut near);
                doubtful.push((segment, shortlist.take()));
            }
            let mut unmeasured = &index.uncovered & allowed;
            match is_exact {
                true => top = near,
                false => unmeasured |= &near.into_best().map(|(_, row)| row).collect(),
            }
            measure(context, query, &probe, unmeasured.clone(), &mut top)?;
            // Also measure the rows whose codes are too coarse to rule them out.
            let mut unsure = RowSet::new();
            for (segment, mut rows) in doubtful {
                rows.retain(|(upper_bound, _)| *upper_bound > top.threshold());
                rows.sort_unstable_by_key(|(_, ordinal)| *ordinal);
                let spans = rows.iter().map(|(_, ordinal)| *ordinal..ordinal.saturating_add(1));
                unsure |= &segment.built.rows_at(spans);
            }
            measure(context, query, &probe, &unsure - &unmeasured, &mut top)?;
        }
    }
    let hit = |(closeness, row): (f32, RowId)| {
        let (distance, score) = probe.metric().distance_and_score(closeness);
        Hit::new(row, score, Some(distance))
    };
    Ok(top.into_best().map(hit).collect())
}

/// Reads the vectors of `rows` from the table, and offers each row to `top` with its exact closeness.
fn measure(
    context: &Context<'_>,
    query: &VectorQuery,
    probe: &Probe,
    rows: RowSet,
    top: &mut Top<RowId>,
) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    let mut columns = Column::each_named(context.reader.manifest.schema(), query.column.columns())?;
    columns.push(Column::row_id());
    let mut batches = context.reader.plan(columns, None, false)?.within(Some(rows)).run()?;
    for batch in batches.by_ref() {
        let batch = batch?;
        let ids = batch.column(batch.num_columns() - 1).as_primitive::<UInt64Type>();
        for (row, vector) in
            Vectors::new(&query.column.evaluate(&batch).map_err(Error::invalid)?)?.iter()
        {
            if vector.len() != probe.dimension() {
                return Err(mismatch(query, vector.len()));
            }
            top.offer(probe.closeness(vector), RowId::new(ids.value(row as usize)));
        }
    }
    context.count(batches.stats());
    Ok(())
}
