//! Rewrites the table references that a catalog lookup cannot resolve: time travel, `table_changes`, the search
//! functions, files, a client's frames, and tables whose hidden columns are used.
//!
//! Each such reference gets a provider, which is registered with the resolver under a generated name.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::compute::kernels::cast_utils::string_to_datetime;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::catalog::TableProvider;
use datafusion::prelude::SessionContext;
use datafusion::sql::parser::Statement as DataFusionStatement;
use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, Ident, ObjectName, Query, Select, Statement, TableFactor,
    Value, VisitorMut,
};
use fragmenta::{Error, Result, Snapshot, Table, Timestamp, Version};
use fragmenta_provider::{PAIMON_SCORE, Provider, SearchProvider, TextFunction, streaming_table};
use fragmenta_semantics::LateralCall;

use super::hidden::Hidden;
use super::{Arguments, Names, files, search};
use crate::resolver::Resolver;
use crate::syntax::{AsOf, as_of, ident, normalized, search_parameters, table_alias, visit};
use crate::temporary::is_temporary;

/// Binds the table references of one statement. Its methods block.
pub(crate) struct Binder {
    resolver: Resolver,
    context: SessionContext,
    names: Names,
    /// The names of the statement's common table expressions.
    local: HashSet<String>,
    /// Set if the statement names a hidden column. Records which tables expose their hidden columns.
    hidden: Option<Hidden>,
}

impl Binder {
    pub(crate) fn new(resolver: Resolver, context: SessionContext) -> Self {
        let names = Names::of(&context);
        Self { resolver, context, names, local: HashSet::new(), hidden: None }
    }

    pub(crate) fn bind(
        mut self,
        mut statement: DataFusionStatement,
    ) -> Result<DataFusionStatement> {
        let words = identifiers(&mut statement)?;
        // A full-text match uses the analyzer of its column's index. Reading from an arrangement would hide that index.
        if TextFunction::all().iter().any(|function| words.contains(function.name())) {
            self.resolver.avoid_arrangements();
        }
        self.hidden = Hidden::if_named(&words);
        visit(&mut statement, &mut self).map(|()| statement)
    }

    /// Makes `factor` refer to `provider`, and keeps its original name as an alias. Returns the generated name.
    pub(crate) fn point(
        &self,
        factor: &mut TableFactor,
        provider: Arc<dyn TableProvider>,
    ) -> Option<String> {
        let TableFactor::Table { name, alias, args, .. } = factor else { return None };
        let written = name.0.last()?.as_ident()?.clone();
        let bound = self.resolver.bind(&normalized(&written), provider);
        alias.get_or_insert(table_alias(written));
        (*name, *args) = (ObjectName::from(vec![ident(&bound)]), None);
        Some(bound)
    }

    fn pin(&self, name: &ObjectName) -> Result<Snapshot> {
        self.resolver.pin(&self.names.resolve_written(name)?)
    }

    fn is_view(&self, name: &ObjectName) -> Result<bool> {
        let name = self.resolver.current_name(&self.names.resolve_written(name)?);
        Ok(self.resolver.snapshot_of(&name).view(&name)?.is_some())
    }

    fn bind_table(&mut self, factor: &mut TableFactor) -> Result<()> {
        let TableFactor::Table { name, args, .. } = &*factor else { return Ok(()) };
        let bare = if let [only] = &name.0[..] { only.as_ident().map(normalized) } else { None };
        let frame = bare.as_ref().filter(|bare| args.is_none() && !self.local.contains(*bare));
        if let Some(frame) =
            frame.and_then(|name| self.resolver.client()?.frames.get(&name.to_lowercase()).cloned())
        {
            self.point(factor, frame);
            return Ok(());
        }
        let snapshot = match args.as_ref().map(|args| (as_of(&args.args), &args.args)) {
            Some((Some(version), _)) => {
                snapshot_as_of(self.pin(name)?.table(), &version, &self.context)?
            }
            Some((None, arguments)) if bare.as_deref() == Some("table_changes") => {
                let changes = self.changes(arguments)?;
                self.point(factor, changes);
                return Ok(());
            }
            Some((None, arguments))
                if let Some(function) =
                    bare.as_deref().filter(|name| files::format_of(name).is_some()) =>
            {
                let rows = files::bind(&self.resolver, &self.context, function, arguments)?;
                self.point(factor, rows);
                return Ok(());
            }
            Some((None, arguments))
                if let Some(function) =
                    bare.as_deref().filter(|name| search_parameters(name).is_some()) =>
            {
                let pin = |name: &str| self.resolver.pin(&self.names.resolve_text(name)?);
                let search::Call { snapshot, search, count, lateral_vector } =
                    search::bind(&self.context, function, arguments, pin)?;
                let mut shown = Hidden::of(&snapshot);
                shown.push(Field::new(PAIMON_SCORE, DataType::Float32, false));
                shown.retain(|field| {
                    self.hidden.is_some() && snapshot.schema().index_of(field.name()).is_err()
                });
                self.point_with_hidden(
                    factor,
                    Arc::new(SearchProvider::new(snapshot, search, count, &shown)?),
                    &shown,
                );
                if let Some(vector) = lateral_vector {
                    LateralCall::mark(factor, vector);
                }
                return Ok(());
            }
            None if self.hidden.is_some()
                && !bare.is_some_and(|bare| self.local.contains(&bare))
                && !self.is_view(name)? =>
            {
                match self.pin(name) {
                    Err(Error::NotFound { .. }) => return Ok(()),
                    pinned => pinned?,
                }
            }
            _ => return Ok(()),
        };
        let provider = Provider::new(snapshot.clone()).fixed(args.is_some());
        let provider = if self.hidden.is_some() { provider.with_hidden() } else { provider };
        self.point_with_hidden(factor, Arc::new(provider), &Hidden::of(&snapshot));
        Ok(())
    }

    fn point_with_hidden(
        &mut self,
        factor: &mut TableFactor,
        provider: Arc<dyn TableProvider>,
        shown: &[Field],
    ) {
        if let (Some(bound), Some(hidden)) = (self.point(factor, provider), &mut self.hidden) {
            hidden.add(bound, shown);
        }
    }

    fn changes(&self, arguments: &[FunctionArg]) -> Result<Arc<dyn TableProvider>> {
        let literal = |argument: &FunctionArg| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Value(value))) => {
                Some(value.value.clone())
            }
            // A parameter may have become a call.
            FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Function(_))) => {
                let only = std::slice::from_ref(argument);
                let call = Arguments::of_call(&self.context, "table_changes", &["version"], only);
                Some(Value::Number(call.ok()?.count("version").ok()??.to_string(), false))
            }
            _ => None,
        };
        let Some([Value::SingleQuotedString(name), Value::Number(from, _), Value::Number(to, _)]) =
            arguments
                .iter()
                .map(literal)
                .collect::<Option<Vec<Value>>>()
                .and_then(|values| <[Value; 3]>::try_from(values).ok())
        else {
            return Err(Error::invalid(
                "table_changes takes a table's name in quotes and two versions, as in table_changes('t', 1, 5)",
            ));
        };
        let changes = self
            .resolver
            .pin(&self.names.resolve_text(&name)?)?
            .table()
            .changes(version(&from)?, version(&to)?)?;
        self.resolver.warn(changes.warnings());
        streaming_table(changes.schema().clone(), changes.row_bytes(), move || changes.clone())
    }
}

impl VisitorMut for Binder {
    type Break = Error;

    /// DataFusion looks up the table of `SHOW COLUMNS` again when it runs the statement, in the default namespace.
    fn pre_visit_statement(&mut self, statement: &mut Statement) -> ControlFlow<Error> {
        if let Statement::ShowColumns { show_options, .. } = statement
            && let Some(name) = show_options.show_in.as_mut().and_then(|of| of.parent_name.as_mut())
            && let Some(table) = self.names.resolve_written(name).ok().filter(is_temporary)
        {
            *name = ObjectName::from(vec![ident(table.namespace()), ident(table.table())]);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        self.local.extend(
            query
                .with
                .iter()
                .flat_map(|with| &with.cte_tables)
                .map(|table| normalized(&table.alias.name)),
        );
        ControlFlow::Continue(())
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        control_flow(self.bind_table(factor))
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        control_flow(
            self.hidden.as_ref().map_or(Ok(()), |hidden| hidden.keep_out_of_wildcards(select)),
        )
    }
}

fn control_flow(outcome: Result<()>) -> ControlFlow<Error> {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

/// Returns every identifier in a statement.
pub(crate) fn identifiers(statement: &mut DataFusionStatement) -> Result<HashSet<String>> {
    struct Words(HashSet<String>);
    impl VisitorMut for Words {
        type Break = Error;

        fn pre_visit_ident(&mut self, ident: &mut Ident) -> ControlFlow<Error> {
            self.0.insert(normalized(ident));
            ControlFlow::Continue(())
        }
    }
    let mut words = Words(HashSet::new());
    visit(statement, &mut words).map(|()| words.0)
}

fn version(number: &str) -> Result<Version> {
    number.parse().map(Version::new).map_err(|_| {
        Error::invalid(format!(
            "{number} is not a version: write a whole number, or a tag in quotes"
        ))
    })
}

/// A time with no offset is in the time zone of `context`.
pub(crate) fn snapshot_as_of(
    table: &Table,
    version_of: &AsOf,
    context: &SessionContext,
) -> Result<Snapshot> {
    match version_of {
        AsOf::Version(number) => table.snapshot_at(version(number)?),
        AsOf::Tag(tag) => table.snapshot_at_tag(tag),
        AsOf::Time(time) => {
            let zone = context.state_ref().read().config_options().execution.time_zone.clone();
            let zone: Tz = zone.map_or("+00:00".parse(), |zone| zone.to_string().parse())?;
            table.snapshot_at_time(Timestamp::new(
                string_to_datetime(&zone, time)?.timestamp_micros(),
            ))
        }
    }
}
