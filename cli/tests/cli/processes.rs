//! Eight processes on one table, some of which are killed. Set `SHARED_DATABASE` to use another location.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::Value;

use crate::sandbox::Sandbox;

const ROUNDS: usize = 8;

#[test]
fn no_acknowledged_write_is_lost_or_doubled_and_no_survivor_sees_an_error() {
    let (sandbox, db) = (Sandbox::new(), std::env::var("SHARED_DATABASE").unwrap_or("db".into()));
    let sql = |text: &str| sandbox.run(&["sql", &db, "-c", text, "--format", "jsonl"]);
    sql(
        "CREATE TABLE t (writer INT, n INT); INSERT INTO t VALUES (-1, 0); CREATE INDEX i ON t (n)",
    )
    .unwrap();
    let round = |writer: usize, n: usize| {
        format!(
            "INSERT INTO t VALUES ({writer}, {n}); UPDATE t SET n = n + 1 WHERE writer = -1;
             MERGE INTO t USING (SELECT -2 AS writer, {n} AS n) s ON t.writer = s.writer AND t.n = s.n WHEN NOT MATCHED THEN INSERT *;
             ALTER TABLE t REFRESH INDEX i; OPTIMIZE t;"
        )
    };

    // Each statement prints one line, once it has committed.
    let acknowledged = |writer: usize| {
        let script: String = (0..ROUNDS).map(|n| round(writer, n)).collect();
        let mut child = sandbox
            .command(&["sql", &db, "-c", &script, "--format", "jsonl"])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (mut lines, is_doomed) =
            (BufReader::new(child.stdout.take().unwrap()).lines(), writer % 2 == 1);
        let early = lines.by_ref().take(6 + writer * 2).count();
        if is_doomed {
            // Each doomed writer has reached a different statement, and is killed while it runs the next one.
            child.kill().unwrap();
        }
        let count = early + lines.count();
        assert!(child.wait().unwrap().success() || is_doomed);
        count
    };
    let statements: Vec<usize> = std::thread::scope(|scope| {
        let writers: Vec<_> =
            (0..8).map(|writer| scope.spawn(move || acknowledged(writer))).collect();
        writers.into_iter().map(|writer| writer.join().unwrap()).collect()
    });

    let mut found: BTreeMap<i64, Vec<usize>> = BTreeMap::new();
    for line in sql("SELECT * FROM t WHERE n >= 0 ORDER BY n").unwrap().lines() {
        let row: Value = serde_json::from_str(line).unwrap();
        found
            .entry(row["writer"].as_i64().unwrap())
            .or_default()
            .push(row["n"].as_u64().unwrap() as usize);
    }
    // A killed process may or may not have committed the one statement that it had not yet acknowledged.
    let bounds =
        |done: usize, place: usize| (done + 4 - place) / 5..=((done + 5 - place) / 5).min(ROUNDS);
    for (writer, done) in (0..).zip(&statements) {
        assert!(
            found[&writer].iter().copied().eq(0..found[&writer].len())
                && bounds(*done, 0).contains(&found[&writer].len())
        );
    }
    let (least, most) = statements
        .iter()
        .map(|done| bounds(*done, 1))
        .fold((0, 0), |(least, most), range| (least + range.start(), most + range.end()));
    assert!(
        (least..=most).contains(&found[&-1][0]),
        "{} increments, of {least} to {most}",
        found[&-1][0]
    );
    assert_eq!(found[&-2], (0..ROUNDS).collect::<Vec<_>>());
    assert_eq!(sandbox.run(&["verify", &db]).unwrap(), "t: ok");
}
