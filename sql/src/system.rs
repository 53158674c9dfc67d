//! The tables that describe a table, such as `t$history`.

use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, TimestampMicrosecondArray, new_null_array};
use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::{MemTable, TableProvider};
use fragmenta::{Entity, Error, IndexStatus, Result, SegmentStatus, Snapshot, Table};
use serde_json::Value;

use crate::bridge::from_datafusion;
use crate::output::{batch, counts, texts};

type Describe = fn(&Table, &Snapshot) -> Result<RecordBatch>;

const TABLES: [(&str, Describe); 2] = [("history", history), ("table_indexes", segments)];

pub(crate) fn table(
    table: &Table,
    snapshot: &Snapshot,
    suffix: &str,
) -> Result<Arc<dyn TableProvider>> {
    let full = |suffix: &str| format!("{}${suffix}", table.name());
    let found = TABLES.iter().find(|(name, _)| name.eq_ignore_ascii_case(suffix));
    let (_, describe) = found.ok_or_else(|| {
        Error::not_found(Entity::Table, &full(suffix), TABLES.map(|(name, _)| full(name)))
    })?;
    in_memory(describe(table, snapshot)?)
}

pub(crate) fn in_memory(rows: RecordBatch) -> Result<Arc<dyn TableProvider>> {
    Ok(Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]]).map_err(from_datafusion)?))
}

fn history(table: &Table, snapshot: &Snapshot) -> Result<RecordBatch> {
    let mut commits = table.history()?;
    commits.retain(|commit| commit.version <= snapshot.version());
    let times = TimestampMicrosecondArray::from_iter_values(
        commits.iter().map(|commit| commit.timestamp.get()),
    );
    batch([
        ("version", counts(commits.iter().map(|commit| commit.version.get()))),
        ("timestamp", Arc::new(times.with_timezone_utc())),
        ("operation", texts(commits.iter().map(|commit| &commit.operation))),
        ("summary", texts(commits.iter().map(|commit| &commit.summary))),
    ])
}

fn segments(_table: &Table, snapshot: &Snapshot) -> Result<RecordBatch> {
    let indexes = snapshot.indexes();
    let rows: Vec<(&IndexStatus, &SegmentStatus)> = indexes
        .iter()
        .flat_map(|index| index.segments.iter().map(move |segment| (index, segment)))
        .collect();
    let (indexes, segments) =
        (|| rows.iter().map(|(index, _)| index), || rows.iter().map(|(_, segment)| segment));
    let typed = |(name, value): (&String, &String)| {
        (name.clone(), value.parse::<u64>().map_or_else(|_| value.as_str().into(), Value::from))
    };
    batch([
        ("index_name", texts(indexes().map(|index| &index.name))),
        ("index_type", texts(indexes().map(|index| &index.method))),
        ("index_field_name", texts(indexes().map(|index| index.keys.join(",")))),
        ("partition", new_null_array(&DataType::Utf8, rows.len())),
        ("file_name", texts(segments().map(|segment| &segment.file_name))),
        ("file_size", counts(segments().map(|segment| segment.size_bytes))),
        ("row_count", counts(segments().map(|segment| segment.rows))),
        (
            "row_range_start",
            counts(segments().map(|segment| segment.row_range.map(|(first, _)| first.get()))),
        ),
        (
            "row_range_end",
            counts(segments().map(|segment| segment.row_range.map(|(_, last)| last.get()))),
        ),
        (
            "options",
            texts(segments().map(|segment| {
                Value::Object(segment.options.iter().map(typed).collect()).to_string()
            })),
        ),
    ])
}
