//! Arrangements: the rows of a table or view, held in memory and ordered by a key.
//!
//! Only an arrangement's definition is stored. Its rows are built on first use, and each later read
//! first applies the delta since the previous one.

use std::sync::{Arc, PoisonError};

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::logical_expr::Expr;
use fragmenta::{Error, Result, Snapshot};
use fragmenta_filter::Formula;
use fragmenta_format::{Definition, Lineage};
use fragmenta_memory::{Reservation, format_size};
use fragmenta_provider::formula;

use crate::cache::{CachedRows, Shape, Slot};
use crate::delta::{Probe, ViewPlan, state_column};
use crate::errors::{catch_query_error, with_view_name};
use crate::ordered::{Layout, OrderedRows};
use crate::planner::Planner;
use crate::snapshot::StatementSnapshot;

/// A handle to an arrangement, bound to the table versions of one statement.
#[derive(Clone, Debug)]
pub struct Arrangement {
    pub(crate) definition: Arc<Definition>,
    pub(crate) shape: Arc<Shape>,
    snapshot: Arc<StatementSnapshot>,
    planner: Arc<dyn Planner>,
    slot: Arc<Slot>,
    lineage: Lineage,
}

impl Arrangement {
    /// Pins the arrangement's source tables, without reading any rows.
    pub fn new(
        snapshot: &Arc<StatementSnapshot>,
        planner: Arc<dyn Planner>,
        definition: &Arc<Definition>,
    ) -> Result<Self> {
        let slot = snapshot.cache.slot(definition.id);
        let lineage = snapshot.lineage(definition)?;
        let table = snapshot.tables_of(definition)?.pop();
        let table = table
            .map(|(table, dependency)| table.seen_as(dependency).map(|_| table))
            .transpose()?;
        let mut shape = slot.shape.lock().unwrap_or_else(PoisonError::into_inner);
        let fits = |shape: &Arc<Shape>| {
            shape.sources.iter().eq(lineage.keys())
                && table.as_ref().is_none_or(|table| *table.schema() == shape.layout.schema)
        };
        let current_shape = match shape.clone().filter(fits) {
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
                let layout = Arc::new(Layout::new(schema, keys, &view_plan.session)?);
                let rebuild_reason = view_plan.obstacle().map(str::to_owned);
                shape
                    .insert(Arc::new(Shape {
                        sources: lineage.keys().copied().collect(),
                        layout,
                        rebuild_reason,
                    }))
                    .clone()
            }
        };
        drop(shape);
        Ok(Self {
            definition: definition.clone(),
            shape: current_shape,
            snapshot: snapshot.clone(),
            planner,
            slot,
            lineage,
        })
    }

    /// Returns the schema of the arrangement's rows.
    pub fn schema(&self) -> &SchemaRef {
        &self.shape.layout.schema
    }

    /// Returns this arrangement of `table`, or `None` if one of its keys or the table's computed
    /// columns fails on some row. A query on the table may not need those values, so it must not
    /// fail because of them.
    pub fn unless_failing(self, table: &Snapshot) -> Result<Option<Self>> {
        let computes = self.shape.layout.keys.iter().any(|key| key.try_as_col().is_none())
            || table.writable_schema().fields().len() < table.schema().fields().len();
        let is_current = !computes || catch_query_error(self.read(|_| Ok(())))?.is_some();
        Ok(is_current.then_some(self))
    }

    /// Brings the rows to the statement's table versions, incrementally if possible, and calls
    /// `read` with them. If that fails, the cached rows are left unchanged, unless they were freed
    /// to make room under the memory limit.
    pub(crate) fn read<T>(&self, read: impl FnOnce(&OrderedRows) -> Result<T>) -> Result<T> {
        let has_same_layout =
            |cached: &CachedRows| Arc::ptr_eq(&cached.rows().layout, &self.shape.layout);
        let is_current =
            |cached: &&CachedRows| has_same_layout(cached) && cached.lineage == self.lineage;
        if let Some(cached) = self
            .slot
            .cached
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .as_ref()
            .filter(is_current)
        {
            return read(cached.rows());
        }
        let mut slot = self.slot.cached.write().unwrap_or_else(PoisonError::into_inner);
        if let Some(cached) = slot.as_ref().filter(is_current) {
            return read(cached.rows());
        }
        let view_plan = self.planner.plan(&self.snapshot, &self.definition, true)?;
        if let Some(cached) = slot.as_mut().filter(|cached| has_same_layout(cached))
            && catch_query_error(self.advance(cached, &view_plan))?.is_some()
        {
            return read(cached.rows());
        }
        let built = match self.build(&view_plan) {
            // The memory limit may not fit both the old rows and the new, so free the old and
            // retry.
            Err(Error::MemoryLimit { .. }) if slot.take().is_some() => self.build(&view_plan),
            built => built,
        };
        read(slot.insert(built.map_err(|error| with_view_name(&self.definition, error))?).rows())
    }

    /// Applies the deltas since `cached.lineage`. Every step that can fail comes before the first
    /// change, so an error leaves `cached` as it was.
    fn advance(&self, cached: &mut CachedRows, view_plan: &ViewPlan) -> Result<()> {
        if !view_plan.states().iter().map(|state| &state.id).eq(&cached.states) {
            return Err(Error::invalid("the plan has changed since the last refresh"));
        }
        self.snapshot.check_plan_applies_to(&cached.lineage)?;
        let delta = view_plan.delta(
            &cached.lineage,
            cached.all[..cached.states.len()].iter().map(|state| state as &dyn Probe).collect(),
        )?;
        let patches = cached
            .all
            .iter()
            .zip(delta.states.iter().chain([&delta.rows]))
            .map(|(rows, delta)| rows.prepare(delta));
        let patches = patches.collect::<Result<Vec<_>>>()?;
        self.reserve(&mut cached.reservation, patches.iter().map(|patch| patch.bytes).sum())?;
        cached.all.iter_mut().zip(patches).for_each(|(rows, patch)| rows.apply(patch));
        cached.lineage = self.lineage.clone();
        Ok(())
    }

    /// Computes the rows and the states from scratch.
    fn build(&self, view_plan: &ViewPlan) -> Result<CachedRows> {
        let (rows, groups) = view_plan.recompute()?;
        let states = view_plan.states();
        let mut all = Vec::<OrderedRows>::new();
        let mut reservation = self.snapshot.database.memory().reservation();
        let mut add = |layout: Arc<Layout>, rows: &mut dyn Iterator<Item = _>| {
            let others: usize = all.iter().map(|other| other.bytes).sum();
            OrderedRows::build(layout, rows, |bytes| self.reserve(&mut reservation, others + bytes))
                .map(|built| all.push(built))
        };
        for (state, groups) in states.iter().zip(groups) {
            let layout = Layout::new(
                state.schema.clone(),
                (0..state.keys).map(state_column).collect(),
                &view_plan.session,
            )?;
            add(Arc::new(layout), &mut groups.batches())?;
        }
        add(self.shape.layout.clone(), &mut { rows })?;
        Ok(CachedRows {
            lineage: self.lineage.clone(),
            all,
            states: states.iter().map(|state| state.id).collect(),
            reservation,
        })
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
