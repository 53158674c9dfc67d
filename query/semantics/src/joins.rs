//! Reads joins and `UNNEST` in the syntax tree, for both the syntax check and the planning of `FROM`.

use datafusion::sql::sqlparser::ast::*;

/// Returns the constraint of a join, or `None` for a kind of join that DataFusion cannot run. This
/// is a macro so that it serves both shared and mutable references.
macro_rules! constraint_of {
    ($operator:expr) => {{
        use datafusion::sql::sqlparser::ast::JoinOperator::*;
        match $operator {
            Join(on)
            | Inner(on)
            | Left(on)
            | LeftOuter(on)
            | Right(on)
            | RightOuter(on)
            | FullOuter(on)
            | LeftSemi(on)
            | RightSemi(on)
            | LeftAnti(on)
            | RightAnti(on)
            | CrossJoin(on @ JoinConstraint::None)
            | AsOf { match_condition: _, constraint: on } => Some(on),
            _ => None,
        }
    }};
}

/// Returns the `ON`, `USING` or `NATURAL` part of a join, or `None` if the join is unsupported.
pub(crate) fn constraint(operator: &JoinOperator) -> Option<&JoinConstraint> {
    constraint_of!(operator)
}

pub(crate) fn constraint_mut(operator: &mut JoinOperator) -> Option<&mut JoinConstraint> {
    constraint_of!(operator)
}

pub(crate) const UNNEST: &str = "unnest";

/// If `factor` is an `UNNEST`, returns its lists, whether it has `WITH ORDINALITY`, and its alias.
/// After `LATERAL`, the parser represents `UNNEST` as a function call.
pub(crate) fn unnest_parts(
    factor: &TableFactor,
) -> Option<(Vec<&Expr>, bool, Option<&TableAlias>)> {
    match factor {
        TableFactor::UNNEST { array_exprs, with_ordinality, alias, .. } => {
            Some((array_exprs.iter().collect(), *with_ordinality, alias.as_ref()))
        }
        TableFactor::Function { name, args, with_ordinality, alias, .. }
            if name.to_string().eq_ignore_ascii_case(UNNEST) =>
        {
            let list = |argument| {
                if let &FunctionArg::Unnamed(FunctionArgExpr::Expr(ref list)) = argument {
                    Some(list)
                } else {
                    None
                }
            };
            Some((args.iter().filter_map(list).collect(), *with_ordinality, alias.as_ref()))
        }
        _ => None,
    }
}

pub(crate) fn is_unnest(factor: &TableFactor) -> bool {
    unnest_parts(factor).is_some()
}

/// Reads a join whose right side is computed from each left row. Returns whether it keeps the left rows that have no
/// right row, and its condition. Returns `None` for a join that cannot be planned in that way.
pub(crate) fn row_by_row(operator: &JoinOperator) -> Option<(bool, Option<&Expr>)> {
    use JoinConstraint::On;
    use JoinOperator::*;
    match operator {
        CrossJoin(_) | Join(JoinConstraint::None) | Inner(JoinConstraint::None) => {
            Some((false, None))
        }
        Join(On(condition)) | Inner(On(condition)) => Some((false, Some(condition))),
        Left(On(Expr::Value(on))) | LeftOuter(On(Expr::Value(on)))
            if on.value == Value::Boolean(true) =>
        {
            Some((true, None))
        }
        _ => None,
    }
}
