//! Writes that add the columns which their rows have and the table lacks.

use std::sync::Arc;

use arrow::datatypes::Schema as ArrowSchema;
use fragmenta_commit::Action;
use fragmenta_format::{Change, Manifest, Schema};

use crate::{Error, Outcome, Pending, Result, Rows, Snapshot, Table, WriteOptions};

impl Table {
    /// Returns whether `options` ask for new columns, and `rows` have some.
    pub(crate) fn lacks_columns_of(&self, rows: &Rows<'_>, options: &WriteOptions) -> Result<bool> {
        if !options.adds_columns() {
            return Ok(false);
        }
        let head = self.head()?;
        Ok(rows.schema().fields().iter().any(|field| head.schema().field(field.name()).is_err()))
    }

    /// Commits the new columns of `rows` together with the change that `prepare` builds on a version that
    /// has them.
    ///
    /// The files hold the ids that the columns would get on that version. After a conflict they cannot be
    /// reused, so only rows that are in memory are written again.
    pub(crate) fn write_with_new_columns(
        &self,
        operation: &str,
        rows: Rows<'_>,
        prepare: impl Fn(&Snapshot, Rows<'_>) -> Result<Pending>,
    ) -> Result<Outcome> {
        let source = self.source_of(&rows);
        rows.write_with_retries(|rows| {
            self.with_cleanup(|table| {
                let read =
                    source.clone().map_or_else(|| table.snapshot(), |old| Ok(table.pin(old)))?;
                let (wider, added) = read.with_columns_of(rows.schema())?;
                table.commit(operation, added.into_iter().chain([prepare(&wider, rows)?]))
            })
        })
    }
}

impl Snapshot {
    /// Returns this version as if it had every column of `given`, and the change that adds those it lacks.
    /// That change must be committed first, together with any that is prepared on the returned version.
    pub(crate) fn with_columns_of(&self, given: &ArrowSchema) -> Result<(Self, Option<Pending>)> {
        let schema = self.manifest().schema();
        let lacked = given.fields().iter().filter(|field| schema.field(field.name()).is_err());
        let lacked =
            Vec::from_iter(lacked.map(|field| Schema::writable(field).with_nullable(true)));
        if lacked.is_empty() {
            return Ok((self.clone(), None));
        }
        let added = self.new_columns(lacked.into_iter())?;
        let mut counters = self.manifest().counters();
        added.iter().try_for_each(|_| counters.take_field().map(drop))?;
        let columns = schema.columns().map(|(id, field)| (id, field.clone())).chain(added.clone());
        let change = Change::SetSchema(schema.with_columns(columns.collect())?);
        let mut manifest = Manifest::clone(self.manifest());
        manifest.extend(&[change], counters).map_err(Error::internal)?;
        let wider = Self { is_current: self.is_current, ..self.table.pin(Arc::new(manifest)) };
        Ok((wider, Some(Pending::new(self, vec![Action::AddColumns(added)]))))
    }
}
