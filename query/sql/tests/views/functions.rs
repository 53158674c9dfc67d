//! Registered functions in a view's query, and computed columns of a materialized view.

use std::sync::{Arc, Mutex};

use fragmenta::arrow::array::{AsArray, RecordBatch};
use fragmenta::arrow::compute::{cast, kernels::length::length};
use fragmenta::arrow::datatypes::DataType;
use fragmenta::{Database, Function};

use crate::client::Client;

const DOCUMENTS: &str = "CREATE TABLE documents (id INT, body TEXT); INSERT INTO documents VALUES (1, 'one|two|three'), (2, 'four|two')";
const CHUNKS: &str = "SELECT id, unnest(string_to_array(body, '|')) AS chunk FROM documents";
const EDIT: &str = "UPDATE documents SET body = 'one|eleven|three' WHERE id = 1";

/// The function `embed`, which returns a text's length and records the text.
#[derive(Default)]
struct Model(Arc<Mutex<Vec<String>>>);

impl Model {
    fn client(&self, database: &Database, version: u32) -> Client {
        let seen = self.0.clone();
        let embed = move |rows: &RecordBatch| {
            let texts = cast(rows.column(0), &DataType::Utf8)?;
            seen.lock()
                .unwrap()
                .extend(texts.as_string::<i32>().iter().flatten().map(str::to_owned));
            Ok(length(&texts)?)
        };
        Client::new(&database.with_function(Function::new(
            "embed",
            version,
            DataType::Int32,
            embed,
        )))
    }

    fn take_texts(&self) -> Vec<String> {
        let mut texts = std::mem::take(&mut *self.0.lock().unwrap());
        texts.sort();
        texts
    }
}

#[test]
fn only_a_changed_chunk_is_embedded_again() {
    let (model, database) = (Model::default(), Database::in_memory());
    let mut client = model.client(&database, 1);
    client.run(&format!("{DOCUMENTS}; CREATE MATERIALIZED VIEW v AS SELECT id, chunk, embed(chunk) AS vector FROM ({CHUNKS})"));
    assert_eq!(model.take_texts(), ["four", "one", "three", "two"]);
    assert_eq!(
        model.client(&database, 1).run(&format!("{EDIT}; REFRESH MATERIALIZED VIEW v")),
        ["incremental 1 1"]
    );
    assert_eq!(model.take_texts(), ["eleven"]);
    assert_eq!(client.run("REFRESH MATERIALIZED VIEW v WITH (full = true)"), ["rebuild 0 0"]);
    assert!(model.take_texts().is_empty());
    assert_eq!(
        client.sorted("SELECT * FROM v"),
        ["1 eleven 6", "1 one 3", "1 three 5", "2 four 4", "2 two 3"]
    );

    Client::new(&database).refuses(
        "DELETE FROM documents WHERE id = 2; REFRESH MATERIALIZED VIEW v",
        "version 1 of the function embed",
    );
    assert_eq!(model.client(&database, 2).run("REFRESH MATERIALIZED VIEW v"), ["rebuild 0 2"]);
    assert_eq!(model.take_texts(), ["eleven", "one", "three"]);
}

#[test]
fn a_row_that_a_refresh_leaves_keeps_its_computed_cells() {
    let (model, database) = (Model::default(), Database::in_memory());
    let mut client = model.client(&database, 1);
    client.run(&format!(
        "{DOCUMENTS}; CREATE MATERIALIZED VIEW v AS {CHUNKS}; ALTER TABLE v ADD COLUMN vector AS embed(chunk); REFRESH COLUMN vector ON v"
    ));
    assert_eq!(model.take_texts().len(), 5);
    client.run(&format!("{EDIT}; REFRESH MATERIALIZED VIEW v; REFRESH COLUMN vector ON v"));
    assert_eq!(model.take_texts(), ["eleven"]);
    client.run("REFRESH MATERIALIZED VIEW v WITH (full = true); REFRESH COLUMN vector ON v");
    assert!(model.take_texts().is_empty());
    assert_eq!(
        client.sorted("SELECT chunk, vector FROM v WHERE id = 1"),
        ["eleven 6", "one 3", "three 5"]
    );
}

#[test]
fn a_refresh_that_fails_does_not_pay_for_its_calls_again() {
    let (model, database) = (Model::default(), Database::in_memory());
    let mut client = model.client(&database, 1);
    client.run(&format!(
        "{DOCUMENTS}; CREATE MATERIALIZED VIEW v AS SELECT chunk, 12 / (embed(chunk) - 1) AS n FROM ({CHUNKS})"
    ));
    model.take_texts();
    client.run("INSERT INTO documents VALUES (3, 'seven'), (4, 'a')");
    for _ in 0..3 {
        client.refuses("REFRESH MATERIALIZED VIEW v", "zero");
    }
    assert_eq!(model.take_texts(), ["a", "seven"]);
    assert_eq!(
        client.run("DELETE FROM documents WHERE id = 4; REFRESH MATERIALIZED VIEW v"),
        ["incremental 1 0"]
    );
    assert!(model.take_texts().is_empty());
    assert_eq!(client.run("SELECT n FROM v WHERE chunk = 'seven'"), ["3"]);
}
