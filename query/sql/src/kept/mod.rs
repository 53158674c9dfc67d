//! Keeps the plans of queries that a session repeats.
//!
//! Queries that differ only in the values that their filters compare columns with have one [`Shape`]. The second time
//! that a shape is seen, it is planned with placeholders for those values, so the optimizer cannot rely on them.
//!
//! Each run looks up the query's tables again, and the plan is dropped unless they are still plain tables with the same
//! columns. Indexes and the order of joins are chosen at each run. A session whose settings change starts a new cache.

mod placeholders;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::{Query, Statement};
use fragmenta::{Result, TableName};
use fragmenta_provider::bridge::planning;
use fragmenta_provider::{KeptPlan, Provider, from_datafusion};

use crate::catalog::provider_of;
use crate::depth::needs_large_stack;
use crate::planning::plan_query;
use crate::resolver::{Purpose, Resolver};
use crate::syntax::Shape;

/// The maximum number of shapes that are remembered. The cache is cleared when it is full.
const MAX_SHAPES: usize = 256;

/// The plans that were made under one set of settings.
#[derive(Debug, Default)]
pub(crate) struct KeptPlans(Mutex<HashMap<Arc<Query>, Entry>>);

#[derive(Debug)]
enum Entry {
    /// The number of times that a shape without a plan has been seen.
    Seen(u32),
    Kept(Arc<Kept>),
}

#[derive(Debug)]
struct Kept {
    tables: Vec<TableName>,
    plan: KeptPlan,
}

/// Looks up `names` as a query would. Returns `None` unless each is a table that is read directly.
///
/// It blocks. It never plans a view or an arrangement, which would need a runtime and a large stack.
fn plain_tables(resolver: &Resolver, names: &[TableName]) -> Option<Vec<Provider>> {
    let table = |name: &TableName| {
        let snapshot = resolver.snapshot_of(name);
        let is_arranged = match resolver.purpose() {
            Purpose::Query(None) => false,
            Purpose::Query(cluster) => {
                !snapshot.arrangements(name, cluster.as_deref()).ok()?.is_empty()
            }
            _ => return None,
        };
        (!is_arranged && snapshot.view(name).ok()?.is_none()).then_some(())?;
        provider_of(resolver, name).ok()?.downcast_ref::<Provider>().cloned()
    };
    names.iter().map(table).collect()
}

impl KeptPlans {
    fn entries(&self) -> MutexGuard<'_, HashMap<Arc<Query>, Entry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn kept(&self, shape: &Shape) -> Option<Arc<Kept>> {
        if let Entry::Kept(kept) = self.entries().get(&shape.query)? {
            Some(kept.clone())
        } else {
            None
        }
    }

    pub(crate) fn has(&self, shape: &Shape) -> bool {
        self.kept(shape).is_some()
    }

    /// Whether `shape` has a plan that only selects columns from a filtered scan.
    pub(crate) fn may_look_up(&self, shape: &Shape) -> bool {
        self.kept(shape).is_some_and(|kept| kept.plan.may_look_up())
    }

    /// Returns the kept plan of `shape`, with its values and the tables that `resolver` finds. Returns `None` if the query
    /// must be planned as usual. It blocks.
    pub(crate) fn bind(&self, shape: &Shape, resolver: &Resolver) -> Result<Option<LogicalPlan>> {
        let Some(kept) = self.kept(shape) else { return Ok(None) };
        match plain_tables(resolver, &kept.tables).filter(|tables| kept.plan.suits(tables)) {
            Some(tables) => {
                let bound =
                    kept.plan.bind(&tables, |slot| placeholders::value_for(slot, &shape.values));
                bound.map_err(from_datafusion)
            }
            None => {
                self.entries().remove(&shape.query);
                Ok(None)
            }
        }
    }

    /// Counts a run of a shape that has no plan, and returns whether to try to make one now. A shape that cannot be kept
    /// is tried less and less often.
    pub(crate) fn is_due(&self, shape: &Shape) -> bool {
        let mut entries = self.entries();
        if let Some(entry) = entries.get_mut(&shape.query) {
            let Entry::Seen(count) = entry else { return false };
            *count = count.saturating_add(1);
            return count.is_power_of_two();
        }
        if entries.len() >= MAX_SHAPES {
            entries.clear();
        }
        entries.insert(shape.query.clone(), Entry::Seen(1));
        false
    }

    /// Plans `shape`, and keeps the plan if it can serve other values and later versions. The catalog of `state` must use
    /// `resolver`.
    pub(crate) async fn keep(
        &self,
        shape: &Shape,
        state: SessionState,
        resolver: &Resolver,
    ) -> Option<()> {
        let monitor = resolver.snapshot().database.monitor().clone();
        let statement = Statement::Query(Box::new(Query::clone(&shape.query)));
        let statement = DataFusionStatement::Statement(Box::new(statement));
        let plan = plan_query(state.clone(), resolver, &monitor, statement).await.ok()?;
        let (names, tables): (Vec<TableName>, Vec<Provider>) =
            resolver.plain_tables()?.into_iter().unzip();
        let plan = placeholders::typed(plan).ok()?;
        let is_large = needs_large_stack(&plan);
        let optimize = async move { KeptPlan::new(state.optimize(&plan)?, &tables) };
        let plan = planning(&monitor, is_large, optimize).await.ok()?;
        self.entries()
            .insert(shape.query.clone(), Entry::Kept(Arc::new(Kept { tables: names, plan })));
        Some(())
    }
}
