//! An optimized plan that can run again with other values, on later versions of its tables.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::default_table_source::provider_as_source;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, ScalarValue, internal_datafusion_err, internal_err};
use datafusion::logical_expr::expr::Placeholder;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan, TableType};
use datafusion::physical_plan::ExecutionPlan;

use crate::lookup::selected_columns;
use crate::table::{Provider, TopK, source_of};

/// A plan in which values are placeholders, and tables are known only by their columns. It holds no version of any
/// table, and no choice of an index, so it stays right for as long as those columns stay the same.
#[derive(Debug)]
pub struct KeptPlan {
    plan: LogicalPlan,
    schemas: Vec<SchemaRef>,
}

impl KeptPlan {
    /// Keeps the optimized `plan`. Fails if it scans anything but `tables`.
    pub fn new(plan: LogicalPlan, tables: &[Provider]) -> Result<Self> {
        let detach = |node: LogicalPlan| {
            let LogicalPlan::TableScan(scan) = node else { return Ok(Transformed::no(node)) };
            let slot = source_of::<Provider>(&scan).and_then(|provider| {
                let id = provider.latest()?.table().object_id();
                let table =
                    tables.iter().position(|table| table.snapshot().table().object_id() == id)?;
                Some(TableSlot {
                    table,
                    schema: provider.schema(),
                    top_ks: provider.top_ks().to_vec(),
                })
            });
            let slot = slot.ok_or_else(|| {
                internal_datafusion_err!("{} is not a plain table", scan.table_name)
            })?;
            let source = provider_as_source(Arc::new(slot));
            Ok(Transformed::yes(LogicalPlan::TableScan(TableScan { source, ..scan })))
        };
        let schemas = tables.iter().map(Provider::schema).collect();
        Ok(Self { plan: plan.transform_up_with_subqueries(detach)?.data, schemas })
    }

    /// Whether the plan has the form that [`start_lookup`](crate::start_lookup) can run.
    pub fn may_look_up(&self) -> bool {
        selected_columns(&self.plan).is_some()
    }

    /// Whether `tables` have the columns that the plan was made for.
    pub fn suits(&self, tables: &[Provider]) -> bool {
        tables.iter().map(Provider::schema).eq(self.schemas.iter().cloned())
    }

    /// Returns the plan for `tables`, which it must [suit](Self::suits), with the result of `value` in the place of each
    /// placeholder. Returns `None` if `value` does.
    pub fn bind(
        &self,
        tables: &[Provider],
        value: impl Fn(&Placeholder) -> Option<ScalarValue>,
    ) -> Result<Option<LogicalPlan>> {
        let mut is_bound = true;
        let mut bind_value = |expr: Expr| {
            let Expr::Placeholder(placeholder) = &expr else { return Ok(Transformed::no(expr)) };
            let Some(value) = value(placeholder) else {
                is_bound = false;
                return Ok(Transformed::new(expr, false, TreeNodeRecursion::Stop));
            };
            Ok(Transformed::yes(Expr::Literal(value, None)))
        };
        let bound = self.plan.clone().transform_up_with_subqueries(|mut node| {
            if let LogicalPlan::TableScan(scan) = &mut node
                && let Some(slot) = source_of::<TableSlot>(scan)
            {
                scan.source = provider_as_source(Arc::new(
                    tables[slot.table].clone().with_top_ks(slot.top_ks),
                ));
            }
            let names = NamePreserver::new(&node);
            let node = node.map_expressions(|expr| {
                if !expr.exists(|part| Ok(matches!(part, Expr::Placeholder(_))))? {
                    return Ok(Transformed::no(expr));
                }
                let name = names.save(&expr);
                Ok(expr.transform_up(&mut bind_value)?.update_data(|expr| name.restore(expr)))
            })?;
            Ok(Transformed::yes(node.data))
        })?;
        Ok(is_bound.then_some(bound.data))
    }
}

/// Stands for a table in a kept plan.
#[derive(Clone, Debug)]
struct TableSlot {
    /// The table's position among the plan's tables.
    table: usize,
    schema: SchemaRef,
    top_ks: Vec<TopK>,
}

#[async_trait]
impl TableProvider for TableSlot {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&[usize]>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        internal_err!("a kept plan was not bound to its tables")
    }
}
