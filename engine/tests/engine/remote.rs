//! The requests made to a remote store, and work that runs in other processes.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use fragmenta::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use fragmenta::{
    ColumnOptions, Error, Executor, IndexSpec, Result, StagedRows, Table, Task, Version,
    WriteOptions, col,
};
use fragmenta_testkit::{OpenDatabase, TestStore};

use crate::fixtures::*;

/// A value that does not compress.
fn noise(row: i64) -> i64 {
    let mixed = (row + 1).wrapping_mul(0x2545_f491_4f6c_dd1d);
    (mixed ^ (mixed >> 29)).wrapping_mul(0x2545_f491_4f6c_dd1d)
}

/// Rows of noise in the columns `c0`, `c1` and so on.
fn noisy_rows(columns: i64, rows: Range<i64>) -> RecordBatch {
    RecordBatch::try_from_iter((0..columns).map(|column| {
        let values = rows.clone().map(|row| noise(row * columns + column));
        (format!("c{column}"), Arc::new(Int64Array::from_iter_values(values)) as ArrayRef)
    }))
    .unwrap()
}

fn reads_of_layers(store: &TestStore) -> usize {
    store.take_requests().iter().filter(|request| request.path.contains("/data/")).count()
}

#[test]
fn a_warm_lookup_takes_three_round_trips() {
    let store = TestStore::new();
    let near = store.open().create_table("t", noisy_rows(2, 0..100_000)).unwrap();
    near.create_index("i", IndexSpec::btree("c0").with("num_segments", 1)).unwrap();
    let far = store.client().remote();
    let table = far.open().table("t").unwrap();
    let look_up = |row: i64| {
        let found = table.scan().unwrap().filter(col("c0").eq(noise(2 * row))).collect().unwrap();
        assert_eq!(found.columns(), noisy_rows(2, row..row + 1).columns());
    };
    look_up(5);
    // One to see that nothing was committed, one for a page of the index, and one for a page of each column.
    assert_eq!(far.round_trips(|| look_up(30_000)), 3);
    assert_eq!(far.round_trips(|| look_up(30_000)), 1);
}

#[test]
fn a_small_file_takes_one_request_and_a_large_one_about_one_for_each_column() {
    for (columns, rows, requests) in [(30, 10, 1), (100, 1000, 1), (8, 20_000, 1 + 8)] {
        let (store, rows) = (TestStore::new(), noisy_rows(columns, 0..rows));
        store.open().create_table("t", rows.clone()).unwrap();
        let far = store.client().remote();
        let found = far.open().table("t").unwrap().scan().unwrap().collect().unwrap();
        assert_eq!(found.columns(), rows.columns());
        assert_eq!(reads_of_layers(&far), requests, "{columns} columns");
    }
}

#[test]
fn damage_in_a_small_file_fails_only_the_reads_that_need_the_damaged_block() {
    let store = TestStore::new();
    store.open().create_table("t", noisy_rows(2, 0..100)).unwrap();
    let path = store.paths().into_iter().find(|path| path.contains("/data/")).unwrap();
    let mut bytes = store.file(&path).unwrap().to_vec();
    bytes[100] ^= 1;
    store.overwrite(&path, Some(&bytes));
    let scan = store.client().remote().open().table("t").unwrap().scan().unwrap();
    assert_eq!(scan.clone().select(["c1"]).collect().unwrap().num_rows(), 100);
    assert!(matches!(scan.select(["c0"]).collect(), Err(Error::Corrupt { .. })));
}

#[test]
fn opening_takes_as_many_round_trips_at_a_hundred_versions_as_at_ten_thousand() {
    let (store, table) = table(3, 3);
    let open_at = |versions: u64| {
        while version(&table) < versions {
            table.set_properties(&[("note", Some("x"))]).unwrap();
        }
        let far = store.client().remote();
        far.round_trips(|| assert_eq!(version(&far.open().table("t").unwrap()), versions))
    };
    assert_eq!(open_at(100), open_at(10_000));
}

#[test]
fn a_remote_handle_sees_every_commit_however_far_behind_it_is() {
    let (store, table) = table(3, 3);
    let far = store.client().remote().open().table("t").unwrap();
    for (commits, trims) in [(0, false), (1, false), (300, false), (5, true)] {
        (0..commits).for_each(|_| drop(table.set_properties(&[("note", Some("x"))])));
        trims.then(|| table.vacuum(&everything(1)).unwrap());
        assert_eq!(version(&far), version(&table));
    }
}

#[test]
fn scattered_rows_are_read_in_few_requests() {
    let (store, _) = table(200_000, 200_000);
    let requests = |client: TestStore| {
        let (head, wanted) = (
            client.open().table("t").unwrap().snapshot().unwrap(),
            Vec::from_iter((0..40).map(|n| fragmenta::RowId::new(n * 5000))),
        );
        client.take_requests();
        assert_eq!(head.take(&wanted, ["name"]).unwrap().num_rows(), 40);
        client.take_requests().len()
    };
    let (near, far) = (requests(store.client()), requests(store.client().remote()));
    assert!(far * 4 < near, "{far} requests, and {near} to a store that is near");
}

/// The round trips that `work` takes on a table with the given number of partitions, each of two small fragments.
fn round_trips_over(partitions: i64, work: impl Fn(&Table, RecordBatch)) -> usize {
    let (store, rows) = (TestStore::new(), noisy_rows(2, 0..partitions));
    let options = WriteOptions::new().partition_by(["c0"]);
    store
        .open()
        .create_table_with("t", rows.clone(), &options)
        .unwrap()
        .append(rows.clone())
        .unwrap();
    let far = store.client().remote();
    let table = far.open().table("t").unwrap();
    far.round_trips(|| work(&table, rows))
}

#[test]
fn work_on_many_small_files_takes_about_as_many_round_trips_as_on_two() {
    type Work = fn(&Table, RecordBatch);
    let works: [(&str, Work); 5] = [
        ("append", |table, rows| assert!(table.append(rows).is_ok())),
        ("index", |table, _| assert!(table.create_index("i", IndexSpec::btree("c1")).is_ok())),
        ("compact", |table, _| assert!(compact(table).fragments_added > 1)),
        ("changes", |table, rows| {
            let changes = table.changes(Version::new(1), Version::new(2)).unwrap();
            assert_eq!(
                changes.map(|batch| batch.unwrap().num_rows()).sum::<usize>(),
                rows.num_rows()
            );
        }),
        ("small fragments", |table, rows| {
            let options = WriteOptions::new().rows_per_fragment(1);
            table.database().create_table_with("u", rows, &options).unwrap();
        }),
    ];
    std::thread::scope(|scope| {
        for (name, work) in works {
            scope.spawn(move || {
                let (few, many) = (round_trips_over(2, work), round_trips_over(40, work));
                // On a busy machine, requests that do not wait for each other may still start far apart.
                assert!(many < few + 10, "{name} took {many} round trips, and {few} on two files");
            });
        }
    });
}

/// Runs each task twice, in a client of its own, and reports both.
#[derive(Debug)]
struct Speculative(TestStore, AtomicUsize);

impl Executor for Speculative {
    fn workers(&self) -> usize {
        2
    }

    fn run(&self, tasks: &[Task], done: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.1.fetch_add(tasks.len(), Ordering::Relaxed);
        let run = |task: &Task| {
            self.0
                .client()
                .open()
                .with_compiler(Arc::new(Casts))
                .run_task(&Task::from_bytes(&task.to_bytes())?)
        };
        let results = tasks.iter().chain(tasks).map(run).collect::<Result<Vec<Vec<u8>>>>()?;
        results.iter().try_for_each(|result| done(result))
    }
}

#[test]
fn tasks_that_an_executor_runs_twice_commit_once() {
    let (store, near) = table(140_000, 35_000);
    let executor = Arc::new(Speculative(store.clone(), AtomicUsize::new(0)));
    let table = near.database().with_executor(executor.clone()).table("t").unwrap();
    let tasks = || executor.1.swap(0, Ordering::Relaxed);

    assert_eq!(
        (table.create_index("by_id", IndexSpec::btree("id")).unwrap().segments_added, tasks()),
        (2, 2)
    );
    assert_eq!((table.optimize_index("by_id", None).unwrap().segments_after, tasks()), (1, 1));
    assert_eq!((compact(&table).fragments_added, tasks()), (1, 1));
    table
        .add_computed_column(
            "copy",
            fragmenta_filter::Formula::new(
                "$1",
                ["key"],
                fragmenta::arrow::datatypes::DataType::Int32,
                1,
            ),
        )
        .unwrap();
    let computed =
        table.refresh_column_with("copy", &ColumnOptions::new().rows_per_task(70_000)).unwrap();
    assert_eq!((computed.rows_computed, computed.version.get(), tasks()), (140_000, 7, 2));
    assert_eq!(ids_where(&table, col("id").eq(77).and(col("copy").eq(7))), [77]);
}

#[test]
fn rows_that_several_processes_staged_commit_together_and_once() {
    let (store, table) = table(2, 2);
    let stage = |first: i64| {
        StagedRows::from_bytes(
            &reopen(&store).stage(rows(first..first + 2), &WriteOptions::new()).unwrap().to_bytes(),
        )
        .unwrap()
    };
    let early = stage(10);
    table.append(rows(2..3)).unwrap();
    let all = [early.clone(), stage(20), early];
    let outcome = table.append_staged(all.clone()).unwrap();
    assert_eq!((outcome.rows_inserted, table.append_staged(all).unwrap()), (4, outcome));
    assert_eq!(ids(table.scan().unwrap()), [0, 1, 2, 10, 11, 20, 21]);

    let late = stage(30);
    table.append(rows(3..4)).unwrap();
    table.overwrite_staged([late]).unwrap();
    assert_eq!(ids(table.scan().unwrap()), [30, 31]);
}
