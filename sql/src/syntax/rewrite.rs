//! Changes to DataFusion's statements before it plans them.

use std::ops::ControlFlow;

use datafusion::sql::parser::{CopyToSource, Statement};
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, ColumnOption, Expr, Ident, ObjectName, VisitMut, VisitorMut,
};
use fragmenta::{Error, Result};

use crate::literals::keep_exact;

/// Planning takes time by the square of a tree's depth, so a longer chain of `AND` or `OR` is balanced.
const SHORT_CHAIN: usize = 64;

/// Runs a visitor over all the SQL in a statement.
pub(crate) fn visit(
    statement: &mut Statement,
    visitor: &mut impl VisitorMut<Break = Error>,
) -> Result<()> {
    let flow = match statement {
        Statement::Statement(inner) => inner.visit(visitor),
        Statement::Explain(explain) => return visit(&mut explain.statement, visitor),
        Statement::CopyTo(copy) => match &mut copy.source {
            CopyToSource::Query(query) => query.visit(visitor),
            CopyToSource::Relation(_) => ControlFlow::Continue(()),
        },
        _ => ControlFlow::Continue(()),
    };
    flow.break_value().map_or(Ok(()), Err)
}

/// Takes Spark's spellings, keeps long numbers exact, splits tuples, and refuses what DataFusion would accept and then ignore.
pub(crate) fn normalize(statement: &mut Statement) -> Result<()> {
    visit(statement, &mut Normalizer)
}

/// [`normalize`], for an expression alone.
pub(super) fn normalize_expression(expr: &mut Expr) -> Result<()> {
    expr.visit(&mut Normalizer).break_value().map_or(Ok(()), Err)
}

struct Normalizer;

impl VisitorMut for Normalizer {
    type Break = Error;

    fn pre_visit_statement(&mut self, statement: &mut ast::Statement) -> ControlFlow<Error> {
        match statement {
            ast::Statement::Insert(insert) => insert.has_table_keyword = false,
            ast::Statement::CreateTable(table) => {
                let options = table
                    .columns
                    .iter()
                    .flat_map(|column| &column.options)
                    .map(|option| &option.option);
                let unkept = options
                    .filter(|option| !matches!(option, ColumnOption::Null | ColumnOption::NotNull))
                    .map(ToString::to_string);
                if let Some(clause) =
                    unkept.chain(table.constraints.iter().map(ToString::to_string)).next()
                {
                    return ControlFlow::Break(Error::unsupported(format!("the clause {clause}")));
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if let Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } = expr {
            let op = op.clone();
            balance(expr, &op);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        match expr {
            Expr::Function(function)
                if function.name.to_string().eq_ignore_ascii_case("array")
                    && !matches!(function.args, ast::FunctionArguments::Subquery(_)) =>
            {
                function.name = ObjectName::from(vec![Ident::new("make_array")]);
            }
            _ => match super::tuples::split(expr) {
                Some(split) => *expr = split,
                None => keep_exact(expr),
            },
        }
        ControlFlow::Continue(())
    }
}

/// Regroups a long chain of `op`, which is associative, and keeps its operands in order.
fn balance(chain: &mut Expr, op: &BinaryOperator) {
    let links = std::iter::successors(Some(&*chain), |link| match link {
        Expr::BinaryOp { left, op: own, .. } if own == op => Some(left),
        _ => None,
    });
    if links.count() <= SHORT_CHAIN {
        return;
    }
    let (mut rest, mut operands) =
        (std::mem::replace(chain, Expr::value(ast::Value::Null)), Vec::new());
    loop {
        match rest {
            Expr::BinaryOp { left, op: own, right } if own == *op => {
                operands.push(*right);
                rest = *left;
            }
            first => break operands.push(first),
        }
    }
    operands.reverse();
    *chain = super::tuples::chain(operands, op);
}
