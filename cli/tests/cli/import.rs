//! `import` and `export`, for each file format.

use crate::sandbox::{Sandbox, imported};

#[test]
fn types_are_guessed_from_every_row_and_never_lose_a_digit() {
    let csv = "n,code,zip,long,id,x,ok,day,at\nNA,NA,01234,99999999999999999999,9007199254740993,1,TRUE,2020-01-02,2020-01-02T03:04:05+01:00\n7,\"\",5,1,,2.5,false,,NULL\n";
    let (types, rows) = imported("a.csv", csv).unwrap();
    assert_eq!(
        types,
        "Int64 Utf8 Utf8 Utf8 Int64 Float64 Boolean Date32 Timestamp(µs, \"+00:00\")"
    );
    let expected = [
        r#"{"n":null,"code":"NA","zip":"01234","long":"99999999999999999999","id":9007199254740993,"x":1.0,"ok":true,"day":"2020-01-02","at":"2020-01-02T02:04:05Z"}"#,
        r#"{"n":7,"code":"","zip":"5","long":"1","id":null,"x":2.5,"ok":false,"day":null,"at":null}"#,
    ];
    assert_eq!(rows, expected.join("\n"));
    assert_eq!(imported("late.csv", format!("n\n{}x\n", "1\n".repeat(500_000))).unwrap().0, "Utf8");
}

#[test]
fn a_stray_value_that_makes_a_column_text_is_pointed_out() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "n\n1\n2\n#DIV/0!\n");
    let warning = String::from_utf8(
        sandbox.command(&["import", "db", "t", "a.csv"]).output().unwrap().stderr,
    )
    .unwrap();
    assert!(
        warning.starts_with("warning: a.csv, line 4: '#DIV/0!' makes column 'n' text"),
        "{warning}"
    );
}

#[test]
fn a_stray_string_in_json_is_pointed_out_unless_it_means_null() {
    let sandbox = Sandbox::new();
    sandbox.write("a.jsonl", "{\"s\":\"a\",\"n\":1}\n{\"n\":2}\n{\"n\":\"about 3\",\"s\":4}");
    let remarks = sandbox.remarks(&["import", "db", "t", "a.jsonl"]);
    assert!(
        remarks.starts_with("warning: a.jsonl, line 3: 'about 3' makes column 'n' text"),
        "{remarks}"
    );
    assert_eq!(remarks.matches("warning").count(), 1, "{remarks}");

    let lines = [
        r#"{"n":"n/a","ok":true,"code":"NA","l":"NA"}"#,
        r#"{"n":1.5,"ok":"","code":"NA","l":[1]}"#,
    ];
    let (types, rows) = imported("a.jsonl", lines.join("\n")).unwrap();
    assert_eq!(types, "Float64 Boolean Utf8 Utf8");
    let expected = [
        r#"{"n":null,"ok":true,"code":"NA","l":"NA"}"#,
        r#"{"n":1.5,"ok":null,"code":"NA","l":"[1]"}"#,
    ];
    assert_eq!(rows, expected.join("\n"));
}

#[test]
fn json_in_another_encoding_names_the_flag() {
    let latin = b"{\"s\":\"a\"}\n{\"s\":\"Zo\xeb\"}";
    for (flag, name) in [("", "UTF-8"), (" --encoding shift_jis", "Shift_JIS")] {
        let error = imported(&format!("a.jsonl{flag}"), latin).unwrap_err();
        assert!(
            error
                .ends_with(&format!("line 2: it is not {name}; name its encoding with --encoding")),
            "{error}"
        );
    }
    assert!(imported("a.jsonl --encoding latin1", latin).unwrap().1.ends_with(r#"{"s":"Zoë"}"#));
}

#[test]
fn a_given_type_replaces_an_extension_type() {
    let sandbox = Sandbox::new();
    sandbox
        .sql("CREATE TABLE a (j JSON); INSERT INTO a VALUES ('[1]'); COPY a TO 'a.parquet'")
        .unwrap();
    assert_eq!(sandbox.remarks(&["import", "db", "b", "a.parquet"]), "Columns: j arrow.json\n");
    assert_eq!(
        sandbox.remarks(&["import", "db", "c", "a.parquet", "--type", "j=text"]),
        "Columns: j Utf8\n"
    );
}

#[test]
fn the_usual_spellings_of_a_csv_file_give_one_table() {
    let plain = imported("a.csv", "a,b\n1,\"x\ny\"\n2,é").unwrap();
    let utf16: Vec<u8> =
        "\u{feff}a,b\n1,\"x\ny\"\n2,é".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [
        "\u{feff}a,b\r\n1,\"x\ny\"\r\n\r\n2,é\r\n".into(),
        "\n a ;\"b\"\n 1 ;\"x\ny\"\n2;é\n  \n".into(),
        utf16,
    ] {
        assert_eq!(imported("a.txt", content).unwrap(), plain);
    }
}

#[test]
fn json_lines_may_nest_mix_numbers_and_leave_keys_out() {
    let (types, rows) = imported("a.jsonl", "{\"n\":1,\"l\":[],\"s\":{\"a\":1}}\n\n{\"n\":2.5,\"l\":[\"x\",null],\"s\":{\"b\":true},\"big\":18446744073709551616}\n").unwrap();
    assert_eq!(types, "Float64 List(Utf8) Struct(\"a\": Int64, \"b\": Boolean) Utf8");
    let expected = [
        r#"{"n":1.0,"l":[],"s":{"a":1,"b":null},"big":null}"#,
        r#"{"n":2.5,"l":["x",null],"s":{"a":null,"b":true},"big":"18446744073709551616"}"#,
    ];
    assert_eq!(rows, expected.join("\n"));
}

#[test]
fn empty_lists_fit_a_list_of_any_type() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE t (l INT[])").unwrap();
    sandbox.write("a.jsonl", r#"{"l":[]}"#);
    sandbox.run(&["import", "db", "t", "a.jsonl"]).unwrap();
    assert_eq!(sandbox.rows("SELECT * FROM t"), "[]");
}

#[test]
fn a_json_array_or_pretty_objects_give_the_table_that_their_lines_would() {
    let lines = imported("a.jsonl", "{\"n\":1,\"s\":\"],\"}\n{\"n\":2}");
    let array = "\u{feff} [\n  {\n    \"n\": 1,\n    \"s\": \"],\"\n  },\n  {\"n\": 2}\n]\n";
    assert_eq!(imported("a.json", array).unwrap(), lines.clone().unwrap());
    assert_eq!(imported("unnamed", array), lines);
    let pretty = "{\r\n  \"n\": 1,\r\n  \"s\": \"],\"\r\n}\r\n{\r\n  \"n\": 2\r\n}\r\n";
    assert_eq!(imported("a.json", pretty), lines);
}

#[test]
fn a_parquet_value_that_does_not_fit_is_named_with_its_row() {
    let sandbox = Sandbox::new();
    sandbox
        .sql("CREATE TABLE a AS SELECT value AS n FROM range(200); CREATE TABLE b (n TINYINT)")
        .unwrap();
    sandbox.run(&["export", "db", "a", "a.parquet"]).unwrap();
    assert_eq!(
        sandbox.run(&["import", "db", "b", "a.parquet"]).unwrap_err(),
        "error: a.parquet: in row 129, column 'n' of type Int8 cannot hold 128"
    );
}

#[test]
fn a_file_that_does_not_fit_is_named_with_its_line_and_commits_nothing() {
    let sandbox = Sandbox::new();
    sandbox
        .sql("CREATE TABLE t (id INT NOT NULL, price DECIMAL(5, 2), day DATE, x FLOAT)")
        .unwrap();
    sandbox.write("good.csv", "PRICE,id\n1.50,1.0\n");
    for (name, content, message) in [
        (
            "a.csv",
            &b"id,x\n1,\n\n2.5,\n"[..],
            "a.csv, line 4: column 'id' of type Int32 cannot hold '2.5'",
        ),
        (
            "a.csv",
            b"id,price\r\n1,1\r\n2,1.005\r\n",
            "a.csv, line 3: column 'price' of type Decimal128(5, 2) cannot hold '1.005'",
        ),
        (
            "a.csv",
            b"id,day\n1,2020-01-02 03:00:00\n",
            "a.csv, line 2: column 'day' of type Date32 cannot hold '2020-01-02 03:00:00'",
        ),
        (
            "a.csv",
            b"id,x\n1,1e99\n",
            "a.csv, line 2: column 'x' of type Float32 cannot hold '1e99'",
        ),
        ("a.csv", b"id,x\n,1\n", "a.csv, line 2: column 'id' cannot be NULL"),
        ("a.csv", b"id,prize\n", "a.csv: column 'prize' does not exist; did you mean 'price'?"),
        ("a.csv", b"x\n1\n", "a.csv: it lacks the column 'id', which cannot be NULL"),
        ("a.csv", b"id,x\n1\n", "a.csv, line 2: it has 1 field, and the header on line 1 has 2"),
        ("a.csv", b"id,,day\n1,2,\n", "a.csv, line 1: the header leaves columns unnamed"),
        ("a.csv", b"id,x\n1,\"2\n3,4\n", "a.csv, line 2: a quote is opened and not closed"),
        ("a.jsonl", b"{\"id\":1,\"id\":2}", "a.jsonl, line 1: an object has the same key twice"),
        ("a.csv", b"", "a.csv: it is empty"),
        ("a.csv.gz", b"\x1f\x8b\x08\x00", "a.csv.gz: "),
        (
            "a.jsonl",
            b"{\"id\":1}\n{\"id\":[2]}\n",
            "a.jsonl, line 2: column 'id' of type Int32 cannot hold [2]",
        ),
        (
            "a.jsonl",
            b"{\"id\":1}\n{\"id\":\n",
            "a.jsonl, line 2: each line must be one JSON object",
        ),
        ("a.json", b"[\n{\"id\":1},\n{\"id\":\n2.5}]", "a.json, line 3: column 'id' of type Int32"),
        ("a.json", b"[{\"id\":1},\n2]", "a.json, line 2: each item of the array must be"),
        ("a.json", b"[{\"id\":1},", "a.json, line 1: the array is not closed"),
        ("a.json", b"[{\"id\":1}\n{}]", "a.json, line 2: the array needs a ','"),
        ("a.json", b"[{\"id\":1},\n]", "a.json, line 2: the array has a trailing comma"),
        (
            "a.json",
            b"// ids\n",
            "a.json, line 1: each line must be one JSON object, but this starts with '// ids'",
        ),
        ("a.json", b"[]\n[]", "a.json, line 2: there is more after"),
        ("a.xlsx", b"PK\x03\x04", "a.xlsx: it is a workbook"),
        ("a.parquet", b"id\n1\n", "a.parquet: "),
    ] {
        sandbox.write(name, content);
        let error = sandbox.run(&["import", "db", "t", "good.csv", name]).unwrap_err();
        assert!(error.starts_with(&format!("error: {message}")), "{error}");
    }
    assert_eq!(
        sandbox.run(&["import", "db", "t", "good.csv"]).unwrap(),
        "Appended to t: 1 row in 1 fragment, at version 2."
    );
}

#[test]
fn an_upsert_creates_updates_and_inserts() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "id,n,s\n1,1,a\n2,2,b\n1,3,c\n");
    sandbox.write("b.csv", "n,id\n4,2\n5,3\n");
    sandbox.run(&["import", "db", "t", "a.csv", "--upsert", "id"]).unwrap();
    let second = sandbox.run(&["import", "db", "t", "b.csv", "--upsert", "id"]).unwrap();
    assert_eq!(second, "Upserted into t: 1 row updated and 1 inserted, at version 2.");
    assert_eq!(
        sandbox
            .run(&["sql", "db", "-c", "SELECT * FROM t ORDER BY id", "--format", "csv"])
            .unwrap(),
        "id,n,s\n1,3,c\n2,4,b\n3,5,"
    );
}

#[test]
fn what_is_exported_comes_back_the_same() {
    let sandbox = Sandbox::new();
    let values = "(1, '', 0.1, DATE '2020-01-02'), (NULL, NULL, NULL, NULL), (3, 'a,\"b\"\tc\n', -1e300, NULL)";
    sandbox
        .sql(&format!(
            "CREATE TABLE t (n BIGINT, s STRING, x DOUBLE, day DATE); INSERT INTO t VALUES {values}"
        ))
        .unwrap();
    for (number, file) in
        ["t.csv", "t.tsv.gz", "t.jsonl.zst", "t.csv.bz2", "t.csv.xz"].into_iter().enumerate()
    {
        sandbox.run(&["export", "db", "t", file]).unwrap();
        let name = format!("copy{number}");
        sandbox.run(&["import", "db", &name, file]).unwrap();
        assert_eq!(
            sandbox.sql(&format!("SELECT * FROM copy{number}")),
            sandbox.sql("SELECT * FROM t"),
            "{file}"
        );
    }
    assert!(sandbox.run(&["export", "db", "t", "t.xlsx"]).unwrap_err().contains("must end in"));
}

#[test]
fn an_upsert_sets_only_the_cells_that_each_row_names() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE t (id INT, a INT NOT NULL, b INT); INSERT INTO t VALUES (1, 1, 1), (2, 2, 2), (3, 3, 3)").unwrap();
    sandbox.write("a.csv", "id,a\n1,10\n");
    sandbox.write(
        "b.jsonl",
        "{\"id\":2,\"b\":20}\n{\"id\":3,\"a\":30}\n{\"b\":null,\"id\":3}\n{\"id\":4,\"a\":40}",
    );
    sandbox.run(&["import", "db", "t", "a.csv", "b.jsonl", "--upsert", "id"]).unwrap();
    assert_eq!(sandbox.rows("SELECT * FROM t ORDER BY id"), "1,10,1\n2,2,20\n3,30,\n4,40,");
}

#[test]
fn damaged_parquet_is_refused_by_name_and_never_panics() {
    // Written by pyarrow with page checksums and no compression: one column, of 'first value' and 'second value'.
    let (sandbox, whole) = (Sandbox::new(), include_bytes!("../data/checksummed.parquet"));
    let import = |file: &[u8]| {
        sandbox.write("a.parquet", file);
        sandbox.run(&["import", "db", "t", "a.parquet"])
    };
    let mut misspelled = *whole;
    misspelled[whole.windows(5).position(|bytes| bytes == b"first").unwrap()] = b'F';
    let said = import(&misspelled).unwrap_err();
    assert!(
        said.starts_with("error: a.parquet: it cannot be read") && said.contains("checksum"),
        "{said}"
    );
    // The `parquet` crate panics on this one.
    let said = import(include_bytes!("../data/flipped.parquet")).unwrap_err();
    assert_eq!(said, "error: a.parquet: it is damaged");
    assert!(
        import(&whole[..whole.len() - 1])
            .unwrap_err()
            .starts_with("error: a.parquet: it cannot be read")
    );
    assert_eq!(import(whole).unwrap(), "Created t: 2 rows in 1 fragment, at version 1.");
}
