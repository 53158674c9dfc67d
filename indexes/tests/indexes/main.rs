//! Every method on its own, without a table.

mod conformance;
mod methods;
mod ranking;
mod registry;
mod segment;
mod substrings;
