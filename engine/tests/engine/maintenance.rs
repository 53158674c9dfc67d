//! Maintenance runs the jobs that are due, and no others.

use std::sync::Arc;
use std::time::Duration;

use fragmenta::{
    Database, DatabaseOptions, IndexSpec, MaintenanceJob, MaintenanceKind, Monitor, Report, col,
};
use fragmenta_commit::Environment;
use fragmenta_testkit::{OpenDatabase, TestEnvironment, TestStore, Verb};

use crate::fixtures::*;

const DAY: Duration = Duration::from_hours(24);

fn with_clock() -> (TestStore, Arc<TestEnvironment>, Database) {
    let (store, clock) = (TestStore::new(), Arc::new(TestEnvironment::new(1)));
    let database = Database::with_store(
        Arc::new(store.clone()),
        DatabaseOptions::new().environment(clock.clone()),
    );
    (store, clock, database)
}

fn work(jobs: Vec<MaintenanceJob>) -> Vec<MaintenanceKind> {
    jobs.into_iter().map(|job| job.work).collect()
}

#[test]
fn after_500_small_appends_segments_and_fragments_are_few_and_each_row_was_rewritten_a_few_times() {
    let (_, table) = table(10, 10);
    table.create_index("i", IndexSpec::btree("id")).unwrap();
    table.create_index("j", IndexSpec::zonemap("id")).unwrap();
    let (mut seen, mut written) = (std::collections::HashSet::new(), [0; 2]);
    for round in 1..=500 {
        table.append(rows(round * 10..round * 10 + 10)).unwrap();
        table.maintenance().run().unwrap();
        let (head, most) = (table.snapshot().unwrap(), (round + 1).ilog2() as usize + 3);
        let indexes = head.indexes();
        assert!(
            indexes.iter().all(|index| index.unindexed_rows == 0 && index.segments.len() <= most),
            "{indexes:?}"
        );
        assert!(head.fragment_count() <= most + 1);
        let segments =
            indexes[0].segments.iter().map(|segment| (0, segment.file_name.clone(), segment.rows));
        let fragments = head
            .fragments()
            .into_iter()
            .map(|fragment| (1, fragment.id().to_string(), fragment.row_count()));
        segments
            .chain(fragments)
            .filter(|(_, name, _)| seen.insert(name.clone()))
            .for_each(|(kind, _, rows)| written[kind] += rows);
    }
    assert!(written.iter().all(|rows| *rows < 9 * 5010), "{written:?}");
    assert_eq!(ids_where(&table, col("id").between(2499, 2501)), [2499, 2500, 2501]);
    assert_sound(&table);
}

#[test]
fn a_dry_run_foresees_what_a_run_does_and_a_second_run_does_nothing() {
    let (store, clock, database) = with_clock();
    let table = database.create_table("t", rows(0..10)).unwrap();
    table.create_index("i", IndexSpec::btree("id")).unwrap();
    table.create_index("z", IndexSpec::zonemap("id")).unwrap();
    for round in 1..4 {
        table.append(rows(round * 10..round * 10 + 10)).unwrap();
        table.refresh().unwrap();
    }
    clock.advance(8 * DAY);
    store.take_requests();
    let planned = database.maintenance().plan().unwrap();
    assert!(
        store.take_requests().iter().all(|request| matches!(request.verb, Verb::Read | Verb::List))
    );
    assert_eq!(database.maintenance().run().unwrap(), planned);
    let expected = [
        MaintenanceKind::Compact,
        MaintenanceKind::RefreshIndex("z".into()),
        MaintenanceKind::MergeSegments("i".into()),
        MaintenanceKind::Vacuum,
    ];
    assert_eq!(work(planned), expected);
    assert_eq!(database.maintenance().run().unwrap(), []);

    // An idle table eventually has no job due, although each vacuum commits a version.
    let vacuums = (0..4).map(|_| {
        clock.advance(8 * DAY);
        database.maintenance().run().unwrap().len()
    });
    assert_eq!(vacuums.collect::<Vec<_>>(), [1, 0, 0, 0]);
    assert_eq!(
        store
            .paths()
            .iter()
            .filter(|path| path.ends_with(".parquet") || path.ends_with(".segment"))
            .count(),
        3
    );
}

#[test]
fn a_large_fragment_is_not_rewritten_for_a_few_new_rows_but_a_mostly_deleted_one_is() {
    let (_, table) = table(1000, 1000);
    table.create_index("i", IndexSpec::btree("id")).unwrap();
    (0..4).for_each(|round| _ = table.append(rows(1000 + round..1001 + round)).unwrap());
    table.maintenance().run().unwrap();
    let sizes = || {
        table
            .snapshot()
            .unwrap()
            .fragments()
            .iter()
            .map(|fragment| fragment.metadata().physical_rows)
            .collect::<Vec<_>>()
    };
    assert_eq!(sizes(), [1000, 4]);
    table.delete(col("id").lt(900)).unwrap();
    assert_eq!(
        work(table.maintenance().run().unwrap()),
        [MaintenanceKind::Compact, MaintenanceKind::MergeSegments("i".into())]
    );
    assert_eq!(sizes(), [100, 4]);
}

#[test]
fn a_dropped_table_loses_its_files_after_7_days() {
    let (store, clock, database) = with_clock();
    database.create_table("t", rows(0..10)).unwrap();
    database.drop_table("t").unwrap();
    let files = || store.paths().iter().filter(|path| path.starts_with("tables/")).count();
    clock.advance(6 * DAY);
    assert_eq!((database.maintenance().run().unwrap(), files()), (vec![], 1));
    clock.advance(DAY);
    assert_eq!(
        (work(database.maintenance().run().unwrap()), files()),
        (vec![MaintenanceKind::RemoveFiles], 0)
    );
    assert_eq!(store.open().maintenance().plan().unwrap(), []);
}

#[test]
fn a_failing_job_keeps_no_other_from_running_and_a_watch_tries_it_again_until_cancelled() {
    let (_, _, database) = with_clock();
    let table = database.with_compiler(Arc::new(Casts)).create_table("t", rows(0..10)).unwrap();
    table.create_index("a", spec("ngram", "id").with("train", false)).unwrap();
    table.create_index("b", IndexSpec::btree("id").with("train", false)).unwrap();
    assert!(database.maintenance().run().unwrap_err().to_string().contains("no compiler"));
    assert_eq!(table.indexes().unwrap()[1].indexed_rows, 10);

    let (monitor, mut failures) = (Monitor::new(), Vec::new());
    let watch = database.with_monitor(monitor.clone()).maintenance().watch(
        Duration::from_secs(1),
        |report| {
            if let Report::Failed { what, .. } = report {
                failures.push(what);
            }
            if failures.len() == 2 {
                monitor.cancel();
            }
        },
    );
    watch.unwrap();
    assert_eq!(failures, ["t: refresh index a"; 2]);
}

#[test]
fn an_idle_watch_makes_one_request_a_round_and_on_an_object_store_one_in_5_seconds() {
    let (store, clock) = (TestStore::new().remote(), Arc::new(TestEnvironment::new(1)));
    let options = DatabaseOptions::new().environment(clock.clone());
    let (monitor, writer) =
        (Monitor::new(), Database::with_store(Arc::new(store.client()), options.clone()));
    let database =
        Database::with_store(Arc::new(store.clone()), options).with_monitor(monitor.clone());
    for number in 0..20 {
        let table = writer.create_table(format!("t{number}").as_str(), rows(0..2)).unwrap();
        table.create_index("i", IndexSpec::btree("id")).unwrap();
    }
    let (start, seen) = (clock.now().get(), Arc::new(std::sync::Mutex::new(Vec::new())));
    let (times, is_written) = (seen.clone(), std::sync::Once::new());
    store.script(move |_| {
        match (clock.now().get() - start) / 1_000_000 {
            second @ 60..160 => times.lock().unwrap().push(second),
            160.. => {
                is_written.call_once(|| _ = writer.table("t7").unwrap().append(rows(2..3)).unwrap())
            }
            _ => {}
        }
        None
    });
    let report = |report: Report| {
        assert!(matches!(report, Report::Done(job) if job.table == "t7"));
        monitor.cancel();
    };
    database.maintenance().watch(Duration::from_millis(200), report).unwrap();
    assert_eq!(seen.lock().unwrap().len(), 20);
}
