//! Checks and changes DataFusion's statements before it plans them.

use std::fmt::Display;
use std::ops::ControlFlow;

use datafusion::arrow::array::timezone::Tz;
use datafusion::sql::parser::{CopyToSource, CopyToStatement, ResetStatement, Statement};
use datafusion::sql::sqlparser::ast::{self, Expr, ObjectName, Select, Set, Value, VisitorMut};
use fragmenta::{Error, Result, TableName};
use fragmenta_semantics::walk::walk_mut;
use fragmenta_semantics::{DEFAULT_TIME_ZONE, MergedColumns, bound_statement, syntax};

use super::searches::DropLateral;
use super::{normalized, statement};

/// The names of the setting that holds the session's time zone.
const TIME_ZONE: [&str; 3] = ["timezone", "time.zone", "datafusion.execution.time_zone"];

/// DataFusion's settings that cannot be changed, because a change would apply to only part of a statement, or not at
/// all.
const FIXED_SETTINGS: [&str; 6] = [
    "datafusion.sql_parser.dialect",
    "datafusion.sql_parser.recursion_limit",
    "datafusion.sql_parser.enable_ident_normalization",
    "datafusion.sql_parser.enable_subquery_sort_elimination",
    "datafusion.catalog.default_catalog",
    "datafusion.optimizer.skip_failed_rules",
];

/// A statement with fewer expressions and tables than this is planned in milliseconds.
const SMALL_STATEMENT: usize = 200;

/// The part of a statement that the parser's visitors can walk.
enum Tree<'a> {
    Statement(&'a mut ast::Statement),
    Query(&'a mut ast::Query),
}

fn tree_of(statement: &mut Statement) -> Option<Tree<'_>> {
    match statement {
        Statement::Statement(inner) => Some(Tree::Statement(inner)),
        Statement::Explain(explain) => tree_of(&mut explain.statement),
        Statement::CopyTo(CopyToStatement { source: CopyToSource::Query(query), .. }) => {
            Some(Tree::Query(query))
        }
        _ => None,
    }
}

/// Runs a visitor over all the SQL in a statement.
pub(crate) fn visit(
    statement: &mut Statement,
    visitor: &mut impl VisitorMut<Break = Error>,
) -> Result<()> {
    let outcome = match tree_of(statement) {
        Some(Tree::Statement(inner)) => walk_mut(inner, visitor),
        Some(Tree::Query(query)) => walk_mut(query, visitor),
        None => ControlFlow::Continue(()),
    };
    outcome.break_value().map_or(Ok(()), Err)
}

/// Refuses what would not be carried out, and rewrites what DataFusion would misread.
pub(crate) fn normalize(statement: &mut Statement) -> Result<()> {
    normalize_setting(statement)?;
    match tree_of(statement) {
        Some(Tree::Statement(inner)) => bound_statement(inner),
        Some(Tree::Query(query)) => bound_statement(query),
        None => Ok(()),
    }
    .map_err(Error::invalid)?;
    visit(statement, &mut DropLateral)?;
    match tree_of(statement) {
        Some(Tree::Statement(inner)) => syntax::normalize(inner),
        Some(Tree::Query(query)) => syntax::normalize(query),
        None => Ok(()),
    }
    .map_err(Error::unsupported)?;
    visit(statement, &mut CheckCatalogs)
}

/// Applies [`fragmenta_semantics::mark_scopes`]. This must be the last rewrite before the statement is planned.
pub(crate) fn mark_scopes(statement: &mut Statement, merged: MergedColumns) {
    match tree_of(statement) {
        Some(Tree::Statement(inner)) => fragmenta_semantics::mark_scopes(inner, merged),
        Some(Tree::Query(query)) => fragmenta_semantics::mark_scopes(query, merged),
        None => {}
    }
}

/// Whether planning `statement` may take long enough for someone to cancel it.
pub(crate) fn is_large(statement: &mut Statement) -> bool {
    struct Countdown(usize);
    impl Countdown {
        fn step(&mut self) -> ControlFlow<Error> {
            self.0 -= 1;
            if self.0 == 0 {
                ControlFlow::Break(Error::Cancelled)
            } else {
                ControlFlow::Continue(())
            }
        }
    }
    impl VisitorMut for Countdown {
        type Break = Error;

        fn pre_visit_expr(&mut self, _: &mut Expr) -> ControlFlow<Error> {
            self.step()
        }

        fn pre_visit_relation(&mut self, _: &mut ObjectName) -> ControlFlow<Error> {
            self.step()
        }
    }
    visit(statement, &mut Countdown(SMALL_STATEMENT)).is_err()
}

/// Rewrites every spelling of setting or resetting the time zone to the form that DataFusion accepts, and refuses
/// changes to [`FIXED_SETTINGS`]. A reset sets the default zone, because a session always has one.
fn normalize_setting(written: &mut Statement) -> Result<()> {
    let name_of = |variable: &ObjectName| {
        let parts: Vec<String> =
            variable.0.iter().filter_map(|part| part.as_ident()).map(normalized).collect();
        parts.join(".").to_lowercase()
    };
    let zone = match written {
        Statement::Reset(ResetStatement::Variable(name))
            if TIME_ZONE.contains(&&*name_of(name)) =>
        {
            None
        }
        Statement::Statement(inner) => match &**inner {
            ast::Statement::Set(Set::SetTimeZone { local: false, value }) => Some(value),
            ast::Statement::Set(Set::SingleAssignment {
                scope: None,
                hivevar: false,
                variable,
                values,
            }) => match (name_of(variable), &values[..]) {
                (name, _) if FIXED_SETTINGS.contains(&&*name) => {
                    return Err(Error::unsupported(format!("changing {name}")));
                }
                (name, [value]) if TIME_ZONE.contains(&&*name) => Some(value),
                _ => return Ok(()),
            },
            _ => return Ok(()),
        },
        _ => return Ok(()),
    };
    let no_zone = |written: &dyn Display| {
        Error::invalid(format!(
            "{written} is not a time zone: write a name such as 'Europe/Oslo', or an offset such as '+02:00'"
        ))
    };
    let zone = match zone {
        None => DEFAULT_TIME_ZONE,
        Some(Expr::Identifier(name)) => &name.value,
        Some(Expr::Value(literal)) if let Value::SingleQuotedString(name) = &literal.value => name,
        Some(other) => return Err(no_zone(other)),
    };
    let is_default = ["default", "local", "utc"].contains(&&*zone.to_lowercase());
    let zone = if is_default { DEFAULT_TIME_ZONE } else { zone };
    zone.parse::<Tz>().map_err(|_| no_zone(&format!("'{zone}'")))?;
    let mut setting = statement("SET timezone = ''");
    if let ast::Statement::Set(Set::SingleAssignment { values, .. }) = &mut setting {
        *values = vec![Expr::value(Value::SingleQuotedString(zone.to_owned()))];
    }
    *written = Statement::Statement(Box::new(setting));
    Ok(())
}

/// Refuses a table of another catalog.
struct CheckCatalogs;

fn check_catalog(name: &ObjectName) -> ControlFlow<Error> {
    let catalog = name.0.iter().rev().nth(2).and_then(|part| part.as_ident());
    match catalog.map_or(Ok(()), |catalog| TableName::check_catalog(&catalog.value)) {
        Ok(()) => ControlFlow::Continue(()),
        Err(error) => ControlFlow::Break(error),
    }
}

impl VisitorMut for CheckCatalogs {
    type Break = Error;

    fn pre_visit_relation(&mut self, name: &mut ObjectName) -> ControlFlow<Error> {
        check_catalog(name)
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        select.into.iter().flat_map(|into| &into.targets).try_for_each(|target| match target {
            Expr::CompoundIdentifier(name) => check_catalog(&name.clone().into()),
            _ => ControlFlow::Continue(()),
        })
    }
}
