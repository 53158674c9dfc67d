//! Runs `COPY … FROM STDIN` and `COPY … TO STDOUT`.

use std::io::Write;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use fragmenta_memory::Spool;
use fragmenta_postgres::error::{CANCELLED, Failure, Result};
use fragmenta_postgres::{Column, Zone, decode};
use fragmenta_sql::{Parameters, Role, streaming_table};

use super::Connection;
use super::rows::{Rows, Sink, Wait};
use super::run::changed_rows;
use crate::commands::Sql;
use crate::copy::{Format, Row, RowReader};
use crate::wire::{Message, Signal};

/// A batch ends at this many rows, or at this many bytes.
const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 1 << 20;

/// Collects the rows that a client copies. They are inserted once all have come, so a slow client holds up nobody.
struct CopyBuffer<'a> {
    columns: &'a [Column],
    is_binary: bool,
    zone: Zone,
    /// For each column, its values that are not yet in `batches`.
    values: Vec<Row>,
    bytes: usize,
    batches: Spool,
}

impl CopyBuffer<'_> {
    fn push(&mut self, row: Row) -> Result<()> {
        if row.len() != self.columns.len() {
            let number = self.batches.row_count() + self.values[0].len() as u64 + 1;
            let message = format!(
                "row {number} of COPY has {} values for {} columns",
                row.len(),
                self.columns.len()
            );
            return Err(Failure::new("22P04", message));
        }
        self.bytes += row.iter().flatten().map(Vec::len).sum::<usize>();
        self.values.iter_mut().zip(row).for_each(|(values, value)| values.push(value));
        if self.values[0].len() >= BATCH_ROWS || self.bytes >= BATCH_BYTES {
            self.end_batch()
        } else {
            Ok(())
        }
    }

    fn end_batch(&mut self) -> Result<()> {
        let mut arrays = Vec::new();
        for (column, values) in self.columns.iter().zip(&mut self.values) {
            let in_column = |failure: Failure| Failure {
                message: format!("{}, in column '{}'", failure.message, column.name),
                ..failure
            };
            let values = std::mem::take(values);
            let array = decode(column.kind, self.is_binary, &values, &self.zone, column.unit)
                .map_err(in_column)?;
            arrays.push((&column.name, array, true));
        }
        self.bytes = 0;
        Ok(self.batches.push(RecordBatch::try_from_iter_with_nullable(arrays)?)?)
    }
}

impl Connection<'_> {
    /// Returns the number of rows.
    pub(super) fn copy_in(
        &mut self,
        table: &str,
        names: Option<&str>,
        format: &Format,
    ) -> Result<u64> {
        if self.role == Role::Reader {
            return Err(fragmenta::Error::Forbidden {
                message: "COPY FROM needs the role writer".to_owned(),
            }
            .into());
        }
        let target = format!(
            "INSERT INTO {table} {}",
            names.map(|names| format!("({names})")).unwrap_or_default()
        );
        let columns = self.copied_columns(table, names, &target)?;
        self.wire.out.start_copy(true, columns.len(), format.is_binary());
        self.wire.flush()?;
        let batches = Arc::new(self.receive(&columns, format)?);
        if batches.row_count() == 0 {
            return Ok(0);
        }
        let (schema, row_bytes) = (batches.get(0)?.schema(), batches.bytes() / batches.row_count());
        let rows = streaming_table(schema, row_bytes, move || {
            let batches = batches.clone();
            (0..batches.batch_count()).map(move |number| batches.get(number))
        })?;
        let mut session = self.session.fork_with(
            "pg_catalog",
            move |name| (name == "copied").then(|| Ok(rows.clone())),
            [],
        )?;
        let mut output = session
            .execute(Sql::parse(&format!("{target} SELECT * FROM pg_catalog.copied"))?.statement)?;
        output.warnings().iter().for_each(|warning| self.warn(&warning.to_string()));
        changed_rows(&mut output)
    }

    /// Returns the columns that a row of `target` has values for.
    fn copied_columns(
        &mut self,
        table: &str,
        names: Option<&str>,
        target: &str,
    ) -> Result<Vec<Column>> {
        let query = Sql::parse(&format!("SELECT {} FROM {table}", names.unwrap_or("*")))?;
        let count = self
            .session
            .columns_of(&query.statement, &Parameters::default())?
            .map_or(0, |schema| schema.fields().len());
        let row = Vec::from_iter((1..=count).map(|number| format!("${number}"))).join(", ");
        let fields = self
            .session
            .parameter_types(&Sql::parse(&format!("{target} VALUES ({row})"))?.statement)?;
        let columns = Vec::from_iter(fields.iter().flatten().map(|field| Column::of(field)));
        match columns.is_empty() || (names.is_some() && columns.len() < count) {
            true => Err(Failure::new(
                "42809",
                format!("COPY cannot write these columns of {table}: they are computed"),
            )),
            false => Ok(columns),
        }
    }

    fn receive(&mut self, columns: &[Column], format: &Format) -> Result<Spool> {
        let mut reader = RowReader::new(format.clone());
        let mut received = CopyBuffer {
            columns,
            is_binary: format.is_binary(),
            zone: self.settings.zone.clone(),
            values: vec![Row::new(); columns.len()],
            bytes: 0,
            batches: Spool::new(self.session.database().memory()),
        };
        loop {
            match self.wire.message()? {
                Message::CopyData(data) => reader.push(&data, |row| received.push(row))?,
                Message::CopyDone => break,
                Message::CopyFail(cause) => {
                    return Err(Failure::new(
                        CANCELLED,
                        format!("COPY from stdin failed: {cause}"),
                    ));
                }
                Message::Flush | Message::Sync => {}
                _ => {
                    return Err(Failure::protocol("a message came that does not belong in a COPY"));
                }
            }
            self.session.database().monitor().check()?;
        }
        reader.finish(|row| received.push(row))?;
        received.end_batch().map(|()| received.batches)
    }

    /// Returns the number of rows.
    pub(super) fn copy_out(&mut self, mut rows: Rows, format: &Format) -> Result<u64> {
        let mut columns = rows.columns.clone();
        columns.iter_mut().for_each(|column| column.is_binary = format.is_binary());
        self.wire.out.start_copy(false, columns.len(), format.is_binary());
        self.wire.out.copy_header(format.header(&columns), format.is_binary());
        let count = self.send(&mut rows, &columns, Sink::Copy(format), None, Wait::ForAll)?;
        if format.is_binary() {
            self.wire.out.copy_data(|out| Ok(out.write_all(Format::TRAILER)?))?;
        }
        self.wire.out.signal(Signal::CopyDone);
        Ok(count)
    }
}
