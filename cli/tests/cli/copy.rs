//! `COPY … TO`.

use crate::sandbox::Sandbox;

#[test]
fn a_failed_copy_changes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("out/old.csv", "old");
    for target in
        ["'out/old.csv'", "'out/new.parquet'", "'out/new' STORED AS CSV PARTITIONED BY (k)"]
    {
        let query = "SELECT value % 2 AS k, 1 / (value - 30000) AS n FROM range(40000)";
        assert!(sandbox.sql(&format!("COPY ({query}) TO {target}")).unwrap_err().contains("zero"));
        assert_eq!(
            (sandbox.list("out"), sandbox.read("out/old.csv")),
            (vec!["old.csv".into()], "old".into())
        );
    }
}

#[test]
fn each_option_is_obeyed_or_refused() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE t AS VALUES ('=a', NULL), ('NA', 1)").unwrap();
    let options =
        "'format.has_header' false, DELIMITER '|', null_value 'NA', escape_formulas 'false'";
    let copied = sandbox.sql(&format!("COPY t TO 'new/t.txt' STORED AS CSV OPTIONS ({options})"));
    assert_eq!(
        (copied.unwrap(), sandbox.read("new/t.txt")),
        (r#"{"count":2}"#.into(), "=a|NA\n\"NA\"|1\n".into())
    );
    for (target, start) in [
        ("'f.json' OPTIONS (compression 'gzip')", &b"\x1f\x8b"[..]),
        ("'f.csv.zst'", b"\x28\xb5"),
        ("'f.arrow'", b"ARROW1"),
        ("'f.parquet' OPTIONS (compression 'zstd(3)', max_row_group_size 1)", b"PAR1"),
    ] {
        sandbox.sql(&format!("COPY t TO {target}")).unwrap();
        assert!(
            std::fs::read(sandbox.path(target.split('\'').nth(1).unwrap()))
                .unwrap()
                .starts_with(start)
        );
    }
    for (statement, message) in [
        (
            "COPY t TO 'x.csv' OPTIONS (date_format '%d')",
            "'date_format' is not an option of COPY to CSV",
        ),
        (
            "COPY t TO 'x.parquet' OPTIONS (delimiter ';')",
            "'delimiter' is not an option of COPY to Parquet",
        ),
        ("COPY t TO 'x.parquet' OPTIONS (compression 'zstd(')", "not 'zstd('"),
        ("COPY t TO 'x.csv' OPTIONS (delimiter ';;')", "one ASCII character"),
        ("COPY t TO 'x.csv' OPTIONS (has_header 'maybe')", "true or false"),
        ("COPY t TO 'x.csv' OPTIONS (has_header true, 'format.has_header' false)", "given twice"),
        ("COPY t TO 'x.csv' STORED AS AVRO", "COPY writes PARQUET"),
        ("COPY t TO 'x' STORED AS CSV PARTITIONED BY (column3)", "'column3' does not exist"),
        (
            "COPY t TO 'x' STORED AS CSV PARTITIONED BY (column1, column2)",
            "every column is a partition column",
        ),
        ("COPY t TO 'new/' STORED AS CSV", "the folder is not empty"),
        ("COPY (SELECT * FROM t a, t b) TO 'x.parquet'", "two columns are named 'column1'"),
        ("EXPLAIN ANALYZE COPY t TO 'x.csv'", "cannot be explained"),
    ] {
        let error = sandbox.sql(statement).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
    assert!(sandbox.list("").iter().all(|name| !name.starts_with(['x', '.'])));
}

#[test]
fn partitions_become_folders_that_import_reads_back() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE t (id BIGINT, \"Key\" STRING); INSERT INTO t VALUES (1, '../a=b %'), (2, NULL), (3, ''), (4, NULL)").unwrap();
    for format in ["parquet", "csv", "json"] {
        sandbox
            .sql(&format!("COPY t TO '{format}' STORED AS {format} PARTITIONED BY (\"Key\")"))
            .unwrap();
        assert_eq!(
            sandbox.list(format),
            ["Key=", "Key=..%2Fa%3Db%20%25", "Key=__HIVE_DEFAULT_PARTITION__"]
        );
        sandbox.run(&["import", "db", &format!("t_{format}"), format]).unwrap();
        assert_eq!(
            sandbox.sql(&format!("SELECT * FROM t_{format} ORDER BY id")),
            sandbox.sql("SELECT * FROM t")
        );
    }
    // More partitions than files that stay open, and each in several batches.
    sandbox.sql("COPY (SELECT value AS n, value % 70 AS k FROM range(9000)) TO 'many' STORED AS CSV PARTITIONED BY (k)").unwrap();
    sandbox.run(&["import", "db", "many", "many"]).unwrap();
    assert_eq!(
        sandbox.rows("SELECT count(*), count(DISTINCT n) FROM many WHERE n % 70 = k"),
        "9000,9000"
    );
}
