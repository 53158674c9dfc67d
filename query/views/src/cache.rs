//! The rows of arrangements, which stay in memory between statements.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use fragmenta::ObjectId;
use fragmenta_format::{Definition, Lineage};
use fragmenta_memory::Reservation;

use crate::ordered::{Arranged, Layout};

/// The arrangements that some sessions share, by the id of their definition.
#[derive(Debug, Default)]
pub struct ArrangementCache(Mutex<HashMap<ObjectId, Arc<Slot>>>);

impl ArrangementCache {
    /// Frees those that were dropped.
    pub(crate) fn keep_only(&self, definitions: &[Arc<Definition>]) {
        self.0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .retain(|id, _| definitions.iter().any(|own| own.id == *id));
    }

    /// Counts the arrangements under `limit` from now on, in the place of the limit that they were built under.
    pub fn count_under(&self, limit: &fragmenta_memory::Memory) {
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

    pub(crate) fn slot(&self, id: ObjectId) -> Arc<Slot> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(id).or_default().clone()
    }

    /// Whether the rows of the arrangement `id` are in memory.
    pub fn holds(&self, id: ObjectId) -> bool {
        self.slot(id).held.read().unwrap_or_else(PoisonError::into_inner).is_some()
    }
}

#[derive(Debug, Default)]
pub(crate) struct Slot {
    pub(crate) shape: Mutex<Option<Arc<Shape>>>,
    pub(crate) held: RwLock<Option<Held>>,
}

/// What planning tells of an arrangement. It lasts until a view is replaced, or its table's columns change.
#[derive(Debug)]
pub(crate) struct Shape {
    pub(crate) sources: Vec<ObjectId>,
    pub(crate) layout: Arc<Layout>,
    /// Why it is recomputed after every change, if it is.
    pub(crate) obstacle: Option<String>,
}

#[derive(Debug)]
pub(crate) struct Held {
    pub(crate) lineage: Lineage,
    /// The rows of each state, and then its own.
    pub(crate) all: Vec<Arranged>,
    pub(crate) states: Vec<ObjectId>,
    pub(crate) reservation: Reservation,
}

impl Held {
    pub(crate) fn rows(&self) -> &Arranged {
        &self.all[self.states.len()]
    }
}
