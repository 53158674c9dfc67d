//! The changes of definitions that cannot be sent as SQL, because they take Arrow's types or staged rows.

use std::collections::BTreeMap;

use fragmenta::{
    DraftTable, Error, ObjectId, Result, Snapshot, StagedRows, TableName, WriteOptions,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::Port;
use crate::handles::Handle;
use crate::session::Session;
use crate::values::{Bytes, Name, base64};

/// An `org.fragmenta.WriteParams`.
#[derive(Deserialize)]
pub(crate) struct Params {
    rows_per_fragment: Option<u32>,
    partition_by: Option<Vec<String>>,
    properties: BTreeMap<String, String>,
}

impl From<Params> for WriteOptions {
    fn from(given: Params) -> Self {
        let options =
            given.rows_per_fragment.into_iter().fold(Self::new(), Self::rows_per_fragment);
        let options = given.partition_by.into_iter().fold(options, Self::partition_by);
        given
            .properties
            .iter()
            .fold(options, |options, (name, value)| options.property(name, value))
    }
}

pub(crate) fn staged_rows(given: &[Bytes]) -> Result<Vec<StagedRows>> {
    given.iter().map(|bytes| StagedRows::from_bytes(&bytes.0)).collect()
}

/// Creates or replaces a table with the rows of the input.
#[derive(Deserialize)]
pub(crate) struct Create {
    database: Handle<Session>,
    name: Name,
    params: Params,
    replaces: bool,
}

impl Create {
    pub(crate) fn run(self, port: &Port) -> Result<Value> {
        let database = self.database.database()?.with_monitor(port.monitor.clone());
        let (rows, options) = (port.rows()?, self.params.into());
        match self.replaces {
            true => database.replace_table(self.name, rows, &options)?,
            false => database.create_table_with(self.name, rows, &options)?,
        };
        Ok(Value::Null)
    }
}

/// Adds the only column of the input, or gives its type to the column of that name.
#[derive(Deserialize)]
pub(crate) struct AlterColumn {
    database: Handle<Session>,
    name: Name,
    /// For a new column, the path of the struct that it goes into, which may be empty.
    parents: Option<Vec<String>>,
}

impl AlterColumn {
    pub(crate) fn run(self, port: &Port) -> Result<Value> {
        let database = self.database.database()?.with_monitor(port.monitor.clone());
        let table = database.table(self.name)?;
        let schema = port.rows()?.schema().clone();
        let field = schema.fields().first().ok_or_else(|| Error::invalid("no column is given"))?;
        let version = match self.parents.as_deref() {
            None => table.alter_column_type(field.name(), field, None)?,
            Some([]) => table.add_columns(&[field.as_ref().clone()])?,
            Some(path) => {
                table.add_nested_field(&Vec::from_iter(path.iter().map(String::as_str)), field)?
            }
        };
        Ok(version.get().into())
    }
}

/// A step in the life of a new table whose first rows come from many processes.
#[derive(Deserialize)]
pub(crate) struct Draft {
    database: Handle<Session>,
    name: Name,
    step: DraftStep,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum DraftStep {
    /// Takes the columns from the input.
    Start(Params),
    /// Writes the rows of the input.
    Stage {
        id: String,
        params: Params,
    },
    Publish {
        id: String,
        staged: Vec<Bytes>,
    },
    Discard {
        id: String,
    },
}

impl Draft {
    pub(crate) fn run(self, port: &Port) -> Result<Value> {
        let database = self.database.database()?.with_monitor(port.monitor.clone());
        let name = TableName::from(self.name);
        let resume = |id: &str| -> Result<DraftTable> {
            let id = u128::from_str_radix(id, 16).map_err(Error::invalid)?;
            Ok(database.resume_draft(&name, ObjectId::new(id)))
        };
        match self.step {
            DraftStep::Start(params) => {
                let draft =
                    database.draft_table(&name, port.rows()?.schema().clone(), &params.into())?;
                Ok(format!("{:x}", draft.id().get()).into())
            }
            DraftStep::Stage { id, params } => {
                Ok(staged_fragments(&[resume(&id)?.stage(port.rows()?, &params.into())?]))
            }
            DraftStep::Publish { id, staged } => {
                resume(&id)?.publish(staged_rows(&staged)?).map(|_| Value::Null)
            }
            DraftStep::Discard { id } => resume(&id)?.discard().map(|()| Value::Null),
        }
    }
}

/// A step in replacing a table with rows from many processes.
#[derive(Deserialize)]
pub(crate) struct Replace {
    dataset: Handle<Snapshot>,
    params: Params,
    /// With these, the replacement is committed, and the input has only the columns. Without them, the input is staged.
    staged: Option<Vec<Bytes>>,
}

impl Replace {
    pub(crate) fn run(self, port: &Port) -> Result<Value> {
        let (snapshot, rows, options) = (self.dataset, port.rows()?, self.params.into());
        match self.staged {
            None => Ok(staged_fragments(&snapshot.stage_replacement(rows, &options)?)),
            Some(staged) => {
                snapshot.commit_replacement(
                    rows.schema().clone(),
                    staged_rows(&staged)?,
                    &options,
                )?;
                Ok(Value::Null)
            }
        }
    }
}

/// Describes staged rows as the metadata of fragments that have no id yet.
pub(crate) fn staged_fragments(staged: &[StagedRows]) -> Value {
    let describe = |rows: &StagedRows| {
        let files = || rows.files.iter().map(|(_, data)| data);
        json!({
            "staged": base64(&rows.to_bytes()),
            "physical_rows": files().map(|data| u64::from(data.rows)).sum::<u64>(),
            "files": Vec::from_iter(files().map(|data| &data.file.name)),
        })
    };
    staged.iter().filter(|rows| !rows.files.is_empty()).map(describe).collect()
}
