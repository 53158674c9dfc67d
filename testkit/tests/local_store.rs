//! The simulations run on a real folder, as they do on any store that a user supplies.

use fragmenta::store::LocalStore;
use fragmenta_testkit::{DatabaseHistory, History};

#[test]
fn a_local_store_passes_both_simulations() {
    let root = tempfile::tempdir().unwrap();
    let new_store = || LocalStore::new(tempfile::tempdir_in(&root).unwrap().keep()).unwrap();
    History::new(1, 15).check_on(new_store);
    DatabaseHistory::new(1, 15).check_on(new_store);
}
