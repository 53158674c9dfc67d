//! The tables that the benchmarks of the Rust API run on. `bench/run` compares with the peers, from Python.

mod cases;
mod fixture;
mod vectors;
mod workload;

pub use cases::{CASES, Case};
pub use fixture::Fixture;
pub use vectors::Clusters;
pub use workload::Workload;
