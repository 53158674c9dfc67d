//! Windows and the first rows in an order. No result depends on how ties are broken.

use std::cmp::Ordering;

use fragmenta_testkit::Random;

use super::Query;
use super::groups::groups;
use super::values::{NAMES, Row, distinct, holds};

/// An `ORDER BY` on `columns`, in random directions.
fn order(
    columns: &[usize],
    random: &mut Random,
) -> (String, impl Fn(&Row, &Row) -> Ordering + use<>) {
    let keys = Vec::from_iter(columns.iter().map(|at| (*at, random.one_in(2), random.one_in(2))));
    let written = keys.iter().map(|(at, descends, nulls_first)| {
        format!(
            "i.{} {} NULLS {}",
            NAMES[*at],
            if *descends { "DESC" } else { "ASC" },
            if *nulls_first { "FIRST" } else { "LAST" }
        )
    });
    let sql = format!("ORDER BY {}", Vec::from_iter(written).join(", "));
    let place = move |row: &Row| {
        Vec::from_iter(keys.iter().map(|(at, descends, nulls_first)| match row[*at] {
            None if *nulls_first => i64::MIN,
            None => i64::MAX,
            Some(value) if *descends => -value,
            Some(value) => value,
        }))
    };
    (sql, move |one: &Row, other: &Row| place(one).cmp(&place(other)))
}

/// The rank of the row at `position` in a sorted `partition`, by the ranking function `name`.
fn rank(
    name: &str,
    partition: &[Row],
    position: usize,
    compare: impl Fn(&Row, &Row) -> Ordering,
) -> i64 {
    let before = partition.iter().filter(|other| compare(other, &partition[position]).is_lt());
    1 + match name {
        "row_number" => position,
        "rank" => before.count(),
        _ => distinct(before.map(|row| [row[1], row[2]]).collect()).len(),
    } as i64
}

impl Query {
    pub(super) fn top(self, random: &mut Random) -> Self {
        let ((by, compare), skip, limit) = (
            order(&[1, 2, 0], random),
            random.pick(&[0, 0, 2]),
            random.pick(&[Some(1), Some(4), None]),
        );
        let written = limit.map_or(String::new(), |limit| format!("LIMIT {limit}"));
        self.then(&format!("SELECT * FROM $1 i {by} {written} OFFSET {skip}"), move |mut rows| {
            rows.sort_by(&compare);
            rows.into_iter().skip(skip).take(limit.unwrap_or(usize::MAX)).collect()
        })
    }

    pub(super) fn top_of_groups(self, random: &mut Random) -> Self {
        let ((by, compare), name) =
            (order(&[1, 2], random), random.pick(&["row_number", "rank", "dense_rank"]));
        let most = 1 + random.below(3) as i64;
        let sql = format!(
            "SELECT a, b, c FROM (SELECT *, {name}() OVER (PARTITION BY i.a {by}) AS place FROM $1 i) WHERE place <= {most}"
        );
        self.then(&sql, move |rows| {
            let first = |mut rows: Vec<Row>| {
                rows.sort_by(&compare);
                Vec::from_iter(
                    (0..rows.len())
                        .filter(|at| rank(name, &rows, *at, &compare) <= most)
                        .map(|at| rows[at]),
                )
            };
            groups(&rows, &[0]).into_values().flat_map(first).collect()
        })
    }

    pub(super) fn lateral(self, other: Self, random: &mut Random) -> Self {
        let ((by, compare), limit, is_outer) =
            (order(&[1, 2], random), 1 + random.below(2), random.one_in(2));
        let first =
            format!("LATERAL (SELECT i.b, i.c FROM $2 i WHERE i.a = l.b {by} LIMIT {limit}) r");
        let join =
            if is_outer { format!("LEFT JOIN {first} ON true") } else { format!(", {first}") };
        self.beside(
            other,
            &format!("SELECT l.a, r.b, r.c FROM $1 l {join}"),
            move |left, mut right| {
                right.sort_by(&compare);
                let partners = |l: Row| {
                    let found = right.iter().filter(|r| holds(r[0], l[1], i64::eq)).take(limit);
                    let mut found = Vec::from_iter(found.map(|r| [l[0], r[1], r[2]]));
                    found.extend((is_outer && found.is_empty()).then_some([l[0], None, None]));
                    found
                };
                left.into_iter().flat_map(partners).collect()
            },
        )
    }

    pub(super) fn window(self, random: &mut Random) -> Self {
        let (is_partitioned, domain) = (!random.one_in(4), self.domain);
        let name = random.pick(&["row_number", "rank", "lag", "sum", "max"]);
        let (by, compare) = order(&[1, 2, 0], random);
        let over = format!("OVER ({} {by})", if is_partitioned { "PARTITION BY i.a" } else { "" });
        let call = match name {
            "lag" | "max" => format!("{name}(i.c) {over}"),
            "sum" => domain.typed(&format!("sum({}) {over}", domain.number("i.c"))),
            _ => domain.typed(&format!("CAST({name}() {over} AS BIGINT)")),
        };
        self.then(&format!("SELECT i.a, i.b, {call} AS c FROM $1 i"), move |rows| {
            let computed = |mut rows: Vec<Row>| {
                rows.sort_by(&compare);
                let value = |at: usize| {
                    let so_far = rows
                        .iter()
                        .filter(|other| compare(other, &rows[at]).is_le())
                        .filter_map(|row| row[2]);
                    match name {
                        "lag" => at.checked_sub(1).and_then(|before| rows[before][2]),
                        "sum" => so_far.reduce(|a, b| a + b),
                        "max" => so_far.max(),
                        _ => Some(rank(name, &rows, at, &compare)),
                    }
                };
                Vec::from_iter((0..rows.len()).map(|at| [rows[at][0], rows[at][1], value(at)]))
            };
            groups(&rows, if is_partitioned { &[0] } else { &[] })
                .into_values()
                .flat_map(computed)
                .collect()
        })
    }
}
