//! A filter that is pushed down to the engine selects the same rows as it does in DataFusion.

use fragmenta::Database;
use fragmenta_sql::BlockingSession;
use fragmenta_testkit::{Cell, Random, Row, rows_of};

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

fn connect() -> impl FnMut(String) -> fragmenta::Result<Vec<Row>> {
    connect_to(Database::in_memory())
}

fn connect_to(database: Database) -> impl FnMut(String) -> fragmenta::Result<Vec<Row>> {
    let mut session = BlockingSession::new(database);
    move |sql| session.sql(&sql).map(|batches| batches.iter().flat_map(rows_of).collect())
}

fn says(plan: &[Row], words: &str) -> bool {
    plan.iter().flatten().any(
        |cell| matches!(cell, Cell::Bytes(text) if String::from_utf8_lossy(text).contains(words)),
    )
}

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
    let database = Database::in_memory();
    let (mut run, mut random) = (connect_to(database.clone()), Random::new(1));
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
        // A filter is never pushed through a `LIMIT`, so DataFusion evaluates this one above the scan.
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
        let table = database.snapshot("t").unwrap();
        let scan = table.scan().filter(fragmenta_sql::predicate(&table, &filter).unwrap());
        assert_eq!(rows_of(&scan.select(["id"]).collect().unwrap()), expected, "alone: {filter}");
        let plan = run(format!("EXPLAIN SELECT id FROM t WHERE {filter}")).unwrap();
        compared += 1;
        indexed += usize::from(says(&plan, "uncovered_rows=4"));
    }
    assert!(compared > 350 && indexed > 250, "{compared} compared, {indexed} through an index");
}

const RICH_TABLE: &str = r"
    CREATE TABLE t (id INT, s STRING, tags STRING[], ns INT[], fs DOUBLE[], x INT, y DOUBLE, g BYTEA, p STRUCT<a INT, q STRUCT<b STRING>>);
    INSERT INTO t VALUES
        (1, 'Stone age', ['a', NULL], [1, 2], [-0.0], 2, 2, st_geomfromtext('LINESTRING (0 0, 9 9)'), {a: 1, q: {b: 'u'}}),
        (2, 'brick_wall%', ['a', 'b', 'a'], [2], [0.0, 1.5], 7, 7, st_makeenvelope(1, 1, 3, 3), {a: 2, q: NULL}),
        (3, '東京都庁 STONE', [], [], [], 5, 5, st_point(5, 5), {a: NULL, q: {b: 'v'}}),
        (4, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
        (5, 'ΟΔΥΣΣΕΥΣ it''s \ ſtone', [NULL], [NULL, 3], [1.5], 0, NULL, st_geomfromtext('POINT EMPTY'), {a: 1, q: {b: NULL}});
    CREATE INDEX ON t USING ngram (s);
    CREATE INDEX ON t USING ngram (lower(s));
    CREATE INDEX ON t (LOWER( s ), id);
    CREATE INDEX ON t USING label_list (tags);
    CREATE INDEX ON t USING multivalue (ns);
    CREATE INDEX ON t USING label_list (fs);
    CREATE INDEX ON t USING label_list (string_to_array(s, ' '));
    CREATE INDEX ON t USING rtree (st_point(x, y));
    CREATE INDEX ON t USING rtree (g);
    CREATE INDEX ON t USING bitmap (p.a);
    CREATE INDEX ON t USING bloomfilter (p['q']['b']);
    CREATE INDEX ON t (x, y);
    CREATE INDEX ON t (x * 2 + y);
    CREATE INDEX ON t (replace(s, '''s \', '$1'''''));
    CREATE INDEX ON t USING bitmap (x > y - 1);
    INSERT INTO t SELECT id + 10, s, tags, ns, fs, x, y, g, p FROM t";

/// Each filter must use an index. Its negation is compared too.
const INDEXED: &[&str] = &[
    "contains(s, 'tone')",
    "s LIKE '%ck\\_w%\\%'",
    "s LIKE 'Sto%'",
    "s LIKE 'S_one%e'",
    "s = 'Stone age'",
    "s ILIKE '%stone%'",
    "s ILIKE 'οδυσσευς%'",
    "starts_with(s, '東京')",
    "ends_with(s, 'k_wall%')",
    "s ~ 'bri.k|都.'",
    "s ~* 'stone$'",
    "regexp_like(s, 'sto+ne age', 'i')",
    "lower(s) LIKE '%stone%'",
    "lower(s) = 'stone age' AND id > 1",
    "array_has(tags, 'a')",
    "tags @> ['a', 'b']",
    "array_has_any(['b', 'c'], tags)",
    "array_has(tags, 'a') AND array_has(tags, 'b')",
    "tags IS NULL",
    "array_has(ns, 2)",
    "array_has_any(ns, [2.5, 3])",
    "array_has(fs, 1.5)",
    "array_has(string_to_array(s, ' '), 'age')",
    "st_intersects(st_makeenvelope(0, 0, 5, 5), st_point(x, y))",
    "st_within(st_point(x, y), st_makeenvelope(0, 0, 5, 5))",
    "st_dwithin(st_point(x, y), st_point(2, 5), 3)",
    "st_contains(g, st_point(2, 2))",
    "st_contains(st_geomfromtext('POLYGON ((0 0, 9 0, 0 9, 0 0))'), g)",
    "st_dwithin(st_point(5, 6), g, 1)",
    "p.a = 1",
    "t.p.q.b IN ('u', 'v')",
    "p.q.b IS NULL",
    "(x, y) = (2, 2)",
    "(x, y) >= (5, 5.5)",
    "(x, y) IN ((5, 5), (0, 1), (7, 7))",
    "x * 2 + y BETWEEN 6 AND 15",
    "replace(s, '''s \\', '$1''''') > 'b'",
    "x > y - 1",
];

const OTHERS: &[&str] = &[
    "contains(s, '')",
    "s LIKE '%a\\'",
    "s ~ 'a*'",
    "'b' = ANY(tags)",
    "array_has(tags, NULL)",
    "array_has_any(tags, [NULL, 'b'])",
    "array_has_all(tags, ['a', NULL])",
    "array_has_any(tags, [])",
    "array_has_all(tags, [])",
    "array_has_all(['a', 'b'], tags)",
    "array_has(fs, 0.0)",
    "array_has_any(fs, [-0.0])",
    "st_intersects(g, st_point(x, y))",
    "st_intersects(g, NULL)",
    "st_dwithin(g, st_point(5, 5), -1)",
    "st_within(g, st_geomfromtext('POLYGON EMPTY'))",
];

#[test]
fn patterns_lists_shapes_and_formulas_mean_the_same_in_an_index() {
    let mut run = connect();
    run(RICH_TABLE.to_owned()).unwrap();
    for test in INDEXED.iter().chain(OTHERS) {
        for filter in [test.to_string(), format!("NOT ({test})")] {
            let expected = run(format!("SELECT id FROM (SELECT id, {filter} AS holds FROM t LIMIT 99) WHERE holds ORDER BY id")).unwrap();
            assert_eq!(
                run(format!("SELECT id FROM t WHERE {filter} ORDER BY id")).unwrap(),
                expected,
                "{filter}"
            );
        }
    }
    let mut scanned = INDEXED.to_vec();
    scanned.retain(|test| {
        !says(
            &run(format!("EXPLAIN SELECT id FROM t WHERE {test}")).unwrap(),
            "rows_left_to_scan=5",
        )
    });
    assert!(scanned.is_empty(), "{scanned:?}");
}
