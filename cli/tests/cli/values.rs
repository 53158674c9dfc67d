//! A value in a text file is imported exactly, or the import is refused.

use std::sync::Arc;

use fragmenta::Database;
use fragmenta::arrow::datatypes::{DataType, Field, Schema};

use crate::sandbox::{Sandbox, imported};

#[test]
fn a_new_column_keeps_every_digit() {
    for (values, data_type, first) in [
        ("99999999999999.99 0.5", "Decimal128(38, 2)", "99999999999999.99"),
        ("1.000000000000000001 1e2", "Decimal128(38, 18)", "1.000000000000000001"),
        ("9007199254740993 0.5", "Decimal128(38, 1)", "9007199254740993.0"),
        ("0.30000000000000004 1e300", "Float64", "0.30000000000000004"),
        ("1.000000000000000056e-01", "Float64", "0.1"),
        ("1.000000000000000001 1e300", "Utf8", "\"1.000000000000000001\""),
        ("1e-400", "Utf8", "\"1e-400\""),
    ] {
        let csv = format!("n\n{}", values.replace(' ', "\n"));
        let json: String = values.split(' ').map(|value| format!("{{\"n\":{value}}}\n")).collect();
        for (file, content) in [("a.csv", csv), ("a.jsonl", json)] {
            let (types, rows) = imported(file, content).unwrap();
            assert_eq!(
                (&*types, rows.lines().next().unwrap()),
                (data_type, &*format!("{{\"n\":{first}}}"))
            );
        }
    }
}

#[test]
fn a_new_column_takes_a_unit_that_holds_its_times() {
    for (values, data_type) in [
        ("9999-12-31 23:59:59.999999\n0001-01-01", "Timestamp(µs)"),
        ("2020-01-01 00:00:00.123456789", "Timestamp(ns)"),
        ("2020-01-01 00:00:00.123456789\n9999-12-31", "Utf8"),
        ("2020-01-01 00:00:00.1234567891", "Utf8"),
    ] {
        assert_eq!(imported("a.csv", format!("t\n{values}")).unwrap().0, data_type);
    }
}

#[test]
fn a_column_takes_a_value_whole_or_refuses_it() {
    let (sandbox, uuid) = (Sandbox::new(), "123e4567-e89b-12d3-a456-426614174000");
    let cases = [
        ("Timestamp(µs)", "2024-01-01 09:00:00+05:00", None),
        ("Timestamp(µs)", "2024-01-01T09:00:00Z", Some("2024-01-01T09:00:00")),
        ("Timestamp(ms)", "9999-12-31", Some("9999-12-31T00:00:00")),
        ("Timestamp(ns)", "9999-12-31", None),
        ("Timestamp(s, \"UTC\")", "2024-01-01 09:00:00+05:00", Some("2024-01-01T04:00:00Z")),
        ("Timestamp(s, \"Europe/Paris\")", "1890-01-01T00:00:00Z", Some("1890-01-01T00:00:00Z")),
        ("Date32", "2024-01-01T05:00:00+05:00", None),
        ("Time64(ns)", "5", None),
        ("Interval(YearMonth)", "5", None),
        ("Duration(s)", "P1DT2H", Some("PT93600S")),
        ("Duration(s)", "PT0.5S", None),
        ("Int32", "2.7", None),
        ("Float32", "0.123456789012", Some("0.12345679")),
        ("Float32", "1e39", None),
        ("Float64", "9007199254740993", None),
        ("Decimal256(76, 2)", "1.005", None),
        ("Decimal128(5, 2)", "1e-40", None),
        ("Decimal128(5, 2)", "1.5E2", Some("150.00")),
        ("Binary", "\\x00FF", Some("00ff")),
        ("Binary", "text", None),
        ("FixedSizeBinary(16)", uuid, Some(uuid)),
    ];
    let db = Database::open(sandbox.path("db")).unwrap();
    for (number, (data_type, text, expected)) in cases.into_iter().enumerate() {
        let (table, mut field) =
            (format!("t{number}"), Field::new("v", data_type.parse().unwrap(), true));
        if text == uuid {
            field.metadata_mut().insert("ARROW:extension:name", "arrow.uuid");
        }
        db.create_table(table.as_str(), Schema::new(vec![field])).unwrap();
        sandbox.write("a.csv", format!("v\n{text}\n"));
        sandbox.write("a.jsonl", serde_json::json!({"v": text}).to_string());
        for file in ["a.csv", "a.jsonl"] {
            let outcome = sandbox.run(&["import", "db", &table, file]);
            assert_eq!(outcome.is_ok(), expected.is_some(), "{text} as {data_type}: {outcome:?}");
            assert!(outcome.err().is_none_or(|error| error.contains("column 'v'")));
        }
        if let Some(expected) = expected {
            assert_eq!(sandbox.rows(&format!("SELECT * FROM {table}")), [expected; 2].join("\n"));
        }
    }
    let drawn = sandbox.run(&["sql", "db", "-c", &format!("SELECT * FROM t{}", cases.len() - 1)]);
    assert!(drawn.unwrap().contains(uuid));
}

#[test]
fn json_has_nan_and_the_infinities_bare_or_in_quotes() {
    let lines = r#"{"x":NaN,"s":"NaN"} {"x":-Infinity,"s":"\"}NaN:"} {"x":"inf"} {"x":1}"#;
    let rows = r#"{"x":"NaN","s":"NaN"} {"x":"-inf","s":"\"}NaN:"} {"x":"inf","s":null} {"x":1.0,"s":null}"#;
    for content in [lines.replace(' ', "\n"), format!("[{}]", lines.replace(' ', ","))] {
        assert_eq!(
            imported("a.json", content).unwrap(),
            ("Float64 Utf8".into(), rows.replace(' ', "\n"))
        );
    }
}

#[test]
fn a_json_object_fills_a_map_column() {
    let sandbox = Sandbox::new();
    let [key, value] = [("key", false), ("value", true)]
        .map(|(name, is_nullable)| Arc::new(Field::new(name, DataType::Int32, is_nullable)));
    let schema = Schema::new(vec![Field::new_map("m", "entries", key, value, false, true)]);
    Database::open(sandbox.path("db")).unwrap().create_table("t", schema).unwrap();
    let rows = "{\"m\":{\"2\":1,\"1\":null}}\n{\"m\":{}}\n{\"m\":null}";
    sandbox.write("a.jsonl", rows);
    sandbox.run(&["import", "db", "t", "a.jsonl"]).unwrap();
    assert_eq!(sandbox.sql("SELECT * FROM t").unwrap(), rows);
    sandbox.write("a.jsonl", "{\"m\":{\"x\":1}}");
    assert!(
        sandbox.run(&["import", "db", "t", "a.jsonl"]).unwrap_err().contains("line 1: column 'm'")
    );
}
