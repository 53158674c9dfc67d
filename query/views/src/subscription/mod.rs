//! Subscriptions: the changes of a query's rows, commit by commit.
//!
//! Times are [ticks](fragmenta::DatabaseSnapshot::tick). A subscription computes a change only when it is polled, so one
//! that nobody reads holds nothing but its state.

mod envelope;
mod timeline;
mod tracked;

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use fragmenta::{Database, Error, Result, SearchMode};
use fragmenta_format::Definition;

use self::envelope::Envelope;
use self::timeline::Timeline;
use self::tracked::TrackedQuery;
use crate::planner::Planner;

/// What a subscription sends, and for which times.
#[derive(Clone, Debug, Default)]
pub struct SubscriptionOptions {
    /// Whether the rows at the start are left out.
    pub skips_snapshot: bool,
    /// Whether to send progress rows, each of which says that all changes before its time have been sent.
    pub has_progress: bool,
    /// The number of leading columns that form the key of `ENVELOPE UPSERT`, or 0 for plain deltas.
    pub key_columns: usize,
    /// The time to start at. The default is that of the last commit.
    pub as_of: Option<i64>,
    /// The first time whose changes are not sent.
    pub up_to: Option<i64>,
}

type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// A running subscription. Its calls block.
pub struct Subscription {
    timeline: Timeline,
    query: TrackedQuery,
    envelope: Envelope,
    /// The rows that are computed, and not yet returned.
    unsent: Batches,
    /// The time of the last row of progress.
    progress: i64,
    up_to: i64,
}

impl Subscription {
    /// Computes the state of the query in `definition` at the start.
    pub fn start(
        database: &Database,
        planner: Arc<dyn Planner>,
        definition: Definition,
        options: &SubscriptionOptions,
    ) -> Result<Self> {
        let (database, definition) =
            (database.with_search_mode(SearchMode::Full), Arc::new(definition));
        let (mut timeline, snapshot) =
            Timeline::start(&database, definition.clone(), options.as_of)?;
        let up_to = options.up_to.unwrap_or(i64::MAX);
        if options.as_of.is_some_and(|as_of| as_of > up_to) {
            return Err(Error::invalid("UP TO must not be earlier than AS OF"));
        }
        let (query, rows) =
            TrackedQuery::start(planner, definition, snapshot, !options.skips_snapshot)?;
        if query.reads_clock {
            timeline.follow_clock();
        }
        let (envelope, time) = (Envelope::new(&query.schema, options)?, timeline.time());
        let rows = rows.filter(|_| time < up_to);
        let rows =
            rows.map(|rows| envelope.changes(time, &rows, &query.codec, &database)).transpose()?;
        let unsent =
            Box::new(envelope.progress(time).into_iter().chain(rows.into_iter().flatten()));
        Ok(Self { timeline, query, envelope, unsent, progress: time, up_to })
    }

    /// Returns the columns of the rows that are sent.
    pub fn schema(&self) -> &SchemaRef {
        &self.envelope.schema
    }

    /// Returns the next rows, which are none if nothing has changed yet. Returns `None` once `UP TO` is reached.
    pub fn poll(&mut self) -> Result<Option<RecordBatch>> {
        loop {
            if let Some(rows) = self.unsent.next() {
                return rows.map(Some);
            }
            if let Some(snapshot) = self.timeline.next(self.up_to)? {
                if let Some(change) = self.query.advance(snapshot.clone())? {
                    let (time, codec) = (self.timeline.time(), &self.query.codec);
                    self.unsent = Box::new(self.envelope.changes(
                        time,
                        &change,
                        codec,
                        &snapshot.database,
                    )?);
                }
                continue;
            }
            let complete = self.timeline.complete_before().min(self.up_to);
            if complete <= self.progress {
                let has_ended = self.timeline.has_passed(self.up_to);
                return Ok((!has_ended).then(|| RecordBatch::new_empty(self.schema().clone())));
            }
            self.progress = complete;
            self.unsent = Box::new(self.envelope.progress(complete).into_iter());
        }
    }
}
