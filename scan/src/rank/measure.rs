//! Measures true distances, from the vectors in the table. Each row is read once for all query vectors.

use arrow::array::AsArray;
use arrow::datatypes::UInt64Type;
use fragmenta_coverage::{RowId, RowSet};
use fragmenta_filter::Operand;
use fragmenta_format::{Error, Result};
use fragmenta_indexes::{Probe, Top, Vectors};
use fragmenta_planner::Hit;
use rayon::prelude::*;

use super::Context;
use crate::Column;

/// A thread compares each vector with this many query vectors, which then stay in the CPU's cache.
const QUERIES_AT_ONCE: usize = 16;

/// The search for one query vector.
pub(super) struct Nearest<'a> {
    pub(super) probe: &'a Probe,
    /// The nearest rows so far, by their true closeness.
    pub(super) top: Top<RowId>,
}

impl<'a> Nearest<'a> {
    pub(super) fn new(probe: &'a Probe, count: usize) -> Self {
        Self { probe, top: Top::new(count) }
    }

    fn offer(&mut self, column: &Operand, row: RowId, vector: &[f32]) -> Result<()> {
        if vector.len() != self.probe.dimension() {
            return Err(mismatch(column, self.probe.dimension(), vector.len()));
        }
        self.top.offer(self.probe.closeness(vector), row);
        Ok(())
    }

    /// Returns the hits, nearest first. `query` is the position of the query vector.
    pub(super) fn into_hits(self, query: usize) -> Vec<Hit> {
        let hit = |(closeness, row): (f32, RowId)| {
            let (distance, score) = self.probe.metric().distance_and_score(closeness);
            let mut hit = Hit::new(row, score, Some(distance));
            hit.query = query;
            hit
        };
        self.top.into_best().map(hit).collect()
    }
}

pub(super) fn mismatch(column: &Operand, asked: usize, stored: usize) -> Error {
    Error::invalid(format!(
        "the query vector has dimension {asked}, and column '{column}' has dimension {stored}"
    ))
}

impl Context<'_> {
    /// Offers each of `rows` to all `searches`.
    pub(super) fn measure_for_all(
        &self,
        column: &Operand,
        rows: RowSet,
        searches: &mut [Nearest<'_>],
    ) -> Result<()> {
        self.read_vectors(column, rows, |vectors| {
            searches.par_chunks_mut(QUERIES_AT_ONCE).try_for_each(|searches| {
                vectors.iter().try_for_each(|(row, vector)| {
                    searches.iter_mut().try_for_each(|search| search.offer(column, *row, vector))
                })
            })
        })
    }

    /// Offers each of `searches` its own set of `rows`.
    pub(super) fn measure_for_each(
        &self,
        column: &Operand,
        rows: &[RowSet],
        searches: &mut [Nearest<'_>],
    ) -> Result<()> {
        let numbered = rows.iter().enumerate();
        let mut wanted = Vec::from_iter(
            numbered.flat_map(|(number, rows)| rows.iter().map(move |row| (row, number))),
        );
        wanted.sort_unstable();
        self.read_vectors(column, rows.iter().collect(), |vectors| {
            for (row, vector) in vectors {
                let later = &wanted[wanted.partition_point(|(other, _)| other < row)..];
                for (_, number) in later.iter().take_while(|(other, _)| other == row) {
                    searches[*number].offer(column, *row, vector)?;
                }
            }
            Ok(())
        })
    }

    /// Passes the vectors of `rows` to `visit`, a batch at a time.
    fn read_vectors(
        &self,
        column: &Operand,
        rows: RowSet,
        mut visit: impl FnMut(&[(RowId, &[f32])]) -> Result<()>,
    ) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let mut columns = Column::each_named(self.reader.manifest.schema(), column.columns())?;
        columns.push(Column::row_id());
        let mut batches = self.reader.plan(columns, None, false)?.within(Some(rows)).run()?;
        for batch in batches.by_ref() {
            let batch = batch?;
            let ids = batch.column(batch.num_columns() - 1).as_primitive::<UInt64Type>();
            let vectors = Vectors::new(&column.evaluate(&batch).map_err(Error::invalid)?)?;
            let with_id = |(row, vector)| (RowId::new(ids.value(row as usize)), vector);
            visit(&Vec::from_iter(vectors.iter().map(with_id)))?;
        }
        self.count(batches.stats());
        Ok(())
    }
}
