//! System tables, such as `t$history`, which describe a table or the database.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, TimestampMicrosecondArray};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{MemTable, TableProvider};
use fragmenta::{
    Database, Entity, Error, Fragment, FragmentMetadata, IndexStatus, Result, SegmentStatus,
    Snapshot, TableName,
};
use fragmenta_format::{Definition, Object};
use fragmenta_provider::from_datafusion;
use serde_json::Value;

use crate::output::{batch, counts, optional_texts, texts};

type Describe = fn(&Snapshot) -> Result<RecordBatch>;

const TABLES: [(&str, Describe); 3] =
    [("file_key_ranges", files), ("history", history), ("table_indexes", segments)];

pub(crate) fn table(snapshot: &Snapshot, suffix: &str) -> Result<Arc<dyn TableProvider>> {
    let full = |suffix: &str| format!("{}${suffix}", snapshot.table().name());
    let found = TABLES.iter().find(|(name, _)| name.eq_ignore_ascii_case(suffix));
    let (_, describe) = found.ok_or_else(|| {
        Error::not_found(Entity::Table, &full(suffix), TABLES.map(|(name, _)| full(name)))
    })?;
    let rows = describe(snapshot)?;
    in_memory(rows.schema(), vec![rows])
}

/// The namespace and name of the system table that lists the arrangements which each object reads.
pub(crate) const DEPENDENCIES: (&str, &str) = ("mz_internal", "mz_materialization_dependencies");

pub(crate) fn dependencies(definitions: &[Arc<Definition>]) -> Result<Arc<dyn TableProvider>> {
    let pairs = definitions.iter().flat_map(|definition| {
        definition.dependencies.iter().map(|dependency| (&definition.object, &dependency.object))
    });
    let pairs = pairs.filter(|(_, needed)| needed.entity() == Entity::Index);
    let rows = batch([
        ("object_id", texts(pairs.clone().map(|(definition, _)| definition.name()))),
        ("dependency_id", texts(pairs.map(|(_, needed)| needed.name()))),
    ])?;
    in_memory(rows.schema(), vec![rows])
}

/// Returns every table and view by name, with the kind that `SHOW TABLES` prints for it.
pub(crate) fn relations(database: &Database) -> Result<BTreeMap<TableName, &'static str>> {
    let tables = database.table_names()?;
    let definitions = database.definitions()?;
    let views = definitions.iter().filter_map(|definition| match &definition.object {
        Object::View(name) => Some((name.clone(), "VIEW")),
        Object::MaterializedView(name) => Some((name.clone(), "MATERIALIZED VIEW")),
        _ => None,
    });
    Ok(tables.into_iter().map(|name| (name, "BASE TABLE")).chain(views).collect())
}

/// Returns the default namespace, those that were created, and those that a table or view is in, sorted by name.
pub(crate) fn namespaces(database: &Database) -> Result<Vec<String>> {
    let definitions = database.definitions()?;
    let created = definitions.iter().filter(|other| other.object.entity() == Entity::Namespace);
    let used = relations(database)?.into_keys().map(|name| name.namespace().to_owned());
    let all = used
        .chain(created.map(|namespace| namespace.object.name()))
        .chain([TableName::DEFAULT_NAMESPACE.to_owned()]);
    Ok(BTreeMap::from_iter(all.map(|name| (name.to_lowercase(), name))).into_values().collect())
}

pub(crate) fn in_memory(
    schema: SchemaRef,
    rows: Vec<RecordBatch>,
) -> Result<Arc<dyn TableProvider>> {
    Ok(Arc::new(MemTable::try_new(schema, vec![rows]).map_err(from_datafusion)?))
}

fn history(snapshot: &Snapshot) -> Result<RecordBatch> {
    let mut commits = snapshot.table().history()?;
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

/// Returns one row for each fragment, with the file that its rows were first written to.
fn files(snapshot: &Snapshot) -> Result<RecordBatch> {
    let fragments: Vec<FragmentMetadata> =
        snapshot.fragments().iter().map(Fragment::metadata).collect();
    let files = || fragments.iter().map(|fragment| fragment.files.first());
    batch([
        ("partition", optional_texts(fragments.iter().map(|fragment| fragment.partition.as_ref()))),
        ("file_path", texts(files().map(|file| file.map_or("", |(name, _)| name)))),
        (
            "record_count",
            counts(
                fragments
                    .iter()
                    .map(|fragment| u64::from(fragment.physical_rows) - fragment.deleted_rows),
            ),
        ),
        ("file_size_in_bytes", counts(files().map(|file| file.map(|(_, size)| *size)))),
        ("first_row_id", counts(fragments.iter().map(|fragment| fragment.first_row_id.get()))),
    ])
}

fn segments(snapshot: &Snapshot) -> Result<RecordBatch> {
    let indexes = snapshot.indexes();
    let rows: Vec<(&IndexStatus, &SegmentStatus)> = indexes
        .iter()
        .flat_map(|index| index.segments.iter().map(move |segment| (index, segment)))
        .collect();
    let indexes = || rows.iter().map(|(index, _)| index);
    let segments = || rows.iter().map(|(_, segment)| segment);
    let typed = |(name, value): (&String, &String)| {
        (name.clone(), value.parse::<u64>().map_or_else(|_| value.as_str().into(), Value::from))
    };
    batch([
        ("index_name", texts(indexes().map(|index| &index.name))),
        ("index_type", texts(indexes().map(|index| &index.method))),
        ("index_field_name", texts(indexes().map(|index| index.keys.join(",")))),
        ("partition", optional_texts(segments().map(|segment| segment.partition.as_ref()))),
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
