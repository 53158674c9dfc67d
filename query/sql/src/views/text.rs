//! Rewrites a view's query so that it still means the same after columns of its tables were renamed or added.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{Query, Spanned, TableFactor, VisitorMut};
use datafusion::sql::sqlparser::tokenizer::Location;
use fragmenta::{Database, Error, Result, Snapshot, TableName};
use fragmenta_format::{Definition, Dependency};
use fragmenta_views::StatementSnapshot;

use crate::catalog::plan;
use crate::resolver::{Purpose, Resolver};
use crate::runtime::with_runtime;
use crate::syntax::{Parsed, Script, ident, normalized, offset, table_reference, visit};

/// Returns SQL that yields the rows of a plain or materialized view today. It blocks, and needs no Tokio runtime.
///
/// This is the text as it was written, unless a column has since been renamed or added and the text would now mean
/// something else. In that case, each such table is replaced by a subquery with the columns that the view was defined
/// on.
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
    let means_the_same = || {
        !changed.iter().any(|(table, dependency)| is_renamed(table, dependency))
            && planned(today()) == planned(today().within(view, Purpose::Names))
    };
    if changed.is_empty() || means_the_same() {
        return Ok(view.query.clone());
    }
    let Some(Parsed::DataFusion(mut query)) =
        Script::new(&view.query).without_hints().next().transpose()?.map(|statement| statement.0)
    else {
        return Ok(view.query.clone());
    };
    let mut splices = Splices { view, changed, local: Vec::new(), found: Vec::new() };
    visit(&mut query, &mut splices)?;
    splices.found.sort();
    splices.found.dedup();
    let mut text = view.query.clone();
    splices
        .found
        .iter()
        .rev()
        .for_each(|(start, end, subquery)| text.replace_range(start..end, subquery));
    Ok(text)
}

/// Whether a column that the view reads has been renamed since the view was defined.
fn is_renamed(table: &Snapshot, dependency: &Dependency) -> bool {
    dependency.columns.iter().any(|seen| seen.is_read && table.name_of(seen) != Some(&seen.name))
}

/// Finds where a query names the changed tables.
struct Splices<'a> {
    view: &'a Definition,
    changed: Vec<(Snapshot, &'a Dependency)>,
    /// The common table expressions of the enclosing queries, each with the location from which its name hides a table.
    local: Vec<(String, Location)>,
    /// The byte range of each table name to replace, and its replacement.
    found: Vec<(usize, usize, String)>,
}

impl Splices<'_> {
    fn splice(&self, factor: &TableFactor) -> Option<(usize, usize, String)> {
        let TableFactor::Table { name, alias, args: None, .. } = factor else { return None };
        let reference = table_reference(name.clone()).ok()?;
        let hides = |(local, from): &(String, Location)| {
            local == reference.table() && *from <= name.span().start
        };
        if reference.schema().is_none() && self.local.iter().any(hides) {
            return None;
        }
        let wanted =
            TableName::new(reference.schema().unwrap_or(&self.view.namespace), reference.table());
        let (table, dependency) =
            self.changed.iter().find(|(table, _)| table.table().name().is_alike(&wanted))?;

        let text = &self.view.query;
        let seen = dependency
            .columns
            .iter()
            .filter_map(|seen| Some((table.name_of(seen)?, seen.name.as_str())));
        let hidden = table.schema_with_hidden().fields()[table.schema().fields().len()..].iter();
        let hidden = hidden
            .map(|field| field.name().as_str())
            .filter(|name| text.to_lowercase().contains(name));
        let columns: Vec<String> = seen
            .chain(hidden.map(|name| (name, name)))
            .map(|(now, then)| match now == then {
                true => ident(now).to_string(),
                false => format!("{} AS {}", ident(now), ident(then)),
            })
            .collect();
        let start = offset(text, name.span().start);
        let end = offset(text, name.span().end);
        let alias = if alias.is_some() {
            String::new()
        } else {
            format!(" AS {}", ident(reference.table()))
        };
        Some((
            start,
            end,
            format!("(SELECT {} FROM {}){alias}", columns.join(", "), &text[start..end]),
        ))
    }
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
        self.found.extend(self.splice(factor));
        ControlFlow::Continue(())
    }
}
