//! Creating, refreshing and dropping indexes.

use std::sync::{Arc, Mutex};

use fragmenta::{
    Error, IndexOptions, IndexOutcome, IndexPlan, IndexResult, IndexSpec, IndexTask, Monitor,
    Result, Table, WriteOptions, col,
};
use fragmenta_indexes::METHODS;
use fragmenta_testkit::{OpenDatabase, Request, Verb};
use parquet::file::metadata::ParquetMetaDataReader;

use crate::fixtures::{Casts, ids, reopen, rows, spec, table, version};

pub(crate) fn run_and_commit(table: &Table, plan: &IndexPlan) -> Result<IndexOutcome> {
    table.commit_index(plan, plan.tasks.iter().map(|task| table.run_index_task(task).unwrap()))
}

#[test]
fn a_refresh_reads_no_byte_of_a_covered_fragment_or_of_another_column() {
    for method in METHODS {
        let (store, table) = table(20_000, 5000);
        table.create_index("i", spec(method.name(), "key")).unwrap();
        let old_files = store.paths();
        table
            .append_with(rows(20_000..30_000), &WriteOptions::new().rows_per_fragment(5000))
            .unwrap();

        let client = store.client();
        assert_eq!(
            client
                .open()
                .with_compiler(Arc::new(Casts))
                .table("t")
                .unwrap()
                .refresh_index("i")
                .unwrap()
                .fragments_indexed,
            2
        );
        let is_of_data =
            |request: &Request| request.verb == Verb::Read && !request.path.ends_with(".edit");
        let mut key_bytes = 0;
        for Request { path, range, .. } in client.take_requests().into_iter().filter(is_of_data) {
            assert!(!old_files.contains(&path), "{} read {path}", method.name());
            let footer =
                ParquetMetaDataReader::new().parse_and_finish(&store.file(&path).unwrap()).unwrap();
            for chunk in footer.row_group(0).columns() {
                let (start, len) = chunk.byte_range();
                let overlap = range.end.min(start + len).saturating_sub(range.start.max(start));
                if chunk.column_path().string() == "key" {
                    key_bytes += overlap
                } else {
                    assert_eq!(overlap, 0)
                }
            }
        }
        assert!(key_bytes > 0);
    }
}

#[test]
fn a_refresh_with_nothing_to_do_writes_nothing() {
    let (store, table) = table(10, 10);
    table.create_index("i", IndexSpec::btree("id")).unwrap();
    let before = store.paths();
    let outcome = table.refresh_index("i").unwrap();
    assert_eq!(
        (outcome.fragments_indexed, outcome.segments_added, outcome.version.get()),
        (0, 0, 2)
    );
    assert_eq!(store.paths(), before);
}

#[test]
fn a_refresh_inherits_options_and_may_override_them_for_its_own_segments() {
    let (_, table) = table(10, 10);
    let declared = table
        .create_index("i", IndexSpec::zonemap("id").with("Train", false).with("rows_per_zone", 2))
        .unwrap();
    assert_eq!((declared.segments_added, declared.version.get()), (0, 2));
    for options in
        [IndexOptions::new(), IndexOptions::new().with("rows_per_zone", 5), IndexOptions::new()]
    {
        table.append(rows(0..10)).unwrap();
        table.refresh_index_with("i", &options).unwrap();
    }
    let segments = table.indexes().unwrap().remove(0).segments;
    assert_eq!(
        segments
            .iter()
            .map(|segment| segment.options["rows_per_zone"].as_str())
            .collect::<Vec<_>>(),
        ["2", "5", "2"]
    );

    // Zones of 2, 2, 5 and 2 rows hold the four copies of the id.
    let mut batches = table.scan().unwrap().filter(col("id").eq(3)).batches().unwrap();
    assert_eq!(batches.next().unwrap().unwrap().num_rows(), 4);
    assert_eq!(batches.stats().rows_read, 11);
}

#[test]
fn plans_tasks_and_results_travel_between_processes_and_are_safe_to_repeat() {
    let (store, driver) = table(100, 10);
    let plan = driver.plan_index("i", &IndexSpec::bitmap("key").with("num_segments", 4)).unwrap();
    driver.append(rows(100..110)).unwrap();

    let run = |task: &IndexTask| {
        reopen(&store)
            .run_index_task(&IndexTask::from_bytes(&task.to_bytes()).unwrap())
            .unwrap()
            .to_bytes()
    };
    let results: Vec<IndexResult> = plan
        .tasks
        .iter()
        .chain(&plan.tasks)
        .map(|task| IndexResult::from_bytes(&run(task)).unwrap())
        .collect();
    assert!(driver.indexes().unwrap().is_empty());
    store.crash();

    let (committer, plan) = (reopen(&store), IndexPlan::from_bytes(&plan.to_bytes()).unwrap());
    let outcome = committer.commit_index(&plan, results.clone()).unwrap();
    assert_eq!(
        (outcome.version.get(), outcome.segments_added, outcome.fragments_indexed),
        (3, 4, 10)
    );
    assert_eq!(reopen(&store).commit_index(&plan, results).unwrap(), outcome);
    assert_eq!((version(&committer), committer.indexes().unwrap()[0].unindexed_rows), (3, 10));
    assert_eq!(
        ids(committer.scan().unwrap().filter(col("key").eq(7))),
        (7..110).step_by(10).collect::<Vec<_>>()
    );
}

#[test]
fn a_result_is_only_taken_by_its_own_plan_and_table() {
    let (store, table) = table(10, 10);
    let [by_id, by_key] =
        ["id", "key"].map(|key| table.plan_index(key, &IndexSpec::btree(key)).unwrap());
    let result = table.run_index_task(&by_id.tasks[0]).unwrap();
    assert!(matches!(table.commit_index(&by_key, [result]), Err(Error::InvalidInput { .. })));
    let other = store.open().create_table("other", rows(0..10)).unwrap();
    assert!(matches!(other.run_index_task(&by_id.tasks[0]), Err(Error::InvalidInput { .. })));
}

#[test]
fn two_refreshes_from_one_version_leave_no_duplicate_coverage() {
    let (_, table) = table(30, 10);
    table.create_index("i", IndexSpec::btree("id").with("train", false)).unwrap();
    let [first, second, third] = [3, 1, 1].map(|count| {
        table.plan_refresh("i", &IndexOptions::new().with("num_segments", count)).unwrap()
    });
    table.commit_index(&first, [table.run_index_task(&first.tasks[1]).unwrap()]).unwrap();

    assert_eq!(run_and_commit(&table, &second).unwrap().rows_indexed, 20);
    let late = run_and_commit(&table, &third).unwrap();
    assert_eq!((late.rows_indexed, late.version.get()), (0, 4));
    assert_eq!(
        table.indexes().unwrap()[0].segments.iter().map(|segment| segment.rows).collect::<Vec<_>>(),
        [10, 20]
    );
    assert_eq!(table.scan().unwrap().filter(col("id").ge(0)).count().unwrap(), 30);
}

#[test]
fn an_index_that_is_dropped_or_replaced_during_a_refresh_stays_so() {
    let (_, table) = table(10, 10);
    let declare = |key: &str| {
        table.create_index("i", IndexSpec::btree(key).with("train", false).replacing()).unwrap()
    };
    declare("id");
    let plan = table.plan_refresh("i", &IndexOptions::new()).unwrap();
    table.drop_index("i").unwrap();
    assert!(matches!(run_and_commit(&table, &plan), Err(Error::Conflict { .. })));
    assert!(table.indexes().unwrap().is_empty());

    declare("key");
    assert!(matches!(run_and_commit(&table, &plan), Err(Error::Conflict { .. })));
    assert_eq!(table.indexes().unwrap()[0].indexed_rows, 0);
}

#[test]
fn replacing_an_index_is_one_commit() {
    let (_, table) = table(10, 10);
    table.create_index("i", IndexSpec::btree("id")).unwrap();
    assert!(matches!(
        table.create_index("I", IndexSpec::bitmap("key")),
        Err(Error::AlreadyExists { .. })
    ));
    assert_eq!(
        table.create_index("i", IndexSpec::bitmap("key").replacing()).unwrap().version.get(),
        3
    );
    let indexes = table.indexes().unwrap();
    assert_eq!(
        (indexes.len(), indexes[0].method.as_str(), indexes[0].indexed_rows),
        (1, "bitmap", 10)
    );
}

#[test]
fn a_build_reports_progress_and_can_be_cancelled_midway() {
    let (_, table) = table(1000, 10);
    let seen = Arc::new(Mutex::new(Vec::new()));
    let record = seen.clone();
    let watched = table.with_monitor(Monitor::new().on_progress(move |progress| {
        record.lock().unwrap().push((progress.rows, progress.total_rows))
    }));
    watched.create_index("i", IndexSpec::btree("id")).unwrap();
    let seen = seen.lock().unwrap();
    assert!(seen.is_sorted() && seen.len() > 100 && seen.last() == Some(&(1000, Some(1000))));

    let switch = Monitor::new();
    let cancelling = switch.clone().on_progress(move |progress| {
        assert!(progress.rows < 1000, "the build went on");
        if progress.rows >= 50 {
            switch.cancel();
        }
    });
    assert!(matches!(
        table.with_monitor(cancelling).create_index("j", IndexSpec::btree("id")),
        Err(Error::Cancelled)
    ));
    assert_eq!(version(&table), 2);
}

#[test]
fn bad_requests_name_their_cause_and_commit_nothing() {
    let (store, table) = table(10, 10);
    table.create_index("by_id", IndexSpec::btree("id")).unwrap();
    let before = store.paths();
    let create = |spec| table.create_index("i", spec).unwrap_err().to_string();
    assert_eq!(
        create(IndexSpec::btree("nam")),
        "column 'nam' does not exist; did you mean 'name'?"
    );
    assert_eq!(
        create(IndexSpec::btree("id").with("num_segment", 1)),
        "option 'num_segment' does not exist; did you mean 'num_segments'?"
    );
    assert_eq!(
        create(IndexSpec::btree("id").with("train", "maybe")),
        "option 'train' must be true or false, not 'maybe'"
    );
    assert!(
        create(IndexSpec::btree("id").with("num_segments", -1))
            .starts_with("option 'num_segments' must be")
    );
    assert_eq!(
        table.refresh_index("by_ip").unwrap_err().to_string(),
        "index 'by_ip' does not exist; did you mean 'by_id'?"
    );
    assert_eq!(table.drop_index("other").unwrap_err().to_string(), "index 'other' does not exist");
    for option in ["train", "build_mode", "rows_per_range"] {
        assert!(
            table
                .refresh_index_with("by_id", &IndexOptions::new().with(option, 1))
                .unwrap_err()
                .to_string()
                .contains(option)
        );
    }
    assert_eq!(store.paths(), before);
}
