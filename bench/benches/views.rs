//! A view that joins and groups: its refresh after 0.1% of its input changed, its rebuild, and lookups in an arrangement.

use std::time::{Duration, Instant};

use fragmenta::arrow::array::RecordBatch;
use fragmenta::arrow::util::display::array_value_to_string;
use fragmenta::{Database, Result};
use fragmenta_bench::Fixture;
use fragmenta_sql::Session;
use tokio::runtime::Runtime;

const ROUNDS: u64 = 15;
const LOOKUPS: u64 = 500;
const CUSTOMERS: u64 = 100_000;
const CHANGED: u64 = Fixture::ROWS / 1000;

/// `bench/peers/views.py` has the same tables and the same query.
const QUERY: &str = "SELECT region, count(*) AS n, sum(cents) AS total, avg(quantity) AS mean
    FROM orders JOIN customers ON customer = customers.id GROUP BY region";

fn orders(first: u64, count: u64) -> String {
    format!(
        "SELECT value AS id, value * 2654435761 % 4294967291 % {CUSTOMERS} AS customer, value % 7 + 1 AS quantity, value * 40503 % 99991 AS cents
         FROM range({first}, {})",
        first + count
    )
}

struct Client<'a>(&'a Runtime, Session);

impl Client<'_> {
    fn run(&mut self, sql: &str) -> Result<(Duration, Vec<RecordBatch>)> {
        let start = Instant::now();
        self.0.block_on(self.1.sql(sql)).map(|rows| (start.elapsed(), rows))
    }

    fn refresh(&mut self, options: &str, mode: &str) -> Result<Duration> {
        let (time, report) = self.run(&format!("REFRESH MATERIALIZED VIEW totals {options}"))?;
        assert_eq!(array_value_to_string(report[0].column(0), 0)?, mode);
        Ok(time)
    }
}

fn report(label: &str, rounds: u64, round: impl FnMut(u64) -> Result<Duration>) -> Result<()> {
    let mut times = (0..rounds).map(round).collect::<Result<Vec<Duration>>>()?;
    times.sort();
    println!("{label}: {:.2?}", times[times.len() / 2]);
    Ok(())
}

fn main() -> Result<()> {
    let (runtime, folder) = (
        Runtime::new().expect("threads can be started"),
        tempfile::tempdir().expect("there is a place for temporary files"),
    );
    let open = || Database::open(&folder).map(|database| Client(&runtime, Session::new(database)));
    let mut client = open()?;
    client.run(&format!(
        "CREATE TABLE orders AS {}; CREATE TABLE customers AS SELECT value AS id, 'region ' || (value % 100) AS region FROM range({CUSTOMERS});
         CREATE INDEX ON customers (id); CREATE MATERIALIZED VIEW totals AS {QUERY}",
        orders(0, Fixture::ROWS)
    ))?;
    report("rebuild", ROUNDS, |_| client.refresh("WITH (full = true)", "rebuild"))?;

    let mut next = (Fixture::ROWS..).step_by(CHANGED as usize);
    let mut append =
        |_| format!("INSERT INTO orders {}", orders(next.next().unwrap_or_default(), CHANGED));
    let changes: [(&str, &mut dyn FnMut(u64) -> String); 3] = [
        ("appended", &mut append),
        ("updated in a run", &mut |round| {
            format!("UPDATE orders SET cents = cents + 1 WHERE id / {CHANGED} = {round}")
        }),
        ("updated all over", &mut |round| {
            format!("UPDATE orders SET cents = cents + 1 WHERE id % 1000 = {round}")
        }),
    ];
    for (label, change) in changes {
        report(&format!("refresh, {label}"), ROUNDS, |round| {
            client.run(&change(round)).and_then(|_| client.refresh("", "incremental"))
        })?;
        report(&format!("refresh, {label}, with nothing cached"), ROUNDS, |round| {
            client.run(&change(round)).and_then(|_| open()?.refresh("", "incremental"))
        })?;
    }

    client.run("CREATE VIEW spending AS SELECT customer, region, sum(cents) AS total FROM orders JOIN customers ON customer = customers.id GROUP BY customer, region")?;
    let lookup = |round: u64| {
        format!("SELECT total FROM spending WHERE customer = {}", round * 197 % CUSTOMERS)
    };
    report("lookup in the plain view", ROUNDS, |round| Ok(client.run(&lookup(round))?.0))?;
    client.run("CREATE INDEX ON spending (customer)")?;
    report("first lookup, which builds the arrangement", 3, |round| {
        Ok(open()?.run(&lookup(round))?.0)
    })?;
    report("lookup in the arrangement", LOOKUPS, |round| Ok(client.run(&lookup(round))?.0))?;
    report("range of 100 keys", LOOKUPS, |round| {
        Ok(client
            .run(&format!(
                "SELECT total FROM spending WHERE customer BETWEEN {round} AND {round} + 99"
            ))?
            .0)
    })?;
    report("lookup after an append", ROUNDS, |round| {
        client.run(&append(round)).and_then(|_| Ok(client.run(&lookup(round))?.0))
    })
}
