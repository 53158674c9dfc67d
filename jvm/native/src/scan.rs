//! The native side of `Scanner` and `Search`.

use fragmenta::{
    FragmentId, HybridQuery, Result, RowId, SearchMode, SearchQuery, Snapshot, TextQuery,
    VectorQuery, Warning,
};
use fragmenta_planner::Route;
use fragmenta_sql::operand;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::Port;
use crate::handles::Handle;
use crate::values::{Sql, texts};
use crate::{dataset, portable};

/// What Java wants to know about a scan.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Wanted {
    Rows,
    Count,
    Plan,
    Candidates,
}

#[derive(Deserialize)]
pub(crate) struct Scan {
    dataset: Handle<Snapshot>,
    wanted: Wanted,
    columns: Option<Vec<String>>,
    filter: Option<Sql>,
    fragments: Option<Vec<u32>>,
    rows: Option<Vec<u64>>,
    limit: Option<u64>,
    batch_size: Option<usize>,
    is_portable: bool,
    /// Whether a change will act on the rows. Such a scan skips no row, and refuses stale cells.
    is_for_change: bool,
}

impl Scan {
    pub(crate) fn run(self, port: &Port) -> Result<()> {
        let snapshot = self.dataset;
        let mut scan = self.columns.into_iter().fold(snapshot.scan(), fragmenta::Scan::select);
        if let Some(filter) = &self.filter {
            scan = scan.filter(filter.predicate(&snapshot, &port.monitor)?);
        }
        if let Some(ids) = self.fragments {
            scan = scan.in_fragments(ids.into_iter().map(FragmentId::new))?;
        }
        if let Some(ids) = self.rows {
            scan = scan.among(ids.into_iter().map(RowId::new));
        }
        let scan = self.limit.into_iter().fold(scan, fragmenta::Scan::limit);
        let mut scan = self.batch_size.into_iter().fold(scan, fragmenta::Scan::batch_size);
        if self.is_for_change {
            scan = scan.search_mode(SearchMode::Full);
            Warning::refuse_stale(&scan.warnings()?)?;
        }
        match self.wanted {
            Wanted::Rows => {
                let batches = scan.batches()?;
                port.reply(json!({ "warnings": texts(&scan.warnings()?) }))?;
                portable::send_rows(port, &batches.schema().clone(), batches, self.is_portable)
            }
            Wanted::Count => {
                port.reply(json!({ "count": scan.count()?, "warnings": texts(&scan.warnings()?) }))
            }
            Wanted::Plan => {
                let schema = portable::schema(&*scan.schema()?, self.is_portable);
                port.reply(
                    json!({ "schema": dataset::schema_message(&schema)?, "text": scan.explain()? }),
                )
            }
            Wanted::Candidates => {
                // With a column, the scan lists even the rows that an index is sure of.
                let found = scan.clone().select([fragmenta::ROW_ID]).batches()?.candidates();
                let found = Vec::from_iter(found.into_iter().map(|(id, rows)| (id.get(), rows)));
                port.reply(json!({ "fragments": found, "warnings": texts(&scan.warnings()?) }))
            }
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Query {
    Text {
        column: String,
        query: String,
    },
    /// The vector comes as the bits of its floats, because JSON has no NaN.
    Vector {
        column: String,
        bits: Vec<i32>,
        options: String,
    },
    Hybrid {
        routes: Vec<(Query, f64)>,
        ranker: String,
    },
}

impl Query {
    fn on(self, snapshot: &Snapshot) -> Result<SearchQuery> {
        Ok(match self {
            Self::Text { column, query } => {
                TextQuery::parse(operand(snapshot, &column), &query)?.into()
            }
            Self::Vector { column, bits, options } => {
                let vector =
                    Vec::from_iter(bits.into_iter().map(|bits| f32::from_bits(bits as u32)));
                VectorQuery::new(operand(snapshot, &column), vector).with_options(&options)?.into()
            }
            Self::Hybrid { routes, ranker } => {
                let route = |(query, weight): (Self, f64)| {
                    Ok(Route::new(query.on(snapshot)?).weight(weight))
                };
                let routes = routes.into_iter().map(route).collect::<Result<Vec<_>>>()?;
                HybridQuery::new(routes, ranker.parse()?)?.into()
            }
        })
    }
}

#[derive(Deserialize)]
pub(crate) struct Search {
    dataset: Handle<Snapshot>,
    query: Query,
    count: usize,
    filter: Option<Sql>,
}

impl Search {
    pub(crate) fn run(self, port: &Port) -> Result<Value> {
        let snapshot = self.dataset;
        let mut search = snapshot.search(self.query.on(&snapshot)?, self.count);
        if let Some(filter) = &self.filter {
            search = search.filter(filter.predicate(&snapshot, &port.monitor)?);
        }
        let hits =
            search.hits()?.into_iter().map(|hit| (hit.row.get(), hit.score.to_bits() as i32));
        Ok(json!({ "hits": Vec::from_iter(hits), "warnings": texts(&search.warnings()?) }))
    }
}
