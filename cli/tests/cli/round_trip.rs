//! Random tables of every type go through each kind of file, into a table of the same schema.

use std::sync::Arc;

use fragmenta::Database;
use fragmenta::arrow::array::{ArrayRef, RecordBatch, StringArray};
use fragmenta::arrow::compute::cast;
use fragmenta::arrow::datatypes::{DataType, Field, Schema};
use fragmenta_testkit::{Random, rows_of};

use crate::sandbox::Sandbox;

/// The generator gives these types values that no file can hold: dates beyond any calendar, times beyond a day,
/// negative intervals, and maps with a key twice. Every other type must come back.
const MAY_BE_REFUSED: [&str; 4] = ["Date", "Time", "Interval", "Map"];

const SEEDS: u64 = 12;
const FILES: [&str; 4] = ["t.parquet", "t.csv", "t.jsonl", "t.tsv"];

/// Sends `rows` through `file`, by `export` or by `COPY`. Returns the error if that is refused, and otherwise checks the values.
fn round_trip(rows: &RecordBatch, file: &str, by_copy: bool) -> Result<(), String> {
    let sandbox = Sandbox::new();
    let db = Database::open(sandbox.path("db")).unwrap();
    db.create_table("t", rows.clone()).unwrap();
    let back = db.create_table("back", rows.schema()).unwrap();
    match by_copy {
        true => sandbox.sql(&format!("COPY t TO '{file}'"))?,
        false => sandbox.run(&["export", "db", "t", file])?,
    };
    let import = |flags: &[&str]| sandbox.run(&[&["import", "db", "back", file], flags].concat());
    match import(&[]) {
        // Only the user can tell the last rows of NULLs from a spreadsheet's padding.
        Err(question) if question.contains("rows of bare delimiters") => {
            import(&["--keep-every-row"])?
        }
        outcome => outcome?,
    };
    let found = back.scan().unwrap().collect().unwrap();
    assert_eq!(rows_of(&found), rows_of(rows), "{file} of {}", rows.schema());
    Ok(())
}

/// Repeats the round trip, dropping each column that is refused, until the remaining columns succeed.
fn check(mut rows: RecordBatch, file: &str, by_copy: bool) {
    while let Err(refusal) = round_trip(&rows, file, by_copy) {
        let schema = rows.schema();
        let named = schema
            .fields()
            .iter()
            .position(|field| refusal.contains(&format!("column '{}'", field.name())));
        let index = named.unwrap_or_else(|| panic!("no column is named: {refusal}"));
        let data_type = schema.field(index).data_type().to_string();
        assert!(MAY_BE_REFUSED.iter().any(|name| data_type.contains(name)), "{refusal}");
        rows.remove_column(index);
        if rows.num_columns() == 0 {
            return;
        }
    }
}

#[test]
fn random_tables_come_back_the_same_or_a_refusal_names_the_column() {
    for seed in 0..SEEDS {
        let mut random = Random::new(seed);
        let schema = random.schema();
        let count = random.pick(&[1, 3, 20]);
        let rows = random.batch(&schema, count);
        FILES[..3].iter().for_each(|file| check(rows.clone(), file, seed % 2 == 1));
    }
}

#[test]
fn every_type_of_leaf_comes_back_the_same_or_a_refusal_names_the_column() {
    let types = Random::ordered_types().into_iter().enumerate();
    let mut fields = Vec::from_iter(
        types.map(|(number, data_type)| Field::new(format!("c{number}"), data_type, true)),
    );
    let uuid = Field::new("uuid", DataType::FixedSizeBinary(16), true)
        .with_metadata([("ARROW:extension:name", "arrow.uuid")]);
    fields.extend([Field::new_list("uuids", uuid.clone(), true), uuid]);
    let rows = Random::new(0).batch(&Arc::new(Schema::new(fields)), 40);
    FILES[..3].iter().for_each(|file| check(rows.clone(), file, false));
}

#[test]
fn ordinary_times_come_back_from_every_file() {
    let column = |data_type: &str, texts: [&str; 2]| {
        let texts = StringArray::from(vec![Some(texts[0]), None, Some(texts[1])]);
        let values = cast(&texts, &data_type.parse().unwrap()).unwrap();
        assert_eq!(values.null_count(), 1);
        (data_type.to_owned(), values)
    };
    let rows = RecordBatch::try_from_iter([
        column("Date32", ["0001-01-01", "+12345-06-07"]),
        column("Date64", ["1969-12-31", "9999-12-31"]),
        column("Time32(s)", ["00:00:00", "23:59:59"]),
        column("Time64(ns)", ["00:00:00.000000001", "23:59:59.999"]),
        column("Timestamp(s)", ["0001-01-01T00:00:00", "9999-12-31T23:59:59"]),
        column("Timestamp(s, \"Europe/Paris\")", ["1890-01-01T00:00:00Z", "2024-10-27T01:30:00Z"]),
        column(
            "Timestamp(ns, \"+05:45\")",
            ["1969-12-31T23:59:59.999999999Z", "2262-01-01T00:00:00Z"],
        ),
        column("Interval(YearMonth)", ["-14 months", "0 months"]),
        column("Interval(DayTime)", ["-3 days 0.001 seconds", "25 hours"]),
    ]);
    for (number, file) in FILES.into_iter().enumerate() {
        round_trip(rows.as_ref().unwrap(), file, number % 2 == 0).unwrap();
    }
}

#[test]
fn text_that_looks_like_a_files_own_syntax_comes_back() {
    let texts = [
        None,
        Some(""),
        Some(" "),
        Some("a"),
        Some("NA"),
        Some("\\\""),
        Some("'=1"),
        Some("\r\n\n"),
        Some("a;b|c"),
        None,
    ];
    let texts: ArrayRef = Arc::new(StringArray::from_iter(texts));
    for names in [&["a"][..], &["a", "=b|c"]] {
        let mut columns = vec![texts.clone(); names.len()];
        if let [_, second] = &mut columns[..] {
            // One row has only NULLs, and one has the header's text.
            *second = Arc::new(StringArray::from_iter(
                (0..texts.len()).map(|row| (row == 3).then_some(names[1])),
            ));
        }
        let rows = RecordBatch::try_from_iter(names.iter().zip(columns)).unwrap();
        FILES[1..].iter().for_each(|file| round_trip(&rows, file, false).unwrap());
    }
}
