//! The rows of a running statement, which a client may take a few at a time.

use std::time::{Duration, Instant};

use datafusion::arrow::array::RecordBatch;
use fragmenta::Monitor;
use fragmenta_postgres::error::{Failure, Result};
use fragmenta_postgres::{Cells, Column};

use super::Connection;
use crate::copy::Format;
use crate::metrics::Counter;

/// How long past its deadline a `FETCH` goes on taking rows that a subscription already has.
const MAX_EXTRA_WAIT: Duration = Duration::from_secs(1);

pub(super) type Batches = Box<dyn Iterator<Item = fragmenta::Result<RecordBatch>>>;

pub(super) struct Rows {
    pub(super) columns: Vec<Column>,
    pub(super) batches: Batches,
    /// Cancels the statement.
    monitor: Monitor,
    pub(super) is_subscription: bool,
    /// What is left of the last batch.
    rest: Option<RecordBatch>,
}

/// How rows are sent.
#[derive(Clone, Copy)]
pub(super) enum Sink<'a> {
    DataRows,
    Copy(&'a Format),
    Nowhere,
}

/// How long to wait for a subscription's rows.
#[derive(Clone, Copy)]
pub(super) enum Wait {
    /// Until there are as many as were asked for.
    ForAll,
    /// Until there is one.
    ForAny,
    Until(Instant),
}

impl Rows {
    pub(super) fn new(
        columns: Vec<Column>,
        batches: Batches,
        monitor: Monitor,
        is_subscription: bool,
    ) -> Self {
        Self { columns, batches, monitor, is_subscription, rest: None }
    }
}

impl Connection<'_> {
    /// Sends at most `limit` rows as `columns`, and returns their number.
    pub(super) fn send(
        &mut self,
        rows: &mut Rows,
        columns: &[Column],
        sink: Sink<'_>,
        limit: Option<u64>,
        wait: Wait,
    ) -> Result<u64> {
        self.client.begin(&rows.monitor, self.settings.timeout);
        let (mut sent, started) = (0, Instant::now());
        while limit.is_none_or(|limit| sent < limit)
            && let Some(mut batch) =
                rows.rest.take().map(Ok).or_else(|| rows.batches.next()).transpose()?
        {
            let count = limit
                .map_or(batch.num_rows(), |limit| batch.num_rows().min((limit - sent) as usize));
            rows.rest = Some(batch.slice(count, batch.num_rows() - count))
                .filter(|rest| rest.num_rows() > 0);
            batch = batch.slice(0, count);
            self.send_batch(&batch, columns, sink)?;
            sent += count as u64;
            if rows.is_subscription {
                self.wire.flush()?;
                if count == 0 {
                    self.wire.check_open()?;
                }
                let end = match wait {
                    Wait::Until(end) => Some(end),
                    Wait::ForAny if sent > 0 => Some(started),
                    Wait::ForAny | Wait::ForAll => None,
                };
                if end.is_some_and(|end| {
                    Instant::now() >= if count == 0 { end } else { end + MAX_EXTRA_WAIT }
                }) {
                    break;
                }
            }
        }
        Ok(sent)
    }

    fn send_batch(
        &mut self,
        batch: &RecordBatch,
        columns: &[Column],
        sink: Sink<'_>,
    ) -> Result<()> {
        if batch.num_rows() == 0 || matches!(sink, Sink::Nowhere) {
            return Ok(());
        } else if batch.num_columns() != columns.len() {
            return Err(Failure::new("0A000", "cached plan must not change result type"));
        }
        let cells = batch
            .columns()
            .iter()
            .zip(columns)
            .map(|(values, column)| Cells::new(values, column, &self.settings.zone));
        let cells = cells.collect::<Result<Vec<Cells>>>()?;
        let takes_nanoseconds = matches!(sink, Sink::Copy(_)) || self.settings.is_psql();
        for row in 0..batch.num_rows() {
            if !takes_nanoseconds {
                cells.iter().try_for_each(|cells| cells.check_microseconds(row))?;
            }
            match sink {
                Sink::Copy(format) => {
                    self.wire.out.copy_data(|out| format.write_row(&cells, row, out))?
                }
                _ => self.wire.out.row(|out| Cells::write_row(&cells, row, out))?,
            }
            self.wire.flush_if_full()?;
        }
        self.shared.metrics.add(Counter::RowsSent, batch.num_rows() as u64);
        Ok(())
    }

    pub(super) fn warn(&mut self, message: &str) {
        if self.settings.wants_warnings() {
            self.wire.out.warning(message);
        }
    }
}
