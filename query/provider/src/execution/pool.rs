//! A DataFusion memory pool that draws on the database's memory limit.

use std::fmt;
use std::sync::mpsc::Sender;
use std::sync::{Mutex, MutexGuard, PoisonError};

use datafusion::common::{DataFusionError, Result};
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use fragmenta::Database;
use fragmenta_memory::Reservation;

/// The memory of one run of a query.
#[derive(Debug)]
pub(super) struct Pool {
    pub(super) database: Database,
    state: Mutex<State>,
    /// Dropped with the pool, which closes the channel once the run's last operator is gone.
    _alive: Sender<()>,
}

#[derive(Debug)]
struct State {
    reservation: Reservation,
    /// The number of operators that can spill.
    spillers: usize,
}

impl Pool {
    pub(super) fn new(database: &Database, alive: Sender<()>) -> Self {
        let state = State { reservation: database.memory().reservation(), spillers: 0 };
        Self { database: database.clone(), state: Mutex::new(state), _alive: alive }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "memory_limit"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.state().spillers += usize::from(consumer.can_spill());
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.state().spillers -= usize::from(consumer.can_spill());
    }

    fn grow(&self, _: &MemoryReservation, more: usize) {
        let reservation = &mut self.state().reservation;
        reservation.resize(reservation.bytes() + more);
    }

    fn shrink(&self, _: &MemoryReservation, less: usize) {
        let reservation = &mut self.state().reservation;
        reservation.resize(reservation.bytes() - less);
    }

    fn try_grow(&self, operator: &MemoryReservation, more: usize) -> Result<()> {
        let memory = self.database.memory();
        let consumer = operator.consumer();
        let limit = memory.limit();
        let mut state = self.state();
        // The maximum that all work in the database may hold, including this request.
        let total = if state.reservation.bytes().saturating_add(more) <= limit / 16 {
            // A small query always runs, regardless of what other work holds.
            usize::MAX
        } else if consumer.can_spill()
            && operator.size() + more <= limit / 4 / state.spillers.max(1)
        {
            // A spilling operator that starts late is still guaranteed a fair share.
            limit
        } else if consumer.can_spill() || consumer.name().starts_with("HashJoinInput") {
            // Refusing a hash join is safe too: the query restarts with a join that spills.
            limit / 2
        } else {
            limit / 4 * 3
        };
        if state.reservation.grow_within(more, total) {
            return Ok(());
        }
        let refusal = memory.exceeded(describe_operator(consumer.name()));
        Err(DataFusionError::ResourcesExhausted(refusal.to_string()))
    }

    fn reserved(&self) -> usize {
        self.state().reservation.bytes()
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.database.memory().limit() / 2)
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Returns a user-facing description of the operator that DataFusion calls `operator`.
fn describe_operator(operator: &str) -> &'static str {
    let kinds = [
        ("Join", "a join"),
        ("Aggregate", "an aggregate"),
        ("Sort", "a sort"),
        ("TopK", "an ORDER BY with a LIMIT"),
        ("Window", "a window function"),
        ("Recursive", "a recursive query"),
    ];
    kinds.iter().find(|(word, _)| operator.contains(word)).map_or("the query", |(_, kind)| kind)
}
