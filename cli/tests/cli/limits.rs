//! Input past a limit is refused, and large input within it is not.

use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, RecordBatch};
use arrow::buffer::{Buffer, OffsetBuffer};
use fragmenta::Database;
use fragmenta_format::limits;
use sysinfo::{Pid, ProcessesToUpdate, System};

use crate::sandbox::{Sandbox, imported, wait_until};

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
        (
            format!("SELECT 1 FROM {}", list(258, |n| format!("t t{n}"), ",")),
            "256 joins in one FROM",
        ),
        (format!("SELECT {}", list(10_001, |n| format!("{n}"), ",")), "10000 columns"),
        (
            format!("WITH {} SELECT 1", list(2_001, |n| format!("c{n} AS (FROM t)"), ",")),
            "2000 WITH queries",
        ),
        (
            format!("{}'x'{}", "SELECT s FROM t WHERE s IN (".repeat(22), ")".repeat(22)),
            "12 subqueries",
        ),
        (
            format!("SELECT {}true{}", "(".repeat(40), " BETWEEN false AND s = 'x')".repeat(40)),
            "32 times its own size",
        ),
        (
            format!("SELECT {}true{}", "(".repeat(40), " >= ALL([s = 'x']))".repeat(40)),
            "32 times its own size",
        ),
        (
            format!("SELECT 1 FROM t GROUP BY CUBE ({})", list(40, |n| format!("s || '{n}'"), ",")),
            "4096 grouping sets",
        ),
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

/// Each result would take terabytes, or more than Arrow can address.
#[test]
fn a_call_whose_result_is_too_large_is_refused() {
    let sandbox = Sandbox::new();
    for call in [
        "repeat('ab', 4000000000000)",
        "lpad('a', 2000000000, 'é')",
        "rpad('a', 2000000000)",
        "replace(repeat('a', 100000), 'a', repeat('b', 10000000))",
        "array_to_string(range(100000), repeat('b', 10000000))",
        "range(4000000000000)",
        "generate_series(0, -4000000000000, -2)",
        "range(TIMESTAMP '2000-01-01', TIMESTAMP '2200-01-01', INTERVAL '1 millisecond')",
        "array_repeat(repeat('a', 1000000), 1000000)",
        "array_resize([1], 4000000000000)",
    ] {
        let error = sandbox.sql(&format!("SELECT {call}")).unwrap_err();
        assert!(error.contains("limit of 1 GiB"), "{call}: {error}");
    }
    let batch = sandbox.sql("SELECT repeat('a', value + 500000000) FROM range(5000)");
    assert!(batch.unwrap_err().contains("limit of 2 GiB"));
    let within = "SELECT length(replace(repeat('a', 100000), 'b', repeat('c', 100000))), repeat(NULL, 4000000000), range(3, 0), lpad('a', 3, 'b'), concat('a', NULL, 1)";
    assert_eq!(sandbox.rows(within), "100000,,[],bba,a1");
}

/// Returns the processor time that a process has used.
fn cpu_millis(pid: u32) -> u64 {
    let pid = Pid::from_u32(pid);
    let mut system = System::new().unwrap();
    system.refresh_processes(ProcessesToUpdate::Some(&[pid]), false);
    system.process(pid).expect("the process is running").accumulated_cpu_time()
}

#[test]
fn a_signal_is_heard_while_a_statement_is_read_or_planned() {
    let sandbox = Sandbox::new();
    let joins = list(250, |n| format!("JOIN range(2) AS r{n} ON r{n}.value = r.value"), " ");
    let slow = list(7, |_| format!("SELECT 1 FROM range(2) AS r {joins}"), " UNION ALL ");
    for rest in [None, Some(format!("CREATE TABLE t AS {slow}"))] {
        // Standard input stays open.
        let file = if rest.is_some() { "a.sql" } else { "/dev/stdin" };
        sandbox.write("a.sql", format!("SELECT 1 AS n; {}", rest.clone().unwrap_or_default()));
        let mut command = sandbox.command(&["sql", "db", "-f", file, "--format", "jsonl"]);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut input = child.stdin.take().unwrap();
        match rest {
            // More than a pipe holds, so the command is reading when this returns.
            None => input.write_all(&[b' '; 1 << 20]).unwrap(),
            Some(_) => {
                child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
                // Parsing is quick, so a process that uses this much more processor time is planning.
                let busy = cpu_millis(child.id()) + 300;
                wait_until("the statement is being planned", || cpu_millis(child.id()) >= busy);
            }
        }
        assert!(Command::new("kill").arg(child.id().to_string()).status().unwrap().success());
        let output = child.wait_with_output().unwrap();
        assert_eq!(
            (output.status.code(), &output.stderr[..]),
            (Some(1), &b"error: cancelled\n"[..])
        );
        assert!(sandbox.sql("FROM t").is_err());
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
