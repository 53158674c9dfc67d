//! Splits comparisons of tuples into comparisons of their elements.
//!
//! DataFusion would compare the tuples as structs. That treats NULL as an ordinary value, and
//! cannot use an index.

use datafusion::sql::sqlparser::ast::{BinaryOperator as Operator, Expr, UnaryOperator, Value};

use crate::ast::{binary, call, chain, nested};
use crate::tuple_set::TupleIn;

/// An `IN` list with more constant tuples than this becomes a hash set lookup.
const SHORT_LIST: usize = 32;

/// If `expr` compares tuples of equal length, returns an equivalent expression without tuples.
pub(super) fn split(expr: &Expr) -> Option<Expr> {
    let negated_if = |is_negated: bool, expr: Expr| match is_negated {
        true => Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(expr) },
        false => expr,
    };
    let split = match expr {
        Expr::BinaryOp { left, op, right } => compare(left, op, right)?,
        Expr::InList { expr, list, negated } if !list.is_empty() => {
            let Expr::Tuple(parts) = &**expr else { return None };
            let (mut constants, mut others): (Vec<&Expr>, Vec<&Expr>) = list.iter().partition(|item| {
                matches!(item, Expr::Tuple(cells) if cells.len() == parts.len() && cells.iter().all(is_constant))
            });
            if constants.len() <= SHORT_LIST {
                (constants, others) = (Vec::new(), list.iter().collect());
            }
            let lookup = (!constants.is_empty()).then(|| Some(lookup(parts, &constants)));
            let equalities = others.into_iter().map(|item| compare(expr, &Operator::Eq, item));
            negated_if(
                *negated,
                chain(lookup.into_iter().chain(equalities).collect::<Option<_>>()?, &Operator::Or),
            )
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

fn is_constant(expr: &Expr) -> bool {
    match expr {
        Expr::Value(literal) => !matches!(literal.value, Value::Placeholder(_)),
        Expr::Nested(inner)
        | Expr::UnaryOp { expr: inner, .. }
        | Expr::Cast { expr: inner, .. } => is_constant(inner),
        other => matches!(other, Expr::TypedString(_)),
    }
}

/// Builds the [`TupleIn`] call that looks up `parts` in `tuples`.
fn lookup(parts: &[Expr], tuples: &[&Expr]) -> Expr {
    let column = |(index, part): (usize, &Expr)| {
        let cell = |tuple: &&Expr| {
            if let Expr::Tuple(cells) = tuple { Some(cells[index].clone()) } else { None }
        };
        Expr::InList {
            expr: Box::new(nested(part.clone())),
            list: tuples.iter().filter_map(cell).collect(),
            negated: false,
        }
    };
    call(TupleIn::NAME, parts.iter().enumerate().map(column))
}

/// Returns `(a, b) IN (…)` if every alternative has the form `a = constant AND b = constant`, with
/// the same columns.
pub(super) fn from_alternatives(alternatives: &[Expr]) -> Option<Expr> {
    fn gather(expr: &Expr, columns: &mut Vec<Expr>, values: &mut Vec<Expr>) -> Option<()> {
        match expr {
            Expr::Nested(inner) => gather(inner, columns, values),
            Expr::BinaryOp { left, op: Operator::And, right } => {
                gather(left, columns, values).and_then(|()| gather(right, columns, values))
            }
            Expr::BinaryOp { left, op: Operator::Eq, right } => {
                let is_column = matches!(**left, Expr::Identifier(_) | Expr::CompoundIdentifier(_));
                (is_column && is_constant(right)).then(|| {
                    columns.push(Expr::clone(left));
                    values.push(Expr::clone(right));
                })
            }
            _ => None,
        }
    }
    let (mut first, mut list) = (None, Vec::new());
    for alternative in alternatives {
        let (mut columns, mut values) = (Vec::new(), Vec::new());
        gather(alternative, &mut columns, &mut values)?;
        (columns.len() > 1 && *first.get_or_insert_with(|| columns.clone()) == columns)
            .then_some(())?;
        list.push(Expr::Tuple(values));
    }
    Some(Expr::InList { expr: Box::new(Expr::Tuple(first?)), list, negated: false })
}

fn compare(left: &Expr, op: &Operator, right: &Expr) -> Option<Expr> {
    let (Expr::Tuple(left), Expr::Tuple(right)) = (left, right) else { return None };
    let is_comparison = matches!(
        op,
        Operator::Eq
            | Operator::NotEq
            | Operator::Lt
            | Operator::LtEq
            | Operator::Gt
            | Operator::GtEq
    );
    (is_comparison && !left.is_empty() && left.len() == right.len())
        .then(|| compare_parts(left, op, right))
}

/// Compares two tuples by splitting them in half, so that `<` on `n` elements takes about `n log n`
/// comparisons.
fn compare_parts(left: &[Expr], op: &Operator, right: &[Expr]) -> Expr {
    if let ([left], [right]) = (left, right) {
        return compare(left, op, right)
            .unwrap_or_else(|| binary(nested(left.clone()), op, nested(right.clone())));
    }
    let half = left.len() / 2;
    let front = |op: &Operator| compare_parts(&left[..half], op, &right[..half]);
    let back = compare_parts(&left[half..], op, &right[half..]);
    let strictly = match op {
        Operator::Eq => return binary(front(op), &Operator::And, back),
        Operator::NotEq => return binary(front(op), &Operator::Or, back),
        Operator::Lt | Operator::LtEq => Operator::Lt,
        _ => Operator::Gt,
    };
    binary(front(&strictly), &Operator::Or, binary(front(&Operator::Eq), &Operator::And, back))
}
