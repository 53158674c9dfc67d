//! What stays in memory between statements: the rows of arrangements, and the compiled rules of views.

use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

use datafusion::arrow::datatypes::SchemaRef;
use fragmenta::{ObjectId, Timestamp};
use fragmenta_format::{Definition, Dependency, Lineage};
use fragmenta_memory::Reservation;

use crate::ordered::{Layout, OrderedRows};
use crate::rules::Dataflow;
use crate::state::Index;

/// The arrangements and change rules that a group of sessions share, keyed by the id of their definition.
#[derive(Debug, Default)]
pub struct ViewCache(Mutex<HashMap<ObjectId, Arc<Slot>>>);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl ViewCache {
    /// Frees what belongs to none of `definitions`, because its definition was dropped.
    pub(crate) fn keep_only(&self, definitions: &[Arc<Definition>]) {
        lock(&self.0).retain(|id, _| definitions.iter().any(|definition| definition.id == *id));
    }

    /// Moves the arrangements' memory reservations to `limit`, from the limit that they were built
    /// under.
    pub fn count_under(&self, limit: &fragmenta_memory::Memory) {
        let slots = Vec::from_iter(lock(&self.0).values().cloned());
        for slot in slots {
            if let Some(cached) = &mut *slot.cached.write().unwrap_or_else(PoisonError::into_inner)
            {
                let bytes = cached.reservation.bytes();
                cached.reservation = limit.reservation();
                cached.reservation.resize(bytes);
            }
        }
    }

    pub(crate) fn slot(&self, id: ObjectId) -> Arc<Slot> {
        lock(&self.0).entry(id).or_default().clone()
    }

    /// Whether the rows of the arrangement `id` are in memory.
    pub fn holds(&self, id: ObjectId) -> bool {
        self.slot(id).cached.read().unwrap_or_else(PoisonError::into_inner).is_some()
    }

    /// Returns the rules of the definition `id`, if they were compiled from the same `inputs`.
    pub(crate) fn rules(&self, id: ObjectId, inputs: &PlanInputs) -> Option<Arc<Dataflow>> {
        lock(&self.slot(id).rules)
            .as_ref()
            .filter(|kept| kept.inputs == *inputs)
            .map(|kept| kept.dataflow.clone())
    }

    pub(crate) fn keep_rules(&self, id: ObjectId, rules: KeptRules) {
        *lock(&self.slot(id).rules) = Some(rules);
    }
}

/// The cache entry for one definition. Each field is filled on first use.
#[derive(Debug, Default)]
pub(crate) struct Slot {
    rules: Mutex<Option<KeptRules>>,
    pub(crate) shape: Mutex<Option<Arc<Shape>>>,
    pub(crate) cached: RwLock<Option<CachedRows>>,
    /// The size of `cached`, which counts against the size of the arrangement's cluster.
    pub(crate) bytes: AtomicUsize,
}

/// Everything that a view's plan depends on.
#[derive(Debug, PartialEq)]
pub(crate) struct PlanInputs {
    /// The view and the plain views that it reads.
    pub(crate) definitions: Vec<Definition>,
    /// The columns of the tables that those read.
    pub(crate) tables: Vec<(Dependency, SchemaRef)>,
    /// The name and version of each registered function.
    pub(crate) functions: Vec<(String, u32)>,
}

#[derive(Debug)]
pub(crate) struct KeptRules {
    pub(crate) inputs: PlanInputs,
    pub(crate) dataflow: Arc<Dataflow>,
}

/// What planning reveals about an arrangement.
#[derive(Debug)]
pub(crate) struct Shape {
    pub(crate) inputs: PlanInputs,
    pub(crate) layout: Arc<Layout>,
    pub(crate) reads_clock: bool,
    /// Why the arrangement is rebuilt after every change, or `None` if it is maintained
    /// incrementally.
    pub(crate) rebuild_reason: Option<String>,
}

/// An arrangement's rows and the indexes of its rules, as of `lineage` and `time`.
#[derive(Debug)]
pub(crate) struct CachedRows {
    pub(crate) lineage: Lineage,
    pub(crate) time: Timestamp,
    pub(crate) rows: OrderedRows,
    /// The rules and their indexes, unless the rows were computed without rules.
    pub(crate) state: Option<(Arc<Dataflow>, Vec<Index>)>,
    /// Why the rows were last computed from scratch, unless a delta has been applied since.
    pub(crate) rebuild_reason: Option<String>,
    /// The memory of `rows`. The indexes have reservations of their own.
    pub(crate) reservation: Reservation,
}
