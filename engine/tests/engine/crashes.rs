//! A crash at any request of any commit leaves the old version or the new one, whole.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use fragmenta::arrow::datatypes::{DataType, Field};
use fragmenta::{
    CompactionOptions, Database, DatabaseOptions, IndexSpec, Result, Table, Version, WriteOptions,
    col,
};
use fragmenta_testkit::{Fault, OpenDatabase, TestEnvironment, TestStore, rows_of};

use crate::fixtures::*;

type Operation = fn(&Database, &Table) -> Result<()>;

const OPERATIONS: [Operation; 18] = [
    |_, table| table.append(rows(20..22)).map(drop),
    |_, table| table.delete(col("id").lt(3)).map(drop),
    |_, table| table.update(col("id").eq(1), &[], |_| Ok(rows(9..10))).map(drop),
    |_, table| table.upsert(rows(6..9), &["id"], &WriteOptions::new()).map(drop),
    |_, table| table.overwrite(rows(0..1), &WriteOptions::new()).map(drop),
    |_, table| table.compact(&CompactionOptions::default()).map(drop),
    |_, table| table.create_index("j", IndexSpec::bitmap("key")).map(drop),
    |_, table| table.refresh_index("i").map(drop),
    |_, table| {
        table.commit_merge(table.run_merge_task(&table.plan_merge("i", None)?.unwrap())?).map(drop)
    },
    |_, table| table.drop_index("i").map(drop),
    |_, table| table.add_columns(&[Field::new("new", DataType::Int8, true)]).map(drop),
    |_, table| table.drop_columns(&["name"]).map(drop),
    |_, table| table.rename_column("name", "title").map(drop),
    |_, table| table.create_tag("t", Version::new(1)).map(drop),
    |_, table| table.restore(Version::new(1)).map(drop),
    |_, table| table.vacuum(&everything(2)).map(drop),
    |db, _| db.create_table("u", rows(0..2)).map(drop),
    |db, _| db.drop_table("t"),
];

/// Returns the visible state of the database, and asserts that it is undamaged.
fn contents(store: &TestStore) -> Vec<String> {
    let db = store.client().open();
    let describe = |table: Table| {
        assert_sound(&table);
        let head = table.snapshot().unwrap();
        let coverage: Vec<_> = head
            .indexes()
            .into_iter()
            .map(|index| (index.name, index.indexed_rows, index.segments.len()))
            .collect();
        format!(
            "{} {:?} {:?} {coverage:?} {:?}",
            head.version(),
            head.schema(),
            head.tags(),
            rows_of(&head.scan().collect().unwrap())
        )
    };
    db.table_names().unwrap().iter().map(|name| describe(db.table(name).unwrap())).collect()
}

#[test]
fn a_crash_at_any_request_leaves_the_old_version_or_the_new() {
    let (start, table) = table(6, 2);
    table.create_index("i", IndexSpec::btree("key").with("num_segments", 2)).unwrap();
    table.append(rows(6..7)).unwrap();
    commit(&table, set_key(&table, &[0], 9)).unwrap();
    crash_each(&start, &OPERATIONS);
}

#[test]
fn a_crash_within_a_checkpoint_leaves_the_old_version_or_the_new() {
    let (start, table) = table(6, 2);
    (2..64)
        .for_each(|number| _ = table.set_properties(&[("n", Some(&number.to_string()))]).unwrap());
    crash_each(&start, &OPERATIONS[..1]);
}

fn crash_each(start: &TestStore, operations: &[Operation]) {
    let run = |operation: Operation, store: &TestStore| {
        let db = Database::with_store(
            Arc::new(store.clone()),
            DatabaseOptions::new()
                .cache_bytes(1 << 20)
                .environment(Arc::new(TestEnvironment::new(1))),
        );
        operation(&db, &db.table("t")?)
    };

    let old = contents(start);
    for (number, operation) in operations.iter().copied().enumerate() {
        let whole = start.copy();
        run(operation, &whole).unwrap();
        let (requests, new) = (whole.take_requests().len(), contents(&whole));
        assert_ne!(old, new);
        for (fatal, lands, loses_power) in
            (0..requests).flat_map(|at| [(at, false, true), (at, true, true), (at, true, false)])
        {
            let (store, seen) = (start.copy(), AtomicUsize::new(0));
            store.script(move |_| match seen.fetch_add(1, Ordering::SeqCst) {
                at if at == fatal && lands => Some(Fault::LandThenFail),
                at => (at >= fatal).then_some(Fault::Die),
            });
            let outcome = run(operation, &store);
            if loses_power {
                store.crash();
            }
            let found = contents(&store);
            assert!(
                found == new || (found == old && outcome.is_err()),
                "operation {number}, request {fatal}: {outcome:?}"
            );
        }
    }
}
