//! What stays in memory between statements: the rows of arrangements, and the compiled rules of views.

use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

use datafusion::arrow::datatypes::SchemaRef;
use fragmenta::{ObjectId, Timestamp};
use fragmenta_format::{Definition, Dependency, Lineage};
use fragmenta_memory::Reservation;

use crate::ordered::{Layout, OrderedRows};
use crate::rules::{Dataflow, UnsavedResults};
use crate::state::Index;

/// The arrangements and change rules that a group of sessions share, keyed by the id of their definition.
#[derive(Debug, Default)]
pub struct ViewCache(Mutex<HashMap<ObjectId, Arc<CacheEntry>>>);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl ViewCache {
    /// Frees the entries of dropped views and arrangements, which are those not among `definitions`.
    pub(crate) fn keep_only(&self, definitions: &[Arc<Definition>]) {
        lock(&self.0).retain(|id, _| definitions.iter().any(|definition| definition.id == *id));
    }

    /// Moves the arrangements' memory reservations to `limit`, from the limit that they were built
    /// under.
    pub fn count_under(&self, limit: &fragmenta_memory::Memory) {
        let entries = Vec::from_iter(lock(&self.0).values().cloned());
        for entry in entries {
            if let Some(cached) = &mut *entry.cached.write().unwrap_or_else(PoisonError::into_inner)
            {
                let bytes = cached.reservation.bytes();
                cached.reservation = limit.reservation();
                cached.reservation.resize(bytes);
            }
        }
    }

    pub(crate) fn entry(&self, id: ObjectId) -> Arc<CacheEntry> {
        lock(&self.0).entry(id).or_default().clone()
    }

    /// Whether the rows of the arrangement `id` are in memory.
    pub fn holds(&self, id: ObjectId) -> bool {
        self.entry(id).cached.read().unwrap_or_else(PoisonError::into_inner).is_some()
    }

    /// Returns the rules of the definition `id`, if they were compiled from the same `inputs`.
    pub(crate) fn rules(&self, id: ObjectId, inputs: &PlanInputs) -> Option<Arc<Dataflow>> {
        lock(&self.entry(id).rules)
            .as_ref()
            .filter(|kept| kept.inputs == *inputs)
            .map(|kept| kept.dataflow.clone())
    }

    pub(crate) fn keep_rules(&self, id: ObjectId, rules: KeptRules) {
        *lock(&self.entry(id).rules) = Some(rules);
    }
}

/// The cache entry for one definition. Each field is filled on first use.
#[derive(Debug, Default)]
pub(crate) struct CacheEntry {
    rules: Mutex<Option<KeptRules>>,
    pub(crate) unsaved: UnsavedResults,
    pub(crate) summary: Mutex<Option<Arc<PlanSummary>>>,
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
pub(crate) struct PlanSummary {
    pub(crate) inputs: PlanInputs,
    pub(crate) layout: Arc<Layout>,
    pub(crate) reads_clock: bool,
    /// Why the arrangement is rebuilt after every change, or `None` if it is maintained
    /// incrementally.
    pub(crate) rebuild_reason: Option<String>,
}

/// Change rules with their indexes, as an arrangement or a subscription holds them in memory.
#[derive(Debug)]
pub(crate) struct RuleState {
    pub(crate) dataflow: Arc<Dataflow>,
    pub(crate) indexes: Vec<Index>,
}

impl RuleState {
    pub(crate) fn index(&self, label: &str) -> Option<&Index> {
        self.indexes.get(self.dataflow.labels().position(|other| other == label)?)
    }
}

/// An arrangement's rows and the indexes of its rules, as of `lineage` and `time`.
#[derive(Debug)]
pub(crate) struct CachedRows {
    pub(crate) lineage: Lineage,
    pub(crate) time: Timestamp,
    pub(crate) rows: OrderedRows,
    /// `None` if the rows were computed without rules.
    pub(crate) state: Option<RuleState>,
    /// Why the rows were last computed from scratch, unless a delta has been applied since.
    pub(crate) rebuild_reason: Option<String>,
    /// The memory of `rows`. The indexes have reservations of their own.
    pub(crate) reservation: Reservation,
}
