//! Appending rows to a table.

use fragmenta_commit::Action;

use crate::{Outcome, Pending, Result, Rows, Snapshot, Table, WriteOptions};

impl Table {
    /// Appends `rows` in one commit. Queries see them immediately, but indexes do not cover them
    /// until a refresh.
    ///
    /// Columns are matched by name, and omitted columns get their default or NULL. Values are converted as by
    /// [`convert`](crate::conform::convert). In a partitioned table, rows are stored and given ids
    /// in partition order.
    pub fn append<'a>(&self, rows: impl Into<Rows<'a>>) -> Result<Outcome> {
        self.append_with(rows, &WriteOptions::new())
    }

    /// Like [`append`](Self::append), with options.
    pub fn append_with<'a>(
        &self,
        rows: impl Into<Rows<'a>>,
        options: &WriteOptions,
    ) -> Result<Outcome> {
        self.append_from(None, rows.into(), options)
    }

    /// Like [`append_with`](Self::append_with), but starts from the snapshot `read`. A caller that
    /// already has a recent snapshot saves one request.
    pub fn append_after<'a>(
        &self,
        read: &Snapshot,
        rows: impl Into<Rows<'a>>,
        options: &WriteOptions,
    ) -> Result<Outcome> {
        self.append_from((read.table.id() == self.id()).then_some(read), rows.into(), options)
    }

    fn append_from(
        &self,
        read: Option<&Snapshot>,
        rows: Rows<'_>,
        options: &WriteOptions,
    ) -> Result<Outcome> {
        let prepare = |head: &Snapshot, rows: Rows<'_>| head.prepare_append(rows, options);
        match self.lacks_columns_of(&rows, options)? {
            true => self.write_with_new_columns("append", rows, prepare),
            false => self.write_blind("append", read, rows, prepare),
        }
    }
}

impl Snapshot {
    /// Prepares an append by writing `rows` as new fragments. See [`Table::append`].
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
