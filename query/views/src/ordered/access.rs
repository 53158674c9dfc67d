//! Chooses the key ranges of an arrangement that a query has to read.
//!
//! The filters are expanded into an `OR` of branches, each of which constrains some columns of the
//! key. Each branch becomes one range. A range may include rows that do not match, because the
//! filters are applied to the rows afterwards.

use std::fmt;

use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, SortExpr};

use super::encoding::Encoded;
use super::{KeyRange, Layout, prefix_end};

/// The maximum number of branches that an `AND` of two `OR`s is expanded into. Beyond it, one side
/// is ignored.
const MAX_BRANCHES: usize = 1 << 16;

/// The constraint that a branch puts on one column of the key, in that column's encoding.
#[derive(Clone, PartialEq)]
enum Constraint {
    Any,
    Between(KeyRange),
    Equal(Vec<u8>),
}

type Branch = Vec<Constraint>;

/// How selectively an arrangement is read, from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Scan,
    Range,
    Lookup,
}

/// A way to read an arrangement.
#[derive(Clone, Debug)]
pub(crate) struct Access {
    pub(crate) kind: Kind,
    /// The ranges to read, ascending and disjoint.
    pub(crate) ranges: Vec<KeyRange>,
    /// `None` if the ranges do not produce the requested order. Otherwise, whether they must be
    /// read backward to produce it.
    pub(crate) is_backward: Option<bool>,
}

impl Access {
    /// Plans a read. `filters` and `order` must use unqualified column names.
    pub(crate) fn new(layout: &Layout, filters: &[Expr], order: &[SortExpr]) -> Self {
        let branches = filters
            .iter()
            .fold(unconstrained(layout), |all, filter| intersect(all, branches(layout, filter)));
        let is_equality = |constraint: &Constraint| matches!(constraint, Constraint::Equal(_));
        let kind = if branches.iter().flatten().all(is_equality) {
            Kind::Lookup
        } else if branches.iter().all(|branch| branch[0] != Constraint::Any) {
            Kind::Range
        } else {
            Kind::Scan
        };
        let is_constant = |index: &usize| {
            branches
                .iter()
                .all(|branch| is_equality(&branch[*index]) && branch[*index] == branches[0][*index])
        };
        let constant = (0..layout.keys.len()).take_while(is_constant).count();
        let follows = |skipped: usize, is_backward: bool| {
            let keys = &layout.keys[skipped..];
            let is_next = |(wanted, key): (&SortExpr, &Expr)| {
                wanted.expr == *key
                    && wanted.asc != is_backward
                    && wanted.nulls_first == is_backward
            };
            (1..=keys.len()).contains(&order.len()) && order.iter().zip(keys).all(is_next)
        };
        let is_backward = [false, true]
            .into_iter()
            .find(|is_backward| (0..=constant).any(|skipped| follows(skipped, *is_backward)));
        Self {
            kind,
            ranges: KeyRange::merged(branches.iter().map(|branch| key_range(branch)).collect()),
            is_backward,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Scan => "Index Scan",
            Self::Range => "Index Range",
            Self::Lookup => "Index Lookup",
        })
    }
}

fn key_range(branch: &[Constraint]) -> KeyRange {
    let mut prefix = Vec::new();
    for constraint in branch {
        match constraint {
            Constraint::Equal(value) => prefix.extend(value),
            Constraint::Between(KeyRange { start, end }) => {
                let end = end
                    .as_ref()
                    .map(|end| [&prefix[..], end].concat())
                    .or_else(|| prefix_end(&prefix));
                return KeyRange { start: [&prefix[..], start].concat(), end };
            }
            Constraint::Any => break,
        }
    }
    KeyRange::starting_with(prefix)
}

fn unconstrained(layout: &Layout) -> Vec<Branch> {
    vec![vec![Constraint::Any; layout.keys.len()]]
}

fn branches(layout: &Layout, filter: &Expr) -> Vec<Branch> {
    let evaluate_predicate = |subject: &Expr, op: Operator, value: Option<&ScalarValue>| {
        comparison_branch(layout, subject, op, value?)
    };
    let known = match filter {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => {
            Some(intersect(branches(layout, left), branches(layout, right)))
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            Some([branches(layout, left), branches(layout, right)].concat())
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            evaluate_predicate(left, *op, right.as_literal())
                .or_else(|| evaluate_predicate(right, op.swap()?, left.as_literal()))
                .map(|branch| vec![branch])
        }
        Expr::InList(list) if !list.negated => list
            .list
            .iter()
            .map(|item| evaluate_predicate(&list.expr, Operator::Eq, item.as_literal()))
            .collect(),
        Expr::IsNull(subject) => {
            evaluate_predicate(subject, Operator::Eq, Some(&ScalarValue::Null))
                .map(|branch| vec![branch])
        }
        Expr::Not(flag) => {
            evaluate_predicate(flag, Operator::Eq, Some(&false.into())).map(|branch| vec![branch])
        }
        _ => None,
    };
    known
        .or_else(|| Some(vec![evaluate_predicate(filter, Operator::Eq, Some(&true.into()))?]))
        .unwrap_or_else(|| unconstrained(layout))
}

fn comparison_branch(
    layout: &Layout,
    subject: &Expr,
    op: Operator,
    value: &ScalarValue,
) -> Option<Branch> {
    let plain = |data_type: &DataType| {
        if let DataType::Dictionary(_, plain) = data_type {
            *plain.clone()
        } else {
            data_type.clone()
        }
    };
    let key_type = &layout.key_types[layout.keys.iter().position(|key| key == subject)?];
    if key_type.is_nested() || !(value.is_null() || plain(&value.data_type()) == plain(key_type)) {
        return None;
    }
    let value =
        Encoded::keys(&[cast(&value.to_array().ok()?, key_type).ok()?]).ok()?.get(0).to_vec();
    let constraint = match op {
        Operator::Eq | Operator::IsNotDistinctFrom => Constraint::Equal(value),
        Operator::Lt => Constraint::Between(KeyRange { start: Vec::new(), end: Some(value) }),
        Operator::LtEq => {
            Constraint::Between(KeyRange { start: Vec::new(), end: prefix_end(&value) })
        }
        Operator::Gt => Constraint::Between(KeyRange { start: prefix_end(&value)?, end: None }),
        Operator::GtEq => Constraint::Between(KeyRange { start: value, end: None }),
        _ => return None,
    };
    Some(
        layout
            .keys
            .iter()
            .map(|key| if key == subject { constraint.clone() } else { Constraint::Any })
            .collect(),
    )
}

fn intersect(left: Vec<Branch>, right: Vec<Branch>) -> Vec<Branch> {
    if left.len().min(right.len()) > 1 && left.len() * right.len() > MAX_BRANCHES {
        return left;
    }
    let constraint = |pair: (&Constraint, &Constraint)| match pair {
        (Constraint::Equal(a), Constraint::Equal(b)) if a != b => None,
        (Constraint::Between(a), Constraint::Between(b)) => {
            let end = a.end.iter().chain(&b.end).min().cloned();
            Some(Constraint::Between(KeyRange { start: a.start.clone().max(b.start.clone()), end }))
        }
        (narrower @ Constraint::Equal(_), _)
        | (_, narrower @ Constraint::Equal(_))
        | (narrower, Constraint::Any)
        | (Constraint::Any, narrower) => Some(narrower.clone()),
    };
    left.iter()
        .flat_map(|a| right.iter().filter_map(move |b| a.iter().zip(b).map(constraint).collect()))
        .collect()
}
