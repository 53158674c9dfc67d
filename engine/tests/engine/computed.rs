//! Computed columns: what a refresh costs, and what it survives.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use fragmenta::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use fragmenta::arrow::datatypes::{DataType, Int64Type};
use fragmenta::{
    ColumnOptions, ColumnResult, ColumnTask, Error, Function, IndexSpec, MaintenanceKind, RowId,
    Table, WriteOptions, col,
};
use fragmenta_testkit::{OpenDatabase, TestStore};

use crate::fixtures::*;

fn times(factor: i64, rows: &RecordBatch) -> ArrayRef {
    Arc::new(rows.column(0).as_primitive::<Int64Type>().unary::<_, Int64Type>(|key| key * factor))
}

/// Multiplies by its version, and counts the rows that it is given.
fn scale(version: u32, calls: &Arc<AtomicUsize>) -> Function {
    let calls = calls.clone();
    Function::new("scale", version, DataType::Int64, move |rows| {
        calls.fetch_add(rows.num_rows(), Ordering::Relaxed);
        Ok(times(version.into(), rows))
    })
}

fn with(store: &TestStore, function: Function) -> Table {
    store.open().with_function(function).table("t").unwrap()
}

/// Returns the table with `twice` computed, and a closure that counts the rows computed since its last call.
fn filled(count: i64, rows_per_fragment: u32) -> (TestStore, Table, impl Fn() -> usize) {
    let ((store, _), calls) = (table(count, rows_per_fragment), Arc::default());
    let table = with(&store, scale(2, &calls));
    table.add_computed_column("twice", scale(2, &calls).of(["key"])).unwrap();
    assert_eq!(table.refresh_column("twice").unwrap().rows_computed, count as u64);
    assert_eq!(calls.swap(0, Ordering::Relaxed), count as usize);
    (store, table, move || calls.swap(0, Ordering::Relaxed))
}

fn values(table: &Table, column: &str) -> Vec<Option<i64>> {
    table
        .scan()
        .unwrap()
        .select([column])
        .collect()
        .unwrap()
        .column(0)
        .as_primitive::<Int64Type>()
        .iter()
        .collect()
}

fn assert_multiple(table: &Table, column: &str, factor: i64) {
    let expected: Vec<_> =
        values(table, "key").iter().map(|key| key.map(|key| key * factor)).collect();
    assert_eq!(values(table, column), expected);
}

fn stale(table: &Table, column: &str) -> Vec<u64> {
    table.snapshot().unwrap().stale_rows(column).unwrap().into_iter().map(RowId::get).collect()
}

fn only_task(table: &Table) -> ColumnTask {
    let plan = table.plan_column_refresh("twice", &ColumnOptions::new()).unwrap();
    let [task] = &plan.stages.concat()[..] else { panic!("{plan:?}") };
    ColumnTask::from_bytes(&task.to_bytes()).unwrap()
}

fn run(table: &Table) -> ColumnResult {
    ColumnResult::from_bytes(&table.run_column_task(&only_task(table)).unwrap().to_bytes()).unwrap()
}

#[test]
fn a_hundred_rows_changed_all_over_the_table_are_a_hundred_computed() {
    let (_, table, calls) = filled(10_000, 100);
    commit(&table, set_key(&table, &Vec::from_iter((0..100).map(|n| n * 101)), 77)).unwrap();
    commit(&table, set_name(&table, &[1, 2, 3], "no input")).unwrap();
    let outcome = table.refresh_column("twice").unwrap();
    assert_eq!((outcome.rows_computed, outcome.fragments_touched, calls()), (100, 100, 100));
    assert_multiple(&table, "twice", 2);

    let again = table.refresh_column("twice").unwrap();
    assert_eq!((again.rows_computed, again.version, calls()), (0, outcome.version, 0));
    assert_sound(&table);
}

#[test]
fn a_program_without_the_function_reads_writes_and_maintains_the_table() {
    let (store, table, calls) = filled(10, 5);
    let other = reopen(&store);
    let unrefreshed = other.append_with(rows(10..12), &WriteOptions::new().refresh(true));
    assert!(
        matches!(unrefreshed, Err(Error::Unindexed { cause, .. }) if cause.contains("'twice'"))
    );
    commit(&other, set_key(&other, &[3], 50)).unwrap();
    other.maintenance().run().unwrap();
    compact(&other);
    assert_eq!((values(&other, "twice")[3], stale(&other, "twice")), (Some(6), vec![3, 10, 11]));
    let error = other.refresh_column("twice").unwrap_err().to_string();
    assert!(
        error.contains("'twice' is computed by scale(key), version 2: this program lacks"),
        "{error}"
    );

    table.refresh_column("twice").unwrap();
    assert_eq!(calls(), 3);
}

#[test]
fn a_new_version_makes_every_row_stale_and_fails_a_refresh_by_the_old() {
    let (store, old, _) = filled(6, 3);
    old.append(rows(6..7)).unwrap();
    let (result, triple) = (run(&old), scale(3, &Arc::default()));
    let new = with(&store, triple.clone());
    assert!(new.refresh_column("twice").unwrap_err().to_string().contains("has version 3"));

    new.set_computation("twice", triple.of(["key"])).unwrap();
    assert!(matches!(old.commit_column_result(result), Err(Error::Conflict { .. })));
    assert_eq!((stale(&new, "twice").len(), values(&new, "twice")[1]), (7, Some(2)));
    assert_eq!(new.refresh_column("twice").unwrap().rows_computed, 7);
    assert_multiple(&new, "twice", 3);
}

#[test]
fn a_function_that_goes_wrong_stores_nothing_and_the_other_tasks_count() {
    type Fault = fn(&RecordBatch) -> Result<ArrayRef, Box<dyn std::error::Error + Send + Sync>>;
    let faults: [(Fault, &str); 4] = [
        (|_| Err("the model is down".into()), "the model is down"),
        (|_| panic!("out of {}", "range"), "panicked: out of range"),
        (
            |rows| Ok(Arc::new(StringArray::new_repeated("1", rows.num_rows()))),
            "type Utf8, not Int64",
        ),
        (|_| Ok(Arc::new(Int64Array::from(vec![1]))), "1 values for 3 rows"),
    ];
    for (fault, cause) in faults {
        let ((store, _), calls) = (table(9, 9), Arc::default());
        let faulty = Function::new("scale", 2, DataType::Int64, move |rows| {
            if rows.column(0).as_primitive::<Int64Type>().values().contains(&4) {
                fault(rows)
            } else {
                Ok(times(2, rows))
            }
        });
        let table = with(&store, faulty.clone());
        table.add_computed_column("twice", faulty.of(["key"])).unwrap();
        let error = table
            .refresh_column_with("twice", &ColumnOptions::new().rows_per_task(3))
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("column 'twice' cannot be computed in the rows with _rowid 3, 4, 5")
                && error.contains(cause),
            "{error}"
        );
        assert_eq!(values(&table, "twice")[2..7], [Some(4), None, None, None, Some(12)]);

        with(&store, scale(2, &calls)).refresh_column("twice").unwrap();
        assert_eq!(calls.load(Ordering::Relaxed), 3);
        assert_multiple(&table, "twice", 2);
    }
}

#[test]
fn values_commit_only_for_rows_that_nobody_else_touched() {
    let (_, table, calls) = filled(8, 4);
    commit(&table, set_key(&table, &[0, 1, 2, 5, 6], 20)).unwrap();
    let (task, slow) = (only_task(&table), run(&table));
    commit(&table, set_key(&table, &[0, 1], 30)).unwrap();
    table
        .refresh_column_with("twice", &ColumnOptions::new().filter(col("id").is_in([1, 2])))
        .unwrap();
    table.delete(col("id").eq(5)).unwrap();
    compact(&table);

    let outcome = table.commit_column_result(slow.clone()).unwrap();
    assert_eq!((outcome.rows_computed, stale(&table, "twice")), (1, vec![0]));
    assert_eq!(values(&table, "twice"), [0, 60, 40, 6, 8, 40, 14].map(Some));
    assert_eq!(table.commit_column_result(slow).unwrap(), outcome);

    calls();
    table.commit_column_result(table.run_column_task(&task).unwrap()).unwrap();
    assert_eq!(calls(), 1);
    assert_multiple(&table, "twice", 2);
}

#[test]
fn a_restore_brings_back_what_was_stale() {
    let (_, table, _) = filled(6, 3);
    let then = commit(&table, set_key(&table, &[4], 9)).unwrap().version;
    table.refresh_column("twice").unwrap();
    commit(&table, set_key(&table, &[1], 9)).unwrap();
    table.drop_columns(&["key", "twice"]).unwrap();
    table.restore(then).unwrap();
    assert_eq!((stale(&table, "twice"), values(&table, "twice")[4]), (vec![4], Some(8)));
}

#[test]
fn maintenance_refreshes_a_chain_in_order_and_then_its_index() {
    let (_, table, calls) = filled(40, 40);
    table.add_computed_column("again", scale(2, &Arc::default()).of(["twice"])).unwrap();
    table.create_index("by_again", IndexSpec::btree("again")).unwrap();
    table.set_properties(&[("global-index.column-update-action", Some("THROW_ERROR"))]).unwrap();
    commit(&table, set_key(&table, &[7], 100)).unwrap();

    let planned: Vec<MaintenanceKind> =
        table.maintenance().plan().unwrap().into_iter().map(|job| job.work).collect();
    assert_eq!(
        planned,
        [
            MaintenanceKind::RefreshColumn("twice".into()),
            MaintenanceKind::RefreshColumn("again".into()),
            MaintenanceKind::RefreshIndex("by_again".into())
        ]
    );
    assert!(table.maintenance().run().unwrap().into_iter().map(|job| job.work).eq(planned));
    assert_eq!((calls(), ids_where(&table, col("again").eq(400))), (41, vec![7]));
    assert!(table.maintenance().plan().unwrap().is_empty());

    table.append_with(rows(40..41), &WriteOptions::new().refresh(true)).unwrap();
    assert!(table.snapshot().unwrap().freshness().iter().all(|derived| derived.rows().stale == 0));
    assert_multiple(&table, "again", 4);
}

#[test]
fn small_refreshes_are_folded_and_large_tasks_are_not() {
    let files = |table: &Table| table.snapshot().unwrap().fragments()[0].metadata().files.len();
    let (_, table, _) = filled(50_000, 50_000);
    let everything = ColumnOptions::new().filter(col("id").ge(0)).rows_per_task(5000);
    table.drop_columns(&["twice"]).unwrap();
    compact(&table);
    table.add_computed_column("twice", scale(2, &Arc::default()).of(["key"])).unwrap();
    table.refresh_column_with("twice", &everything).unwrap();
    assert_eq!(files(&table), 11);
    for row in 0..30 {
        commit(&table, set_key(&table, &[row], 11)).unwrap();
        table.refresh_column("twice").unwrap();
        assert!((12..=20).contains(&files(&table)));
    }
    assert_multiple(&table, "twice", 2);
}

#[test]
fn a_write_may_have_a_computed_column_only_as_nulls() {
    let (_, table, _) = filled(2, 2);
    let row = |twice: Option<i64>| {
        let columns = [("id", Some(2)), ("twice", twice)];
        RecordBatch::try_from_iter(
            columns
                .map(|(name, value)| (name, Arc::new(Int64Array::from(vec![value])) as ArrayRef)),
        )
        .unwrap()
    };
    let options = WriteOptions::new();
    for refused in [
        table.append(row(Some(1))),
        table.overwrite(row(Some(1)), &options),
        table.upsert(row(Some(1)), &["id"], &options),
    ] {
        assert_eq!(
            refused.unwrap_err().to_string(),
            "column 'twice' is computed, and cannot be written"
        );
    }
    assert_eq!(table.append(row(None)).unwrap().rows_inserted, 1);
}
