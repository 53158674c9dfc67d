//! `status`, `maintain`, and the flags of `import` that go with them.

use std::process::{Command, Stdio};

use crate::sandbox::Sandbox;

#[test]
fn status_says_what_to_run_and_maintain_runs_it() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "id,day\n1,mon\n2,tue\n3,wed\n");
    sandbox.run(&["import", "db", "My\"Days", "a.csv", "--partition-by", "day"]).unwrap();
    sandbox
        .sql("CALL sys.create_global_index('\"My\"\"Days\"', 'id', 'btree', 'day=mon;day=tue')")
        .unwrap();
    sandbox.run(&["status", "db", "--check"]).unwrap();
    assert_eq!(sandbox.run(&["maintain", "db"]).unwrap(), "Nothing is due.");
    sandbox.run(&["import", "db", "my\"days", "a.csv"]).unwrap();

    let next = r#"ALTER TABLE "My""Days" REFRESH INDEX id_btree"#;
    let expected = [
        "My\"Days: 6 rows in 6 fragments, partitioned by day, at version 3",
        "  index id_btree: btree (id)",
        "    [█░█░··] 2 rows covered, 2 stale, 2 outside its partitions",
        &format!("    next: {next}"),
    ];
    let status = sandbox.run(&["status", "db"]).unwrap();
    assert_eq!(status.split_once("\n\n").unwrap().0, expected.join("\n"));
    assert_eq!(
        sandbox.run(&["maintain", "db", "--dry-run"]).unwrap(),
        "My\"Days: would refresh index id_btree (not covered: 2 rows)"
    );
    assert!(sandbox.run(&["status", "db", "--check"]).unwrap_err().contains("id_btree"));

    for arguments in [
        &["sql", "db", "-c", next][..],
        &["maintain", "db"],
        &["import", "db", "my\"days", "a.csv", "--refresh"],
    ] {
        sandbox.run(&["import", "db", "my\"days", "a.csv"]).unwrap();
        sandbox.run(arguments).unwrap();
        sandbox.run(&["status", "db", "--check"]).unwrap();
    }
    assert!(
        sandbox
            .run(&["import", "db", "my\"days", "a.csv", "--partition-by", "id"])
            .unwrap_err()
            .contains("partitioned by day")
    );
    assert!(sandbox.run(&["status", "elsewhere"]).unwrap_err().contains("elsewhere"));
}

#[test]
fn a_fast_read_warns_on_standard_error() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE t AS SELECT 1 AS n; CREATE INDEX i ON t (n); INSERT INTO t VALUES (2), (3)").unwrap();
    let query = "SET scalar-index.search-mode = fast; SELECT count(*) AS c FROM t WHERE n > 0";
    let output = sandbox.command(&["sql", "db", "-c", query, "--format", "csv"]).output().unwrap();
    assert_eq!(output.stdout, b"c\n1\n");
    assert_eq!(
        output.stderr,
        b"warning: search mode 'fast' skipped 2 rows not covered by index 'i'\n"
    );
}

#[test]
fn a_writers_wait_ends_because_a_watch_covered_its_rows_and_a_signal_ends_the_watch() {
    let sandbox = Sandbox::new();
    let properties =
        "'visibility-callback.enabled' = 'true', 'visibility-callback.timeout' = '1 min'";
    sandbox.sql(&format!("CREATE TABLE t AS SELECT 0 AS n; CREATE INDEX i ON t (n); ALTER TABLE t SET ({properties})")).unwrap();
    for signal in ["-INT", "-TERM"] {
        let watch =
            sandbox.command(&["maintain", "db", "--watch"]).stdout(Stdio::piped()).spawn().unwrap();
        let read = sandbox.sql("INSERT INTO t VALUES (1); INSERT INTO t VALUES (2); UPDATE t SET n = 0 WHERE n = 1; SHOW INDEXES FROM t");
        assert!(
            Command::new("kill")
                .args([signal, &watch.id().to_string()])
                .status()
                .unwrap()
                .success()
        );
        assert!(read.unwrap().contains(r#""num_unindexed_rows":0"#));
        let output = watch.wait_with_output().unwrap();
        assert!(output.status.success());
        assert!(String::from_utf8(output.stdout).unwrap().contains("t: refresh index i"));
    }
}

#[test]
fn ten_thousand_partitions_are_written_with_few_open_files() {
    let sandbox = Sandbox::new();
    let script = "ulimit -n 128 && exec \"$0\" sql db --format csv -c \"$1\"";
    let sql = "CREATE TABLE t PARTITIONED BY (p) AS SELECT value AS n, value % 10000 AS p FROM range(20000);
        SELECT count(DISTINCT partition) AS p, count(*) AS f FROM `t$file_key_ranges`";
    let mut shell = Command::new("sh");
    let output = shell
        .current_dir(sandbox.path(""))
        .args(["-c", script, env!("CARGO_BIN_EXE_fragmenta"), sql])
        .output()
        .unwrap();
    assert_eq!(output.stdout, b"p,f\n10000,10000\n", "{}", String::from_utf8_lossy(&output.stderr));
}
