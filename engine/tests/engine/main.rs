//! The engine through its public API. It is one binary, so that it links once.

mod changes;
mod cleanup;
mod computed;
mod conformance;
mod crashes;
mod damage;
mod fixtures;
mod indexes;
mod large_values;
mod lookups;
mod maintenance;
mod partitions;
mod properties;
mod races;
mod remote;
mod scans;
mod search;
mod simulation;
mod space;
mod spilling;
mod tables;
mod vacuum;
mod values;
mod vectors;
mod writes;
