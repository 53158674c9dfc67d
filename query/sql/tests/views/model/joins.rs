//! Joins and subqueries.

use fragmenta_testkit::Random;

use super::Query;
use super::groups::aggregate;
use super::values::{NAMES, Row, holds};

/// A condition on the rows `l` and `r`.
fn pairing(random: &mut Random) -> (String, impl Fn(&Row, &Row) -> bool + use<>) {
    let (own, theirs, shape) = (random.below(3), random.below(3), random.below(8));
    let equal = format!("l.{} = r.{}", NAMES[own], NAMES[theirs]);
    let sql = match shape {
        0 => format!("{equal} AND l.c <= r.b"),
        1 => "l.a < r.a".to_owned(),
        2 => format!("({})", equal.replace('=', "IS NOT DISTINCT FROM")),
        3 => format!("{equal} AND l.b = r.c"),
        _ => equal,
    };
    let matches = move |l: &Row, r: &Row| match shape {
        0 => holds(l[own], r[theirs], i64::eq) && holds(l[2], r[1], i64::le),
        1 => holds(l[0], r[0], i64::lt),
        2 => l[own] == r[theirs],
        3 => holds(l[own], r[theirs], i64::eq) && holds(l[1], r[2], i64::eq),
        _ => holds(l[own], r[theirs], i64::eq),
    };
    (sql, matches)
}

impl Query {
    pub(super) fn join(self, other: Self, random: &mut Random) -> Self {
        let ((on, matches), kind, domain) = (pairing(random), random.below(10), self.domain);
        let difference =
            domain.typed(&format!("{} - {}", domain.number("r.c"), domain.number("l.c")));
        let pairs = format!("SELECT l.a, r.b, {difference} AS c FROM");
        let sql = match kind {
            0..4 => format!("{pairs} $1 l JOIN $2 r ON {on}"),
            4 => format!("{pairs} $1 l LEFT JOIN $2 r ON {on}"),
            5 => format!("{pairs} $2 r RIGHT JOIN $1 l ON {on}"),
            6 | 7 => format!("{pairs} $1 l FULL JOIN $2 r ON {on}"),
            8 => format!("SELECT * FROM $1 l WHERE EXISTS (SELECT 1 FROM $2 r WHERE {on})"),
            _ => format!("SELECT * FROM $1 l LEFT ANTI JOIN $2 r ON {on}"),
        };
        self.beside(other, &sql, move |left, right| {
            let of_left = left.iter().flat_map(|l| {
                let found = right.iter().filter(|r| matches(l, r));
                let found =
                    Vec::from_iter(found.map(|r| [l[0], r[1], r[2].zip(l[2]).map(|(r, l)| r - l)]));
                match (kind, found.is_empty()) {
                    (4..8, true) => vec![[l[0], None, None]],
                    (8, false) | (9, true) => vec![*l],
                    (8.., _) => Vec::new(),
                    _ => found,
                }
            });
            let alone = right
                .iter()
                .filter(|r| matches!(kind, 6 | 7) && !left.iter().any(|l| matches(l, r)));
            of_left.chain(alone.map(|r| [None, r[1], None])).collect()
        })
    }

    /// `IN` and `NOT IN`, as a filter or as a value of three truths.
    pub(super) fn membership(self, other: Self, random: &mut Random) -> Self {
        let (own, theirs, is_correlated, kind) =
            (random.below(3), random.below(3), random.one_in(3), random.below(4));
        let set = format!(
            "(SELECT r.{} FROM $2 r {})",
            NAMES[theirs],
            if is_correlated { "WHERE r.c = l.c" } else { "" }
        );
        let value = format!("l.{}", NAMES[own]);
        let sql = match kind {
            0 => format!("SELECT * FROM $1 l WHERE {value} IN {set}"),
            1 | 2 => format!("SELECT * FROM $1 l WHERE {value} NOT IN {set}"),
            _ => format!(
                "SELECT a, b, {} AS c FROM $1 l",
                self.domain.typed(&format!("CAST({value} IN {set} AS INT)"))
            ),
        };
        self.beside(other, &sql, move |left, right| {
            let answer = |l: Row| {
                let set = right.iter().filter(|r| !is_correlated || holds(r[2], l[2], i64::eq));
                let equalities =
                    Vec::from_iter(set.map(|r| l[own].zip(r[theirs]).map(|(l, r)| l == r)));
                let is_in = [Some(true), None]
                    .into_iter()
                    .find(|truth| equalities.contains(truth))
                    .unwrap_or(Some(false));
                match kind {
                    0..3 => (is_in == Some(kind == 0)).then_some(l),
                    _ => Some([l[0], l[1], is_in.map(i64::from)]),
                }
            };
            left.into_iter().filter_map(answer).collect()
        })
    }

    /// An aggregate of `other`, as a threshold or as a column.
    pub(super) fn scalar_subquery(self, other: Self, random: &mut Random) -> Self {
        let ((call, compute), is_correlated, is_filter) =
            (aggregate(self.domain, random), random.one_in(2), random.one_in(2));
        let value = format!(
            "(SELECT {call} FROM $2 i {})",
            if is_correlated { "WHERE i.a = l.a" } else { "" }
        );
        let sql = match is_filter {
            true => format!("SELECT * FROM $1 l WHERE l.b < {value}"),
            false => format!("SELECT a, b, {value} AS c FROM $1 l"),
        };
        self.beside(other, &sql, move |left, right| {
            let answer = |l: Row| {
                let value = compute(&Vec::from_iter(
                    right.iter().copied().filter(|r| !is_correlated || holds(r[0], l[0], i64::eq)),
                ));
                if is_filter {
                    holds(l[1], value, i64::lt).then_some(l)
                } else {
                    Some([l[0], l[1], value])
                }
            };
            left.into_iter().filter_map(answer).collect()
        })
    }
}
