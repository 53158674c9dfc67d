//! Arrangements: built on first use, and brought to a statement's versions before each read.

mod access;
mod rows;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::Expr;
use fragmenta::{Error, ObjectId, Result, Snapshot};
use fragmenta_filter::Formula;
use fragmenta_format::{Definition, Lineage};
use fragmenta_memory::{Reservation, format_size};

pub(crate) use self::access::{Access, Kind};
pub(crate) use self::rows::{Arranged, Layout};
use super::delta::{Flow, Keyed, state_column, unless_hindered};
use super::{Moment, failed, flow_of};
use crate::formula;

/// The arrangements that some sessions share, by the id of their definition.
#[derive(Debug, Default)]
pub(crate) struct Memory(Mutex<HashMap<ObjectId, Arc<Slot>>>);

impl Memory {
    /// Frees those that were dropped.
    pub(super) fn keep_only(&self, definitions: &[Arc<Definition>]) {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .retain(|id, _| definitions.iter().any(|own| own.id == *id));
    }

    /// Counts the arrangements under `limit` from now on, in the place of the limit that they were built under.
    pub(crate) fn count_under(&self, limit: &fragmenta_memory::Memory) {
        let slots =
            Vec::from_iter(self.0.lock().unwrap_or_else(PoisonError::into_inner).values().cloned());
        for slot in slots {
            if let Some(held) = &mut *slot.held.write().unwrap_or_else(PoisonError::into_inner) {
                let bytes = held.reservation.bytes();
                held.reservation = limit.reservation();
                held.reservation.resize(bytes);
            }
        }
    }

    fn slot(&self, id: ObjectId) -> Arc<Slot> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(id).or_default().clone()
    }

    pub(super) fn holds(&self, id: ObjectId) -> bool {
        self.slot(id).held.read().unwrap_or_else(PoisonError::into_inner).is_some()
    }
}

#[derive(Debug, Default)]
struct Slot {
    shape: Mutex<Option<Arc<Shape>>>,
    held: RwLock<Option<Held>>,
}

/// What planning tells of an arrangement. It lasts until a view is replaced, or its table's columns change.
#[derive(Debug)]
pub(crate) struct Shape {
    sources: Vec<ObjectId>,
    pub(crate) layout: Arc<Layout>,
    /// Why it is recomputed after every change, if it is.
    pub(crate) obstacle: Option<String>,
}

#[derive(Debug)]
struct Held {
    lineage: Lineage,
    /// The rows of each state, and then its own.
    all: Vec<Arranged>,
    states: Vec<ObjectId>,
    reservation: Reservation,
}

impl Held {
    fn rows(&self) -> &Arranged {
        &self.all[self.states.len()]
    }
}

/// An arrangement, as one statement sees it. Its calls block.
#[derive(Clone, Debug)]
pub(crate) struct Arrangement {
    pub(crate) definition: Arc<Definition>,
    pub(crate) shape: Arc<Shape>,
    moment: Arc<Moment>,
    slot: Arc<Slot>,
    lineage: Lineage,
}

impl Arrangement {
    /// It pins the tables, and reads no row.
    pub(crate) fn new(moment: &Arc<Moment>, definition: &Arc<Definition>) -> Result<Self> {
        let (slot, lineage) = (moment.memory.slot(definition.id), moment.lineage(definition)?);
        let table = moment.tables_of(definition)?.pop();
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
                let flow = flow_of(moment, definition, true)?;
                let schema =
                    table.as_ref().map_or_else(|| flow.schema(), |table| table.schema().clone());
                let keys = keys_of(definition, table.as_ref())
                    .iter()
                    .map(|key| formula::plan(key, &schema))
                    .collect::<Result<Vec<Expr>>>()?;
                let (layout, obstacle) = (
                    Arc::new(Layout::new(schema, keys, &flow.state)?),
                    flow.obstacle().map(str::to_owned),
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
            moment: moment.clone(),
            slot,
            lineage,
        })
    }

    /// An arrangement of `table`, unless one of its keys or computed columns fails on some row. A query of the table
    /// need not compute those, so it must not fail with them.
    pub(super) fn unless_failing(self, table: &Snapshot) -> Result<Option<Self>> {
        let computes = self.shape.layout.keys.iter().any(|key| key.try_as_col().is_none())
            || table.writable_schema().fields().len() < table.schema().fields().len();
        let is_current = !computes || unless_hindered(self.read(|_| Ok(())))?.is_some();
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
        let flow = flow_of(&self.moment, &self.definition, true)?;
        if let Some(held) = slot.as_mut().filter(|held| is_own(held))
            && unless_hindered(self.advance(held, &flow))?.is_some()
        {
            return read(held.rows());
        }
        let built = match self.build(&flow) {
            // The limit may have no room for both the old rows and the new.
            Err(Error::MemoryLimit { .. }) if slot.take().is_some() => self.build(&flow),
            built => built,
        };
        read(slot.insert(built.map_err(|error| failed(&self.definition, error))?).rows())
    }

    fn advance(&self, held: &mut Held, flow: &Flow) -> Result<()> {
        if !flow.states().iter().map(|state| &state.id).eq(&held.states) {
            return Err(Error::invalid("its plan has changed"));
        }
        let change = flow.change(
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

    fn build(&self, flow: &Flow) -> Result<Held> {
        let ((rows, groups), states, mut all) =
            (flow.recompute()?, flow.states(), Vec::<Arranged>::new());
        let mut reservation = self.moment.database.memory().reservation();
        let mut add = |layout: Arc<Layout>, rows: &mut dyn Iterator<Item = _>| {
            let others: usize = all.iter().map(|other| other.bytes).sum();
            Arranged::build(layout, rows, |bytes| self.reserve(&mut reservation, others + bytes))
                .map(|built| all.push(built))
        };
        for (state, groups) in states.iter().zip(groups) {
            let layout = Layout::new(
                state.schema.clone(),
                (0..state.keys).map(state_column).collect(),
                &flow.state,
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
        let limit = self.moment.database.memory().limit();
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
pub(crate) fn keys_of(arrangement: &Definition, table: Option<&Snapshot>) -> Vec<Formula> {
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
