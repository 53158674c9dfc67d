//! A write that fails deletes its files, and only those.

use std::cell::Cell;

use fragmenta::{
    CompactionOptions, Error, IndexSpec, Monitor, Result, Rows, Table, WriteOptions, col,
};
use fragmenta_testkit::{Fault, Request, TestStore, Verb};

use crate::fixtures::*;

fn files(store: &TestStore) -> Vec<String> {
    let is_written = |path: &String| path.ends_with(".parquet") || path.ends_with(".segment");
    store.paths().into_iter().filter(is_written).collect()
}

fn small() -> WriteOptions {
    WriteOptions::new().rows_per_fragment(2)
}

/// A table of four fragments, whose index has two segments and some stale rows.
fn indexed() -> (TestStore, Table) {
    let (store, table) = table(4, 2);
    table.create_index("i", IndexSpec::btree("id")).unwrap();
    table.append(rows(4..6)).unwrap();
    table.refresh_index("i").unwrap();
    table.append(rows(6..8)).unwrap();
    (store, table)
}

const WRITES: [fn(&Table) -> Result<()>; 8] = [
    |table| table.append_with(rows(10..15), &small()).map(drop),
    |table| table.overwrite(rows(10..15), &small()).map(drop),
    |table| table.upsert(rows(7..12), &["id"], &small()).map(drop),
    |table| table.update(col("id").eq(0), &[], |_| Ok(rows(9..10))).map(drop),
    |table| table.create_index("j", IndexSpec::bitmap("key")).map(drop),
    |table| table.refresh_index("i").map(drop),
    |table| table.optimize_index("i", None).map(drop),
    |table| table.compact(&CompactionOptions::default()).map(drop),
];

#[test]
fn a_write_that_is_refused_or_cancelled_leaves_no_file() {
    for (number, write) in WRITES.iter().enumerate() {
        let (store, table) = indexed();
        let before = files(&store);
        store.script(|request| request.is_commit().then_some(Fault::Refuse));
        assert!(matches!(write(&table), Err(Error::Io(_))), "write {number}");
        assert_eq!(files(&store), before, "write {number}");

        let monitor = Monitor::new();
        let table = table.with_monitor(monitor.clone());
        store.once(
            |request| request.verb == Verb::Upload,
            move || {
                monitor.cancel();
                None
            },
        );
        assert!(matches!(write(&table), Err(Error::Cancelled)), "write {number}");
        assert_eq!(files(&store), before, "write {number}");
    }
}

#[test]
fn a_write_with_an_unknown_outcome_keeps_its_files() {
    for write in WRITES {
        let (store, table) = indexed();
        store.script(|request| request.is_commit().then_some(Fault::LandLate));
        assert!(matches!(write(&table), Err(Error::UnknownOutcome { .. })));
        assert_eq!(store.land_late_puts(), 1);
        assert_sound(&reopen(&store));
    }
}

#[test]
fn a_source_that_fails_leaves_no_file() {
    let (store, table) = table(1, 1);
    let before = files(&store);
    let broken = || Rows::new(rows(0..0).schema(), [Ok(rows(1..8)), Err(Error::invalid("no"))]);
    assert!(table.append_with(broken(), &small()).is_err());
    assert!(table.stage(broken(), &small()).is_err());
    assert!(table.snapshot().unwrap().prepare_append(broken(), &small()).is_err());
    assert!(table.database().create_table_with("u", broken(), &small()).is_err());
    assert_eq!(files(&store), before);
}

#[test]
fn an_attempt_that_conflicts_or_is_overtaken_leaves_no_file() {
    let (store, table) = table(4, 2);
    let (other_writer, is_first) = (reopen(&store), Cell::new(true));
    let update = table.update(col("id").eq(0), &[], |_| {
        if is_first.replace(false) {
            commit(&other_writer, set_key(&other_writer, &[0], 5))?;
        }
        Ok(rows(9..10))
    });
    assert_eq!((update.unwrap().rows_updated, files(&store).len()), (1, 4));

    let is_upload = |request: &Request| request.verb == Verb::Upload;
    store.once(is_upload, move || other_writer.compact(&Default::default()).map(|_| None).unwrap());
    assert_eq!((compact(&table).fragments_added, files(&store).len()), (0, 5));
    assert_sound(&table);
}

#[test]
fn what_a_failed_attempt_committed_or_handed_out_stays() {
    let (store, table) = table(1, 1);
    let (mut held, plan) = (None, table.plan_index("i", &IndexSpec::btree("id")).unwrap());
    let failed: Result<()> = table.retrying(|table| {
        table.append(rows(1..2))?;
        commit(table, set_key(table, &[0], 7))?;
        table.database().create_table("u", rows(0..1))?;
        let pending = table.snapshot()?.prepare_append(rows(2..3), &small())?;
        let staged = table.stage(rows(3..4), &small())?;
        held = Some((pending, staged, table.run_index_task(&plan.tasks[0])?));
        drop(set_name(table, &[0], "never committed"));
        Err(Error::invalid("no"))
    });
    assert!(failed.is_err());
    let (pending, staged, built) = held.unwrap();
    commit(&reopen(&store), pending).unwrap();
    table.append_staged([staged]).unwrap();
    table.commit_index(&plan, [built]).unwrap();
    assert_eq!((ids(table.scan().unwrap()), files(&store).len()), (vec![0, 1, 2, 3], 7));
    assert_sound(&table);
    assert_sound(&table.database().table("u").unwrap());
}
