//! Combines conditions, and merges the tests of one operand so that its index is searched only
//! once.

use crate::{Condition, KeySet, Labels, Leaf, Query};

impl Condition {
    /// Combines `parts` with `AND` if `is_all`, and otherwise with `OR`.
    ///
    /// All key tests of one operand are merged into the first of them. Tests that are cheap and
    /// cannot fail move to the front, and the other parts keep their order.
    pub fn join(parts: Vec<Self>, is_all: bool) -> Self {
        let flat = parts.into_iter().flat_map(|part| match part {
            Self::All(inner) if is_all => inner,
            Self::Any(inner) if !is_all => inner,
            other => vec![other],
        });
        // Each group is a condition and the queries that will be merged into it.
        let mut groups: Vec<(Self, Vec<Query>)> = Vec::new();
        for part in flat {
            let group = groups.iter_mut().find(|(first, _)| match (first, &part) {
                (Self::Leaf(first), Self::Leaf(leaf)) => {
                    can_merge(&first.query, &leaf.query, is_all) && first.operand == leaf.operand
                }
                _ => false,
            });
            match (group, part) {
                (Some((_, queries)), Self::Leaf(leaf)) => queries.push(leaf.query),
                (_, part) => groups.push((part, Vec::new())),
            }
        }
        let merged = |(mut first, queries): (Self, Vec<Query>)| {
            if let (Self::Leaf(Leaf { query, .. }), false) = (&mut first, queries.is_empty()) {
                merge(query, queries, is_all);
            }
            first
        };
        let mut parts: Vec<Self> = groups.into_iter().map(merged).collect();
        parts.sort_by_key(|part| !matches!(part, Self::Leaf(_)) || part.is_costly());
        match parts.len() {
            1 => parts.remove(0),
            _ if is_all => Self::All(parts),
            _ => Self::Any(parts),
        }
    }
}

fn can_merge(a: &Query, b: &Query, is_all: bool) -> bool {
    match (a, b) {
        (Query::Keys(_), Query::Keys(_)) => true,
        (Query::Labels(_, a), Query::Labels(_, b)) => *a == is_all && *b == is_all,
        _ => false,
    }
}

fn merge(first: &mut Query, others: Vec<Query>, is_all: bool) {
    let sets = others.into_iter().flat_map(|query| match query {
        Query::Keys(set) => vec![set],
        Query::Labels(Labels(sets), _) => sets,
        _ => Vec::new(),
    });
    match first {
        Query::Keys(merged) => {
            let sets = sets.chain([std::mem::take(merged)]).collect();
            *merged = if is_all { KeySet::intersection(sets) } else { KeySet::union(sets) };
        }
        Query::Labels(Labels(merged), _) => merged.extend(sets),
        _ => {}
    }
}
