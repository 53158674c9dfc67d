//! Tables that several tests start from.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use fragmenta::arrow::array::{
    ArrayRef, AsArray, Int64Array, RecordBatch, StringArray, UInt64Array,
};
use fragmenta::arrow::compute::cast;
use fragmenta::arrow::datatypes::{DataType, Int64Type, Schema};
use fragmenta::{
    CompactionOptions, CompactionOutcome, IndexSpec, Operand, Outcome, Pending, Predicate, Scan,
    Table, VacuumOptions, Version, WriteOptions, col, point,
};
use fragmenta_filter::{Compiler, Expression, Formula};
use fragmenta_testkit::{OpenDatabase, TestStore};

/// Rows with `id`, `key` = `id` % 10, and `name`.
pub(crate) fn rows(ids: Range<i64>) -> RecordBatch {
    let columns: [(&str, ArrayRef); 3] = [
        ("id", Arc::new(Int64Array::from_iter_values(ids.clone()))),
        ("key", Arc::new(Int64Array::from_iter_values(ids.clone().map(|id| id % 10)))),
        ("name", Arc::new(StringArray::from_iter_values(ids.map(|id| format!("name {id}"))))),
    ];
    RecordBatch::try_from_iter_with_nullable(
        columns.map(|(name, values)| (name, values, name != "id")),
    )
    .unwrap()
}

/// An index of any method on a column of numbers. A method that does not accept numbers gets a formula of the column.
pub(crate) fn spec(method: &str, column: &str) -> IndexSpec {
    let computed = |text: &str, data_type: DataType| {
        let formula = Formula::new(text, [column], data_type, 1);
        Operand::Computed(formula.clone(), Arc::new(Cast(formula)))
    };
    let key = match method {
        "ngram" | "fm" | "fts" => computed("text($1)", DataType::Utf8),
        "label_list" => computed("list($1)", DataType::new_list(DataType::Int64, true)),
        "ivf_flat" | "ivf_rq" | "ivf_sq" => {
            computed("vector($1)", DataType::new_list(DataType::Float32, true))
        }
        "rtree" => point(column, column),
        _ => col(column),
    };
    IndexSpec::new(method, [key])
}

/// Reads every formula as a cast of its column to its type. Text is repeated three times, so that it has an n-gram.
#[derive(Debug)]
pub(crate) struct Casts;

impl Compiler for Casts {
    fn compile(&self, formula: &Formula, _: &Schema) -> Result<Arc<dyn Expression>, Failure> {
        Ok(Arc::new(Cast(formula.clone())))
    }
}

type Failure = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug)]
struct Cast(Formula);

impl fmt::Display for Cast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Expression for Cast {
    fn columns(&self) -> Vec<String> {
        self.0.columns.clone()
    }

    fn evaluate(&self, input: &RecordBatch) -> Result<ArrayRef, Failure> {
        let values = cast(input.column(0), &self.0.data_type)?;
        Ok(match values.as_string_opt::<i32>() {
            Some(texts) => {
                Arc::new(texts.iter().map(|text| Some(text?.repeat(3))).collect::<StringArray>())
            }
            None => values,
        })
    }
}

/// Creates the table `t` from [`rows`], with the given row count and fragment size.
pub(crate) fn table(count: i64, rows_per_fragment: u32) -> (TestStore, Table) {
    let store = TestStore::new();
    let table = store.open().with_compiler(Arc::new(Casts)).create_table_with(
        "t",
        rows(0..count),
        &WriteOptions::new().rows_per_fragment(rows_per_fragment),
    );
    (store, table.unwrap())
}

/// The table `t`, as another process sees it.
pub(crate) fn reopen(store: &TestStore) -> Table {
    store.client().open().table("t").unwrap()
}

pub(crate) fn ids(scan: Scan) -> Vec<i64> {
    scan.select(["id"]).collect().unwrap().column(0).as_primitive::<Int64Type>().values().to_vec()
}

pub(crate) fn version(table: &Table) -> u64 {
    table.snapshot().unwrap().version().get()
}

/// Prepares to set `key`, in the rows with these row ids.
pub(crate) fn set_key(table: &Table, ids: &[u64], key: i64) -> Pending {
    set(table, ids, "key", Arc::new(Int64Array::from_value(key, ids.len())))
}

/// Prepares to set `name`, in the rows with these row ids.
pub(crate) fn set_name(table: &Table, ids: &[u64], name: &str) -> Pending {
    set(table, ids, "name", Arc::new(StringArray::new_repeated(name, ids.len())))
}

fn set(table: &Table, ids: &[u64], column: &str, values: ArrayRef) -> Pending {
    let rows = RecordBatch::try_from_iter([
        ("_rowid", Arc::new(UInt64Array::from(ids.to_vec())) as ArrayRef),
        (column, values),
    ]);
    table.snapshot().unwrap().prepare_update(rows.unwrap()).unwrap()
}

pub(crate) fn commit(table: &Table, change: Pending) -> fragmenta::Result<Outcome> {
    table.commit("test", [change])
}

pub(crate) fn compact(table: &Table) -> CompactionOutcome {
    table.compact(&CompactionOptions::default()).unwrap()
}

pub(crate) fn ids_where(table: &Table, filter: Predicate) -> Vec<i64> {
    ids(table.scan().unwrap().filter(filter))
}

/// Removes every old version and unfinished write, and trims the log to the given number of entries.
pub(crate) fn everything(log_entries: u64) -> VacuumOptions {
    let mut options = VacuumOptions::default();
    (options.before_version, options.delete_unverified, options.log_entries) =
        (Some(Version::new(u64::MAX)), true, log_entries);
    options
}

pub(crate) fn assert_sound(table: &Table) {
    let damage = table.verify().unwrap();
    assert!(damage.is_empty(), "{damage:?}");
}

#[track_caller]
pub(crate) fn assert_refused<T: fmt::Debug>(outcome: fragmenta::Result<T>, words: &[&str]) {
    let message = outcome.unwrap_err().to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

#[track_caller]
pub(crate) fn assert_conflict<T: fmt::Debug>(outcome: fragmenta::Result<T>) {
    assert!(matches!(outcome, Err(fragmenta::Error::Conflict { .. })), "{outcome:?}");
}
