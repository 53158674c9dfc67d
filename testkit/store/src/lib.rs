//! Test tools for Fragmenta's [`Store`](fragmenta_store::Store) trait. This crate depends only on `fragmenta-store`,
//! so a test can use it without building the engine.
//!
//! - [`check_contract`] checks that an implementation of `Store` behaves as the engine expects.
//! - [`TestStore`] wraps a store. It records every request, and injects the failures of real disks and networks.

mod contract;
mod faulty;
mod request;

pub use contract::check_contract;
pub use faulty::{Pause, TestStore};
pub use request::{Fault, Request, Verb};
