//! Fragmenta's tables, indexes and searches as DataFusion's table providers, plans and optimizer rules.
//!
//! A [`Provider`] turns DataFusion's filters into the engine's predicates, so that indexes can answer them. A [`Query`]
//! runs a plan under the database's memory limit. [`formula`] compiles the expressions that tables store.
//!
//! This crate knows neither Fragmenta's own statements nor views. It calls the engine only on threads that may block;
//! see [`bridge`].

mod analyzers;
pub mod bridge;
mod errors;
mod execution;
pub mod formula;
mod hints;
mod joins;
mod kept;
mod lateral;
mod lookup;
pub mod parsing;
mod registered;
mod settings;
mod spatial;
mod state;
mod table;
mod words;

pub use errors::{from_datafusion, from_parser, no_thread, to_datafusion};
pub use execution::{Query, streaming_table, use_low_memory_plans};
pub use kept::KeptPlan;
pub use lookup::start_lookup;
pub use registered::RegisteredFunction;
pub use settings::{CATALOG_NAME, Settings, configure, has_default_semantics};
pub use state::session_state;
pub use table::{
    Operands, PAIMON_SCORE, Provider, ScanExec, SearchProvider, Source, TopK, TopKHook,
    depends_on_the_row_alone, nullable, pushdown, snapshot_of, source_of, warnings_of,
};
pub use words::TextFunction;
