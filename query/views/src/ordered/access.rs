//! Which ranges of an arrangement's order can hold the rows that pass some filters.
//!
//! They may hold others too, since the filters are still applied.

use std::fmt;

use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, SortExpr};

use super::{KeyRange, Layout, past};
use crate::delta::Encoded;

/// An `AND` is not multiplied out into more branches than this.
const MOST_BRANCHES: usize = 1 << 16;

/// What a branch of an `OR` says about one part of the key, in that part's encoding.
#[derive(Clone, PartialEq)]
enum Part {
    Any,
    Between(KeyRange),
    Pinned(Vec<u8>),
}

type Branch = Vec<Part>;

/// From the worst to the best.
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
    /// Ascending, and disjoint.
    pub(crate) ranges: Vec<KeyRange>,
    /// If they give the order that was asked for, whether they must be read backwards for it.
    pub(crate) is_backward: Option<bool>,
}

impl Access {
    /// `filters` and `order` name columns without a qualifier.
    pub(crate) fn new(layout: &Layout, filters: &[Expr], order: &[SortExpr]) -> Self {
        let branches = filters
            .iter()
            .fold(anything(layout), |all, filter| both(all, branches(layout, filter)));
        let is_pinned = |part: &Part| matches!(part, Part::Pinned(_));
        let kind = if branches.iter().flatten().all(is_pinned) {
            Kind::Lookup
        } else if branches.iter().all(|branch| branch[0] != Part::Any) {
            Kind::Range
        } else {
            Kind::Scan
        };
        let is_constant = |at: &usize| {
            branches.iter().all(|branch| is_pinned(&branch[*at]) && branch[*at] == branches[0][*at])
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

fn key_range(branch: &[Part]) -> KeyRange {
    let mut prefix = Vec::new();
    for part in branch {
        match part {
            Part::Pinned(value) => prefix.extend(value),
            Part::Between(KeyRange { start, end }) => {
                let end =
                    end.as_ref().map(|end| [&prefix[..], end].concat()).or_else(|| past(&prefix));
                return KeyRange { start: [&prefix[..], start].concat(), end };
            }
            Part::Any => break,
        }
    }
    KeyRange::starting_with(prefix)
}

fn anything(layout: &Layout) -> Vec<Branch> {
    vec![vec![Part::Any; layout.keys.len()]]
}

fn branches(layout: &Layout, filter: &Expr) -> Vec<Branch> {
    let test = |subject: &Expr, op: Operator, value: Option<&ScalarValue>| {
        compared(layout, subject, op, value?)
    };
    let known = match filter {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => {
            Some(both(branches(layout, left), branches(layout, right)))
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            Some([branches(layout, left), branches(layout, right)].concat())
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => test(left, *op, right.as_literal())
            .or_else(|| test(right, op.swap()?, left.as_literal()))
            .map(|branch| vec![branch]),
        Expr::InList(list) if !list.negated => {
            list.list.iter().map(|item| test(&list.expr, Operator::Eq, item.as_literal())).collect()
        }
        Expr::IsNull(subject) => {
            test(subject, Operator::Eq, Some(&ScalarValue::Null)).map(|branch| vec![branch])
        }
        Expr::Not(flag) => test(flag, Operator::Eq, Some(&false.into())).map(|branch| vec![branch]),
        _ => None,
    };
    known
        .or_else(|| Some(vec![test(filter, Operator::Eq, Some(&true.into()))?]))
        .unwrap_or_else(|| anything(layout))
}

fn compared(layout: &Layout, subject: &Expr, op: Operator, value: &ScalarValue) -> Option<Branch> {
    let plain = |data_type: &DataType| {
        if let DataType::Dictionary(_, plain) = data_type {
            *plain.clone()
        } else {
            data_type.clone()
        }
    };
    let own = &layout.key_types[layout.keys.iter().position(|key| key == subject)?];
    if own.is_nested() || !(value.is_null() || plain(&value.data_type()) == plain(own)) {
        return None;
    }
    let value = Encoded::keys(&[cast(&value.to_array().ok()?, own).ok()?]).ok()?.get(0).to_vec();
    let part = match op {
        Operator::Eq | Operator::IsNotDistinctFrom => Part::Pinned(value),
        Operator::Lt => Part::Between(KeyRange { start: Vec::new(), end: Some(value) }),
        Operator::LtEq => Part::Between(KeyRange { start: Vec::new(), end: past(&value) }),
        Operator::Gt => Part::Between(KeyRange { start: past(&value)?, end: None }),
        Operator::GtEq => Part::Between(KeyRange { start: value, end: None }),
        _ => return None,
    };
    Some(
        layout
            .keys
            .iter()
            .map(|key| if key == subject { part.clone() } else { Part::Any })
            .collect(),
    )
}

fn both(left: Vec<Branch>, right: Vec<Branch>) -> Vec<Branch> {
    if left.len().min(right.len()) > 1 && left.len() * right.len() > MOST_BRANCHES {
        return left;
    }
    let part = |pair: (&Part, &Part)| match pair {
        (Part::Pinned(a), Part::Pinned(b)) if a != b => None,
        (Part::Between(a), Part::Between(b)) => {
            let end = a.end.iter().chain(&b.end).min().cloned();
            Some(Part::Between(KeyRange { start: a.start.clone().max(b.start.clone()), end }))
        }
        (own @ Part::Pinned(_), _)
        | (_, own @ Part::Pinned(_))
        | (own, Part::Any)
        | (Part::Any, own) => Some(own.clone()),
    };
    left.iter()
        .flat_map(|a| right.iter().filter_map(move |b| a.iter().zip(b).map(part).collect()))
        .collect()
}
