//! The table that Fragmenta's benchmarks run on. `docs/performance.md` describes it, and has the figures.

mod cases;
mod fixture;
mod vectors;
mod workload;

pub use cases::{CASES, Case};
pub use fixture::Fixture;
pub use vectors::Clusters;
pub use workload::Workload;
