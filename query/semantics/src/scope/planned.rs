//! Embeds a finished plan in a syntax tree, as a placeholder table that the relation planner
//! resolves.

use std::cell::RefCell;

use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::{Ident, ObjectName, TableFactor};

/// The quote character of internal identifiers. The parser never produces it, so a statement cannot
/// refer to a placeholder.
pub(super) const INTERNAL_QUOTE: char = '\0';

thread_local! {
    /// The plans of the live placeholders. Planning is synchronous and recursive, so they form a
    /// stack.
    static PLANS: RefCell<Vec<LogicalPlan>> = const { RefCell::new(Vec::new()) };
}

/// A placeholder for a plan. It can be resolved until it is dropped.
pub(super) struct Planned(usize);

impl Planned {
    pub(super) fn new(plan: LogicalPlan) -> Self {
        PLANS.with_borrow_mut(|plans| {
            plans.push(plan);
            Self(plans.len() - 1)
        })
    }

    pub(super) fn factor(&self) -> TableFactor {
        let name = Ident { quote_style: Some(INTERNAL_QUOTE), ..Ident::new(self.0.to_string()) };
        TableFactor::Table {
            name: ObjectName::from(vec![name]),
            alias: None,
            args: None,
            with_hints: Vec::new(),
            version: None,
            with_ordinality: false,
            partitions: Vec::new(),
            json_path: None,
            sample: None,
            index_hints: Vec::new(),
        }
    }

    /// Returns the plan that `factor` refers to, if it came from [`factor`](Self::factor).
    pub(super) fn find(factor: &TableFactor) -> Option<LogicalPlan> {
        let TableFactor::Table { name, .. } = factor else { return None };
        let name =
            name.0.first()?.as_ident().filter(|name| name.quote_style == Some(INTERNAL_QUOTE))?;
        PLANS.with_borrow(|plans| plans.get(name.value.parse::<usize>().ok()?).cloned())
    }
}

impl Drop for Planned {
    fn drop(&mut self) {
        PLANS.with_borrow_mut(|plans| plans.truncate(self.0));
    }
}
