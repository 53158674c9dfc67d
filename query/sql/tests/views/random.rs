//! Random views under random changes. `HISTORIES`, `FIRST_SEED` and `ROUNDS` in the environment select another run.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use fragmenta::{Database, DatabaseOptions};
use fragmenta_testkit::{Fault, Random, TestEnvironment, TestStore, Verb};

use crate::client::Client;
use crate::model::{Domain, Inputs, NAMES, Query, Row, text, value};

const REFRESH: &str = "REFRESH MATERIALIZED VIEW kept";

struct World {
    random: Random,
    store: TestStore,
    clock: Arc<TestEnvironment>,
    domain: Domain,
    /// The session that holds the arrangements. Every change comes from another session.
    reader: Client,
    writer: Client,
    inputs: Inputs,
    /// Each table's tagged rows.
    tagged: [Vec<Row>; 2],
    /// The tables and views that have an arrangement.
    arranged: Vec<String>,
    /// Whether the history of a table was vacuumed since the last check, and ever.
    is_vacuumed: bool,
    was_vacuumed: bool,
    trace: Vec<String>,
}

fn open(store: &TestStore, clock: &Arc<TestEnvironment>) -> Client {
    Client::new(&Database::with_store(
        Arc::new(store.clone()),
        DatabaseOptions::new().environment(clock.clone()),
    ))
}

impl World {
    fn new(seed: u64) -> Self {
        let (mut random, store, clock) =
            (Random::new(seed), TestStore::new(), Arc::new(TestEnvironment::new(seed)));
        let domain = random.pick(&[Domain::Integer, Domain::Decimal, Domain::Float, Domain::Text]);
        let writer = open(&store, &clock);
        let reader = Client::new(writer.0.database());
        let (inputs, tagged, arranged, is_vacuumed, was_vacuumed) = Default::default();
        let trace = vec![format!("-- seed {seed}")];
        Self {
            random,
            store,
            clock,
            domain,
            reader,
            writer,
            inputs,
            tagged,
            arranged,
            is_vacuumed,
            was_vacuumed,
            trace,
        }
    }

    fn write(&mut self, sql: String) {
        self.trace.push(sql.clone());
        self.writer.run(&sql);
    }

    fn create_table(&mut self, table: usize) {
        let kind = self.domain.sql_type();
        let first =
            if self.domain == Domain::Integer { self.random.pick(&[kind, "INT"]) } else { kind };
        let is_partitioned =
            matches!(self.domain, Domain::Integer | Domain::Text) && self.random.one_in(3);
        let partitions = if is_partitioned { "PARTITIONED BY (b)" } else { "" };
        self.write(format!("CREATE TABLE t{table} (a {first}, b {kind}, c {kind}) {partitions}"));
        self.insert(table, "INTO", 12);
        let method = self.random.pick(&["btree", "bitmap", "arrangement"]);
        self.arranged.extend((method == "arrangement").then(|| format!("t{table}")));
        self.write(format!(
            "CREATE INDEX ON t{table} USING {method} (a); ALTER TABLE t{table} CREATE TAG start"
        ));
        self.tagged[table] = self.inputs.tables[table].clone();
    }

    fn insert(&mut self, table: usize, verb: &str, most: usize) {
        let random = &mut self.random;
        let mut rows: Vec<Row> =
            (0..1 + random.below(most)).map(|_| [(); 3].map(|()| value(random))).collect();
        rows.extend(random.one_in(2).then_some(rows[0]));
        let values = rows.iter().map(|row| {
            format!("({})", row.map(|value| self.domain.stored(value, random)).join(", "))
        });
        let values = Vec::from_iter(values).join(", ");
        self.write(format!("INSERT {verb} t{table} VALUES {values}"));
        self.inputs.tables[table].extend(rows);
    }

    fn change(&mut self) {
        let (table, (filter, passes)) =
            (self.random.below(2), self.domain.condition(&mut self.random));
        let (at, new) = (self.random.below(3), value(&mut self.random));
        match self.random.below(22) {
            0..5 => self.insert(table, "INTO", 3),
            5..8 => {
                self.write(format!("DELETE FROM t{table} WHERE {filter}"));
                self.inputs.tables[table].retain(|row| !passes(row));
            }
            8..13 => {
                let written = self.domain.stored(new, &mut self.random);
                self.write(format!("UPDATE t{table} SET {} = {written} WHERE {filter}", NAMES[at]));
                self.inputs.tables[table]
                    .iter_mut()
                    .filter(|row| passes(row))
                    .for_each(|row| row[at] = new);
            }
            13 => self.write(format!("OPTIMIZE t{table}")),
            14 => {
                self.write(format!("RESTORE t{table} TO VERSION AS OF 'start'"));
                self.inputs.tables[table] = self.tagged[table].clone();
            }
            15 => {
                self.inputs.tables[table].clear();
                self.insert(table, "OVERWRITE", 5);
            }
            16 => {
                self.write(format!("VACUUM t{table} WITH (before_version = 1000)"));
                (self.is_vacuumed, self.was_vacuumed) = (true, true);
            }
            17 => self.write("OPTIMIZE kept; VACUUM kept WITH (before_version = 1000)".to_owned()),
            18 | 19 => self.kill_a_refresh(),
            _ => {
                self.trace.push("-- an hour passes".to_owned());
                self.clock.advance(Duration::from_secs(3600));
                self.inputs.hours += 1;
            }
        }
    }

    /// Refreshes the view in a process that dies at one of its first writes.
    fn kill_a_refresh(&mut self) {
        let (process, writes, fatal) =
            (self.store.client(), AtomicUsize::new(0), self.random.below(4));
        self.trace.push(format!("-- a refresh dies at its write {fatal}"));
        process.script(move |request| {
            let is_write = request.verb == Verb::Upload || request.is_commit();
            (is_write && writes.fetch_add(1, Ordering::Relaxed) == fatal).then_some(Fault::Die)
        });
        let _ = open(&process, &self.clock).attempt(REFRESH);
    }

    fn define(&mut self) -> Query {
        let mut statements = Vec::new();
        let mut store = |random: &mut Random, sql: &str| {
            let name = random.one_in(3).then(|| format!("v{}", statements.len()))?;
            statements.push(format!("CREATE VIEW {name} AS {sql}"));
            if random.one_in(2) {
                statements
                    .push(format!("CREATE INDEX ON {name} ({})", random.pick(&["a", "b", "c, a"])));
                self.arranged.push(name.clone());
            }
            Some(name)
        };
        let depth = 1 + self.random.below(3);
        let query = Query::random(&mut self.random, self.domain, depth, &mut store);
        statements.into_iter().for_each(|sql| self.write(sql));
        self.write(format!("CREATE VIEW whole AS SELECT * FROM {} q", query.sql));
        self.write("CREATE MATERIALIZED VIEW kept AS SELECT * FROM whole; CREATE INDEX ON whole (a, b); CREATE CLUSTER bare".to_owned());
        self.arranged.push("whole".to_owned());
        query
    }

    fn check(&mut self, query: &Query) {
        self.trace.push(REFRESH.to_owned());
        let rows = (query.rows)(&self.inputs);
        let expected = |passes: &dyn Fn(&Row) -> bool| {
            let mut lines = Vec::from_iter(rows.iter().filter(|row| passes(row)).map(text));
            lines.sort();
            lines
        };
        let (all, (filter, passes)) =
            (expected(&|_| true), self.domain.condition(&mut self.random));
        let select =
            format!("SELECT {} FROM", NAMES.map(|name| self.domain.number(name)).join(", "));
        // A plain query reads the real time, and not the test's.
        if !self.trace.iter().any(|sql| sql.contains("now()")) {
            assert_eq!(
                self.writer.sorted(&format!("SET CLUSTER = bare; {select} whole")),
                all,
                "afresh"
            );
        }
        assert_eq!(
            self.reader.sorted(&format!("{select} whole WHERE {filter}")),
            expected(&passes),
            "arranged, where {filter}"
        );
        assert_eq!(self.reader.sorted(&format!("{select} whole")), all, "arranged");
        self.check_arrangements_are_incremental();

        let mut refresher = if self.random.one_in(2) {
            Client(self.reader.0.fork())
        } else {
            open(&self.store.client(), &self.clock)
        };
        let mut before = self.writer.run("SELECT * FROM kept");
        let report = refresher.text(REFRESH);
        assert_eq!(self.writer.sorted(&format!("{select} kept")), all, "materialized");
        let mut new = self.writer.run("SELECT * FROM kept");
        before.retain(|row| {
            new.iter().position(|other| other == row).map(|at| new.remove(at)).is_none()
        });
        assert!(report.ends_with(&format!(" {} {}", new.len(), before.len())), "{report}");
        assert!(
            !report.starts_with("rebuild") || self.is_vacuumed,
            "{}",
            self.writer.text("EXPLAIN MATERIALIZED VIEW kept")
        );
        self.is_vacuumed = false;
    }

    fn check_arrangements_are_incremental(&mut self) {
        for name in &self.arranged {
            let plan =
                self.reader.text(&format!("SELECT * FROM {name}; EXPLAIN SELECT * FROM {name}"));
            let reason = plan.split_once("last built because").map(|(_, reason)| reason);
            let is_excused = |reason: &str| {
                reason.contains("not in memory")
                    || (self.was_vacuumed && reason.contains("vacuumed"))
            };
            assert!(
                plan.contains("Index Scan")
                    && !plan.contains("recomputed")
                    && reason.is_none_or(is_excused),
                "{plan}"
            );
        }
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{};", self.trace.join(";\n"));
        }
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn history(seed: u64) {
    let mut world = World::new(seed);
    (0..2).for_each(|table| world.create_table(table));
    let query = world.define();
    for _ in 0..setting("ROUNDS", 4) {
        world.check(&query);
        (0..1 + world.random.below(4)).for_each(|_| world.change());
    }
    world.check(&query);
}

#[test]
fn every_maintained_view_has_the_rows_of_the_model() {
    let seeds = (setting("FIRST_SEED", 0)..).take(setting("HISTORIES", 25) as usize);
    let failed =
        Vec::from_iter(seeds.filter(|seed| std::panic::catch_unwind(|| history(*seed)).is_err()));
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}
