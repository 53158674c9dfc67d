//! Folders of files, and the columns in their names.

use crate::sandbox::Sandbox;

#[test]
fn a_folder_gives_its_keys_as_columns_and_its_markers_are_passed_over() {
    let sandbox = Sandbox::new();
    sandbox.write("out/day=2024-01-02/zip=01234/n=7/part-0.csv", "id\n1\n");
    sandbox.write(
        "out/day=2024-01-03/zip=S%C3%A3o+x%2F/n=__HIVE_DEFAULT_PARTITION__/part-0.csv",
        "id\n2\n",
    );
    for marker in
        ["_SUCCESS", "._SUCCESS.crc", "_temporary/0/part-1.csv", "day=2024-01-02/.part-0.csv.crc"]
    {
        sandbox.write(&format!("out/{marker}"), "other\nx\n");
    }
    sandbox.write("out/part-9.csv", "");
    let remarks = sandbox.remarks(&["import", "db", "t", "out"]);
    assert_eq!(remarks, "Columns: id Int64, day Date32, zip Utf8, n Int64\n");
    assert_eq!(sandbox.rows("SELECT * FROM t"), "1,2024-01-02,01234,7\n2,2024-01-03,São+x/,");
}

#[test]
fn keys_take_the_tables_types_and_must_agree_with_the_file() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE t (id INT, month TINYINT NOT NULL)").unwrap();
    let import = |path: &str, content: &str, flags: &[&str]| {
        sandbox.write(path, content);
        sandbox.run(&[&["import", "db", "t", path], flags].concat())
    };
    sandbox.write("_SUCCESS", "");
    assert!(import("_SUCCESS", "", &[]).unwrap_err().contains("only marker files"));
    import("MONTH=03/a.csv", "id\n1\n", &["_SUCCESS"]).unwrap();
    import("month=4/a.csv", "id,month\n2,4\n", &[]).unwrap();
    import("run=x/a.csv", "id,month\n3,5\n", &["--no-folder-keys"]).unwrap();
    for (path, content, message) in [
        (
            "month=4/a.csv",
            "id,month\n2,5\n",
            "column 'month' has other values than its folder's name",
        ),
        (
            "month=x/a.csv",
            "id\n2\n",
            "column 'month' of type Int8 cannot hold 'x', from its folder's name",
        ),
        (
            "run=x/a.csv",
            "id,month\n3,5\n",
            "column 'run' does not exist; to ignore the folder's name",
        ),
    ] {
        let error = import(path, content, &[]).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
    assert_eq!(sandbox.rows("SELECT * FROM t"), "1,3\n2,4\n3,5");
}

#[test]
fn a_folder_that_would_be_misread_is_refused() {
    for (files, message) in [
        (&[("a.csv", "n\n1"), ("_delta_log/0.json", "{}")][..], "it holds a Delta Lake table"),
        (&[("a.jsonl", "{\"n\":1}"), ("README.md", "# Data")], "are in different formats"),
        (&[("_SUCCESS", "")], "the folder has no files to import"),
        (&[("part-0.csv", "1,a\n2,b")], "Spark writes no header"),
        (&[("part-0.csv", "a,b\nc,d"), ("part-1.csv", "e,f\ng,h")], "Spark writes no header"),
    ] {
        let sandbox = Sandbox::new();
        files.iter().for_each(|(name, content)| sandbox.write(&format!("in/{name}"), content));
        let error = sandbox.run(&["import", "db", "t", "in"]).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn a_column_takes_a_type_that_holds_it_in_every_file() {
    let sandbox = Sandbox::new();
    sandbox.sql("COPY (SELECT CAST('4.5' AS DECIMAL(2, 1)) AS price, CAST(1 AS INT UNSIGNED) AS n, named_struct('a', CAST(1 AS TINYINT)) AS s) TO 'in/a.parquet';
        COPY (SELECT CAST('310.25' AS DECIMAL(5, 2)) AS \"PRICE\", -1 AS n, named_struct('b', 'x', 'a', 300) AS s) TO 'in/b.parquet';
        COPY (SELECT 'x' AS n) TO 'text.parquet'").unwrap();
    let remarks = sandbox.remarks(&["import", "db", "t", "in"]);
    assert!(
        remarks.starts_with("Columns: price Decimal128(5, 2), n Int64, s Struct("),
        "{remarks}"
    );
    assert_eq!(sandbox.rows("SELECT price, n, s.a, s.b FROM t"), "4.50,1,1,\n310.25,-1,300,x");
    let error = sandbox.run(&["import", "db", "u", "in", "text.parquet"]).unwrap_err();
    assert_eq!(
        error,
        "error: text.parquet: column 'n' has the type Utf8 here, and Int64 in an earlier file"
    );
}
