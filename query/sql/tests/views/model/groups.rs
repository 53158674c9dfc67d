//! Aggregates and grouping sets.

use std::collections::BTreeMap;

use fragmenta_testkit::Random;

use super::Query;
use super::values::{Domain, NAMES, Row, Value, distinct};

/// An aggregate of the rows `i`.
pub(super) fn aggregate(
    domain: Domain,
    random: &mut Random,
) -> (String, impl Fn(&[Row]) -> Value + use<>) {
    let (at, kind) = (random.below(3), random.below(11));
    let column = format!("i.{}", NAMES[at]);
    let number = domain.number(&column);
    let sum = |option: &str| match domain {
        Domain::Text => domain.typed(&format!("sum({option} {number})")),
        _ => format!("CAST(sum({option} {column}) AS {})", domain.sql_type()),
    };
    let sql = match kind {
        0 => domain.typed("count(*)"),
        1 => domain.typed(&format!("count({column})")),
        2 | 3 => sum(""),
        4 => format!("min({column})"),
        5 => format!("max({column})"),
        6 => domain.typed(&format!("CAST(floor(avg({number})) AS BIGINT)")),
        7 => domain.typed(&format!("count(DISTINCT {column})")),
        8 => sum("DISTINCT"),
        9 => domain.typed(&format!("count(*) FILTER (WHERE {number} > 1)")),
        _ => domain.typed(&format!("bit_or({number})")),
    };
    let compute = move |rows: &[Row]| {
        let values = Vec::from_iter(rows.iter().filter_map(|row| row[at]));
        let sum = |values: &[i64]| values.iter().copied().reduce(|a, b| a + b);
        match kind {
            0 => Some(rows.len() as i64),
            1 => Some(values.len() as i64),
            2 | 3 => sum(&values),
            4 => values.into_iter().min(),
            5 => values.into_iter().max(),
            6 => sum(&values).map(|sum| sum.div_euclid(values.len() as i64)),
            7 => Some(distinct(values).len() as i64),
            8 => sum(&distinct(values)),
            9 => Some(values.iter().filter(|value| **value > 1).count() as i64),
            _ => values.into_iter().reduce(|a, b| a | b),
        }
    };
    (sql, compute)
}

/// Groups `rows` by the columns `keys`. The other columns are NULL in a group's key.
pub(super) fn groups(rows: &[Row], keys: &[usize]) -> BTreeMap<Row, Vec<Row>> {
    let mut groups = BTreeMap::from_iter(keys.is_empty().then_some(([None; 3], Vec::new())));
    for row in rows {
        groups
            .entry([0, 1, 2].map(|at| row[at].filter(|_| keys.contains(&at))))
            .or_default()
            .push(*row);
    }
    groups
}

impl Query {
    pub(super) fn group(self, random: &mut Random) -> Self {
        let (key, least) = ((!random.one_in(5)).then(|| random.below(3)), random.pick(&[0, 0, 2]));
        let ((first, b), (second, c)) =
            (aggregate(self.domain, random), aggregate(self.domain, random));
        let (shown, by) = match key {
            Some(at) => (format!("i.{}", NAMES[at]), format!("GROUP BY i.{}", NAMES[at])),
            None => (self.domain.typed("7"), String::new()),
        };
        let sql = format!(
            "SELECT {shown} AS a, {first} AS b, {second} AS c FROM $1 i {by} HAVING count(*) >= {least}"
        );
        self.then(&sql, move |rows| {
            let large =
                groups(&rows, key.as_slice()).into_iter().filter(|(_, rows)| rows.len() >= least);
            large
                .map(|(values, rows)| [key.map_or(Some(7), |at| values[at]), b(&rows), c(&rows)])
                .collect()
        })
    }

    pub(super) fn rollup(self, random: &mut Random) -> Self {
        const FORMS: [(&str, &[&[usize]]); 3] = [
            ("ROLLUP (i.a, i.b)", &[&[0, 1], &[0], &[]]),
            ("CUBE (i.a, i.b)", &[&[0, 1], &[0], &[1], &[]]),
            ("GROUPING SETS ((i.a), (i.b), (i.a))", &[&[0], &[1], &[0]]),
        ];
        let (written, sets) = random.pick(&FORMS);
        let (call, compute) = aggregate(self.domain, random);
        self.then(
            &format!("SELECT i.a, i.b, {call} AS c FROM $1 i GROUP BY {written}"),
            move |rows| {
                sets.iter()
                    .flat_map(|keys| groups(&rows, keys))
                    .map(|([a, b, _], rows)| [a, b, compute(&rows)])
                    .collect()
            },
        )
    }
}
