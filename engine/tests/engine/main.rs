//! The engine through its public API. It is one binary, so that it links once.

mod conformance;
mod damage;
mod fixtures;
mod indexes;
mod scans;
mod tables;
