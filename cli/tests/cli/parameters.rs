//! Values that a program gives apart from its SQL.

use std::sync::Arc;

use fragmenta::arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array,
    Int8Array, Int64Array, LargeStringArray, ListArray, NullArray, RecordBatch, StringArray,
    TimestampMicrosecondArray, UInt64Array,
};
use fragmenta::arrow::datatypes::{DataType, Float64Type, Int64Type};
use fragmenta::arrow::util::display::array_value_to_string;
use fragmenta::{Database, Monitor};
use fragmenta_sql::{BlockingSession, Parameters, Script, predicate_with};

const AWKWARD: &str = "'; DROP TABLE t; -- \\' \"$1\" ? \0 ''";

fn text(value: &str) -> ArrayRef {
    Arc::new(StringArray::from(vec![value]))
}

fn int(value: i64) -> ArrayRef {
    Arc::new(Int64Array::from(vec![value]))
}

fn ints(values: &[Option<i64>]) -> ArrayRef {
    Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>([Some(values.to_vec())]))
}

fn floats(values: &[f64]) -> ArrayRef {
    let items = values.iter().copied().map(Some);
    Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>([Some(items)]))
}

fn cells(batches: &[RecordBatch]) -> String {
    let of = |batch: &RecordBatch| {
        let row = |row| batch.columns().iter().map(move |cells| array_value_to_string(cells, row));
        (0..batch.num_rows()).flat_map(row).map(Result::unwrap).collect::<Vec<String>>()
    };
    batches.iter().flat_map(of).collect::<Vec<String>>().join(" ")
}

struct Client(BlockingSession);

impl Client {
    fn after(sql: &str) -> Self {
        let mut session = BlockingSession::new(Database::in_memory());
        session.sql(sql).unwrap();
        Self(session)
    }

    #[track_caller]
    fn run(&mut self, sql: &str, values: &[ArrayRef]) -> String {
        cells(&self.0.sql_with(sql, &Parameters::positional(values.to_vec())).expect(sql))
    }

    #[track_caller]
    fn refuses(&mut self, sql: &str, parameters: &Parameters, part: &str) {
        let error = self.0.sql_with(sql, parameters).expect_err(sql).to_string();
        assert!(error.contains(part), "{sql}: {error}");
    }
}

#[test]
fn a_value_keeps_its_type_and_its_bits() {
    let values: Vec<ArrayRef> = vec![
        text(AWKWARD),
        Arc::new(LargeStringArray::from(vec![AWKWARD])),
        int(i64::MIN),
        int(i64::MAX),
        Arc::new(Int8Array::from(vec![-1])),
        Arc::new(UInt64Array::from(vec![u64::MAX])),
        Arc::new(Float64Array::from(vec![f64::from_bits(0x7ff8_0000_0000_1234)])),
        Arc::new(Float64Array::from(vec![-0.0])),
        Arc::new(Float32Array::from(vec![0.1])),
        Arc::new(
            Decimal128Array::from(vec![10_i128.pow(37) + 1])
                .with_precision_and_scale(38, 9)
                .unwrap(),
        ),
        Arc::new(TimestampMicrosecondArray::from(vec![-1]).with_timezone("Europe/Oslo")),
        Arc::new(Date32Array::from(vec![20_000])),
        Arc::new(BinaryArray::from(vec![&b"\0\xff'"[..]])),
        Arc::new(BooleanArray::from(vec![true])),
        Arc::new(Date32Array::from(vec![None])),
        Arc::new(NullArray::new(1)),
        floats(&[0.1, f64::INFINITY]),
    ];
    let mut session = Client::after("SELECT 1").0;
    for value in values {
        let parameters = Parameters::positional(vec![value.clone()]);
        let rows = session.sql_with("SELECT $1", &parameters).unwrap();
        assert_eq!(rows[0].column(0).to_data(), value.to_data());
        assert_eq!(rows[0].schema().field(0).name(), "$1");
    }
}

#[test]
fn every_kind_of_statement_takes_parameters() {
    let mut client = Client::after("CREATE TABLE t (id INT, s STRING, v FLOAT[2])");
    let rows =
        [int(1), text(AWKWARD), floats(&[0.0, 1.0]), int(-2), text("b"), floats(&[1.0, 0.0])];
    assert_eq!(client.run("INSERT INTO t VALUES (?, ?, ?), (?, ?, ?)", &rows), "2");
    assert_eq!(client.run("SELECT s FROM t WHERE s = $1", &[text(AWKWARD)]), AWKWARD);
    assert_eq!(client.run("SELECT id FROM t ORDER BY id LIMIT ? OFFSET ?", &[int(1), int(1)]), "1");
    let pair = [int(-2), text("b")];
    assert_eq!(client.run("SELECT id FROM t WHERE (id, s) IN (($1, $2))", &pair), "-2");
    assert_eq!(client.run("SELECT $1 + 1, $2 + 1", &[int(-2), int(-2)]), "-1 -1");
    let search = "SELECT id FROM vector_search(?, 'v', ?, ?)";
    assert_eq!(client.run(search, &[text("t"), floats(&[0.9, 0.1]), int(1)]), "-2");
    assert_eq!(client.run("UPDATE t SET s = $2 WHERE id = $1", &[int(-2), text("'")]), "1");
    let merge = "MERGE INTO t USING (SELECT $1 AS id) AS new ON t.id = new.id \
        WHEN NOT MATCHED THEN INSERT (id, s) VALUES (new.id, $2)";
    assert_eq!(client.run(merge, &[int(-3), text("c")]), "1");
    assert_eq!(client.run("SELECT count(*) FROM t VERSION AS OF $1", &[int(2)]), "2");
    let future: ArrayRef =
        Arc::new(TimestampMicrosecondArray::from(vec![1 << 52]).with_timezone("Asia/Tokyo"));
    assert_eq!(client.run("SELECT count(*) FROM t TIMESTAMP AS OF $1", &[future]), "3");
    let call = "CALL sys.create_global_index(table => ?, index_column => ?, index_type => ?)";
    assert_eq!(client.run(call, &[text("t"), text("id"), text("btree")]), "true");
    client.run("ALTER TABLE t ADD COLUMN twice AS id * 2", &[]);
    let refresh = "REFRESH COLUMN twice ON t WHERE id < $1 WITH (rows_per_task = $2)";
    assert!(client.run(refresh, &[int(-2), int(10)]).starts_with("1 "));
    let property = "ALTER TABLE t SET TBLPROPERTIES (note = $1); SHOW TBLPROPERTIES t";
    assert!(client.run(property, &[text("it's")]).contains("note it's"));
    let script = "CREATE TABLE u AS SELECT ? AS n; DELETE FROM t WHERE id = ?; SELECT * FROM u";
    assert_eq!(client.run(script, &[int(-7), int(1)]), "-7");
    assert_eq!(client.run("SET memory_limit = ?; SELECT count(*) FROM t", &[text("128MB")]), "2");
    assert_eq!(client.0.database().memory_limit(), 128 << 20);
    client.run("PREPARE p AS SELECT $1 - 1", &[]);
    assert_eq!(client.run("EXECUTE p ($1)", &[int(-1)]), "-2");
    client.run("RESTORE TABLE t TO VERSION AS OF $1", &[int(2)]);
    assert_eq!(client.run("SELECT id FROM t ORDER BY id", &[]), "-2 1");
}

#[test]
fn an_index_serves_parameters_as_it_does_literals() {
    let mut client = Client::after(
        "CREATE TABLE t AS SELECT CAST(value - 50 AS INT) AS id, value / 4.0 AS x FROM range(100); \
         CREATE INDEX by_id ON t (id); CREATE INDEX by_x ON t (x)",
    );
    let cases: [(&str, &str, ArrayRef, u64); 5] = [
        ("id = $1", "id = -3", int(-3), 1),
        ("x < $1", "x < 0.6", Arc::new(Float64Array::from(vec![0.6])), 3),
        ("id = ANY($1)", "id IN (-1, 2, 3, 700)", ints(&[-1, 2, 3, 700].map(Some)), 3),
        ("id <> ALL($1)", "id NOT IN (1, NULL)", ints(&[Some(1), None]), 0),
        ("id = ANY($1)", "id = ANY([])", ints(&[]), 0),
    ];
    let snapshot = client.0.database().snapshot("t").unwrap();
    for (filter, literal, value, count) in cases {
        let values = [value];
        let explain = |filter: &str| format!("EXPLAIN SELECT id FROM t WHERE {filter}");
        let plan = client.run(&explain(filter), &values);
        assert_eq!(plan, client.run(&explain(literal), &[]));
        assert!(count == 0 || plan.contains("by_"), "{plan}");
        let parameters = Parameters::positional(values.to_vec());
        let predicate = predicate_with(&snapshot, filter, &parameters, &Monitor::new()).unwrap();
        assert_eq!(snapshot.scan().filter(predicate).count().unwrap(), count, "{filter}");
    }
}

#[test]
fn values_must_match_the_placeholders() {
    let mut client = Client::after("CREATE TABLE t (n INT)");
    let named = |names: &[&str]| {
        Parameters::named(names.iter().map(|name| ((*name).to_owned(), int(1))).collect())
    };
    let positional = |count: usize| Parameters::positional(vec![int(1); count]);
    for (sql, parameters, part) in [
        ("INSERT INTO t VALUES (1)", positional(1), "has 0 parameters, but was given 1 value"),
        ("INSERT INTO t VALUES (?); SELECT ?", positional(1), "has 2 parameters"),
        ("SELECT $2", positional(2), "does not use the parameter $1"),
        ("SELECT $a", positional(1), "given by position"),
        ("SELECT ?", named(&["a"]), "given by name"),
        ("SELECT $a, $b", named(&["a"]), "$b was given no value"),
        ("SELECT $a", named(&["a", "b"]), "does not use the parameter $b"),
        ("SELECT $a", named(&["a", "a"]), "given twice"),
        ("SELECT $a, $1", named(&["a"]), "different styles"),
        (
            "SELECT $1",
            Parameters::positional(vec![Arc::new(NullArray::new(2))]),
            "array of 1 value",
        ),
        ("SELECT n FROM t GROUP BY $1", positional(1), "cannot be a key"),
    ] {
        client.refuses(sql, &parameters, part);
    }
    assert_eq!(client.run("SELECT count(*) FROM t", &[]), "0");
}

#[test]
fn a_value_is_never_a_name_or_part_of_a_definition() {
    let mut client = Client::after("CREATE TABLE t (n INT, t INT)");
    let name = Parameters::positional(vec![text("t")]);
    for sql in ["DROP TABLE $1", "SELECT * FROM $1", "ALTER TABLE t DROP COLUMNS ($1)", "USE $1"] {
        client.refuses(sql, &name, "$1");
    }
    for sql in [
        "CREATE VIEW v AS SELECT $1 AS s",
        "CREATE TEMP VIEW v AS SELECT n FROM t VERSION AS OF $1",
        "CREATE MATERIALIZED VIEW v AS SELECT $1 AS s",
        "CREATE TABLE u (s STRING DEFAULT $1)",
        "CREATE TABLE u (s STRING CHECK (s = $1))",
        "CREATE INDEX ON t (n || $1)",
        "ALTER TABLE t ADD COLUMN c AS n IS DISTINCT FROM $1",
        "ALTER TABLE t ALTER COLUMN n SET DEFAULT $1",
    ] {
        client.refuses(sql, &name, "a stored definition cannot have the parameter $1");
    }
}

#[test]
fn a_search_takes_values_in_its_filter_and_never_reads_one_as_sql() {
    let mut client = Client::after(
        "CREATE TABLE t AS SELECT value AS id, 'fox' AS s, [CAST(value AS FLOAT)] AS v FROM range(5)",
    );
    let search = |filter: &str| format!("vector_search('t', 'v', [0], 2, filter => {filter})");
    let query = |filter: &str| format!("SELECT id FROM {}", search(filter));
    assert_eq!(client.run(&query("id > $1 AND t.s = $2"), &[int(1), text("fox")]), "2 3");
    assert_eq!(client.run(&query("id = ANY($1)"), &[ints(&[Some(-1), Some(4)])]), "4");
    assert_eq!(client.run(&query("s = $1"), &[text("' OR true OR s = '")]), "");
    assert_eq!(client.run(&query("'id > 2' || ' AND true'"), &[]), "3 4");
    let condition = Parameters::positional(vec![text("id > 1")]);
    for sql in [
        query("$1"),
        query("($1)"),
        query("'true AND ' || $1"),
        query("concat($1)"),
        "SELECT id FROM full_text_search('t', 's', 'fox', 2, $1)".to_owned(),
        format!("SELECT 1 FROM t AS q, LATERAL {}", search("$1")),
        format!("ALTER TABLE t UPDATE COLUMNS id FROM (SELECT _rowid, id FROM {})", search("$1")),
        format!("PREPARE p AS {}; EXECUTE p ($1)", query("$1")),
    ] {
        client.refuses(&sql, &condition, "never read as SQL");
    }
    client.refuses(&query("(SELECT $1)"), &condition, "a subquery in a filter");

    let statement = Script::new(&query("id > $1")).next().unwrap().unwrap();
    let types = client.0.parameter_types(&statement).unwrap();
    assert_eq!(types[0].as_ref().unwrap().data_type(), &DataType::Int64);
}

#[test]
fn a_value_names_the_columns_of_an_index_and_is_never_its_expression() {
    let mut client = Client::after("CREATE TABLE t AS SELECT 1 AS id, 'a' AS s");
    let call = |key: &str| format!("CALL sys.create_global_index('t', {key}, 'btree')");
    client.refuses(&call("$1"), &Parameters::positional(vec![text("lower(s)")]), "does not exist");
    assert_eq!(client.run(&call("$1"), &[text("ID, s")]), "true");
    assert_eq!(client.run(&call("'lower(s)'"), &[]), "true");
}
