//! Users' text stays text: it is never a path, SQL, a terminal's command or a formula.

use crate::sandbox::Sandbox;

#[test]
fn no_name_reaches_outside_the_database() {
    let sandbox = Sandbox::new();
    let name = "`../../out`.`../t`";
    let sql = format!(
        "CREATE TABLE {name} PARTITIONED BY (p) AS SELECT '../../../../p' AS p; CREATE INDEX `../../../../i` ON {name} (p);
        ALTER TABLE {name} CREATE TAG `../../../../tag`; SELECT * FROM {name}"
    );
    assert!(sandbox.sql(&sql).unwrap().ends_with(r#"{"p":"../../../../p"}"#));
    let names = |folder: &str| {
        let entries = sandbox.path(folder).read_dir().unwrap();
        std::collections::BTreeSet::from_iter(entries.map(|entry| entry.unwrap().file_name()))
    };
    assert_eq!(names(""), ["db".into()].into());
    assert_eq!(
        names("db"),
        [".fragmenta-reserve".into(), "catalog".into(), "tables".into()].into()
    );
}

#[test]
fn names_with_quotes_survive_in_stored_expressions_and_suggested_statements() {
    let sandbox = Sandbox::new();
    let (table, column) = (r#""t'; ""x` --""#, r#""a""b'c`d""#);
    let set_up = format!(
        r#"CREATE TABLE {table} ({column} STRING);
        ALTER TABLE {table} ADD COLUMN "c""'" AS ({column} || '''"');
        CREATE INDEX "i""'" ON {table} (lower({column}));
        CREATE MATERIALIZED VIEW "v""'" AS SELECT {column} FROM {table} WHERE {column} <> '''';
        INSERT INTO {table} ({column}) VALUES ('X'), ('''')"#
    );
    sandbox.sql(&set_up).unwrap();
    let status = sandbox.run(&["status", "db"]).unwrap();
    let suggested: Vec<&str> = status
        .lines()
        .filter_map(|line| Some(&line[line.find("ALTER ").or(line.find("REFRESH "))?..]))
        .collect();
    assert_eq!(suggested.len(), 3, "{status}");
    suggested.iter().for_each(|statement| drop(sandbox.sql(statement).unwrap()));
    sandbox.run(&["status", "db", "--check"]).unwrap();
    let found =
        sandbox.sql(&format!(r#"SELECT "c""'" AS c FROM {table} WHERE lower({column}) = 'x'"#));
    assert_eq!(found.unwrap(), r#"{"c":"X'\""}"#);
    assert_eq!(sandbox.sql(r#"SELECT count(*) AS n FROM "v""'""#).unwrap(), r#"{"n":1}"#);
}

#[test]
fn control_characters_are_escaped_for_people_and_exact_for_programs() {
    let sandbox = Sandbox::new();
    let print = |sql: &str, format| sandbox.run(&["sql", "db", "-c", sql, "--format", format]);
    let query = "SELECT '\x1b[2J' AS \"\x07\"";
    let table = "+-----------+\n| \\u0007    |\n+-----------+\n| \\u001b[2J |\n+-----------+";
    assert_eq!(print(query, "table").unwrap(), table);
    assert_eq!(print(query, "csv").unwrap(), "\x07\n\x1b[2J");
    assert!(print("SELECT * FROM \"\x1b[2J\"", "csv").unwrap_err().contains("\\u001b[2J"));
}

#[test]
fn formulas_are_escaped_unless_the_flag_says_not_to() {
    let sandbox = Sandbox::new();
    sandbox
        .sql("CREATE TABLE t AS SELECT '=1+1' AS \"@a\", -1 AS n, ' -x' AS s, 'a;=b' AS u")
        .unwrap();
    let exported = |flags: &[&str]| {
        sandbox.run(&[&["export", "db", "t", "t.csv"], flags].concat()).unwrap();
        std::fs::read_to_string(sandbox.path("t.csv")).unwrap()
    };
    assert_eq!(exported(&["--escape-formulas=false"]), "@a,n,s,u\n=1+1,-1,\" -x\",a;=b\n");
    let safe = "'@a,n,s,u\n'=1+1,-1,' -x,\"a;=b\"\n";
    assert_eq!(exported(&["--escape-formulas"]), safe);
    assert_eq!(exported(&[]), safe);
    for command in [
        &["export", "db", "t", "t.tsv"][..],
        &["sql", "db", "-c", "SELECT * FROM t", "--format", "csv"],
        &["sql", "db", "-c", "COPY t TO 'copy.csv'"],
    ] {
        assert!(sandbox.remarks(command).contains(" 3 values"), "{command:?}");
    }
    assert_eq!(sandbox.read("copy.csv"), safe);
    let print = |format| {
        sandbox.run(&[
            "sql",
            "db",
            "-c",
            "SELECT * FROM t",
            "--format",
            format,
            "--escape-formulas",
        ])
    };
    assert_eq!(print("csv").unwrap(), safe.trim_end());
    let in_script =
        sandbox.run(&["sql", "db", "-c", ".mode csv\nSELECT '=1' AS a", "--escape-formulas=false"]);
    assert_eq!(in_script.unwrap(), "a\n=1");
    assert!(print("jsonl").unwrap_err().contains("needs --format csv"));
}

#[test]
fn import_takes_off_only_the_apostrophes_that_export_put_on() {
    let sandbox = Sandbox::new();
    let values = "('=1', '-1'), ('''=1', '-2'), ('''''+', '-3'), ('''a', '-4'), ('\t', '-5')";
    sandbox
        .sql(&format!("CREATE TABLE t (\"=a\" STRING, code STRING); INSERT INTO t VALUES {values}"))
        .unwrap();
    for (table, flag) in [("escaped", "--escape-formulas"), ("exact", "--escape-formulas=false")] {
        sandbox.run(&["export", "db", "t", "t.csv", flag]).unwrap();
        let kind = if table == "exact" { &["--type", "code=text"][..] } else { &[] };
        sandbox.run(&[&["import", "db", table, "t.csv", flag], kind].concat()).unwrap();
        assert_eq!(sandbox.sql(&format!("SELECT * FROM {table}")), sandbox.sql("SELECT * FROM t"));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_terminal_is_spared_control_characters_in_every_format() {
    let sandbox = Sandbox::new();
    sandbox.write("q.sql", "SELECT '\x1b[2J\u{9b}' AS a");
    for format in ["table", "csv", "jsonl"] {
        // `script` runs the command on a pseudo-terminal.
        let shown = std::process::Command::new("script")
            .args(["-qec", &format!("\"$BINARY\" sql db -f q.sql --format {format}"), "/dev/null"])
            .env("BINARY", env!("CARGO_BIN_EXE_fragmenta"))
            .current_dir(sandbox.path(""))
            .output();
        let shown = String::from_utf8(shown.unwrap().stdout).unwrap();
        assert!(shown.contains("\\u001b[2J\\u009b") && !shown.contains('\x1b'), "{shown:?}");
    }
}
