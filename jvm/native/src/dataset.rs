//! The native side of `Dataset`: opening one version of a table, and describing it.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::Schema;
use arrow::ipc::writer::StreamWriter;
use fragmenta::{
    ColumnDefault, Entity, Error, FragmentId, FragmentMetadata, Result, Snapshot, TableName,
    Timestamp, Version,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::Port;
use crate::handles::{self, Handle};
use crate::portable;
use crate::session::Session;
use crate::values::{Name, base64};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum AsOf {
    Version(u64),
    Tag(String),
    Micros(i64),
}

#[derive(Deserialize)]
pub(crate) struct Open {
    database: Handle<Session>,
    name: Name,
    as_of: Option<AsOf>,
    /// The id that the table must have, if it was opened before.
    id: Option<String>,
    /// Properties that override the table's for reads.
    #[serde(default)]
    properties: BTreeMap<String, String>,
}

impl Open {
    pub(crate) fn run(self) -> Result<Value> {
        let mut database = self.database.database()?;
        for (name, value) in &self.properties {
            database = database.with_property(name, Some(value))?;
        }
        let table = database.table(self.name)?;
        if self.id.is_some_and(|id| id != table.object_id().to_string()) {
            return Err(Error::conflict(format!(
                "table '{}' was dropped and created again",
                table.name()
            )));
        }
        open(match self.as_of {
            None => table.snapshot()?,
            Some(AsOf::Version(version)) => table.snapshot_at(Version::new(version))?,
            Some(AsOf::Tag(tag)) => table.snapshot_at_tag(&tag)?,
            Some(AsOf::Micros(time)) => table.snapshot_at_time(Timestamp::new(time))?,
        })
    }
}

pub(crate) fn name(name: &TableName) -> Value {
    json!({ "namespace": name.namespace(), "table": name.table() })
}

/// Returns a schema as an IPC message.
pub(crate) fn schema_message(schema: &Schema) -> Result<String> {
    Ok(base64(StreamWriter::try_new(Vec::new(), schema)?.get_ref()))
}

/// Gives `snapshot` a handle, and returns that with a description.
pub(crate) fn open(snapshot: Snapshot) -> Result<Value> {
    let columns = snapshot.schema().fields().iter().map(|field| {
        let name = field.name();
        let default = snapshot.column_default(name)?;
        let is_always =
            matches!(default, Some(ColumnDefault::Identity(identity)) if identity.is_always);
        Ok(json!({
            "name": name,
            "isGenerated": is_always || snapshot.check_writable([name]).is_err(),
            "hasDefault": default.is_some(),
            "maxLength": snapshot.max_length(name)?,
        }))
    });
    let mut description = json!({
        "name": name(snapshot.table().name()),
        "id": snapshot.table().object_id().to_string(),
        "version": snapshot.version().get(),
        "schema": schema_message(&portable::schema(snapshot.schema(), false))?,
        "portable_schema": schema_message(&portable::schema(snapshot.schema(), true))?,
        "columns": columns.collect::<Result<Vec<Value>>>()?,
        "partition_columns": snapshot.partition_columns(),
        "properties": snapshot.properties(),
    });
    description["handle"] = handles::open(snapshot).into();
    Ok(description)
}

/// Describes the fragment with this id, or else all fragments.
#[derive(Deserialize)]
pub(crate) struct Fragments {
    dataset: Handle<Snapshot>,
    id: Option<i64>,
}

impl Fragments {
    pub(crate) fn run(self) -> Result<Value> {
        let snapshot = self.dataset;
        let fragments = match self.id {
            Some(id) => {
                let id = id.try_into().map_err(|_| Error::missing(Entity::Fragment, id))?;
                vec![snapshot.fragment(FragmentId::new(id))?]
            }
            None => snapshot.fragments(),
        };
        Ok(fragments.iter().map(|fragment| metadata(&fragment.metadata())).collect())
    }
}

pub(crate) fn metadata(fragment: &FragmentMetadata) -> Value {
    json!({
        "id": fragment.id.get(),
        "partition": fragment.partition,
        "physical_rows": fragment.physical_rows,
        "deleted_rows": fragment.deleted_rows,
        "files": Vec::from_iter(fragment.files.iter().map(|(name, _)| name)),
    })
}

/// Sends one row, with each default that is the same for all rows of a statement.
pub(crate) fn send_defaults(snapshot: &Snapshot, port: &Port) -> Result<()> {
    let (mut fields, mut values) = (Vec::new(), Vec::new());
    for field in snapshot.schema().fields() {
        // A filter refuses exactly the expressions that vary from row to row.
        if let Some(ColumnDefault::Expression(text)) = snapshot.column_default(field.name())?
            && fragmenta_sql::predicate(snapshot, &format!("CAST(({text}) AS STRING) = ''")).is_ok()
        {
            fields.push(field.as_ref().clone().with_nullable(true));
            values.push(snapshot.default_values(field.name(), 1)?);
        }
    }
    let schema = Arc::new(Schema::new(fields));
    let options = RecordBatchOptions::new().with_row_count(Some(1));
    let row = RecordBatch::try_new_with_options(schema.clone(), values, &options)?;
    port.reply(Value::Null)?;
    portable::send_rows(port, &schema, std::iter::once(Ok(row)), true)
}
