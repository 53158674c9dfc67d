//! A writer that keeps losing makes the others wait, but not forever.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, Mutex, mpsc};

use fragmenta_commit::*;
use fragmenta_format::*;
use fragmenta_store::Store;
use fragmenta_test_store::{Fault, TestStore};

use crate::fixtures::*;

/// A clock that advances by 100 ms each time it is read. Waits call `on_sleep`.
struct SteppingClock {
    micros: AtomicI64,
    on_sleep: Box<dyn Fn() + Send + Sync>,
}

impl std::fmt::Debug for SteppingClock {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("SteppingClock")
    }
}

impl Environment for SteppingClock {
    fn now(&self) -> Timestamp {
        Timestamp::new(self.micros.fetch_add(100_000, Ordering::SeqCst))
    }

    fn random(&self) -> u128 {
        SystemEnvironment.random()
    }

    fn sleep(&self, _: std::time::Duration) {
        (self.on_sleep)();
    }
}

#[test]
fn a_slow_writer_that_keeps_losing_makes_a_fast_one_wait() {
    let store = TestStore::new();
    let open_with = |store: TestStore, on_sleep| {
        DatabaseLog::new(Arc::new(store), Arc::new(SteppingClock { micros: 0.into(), on_sleep }))
    };
    // The fast writer reports `false` when it has committed, and `true` when it stops at the gate to wait.
    let (report, reports) = mpsc::channel();
    let reports = Arc::new(Mutex::new(reports));
    let gate = Arc::new(Mutex::new(()));
    let closed_gate = gate.lock().unwrap();
    let wait_at_gate = {
        let report = report.clone();
        let gate = gate.clone();
        move || {
            report.send(true).unwrap();
            drop(gate.lock());
        }
    };
    let slow = create(&open_with(store.clone(), Box::new(|| ())), 1);
    let fast = create(&open_with(store.client(), Box::new(wait_at_gate)), 2);
    let transaction = append(&slow, 1);

    // The fast writer takes each position that the slow one wants, until it is made to wait.
    let is_waiting = AtomicBool::new(false);
    let script_reports = reports.clone();
    store.script(move |request| {
        if request.is_commit() && !is_waiting.load(Ordering::SeqCst) {
            let fast = fast.clone();
            let report = report.clone();
            std::thread::spawn(move || {
                grow(&fast, 1);
                report.send(false)
            });
            is_waiting.store(script_reports.lock().unwrap().recv().unwrap(), Ordering::SeqCst);
        }
        None
    });
    slow.commit(&transaction).unwrap();
    assert!(store.list("catalog/log").unwrap().iter().all(|name| !name.starts_with("wait-")));
    drop(closed_gate);
    assert!(reports.lock().unwrap().iter().any(|is_waiting| !is_waiting));
}

#[test]
fn a_reservation_whose_holder_is_gone_is_overridden() {
    let (store, log) = created();
    let holder = store.client();
    let priority = database(&holder).priority();
    let reservation =
        open(&holder).reserve(priority, std::time::Duration::from_secs(3600)).unwrap();
    holder.script(|_| Some(Fault::Die));
    drop(reservation);
    let is_reserved =
        || store.list("catalog/log").unwrap().iter().any(|name| name.starts_with("wait-"));
    grow(&create(&database(&store), 2), 1);
    assert!(is_reserved());
    grow(&log, 1);
    assert!(!is_reserved());
}
