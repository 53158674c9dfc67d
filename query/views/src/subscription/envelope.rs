//! Gives a subscription's changes the columns that Materialize gives them.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray, new_null_array,
};
use datafusion::arrow::compute::nullif;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use fragmenta::{Database, Error, Result};
use fragmenta_memory::Spool;

use super::SubscriptionOptions;
use crate::delta::{Delta, batch_of};
use crate::state::{Codec, Index, Weighted};

pub(super) struct Envelope {
    pub(super) schema: SchemaRef,
    has_progress: bool,
    key_columns: usize,
}

impl Envelope {
    pub(super) fn new(rows: &Schema, options: &SubscriptionOptions) -> Result<Self> {
        let SubscriptionOptions { has_progress, key_columns, .. } = *options;
        let kind = if key_columns > 0 {
            ("mz_state", DataType::Utf8)
        } else {
            ("mz_diff", DataType::Int64)
        };
        let progress = has_progress.then_some(("mz_progressed", DataType::Boolean));
        let added = [("mz_timestamp", DataType::Int64)].into_iter().chain(progress).chain([kind]);
        let mut fields = Vec::from_iter(
            added.map(|(name, data_type)| Arc::new(Field::new(name, data_type, true))),
        );
        if let Some(taken) = fields.iter().find(|field| rows.index_of(field.name()).is_ok()) {
            return Err(Error::invalid(format!(
                "SUBSCRIBE adds the column '{}'; give yours another name",
                taken.name()
            )));
        }
        fields.extend(rows.fields().iter().cloned());
        Ok(Self { schema: Arc::new(Schema::new(fields)), has_progress, key_columns })
    }

    /// Returns the row which says that all changes before `time` have been sent, if such rows were asked for.
    pub(super) fn progress(&self, time: i64) -> Option<Result<RecordBatch>> {
        let nulls =
            self.schema.fields().iter().skip(2).map(|field| new_null_array(field.data_type(), 1));
        self.has_progress.then(|| self.stamped(time, true, nulls.collect()))
    }

    /// Returns the rows for a `delta` that happened at `time`.
    pub(super) fn changes(
        &self,
        time: i64,
        delta: &Index,
        codec: &Codec,
        database: &Database,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<>> {
        let mut rows = Spool::new(database.memory());
        let mut send = |entries: Weighted| match entries.len() {
            0 => Ok(()),
            _ => {
                rows.push(self.stamped(time, false, self.columns(codec.decode_delta(entries)?)?)?)
            }
        };
        let mut keys = ByKey { codec, columns: self.key_columns, last: None };
        for entries in delta.after().all(database)? {
            send(if self.key_columns > 0 { keys.combine(&entries?)? } else { entries? })?;
        }
        send(keys.finish())?;
        Ok(rows.into_batches())
    }

    /// Returns `mz_diff` or `mz_state`, and the query's columns.
    fn columns(&self, Delta { mut columns, weights }: Delta) -> Result<Vec<ArrayRef>> {
        if self.key_columns == 0 {
            columns.insert(0, Arc::new(Int64Array::from(weights)));
            return Ok(columns);
        }
        let has_no_row =
            BooleanArray::from_iter(weights.iter().map(|new_rows| Some(*new_rows != 1)));
        for values in &mut columns[self.key_columns..] {
            *values = nullif(values, &has_no_row)?;
        }
        let state =
            |new_rows: &i64| ["delete", "upsert", "key_violation"][(*new_rows).min(2) as usize];
        columns.insert(0, Arc::new(StringArray::from_iter_values(weights.iter().map(state))));
        Ok(columns)
    }

    fn stamped(&self, time: i64, is_progress: bool, columns: Vec<ArrayRef>) -> Result<RecordBatch> {
        let rows = columns[0].len();
        let mut all: Vec<ArrayRef> = vec![Arc::new(Int64Array::from_value(time, rows))];
        if self.has_progress {
            all.push(Arc::new(BooleanArray::from(vec![is_progress; rows])));
        }
        all.extend(columns);
        batch_of(&self.schema, &all, rows)
    }
}

/// Combines the sorted entries of a delta into one for each key, whose weight is the number of rows that the key gains.
struct ByKey<'a> {
    codec: &'a Codec,
    columns: usize,
    /// The current key's entry and the rows that it has gained so far. The entry is an inserted row, if the key has one.
    last: Option<(Vec<u8>, i64)>,
}

impl ByKey<'_> {
    /// Returns the entries of the keys that are complete.
    fn combine(&mut self, entries: &Weighted) -> Result<Weighted> {
        let mut complete = Weighted::default();
        for (entry, weight) in entries.iter() {
            let key = self.codec.key(entry, self.columns)?;
            match &mut self.last {
                Some((last, _)) if last.starts_with(key) && weight < 0 => {}
                Some((last, gained)) if last.starts_with(key) => {
                    (*last, *gained) = (entry.to_vec(), *gained + weight)
                }
                last => {
                    let earlier = last.replace((entry.to_vec(), weight.max(0)));
                    earlier.iter().for_each(|(entry, gained)| complete.push(entry, *gained));
                }
            }
        }
        Ok(complete)
    }

    fn finish(self) -> Weighted {
        let mut last = Weighted::default();
        self.last.iter().for_each(|(entry, gained)| last.push(entry, *gained));
        last
    }
}
