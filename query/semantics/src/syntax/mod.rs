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
use crate::walk::{walk, walk_mut};

/// Rejects any clause in `tree` that is not implemented, and rewrites the syntax that DataFusion
/// lacks or misreads.
pub fn normalize<T: Visit + VisitMut>(tree: &mut T) -> Result<(), Unsupported> {
    if let ControlFlow::Break(refusal) = walk(&*tree, &mut allowed::Check) {
        return Err(refusal);
    }
    let _ = walk_mut(tree, &mut rewrite::Rewrite);
    let _ = walk_mut(tree, &mut MarkDeepCases::default());
    Ok(())
}
