//! The table that Fragmenta's benchmarks run on. `docs/performance.md` describes it, and has the figures.

mod fixture;
mod workload;

pub use fixture::Fixture;
pub use workload::Workload;
