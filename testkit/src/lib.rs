//! The tools that Fragmenta's own tests use. They also serve for testing code that builds on Fragmenta.
//!
//! - A [`Model`] of a table that works row by row, and shares no logic with the engine.
//! - proptest [`strategies`] for types, schemas, rows and filters, which favour boundary values.
//! - A [`History`] that interleaves every operation, with faults, and compares each step with the model.
//!   [`DatabaseHistory`] does the same for several tables. Both can run on a store of your own.
//! - A [`TransactionHistory`] that interleaves transactions, with stalls and faults, and checks their isolation.
//! - A [`TestStore`] that records every request and injects faults. It comes from `fragmenta-test-store`, which tests
//!   that do not need the engine can use alone.
//!
//! ```
//! use fragmenta::{Database, IndexSpec};
//! use fragmenta_testkit::{Model, rows_of, seeded, strategies};
//!
//! proptest::proptest!(seeded(8), |((rows, filter) in strategies::rows_and_filter())| {
//!     let table = Database::in_memory().create_table("t", rows.clone())?;
//!     table.create_index("i", IndexSpec::btree("c0"))?;
//!     let mut model = Model::new(&rows.schema());
//!     model.append(&rows);
//!
//!     let found = table.scan()?.filter(filter.to_predicate()).collect()?;
//!     proptest::prop_assert_eq!(rows_of(&found), model.select(&filter));
//! });
//! ```

mod cell;
mod environment;
mod filter;
mod model;
mod open;
mod random;
mod simulation;
pub mod strategies;

pub use cell::{Cell, Row, cells_of, rows_of};
pub use environment::TestEnvironment;
pub use filter::{Comparison, Filter};
pub use fragmenta_test_store::{Fault, Pause, Request, TestStore, Verb};
pub use model::Model;
pub use open::OpenDatabase;
pub use random::Random;
pub use simulation::{DatabaseHistory, History, TransactionCounts, TransactionHistory};

use proptest::test_runner::{Config, RngSeed};

/// Returns settings for a property test that runs the same `cases` cases every time.
pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(0xf4a6),
        failure_persistence: None,
        ..Config::default()
    }
}
