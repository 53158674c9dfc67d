//! How this crate gets the plan of a view without parsing SQL, and how it avoids planning a view twice.

use std::cell::OnceCell;
use std::fmt::Debug;
use std::sync::Arc;

use fragmenta::{Result, Rows};
use fragmenta_format::Definition;

use crate::cache::{CacheEntry, KeptRules, RuleState};
use crate::plan::{Built, ViewPlan};
use crate::rules::Dataflow;
use crate::snapshot::StatementSnapshot;

/// Plans the stored query of a materialized view or an arrangement.
pub trait Planner: Debug + Send + Sync {
    /// Plans the query of `definition` on the table versions in `snapshot`. It may block.
    ///
    /// A build may take rows from the arrangements that `definition` depends on. Unless `builds_arrangements` is set,
    /// it uses only those that are already in memory.
    fn plan(
        &self,
        snapshot: &Arc<StatementSnapshot>,
        definition: &Arc<Definition>,
        builds_arrangements: bool,
    ) -> Result<ViewPlan>;
}

/// A view that is planned at most once for a statement, and not at all if its kept rules are enough.
pub(crate) struct LazyPlan<'a> {
    pub(crate) snapshot: &'a Arc<StatementSnapshot>,
    planner: &'a dyn Planner,
    definition: &'a Arc<Definition>,
    plan: OnceCell<ViewPlan>,
}

impl<'a> LazyPlan<'a> {
    pub(crate) fn new(
        snapshot: &'a Arc<StatementSnapshot>,
        planner: &'a dyn Planner,
        definition: &'a Arc<Definition>,
    ) -> Self {
        Self { snapshot, planner, definition, plan: OnceCell::new() }
    }

    pub(crate) fn plan(&self) -> Result<&ViewPlan> {
        if let Some(plan) = self.plan.get() {
            return Ok(plan);
        }
        let is_arrangement = self.definition.object.relation().is_none();
        let plan = self.planner.plan(self.snapshot, self.definition, is_arrangement)?;
        Ok(self.plan.get_or_init(|| plan))
    }

    pub(crate) fn cache_entry(&self) -> Arc<CacheEntry> {
        self.snapshot.cache.entry(self.definition.id)
    }

    /// Computes the view's rows and the state of its rules from scratch. The results of functions are taken from `old`.
    pub(crate) fn build(
        &self,
        old: Option<&RuleState>,
    ) -> Result<(Rows<'static>, Option<RuleState>)> {
        let Built { rows, indexes } =
            self.plan()?
                .build(self.snapshot, &self.cache_entry().unsaved, |label| old?.index(label))?;
        let state = self.rules()?.ok().zip(indexes);
        Ok((rows, state.map(|(dataflow, indexes)| RuleState { dataflow, indexes })))
    }

    /// Returns the view's change rules, or the reason why it has none.
    pub(crate) fn rules(&self) -> Result<Result<Arc<Dataflow>, &str>> {
        let (cache, inputs) = (&self.snapshot.cache, self.snapshot.plan_inputs(self.definition)?);
        if let Some(dataflow) = cache.rules(self.definition.id, &inputs) {
            return Ok(Ok(dataflow));
        }
        let rules = self.plan()?.rules.as_ref().map_err(String::as_str);
        if let Some(rules) = rules.ok().filter(|rules| rules.is_reusable) {
            cache.keep_rules(
                self.definition.id,
                KeptRules { inputs, dataflow: rules.dataflow.clone() },
            );
        }
        Ok(rules.map(|rules| rules.dataflow.clone()))
    }
}
