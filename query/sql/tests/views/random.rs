//! Random views under random changes. `HISTORIES` and `FIRST_SEED` in the environment select a longer run.

use fragmenta::Database;
use fragmenta_testkit::Random;

use crate::client::Client;
use crate::model::{Query, Row, Tables, condition, text, value};

const ROUNDS: usize = 4;

struct World {
    random: Random,
    database: Database,
    /// The session that holds the arrangements. Every change comes from another session.
    reader: Client,
    writer: Client,
    tables: Tables,
    /// Each table's tagged rows.
    tagged: Tables,
    is_vacuumed: bool,
    trace: Vec<String>,
}

impl World {
    fn write(&mut self, sql: String) {
        self.trace.push(sql.clone());
        self.writer.run(&sql);
    }

    fn insert(&mut self, table: usize, verb: &str, most: usize) {
        let mut rows: Vec<Row> = (0..1 + self.random.below(most))
            .map(|_| [(); 3].map(|()| value(&mut self.random)))
            .collect();
        rows.extend(self.random.one_in(2).then_some(rows[0]));
        let values: Vec<String> = rows.iter().map(|row| format!("({})", text(row, ", "))).collect();
        self.write(format!("INSERT {verb} t{table} VALUES {}", values.join(", ")));
        self.tables[table].extend(rows);
    }

    fn change(&mut self) {
        let (table, (filter, passes)) = (self.random.below(2), condition(&mut self.random));
        let (at, new) = (self.random.below(3), value(&mut self.random));
        match self.random.below(16) {
            0..4 => self.insert(table, "INTO", 3),
            4..7 => {
                self.write(format!("DELETE FROM t{table} WHERE {filter}"));
                self.tables[table].retain(|row| !passes(row));
            }
            7..12 => {
                self.write(format!(
                    "UPDATE t{table} SET {} = {} WHERE {filter}",
                    ["a", "b", "c"][at],
                    new.map_or("NULL".to_owned(), |new| new.to_string())
                ));
                self.tables[table]
                    .iter_mut()
                    .filter(|row| passes(row))
                    .for_each(|row| row[at] = new);
            }
            12 => self.write(format!("OPTIMIZE t{table}")),
            13 => {
                self.write(format!("RESTORE t{table} TO VERSION AS OF 'start'"));
                self.tables[table] = self.tagged[table].clone();
            }
            14 => {
                self.tables[table].clear();
                self.insert(table, "OVERWRITE", 5);
            }
            _ => {
                self.write(format!("VACUUM t{table} WITH (before_version = 1000)"));
                self.is_vacuumed = true;
            }
        }
    }

    fn define(&mut self) -> Query {
        let mut statements = Vec::new();
        let mut store =
            |random: &mut Random, sql: &str| {
                let name = random.one_in(3).then(|| format!("v{}", statements.len()))?;
                statements.push(format!("CREATE VIEW {name} AS {sql}"));
                statements.extend(random.one_in(2).then(|| {
                    format!("CREATE INDEX ON {name} ({})", random.pick(&["a", "b", "c, a"]))
                }));
                Some(name)
            };
        let depth = 1 + self.random.below(3);
        let query = Query::random(&mut self.random, depth, &mut store);
        statements.into_iter().for_each(|sql| self.write(sql));
        self.write(format!("CREATE VIEW whole AS SELECT * FROM {} q", query.sql));
        self.write("CREATE MATERIALIZED VIEW kept AS SELECT * FROM whole; CREATE INDEX ON whole (a, b); CREATE CLUSTER bare".to_owned());
        query
    }

    fn check(&mut self, query: &Query) {
        let rows = (query.rows)(&self.tables);
        let expected = |passes: &dyn Fn(&Row) -> bool| {
            let mut lines: Vec<String> =
                rows.iter().filter(|row| passes(row)).map(|row| text(row, " ")).collect();
            lines.sort();
            lines
        };
        let (all, (filter, passes)) = (expected(&|_| true), condition(&mut self.random));
        assert_eq!(self.writer.sorted("SET CLUSTER = bare; SELECT * FROM whole"), all, "afresh");
        assert_eq!(
            self.reader.sorted(&format!("SELECT * FROM whole WHERE {filter}")),
            expected(&passes),
            "arranged, where {filter}"
        );
        assert_eq!(self.reader.sorted("SELECT * FROM whole"), all, "arranged");

        let mut refresher = Client(if self.random.one_in(2) {
            self.reader.0.fork()
        } else {
            Client::new(&self.database).0
        });
        let before = self.writer.run("SELECT * FROM kept");
        let report = refresher.text("REFRESH MATERIALIZED VIEW kept");
        assert_eq!(self.writer.sorted("SELECT * FROM kept"), all, "materialized");
        let mut new = all;
        let gone = before
            .iter()
            .filter(|row| {
                new.iter().position(|other| other == *row).map(|at| new.remove(at)).is_none()
            })
            .count();
        assert!(report.ends_with(&format!(" {} {gone}", new.len())), "{report}");
        assert!(
            !report.starts_with("rebuild") || !query.has_rules || self.is_vacuumed,
            "{}",
            self.writer.text("EXPLAIN MATERIALIZED VIEW kept")
        );
        self.is_vacuumed = false;
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{};", self.trace.join(";\n"));
        }
    }
}

fn history(seed: u64) {
    let database = Database::in_memory();
    let (reader, writer, trace) =
        (Client::new(&database), Client::new(&database), vec![format!("-- seed {seed}")]);
    let (tables, tagged) = Default::default();
    let mut world = World {
        random: Random::new(seed),
        database,
        reader,
        writer,
        tables,
        tagged,
        is_vacuumed: false,
        trace,
    };
    for table in 0..2 {
        let (kind, partitions) = (
            world.random.pick(&["BIGINT", "INT"]),
            world.random.pick(&["", "", "PARTITIONED BY (b)"]),
        );
        world.write(format!("CREATE TABLE t{table} (a {kind}, b BIGINT, c BIGINT) {partitions}"));
        world.insert(table, "INTO", 12);
        let method = world.random.pick(&["btree", "bitmap", "arrangement"]);
        world.write(format!(
            "CREATE INDEX ON t{table} USING {method} (a); ALTER TABLE t{table} CREATE TAG start"
        ));
    }
    world.tagged = world.tables.clone();
    let query = world.define();
    for _ in 0..ROUNDS {
        world.check(&query);
        (0..1 + world.random.below(3)).for_each(|_| world.change());
    }
    world.check(&query);
}

#[test]
fn every_maintained_view_has_the_rows_of_the_model() {
    let setting = |name: &str, default: u64| {
        std::env::var(name).map_or(default, |value| value.parse().unwrap())
    };
    (setting("FIRST_SEED", 0)..).take(setting("HISTORIES", 25) as usize).for_each(history);
}
