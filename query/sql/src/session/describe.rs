//! Finds the types of a statement's parameters and columns, without running it.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement as DataFusionStatement;
use fragmenta::Result;
use fragmenta_provider::bridge::{blocking, planning};
use fragmenta_provider::from_datafusion;

use super::Session;
use crate::depth::needs_large_stack;
use crate::parameters::Parameters;
use crate::planning::{Binder, Names, plan_query};
use crate::runtime::{in_runtime, on_large_stack};
use crate::syntax::{Control, Kind, Parsed, Probe, Statement, Target};

impl Session {
    /// Returns the kind of result that `statement` has. Fails on a syntax error in a statement that has placeholders.
    pub fn kind_of(&self, statement: &Statement) -> Result<Kind> {
        match statement.parsed() {
            parsed @ (Parsed::Unbound(_) | Parsed::Control(Control::Execute(_))) => {
                Ok(self.outline(parsed)?.kind())
            }
            parsed => Ok(parsed.kind()),
        }
    }

    /// Parses a statement without its values. For `EXECUTE`, that is the statement that it runs.
    fn outline(&self, parsed: &Parsed) -> Result<Parsed> {
        match parsed {
            Parsed::Unbound(statement) => self.outline(&statement.outline()?),
            Parsed::Control(Control::Execute(call))
                if let Some(prepared) = self.connection.prepared.get(&call.name) =>
            {
                prepared.statement.after(&call.prefix).outline()
            }
            other => Ok(other.clone()),
        }
    }

    /// Returns the type of each parameter from `$1` on, where the statement shows it: by a column that the parameter is
    /// assigned to or compared with, or by a cast.
    pub async fn parameter_types(&self, statement: &Statement) -> Result<Vec<Option<FieldRef>>> {
        if !self.may_nest_deeply(statement) {
            return in_runtime(self.infer_parameter_types(statement)).await;
        }
        let (fork, statement) = (self.fork(), statement.clone());
        on_large_stack(async move { fork.infer_parameter_types(&statement).await }).await
    }

    async fn infer_parameter_types(&self, statement: &Statement) -> Result<Vec<Option<FieldRef>>> {
        let mut types = HashMap::new();
        if let Parsed::Unbound(unbound) = statement.parsed()
            && let Some(probe) = Probe::for_parameters(unbound.outline()?)
        {
            self.prepare_to_plan(&mut unbound.outline()?).await?;
            // A mistake in the statement is reported when it runs, with its values.
            if let Ok(plan) = self.plan(probe.query.clone(), self.context()).await {
                find_types(&plan, &mut types).map_err(from_datafusion)?;
            }
            types.extend(self.assigned_types(&probe).await.unwrap_or_default());
            for (name, data_type) in probe.known {
                types.insert(name, Arc::new(Field::new("", data_type, true)));
            }
            for name in probe.lists {
                let list =
                    |item: &mut FieldRef| *item = Arc::new(Field::new_list("", item.clone(), true));
                types.entry(name).and_modify(list);
            }
        }
        Ok((1..=statement.parameter_count())
            .map(|number| types.remove(&format!("${number}")))
            .collect())
    }

    async fn assigned_types(&self, probe: &Probe) -> Result<Vec<(String, FieldRef)>> {
        let Some(table) = &probe.table else { return Ok(Vec::new()) };
        let (resolver, name) =
            (self.resolver.clone(), Names::of(self.context()).resolve_written(table)?);
        let columns = blocking(move || Ok(resolver.pin(&name)?.writable_schema())).await?;
        let typed = |(placeholder, target): &(String, Target)| {
            let column = match target {
                Target::Position(position) => columns.fields().get(*position)?,
                Target::Name(name) => columns.fields().find(name)?.1,
            };
            Some((placeholder.clone(), column.clone()))
        };
        Ok(probe.assigned.iter().filter_map(typed).collect())
    }

    /// Returns the columns that `statement` has when its parameters have the types of `parameters`, whose values do not
    /// matter. Returns `None` if it has no rows, or if only running it would show them.
    pub async fn columns_of(
        &self,
        statement: &Statement,
        parameters: &Parameters,
    ) -> Result<Option<SchemaRef>> {
        if !self.may_nest_deeply(statement) {
            return in_runtime(self.infer_columns(statement, parameters)).await;
        }
        let (fork, statement, parameters) = (self.fork(), statement.clone(), parameters.clone());
        on_large_stack(async move { fork.infer_columns(&statement, &parameters).await }).await
    }

    async fn infer_columns(
        &self,
        statement: &Statement,
        parameters: &Parameters,
    ) -> Result<Option<SchemaRef>> {
        let kind = self.kind_of(statement)?;
        if matches!(kind, Kind::Command | Kind::Change { returns_rows: false, .. }) {
            return Ok(None);
        }
        let (mut parsed, context) = match statement.parsed() {
            Parsed::Control(Control::Execute(_)) => {
                (self.outline(statement.parsed())?, self.context().clone())
            }
            _ => self.context_for(statement.clone().bind(parameters)?.into_parsed())?,
        };
        if let Parsed::DataFusion(explain) = &parsed
            && matches!(**explain, DataFusionStatement::Explain(_))
        {
            let columns = ["plan_type", "plan"].map(|name| Field::new(name, DataType::Utf8, false));
            return Ok(Some(Arc::new(Schema::new(columns.to_vec()))));
        }
        if let Parsed::Control(Control::Subscribe(subscribe)) = &mut parsed {
            subscribe.options.skips_snapshot = true;
        }
        let Some(query) = Probe::for_columns(parsed.clone()) else {
            return match kind {
                Kind::Report => Ok(None),
                _ => Ok(self.fork().run_bound(parsed).await?.schema()),
            };
        };
        self.prepare_to_plan(&mut parsed).await?;
        let (plan, state) = (self.plan(query, &context).await?, context.state());
        let is_large = needs_large_stack(&plan);
        let analyze = async move {
            let plan =
                state.analyzer().execute_and_check(plan, state.config_options(), |_, _| {})?;
            Ok(Some(plan.schema().inner().clone()))
        };
        planning(self.monitor(), is_large, analyze).await
    }

    /// This may take the snapshot of a transaction, so it first refreshes the views that `parsed` reads.
    async fn prepare_to_plan(&self, parsed: &mut Parsed) -> Result<()> {
        if self.is_in_transaction() {
            self.refresh_views_in(parsed).await?;
        }
        self.begin_statement(parsed).await.map(drop)
    }

    async fn plan(
        &self,
        query: DataFusionStatement,
        context: &SessionContext,
    ) -> Result<LogicalPlan> {
        let binder = Binder::new(self.resolver.clone(), context.clone());
        let bound = blocking(move || binder.bind(query)).await?;
        plan_query(context.state(), &self.resolver, self.monitor(), bound).await
    }
}

/// Records the types that DataFusion has given placeholders, and those that they are cast to.
fn find_types(
    plan: &LogicalPlan,
    types: &mut HashMap<String, FieldRef>,
) -> datafusion::common::Result<()> {
    let mut note = |expr: &Expr| {
        let typed = match expr {
            Expr::Cast(cast) if let Expr::Placeholder(placeholder) = &*cast.expr => {
                Some((placeholder, &cast.field))
            }
            Expr::Placeholder(placeholder) => {
                placeholder.field.as_ref().map(|field| (placeholder, field))
            }
            _ => None,
        };
        if let Some((placeholder, field)) = typed.filter(|(_, field)| !field.data_type().is_null())
        {
            types.entry(placeholder.id.clone()).or_insert_with(|| field.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(&mut note)))
        .map(drop)
}
