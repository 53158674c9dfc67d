//! Random queries, each as SQL and as loops over rows. Every relation has the columns `a`, `b` and `c`.

mod groups;
mod joins;
mod ordered;
mod values;

use std::rc::Rc;

use fragmenta_testkit::Random;

use self::values::distinct;
pub(crate) use self::values::{Domain, NAMES, Row, text, value};

/// The time at which the test's clock starts, in seconds.
const START: i64 = 1_893_456_000;

/// Everything that a query's rows depend on.
#[derive(Clone, Default)]
pub(crate) struct Inputs {
    pub tables: [Vec<Row>; 2],
    /// The whole hours since the clock started.
    pub hours: i64,
}

type Loops = dyn Fn(&Inputs) -> Vec<Row>;

#[derive(Clone)]
pub(crate) struct Query {
    pub sql: String,
    pub rows: Rc<Loops>,
    domain: Domain,
}

impl Query {
    /// `store` may define a subquery as a view, and then returns the name of that view.
    pub(crate) fn random(
        random: &mut Random,
        domain: Domain,
        depth: usize,
        store: &mut dyn FnMut(&mut Random, &str) -> Option<String>,
    ) -> Self {
        if depth == 0 {
            let table = random.below(2);
            return Self {
                sql: format!("t{table}"),
                rows: Rc::new(move |inputs| inputs.tables[table].clone()),
                domain,
            };
        }
        let mut input = |random: &mut Random| {
            let depth = if random.one_in(2) { depth - 1 } else { random.below(depth) };
            Self::random(random, domain, depth, store)
        };
        let first = input(random);
        let whole = match random.below(27) {
            0 => first.filter(random),
            1 => first.project(),
            2 => first.distinct(),
            3 => first.unnest(),
            4 => first.recent(random),
            5..7 => first.set_operation(input(random), random),
            7..12 => first.join(input(random), random),
            12..14 => first.membership(input(random), random),
            14..16 => first.scalar_subquery(input(random), random),
            16..20 => first.group(random),
            20 => first.rollup(random),
            21 => first.top(random),
            22 => first.top_of_groups(random),
            23 => first.lateral(input(random), random),
            _ => first.window(random),
        };
        Self {
            sql: store(random, &whole.sql).unwrap_or_else(|| format!("({})", whole.sql)),
            ..whole
        }
    }

    /// Returns the query `sql`, in which `$1` stands for this one.
    fn then(self, sql: &str, step: impl Fn(Vec<Row>) -> Vec<Row> + 'static) -> Self {
        let Self { sql: own, rows, domain } = self;
        Self {
            sql: sql.replace("$1", &own),
            rows: Rc::new(move |inputs| step(rows(inputs))),
            domain,
        }
    }

    /// Returns the query `sql`, in which `$1` stands for this one and `$2` for `other`.
    fn beside(
        self,
        other: Self,
        sql: &str,
        step: impl Fn(Vec<Row>, Vec<Row>) -> Vec<Row> + 'static,
    ) -> Self {
        Self {
            sql: sql.replace("$1", &self.sql).replace("$2", &other.sql),
            domain: self.domain,
            rows: Rc::new(move |inputs| step((self.rows)(inputs), (other.rows)(inputs))),
        }
    }

    fn filter(self, random: &mut Random) -> Self {
        let (sql, passes) = self.domain.condition(random);
        self.then(&format!("SELECT * FROM $1 i WHERE {sql}"), move |rows| {
            rows.into_iter().filter(&passes).collect()
        })
    }

    fn project(self) -> Self {
        let domain = self.domain;
        let sum = domain.typed(&format!("{} + {}", domain.number("i.a"), domain.number("i.b")));
        let sql = format!(
            "SELECT c AS a, {sum} AS b, coalesce(i.b, {}) AS c FROM $1 i",
            domain.typed("1")
        );
        self.then(&sql, |rows| {
            rows.iter()
                .map(|[a, b, c]| [*c, a.zip(*b).map(|(a, b)| a + b), b.or(Some(1))])
                .collect()
        })
    }

    fn distinct(self) -> Self {
        let sql = format!("SELECT DISTINCT a, b, {} AS c FROM $1 i", self.domain.typed("0"));
        self.then(&sql, |rows| distinct(rows.iter().map(|[a, b, _]| [*a, *b, Some(0)]).collect()))
    }

    fn unnest(self) -> Self {
        self.then("SELECT a, unnest([i.b, i.c]) AS b, c FROM $1 i", |rows| {
            rows.into_iter().flat_map(|[a, b, c]| [[a, b, c], [a, c, c]]).collect()
        })
    }

    /// Each row enters at the hour `a`, or leaves at the hour `b`, or both.
    fn recent(self, random: &mut Random) -> Self {
        let (enters, leaves) = random.pick(&[(true, false), (false, true), (true, true)]);
        let hour = |column| {
            format!("to_timestamp_seconds({START} - 1800 + 3600 * {})", self.domain.number(column))
        };
        let conditions = [
            enters.then(|| format!("now() >= {}", hour("a"))),
            leaves.then(|| format!("now() < {}", hour("b"))),
        ];
        let conditions = Vec::from_iter(conditions.into_iter().flatten()).join(" AND ");
        let rows = move |inputs: &Inputs| {
            let mut rows = (self.rows)(inputs);
            rows.retain(|[a, b, _]| {
                (!enters || a.is_some_and(|a| a <= inputs.hours))
                    && (!leaves || b.is_some_and(|b| inputs.hours < b))
            });
            rows
        };
        Self {
            sql: format!("SELECT * FROM {} i WHERE {conditions}", self.sql),
            rows: Rc::new(rows),
            domain: self.domain,
        }
    }

    fn set_operation(self, other: Self, random: &mut Random) -> Self {
        let (operation, is_all) =
            (random.pick(&["UNION", "EXCEPT", "INTERSECT"]), random.one_in(2));
        let sql = format!(
            "SELECT * FROM $1 l {operation} {} SELECT * FROM $2 r",
            if is_all { "ALL" } else { "" }
        );
        self.beside(other, &sql, move |left, mut right| {
            let copies = |rows| if is_all { rows } else { distinct(rows) };
            if operation == "UNION" {
                return copies([left, right].concat());
            }
            let mut left = copies(left);
            left.retain(|row| {
                let partner =
                    right.iter().position(|other| other == row).map(|at| right.remove(at));
                partner.is_none() == (operation == "EXCEPT")
            });
            left
        })
    }
}
