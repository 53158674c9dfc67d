//! A view's query, planned on the table versions of one statement.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use fragmenta::{Result, Rows};
use fragmenta_memory::Spool;
use fragmenta_provider::{RegisteredFunction, from_datafusion, nullable, source_of};

use crate::clock::{Clock, make_deterministic};
use crate::compile::{Compiled, compile};
use crate::delta::{Delta, retyped};
use crate::errors::{catch_query_error, is_query_error};
use crate::execute::execute;
use crate::reused::Reused;
use crate::rules::{Input, Refresh, UnsavedResults};
use crate::snapshot::StatementSnapshot;
use crate::state::Index;

/// A view's query on one version of each source table, with its change rules.
pub struct ViewPlan {
    session: SessionState,
    /// The analyzed plan.
    plan: LogicalPlan,
    /// The change rules, or the reason why the query has none.
    pub(crate) rules: Result<Compiled, String>,
    pub(crate) reads_clock: bool,
    /// The version of each registered function that the query calls.
    pub(crate) functions: BTreeMap<String, u32>,
}

/// All rows of a view, and the indexes of its rules. A view that was computed without rules has none.
pub(crate) struct Built {
    pub(crate) rows: Rows<'static>,
    pub(crate) indexes: Option<Vec<Index>>,
}

impl ViewPlan {
    /// Derives the change rules of the analyzed `plan`, if it has any. Fails if it is not deterministic.
    pub fn new(
        plan: LogicalPlan,
        session: SessionState,
        snapshot: &StatementSnapshot,
    ) -> Result<Self> {
        let plan = make_deterministic(plan, snapshot.now())?;
        let rules = match compile(&plan, &session) {
            Err(reason) if is_query_error(&reason) => Err(reason.to_string()),
            rules => Ok(rules?),
        };
        let mut view = Self {
            session,
            plan: plan.clone(),
            rules,
            reads_clock: false,
            functions: BTreeMap::new(),
        };
        view.find_inputs(&plan).map_err(from_datafusion)?;
        Ok(view)
    }

    /// Records whether `plan` reads the time, and the registered functions that it calls.
    fn find_inputs(&mut self, plan: &LogicalPlan) -> datafusion::common::Result<TreeNodeRecursion> {
        plan.apply_with_subqueries(|node| {
            if let LogicalPlan::TableScan(scan) = node {
                self.reads_clock |= source_of::<Clock>(scan).is_some();
                source_of::<Reused>(scan)
                    .map(|reused| self.find_inputs(&reused.plan(None)?))
                    .transpose()?;
            }
            node.apply_expressions(|expr| {
                expr.apply(|part| {
                    let called =
                        RegisteredFunction::called_by(part).map(RegisteredFunction::function);
                    self.functions.extend(
                        called.map(|function| (function.name().to_owned(), function.version())),
                    );
                    Ok(TreeNodeRecursion::Continue)
                })
            })
        })
    }

    /// Returns the query's output columns, all marked nullable.
    pub(crate) fn schema(&self) -> SchemaRef {
        nullable(self.plan.schema().as_arrow())
    }

    /// Returns the plan that recomputes the query.
    pub fn optimized(&self) -> Result<LogicalPlan> {
        self.session.optimize(&self.plan).map_err(from_datafusion)
    }

    /// Returns why the query can never be maintained incrementally, or `None` if it can.
    pub fn obstacle(&self) -> Option<&str> {
        self.rules.as_ref().err().map(String::as_str)
    }

    /// Returns the change rules as text, with one line for each.
    pub fn rules_text(&self) -> Option<String> {
        self.rules.as_ref().ok().map(|rules| rules.dataflow.to_string())
    }

    /// Describes each index that the change rules keep.
    pub fn index_labels(&self) -> Vec<String> {
        self.rules.iter().flat_map(|rules| rules.dataflow.labels()).cloned().collect()
    }

    /// Computes the view from scratch. `earlier` finds an index of an earlier state by its label, from which the results
    /// of functions are taken.
    ///
    /// The rules may evaluate an expression on a row that the query never does. So if they fail, DataFusion runs the
    /// query instead, and only its error is reported. That fallback is skipped if it would call registered functions again.
    pub(crate) fn build<'a>(
        &self,
        snapshot: &StatementSnapshot,
        unsaved: &UnsavedResults,
        earlier: impl Fn(&str) -> Option<&'a Index>,
    ) -> Result<Built> {
        let schema = self.schema();
        if let Ok(rules) = &self.rules {
            let built = self.build_by_rules(rules, snapshot, unsaved, earlier);
            let built =
                if self.functions.is_empty() { catch_query_error(built)? } else { Some(built?) };
            if let Some((rows, indexes)) = built {
                return Ok(Built {
                    rows: Rows::new(schema, rows.into_batches()),
                    indexes: Some(indexes),
                });
            }
        }
        let rows = execute(&self.optimized()?, &snapshot.database)?;
        Ok(Built {
            rows: Rows::new(schema.clone(), rows.map(move |batch| retyped(&schema, &batch?))),
            indexes: None,
        })
    }

    fn build_by_rules<'a>(
        &self,
        Compiled { dataflow, initial, .. }: &Compiled,
        snapshot: &StatementSnapshot,
        unsaved: &UnsavedResults,
        earlier: impl Fn(&str) -> Option<&'a Index>,
    ) -> Result<(Spool, Vec<Index>)> {
        let results = |(position, label): (usize, &String)| {
            earlier(label)
                .filter(|_| dataflow.is_memo(position))
                .map(|index| index.with_delta(None))
                .unwrap_or_default()
        };
        let indexes = Vec::from_iter(dataflow.labels().enumerate().map(results));
        let (schema, memory) = (self.schema(), snapshot.database.memory());
        let rows = Mutex::new(Spool::new(memory));
        let keep = |delta: Delta| {
            let mut copies = delta.copies(schema.clone(), memory.batch_bytes());
            copies.try_for_each(|batch| {
                rows.lock().unwrap_or_else(PoisonError::into_inner).push(batch?)
            })
        };
        let indexes = Refresh {
            dataflow,
            target: snapshot,
            input: Input::Build(initial),
            indexes: &indexes,
            unsaved,
        }
        .run(&keep)?;
        Ok((rows.into_inner().unwrap_or_else(PoisonError::into_inner), indexes))
    }
}
