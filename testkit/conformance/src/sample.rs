//! The model: random keys, and random filters whose outcome for each key is known.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, ListArray, RecordBatch, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{cast, take};
use arrow::datatypes::{DataType, Field, Schema};
use fastrand::Rng;
use fragmenta_filter::{
    Condition, Geometry, Operand, Predicate, Query, Value, col, is_text, point,
};

use crate::domain;

/// The number of distinct coordinates on each axis of a point.
const GRID: u32 = 12;

/// One row's key, or `None` for NULL. A scalar is one rank in its domain, a list is any number of ranks, and a point
/// is two coordinates. A list's element may be NULL.
pub(crate) type Key = Option<Vec<Option<u32>>>;

/// A filter's outcome for each row. `None` is SQL's NULL.
type Outcomes = Vec<Option<bool>>;

/// A type of key. Scalars and lists carry the domain of their values.
pub(crate) enum KeyType {
    Scalar(ArrayRef),
    List(ArrayRef, DataType),
    Point,
}

impl KeyType {
    pub(crate) fn all() -> Vec<Self> {
        let domains = domain::all();
        let layouts = [DataType::List, DataType::LargeList, DataType::ListView, |item| {
            DataType::FixedSizeList(item, 2)
        }];
        let lists = domains.iter().zip(layouts.iter().cycle()).map(|(domain, layout)| {
            Self::List(
                domain.clone(),
                layout(Arc::new(Field::new_list_field(domain.data_type().clone(), true))),
            )
        });
        domains.iter().cloned().map(Self::Scalar).chain(lists).chain([Self::Point]).collect()
    }

    pub(crate) fn random_keys(&self, rows: usize, rng: &mut Rng) -> Vec<Key> {
        let null_share = [0.0, 0.1, 0.5][rng.usize(..3)];
        let key = |_| {
            let ranks = match self {
                Self::Scalar(domain) => vec![Some(rng.u32(..domain.len() as u32))],
                Self::List(domain, layout) => {
                    let length = if matches!(layout, DataType::FixedSizeList(..)) {
                        2
                    } else {
                        rng.usize(..4)
                    };
                    (0..length)
                        .map(|_| (rng.f64() >= null_share).then(|| rng.u32(..domain.len() as u32)))
                        .collect()
                }
                Self::Point => vec![Some(rng.u32(..GRID)), Some(rng.u32(..GRID))],
            };
            (rng.f64() >= null_share).then_some(ranks)
        };
        (0..rows).map(key).collect()
    }

    /// Returns `keys` as a method receives them.
    pub(crate) fn batch(&self, keys: &[Key]) -> RecordBatch {
        let columns = self.columns(keys);
        let field = self.operand().resolve(&columns.schema()).expect("the key has its columns");
        let values = self.operand().evaluate(&columns).expect("the key has its columns");
        RecordBatch::try_new(Arc::new(Schema::new(vec![field])), vec![values])
            .expect("the values fit their field")
    }

    fn operand(&self) -> Operand {
        if matches!(self, Self::Point) { point("x", "y") } else { col("k") }
    }

    /// Returns the table columns that hold `keys`.
    fn columns(&self, keys: &[Key]) -> RecordBatch {
        let ranks = |position: usize| keys.iter().map(move |key| key.as_ref()?[position]);
        let values = |domain: &ArrayRef, ranks: UInt32Array| {
            take(domain, &ranks, None).expect("each rank is in the domain")
        };
        let columns = match self {
            Self::Scalar(domain) => vec![("k", values(domain, ranks(0).collect()), true)],
            Self::List(domain, layout) => {
                // A NULL list has elements too, which a method must ignore.
                let lists = || keys.iter().map(|key| key.as_deref().unwrap_or(&[Some(0), Some(1)]));
                let lists = ListArray::new(
                    Arc::new(Field::new_list_field(domain.data_type().clone(), true)),
                    OffsetBuffer::from_lengths(lists().map(<[_]>::len)),
                    values(domain, lists().flatten().collect()),
                    Some(keys.iter().map(Option::is_some).collect()),
                );
                vec![("k", cast(&lists, layout).expect("the lists fit the layout"), true)]
            }
            Self::Point => {
                let axis = |position| {
                    Arc::new(
                        ranks(position).map(|rank| rank.map(coordinate)).collect::<Float64Array>(),
                    ) as ArrayRef
                };
                vec![("x", axis(0), true), ("y", axis(1), true)]
            }
        };
        RecordBatch::try_from_iter_with_nullable(columns).expect("the columns have one length")
    }

    /// Draws a filter. Returns its text, its query and the keys that pass, or `None` if it is not a single query.
    pub(crate) fn random_query(
        &self,
        keys: &[Key],
        depth: u32,
        rng: &mut Rng,
    ) -> Option<(String, Query, Vec<bool>)> {
        let (predicate, outcomes) = self.random_filter(keys, depth, rng);
        match predicate.bind(&self.columns(&[]).schema()).expect("the filter fits the key's type") {
            Condition::Leaf(leaf) if leaf.operand == self.operand() => {
                let passing = outcomes.into_iter().map(|outcome| outcome == Some(true)).collect();
                Some((predicate.to_string(), leaf.query, passing))
            }
            _ => None,
        }
    }

    fn random_filter(&self, keys: &[Key], depth: u32, rng: &mut Rng) -> (Predicate, Outcomes) {
        let Some(depth) = depth.checked_sub(1) else { return self.random_leaf(keys, rng) };
        let (left, outcomes) = self.random_filter(keys, depth, rng);
        if rng.u32(..3) == 0 {
            return (
                !left,
                outcomes.into_iter().map(|outcome| outcome.map(|holds| !holds)).collect(),
            );
        }
        let (right, right_outcomes) = self.random_leaf(keys, rng);
        // One true side decides an OR, and one false side decides an AND.
        let is_or = rng.bool();
        let join = |(left, right): (Option<bool>, Option<bool>)| {
            if [left, right].contains(&Some(is_or)) { Some(is_or) } else { left.and(right) }
        };
        let predicate =
            if is_or { Predicate::any([left, right]) } else { Predicate::all([left, right]) };
        (predicate, outcomes.into_iter().zip(right_outcomes).map(join).collect())
    }

    fn random_leaf(&self, keys: &[Key], rng: &mut Rng) -> (Predicate, Outcomes) {
        let each = |test: &dyn Fn(&[Option<u32>]) -> bool| {
            keys.iter().map(|key| key.as_deref().map(test)).collect::<Outcomes>()
        };
        let (Self::Scalar(domain) | Self::List(domain, _)) = self else {
            let low = [rng.u32(..GRID), rng.u32(..GRID)];
            let high = low.map(|low| low + rng.u32(..GRID));
            let [x1, y1, x2, y2] = [low[0], low[1], high[0], high[1]].map(coordinate);
            let inside = each(&|key| {
                (0..2).all(|axis| (Some(low[axis])..=Some(high[axis])).contains(&key[axis]))
            });
            return (self.operand().intersects(Geometry::envelope(x1, y1, x2, y2)), inside);
        };
        let ranks: Vec<u32> =
            (0..rng.usize(1..4)).map(|_| rng.u32(..domain.len() as u32)).collect();
        let value = |rank: &u32| {
            Value::at(domain, *rank as usize).expect("a domain's values are constants")
        };
        let values = || ranks.iter().map(value);
        let has_any = || each(&|key| ranks.iter().any(|rank| key.contains(&Some(*rank))));
        let compare = |test: fn(Ordering) -> bool| each(&|key| test(key[0].cmp(&Some(ranks[0]))));
        let column = col("k");
        match (self, rng.u32(..12)) {
            (_, 0) => (column.is_null(), keys.iter().map(|key| Some(key.is_none())).collect()),
            (Self::List(..), 1..6) => (column.has_any(values()), has_any()),
            (Self::List(..), _) => (
                column.has_all(values()),
                each(&|key| ranks.iter().all(|rank| key.contains(&Some(*rank)))),
            ),
            (_, 1) => (column.lt(value(&ranks[0])), compare(Ordering::is_lt)),
            (_, 2) => (column.le(value(&ranks[0])), compare(Ordering::is_le)),
            (_, 3) => (column.gt(value(&ranks[0])), compare(Ordering::is_gt)),
            (_, 4) => (column.ge(value(&ranks[0])), compare(Ordering::is_ge)),
            (_, 5) => (column.ne(value(&ranks[0])), compare(Ordering::is_ne)),
            (_, 6) => (column.is_in(values()), has_any()),
            (_, kind @ 7..11) if is_text(domain.data_type()) => {
                let texts = domain::texts();
                let each_text = |test: &dyn Fn(&str) -> bool| {
                    each(&|key| key[0].is_some_and(|rank| test(&texts[rank as usize])))
                };
                let needle =
                    ["", "aaa", "abc", "a ab", "aaB", "éab", "東", "aaaaaaaa"][rng.usize(..8)];
                match kind {
                    7 => (column.starts_with(needle), each_text(&|text| text.starts_with(needle))),
                    8 => (column.contains(needle), each_text(&|text| text.contains(needle))),
                    9 => (
                        column.like(&format!("%{needle}")),
                        each_text(&|text| text.ends_with(needle)),
                    ),
                    _ => (
                        column.ilike(&format!("%{needle}%")),
                        each_text(&|text| text.to_lowercase().contains(&needle.to_lowercase())),
                    ),
                }
            }
            _ => (column.eq(value(&ranks[0])), compare(Ordering::is_eq)),
        }
    }
}

/// Tenths are not exact in binary, so a method that rounds coordinates must round them outward.
fn coordinate(rank: u32) -> f64 {
    f64::from(rank) / 10.0 - 0.5
}
