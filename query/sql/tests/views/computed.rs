//! Computed columns as queries, changes and views read them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use fragmenta::arrow::array::RecordBatch;
use fragmenta::arrow::compute::kernels::length::length;
use fragmenta::arrow::datatypes::DataType;
use fragmenta::{Database, Error, Function, SearchMode, Warning, col};
use fragmenta_testkit::Random;

use crate::client::Client;

/// A table whose column `y` is computed from `x` and `z` from `y`, and a view that spells both out.
struct Chain {
    client: Client,
    random: Random,
    factor: usize,
    next_id: usize,
}

impl Chain {
    fn spelled_out(&self) -> String {
        let y = format!("x * {}", self.factor);
        format!("(SELECT id, x, {y} AS y, 'n' || ({y} % 3) AS z FROM t)")
    }

    fn change(&mut self) {
        let (number, id) = (self.random.below(8), self.random.below(self.next_id + 1));
        let statement = match self.random.below(12) {
            0..3 => {
                self.next_id += 2;
                format!("INSERT INTO t VALUES ({0} - 1, {number}), ({0}, NULL)", self.next_id)
            }
            3 | 4 => format!("UPDATE t SET x = {number} WHERE id = {id} OR y = {number}"),
            5 => {
                let doomed = format!("SELECT id FROM {} WHERE y = {number}", self.spelled_out());
                let expected = self.client.run(&doomed).len().to_string();
                return assert_eq!(
                    self.client.text(&format!("DELETE FROM t WHERE y = {number}")),
                    expected
                );
            }
            6 => format!("REFRESH COLUMN z ON t WHERE id >= {id}"),
            7 => "REFRESH COLUMN y ON t".to_owned(),
            8 | 9 => format!("ALTER TABLE t REFRESH INDEX {}", self.random.pick(&["by_y", "by_z"])),
            10 => "OPTIMIZE t".to_owned(),
            _ => {
                self.factor = 1 + self.random.below(3);
                format!("ALTER TABLE t ALTER COLUMN y SET EXPRESSION x * {}", self.factor)
            }
        };
        self.client.run(&statement);
    }

    fn check(&mut self) {
        let (number, spelled_out) = (self.random.below(8), self.spelled_out());
        for (query, others) in [
            ("SELECT * FROM _ ORDER BY id".to_owned(), &["t"][..]),
            (format!("SELECT count(*) FROM _ WHERE y <= {number}"), &["t"]),
            (format!("SELECT id FROM _ WHERE z = 'n{}' ORDER BY id", number % 3), &["t", "v"]),
            ("SELECT y FROM _ ORDER BY y DESC NULLS LAST LIMIT 2".to_owned(), &["t"]),
        ] {
            let expected = self.client.run(&query.replace('_', &spelled_out));
            for other in others {
                assert_eq!(
                    self.client.run(&query.replace('_', other)),
                    expected,
                    "{query} of {other}"
                );
            }
        }
        assert!(!self.client.text("REFRESH MATERIALIZED VIEW m").starts_with("rebuild"));
        let expected =
            self.client.sorted(&format!("SELECT z, count(*) FROM {spelled_out} GROUP BY z"));
        assert_eq!(self.client.sorted("SELECT * FROM m"), expected);
    }
}

#[test]
fn an_expression_column_reads_as_its_expression_whatever_was_refreshed() {
    for seed in 0..2 {
        let client = Client::after(
            "CREATE TABLE t (id BIGINT, x BIGINT); INSERT INTO t VALUES (0, 1);
            ALTER TABLE t ADD COLUMN y AS x * 2; ALTER TABLE t ADD COLUMN z AS 'n' || (y % 3);
            CREATE INDEX by_y ON t (y); CREATE INDEX by_z ON t USING bitmap (z);
            CREATE VIEW v AS SELECT id, z FROM t; CREATE INDEX ON v (z);
            CREATE MATERIALIZED VIEW m AS SELECT z, count(*) AS n FROM t GROUP BY z",
        );
        let mut chain = Chain { client, random: Random::new(seed), factor: 2, next_id: 0 };
        for _ in 0..20 {
            chain.change();
            chain.check();
        }
        assert!(chain.client.0.database().table("t").unwrap().verify().unwrap().is_empty());
    }
}

#[test]
fn a_change_conflicts_with_a_write_to_the_input_of_a_column_that_it_read() {
    let mut client = Client::after(
        "CREATE TABLE t AS SELECT 0 AS due; ALTER TABLE t ADD COLUMN paid AS due = 0",
    );
    let table = client.0.database().table("t").unwrap();
    for change in ["UPDATE t SET due = 0", "ALTER TABLE t ALTER COLUMN paid SET EXPRESSION due < 0"]
    {
        let delete = table.snapshot().unwrap().prepare_delete_where(&col("paid").eq(true)).unwrap();
        client.run(change);
        assert!(
            matches!(table.commit("delete", [delete]), Err(Error::Conflict { .. })),
            "{change}"
        );
    }
}

#[test]
fn a_program_without_sql_reads_an_expression_column_only_where_it_is_stored() {
    let database = Database::in_memory();
    Client::new(&database).run(
        "CREATE TABLE t AS SELECT 1 AS x; ALTER TABLE t ADD COLUMN y AS x + 1; REFRESH COLUMN y ON t; INSERT INTO t VALUES (5)",
    );
    let scan = database.table("t").unwrap().scan().unwrap();
    assert_eq!(scan.clone().filter(col("x").eq(1)).collect().unwrap().num_rows(), 1);
    assert!(scan.collect().unwrap_err().to_string().contains("with_sql"));
    let fast = scan.search_mode(SearchMode::Fast);
    assert_eq!(fast.collect().unwrap().column(1).null_count(), 1);
    assert_eq!(fast.warnings().unwrap(), stale("y", 1));
}

fn stale(column: &str, cells: u64) -> [Warning; 1] {
    [Warning::StaleCells { column: column.to_owned(), cells }]
}

/// Creates a table whose column `size` a function computes from `lower(body)`. Also returns a counter of the rows
/// passed to the function afterwards.
fn with_a_function() -> (Client, impl Fn() -> usize) {
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let size = Function::new("size", 1, DataType::Int32, move |rows: &RecordBatch| {
        counted.fetch_add(rows.num_rows(), Ordering::Relaxed);
        Ok(length(rows.column_by_name("plain").ok_or("no column 'plain'")?)?)
    });
    let mut client = Client::new(&Database::in_memory().with_function(size));
    client.run(
        "CREATE TABLE t (id INT, body STRING); INSERT INTO t VALUES (1, 'a'), (2, 'bb'), (3, NULL);
        ALTER TABLE t ADD COLUMN plain AS lower(body); ALTER TABLE t ADD COLUMN size AS size(plain);
        ALTER TABLE t ADD COLUMN twice AS size * 2; REFRESH COLUMN twice ON t",
    );
    calls.store(0, Ordering::Relaxed);
    (client, move || calls.swap(0, Ordering::Relaxed))
}

#[test]
fn a_read_warns_of_the_stale_cells_that_it_meets() {
    let (mut client, calls) = with_a_function();
    client.run("CREATE VIEW v AS SELECT id, size FROM t; CREATE INDEX ON v (id); UPDATE t SET body = 'long' WHERE id > 1");
    assert_eq!(client.run("SELECT size FROM t ORDER BY id"), ["1", "2", "NULL"]);
    assert_eq!(client.warnings("SELECT size FROM t"), stale("size", 2));
    assert_eq!(client.warnings("SELECT size FROM v WHERE id = 2"), stale("size", 1));
    assert_eq!(client.warnings("SELECT id FROM t WHERE twice > 100 AND id < 3"), stale("twice", 1));
    for current in
        ["SELECT id, plain FROM t", "SELECT * FROM t WHERE id = 1", "SELECT size FROM t LIMIT 1"]
    {
        assert_eq!(client.warnings(current), [], "{current}");
    }
    assert_eq!(
        client.warnings("CREATE MATERIALIZED VIEW m AS SELECT sum(size) AS n FROM v"),
        stale("size", 2)
    );
    assert_eq!(client.warnings("REFRESH MATERIALIZED VIEW m"), stale("size", 2));
    assert_eq!(calls(), 0);
    client.run("REFRESH COLUMN size ON t");
    assert_eq!(client.warnings("REFRESH MATERIALIZED VIEW m"), []);
    assert_eq!(client.text("SELECT n FROM m"), "9");
}

#[test]
fn a_change_that_would_act_on_a_stale_cell_is_refused() {
    let (mut client, _) = with_a_function();
    client.run("UPDATE t SET body = 'long' WHERE id = 2; CREATE TABLE u (n INT)");
    for change in [
        "DELETE FROM t WHERE size < 3",
        "DELETE FROM t WHERE twice > 6",
        "UPDATE t SET id = size",
        "MERGE INTO t USING (SELECT 2 AS n) s ON t.size = s.n WHEN MATCHED THEN DELETE",
        "INSERT INTO u SELECT size FROM t",
        "CREATE TABLE copy AS SELECT * FROM t",
    ] {
        client.refuses(change, "1 stale cell");
    }
    let table = client.0.database().table("t").unwrap();
    assert!(table.delete(col("size").lt(3)).unwrap_err().to_string().contains("1 stale cell"));
    assert_eq!(client.text("DELETE FROM t WHERE size < 3 AND id = 1"), "1");
    assert_eq!(client.text("REFRESH COLUMN size ON t WHERE size = 2"), "1 1");
    assert_eq!(client.text("DELETE FROM t WHERE twice > 6"), "1");
}

#[test]
fn a_function_is_paid_only_for_inputs_that_changed() {
    let (mut client, calls) = with_a_function();
    client.run(
        "UPDATE t SET body = body;
        MERGE INTO t USING (VALUES (1, 'a'), (3, NULL)) s (id, body) ON t.id = s.id WHEN MATCHED THEN UPDATE SET *",
    );
    assert_eq!(client.text("REFRESH COLUMN plain ON t"), "0 0");
    client.run("UPDATE t SET body = upper(body); UPDATE t SET body = 'new' WHERE id = 3");
    client.run("ALTER TABLE t RENAME COLUMN plain TO lowered; REFRESH COLUMN twice ON t");
    assert_eq!((calls(), client.text("SELECT sum(twice) FROM t")), (1, "12".to_owned()));
}

#[test]
fn a_row_that_only_changes_its_partition_stays_current() {
    let mut client = Client::after(
        "CREATE TABLE t (id INT, x INT, part INT) PARTITIONED BY (part); INSERT INTO t VALUES (1, 1, 1), (2, 2, 1), (3, 3, 2), (4, 4, 2);
        ALTER TABLE t ADD COLUMN y AS x * 10; REFRESH COLUMN y ON t WHERE id < 4;
        UPDATE t SET part = 9 - id, x = CASE id WHEN 2 THEN 7 ELSE x END",
    );
    let stored = "SET 'global-index.search-mode' = 'fast'; SELECT y FROM t ORDER BY id";
    assert_eq!(client.run("SELECT y FROM t ORDER BY id"), ["10", "70", "30", "40"]);
    assert_eq!(client.text("REFRESH COLUMN y ON t"), "2 2");
    assert_eq!(client.run(stored), ["10", "70", "30", "40"]);
}

#[test]
fn a_read_computes_each_column_of_a_chain_once() {
    let mut client = Client::after("CREATE TABLE t AS SELECT 0 AS f0, 1 AS f1");
    for n in 2..=50 {
        client.run(&format!("ALTER TABLE t ADD COLUMN f{n} AS f{} + f{}", n - 1, n - 2));
    }
    client.run("REFRESH COLUMN f5 ON t; INSERT INTO t VALUES (0, 2)");
    assert_eq!(client.run("SELECT f50 FROM t"), ["12586269025", "25172538050"]);
}

#[test]
fn an_expression_that_fails_on_a_row_fails_only_the_reads_of_that_cell() {
    for failing in [
        "ALTER TABLE t ADD COLUMN r AS 6 / n; CREATE INDEX held ON t USING arrangement (n)",
        "CREATE INDEX held ON t USING arrangement ((6 / n))",
    ] {
        let mut client = Client::after(&format!("CREATE TABLE t AS SELECT 2 AS n; {failing}"));
        assert_eq!(client.text("INSERT INTO t VALUES (0); SELECT sum(n) FROM t"), "2");
        client.says("DELETE FROM t WHERE n = 0; EXPLAIN SELECT n FROM t", "held");
    }
}

#[test]
fn a_declared_type_is_kept_whole_or_refused() {
    let mut client = Client::after(
        "CREATE TABLE t AS SELECT [1] AS list, '123e4567-e89b-12d3-a456-426614174000' AS text",
    );
    client.refuses("ALTER TABLE t ADD COLUMN day DATE AS list", "Date32");
    assert_eq!(
        client.text("ALTER TABLE t ADD COLUMN id UUID AS text; SELECT id = text::UUID FROM t"),
        "true"
    );
}
