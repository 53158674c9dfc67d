//! Changes to a table's definition. The expected values are computed here.

mod columns;
mod renames;
mod types;

use fragmenta::arrow::array::{Array, ArrayRef, RecordBatch};
use fragmenta::arrow::util::display::{ArrayFormatter, FormatOptions};
use fragmenta::{Database, Snapshot, Table};
use fragmenta_format::{Definition, Object};

fn printed(values: &dyn Array) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    let formatter = ArrayFormatter::try_new(values, &options).unwrap();
    (0..values.len()).map(|row| formatter.value(row).to_string()).collect()
}

fn column_at(snapshot: &Snapshot, name: &str) -> Vec<String> {
    printed(snapshot.scan().select([name]).collect().unwrap().column(0))
}

fn column(table: &Table, name: &str) -> Vec<String> {
    column_at(&table.snapshot().unwrap(), name)
}

fn one_column(name: &str, values: ArrayRef) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable([(name, values, true)]).unwrap()
}

fn files(database: &Database, suffix: &str) -> usize {
    let all = database.store().inventory("tables").unwrap();
    all.iter().filter(|file| file.path.ends_with(suffix)).count()
}

fn view_of(table: &Table, object: Object, read: &str) -> Definition {
    let mut view = Definition::new(object);
    view.dependencies.push(table.snapshot().unwrap().as_dependency(|name| name == read));
    view
}
