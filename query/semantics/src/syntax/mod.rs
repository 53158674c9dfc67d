//! Corrections that need only a statement's syntax.

mod allowed;
pub(crate) mod build;
mod spellings;
mod tuples;
mod volatile;

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Visit, VisitMut};

pub use self::allowed::Unsupported;
pub(crate) use self::build::{bare_name, relation_uses};
pub use self::build::{call, ident, normalized};
pub use self::volatile::is_volatile;
use crate::choices::MarkDeepCases;

/// Refuses every clause of `tree` that would not be carried out, and rewrites the spellings that DataFusion
/// lacks or misreads.
pub fn normalize<T: Visit + VisitMut>(tree: &mut T) -> Result<(), Unsupported> {
    if let ControlFlow::Break(refusal) = Visit::visit(&*tree, &mut allowed::Check) {
        return Err(refusal);
    }
    let _ = VisitMut::visit(tree, &mut spellings::Rewrite);
    let _ = VisitMut::visit(tree, &mut MarkDeepCases::default());
    Ok(())
}
