//! A subsource: the table, what it records of its upstream table, and how it follows a change of that table's shape.

use arrow::datatypes::{Field, Schema};
use fragmenta::sources::Source;
use fragmenta::{Database, Error, ObjectId, Result, Table, TableName, WriteOptions};
use fragmenta_format::{SUBSOURCE_ERROR, SUBSOURCE_OF, SUBSOURCE_UPSTREAM};

use crate::types::Column;
use crate::upstream;

/// The error of a subsource before its first copy.
const NOT_COPIED: &str = "its first copy has not finished. `fragmenta maintain` finishes it";

#[derive(Clone, Debug)]
pub(crate) struct Subsource {
    pub(crate) name: TableName,
    pub(crate) id: ObjectId,
    /// The upstream table, as it was when the subsource was last compared with it.
    pub(crate) upstream: upstream::Table,
    pub(crate) error: Option<String>,
}

/// What a subsource needs in order to go on, given the present state of its upstream table.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Unchanged,
    /// Its rows are still right. It must record this new description, and add any new columns as NULL.
    Describe(upstream::Table),
    /// Its rows may have changed in a way that the stream does not show.
    Copy(upstream::Table),
    Stop(String),
}

impl Subsource {
    /// Creates the empty table, which cannot be read until it is copied.
    pub(crate) fn create(
        database: &Database,
        source: &str,
        name: TableName,
        upstream: &upstream::Table,
    ) -> Result<Table> {
        let options = WriteOptions::new()
            .property(SUBSOURCE_OF, source)
            .property(SUBSOURCE_UPSTREAM, &to_json(upstream)?)
            .property(SUBSOURCE_ERROR, NOT_COPIED);
        database.create_table_with(name, Schema::new(fields(&upstream.columns)), &options)
    }

    pub(crate) fn all_of(source: &Source) -> Result<Vec<Self>> {
        source.tables.iter().filter_map(|table| Self::load(table).transpose()).collect()
    }

    /// Returns `None` for a table that was dropped and restored, and so is no subsource any more.
    pub(crate) fn load(table: &Table) -> Result<Option<Self>> {
        let head = table.snapshot()?;
        let Some(upstream) = head.properties().get(SUBSOURCE_UPSTREAM) else { return Ok(None) };
        Ok(Some(Self {
            name: table.name().clone(),
            id: table.object_id(),
            upstream: serde_json::from_str(upstream).map_err(|cause| {
                Error::corrupt(
                    &format!("the property {SUBSOURCE_UPSTREAM} of '{}'", table.name()),
                    cause,
                )
            })?,
            error: head.properties().get(SUBSOURCE_ERROR).cloned(),
        }))
    }

    pub(crate) fn awaits_first_copy(&self) -> bool {
        self.error.as_deref() == Some(NOT_COPIED)
    }

    /// Returns why the subsource has stopped, if it has.
    pub(crate) fn stop_reason(&self) -> Option<&str> {
        self.error.as_deref().filter(|_| !self.awaits_first_copy())
    }

    /// Like [`stop_reason`](Self::stop_reason), but the message names the subsource.
    pub(crate) fn stop_message(&self) -> Option<String> {
        Some(format!("subsource '{}' has stopped: {}", self.name, self.stop_reason()?))
    }

    /// Returns the subsource's table in a transaction.
    pub(crate) fn table(&self, transaction: &Database) -> Result<Table> {
        match transaction.table(&self.name) {
            Ok(table) if table.object_id() == self.id => Ok(table),
            Ok(_) | Err(Error::NotFound { .. }) => {
                Err(Error::conflict(format!("subsource '{}' was dropped or renamed", self.name)))
            }
            Err(error) => Err(error),
        }
    }

    /// Compares the subsource with the `published` tables. With `starts_over`, its table is found by name, since the
    /// upstream database may be a new one.
    pub(crate) fn compare(&self, published: &[upstream::Table], starts_over: bool) -> Verdict {
        let old = &self.upstream;
        let by_name = published
            .iter()
            .find(|new| starts_over && (&new.schema, &new.name) == (&old.schema, &old.name));
        let Some(mut new) =
            by_name.or_else(|| published.iter().find(|new| new.oid == old.oid)).cloned()
        else {
            return Verdict::Stop(format!(
                "table '{}.{}' was dropped upstream, or has left the publication",
                old.schema, old.name
            ));
        };
        if let Err(error) = new.check_key_is_published() {
            return Verdict::Stop(error.to_string());
        }
        // This field is not stored, so it must not count as a difference.
        new.is_in_place = old.is_in_place;
        for (at, then) in old.columns.iter().enumerate() {
            let Some(now) = new.columns.get_mut(at).filter(|now| now.name == then.name) else {
                return Verdict::Stop(format!(
                    "column '{}' was dropped or renamed upstream, or the publication now has other columns",
                    then.name
                ));
            };
            now.is_text = then.is_text;
            if now.field() != then.field() {
                return Verdict::Stop(format!("column '{}' got another type upstream", then.name));
            }
        }
        let added = &new.columns[old.columns.len()..];
        let is_intact = self.error.is_none()
            && !starts_over
            && new.fingerprint == old.fingerprint
            && new.columns_ever == old.columns_ever + added.len()
            && added.iter().all(|column| !column.is_prefilled)
            && old
                .columns
                .iter()
                .zip(&new.columns)
                .all(|(then, now)| then.declared == now.declared);
        match is_intact {
            true if new == *old => Verdict::Unchanged,
            true => Verdict::Describe(new),
            false => Verdict::Copy(new),
        }
    }

    /// Adds the new columns of `upstream` to `table`, records it, and makes the subsource readable.
    pub(crate) fn describe(&mut self, table: &Table, upstream: upstream::Table) -> Result<()> {
        let added = fields(&upstream.columns[self.upstream.columns.len()..]);
        if !added.is_empty() {
            table.add_columns(&added)?;
        }
        table.set_properties(&[
            (SUBSOURCE_UPSTREAM, Some(&to_json(&upstream)?)),
            (SUBSOURCE_ERROR, None),
        ])?;
        (self.upstream, self.error) = (upstream, None);
        Ok(())
    }

    /// Stops the subsource if `outcome` is an error that a retry would repeat. Other errors are returned.
    pub(crate) fn stop_on_failure(&mut self, table: &Table, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(
                cause @ (Error::InvalidInput { .. }
                | Error::AlreadyExists { .. }
                | Error::Unsupported { .. }),
            ) => {
                let reason = cause.to_string();
                table.set_properties(&[(SUBSOURCE_ERROR, Some(&reason))])?;
                self.error = Some(reason);
                Ok(())
            }
            other => other,
        }
    }
}

pub(crate) fn fields(columns: &[Column]) -> Vec<Field> {
    columns.iter().map(Column::field).collect()
}

fn to_json(upstream: &upstream::Table) -> Result<String> {
    serde_json::to_string(upstream).map_err(Error::internal)
}
