//! Random queries, each as SQL and as loops over rows. Every relation has the columns `a`, `b` and `c`.

use std::collections::BTreeMap;
use std::rc::Rc;

use fragmenta_testkit::Random;

pub(crate) type Value = Option<i64>;
pub(crate) type Row = [Value; 3];
pub(crate) type Tables = [Vec<Row>; 2];
type Loops = dyn Fn(&Tables) -> Vec<Row>;

const NAMES: [&str; 3] = ["a", "b", "c"];

#[derive(Clone)]
pub(crate) struct Query {
    pub sql: String,
    pub rows: Rc<Loops>,
    pub has_rules: bool,
}

pub(crate) fn text(row: &Row, between: &str) -> String {
    row.map(|value| value.map_or("NULL".to_owned(), |number| number.to_string())).join(between)
}

pub(crate) fn value(random: &mut Random) -> Value {
    (!random.one_in(6)).then(|| random.below(4) as i64)
}

/// A predicate on a row. A row for which it is NULL does not pass.
pub(crate) fn condition(random: &mut Random) -> (String, impl Fn(&Row) -> bool + use<>) {
    let (at, limit, kind) = (random.below(3), random.below(4) as i64, random.below(5));
    let sql = [
        format!("> {limit}"),
        format!("<= {limit}"),
        format!("= {limit}"),
        "IS NULL".to_owned(),
        format!("IN ({limit}, 1)"),
    ];
    let passes = move |row: &Row| {
        row[at].map_or(kind == 3, |own| {
            [own > limit, own <= limit, own == limit, false, own == limit || own == 1][kind]
        })
    };
    (format!("{} {}", NAMES[at], sql[kind]), passes)
}

fn distinct(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort();
    rows.dedup();
    rows
}

fn aggregate(random: &mut Random) -> (String, impl Fn(&[Row]) -> Value + use<>) {
    let (at, kind) = (random.below(3), random.below(8));
    let forms = [
        "count(*)",
        "count(_)",
        "sum(_)",
        "min(_)",
        "max(_)",
        "CAST(floor(avg(_)) AS BIGINT)",
        "CAST(sum(_ * 0.5) * 2 AS BIGINT)",
        "count(DISTINCT _)",
    ];
    let compute = move |rows: &[Row]| {
        let values: Vec<i64> = rows.iter().filter_map(|row| row[at]).collect();
        let (count, sum) = (values.len() as i64, values.iter().copied().reduce(|a, b| a + b));
        let different =
            distinct(values.iter().map(|value| [Some(*value); 3]).collect()).len() as i64;
        let (least, most) = (values.iter().min().copied(), values.iter().max().copied());
        [
            Some(rows.len() as i64),
            Some(count),
            sum,
            least,
            most,
            sum.map(|sum| sum.div_euclid(count)),
            sum,
            Some(different),
        ][kind]
    };
    (forms[kind].replace('_', &format!("i.{}", NAMES[at])), compute)
}

impl Query {
    /// `store` may define a subquery as a view, and then returns the name of that view.
    pub(crate) fn random(
        random: &mut Random,
        depth: usize,
        store: &mut dyn FnMut(&mut Random, &str) -> Option<String>,
    ) -> Self {
        if depth == 0 {
            let table = random.below(2);
            return Self {
                sql: format!("t{table}"),
                rows: Rc::new(move |tables| tables[table].clone()),
                has_rules: true,
            };
        }
        let mut input = |random: &mut Random| {
            let depth = if random.one_in(2) { depth - 1 } else { random.below(depth) };
            Self::random(random, depth, store)
        };
        let first = input(random);
        let whole = match random.below(14) {
            0 => first.filter(random),
            1 => first.then(
                "SELECT c AS a, i.a + i.b AS b, coalesce(i.b, 1) AS c FROM _ i",
                |rows| {
                    rows.iter()
                        .map(|[a, b, c]| [*c, a.zip(*b).map(|(a, b)| a + b), b.or(Some(1))])
                        .collect()
                },
            ),
            2 => first.then("SELECT DISTINCT a, b, 0 AS c FROM _ i", |rows| {
                distinct(rows.iter().map(|[a, b, _]| [*a, *b, Some(0)]).collect())
            }),
            3 => first.beside(
                input(random),
                "SELECT * FROM _1 l UNION ALL SELECT * FROM _2 r",
                |left, right| [left, right].concat(),
            ),
            4..9 => first.join(input(random), random),
            9..13 => first.group(random),
            _ => Self { has_rules: false, ..first.without_a_rule(input(random), random) },
        };
        Self {
            sql: store(random, &whole.sql).unwrap_or_else(|| format!("({})", whole.sql)),
            ..whole
        }
    }

    fn then(self, sql: &str, step: impl Fn(Vec<Row>) -> Vec<Row> + 'static) -> Self {
        let rows = self.rows;
        Self {
            sql: sql.replace(" _ ", &format!(" {} ", self.sql)),
            rows: Rc::new(move |tables| step(rows(tables))),
            has_rules: self.has_rules,
        }
    }

    fn beside(
        self,
        other: Self,
        sql: &str,
        step: impl Fn(Vec<Row>, Vec<Row>) -> Vec<Row> + 'static,
    ) -> Self {
        Self {
            sql: sql.replace("_1", &self.sql).replace("_2", &other.sql),
            has_rules: self.has_rules && other.has_rules,
            rows: Rc::new(move |tables| step((self.rows)(tables), (other.rows)(tables))),
        }
    }

    fn filter(self, random: &mut Random) -> Self {
        let (sql, passes) = condition(random);
        self.then(&format!("SELECT * FROM _ i WHERE {sql}"), move |rows| {
            rows.into_iter().filter(&passes).collect()
        })
    }

    fn join(self, other: Self, random: &mut Random) -> Self {
        let (own, theirs, shape, kind) =
            (random.below(3), random.below(3), random.below(6), random.below(8));
        let equal = format!("l.{} = r.{}", NAMES[own], NAMES[theirs]);
        let on = match shape {
            0 => format!("{equal} AND l.c <= r.b"),
            1 => "l.a < r.a".to_owned(),
            2 => format!("({})", equal.replace('=', "IS NOT DISTINCT FROM")),
            _ => equal,
        };
        let matches = move |l: &Row, r: &Row| {
            let holds = |a: Value, b: Value, test: fn(&i64, &i64) -> bool| {
                a.zip(b).is_some_and(|(a, b)| test(&a, &b))
            };
            match shape {
                0 => holds(l[own], r[theirs], i64::eq) && holds(l[2], r[1], i64::le),
                1 => holds(l[0], r[0], i64::lt),
                2 => l[own] == r[theirs],
                _ => holds(l[own], r[theirs], i64::eq),
            }
        };
        let pairs = "SELECT l.a, r.b, r.c - l.c AS c FROM";
        let sql = match kind {
            0..3 => format!("{pairs} _1 l JOIN _2 r ON {on}"),
            3..5 => format!("{pairs} _1 l LEFT JOIN _2 r ON {on}"),
            5 => format!("{pairs} _2 r RIGHT JOIN _1 l ON {on}"),
            6 => format!("SELECT * FROM _1 l LEFT SEMI JOIN _2 r ON {on}"),
            _ => format!("SELECT * FROM _1 l LEFT ANTI JOIN _2 r ON {on}"),
        };
        self.beside(other, &sql, move |left, right| {
            let each = left.into_iter().flat_map(|l| {
                let found: Vec<Row> = right
                    .iter()
                    .filter(|r| matches(&l, r))
                    .map(|r| [l[0], r[1], r[2].zip(l[2]).map(|(r, l)| r - l)])
                    .collect();
                match (kind, found.is_empty()) {
                    (3..6, true) => vec![[l[0], None, None]],
                    (6, false) | (7, true) => vec![l],
                    (6.., _) => Vec::new(),
                    _ => found,
                }
            });
            each.collect()
        })
    }

    fn group(self, random: &mut Random) -> Self {
        let (key, least) = ((!random.one_in(5)).then(|| random.below(3)), random.pick(&[0, 0, 2]));
        let ((first, b), (second, c)) = (aggregate(random), aggregate(random));
        let (shown, by) = key.map_or(("7".to_owned(), String::new()), |at| {
            (format!("i.{}", NAMES[at]), format!("GROUP BY i.{}", NAMES[at]))
        });
        self.then(&format!("SELECT {shown} AS a, {first} AS b, {second} AS c FROM _ i {by} HAVING count(*) >= {least}"), move |rows| {
            let mut groups: BTreeMap<Value, Vec<Row>> = key.is_none().then_some((Some(7), Vec::new())).into_iter().collect();
            rows.into_iter().for_each(|row| groups.entry(key.map_or(Some(7), |at| row[at])).or_default().push(row));
            groups.into_iter().filter(|(_, rows)| rows.len() >= least).map(|(key, rows)| [key, b(&rows), c(&rows)]).collect()
        })
    }

    fn without_a_rule(self, other: Self, random: &mut Random) -> Self {
        let is_except = random.one_in(2);
        let sql = format!(
            "SELECT * FROM _1 l {} ALL SELECT * FROM _2 r",
            if is_except { "EXCEPT" } else { "INTERSECT" }
        );
        self.beside(other, &sql, move |mut left, mut right| {
            left.retain(|row| {
                right.iter().position(|other| other == row).map(|at| right.remove(at)).is_none()
                    == is_except
            });
            left
        })
    }
}
