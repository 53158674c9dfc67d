//! The command's basic workflow, its output formats and its exit statuses.

use std::io::Write;
use std::process::Stdio;

use crate::sandbox::Sandbox;

#[test]
fn index_append_refresh_and_explain() {
    let sandbox = Sandbox::new();
    let csv = |ids: std::ops::Range<u32>| {
        ids.fold("id,tail\n".to_owned(), |text, id| text + &format!("{id},N{}\n", id % 100))
    };
    sandbox.write("first.csv", csv(0..900));
    sandbox.write("more.csv", csv(900..1000));
    let created =
        sandbox.run(&["import", "db", "flights", "first.csv", "--rows-per-fragment", "300"]);
    assert_eq!(created.unwrap(), "Created flights: 900 rows in 3 fragments, at version 1.");
    sandbox.sql("ALTER TABLE flights CREATE INDEX by_tail USING btree (tail)").unwrap();
    sandbox.run(&["import", "db", "flights", "more.csv"]).unwrap();

    let explain =
        || sandbox.sql("EXPLAIN ANALYZE SELECT * FROM flights WHERE tail = 'N7'").unwrap();
    let says = |plan: String, parts: [&str; 4]| {
        assert!(parts.iter().all(|part| plan.contains(part)), "{plan}")
    };
    says(explain(), ["by_tail", "rows_left_to_scan=100", "rows_read=109", "output_rows=10"]);
    let refreshed = sandbox.sql("ALTER TABLE flights REFRESH INDEX by_tail").unwrap();
    assert_eq!(refreshed, r#"{"fragments_indexed":1,"segments_added":1,"index_name":"by_tail"}"#);
    says(explain(), ["by_tail", "rows_left_to_scan=0", "rows_read=10]", "bytes_read="]);
}

#[test]
fn every_format_keeps_every_column_and_tells_null_from_empty() {
    let sandbox = Sandbox::new();
    let query = "SELECT a.x, b.x, '' AS e, 'a,\"b' AS q, CAST('NaN' AS DOUBLE) AS f, [1, NULL] AS l FROM (SELECT 1 AS x) a, (SELECT NULL AS x) b";
    let print = |format| sandbox.run(&["sql", "db", "-c", query, "--format", format]).unwrap();
    assert_eq!(print("jsonl"), r#"{"x":1,"x_2":null,"e":"","q":"a,\"b","f":"NaN","l":[1,null]}"#);
    assert_eq!(print("csv"), "x,x,e,q,f,l\n1,,\"\",\"a,\"\"b\",NaN,\"[1,null]\"");
    assert!(print("table").contains("| 1 | NULL |   | a,\"b | NaN | [1, NULL] |"));
    assert!(!sandbox.path("db").exists(), "a read created the database");
}

#[test]
fn statements_come_from_a_file_or_from_standard_input() {
    let sandbox = Sandbox::new();
    sandbox.write("setup.sql", "-- a comment; with a semicolon\nCREATE TABLE t (s STRING);\nINSERT INTO t VALUES ('a;b');\n");
    assert_eq!(
        sandbox.run(&["sql", "db", "-f", "setup.sql", "--format", "csv"]).unwrap(),
        "count\n1"
    );

    let mut child = sandbox
        .command(&["sql", "db", "--format", "csv"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(b"SELECT * FROM t").unwrap();
    assert_eq!(child.wait_with_output().unwrap().stdout, b"s\n\"a;b\"\n");
}

#[test]
fn log_lists_commits_and_verify_names_a_damaged_file() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE t AS VALUES (1), (2); DELETE FROM t WHERE column1 = 1").unwrap();
    assert!(sandbox.run(&["log", "db", "t"]).unwrap().ends_with("delete          1 row deleted"));
    assert_eq!(sandbox.run(&["verify", "db"]).unwrap(), "t: ok");
    assert!(sandbox.run(&["verify", "no-db"]).is_err());

    let only =
        |folder: std::path::PathBuf| folder.read_dir().unwrap().next().unwrap().unwrap().path();
    let layer = only(only(sandbox.path("db/tables")).join("data"));
    std::fs::write(&layer, "PAR1").unwrap();
    assert!(
        sandbox
            .run(&["verify", "db", "t"])
            .unwrap_err()
            .contains(layer.file_name().unwrap().to_str().unwrap())
    );
}

#[test]
fn wrong_usage_exits_with_2() {
    for arguments in [
        &["sql"][..],
        &["import", "db", "t", "f.csv", "--rows-per-fragment", "0"],
        &["import", "db", "t", "f.csv", "--decimal", "dot"],
        &["import", "db", "t", "f.csv", "--delimiter", "\""],
        &["import", "db", "t", "f.csv", "--type", "a=text", "--type", "a=float"],
        &["sql", "db", "--format", "xml"],
    ] {
        assert_eq!(Sandbox::new().command(arguments).output().unwrap().status.code(), Some(2));
    }
}

#[test]
fn processes_that_race_to_create_and_append_lose_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("rows.csv", "n\n1\n2\n");
    let import = |_| {
        sandbox
            .command(&["import", "db", "t", "rows.csv"])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    };
    let children: Vec<_> = (0..8).map(import).collect();
    assert!(children.into_iter().all(|mut child| child.wait().unwrap().success()));
    assert_eq!(
        sandbox
            .sql("SELECT count(*) AS rows, max(version) AS v FROM t, `t$history` WHERE version = 8")
            .unwrap(),
        r#"{"rows":16,"v":8}"#
    );
}
