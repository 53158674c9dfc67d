//! The rows of arrangements, which stay in memory between statements.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use fragmenta::ObjectId;
use fragmenta_format::{Definition, Lineage};
use fragmenta_memory::Reservation;

use crate::ordered::{Layout, OrderedRows};

/// The arrangements that a group of sessions share, keyed by the id of their definition.
#[derive(Debug, Default)]
pub struct ArrangementCache(Mutex<HashMap<ObjectId, Arc<Slot>>>);

impl ArrangementCache {
    /// Frees the arrangements that are not among `definitions`, because they were dropped.
    pub(crate) fn keep_only(&self, definitions: &[Arc<Definition>]) {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .retain(|id, _| definitions.iter().any(|definition| definition.id == *id));
    }

    /// Moves the arrangements' memory reservations to `limit`, from the limit that they were built
    /// under.
    pub fn count_under(&self, limit: &fragmenta_memory::Memory) {
        let slots =
            Vec::from_iter(self.0.lock().unwrap_or_else(PoisonError::into_inner).values().cloned());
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
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(id).or_default().clone()
    }

    /// Whether the rows of the arrangement `id` are in memory.
    pub fn holds(&self, id: ObjectId) -> bool {
        self.slot(id).cached.read().unwrap_or_else(PoisonError::into_inner).is_some()
    }
}

/// The cache entry for one arrangement. Both fields are filled on first use.
#[derive(Debug, Default)]
pub(crate) struct Slot {
    pub(crate) shape: Mutex<Option<Arc<Shape>>>,
    pub(crate) cached: RwLock<Option<CachedRows>>,
}

/// What planning reveals about an arrangement. It stays valid until a view that the arrangement
/// reads is replaced, or its table's columns change.
#[derive(Debug)]
pub(crate) struct Shape {
    pub(crate) sources: Vec<ObjectId>,
    pub(crate) layout: Arc<Layout>,
    /// Why the arrangement is rebuilt after every change, or `None` if it is maintained
    /// incrementally.
    pub(crate) rebuild_reason: Option<String>,
}

/// An arrangement's rows and its aggregates' states, as of `lineage`.
#[derive(Debug)]
pub(crate) struct CachedRows {
    pub(crate) lineage: Lineage,
    /// The state of each aggregate, followed by the arrangement's own rows.
    pub(crate) all: Vec<OrderedRows>,
    /// The hash of each aggregate's plan.
    pub(crate) states: Vec<ObjectId>,
    pub(crate) reservation: Reservation,
}

impl CachedRows {
    pub(crate) fn rows(&self) -> &OrderedRows {
        &self.all[self.states.len()]
    }
}
