//! The identity of a plan.

use fragmenta_format::{Manifest, TableId, TransactionId, Version};

/// Identifies a plan. The plan's tasks and results carry the same value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// The table that the plan is for.
    pub table: TableId,
    /// The version that the plan was made from.
    pub version: Version,
    /// The transaction id that the plan commits under, so that it commits at most once.
    pub transaction: TransactionId,
}

impl Origin {
    /// Returns the origin of a plan that is made from `manifest`.
    pub fn new(table: TableId, manifest: &Manifest, transaction: TransactionId) -> Self {
        Self { table, version: manifest.version(), transaction }
    }
}
