//! Runs the sqllogictest files in `tests/cases`, with a new database for each file and a new process for each record.

use std::io;
use std::process::Command;
use std::sync::Arc;

use serde_json::{Map, Value};
use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};

use crate::sandbox::Sandbox;

struct Processes(Arc<Sandbox>);

impl DB for Processes {
    type Error = io::Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> io::Result<DBOutput<DefaultColumnType>> {
        let row = |line: &str| {
            serde_json::from_str::<Map<String, Value>>(line).unwrap().values().map(cell).collect()
        };
        Ok(DBOutput::Rows {
            types: Vec::new(),
            rows: self.0.sql(sql).map_err(io::Error::other)?.lines().map(row).collect(),
        })
    }
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => "NULL".to_owned(),
        Value::String(text) if text.is_empty() => "(empty)".to_owned(),
        Value::String(text) => text.clone(),
        Value::Number(number) if number.is_f64() => format!("{:.3}", number.as_f64().unwrap())
            .trim_end_matches('0')
            .trim_end_matches('.')
            .to_owned(),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(cell).collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}

/// `file` is a path from this crate's folder.
fn run(sandbox: Sandbox, file: &str) {
    let sandbox = Arc::new(sandbox);
    let mut runner = Runner::new(|| std::future::ready(Ok(Processes(sandbox.clone()))));
    let outcome = runner.run_file(format!("{}/{file}", env!("CARGO_MANIFEST_DIR")));
    outcome.unwrap_or_else(|error| panic!("{}", error.display(false)));
}

/// Checks that a copy of the fixture `name` has these undamaged `tables`, and gives the answers of its `.slt` file.
fn check_fixture(name: &str, tables: &str) {
    let (sandbox, fixture) =
        (Sandbox::new(), format!("{}/../testkit/fixtures/{name}", env!("CARGO_MANIFEST_DIR")));
    assert!(
        Command::new("cp")
            .args(["-R", &fixture])
            .arg(sandbox.path("db"))
            .status()
            .unwrap()
            .success()
    );
    let sound = Vec::from_iter(tables.split(' ').map(|table| format!("{table}: ok")));
    assert_eq!(sandbox.run(&["verify", "db"]).unwrap(), sound.join("\n"));
    run(sandbox, &format!("../testkit/fixtures/{name}.slt"));
}

#[test]
fn a_database_of_format_1_opens_whole() {
    check_fixture("format-1", "items totals types shop.orders");
}

#[test]
fn a_database_of_format_2_opens_whole() {
    check_fixture("format-2", "accounts items moves notes ranked stock totals types shop.orders");
}

/// Runs each file in a folder of `tests/cases`, and names all that fail.
fn run_folder(folder: &str) {
    let folder = format!("tests/cases/{folder}");
    let entries = std::fs::read_dir(format!("{}/{folder}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let paths = entries.map(|entry| format!("{folder}/{}", entry.unwrap().file_name().display()));
    let files = Vec::from_iter(paths.filter(|path| path.ends_with(".slt")));
    let fails = |file: &&String| std::panic::catch_unwind(|| run(Sandbox::new(), file)).is_err();
    assert!(!files.is_empty());
    assert_eq!(files.iter().filter(fails).collect::<Vec<_>>(), Vec::<&String>::new());
}

#[test]
fn general() {
    run_folder(".");
}

macro_rules! folders {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            run_folder(stringify!($name));
        }
    )*};
}

folders!(meaning, derived, retrieval, sessions, definitions, writes, schemas);
