//! Input past a limit is refused, and large input within it is not.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, RecordBatch};
use arrow::buffer::{Buffer, OffsetBuffer};
use fragmenta::{Database, limits};

use crate::sandbox::{Sandbox, imported};

fn list(count: usize, item: impl Fn(usize) -> String, between: &str) -> String {
    Vec::from_iter((0..count).map(item)).join(between)
}

fn run(sandbox: &Sandbox, sql: String) -> Result<String, String> {
    sandbox.write("a.sql", sql);
    sandbox.run(&["sql", "db", "-f", "a.sql", "--format", "jsonl"])
}

#[test]
fn a_statement_past_a_limit_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.sql("CREATE TABLE t AS SELECT 'x' AS s").unwrap();
    let search = |json: String| format!("SELECT * FROM full_text_search('t', 's', '{json}', 1)");
    for (sql, message) in [
        (format!("SELECT 1{}", "::int".repeat(50_000)), "2000 words and signs"),
        (
            format!("SELECT 1{}", " + CASE WHEN true THEN 1 END".repeat(5_000)),
            "2000 words and signs",
        ),
        (format!("SELECT {}1", "(".repeat(50_000)), "nested too deeply"),
        (format!("{}SELECT 1", "EXPLAIN ".repeat(50_000)), "nested too deeply"),
        (format!("SELECT true{}", " OR true".repeat(10_001)), "10000 ANDs and ORs"),
        (format!("SELECT 1, 2{}", " UNION SELECT 1, 2".repeat(2_001)), "2000 joins"),
        (format!("SELECT 1 IN ({}1)", "1,".repeat(1_000_000)), "1000000 items"),
        (format!("SELECT '{}'", "x".repeat(64 << 20)), "limit of 64 MiB"),
        (
            format!("CREATE TABLE u ({})", list(10_001, |n| format!("c{n} INT"), ",")),
            "at most 10000 columns",
        ),
        (
            format!("SELECT st_geomfromtext('{}')", "GEOMETRYCOLLECTION(".repeat(5_000)),
            "nested too deeply",
        ),
        (
            search(format!("{{\"match\": {{\"query\": \"{}\"}}}}", "x".repeat(1 << 20))),
            "limit of 1 MiB",
        ),
        (search("{\"boolean\": {\"must\":".repeat(5_000)), "recursion limit"),
    ] {
        let error = run(&sandbox, sql).unwrap_err();
        assert!(error.contains(message), "{message}: {error:.300}");
    }
}

#[test]
fn a_long_chain_of_conditions_keeps_its_meaning() {
    let sandbox = Sandbox::new();
    let any = list(500, |n| format!("value % 1000 = {n} AND value < 1000"), " OR ");
    let all = list(200, |n| format!("value <> {n}"), " AND ");
    let sql = format!("SELECT count(*) AS n FROM range(2000) WHERE ({any}) AND {all}");
    assert_eq!(run(&sandbox, sql).unwrap(), r#"{"n":300}"#);
}

#[test]
fn a_file_past_a_limit_is_refused() {
    let wide = imported("a.csv", list(10_001, |n| format!("c{n}"), ","));
    assert!(wide.unwrap_err().contains("line 1: it has more than 10000 fields"));
    let keyed = imported(
        "a.jsonl",
        format!("{{\"s\":{{{}}}}}", list(10_001, |n| format!("\"k{n}\":1"), ",")),
    );
    assert!(keyed.unwrap_err().contains("more than 10000 keys"));
    let deep = imported("a.jsonl", "{\"a\":".repeat(50_000));
    assert!(deep.unwrap_err().contains("recursion limit"));
    let endless = zstd::encode_all(&vec![b'x'; 257 << 20][..], 1).unwrap();
    assert!(imported("a.jsonl.zst", endless).unwrap_err().contains("limit of 256 MiB"));
}

#[test]
fn a_value_past_the_limit_is_refused() {
    let size = limits::VALUE_BYTES + 1;
    let bytes = BinaryArray::new(
        OffsetBuffer::from_lengths([size]),
        Buffer::from_vec(vec![0u8; size]),
        None,
    );
    let rows = RecordBatch::try_from_iter([("blob", Arc::new(bytes) as ArrayRef)]).unwrap();
    let error = Database::in_memory().create_table("t", rows).unwrap_err().to_string();
    assert_eq!(error, "column 'blob' has a value that is longer than the limit of 1 GiB");
}
