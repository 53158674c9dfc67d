//! The table of objects that Java holds handles to. A handle is never reused, so a closed one is always an error.

use std::any::Any;
use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fragmenta::{Error, Result};
use serde::{Deserialize, Deserializer};

type Object = Arc<dyn Any + Send + Sync>;

static OBJECTS: Mutex<BTreeMap<i64, Object>> = Mutex::new(BTreeMap::new());

/// Locks `mutex`, even if a call panicked while it held the lock.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps `object` until [`close`], and returns its handle.
pub(crate) fn open(object: impl Any + Send + Sync) -> i64 {
    static NEXT: AtomicI64 = AtomicI64::new(1);
    let handle = NEXT.fetch_add(1, Ordering::Relaxed);
    locked(&OBJECTS).insert(handle, Arc::new(object));
    handle
}

/// Returns the object with this handle.
pub(crate) fn get<T: Any + Send + Sync>(handle: i64) -> Result<Arc<T>> {
    let object = locked(&OBJECTS).get(&handle).cloned();
    object
        .and_then(|object| object.downcast().ok())
        .ok_or_else(|| Error::invalid("the object is closed"))
}

/// Forgets a handle, and returns its object. Calls that are using the object keep it alive.
pub(crate) fn close(handle: i64) -> Option<Object> {
    locked(&OBJECTS).remove(&handle)
}

/// The object of a handle in a request. It is looked up when the request is read, so Java may then close the handle.
pub(crate) struct Handle<T>(Arc<T>);

impl<'de, T: Any + Send + Sync> Deserialize<'de> for Handle<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        get(i64::deserialize(input)?).map(Self).map_err(serde::de::Error::custom)
    }
}

impl<T> Deref for Handle<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}
