//! A filter that the engine takes over means what it means to DataFusion.

use fragmenta::Database;
use fragmenta_sql::Session;
use fragmenta_testkit::{Random, rows_of};

const NUMBERS: &[&str] = &[
    "0",
    "-1",
    "2",
    "2.5",
    "-0.0",
    "0.1",
    "127",
    "300",
    "-129",
    "1e30",
    "9007199254740993",
    "9007199254740992.0",
    "CAST('NaN' AS DOUBLE)",
    "CAST(2.50 AS DECIMAL(4, 2))",
    "NULL",
];
const TEXTS: &[&str] = &["''", "'a'", "'a%'", "'a_'", "'ab'", "'a\\%%'", "'%b'", "'é%'", "NULL"];
const TIMES: &[&str] = &[
    "DATE '2020-01-02'",
    "'2020-01-02'",
    "TIMESTAMP '2020-01-02 00:00:00.5'",
    "TIMESTAMP '2020-01-01 00:00:00'",
    "NULL",
];

/// Each column's name, type, stored values, and the literals that it is compared with.
const COLUMNS: &[(&str, &str, &[&str], &[&str])] = &[
    ("i8", "TINYINT", &["0", "2", "3", "-128", "127"], NUMBERS),
    ("i64", "BIGINT", &["0", "2", "-1", "9007199254740992", "9007199254740993"], NUMBERS),
    ("u32", "INT UNSIGNED", &["0", "2", "300", "4294967295"], NUMBERS),
    ("f32", "FLOAT", &["0.1", "-0.0", "2.5", "'NaN'", "'-inf'"], NUMBERS),
    ("f64", "DOUBLE", &["0.1", "-0.0", "0", "2.5", "'NaN'"], NUMBERS),
    ("dec", "DECIMAL(20, 2)", &["0.1", "2.5", "2", "9007199254740993"], NUMBERS),
    ("s", "STRING", &["''", "'a'", "'ab'", "'a%'", "'a%b'", "'éa'"], TEXTS),
    ("day", "DATE", &["'2020-01-01'", "'2020-01-02'", "'2020-01-03'"], TIMES),
    ("ts", "TIMESTAMP(0)", &["'2020-01-01'", "'2020-01-02'", "'2020-01-02 00:00:01'"], TIMES),
    ("b", "BOOLEAN", &["true", "false"], &["true", "false", "NULL"]),
];

fn filter(random: &mut Random, depth: usize) -> String {
    if depth > 0 {
        let (a, b) = (filter(random, depth - 1), filter(random, depth - 1));
        return random.pick(&[
            format!("({a} AND {b})"),
            format!("({a} OR {b})"),
            format!("(NOT {a})"),
        ]);
    }
    let (name, _, _, literals) = random.pick(COLUMNS);
    let [a, b, c, d] = [(); 4].map(|()| random.pick(literals));
    let (not, op) = (random.pick(&["", "NOT"]), random.pick(&["=", "<>", "<", "<=", ">", ">="]));
    match random.below(9) {
        0..3 if name == "s" => format!("(s {not} LIKE {a})"),
        0..3 if name == "b" => format!("(b IS {not} {a})"),
        3 => format!("({name} {not} IN ({a}, {b}, {c}, {d}))"),
        4 => format!("({name} {not} BETWEEN {a} AND {b})"),
        5 => format!("({name} IS {not} DISTINCT FROM {a})"),
        6 => format!("({a} {op} {name})"),
        _ => format!("({name} {op} {a})"),
    }
}

#[test]
fn a_where_clause_keeps_the_rows_for_which_datafusion_computes_true() {
    let (mut session, mut random) = (Session::new(Database::in_memory()), Random::new(1));
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let mut run = |sql: String| {
        runtime
            .block_on(session.sql(&sql))
            .map(|batches| batches.iter().flat_map(rows_of).collect::<Vec<_>>())
    };

    let declared: Vec<String> =
        COLUMNS.iter().map(|(name, data_type, ..)| format!("{name} {data_type}")).collect();
    run(format!("CREATE TABLE t (id INT, {})", declared.join(", "))).unwrap();
    for id in 0..24 {
        let values: Vec<&str> = COLUMNS
            .iter()
            .map(|(_, _, values, _)| if random.one_in(6) { "NULL" } else { random.pick(values) })
            .collect();
        run(format!("INSERT INTO t VALUES ({id}, {})", values.join(", "))).unwrap();
        for (name, ..) in COLUMNS.iter().filter(|_| id == 19) {
            run(format!(
                "CREATE INDEX ON t USING {} ({name})",
                random.pick(&["btree", "bitmap", "zonemap"])
            ))
            .unwrap();
        }
    }

    let (mut compared, mut indexed) = (0, 0);
    for case in 0..400 {
        let filter = filter(&mut random, [0, 0, 1, 2][case % 4]);
        // No filter passes a limit, so this one is computed row by row above the scan.
        let Ok(expected) = run(format!(
            "SELECT id FROM (SELECT id, {filter} AS holds FROM t LIMIT 99) WHERE holds ORDER BY id"
        )) else {
            continue;
        };
        assert_eq!(
            run(format!("SELECT id FROM t WHERE {filter} ORDER BY id")).unwrap(),
            expected,
            "{filter}"
        );
        let plan = run(format!("EXPLAIN SELECT id FROM t WHERE {filter}")).unwrap();
        compared += 1;
        indexed += usize::from(plan.iter().flatten().any(|cell| matches!(cell, fragmenta_testkit::Cell::Bytes(text) if String::from_utf8_lossy(text).contains("uncovered_rows=4"))));
    }
    assert!(compared > 350 && indexed > 250, "{compared} compared, {indexed} through an index");
}
