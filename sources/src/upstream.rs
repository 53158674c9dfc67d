//! Reads from PostgreSQL's catalog what a publication holds.

use fragmenta::{Error, Result};
use postgres_protocol::escape::{escape_identifier, escape_literal};
use serde::{Deserialize, Serialize};

use crate::client::Client;
use crate::types::Column;

/// A published table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Table {
    pub(crate) oid: u32,
    pub(crate) schema: String,
    pub(crate) name: String,
    is_partitioned: bool,
    /// The publication's condition on rows.
    filter: Option<String>,
    /// Whether it has `REPLICA IDENTITY FULL`.
    logs_whole_rows: bool,
    /// The columns of its replica identity's index, or else of its primary key.
    pub(crate) key: Vec<String>,
    pub(crate) columns: Vec<Column>,
    /// The generated columns that are not published. PostgreSQL 18 is the first version that can publish one.
    #[serde(rename = "generated")]
    pub(crate) omitted: Vec<String>,
    /// The number of its columns, including dropped ones.
    pub(crate) columns_ever: usize,
    /// Whether its name and its files are still those that the current snapshot shows.
    #[serde(default, skip_serializing)]
    pub(crate) is_in_place: bool,
    /// Changes whenever rows may change in a way that the stream does not show: when the table is rewritten, gains
    /// or loses a partition, or leaves the publication for a while, or when an enum's label changes.
    pub(crate) fingerprint: String,
}

impl Table {
    pub(crate) fn quoted_name(&self) -> String {
        format!("{}.{}", escape_identifier(&self.schema), escape_identifier(&self.name))
    }

    /// Returns the query that reads the published rows.
    pub(crate) fn select(&self) -> String {
        let columns =
            Vec::from_iter(self.columns.iter().map(|column| escape_identifier(&column.name)));
        let only = if self.is_partitioned { "" } else { "ONLY" };
        format!(
            "SELECT {} FROM {only} {} WHERE {}",
            columns.join(", "),
            self.quoted_name(),
            self.filter.as_deref().unwrap_or("true")
        )
    }

    /// Fails unless the log will say which row each update and delete means.
    pub(crate) fn check_identity(&self) -> Result<()> {
        if self.logs_whole_rows || !self.key.is_empty() {
            return self.check_key_is_published();
        }
        let (schema, name) = (&self.schema, &self.name);
        Err(Error::invalid(format!(
            "table '{schema}.{name}' has no replica identity, so its updates and deletes cannot be followed. \
             Give it a primary key, or run upstream: ALTER TABLE {} REPLICA IDENTITY FULL",
            self.quoted_name()
        )))
    }

    /// Fails if the log identifies rows by a key of which it omits a column. The other columns may match several rows.
    pub(crate) fn check_key_is_published(&self) -> Result<()> {
        match self.key.iter().find(|name| !self.logs_whole_rows && self.omitted.contains(name)) {
            None => Ok(()),
            Some(name) => Err(Error::invalid(format!(
                "the key of table '{}.{}' has the generated column '{name}', which is not published. \
                 Publish it, or before PostgreSQL 18 run upstream: ALTER TABLE {} REPLICA IDENTITY FULL",
                self.schema,
                self.name,
                self.quoted_name()
            ))),
        }
    }

    /// Returns the columns of the key, or none if any of them is not published.
    pub(crate) fn published_key(&self) -> &[String] {
        let is_published = |name: &String| self.columns.iter().any(|column| column.name == *name);
        if self.key.iter().all(is_published) { &self.key } else { &[] }
    }
}

/// Returns the tables of `publication`, or just the one with `oid`. Fails unless every kind of change is published.
pub(crate) fn describe(
    client: &mut Client,
    publication: &str,
    oid: Option<u32>,
) -> Result<Vec<Table>> {
    let (literal, name) = (escape_literal(publication), escape_identifier(publication));
    let check = format!(
        "SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate FROM pg_publication WHERE pubname = {literal}"
    );
    match client.query(&check)?.pop() {
        Some([is_complete]) if is_complete == "t" => {}
        Some(_) => {
            return Err(Error::invalid(format!(
                "publication '{publication}' leaves out some kinds of change. \
                 Run upstream: ALTER PUBLICATION {name} SET (publish = 'insert, update, delete, truncate')"
            )));
        }
        None => {
            return Err(Error::invalid(format!(
                "publication '{publication}' does not exist in database '{}'. Run upstream: CREATE PUBLICATION {name} FOR TABLE …",
                client.connection.database
            )));
        }
    }
    let published_schema = match client.version {
        ..15 => "NULL",
        _ => "(SELECT oid FROM pg_publication_namespace WHERE pnpubid = p.oid AND pnnspid = n.oid)",
    };
    let query = include_str!("describe.sql");
    let query = query.split_once('\n').map_or(query, |(_comment, query)| query);
    let query = query.replace("$2", published_schema).replace("$1", &literal)
        + &oid.map(|oid| format!("AND c.oid = {oid}")).unwrap_or_default();
    let parse = |[json]: [String; 1]| {
        serde_json::from_str(&json).map_err(|cause| {
            Error::invalid(format!("PostgreSQL described a table in an unknown way: {cause}"))
        })
    };
    client.query(&query)?.into_iter().map(parse).collect()
}
