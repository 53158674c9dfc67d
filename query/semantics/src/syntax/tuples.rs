//! Splits comparisons of tuples into comparisons of their parts.
//!
//! DataFusion would compare structs, in which NULL is a value like any other, and which no index serves.

use datafusion::sql::sqlparser::ast::{BinaryOperator as Operator, Expr, UnaryOperator};

use super::build::{binary, chain, nested};

/// `expr` without its tuples, if it compares some of one length.
pub(super) fn split(expr: &Expr) -> Option<Expr> {
    let negated_if = |is_negated: bool, expr: Expr| match is_negated {
        true => Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(expr) },
        false => expr,
    };
    let split = match expr {
        Expr::BinaryOp { left, op, right } => compare(left, op, right)?,
        Expr::InList { expr, list, negated } if !list.is_empty() => {
            let equalities = list.iter().map(|item| compare(expr, &Operator::Eq, item));
            negated_if(*negated, chain(equalities.collect::<Option<_>>()?, &Operator::Or))
        }
        Expr::Between { expr, negated, low, high } => {
            let ends =
                vec![compare(expr, &Operator::GtEq, low)?, compare(expr, &Operator::LtEq, high)?];
            negated_if(*negated, chain(ends, &Operator::And))
        }
        _ => return None,
    };
    Some(Expr::Nested(Box::new(split)))
}

fn compare(left: &Expr, op: &Operator, right: &Expr) -> Option<Expr> {
    let (Expr::Tuple(left), Expr::Tuple(right)) = (left, right) else { return None };
    let last = left.len().checked_sub(1).filter(|_| left.len() == right.len())?;
    let part = |at: usize, op: &Operator| {
        compare(&left[at], op, &right[at])
            .unwrap_or_else(|| binary(nested(left[at].clone()), op, nested(right[at].clone())))
    };
    let by_order = |strictly: &Operator| {
        let decided_at = |at: usize| {
            let equal = (0..at).map(|before| part(before, &Operator::Eq));
            chain(
                equal.chain([part(at, if at == last { op } else { strictly })]).collect(),
                &Operator::And,
            )
        };
        chain((0..=last).map(decided_at).collect(), &Operator::Or)
    };
    Some(match op {
        Operator::Eq => chain((0..=last).map(|at| part(at, op)).collect(), &Operator::And),
        Operator::NotEq => chain((0..=last).map(|at| part(at, op)).collect(), &Operator::Or),
        Operator::Lt | Operator::LtEq => by_order(&Operator::Lt),
        Operator::Gt | Operator::GtEq => by_order(&Operator::Gt),
        _ => return None,
    })
}
