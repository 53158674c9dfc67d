//! Opens a database on a [`TestStore`], whose own crate does not depend on the engine.

use std::sync::Arc;

use fragmenta::{Database, DatabaseOptions};
use fragmenta_test_store::TestStore;

/// Adds the method [`open`](Self::open) to [`TestStore`].
///
/// ```
/// use fragmenta::arrow::array::record_batch;
/// use fragmenta_testkit::{Fault, OpenDatabase, TestStore};
///
/// let store = TestStore::new();
/// let table = store.open().create_table("t", record_batch!(("n", Int32, [1]))?)?;
///
/// // The commit takes effect, but its writer gets an error. The writer must find that out, and not append twice.
/// store.once(|request| request.is_commit(), || Some(Fault::LandThenFail));
/// table.append(record_batch!(("n", Int32, [2]))?)?;
/// store.crash();
/// assert_eq!(store.client().open().table("t")?.scan()?.count()?, 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait OpenDatabase {
    /// Opens the database in the store through this client, with empty caches.
    fn open(&self) -> Database;
}

impl OpenDatabase for TestStore {
    fn open(&self) -> Database {
        Database::with_store(Arc::new(self.clone()), DatabaseOptions::new().cache_bytes(8 << 20))
    }
}
