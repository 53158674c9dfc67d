//! The change rule for a table: its delta is the rows that differ between two versions.

use std::collections::HashMap;
use std::fmt::{self, Display};
use std::sync::{Mutex, PoisonError};

use datafusion::arrow::array::ArrayRef;
use fragmenta::views::Difference;
use fragmenta::{
    Database, Error, Predicate, Result, Scan, SearchMode, Snapshot, TableName, Timestamp, Version,
};
use fragmenta_format::{Dependency, FieldId, Lineage};
use fragmenta_memory::Reservation;

use super::{Dataflow, NodeId, Scalar, list};
use crate::delta::{Delta, Sink, cast_strictly};

/// A refresh of fewer changed rows than this is never turned into a rebuild, since it takes only milliseconds.
const FEW_ROWS: u64 = 20_000;

/// The cost of reading a row in a rebuild and in a refresh, relative to passing a row through the joins.
/// A refresh reads scattered rows, and merges them into the older ones.
const BUILT_ROW_COST: f64 = 2.0;
const CHANGED_ROW_COST: f64 = 5.0;

/// The table versions and the time that a refresh brings a view up to.
pub(crate) trait Target: Sync {
    fn database(&self) -> &Database;
    fn table(&self, name: &TableName) -> Result<Snapshot>;
    fn time(&self) -> Timestamp;
    /// Returns the changed rows that other refreshes to the same versions have read, if there are such refreshes.
    fn shared_changes(&self) -> Option<&SharedChanges>;
}

/// A scan of a table's latest version.
#[derive(Debug)]
pub(crate) struct Source {
    pub(crate) name: TableName,
    /// The table's columns, as the query sees them.
    pub(crate) seen: Dependency,
    /// The columns that the scan returns, followed by those that it only filters on.
    pub(crate) reads: Vec<String>,
    /// The number of columns that the scan returns.
    pub(crate) returned: usize,
    /// The conditions over `reads`, and the same as one filter for the engine.
    pub(crate) conditions: Vec<Scalar>,
    pub(crate) filter: Option<Predicate>,
}

impl Source {
    pub(super) fn pin(&self, target: &dyn Target) -> Result<Snapshot> {
        target.table(&self.name)?.with_search_mode(SearchMode::Full).seen_as(&self.seen)
    }

    /// Returns the id of the column `name`, unless that is hidden.
    fn field_id(&self, name: &str) -> Option<FieldId> {
        self.seen.columns.iter().find(|column| column.name == name).map(|column| column.field)
    }

    /// Passes the rows of `scan` that satisfy the filter to `emit`, with `weight`.
    pub(super) fn read(&self, scan: Scan, weight: i64, emit: Sink<'_>) -> Result<()> {
        let scan = self
            .filter
            .iter()
            .cloned()
            .fold(scan, Scan::filter)
            .select(&self.reads[..self.returned]);
        scan.batches()?.try_for_each(|batch| {
            let batch = batch?;
            emit(Delta {
                columns: batch.columns().to_vec(),
                weights: vec![weight; batch.num_rows()],
            })
        })
    }

    /// Passes one `side` of the delta to `emit`: 0 for the rows as they were, and 1 as they are. Its columns come from
    /// `shared`, if that is given and has room for them.
    pub(super) fn delta(
        &self,
        change: &Change,
        side: usize,
        shared: Option<&SharedChanges>,
        emit: Sink<'_>,
    ) -> Result<()> {
        let Difference { before, after, row_ids, .. } = &change.difference;
        let ((scan, weight), rows) =
            ([(before, -1), (after, 1)][side], row_ids[side].len() as usize);
        if rows == 0 {
            return Ok(());
        }
        let Some(columns) = shared.map_or(Ok(None), |shared| shared.columns(self, change, side))?
        else {
            return self.read(scan.clone(), weight, emit);
        };
        let mut delta = Delta { columns, weights: vec![weight; rows] };
        for condition in &self.conditions {
            let passes = condition.test(|position| delta.columns[position].clone(), delta.len())?;
            delta = delta.filter(&passes)?;
        }
        delta.columns.truncate(self.returned);
        emit(delta)
    }
}

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        (&self.seen, &self.reads, self.returned, &self.conditions)
            == (&other.seen, &other.reads, other.returned, &other.conditions)
    }
}

/// Prints the table's id and not its name, which may change.
impl Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Source(table {}; {}; first {}", self.seen.id, list(&self.reads), self.returned)?;
        self.conditions.iter().try_for_each(|condition| write!(f, "; {condition}"))?;
        f.write_str(")")
    }
}

/// The rows of a source that may have changed.
#[derive(Clone, Debug)]
pub(super) struct Change {
    table: Snapshot,
    from: Version,
    difference: Difference,
}

impl Change {
    fn rows_to_read(&self) -> u64 {
        self.difference.row_ids.iter().map(|rows| rows.len()).sum()
    }

    /// Whether all the changed rows can be in memory at once.
    pub(super) fn is_small(&self) -> bool {
        let batch_bytes = self.table.table().database().memory().batch_bytes() as u64;
        self.rows_to_read().saturating_mul(self.table.row_bytes()) <= 4 * batch_bytes
    }
}

/// The changes of all sources of a dataflow. Finding them reads only the log.
#[derive(Debug)]
pub(crate) struct Changes(pub(super) Vec<(NodeId, Change)>);

impl Changes {
    /// Compares the versions in `from` with those in `target`.
    pub(crate) fn new(dataflow: &Dataflow, target: &dyn Target, from: &Lineage) -> Result<Self> {
        let change = |(id, source): (NodeId, &Source)| {
            let table = source.pin(target)?;
            let from = from.get(&source.seen.id).copied();
            let from = from.ok_or_else(|| {
                Error::invalid("the query reads a table that the last refresh did not")
            })?;
            let stored =
                Vec::from_iter(source.reads.iter().filter(|name| source.field_id(name).is_some()));
            Ok((id, Change { difference: table.difference(from, &stored)?, table, from }))
        };
        dataflow.sources().map(change).collect::<Result<_>>().map(Self)
    }

    /// The number of source rows that a refresh reads.
    pub(crate) fn rows_to_read(&self) -> u64 {
        self.0.iter().map(|(_, change)| change.rows_to_read()).sum()
    }

    /// Returns whether each table's earlier version is the one that `view` was computed from.
    pub(crate) fn start_from(&self, view: &Snapshot) -> bool {
        let mut changes = self.0.iter().map(|(_, change)| change);
        changes.all(|change| {
            view.was_computed_from(change.table.table().object_id(), change.difference.other_commit)
        })
    }

    /// Estimates whether a rebuild is faster than applying these changes.
    ///
    /// Both pay for each source row that they read. The joins are assumed to return as many rows as the largest table
    /// has. A rebuild computes them all, and a refresh the share that its changed rows take part in, at most twice.
    pub(crate) fn exceed_a_rebuild(&self) -> bool {
        let sizes = || self.0.iter().map(|(_, change)| change.table.estimated_rows() as f64);
        let joined = if self.0.len() > 1 { sizes().fold(0.0, f64::max) } else { 0.0 };
        let shares = self
            .0
            .iter()
            .zip(sizes())
            .map(|((_, change), rows)| change.rows_to_read() as f64 / rows.max(1.0));
        let refresh =
            CHANGED_ROW_COST * self.rows_to_read() as f64 + shares.sum::<f64>().min(2.0) * joined;
        self.rows_to_read() >= FEW_ROWS && refresh > BUILT_ROW_COST * sizes().sum::<f64>() + joined
    }

    /// Returns whether several sources read the table of `change`.
    pub(super) fn repeats(&self, change: &Change) -> bool {
        let id = |change: &Change| change.table.table().object_id();
        self.0.iter().filter(|(_, other)| id(other) == id(change)).count() > 1
    }
}

/// The columns of changed rows that have been read, for other sources of the same table to use.
#[derive(Debug, Default)]
pub(crate) struct SharedChanges(Mutex<Vec<SharedChange>>);

#[derive(Debug)]
struct SharedChange {
    change: Change,
    /// Each column that was read, by side and id. The side 0 is the earlier version. The column of row ids has no id.
    columns: HashMap<(usize, Option<FieldId>), ArrayRef>,
    reservation: Reservation,
}

impl SharedChanges {
    /// Returns the columns that `source` reads, for one `side` of `change`. Returns `None` if they are too large to keep.
    fn columns(
        &self,
        source: &Source,
        change: &Change,
        side: usize,
    ) -> Result<Option<Vec<ArrayRef>>> {
        let Change { table, from, difference } = change;
        let memory = table.table().database().memory();
        if !change.is_small() {
            return Ok(None);
        }
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let is_same = |SharedChange { change: other, .. }: &SharedChange| {
            (
                other.table.table().object_id(),
                other.table.version(),
                other.from,
                &other.difference.row_ids,
            ) == (table.table().object_id(), table.version(), *from, &difference.row_ids)
        };
        let shared = match all.iter().position(is_same) {
            Some(position) => &mut all[position],
            None => all.push_mut(SharedChange {
                change: change.clone(),
                columns: HashMap::new(),
                reservation: memory.reservation(),
            }),
        };
        let key = |name: &String| (side, source.field_id(name));
        let missing = Vec::from_iter(
            source.reads.iter().filter(|name| !shared.columns.contains_key(&key(name))),
        );
        if !missing.is_empty() {
            let scan = [&difference.before, &difference.after][side]
                .clone()
                .select(missing.iter().copied());
            let rows = match scan.collect() {
                // A computed column may fail on a row that the source's filter rejects.
                Err(Error::InvalidInput { .. }) => return Ok(None),
                rows => rows?,
            };
            if !shared.reservation.try_grow(rows.get_array_memory_size()) {
                return Ok(None);
            }
            shared.columns.extend(missing.into_iter().map(key).zip(rows.columns().iter().cloned()));
        }
        let schema = table.schema_with_hidden();
        let column = |name: &String| {
            cast_strictly(&shared.columns[&key(name)], schema.field_with_name(name)?.data_type())
        };
        source.reads.iter().map(column).collect::<Result<_>>().map(Some)
    }
}
