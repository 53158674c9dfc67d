//! Rewrites a view's query so that it still means the same after the tables and views that it reads were renamed, or
//! their columns were renamed or added.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::TableReference;
use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, Ident, ObjectName, Query, Select, SelectItem,
    SelectItemQualifiedWildcardKind, Spanned, TableFactor, Value, ValueWithSpan, VisitorMut,
};
use datafusion::sql::sqlparser::tokenizer::Location;
use fragmenta::{Database, Error, Result, Snapshot, TableName};
use fragmenta_format::{Definition, Dependency};
use fragmenta_views::StatementSnapshot;

use crate::catalog::plan;
use crate::resolver::{Purpose, Resolver};
use crate::runtime::with_runtime;
use crate::syntax::{
    Parsed, Script, Statement, as_of, ident, normalized, offset, split_argument, table_reference,
    visit,
};

/// Returns SQL that yields the rows of a plain or materialized view today. It blocks, and needs no Tokio runtime.
///
/// This is the text as it was written, unless a column has since been renamed or added and the text would now mean
/// something else. In that case, each such table is replaced by a subquery with the columns that the view was defined
/// on. A table or view that has since been renamed appears under its new name, with the old one as its alias.
pub fn view_query(database: &Database, view: &Arc<Definition>) -> Result<String> {
    with_runtime(|| current_text(&StatementSnapshot::new(database.clone(), Arc::default()), view))
}

pub(crate) fn current_text(
    snapshot: &Arc<StatementSnapshot>,
    view: &Arc<Definition>,
) -> Result<String> {
    let mut changed = snapshot.tables_of(view)?;
    changed.retain(|(table, dependency)| {
        let names = table.schema().fields().iter().map(|field| field.name());
        is_renamed(table, dependency) || !names.eq(dependency.columns.iter().map(|seen| &seen.name))
    });
    let planned = |resolver: Resolver| plan(&resolver, view).ok().map(|(plan, _)| plan.to_string());
    let today = || Resolver::new(snapshot.clone(), Purpose::Names);
    let has_new_names = view.dependencies.iter().any(|source| source.written_name().is_some());
    let means_the_same = || {
        !changed.iter().any(|(table, dependency)| is_renamed(table, dependency))
            && planned(today()) == planned(today().within(view, Purpose::Names))
    };
    if !has_new_names && (changed.is_empty() || means_the_same()) {
        return Ok(view.query.clone());
    }
    let Some(Parsed::DataFusion(mut query)) =
        Script::new(&view.query).stored().next().transpose()?.map(Statement::into_parsed)
    else {
        return Ok(view.query.clone());
    };
    let mut splices = Splices { view, changed, local: Vec::new(), found: Vec::new() };
    visit(&mut query, &mut splices)?;
    splices.found.sort();
    splices.found.dedup();
    let mut text = view.query.clone();
    for (start, end, replacement) in splices.found.iter().rev() {
        text.replace_range(offset(&view.query, *start)..offset(&view.query, *end), replacement);
    }
    Ok(text)
}

/// Whether a column that the view reads has been renamed since the view was defined.
fn is_renamed(table: &Snapshot, dependency: &Dependency) -> bool {
    dependency.columns.iter().any(|seen| seen.is_read && table.name_of(seen) != Some(&seen.name))
}

/// Finds where a query names the changed and the renamed tables.
struct Splices<'a> {
    view: &'a Definition,
    changed: Vec<(Snapshot, &'a Dependency)>,
    /// The common table expressions of the enclosing queries, each with the location from which its name hides a table.
    local: Vec<(String, Location)>,
    found: Vec<Splice>,
}

/// The start and the end of some text to replace, and its replacement.
type Splice = (Location, Location, String);

impl Splices<'_> {
    fn resolve(&self, reference: &TableReference) -> TableName {
        TableName::new(reference.schema().unwrap_or(&self.view.namespace), reference.table())
    }

    /// Returns SQL for today's name of `written`, if it has been renamed. A system table follows its table.
    fn new_name(&self, written: &TableName) -> Option<String> {
        let (table, suffix) =
            written.table().split_at(written.table().find('$').unwrap_or(written.table().len()));
        let then = TableName::new(written.namespace(), table);
        let now = self.view.current_name(&then);
        (!now.is_alike(&then)).then(|| {
            format!("{}.{}", ident(now.namespace()), ident(&format!("{}{suffix}", now.table())))
        })
    }

    /// Returns the select list that gives the table `written` the columns that the view was defined on, if it has others.
    fn old_columns(&self, written: &TableName) -> Option<String> {
        let current = self.view.current_name(written);
        let (table, dependency) =
            self.changed.iter().find(|(table, _)| table.table().name().is_alike(&current))?;
        let seen = dependency
            .columns
            .iter()
            .filter_map(|seen| Some((table.name_of(seen)?, seen.name.as_str())));
        let hidden = table.schema_with_hidden().fields()[table.schema().fields().len()..].iter();
        let hidden = hidden
            .map(|field| field.name().as_str())
            .filter(|name| self.view.query.to_lowercase().contains(name));
        let columns: Vec<String> = seen
            .chain(hidden.map(|name| (name, name)))
            .map(|(now, then)| match now == then {
                true => ident(now).to_string(),
                false => format!("{} AS {}", ident(now), ident(then)),
            })
            .collect();
        Some(columns.join(", "))
    }

    /// Replaces a table in a `FROM` clause, and keeps its name as an alias.
    fn table(&self, factor: &TableFactor) -> Option<[Splice; 2]> {
        let TableFactor::Table { name, alias, args, .. } = factor else { return None };
        let reference = table_reference(name.clone()).ok()?;
        let (start, end) = (name.span().start, name.span().end);
        let hides =
            |(local, from): &(String, Location)| local == reference.table() && *from <= start;
        if reference.schema().is_none() && self.local.iter().any(hides) {
            return None;
        }
        let written = self.resolve(&reference);
        let (replacement, alias_start) = match args {
            Some(args) => {
                as_of(&args.args)?;
                (self.new_name(&written)?, literal(&args.args[0])?.span.end)
            }
            None if let Some(columns) = self.old_columns(&written) => {
                let text = &self.view.query;
                let table = self
                    .new_name(&written)
                    .unwrap_or_else(|| text[offset(text, start)..offset(text, end)].to_owned());
                (format!("(SELECT {columns} FROM {table})"), end)
            }
            None => (self.new_name(&written)?, end),
        };
        let alias = if alias.is_some() {
            String::new()
        } else {
            format!(" AS {}", ident(reference.table()))
        };
        Some([(start, end, replacement), (alias_start, alias_start, alias)])
    }

    /// Replaces the table that a function such as `table_changes` names in a string.
    fn argument(&self, factor: &TableFactor) -> Option<Splice> {
        let TableFactor::Table { args: Some(args), .. } = factor else { return None };
        let is_table = |(position, argument): &(usize, &FunctionArg)| match split_argument(argument)
        {
            Some((Some(name), _)) => normalized(name) == "table",
            _ => *position == 0,
        };
        let ValueWithSpan { value: Value::SingleQuotedString(text), span } =
            literal(args.args.iter().enumerate().find(is_table)?.1)?
        else {
            return None;
        };
        let name = self.new_name(&self.resolve(&text.as_str().into()))?;
        Some((span.start, span.end, format!("'{}'", name.replace('\'', "''"))))
    }

    /// Removes the namespace from the qualifier in `db.t.c` if `t` becomes an alias, since an alias has no namespace.
    fn qualifier(&self, path: &[Ident]) -> Option<Splice> {
        (2..=path.len().min(3)).find_map(|length| {
            let written =
                self.resolve(&table_reference(ObjectName::from(path[..length].to_vec())).ok()?);
            self.new_name(&written).or_else(|| self.old_columns(&written))?;
            Some((path[0].span.start, path[length - 1].span.start, String::new()))
        })
    }
}

fn literal(argument: &FunctionArg) -> Option<&ValueWithSpan> {
    if let (_, Expr::Value(value)) = split_argument(argument)? { Some(value) } else { None }
}

impl VisitorMut for Splices<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        if let Some(with) = &query.with {
            self.local.extend(with.cte_tables.iter().map(|table| {
                let from = if with.recursive {
                    table.alias.name.span.end
                } else {
                    table.closing_paren_token.0.span.end
                };
                (normalized(&table.alias.name), from)
            }));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let count = query.with.as_ref().map_or(0, |with| with.cte_tables.len());
        self.local.truncate(self.local.len() - count);
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        self.found.extend(self.table(factor).into_iter().flatten().chain(self.argument(factor)));
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        for item in &select.projection {
            if let SelectItem::QualifiedWildcard(
                SelectItemQualifiedWildcardKind::ObjectName(name),
                _,
            ) = item
            {
                let path =
                    Vec::from_iter(name.0.iter().filter_map(|part| part.as_ident().cloned()));
                self.found.extend(self.qualifier(&path));
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if let Expr::CompoundIdentifier(path) = expr {
            self.found.extend(path.split_last().and_then(|(_, before)| self.qualifier(before)));
        }
        ControlFlow::Continue(())
    }
}
