//! Arrangements: the rows of a table or view, held in memory and ordered by a key.
//!
//! Only an arrangement's definition is stored. Its rows are built on first use, and each later read
//! first applies the delta since the previous one.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, PoisonError};

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::logical_expr::Expr;
use fragmenta::{Error, Result, Snapshot};
use fragmenta_filter::Formula;
use fragmenta_format::{Definition, Lineage, Object};
use fragmenta_memory::{Reservation, format_size};
use fragmenta_provider::formula;

use crate::cache::{CacheEntry, CachedRows, PlanSummary, RuleState};
use crate::errors::{catch_query_error, with_view_name};
use crate::incremental::{Applied, Increment, Obstacle, or_obstacle};
use crate::ordered::{Layout, OrderedRows};
use crate::planner::{LazyPlan, Planner};
use crate::snapshot::{StatementSnapshot, cluster_of};
use crate::state::{Codec, Index};

/// A handle to an arrangement, bound to the table versions of one statement.
#[derive(Clone, Debug)]
pub struct Arrangement {
    pub(crate) definition: Arc<Definition>,
    pub(crate) summary: Arc<PlanSummary>,
    snapshot: Arc<StatementSnapshot>,
    planner: Arc<dyn Planner>,
    entry: Arc<CacheEntry>,
    lineage: Lineage,
}

impl Arrangement {
    /// Pins the arrangement's source tables, without reading any rows.
    pub fn new(
        snapshot: &Arc<StatementSnapshot>,
        planner: Arc<dyn Planner>,
        definition: &Arc<Definition>,
    ) -> Result<Self> {
        let entry = snapshot.cache.entry(definition.id);
        let lineage = snapshot.lineage(definition)?;
        let table = snapshot.tables_of(definition)?.pop();
        let table = table
            .map(|(table, dependency)| table.seen_as(dependency).map(|_| table))
            .transpose()?;
        let mut summary = entry.summary.lock().unwrap_or_else(PoisonError::into_inner);
        let inputs = snapshot.plan_inputs(definition)?;
        let current = match summary.clone().filter(|summary| summary.inputs == inputs) {
            Some(known) => known,
            None => {
                let view_plan = planner.plan(snapshot, definition, true)?;
                let schema = table
                    .as_ref()
                    .map_or_else(|| view_plan.schema(), |table| table.schema().clone());
                let keys = keys_of(definition, table.as_ref())
                    .iter()
                    .map(|key| formula::plan(key, &schema))
                    .collect::<Result<Vec<Expr>>>()?;
                let layout = Arc::new(Layout::new(schema, keys)?);
                let rebuild_reason = view_plan.obstacle().map(str::to_owned);
                summary
                    .insert(Arc::new(PlanSummary {
                        inputs,
                        layout,
                        reads_clock: view_plan.reads_clock,
                        rebuild_reason,
                    }))
                    .clone()
            }
        };
        drop(summary);
        Ok(Self {
            definition: definition.clone(),
            summary: current,
            snapshot: snapshot.clone(),
            planner,
            entry,
            lineage,
        })
    }

    /// Returns the schema of the arrangement's rows.
    pub fn schema(&self) -> &SchemaRef {
        &self.summary.layout.schema
    }

    /// Returns this arrangement of `table`, or `None` if one of its keys or the table's computed
    /// columns fails on some row. A query on the table may not need those values, so it must not
    /// fail because of them.
    pub fn unless_failing(self, table: &Snapshot) -> Result<Option<Self>> {
        let computes = self.summary.layout.keys.iter().any(|key| key.try_as_col().is_none())
            || table.writable_schema().fields().len() < table.schema().fields().len();
        let is_current = !computes || catch_query_error(self.read(|_| Ok(())))?.is_some();
        Ok(is_current.then_some(self))
    }

    /// Brings the rows to the statement's table versions, incrementally if possible, and calls
    /// `read` with them. If that fails, the cached rows are left unchanged, unless they were freed
    /// to make room under the memory limit.
    pub(crate) fn read<T>(&self, read: impl FnOnce(&OrderedRows) -> Result<T>) -> Result<T> {
        let has_same_layout =
            |cached: &CachedRows| Arc::ptr_eq(&cached.rows.layout, &self.summary.layout);
        let is_current = |cached: &&CachedRows| {
            has_same_layout(cached)
                && cached.lineage == self.lineage
                && (!self.summary.reads_clock || cached.time == self.snapshot.now())
        };
        if let Some(cached) = self
            .entry
            .cached
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .as_ref()
            .filter(is_current)
        {
            return read(&cached.rows);
        }
        let mut held = self.entry.cached.write().unwrap_or_else(PoisonError::into_inner);
        if let Some(cached) = held.as_ref().filter(is_current) {
            return read(&cached.rows);
        }
        let view = LazyPlan::new(&self.snapshot, &*self.planner, &self.definition);
        let reason = match held.as_mut() {
            Some(cached) if has_same_layout(cached) => match self.advance(cached, &view)? {
                Ok(()) => return read(&cached.rows),
                Err(obstacle) => obstacle,
            },
            Some(_) => "a definition or a column that it reads has changed".to_owned(),
            None => "it was not in memory".to_owned(),
        };
        let built = match self.build(&view, held.as_ref()) {
            // The memory limit may not fit both the old rows and the new, so free the old and
            // retry.
            Err(Error::MemoryLimit { .. }) if held.take().is_some() => {
                self.entry.bytes.store(0, Relaxed);
                self.build(&view, None)
            }
            built => built,
        };
        let built = built.map_err(|error| with_view_name(&self.definition, error))?;
        read(&held.insert(CachedRows { rebuild_reason: Some(reason), ..built }).rows)
    }

    /// Returns why the rows in memory were computed from scratch, if no delta has been applied to them since.
    pub(crate) fn last_rebuild_reason(&self) -> Option<String> {
        self.entry
            .cached
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .as_ref()?
            .rebuild_reason
            .clone()
    }

    /// Applies the deltas since `cached.lineage`. Every step that can fail comes before the first
    /// change, so an error or an obstacle leaves `cached` as it was.
    fn advance(
        &self,
        cached: &mut CachedRows,
        view: &LazyPlan<'_>,
    ) -> Result<Result<(), Obstacle>> {
        let database = &self.snapshot.database;
        let (rules, indexes) = cached
            .state
            .as_ref()
            .map_or((None, &[][..]), |state| (Some(state.dataflow.id), &state.indexes));
        let increment = match Increment::new(view, rules, &cached.lineage, &self.lineage)? {
            Ok(increment) => increment,
            Err(obstacle) => return Ok(Err(obstacle)),
        };
        let codec = Codec::new(self.schema().fields(), &[])?;
        let Applied { rows, indexes } = match increment.apply(indexes, cached.time, &codec)? {
            Ok(applied) => applied,
            Err(obstacle) => return Ok(Err(obstacle)),
        };
        let indexes =
            indexes.iter().map(|index| index.merged(database)).collect::<Result<Vec<Index>>>()?;
        let delta = rows.after().all(database)?.map(|batch| codec.decode_delta(batch?));
        let patch =
            cached.rows.prepare(delta, |bytes| self.reserve(&mut cached.reservation, bytes));
        let patch =
            patch.and_then(|patch| self.count_in_cluster(patch.bytes, &indexes).map(|()| patch));
        cached.reservation.resize(patch.as_ref().map_or(cached.rows.bytes, |patch| patch.bytes));
        Ok(or_obstacle(patch)?.map(|patch| {
            cached.rows.apply(patch);
            (cached.lineage, cached.time) = (self.lineage.clone(), self.snapshot.now());
            (cached.state, cached.rebuild_reason) =
                (Some(RuleState { dataflow: increment.dataflow, indexes }), None);
        }))
    }

    /// Computes the rows and the indexes from scratch. The results of functions are taken from `old`.
    fn build(&self, view: &LazyPlan<'_>, old: Option<&CachedRows>) -> Result<CachedRows> {
        let (rows, state) = view.build(old.and_then(|old| old.state.as_ref()))?;
        let mut reservation = self.snapshot.database.memory().reservation();
        let room = self.room_in_cluster()?;
        let rows = OrderedRows::build(self.summary.layout.clone(), rows, |bytes| {
            room.iter()
                .try_for_each(|room| room.check(bytes))
                .and_then(|()| self.reserve(&mut reservation, bytes))
        })?;
        self.count_in_cluster(rows.bytes, state.as_ref().map_or(&[], |state| &state.indexes))?;
        reservation.resize(rows.bytes);
        let (lineage, time) = (self.lineage.clone(), self.snapshot.now());
        Ok(CachedRows { lineage, time, rows, state, rebuild_reason: None, reservation })
    }

    /// Resizes `reservation` to `bytes`, or fails if that would exceed the memory limit.
    fn reserve(&self, reservation: &mut Reservation, bytes: usize) -> Result<()> {
        let limit = self.snapshot.database.memory().limit();
        if !reservation.grow_within(bytes.saturating_sub(reservation.bytes()), limit) {
            return Err(Error::MemoryLimit {
                message: format!(
                    "it outgrows the memory_limit of {}; raise that with SET memory_limit, or drop the index",
                    format_size(limit as u64)
                ),
            });
        }
        reservation.resize(bytes);
        Ok(())
    }

    /// Records the size of the rows and the indexes, or fails if the arrangement's cluster has no room for it.
    fn count_in_cluster(&self, row_bytes: usize, indexes: &[Index]) -> Result<()> {
        let bytes =
            row_bytes + indexes.iter().map(|index| index.after().bytes() as usize).sum::<usize>();
        self.room_in_cluster()?.iter().try_for_each(|room| room.check(bytes))?;
        self.entry.bytes.store(bytes, Relaxed);
        Ok(())
    }

    /// Returns `None` if the arrangement's cluster has no size.
    fn room_in_cluster(&self) -> Result<Option<Room>> {
        let cluster = cluster_of(&self.definition);
        let definition = self.snapshot.find(&Object::Cluster(cluster.clone()))?;
        let Some(size) = definition.and_then(|cluster| cluster.memory_bytes) else {
            return Ok(None);
        };
        let others = self
            .snapshot
            .definitions()?
            .iter()
            .filter(|other| other.id != self.definition.id && cluster_of(other) == cluster);
        let taken =
            others.map(|other| self.snapshot.cache.entry(other.id).bytes.load(Relaxed)).sum();
        Ok(Some(Room { cluster, size, taken }))
    }
}

/// A cluster's size, and how much of it the other arrangements in it take.
struct Room {
    cluster: String,
    size: u64,
    taken: usize,
}

impl Room {
    fn check(&self, bytes: usize) -> Result<()> {
        if (self.taken + bytes) as u64 <= self.size {
            return Ok(());
        }
        Err(Error::MemoryLimit {
            message: format!(
                "the arrangements of cluster '{}' outgrow its size of {}, which SET memory_limit does not raise; use a larger cluster, or drop an index",
                self.cluster,
                format_size(self.size)
            ),
        })
    }
}

/// Returns an arrangement's key expressions. For an arrangement of a `table`, they use the table's
/// current column names.
pub fn keys_of(arrangement: &Definition, table: Option<&Snapshot>) -> Vec<Formula> {
    let columns: Vec<&str> = match table {
        Some(table) => arrangement
            .dependencies
            .iter()
            .flat_map(|dependency| &dependency.columns)
            .map(|seen| table.name_of(seen).unwrap_or(&seen.name))
            .collect(),
        None => arrangement.columns.iter().map(String::as_str).collect(),
    };
    arrangement
        .keys
        .iter()
        .map(|text| {
            Formula::new(text, columns.iter().copied(), DataType::Null, arrangement.semantics)
        })
        .collect()
}
