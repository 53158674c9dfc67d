//! Moves a `WITH` that stands before a change into the places that read its queries.
//!
//! A change runs as several queries, such as one for its rows and one for `RETURNING`. After this rewrite each part of the
//! statement has the `WITH` queries that it needs.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    FromTable, ObjectName, Query, SetExpr, Statement, TableFactor, TableWithJoins, Visit,
    VisitorMut, With,
};
use fragmenta::{Error, Result};
use fragmenta_semantics::past_limit;
use fragmenta_semantics::syntax::{is_volatile, normalized};
use fragmenta_semantics::walk::{visit_relations, visit_statements, walk_mut};

use crate::syntax::template::{query_of, statement, table_alias};

/// The maximum number of places that get a copy of some `WITH` queries.
const MAX_COPIES: usize = 100;

/// If `whole` is a `WITH` and a change, replaces it with an equivalent plain change.
pub(super) fn push_down(whole: &mut Statement) -> Result<()> {
    let Statement::Query(query) = whole else { return Ok(()) };
    let (SetExpr::Insert(change)
    | SetExpr::Update(change)
    | SetExpr::Delete(change)
    | SetExpr::Merge(change)) = &mut *query.body
    else {
        return Ok(());
    };
    let Some(with) = query.with.take() else { return Ok(()) };
    if visit_statements(&with, |_| ControlFlow::Break(())).is_break() {
        return Err(Error::unsupported("a change inside a query or a WITH"));
    }
    let mut change = std::mem::replace(change, statement("SELECT 1"));
    let mut inliner = Inliner::new(with)?;

    // The query of an INSERT can hold the WITH itself, which lets several reads share one result.
    let mut source = None;
    if let Statement::Insert(insert) = &mut change {
        let can_hold =
            |query: &Query| query.with.is_none() && !matches!(*query.body, SetExpr::Values(_));
        source = insert.source.take_if(|query| can_hold(query));
    }
    if let Some(source) = &mut source {
        source.with = inliner.copy_for(relations_in(&**source))?;
    }
    // The target is always a table, even if a WITH query has its name.
    let target = target_of(&mut change).map(|name| std::mem::take(&mut name.0));
    walk_mut(&mut change, &mut inliner).break_value().map_or(Ok(()), Err)?;
    if let Some((name, parts)) = target_of(&mut change).zip(target) {
        name.0 = parts;
    }
    if let (Statement::Insert(insert), Some(source)) = (&mut change, source) {
        insert.source = Some(source);
    }
    *whole = change;
    Ok(())
}

fn target_of(change: &mut Statement) -> Option<&mut ObjectName> {
    let factor = match change {
        Statement::Update(update) => &mut update.table.relation,
        Statement::Merge(merge) => &mut merge.table,
        Statement::Delete(delete) => {
            let (FromTable::WithFromKeyword(from) | FromTable::WithoutKeyword(from)) =
                &mut delete.from;
            &mut from.first_mut()?.relation
        }
        _ => return None,
    };
    if let TableFactor::Table { name, .. } = factor { Some(name) } else { None }
}

fn bare_name(name: &ObjectName) -> Option<String> {
    if let [only] = &name.0[..] { only.as_ident().map(normalized) } else { None }
}

/// Returns the unqualified names of the tables that `tree` reads.
fn relations_in(tree: &impl Visit) -> HashSet<String> {
    let mut names = HashSet::new();
    let _ = visit_relations(tree, |name| {
        names.extend(bare_name(name));
        ControlFlow::<()>::Continue(())
    });
    names
}

/// Replaces each reference to a `WITH` query with a subquery that defines and reads it.
struct Inliner {
    with: With,
    names: HashSet<String>,
    /// The names that the `WITH` queries read.
    reads: HashSet<String>,
    /// The names of the queries that have been copied somewhere.
    copied: HashSet<String>,
    copies: usize,
}

impl Inliner {
    fn new(with: With) -> Result<Self> {
        let mut names = HashSet::new();
        for name in with.cte_tables.iter().map(|query| normalized(&query.alias.name)) {
            if let Some(name) = names.replace(name) {
                return Err(Error::invalid(format!("the WITH query '{name}' is defined twice")));
            }
        }
        Ok(Self { reads: relations_in(&with), with, names, copied: HashSet::new(), copies: 0 })
    }

    /// Returns the queries that are among `needed`, and those that they read.
    fn copy_for(&mut self, mut needed: HashSet<String>) -> Result<Option<With>> {
        self.copies += 1;
        if self.copies > MAX_COPIES {
            return Err(Error::invalid(past_limit(
                MAX_COPIES,
                "reads of the WITH before a change",
            )));
        }
        let mut cte_tables = Vec::new();
        for query in self.with.cte_tables.iter().rev() {
            let name = normalized(&query.alias.name);
            if !needed.contains(&name) {
                continue;
            }
            if !self.copied.insert(name.clone()) && is_volatile(query) {
                return Err(Error::unsupported(format!(
                    "reading the random WITH query '{name}' in several parts of a change"
                )));
            }
            needed.extend(relations_in(query));
            cte_tables.push(query.clone());
        }
        cte_tables.reverse();
        let With { with_token, recursive, .. } = &self.with;
        let with = With { with_token: with_token.clone(), recursive: *recursive, cte_tables };
        Ok(Some(with).filter(|with| !with.cte_tables.is_empty()))
    }

    fn inline(&mut self, factor: &mut TableFactor) -> Result<()> {
        let TableFactor::Table { name, alias, args: None, .. } = factor else { return Ok(()) };
        let wanted = bare_name(name).filter(|name| self.names.contains(name));
        let Some((wanted, written)) = wanted.zip(name.0.first().and_then(|part| part.as_ident()))
        else {
            return Ok(());
        };
        let alias = alias.take().or(Some(table_alias(written.clone())));
        let mut query = query_of(
            Vec::new(),
            vec![TableWithJoins { relation: factor.clone(), joins: Vec::new() }],
            None,
        );
        query.with = self.copy_for(HashSet::from([wanted]))?;
        *factor =
            TableFactor::Derived { lateral: false, subquery: Box::new(query), alias, sample: None };
        Ok(())
    }
}

impl VisitorMut for Inliner {
    type Break = Error;

    /// Refuses an inner `WITH` that would change the meaning of a name in the copies.
    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let inner = query.with.iter().flat_map(|with| &with.cte_tables);
        let mut inner = inner.map(|query| normalized(&query.alias.name));
        match inner.find(|name| self.names.contains(name) || self.reads.contains(name)) {
            Some(name) => ControlFlow::Break(Error::unsupported(format!(
                "an inner WITH query named '{name}', a name that the WITH before the change uses,"
            ))),
            None => ControlFlow::Continue(()),
        }
    }

    fn post_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        self.inline(factor).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }
}
