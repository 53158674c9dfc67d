//! Subscriptions: the changes of a query's rows, commit by commit.
//!
//! Times are [ticks](fragmenta::DatabaseSnapshot::tick). A subscription computes a change only when it is polled, so one
//! that nobody reads holds nothing but its state.

mod envelope;
mod follower;
mod timeline;

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use fragmenta::{Database, Error, Result, SearchMode};
use fragmenta_format::Definition;

use self::envelope::Envelope;
use self::follower::Follower;
use self::timeline::Timeline;
use crate::planner::Planner;

/// What a subscription sends, and for which times.
#[derive(Clone, Debug, Default)]
pub struct SubscriptionOptions {
    /// Whether the rows at the start are left out.
    pub skips_snapshot: bool,
    /// Whether rows are sent that say up to which time all changes have been sent.
    pub has_progress: bool,
    /// If above 0, this many first columns are a key, and each change gives a key's new row or its deletion.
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
    follower: Follower,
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
        let (follower, rows) =
            Follower::start(planner, definition, snapshot, !options.skips_snapshot)?;
        if follower.reads_clock {
            timeline.follow_clock();
        }
        let (envelope, time) = (Envelope::new(&follower.schema, options)?, timeline.time());
        let rows = rows.filter(|_| time < up_to);
        let rows = rows
            .map(|rows| envelope.changes(time, &rows, &follower.codec, &database))
            .transpose()?;
        let unsent =
            Box::new(envelope.progress(time).into_iter().chain(rows.into_iter().flatten()));
        Ok(Self { timeline, follower, envelope, unsent, progress: time, up_to })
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
                if let Some(change) = self.follower.advance(snapshot.clone())? {
                    let (time, codec) = (self.timeline.time(), &self.follower.codec);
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
