//! Arrangements: built on first use, and brought to a statement's versions before each read.

use std::sync::{Arc, PoisonError};

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::logical_expr::Expr;
use fragmenta::{Error, Result, Snapshot};
use fragmenta_filter::Formula;
use fragmenta_format::{Definition, Lineage};
use fragmenta_memory::{Reservation, format_size};
use fragmenta_provider::formula;

use crate::cache::{Held, Shape, Slot};
use crate::delta::{Keyed, ViewPlan, state_column};
use crate::errors::{catch_query_error, with_view_name};
use crate::ordered::{Arranged, Layout};
use crate::planner::Planner;
use crate::snapshot::StatementSnapshot;

/// An arrangement, as one statement sees it. Its calls block.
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
    /// It pins the tables, and reads no row.
    pub fn new(
        snapshot: &Arc<StatementSnapshot>,
        planner: Arc<dyn Planner>,
        definition: &Arc<Definition>,
    ) -> Result<Self> {
        let (slot, lineage) = (snapshot.cache.slot(definition.id), snapshot.lineage(definition)?);
        let table = snapshot.tables_of(definition)?.pop();
        let table = table
            .map(|(table, dependency)| table.seen_as(dependency).map(|_| table))
            .transpose()?;
        let mut shape = slot.shape.lock().unwrap_or_else(PoisonError::into_inner);
        let fits = |shape: &Arc<Shape>| {
            shape.sources.iter().eq(lineage.keys())
                && table.as_ref().is_none_or(|table| *table.schema() == shape.layout.schema)
        };
        let own = match shape.clone().filter(fits) {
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
                let (layout, obstacle) = (
                    Arc::new(Layout::new(schema, keys, &view_plan.state)?),
                    view_plan.obstacle().map(str::to_owned),
                );
                shape
                    .insert(Arc::new(Shape {
                        sources: lineage.keys().copied().collect(),
                        layout,
                        obstacle,
                    }))
                    .clone()
            }
        };
        drop(shape);
        Ok(Self {
            definition: definition.clone(),
            shape: own,
            snapshot: snapshot.clone(),
            planner,
            slot,
            lineage,
        })
    }

    /// The columns of its rows.
    pub fn schema(&self) -> &SchemaRef {
        &self.shape.layout.schema
    }

    /// An arrangement of `table`, unless one of its keys or computed columns fails on some row. A query of the table
    /// need not compute those, so it must not fail with them.
    pub fn unless_failing(self, table: &Snapshot) -> Result<Option<Self>> {
        let computes = self.shape.layout.keys.iter().any(|key| key.try_as_col().is_none())
            || table.writable_schema().fields().len() < table.schema().fields().len();
        let is_current = !computes || catch_query_error(self.read(|_| Ok(())))?.is_some();
        Ok(is_current.then_some(self))
    }

    /// Lends its rows as of the statement's versions. If it cannot get there, it stays as it was, unless it outgrew the memory limit.
    pub(crate) fn read<T>(&self, read: impl FnOnce(&Arranged) -> Result<T>) -> Result<T> {
        let is_own = |held: &Held| Arc::ptr_eq(&held.rows().layout, &self.shape.layout);
        let is_current = |held: &&Held| is_own(held) && held.lineage == self.lineage;
        if let Some(held) = self
            .slot
            .held
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .as_ref()
            .filter(is_current)
        {
            return read(held.rows());
        }
        let mut slot = self.slot.held.write().unwrap_or_else(PoisonError::into_inner);
        if let Some(held) = slot.as_ref().filter(is_current) {
            return read(held.rows());
        }
        let view_plan = self.planner.plan(&self.snapshot, &self.definition, true)?;
        if let Some(held) = slot.as_mut().filter(|held| is_own(held))
            && catch_query_error(self.advance(held, &view_plan))?.is_some()
        {
            return read(held.rows());
        }
        let built = match self.build(&view_plan) {
            // The limit may have no room for both the old rows and the new.
            Err(Error::MemoryLimit { .. }) if slot.take().is_some() => self.build(&view_plan),
            built => built,
        };
        read(slot.insert(built.map_err(|error| with_view_name(&self.definition, error))?).rows())
    }

    fn advance(&self, held: &mut Held, view_plan: &ViewPlan) -> Result<()> {
        if !view_plan.states().iter().map(|state| &state.id).eq(&held.states) {
            return Err(Error::invalid("its plan has changed"));
        }
        let change = view_plan.change(
            &held.lineage,
            held.all[..held.states.len()].iter().map(|state| state as &dyn Keyed).collect(),
        )?;
        let patches = held
            .all
            .iter()
            .zip(change.states.iter().chain([&change.rows]))
            .map(|(rows, change)| rows.prepare(change));
        let patches = patches.collect::<Result<Vec<_>>>()?;
        self.reserve(&mut held.reservation, patches.iter().map(|patch| patch.bytes).sum())?;
        held.all.iter_mut().zip(patches).for_each(|(rows, patch)| rows.apply(patch));
        held.lineage = self.lineage.clone();
        Ok(())
    }

    fn build(&self, view_plan: &ViewPlan) -> Result<Held> {
        let ((rows, groups), states, mut all) =
            (view_plan.recompute()?, view_plan.states(), Vec::<Arranged>::new());
        let mut reservation = self.snapshot.database.memory().reservation();
        let mut add = |layout: Arc<Layout>, rows: &mut dyn Iterator<Item = _>| {
            let others: usize = all.iter().map(|other| other.bytes).sum();
            Arranged::build(layout, rows, |bytes| self.reserve(&mut reservation, others + bytes))
                .map(|built| all.push(built))
        };
        for (state, groups) in states.iter().zip(groups) {
            let layout = Layout::new(
                state.schema.clone(),
                (0..state.keys).map(state_column).collect(),
                &view_plan.state,
            )?;
            add(Arc::new(layout), &mut groups.batches())?;
        }
        add(self.shape.layout.clone(), &mut { rows })?;
        Ok(Held {
            lineage: self.lineage.clone(),
            all,
            states: states.iter().map(|state| state.id).collect(),
            reservation,
        })
    }

    /// Makes `reservation` hold so many bytes, if the limit has room for them beside all else that it counts.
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

/// An arrangement's keys. If it is of a `table`, they name the columns as that does now.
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
