//! Checks a segment against the table.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use fragmenta_coverage::{RowId, RowSet};
use fragmenta_filter::{
    Geometries, KeyRange, KeySet, Keys, Labels, Lists, Pattern, Query, Region, Relation, Words,
    texts,
};
use fragmenta_format::{Error, Result, Segment};
use fragmenta_indexes::{KeySource, Method, Ranking, keys_of};
use fragmenta_planner::IndexCoverage;

use crate::search::search_segment;
use crate::{KeyReader, Reader};

/// The number of rows that are sampled to verify a segment that does not store each row's exact key.
const SAMPLE_ROWS: u64 = 2048;

impl Reader {
    /// Fails unless `segment` finds each live row that it covers by the key that the table holds for that row. A
    /// segment of exact keys must also find the row under no other key. Other segments are checked on a sample.
    pub fn verify_segment(
        &self,
        index: &IndexCoverage,
        keys: &KeyReader,
        segment: &Segment,
    ) -> Result<()> {
        let (Some(method), live) = (index.method, self.manifest.fragments().live()) else {
            return Ok(());
        };
        let check = |query: &Query, expected: &RowSet, is_whole: bool| {
            let found = search_segment(&self.files, method, segment, query, false)?;
            if expected.is_subset(&found.possible)
                && (!is_whole || (&found.possible & live) == *expected)
            {
                return Ok(());
            }
            let detail =
                format!("index '{}' does not agree with the table", index.index.definition.name);
            Err(Error::corrupt(&self.files.folder().describe(&segment.file), detail))
        };

        let rows = segment.coverage.mask(live);
        let source = keys.of(&self.sources(&rows));
        let mut ids = rows.iter();
        let mut by_key: BTreeMap<Option<Vec<u8>>, Vec<RowId>> = BTreeMap::new();
        for part in 0..source.lengths().len() {
            let part = source.read(part)?;
            let part_rows = (0..part.num_rows())
                .zip(ids.by_ref().take(part.num_rows()).collect::<Vec<RowId>>());
            if method.is_exact()
                && method.serves(&Query::Keys(only(None)))
                && let Ok(keys) = keys_of(&part)
            {
                part_rows.for_each(|(row, id)| by_key.entry(keys.get(row)).or_default().push(id));
                continue;
            }
            for (row, id) in part_rows.step_by(rows.len().div_ceil(SAMPLE_ROWS) as usize) {
                probe(method, index.ranking, &part.slice(row, 1))
                    .map_or(Ok(()), |query| check(&query, &RowSet::consecutive(id, 1), false))?;
            }
        }
        by_key
            .into_iter()
            .map(|(key, rows)| (Query::Keys(only(key)), rows))
            .filter(|(query, _)| method.serves(query))
            .try_for_each(|(query, rows)| check(&query, &rows.into_iter().collect(), true))
    }
}

fn only(key: Option<Vec<u8>>) -> KeySet {
    KeySet::new(key.as_deref().map(KeyRange::point), key.is_none())
}

/// Returns a query that `row` passes and that `method` serves, if there is one.
fn probe(method: &dyn Method, ranking: Option<Ranking>, row: &RecordBatch) -> Option<Query> {
    let field = row.schema_ref().field(0);
    let value = row.column(0);
    if let Some(Ranking::Text(analyzer)) = ranking {
        let words = Words::new(
            texts(value).ok()?.iter().next()??,
            analyzer.with_position.then_some(0),
            analyzer,
        )
        .ok()?;
        return (!words.terms.is_empty()).then_some(Query::Words(words, true));
    }
    let key = Keys::encode(value).ok().map(|keys| Query::Keys(only(keys.get(0))));
    let labels = || {
        let Lists { elements, spans } = Lists::of(value).ok().filter(|_| value.is_valid(0))?;
        let keys = Keys::encode(&elements).ok()?;
        let sets =
            spans[0].clone().filter_map(|element| keys.get(element)).map(|key| only(Some(key)));
        Some(Query::Labels(Labels(sets.collect()), true))
    };
    let shape = || {
        let geometry = Geometries::new(field, value)
            .ok()?
            .get(0)
            .ok()?
            .filter(|shape| shape.bounds().is_some())?;
        Some(Query::Shape(Region::new(Relation::Intersects, geometry), true))
    };
    let text = || Some(Query::Text(Pattern::substring(texts(value).ok()?.iter().next()??), true));
    let served = |query: Option<Query>| query.filter(|query| method.serves(query));
    served(key).or_else(|| served(labels().or_else(shape).or_else(text)))
}
