//! Appending rows to a table.

use fragmenta_commit::Action;

use crate::{Outcome, Pending, Result, Rows, Snapshot, Table, WriteOptions};

impl Table {
    /// Adds rows, in one commit. Indexes do not cover them until they are refreshed, but every query finds them.
    ///
    /// Columns are matched by name, and those left out are NULL. Values are converted as by [`convert`](crate::conform::convert).
    /// In a partitioned table, the rows are stored, and given their ids, in order of partition.
    pub fn append<'a>(&self, rows: impl Into<Rows<'a>>) -> Result<Outcome> {
        self.append_with(rows, &WriteOptions::new())
    }

    /// [`append`](Self::append), with options.
    pub fn append_with<'a>(
        &self,
        rows: impl Into<Rows<'a>>,
        options: &WriteOptions,
    ) -> Result<Outcome> {
        self.write_blind("append", None, rows.into(), |head, rows| {
            head.prepare_append(rows, options)
        })
    }

    /// [`append_with`](Self::append_with), for a caller that has just `read` the table, as for its columns. That saves a request.
    pub fn append_after<'a>(
        &self,
        read: &Snapshot,
        rows: impl Into<Rows<'a>>,
        options: &WriteOptions,
    ) -> Result<Outcome> {
        let read = (read.table.id() == self.id()).then_some(read);
        self.write_blind("append", read, rows.into(), |head, rows| {
            head.prepare_append(rows, options)
        })
    }
}

impl Snapshot {
    /// Writes `rows` as new fragments, as [`Table::append`] does.
    pub fn prepare_append<'a>(
        &self,
        rows: impl Into<Rows<'a>>,
        options: &WriteOptions,
    ) -> Result<Pending> {
        let files = self.write_fragments(self.new_rows(rows.into()), options)?;
        Ok(Pending::new(self, options.actions_with_properties(Action::Append(files))?)
            .refreshing(options.refreshes))
    }
}
