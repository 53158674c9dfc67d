//! Joins conditions, so that an index is asked once for all that it can tell.

use crate::{Condition, KeySet, Labels, Leaf, Query};

impl Condition {
    /// `parts` joined by `AND`, or else by `OR`.
    ///
    /// An operand gets one set of keys, in the place of its first. Tests that are cheap and cannot
    /// fail come first, and the others keep their order.
    pub fn join(parts: Vec<Self>, is_all: bool) -> Self {
        let flat = parts.into_iter().flat_map(|part| match part {
            Self::All(inner) if is_all => inner,
            Self::Any(inner) if !is_all => inner,
            other => vec![other],
        });
        // Each with the leaves that will be merged into it.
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
        Query::Keys(own) => {
            let sets = sets.chain([std::mem::take(own)]).collect();
            *own = if is_all { KeySet::intersection(sets) } else { KeySet::union(sets) };
        }
        Query::Labels(Labels(own), _) => own.extend(sets),
        _ => {}
    }
}
