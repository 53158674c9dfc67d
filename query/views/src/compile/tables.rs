//! Compiles the leaves of a plan: tables, constant rows and the time.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::Field;
use datafusion::catalog::default_table_source::source_as_provider;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::functions_table::generate_series::GenerateSeriesTable;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};
use fragmenta::{ROW_ID, Result, Snapshot};
use fragmenta_provider::{Provider, from_datafusion, source_of};

use super::calls::calls_a_function;
use super::select::{Input, Select};
use super::slots::position_in;
use super::{Compiler, fields_of, no_rule};
use crate::clock::Clock;
use crate::reused::Reused;
use crate::rules::{NodeId, Rule, Source};

impl Compiler<'_> {
    /// Returns the rows of `scan`. A limit that was pushed into it is ignored, because the plan above the scan applies it too.
    pub(super) fn table(&mut self, scan: &TableScan) -> Result<Select> {
        if scan.skip.is_some_and(|rows| rows > 0) {
            return Err(no_rule("an OFFSET inside a scan"));
        }
        let whole = LogicalPlan::TableScan(TableScan { fetch: None, ..scan.clone() });
        let node = if let Some(table) = source_of::<Provider>(scan) {
            if let Some(latest) = table.latest() {
                return self.source(scan, &table, latest);
            }
            // The rules name one version, but a tag may move, and a time in the future means whichever version is latest.
            self.is_reusable = false;
            let named = table.snapshot();
            self.constant(
                &whole,
                &format!("version {} of table {}", named.version(), named.table().object_id()),
            )?
        } else if let Some(reused) = source_of::<Reused>(scan) {
            let plan =
                self.optimize(&reused.plan(scan.projection.as_deref()).map_err(from_datafusion)?)?;
            let rows = self.node_of(&plan)?;
            let node = self.add_over(Rule::Reuse, vec![rows])?;
            self.initial.extend(reused.has_rows().then_some((node, whole)));
            node
        } else if source_of::<Clock>(scan).is_some() {
            self.add(Rule::Clock, Vec::new(), fields_of(&scan.projected_schema))?
        } else if source_as_provider(&scan.source)
            .is_ok_and(|table| table.downcast_ref::<GenerateSeriesTable>().is_some())
        {
            self.constant(&whole, "series")?
        } else {
            return Err(no_rule("a search, a change feed or a system table"));
        };
        Ok(self.select(node))
    }

    /// Returns a node with the rows of `plan`, which never change while `identity` stays the same.
    pub(super) fn constant(&mut self, plan: &LogicalPlan, identity: &str) -> Result<NodeId> {
        if plan.apply_subqueries(|_| Ok(TreeNodeRecursion::Stop)).map_err(from_datafusion)?
            == TreeNodeRecursion::Stop
        {
            return Err(no_rule("a subquery in VALUES"));
        }
        let node =
            self.add(Rule::Constant(identity.to_owned()), Vec::new(), fields_of(plan.schema()))?;
        self.initial.insert(node, plan.clone());
        Ok(node)
    }

    fn source(
        &mut self,
        scan: &TableScan,
        provider: &Provider,
        table: &Snapshot,
    ) -> Result<Select> {
        let filters = scan.filters.iter().cloned().map(unnormalize_col);
        let (costly, filters): (Vec<Expr>, Vec<Expr>) = filters.partition(calls_a_function);
        let mut reads =
            Vec::from_iter(scan.projected_schema.fields().iter().map(|field| field.name().clone()));
        let mut read_for = |exprs: &[Expr]| {
            let mut names =
                Vec::from_iter(exprs.iter().flat_map(Expr::column_refs).map(|column| &column.name));
            names.sort();
            names.into_iter().for_each(|name| _ = position_in(&mut reads, name));
            reads.len()
        };
        let returned = read_for(&costly);
        read_for(&filters);
        // `_rowid` is stable. A compaction changes the other hidden columns, and no delta would show that.
        if reads.iter().any(|name| name != ROW_ID && table.schema().fields().find(name).is_none()) {
            return Err(no_rule("a row's address or fragment"));
        }
        let field = |name: &String| {
            Ok(Arc::new(
                Field::clone(table.schema_with_hidden().field_with_name(name)?).with_nullable(true),
            ))
        };
        let fields = reads.iter().map(field).collect::<Result<Vec<_>>>()?;
        let schema = DFSchema::from_unqualified_fields(fields.clone().into(), HashMap::new())
            .map_err(from_datafusion)?;

        let read = Input { node: NodeId::default(), slots: self.slots.allocate(&fields) };
        let conditions = self.bind_all(&mut read.clone().into_select(), &filters, &schema)?;
        let conditions = conditions.iter().map(|condition| {
            self.slots.scalar(condition, |slot| read.position(slot), self.session)
        });
        let filter = (!filters.is_empty()).then(|| provider.predicate(self.session, &filters));
        let source = Source {
            name: table.table().name().clone(),
            seen: table.as_dependency(|name| reads.iter().any(|read| read == name)),
            reads: reads.clone(),
            returned,
            conditions: conditions.collect::<Result<_>>()?,
            filter: filter.transpose().map_err(from_datafusion)?,
        };
        let node = self.add(Rule::Source(source), Vec::new(), fields[..returned].to_vec())?;
        let mut rows = self.select(node);
        rows.conditions = self.bind_all(&mut rows, &costly, &schema)?;
        rows.columns.truncate(scan.projected_schema.fields().len());
        Ok(rows)
    }
}
