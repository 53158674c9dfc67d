//! Corrections that need only a statement's syntax tree, and functions that build syntax nodes.

mod allowed;

mod rewrite;
mod tuples;
mod volatile;

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Visit, VisitMut};

pub use self::allowed::Unsupported;

pub use self::volatile::is_volatile;
pub use crate::ast::{call, ident, normalized};
use crate::conditionals::MarkDeepCases;

/// Rejects any clause in `tree` that is not implemented, and rewrites the syntax that DataFusion
/// lacks or misreads.
pub fn normalize<T: Visit + VisitMut>(tree: &mut T) -> Result<(), Unsupported> {
    if let ControlFlow::Break(refusal) = Visit::visit(&*tree, &mut allowed::Check) {
        return Err(refusal);
    }
    let _ = VisitMut::visit(tree, &mut rewrite::Rewrite);
    let _ = VisitMut::visit(tree, &mut MarkDeepCases::default());
    Ok(())
}
