//! Indexes whose scope is limited to some partitions.

use fragmenta_commit::Action;

use crate::{
    Error, IndexOutcome, IndexPlan, IndexSpec, Partitions, Result, Snapshot, Table, Version,
};

impl Table {
    /// Creates an index if it does not exist. Otherwise adds the partitions of `spec` to its scope,
    /// and indexes the uncovered rows in those partitions.
    ///
    /// Existing segments are kept, and nothing is committed if there is nothing to do.
    ///
    /// ```
    /// use fragmenta::arrow::array::record_batch;
    /// use fragmenta::{Database, IndexSpec, WriteOptions};
    ///
    /// let rows = record_batch!(("n", Int32, [1, 2, 3]), ("day", Utf8, ["mon", "tue", "tue"]))?;
    /// let table = Database::in_memory().create_table_with("t", rows, &WriteOptions::new().partition_by(["day"]))?;
    /// assert_eq!(table.ensure_index("i", IndexSpec::btree("n").within("day=mon".parse()?))?.rows_indexed, 1);
    /// assert_eq!(table.ensure_index("i", IndexSpec::btree("n"))?.rows_indexed, 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn ensure_index(&self, name: &str, spec: IndexSpec) -> Result<IndexOutcome> {
        let attempt = || {
            self.retrying(|table| table.build_and_commit(&table.plan_ensure_index(name, &spec)?))
        };
        match attempt() {
            // Another process created it first.
            Err(Error::AlreadyExists { .. }) => attempt(),
            outcome => outcome,
        }
    }

    /// Plans the work of [`ensure_index`](Self::ensure_index). See [`plan_index`](Self::plan_index)
    /// for the other steps.
    pub fn plan_ensure_index(&self, name: &str, spec: &IndexSpec) -> Result<IndexPlan> {
        let head = self.head()?;
        IndexPlan::ensure(self.origin(&head), &head, name, spec, self.workers().unwrap_or(1))
    }

    /// Removes `partitions` from an index's scope and coverage. The index remains defined even if
    /// no partition is left.
    pub fn drop_index_in(&self, name: &str, partitions: &Partitions) -> Result<Version> {
        self.alter("drop_index", |head| {
            Ok(vec![Action::NarrowIndex(name.to_owned(), partitions.resolve(head.manifest())?)])
        })
    }
}

impl Snapshot {
    /// Returns the names of the partition columns.
    pub fn partition_columns(&self) -> Vec<String> {
        self.manifest().schema().partition_fields().map(|field| field.name().clone()).collect()
    }

    /// Returns the names of the indexes that have the same method and keys as `spec`.
    pub fn indexes_like(&self, spec: &IndexSpec) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for index in self.manifest().indexes() {
            let is_like = spec.describes(&index.definition, self.manifest().schema())?;
            names.extend(is_like.then(|| index.definition.name.clone()));
        }
        Ok(names)
    }

    /// Returns the names of the indexes that Paimon's procedures mean by `spec`: the one with its default name, and
    /// those that were added for partitions with another analyzer.
    pub fn sibling_indexes(&self, spec: &IndexSpec) -> Result<Vec<String>> {
        Ok(spec
            .siblings(self.manifest())?
            .iter()
            .map(|index| index.definition.name.clone())
            .collect())
    }

    /// Divides the partitions of `spec` among its [`sibling_indexes`](Self::sibling_indexes), and a new one if its
    /// analyzer calls for that. Returns the arguments of a call to [`Table::ensure_index`] for each.
    pub fn divide_index(&self, spec: &IndexSpec) -> Result<Vec<(String, IndexSpec)>> {
        spec.among_siblings(self.manifest())
    }

    /// Counts the segments of an index that cover rows in `partitions`, or all its segments with
    /// `None`.
    pub fn segments_in(&self, name: &str, partitions: Option<&Partitions>) -> Result<u64> {
        let manifest = self.manifest();
        let named = partitions.map(|partitions| partitions.resolve(manifest)).transpose()?;
        let rows = named
            .map(|named| manifest.fragments().live_where(|partition| named.contains(partition)));
        let segments = manifest.index(name)?.segments.iter();
        let covering = segments.filter(|segment| {
            rows.as_ref().is_none_or(|rows| !rows.is_disjoint(segment.coverage.rows()))
        });
        Ok(covering.count() as u64)
    }
}
