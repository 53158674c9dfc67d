//! What a view's definition means after its tables, tags and neighbours have changed.

use crate::client::Client;

/// The text that `SHOW VIEWS` has for the only view.
fn shown(client: &mut Client) -> String {
    client.text("SHOW VIEWS").split_once(' ').unwrap().1.to_owned()
}

#[test]
fn the_text_of_a_view_gives_its_rows_after_columns_are_renamed_and_added() {
    for query in [
        "SELECT * FROM o",
        "SELECT sum(qty), 'qty''s é' AS label FROM db.o x\nWHERE x.price > (SELECT min(o.price) FROM o)",
        "WITH o AS (SELECT qty + 1 AS qty FROM o) SELECT qty FROM o",
        "SELECT _rowid AS id, qty FROM o JOIN (SELECT 2 AS qty, 0 AS extra) s USING (qty) WHERE extra = 0",
    ] {
        let mut client = Client::after(
            "CREATE TABLE o (qty INT, price INT); INSERT INTO o VALUES (1, 10), (2, 20)",
        );
        client.run(&format!("CREATE VIEW v AS {query}"));
        let rows = client.sorted("SELECT * FROM v");
        assert_eq!(shown(&mut client), query);
        for change in
            ["ADD COLUMN extra INT", "RENAME COLUMN qty TO former", "RENAME COLUMN price TO qty"]
        {
            client.run(&format!("ALTER TABLE o {change}"));
            let text = shown(&mut client);
            assert_eq!(client.sorted(&text), rows, "{text}");
        }
    }
    let mut client = Client::after(
        "CREATE TABLE o (qty INT); CREATE VIEW v AS SELECT count(*) FROM o; ALTER TABLE o ADD COLUMN more INT",
    );
    assert_eq!(shown(&mut client), "SELECT count(*) FROM o");
}

#[test]
fn a_view_holds_only_the_columns_that_it_names() {
    for (query, held) in [
        ("SELECT a FROM x UNION ALL SELECT b FROM y", "b"),
        ("SELECT a FROM x t UNION SELECT c FROM y t ORDER BY a", "c"),
        ("SELECT a FROM (SELECT b AS a FROM y) y", "b"),
        ("SELECT b AS excluded_search FROM y", "b"),
        ("SELECT a FROM x EXCEPT (SELECT 1 FROM y)", "a"),
        ("SELECT 1 AS n FROM y WHERE EXISTS (SELECT 1 FROM x WHERE x.a = y.c)", "c"),
        ("SELECT x.c FROM x JOIN y USING (b)", "b"),
        ("SELECT x.b FROM x FULL JOIN y USING (b)", "b"),
        ("SELECT y.* FROM x JOIN y USING (b)", "abc"),
        ("SELECT n FROM y, UNNEST([y.c]) AS u (n)", "c"),
        ("SELECT p FROM y z (p, q, r)", "abc"),
        ("SELECT * EXCEPT (a) FROM y", "abc"),
    ] {
        let mut client = Client::after(
            "CREATE TABLE x (a INT, b INT, c INT); CREATE TABLE y (a INT, b INT, c INT)",
        );
        client.run(&format!("CREATE VIEW v AS {query}"));
        // The columns that the view uses come first, because dropping the last column is refused for another reason.
        let mut columns = ["a", "b", "c"];
        columns.sort_by_key(|column| !held.contains(column));
        for column in columns {
            let drop = format!("ALTER TABLE y DROP COLUMN {column}");
            if held.contains(column) {
                client.refuses(&drop, "is needed by view 'v'");
            } else {
                client.run(&format!("{drop} -- {query}"));
            }
        }
        client.run("SELECT * FROM v");
    }
}

#[test]
fn maintained_views_follow_a_tag_and_a_time_that_is_yet_to_come() {
    let mut client = Client::after(
        "CREATE TABLE t AS SELECT 1 AS n; ALTER TABLE t CREATE TAG Prod;
        CREATE VIEW v AS SELECT n FROM t VERSION AS OF 'PROD'; CREATE INDEX ON v (n);
        CREATE MATERIALIZED VIEW m AS SELECT sum(n) AS n FROM v;
        CREATE MATERIALIZED VIEW later AS SELECT sum(n) AS n FROM t TIMESTAMP AS OF '2200-01-01'",
    );
    let all = "REFRESH MATERIALIZED VIEW m; REFRESH MATERIALIZED VIEW later; SELECT (SELECT sum(n) FROM v), m.n, later.n FROM m, later";
    assert_eq!(client.text(&format!("INSERT INTO t VALUES (2); {all}")), "1 1 3");
    let is_stale = |client: &Client| {
        client.0.database().snapshot("m").unwrap().view_status().unwrap().unwrap().is_stale()
    };
    assert!(!is_stale(&client));
    client.run("ALTER TABLE t DROP TAG prod; ALTER TABLE t CREATE TAG prod");
    assert!(is_stale(&client));
    assert_eq!(client.text(all), "3 3 3");
    client.refuses("ALTER TABLE t DROP TAG prod; REFRESH MATERIALIZED VIEW m", "prod");
}

#[test]
fn a_replaced_materialized_view_keeps_each_index_whose_key_it_still_has() {
    let mut client = Client::after(
        "CREATE TABLE t AS SELECT 1::INT AS a, 'fox' AS b, 2 AS c; CREATE MATERIALIZED VIEW m AS SELECT * FROM t;
        CREATE INDEX by_a ON m (a) WITH (zone_size = 64); CREATE INDEX by_next ON m (abs(a)); CREATE INDEX by_b ON m USING fts (b);
        CREATE INDEX by_c ON m (c); CREATE INDEX held ON m USING arrangement (b); CREATE INDEX lost ON m USING arrangement (c);
        CREATE OR REPLACE MATERIALIZED VIEW m AS SELECT b, a * 5000000000 AS a FROM t",
    );
    let indexes = client.0.database().table("m").unwrap().indexes().unwrap();
    let kept =
        Vec::from_iter(indexes.iter().map(|index| (index.name.as_str(), index.indexed_rows)));
    assert_eq!(kept, [("by_a", 1), ("by_b", 1), ("by_next", 1)]);
    assert_eq!(indexes[0].options["zone_size"], "64");
    client.says("EXPLAIN SELECT * FROM m WHERE b = 'fox'", "Index Lookup: held");
    client.refuses("DROP INDEX lost", "lost");
    client.run("DROP INDEX held");
    client.says("EXPLAIN SELECT b FROM m WHERE abs(a) = 5000000000", "by_next");
    assert_eq!(client.text("SELECT b FROM m WHERE abs(a) = 5000000000"), "fox");
}

#[test]
fn a_restore_takes_no_column_from_a_view() {
    let mut client = Client::after(
        "CREATE TABLE t AS SELECT 1 AS id; ALTER TABLE t ADD COLUMN c INT; ALTER TABLE t ADD COLUMN d INT; CREATE VIEW v AS SELECT c FROM t",
    );
    client.refuses("RESTORE TABLE t TO VERSION AS OF 1", "column 'c' is needed by view 'v'");
    assert_eq!(client.text("RESTORE TABLE t TO VERSION AS OF 2; SELECT * FROM v"), "NULL");
}

#[test]
fn a_state_serves_however_often_the_process_has_planned_its_view() {
    let mut client = Client::after(
        "CREATE TABLE t (k INT, d DECIMAL(15, 2)); CREATE TABLE u AS SELECT 1 AS k;
        CREATE MATERIALIZED VIEW m AS SELECT k, sum(d * (1 - d)) AS x, sum(d * (1 - d) * (1 + d)) AS y FROM t
            WHERE EXISTS (SELECT * FROM u WHERE u.k = t.k) GROUP BY k",
    );
    for _ in 0..3 {
        client.says("INSERT INTO t VALUES (1, 2); REFRESH MATERIALIZED VIEW m", "incremental");
    }
}
