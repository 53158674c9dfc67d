//! Runs `SUBSCRIBE`, as a stream that polls the database's log.

use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::arrow::array::RecordBatch;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::SessionContext;
use fragmenta::{Entity, Error, Result, TableName};
use fragmenta_format::Object;
use fragmenta_provider::bridge::blocking;
use fragmenta_provider::parsing::quoted;
use fragmenta_provider::to_datafusion;
use fragmenta_views::{StatementSnapshot, Subscription};
use futures::{TryStreamExt, stream};
use tokio::sync::watch;
use tokio::time::timeout;

use super::{Connection, Session};
use crate::catalog::SqlPlanner;
use crate::output::Output;
use crate::planning::Names;
use crate::resolver::{Purpose, Resolver};
use crate::syntax::Subscribe;
use crate::views::define;

/// The pause between two polls after a change. It doubles while nothing happens.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);

/// An idle subscription returns an empty batch this often, so that its reader can give up. On a local disk, it also polls
/// the log this often.
const HEARTBEAT: Duration = Duration::from_millis(50);

/// The longest pause on an object store, which charges for each request.
const LONGEST_REMOTE_PAUSE: Duration = Duration::from_secs(5);

impl Session {
    /// Starts a subscription. It sees only committed changes, even inside a transaction.
    pub(super) async fn subscribe(
        &self,
        statement: Subscribe,
        context: &SessionContext,
    ) -> Result<Output> {
        let connection = Connection { transaction: None, ..self.connection.clone() };
        let names = Names::of(context);
        let poller = blocking(move || Poller::start(connection, &names, statement)).await?;
        let schema = poller.subscription.schema().clone();
        let rows = stream::try_unfold(poller, Poller::next).map_err(to_datafusion);
        Ok(Output::streaming(Box::pin(RecordBatchStreamAdapter::new(schema, rows))))
    }
}

struct Poller {
    connection: Connection,
    subscription: Subscription,
    /// The tables and views that the query names.
    sources: Vec<TableName>,
    commits: watch::Receiver<()>,
    /// Zero if the last poll found rows.
    pause: Duration,
    polled: Instant,
}

impl Poller {
    /// Plans the query and starts the subscription. It blocks.
    fn start(
        connection: Connection,
        names: &Names,
        Subscribe { query, key, options }: Subscribe,
    ) -> Result<Self> {
        let snapshot =
            StatementSnapshot::new(connection.database.clone(), connection.cache.clone());
        let resolver = Resolver::new(snapshot, Purpose::Names);
        let object = Object::View(TableName::new(TableName::DEFAULT_NAMESPACE, "SUBSCRIBE"));
        let define = |query: &str| {
            define::planned(&resolver, object.clone(), query, &names.default_namespace, &[])
                .map(|(view, _)| view)
        };
        let mut view = define(&query)?;
        if !key.is_empty() {
            let mut others = view.columns.clone();
            for name in &key {
                let position = others.iter().position(|column| column == name);
                others.remove(
                    position.ok_or_else(|| Error::not_found(Entity::Column, name, &others))?,
                );
            }
            let columns = Vec::from_iter(key.iter().chain(&others).map(|name| quoted(name)));
            view = define(&format!("SELECT {} FROM ({query}\n)", columns.join(", ")))?;
        }
        let sources = Vec::from_iter(
            view.dependencies.iter().filter_map(|dependency| dependency.object.relation().cloned()),
        );
        if connection.refreshes_views() {
            connection.refresh_views(&sources)?;
        }
        Ok(Self {
            subscription: Subscription::start(
                &connection.database,
                Arc::new(SqlPlanner),
                view,
                &options,
            )?,
            commits: connection.shared.commits.subscribe(),
            connection,
            sources,
            pause: Duration::ZERO,
            polled: Instant::now(),
        })
    }

    /// Waits for rows, but no longer than a heartbeat.
    async fn next(mut self) -> Result<Option<(RecordBatch, Self)>> {
        let wait = self.pause.saturating_sub(self.polled.elapsed());
        let is_due =
            wait.is_zero() || timeout(wait.min(HEARTBEAT), self.commits.changed()).await.is_ok();
        if !is_due && wait > HEARTBEAT {
            return Ok(Some((RecordBatch::new_empty(self.subscription.schema().clone()), self)));
        }
        blocking(move || Ok(self.poll()?.map(|rows| (rows, self)))).await
    }

    /// Reads the changes since the last poll, and sets the next pause. It blocks.
    fn poll(&mut self) -> Result<Option<RecordBatch>> {
        self.commits.mark_unchanged();
        if !self.pause.is_zero() && self.connection.refreshes_views() {
            self.connection.refresh_views(&self.sources)?;
        }
        let rows = self.subscription.poll()?;
        let longest = if self.connection.database.store().is_remote() {
            LONGEST_REMOTE_PAUSE
        } else {
            HEARTBEAT
        };
        let is_idle = rows.as_ref().is_some_and(|rows| rows.num_rows() == 0);
        self.pause =
            if is_idle { (self.pause * 2).clamp(SHORTEST_PAUSE, longest) } else { Duration::ZERO };
        self.polled = Instant::now();
        Ok(rows)
    }
}
