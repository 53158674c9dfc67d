//! Replacing and dropping tables and columns, with concurrent writers and dependent views.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use fragmenta::arrow::array::{Int64Array, RecordBatch, record_batch};
use fragmenta::arrow::compute::kernels::numeric::add;
use fragmenta::{Entity, Error, IndexSpec, Predicate, Version, WriteOptions, col};
use fragmenta_format::{Definition, Object};
use fragmenta_testkit::{OpenDatabase, Request, TestStore, rows_of};

use crate::fixtures::*;

#[test]
fn a_replace_makes_a_version_and_keeps_the_history_and_the_tags() {
    let (store, table) = table(3, 2);
    table.create_index("i", IndexSpec::btree("key")).unwrap();
    table.create_tag("audited", Version::new(1)).unwrap();
    table.set_properties(&[("note", Some("old")), ("history.retention", Some("30 days"))]).unwrap();
    let new = record_batch!(("key", Int64, [7]), ("id", Utf8, ["x"])).unwrap();
    store
        .open()
        .replace_table("t", new.clone(), &WriteOptions::new().partition_by(["key"]))
        .unwrap();

    let head = table.snapshot().unwrap();
    assert_eq!((head.version().get(), head.indexes().len()), (5, 0));
    assert_eq!(Vec::from_iter(head.properties().keys()), ["history.retention"]);
    assert_eq!(rows_of(&head.scan().collect().unwrap()), rows_of(&new));
    assert_eq!(ids(table.snapshot_at_tag("audited").unwrap().scan()), [0, 1, 2]);
    let feed = table.changes(Version::new(4), Version::new(5)).unwrap();
    assert_eq!(
        feed.map(|batch| batch.unwrap())
            .map(|batch| batch.num_rows() - batch.column(0).null_count())
            .sum::<usize>(),
        4
    );
    table.restore(Version::new(4)).unwrap();
    assert_eq!(ids_where(&table, col("key").eq(2)), [2]);
    assert_sound(&table);
}

#[test]
fn rows_from_a_tables_own_scan_never_replace_a_write_that_came_since() {
    let (store, table) = table(3, 3);
    let (database, options) = (store.open(), WriteOptions::new());
    let scan = table.scan().unwrap().filter(col("id").gt(0));
    table.append(rows(3..4)).unwrap();
    let files = store.paths();
    assert!(matches!(
        table.overwrite(scan.batches().unwrap(), &options),
        Err(Error::Conflict { .. })
    ));
    assert!(matches!(
        database.replace_table("t", scan.batches().unwrap(), &options),
        Err(Error::Conflict { .. })
    ));
    assert_eq!(store.paths(), files);

    table
        .overwrite(table.scan().unwrap().filter(col("id").gt(0)).batches().unwrap(), &options)
        .unwrap();
    assert_eq!(ids(table.scan().unwrap()), [1, 2, 3]);
    // Rows from a version that was selected by number may replace later changes.
    table
        .overwrite(table.snapshot_at(Version::new(1)).unwrap().scan().batches().unwrap(), &options)
        .unwrap();
    assert_eq!(ids(table.scan().unwrap()), [0, 1, 2]);
}

#[test]
fn a_write_that_races_with_a_drop_fails() {
    let (store, table) = table(1, 1);
    let other = store.client().open();
    store.once(Request::is_commit, move || other.drop_table("t").map(|()| None).unwrap());
    let error = table.append(rows(1..2)).unwrap_err();
    assert_eq!(error.to_string(), "table 't' does not exist");
}

#[test]
fn of_a_view_and_a_drop_of_its_column_only_the_first_commits() {
    let define = |store: &TestStore| {
        let (database, mut view) = (store.open(), Definition::new(Object::View("v".into())));
        view.dependencies.push(database.snapshot("t")?.as_dependency(|column| column == "name"));
        database.define(view, false)
    };
    let drop_column =
        |store: &TestStore| store.open().table("t")?.drop_columns(&["name"]).map(drop);
    let replace = |store: &TestStore| {
        store.open().replace_table("t", rows(0..1).project(&[0])?, &WriteOptions::new()).map(drop)
    };
    type Step = fn(&TestStore) -> fragmenta::Result<()>;
    let races: [(Step, Step); 4] =
        [(define, drop_column), (drop_column, define), (define, replace), (replace, define)];
    for (first, second) in races {
        let (store, _) = table(1, 1);
        let other = store.client();
        store.once(Request::is_commit, move || first(&other).map(|()| None).unwrap());
        let error = second(&store).unwrap_err().to_string();
        assert!(
            error.contains("needed by view 'v'")
                || error.contains("column 'name' of table 't' was dropped"),
            "{error}"
        );
    }
}

#[test]
fn a_dropped_table_comes_back_whole_until_it_is_purged() {
    let (store, table) = table(3, 3);
    let database = store.open();
    table.create_index("i", IndexSpec::btree("id")).unwrap();
    database.drop_table("t").unwrap();
    database.create_table("t", rows(0..1)).unwrap();
    let dropped = database.dropped_tables().unwrap();
    assert!(matches!(&dropped[..], [only] if only.name == "t".into() && only.rows == Some(3)));
    assert!(matches!(database.undrop_table("t", None), Err(Error::AlreadyExists { .. })));

    let back = database.undrop_table("T", Some("u".into())).unwrap();
    back.append(rows(3..4)).unwrap();
    assert_eq!(
        (ids(back.scan().unwrap()), back.indexes().unwrap().len(), version(&back)),
        (vec![0, 1, 2, 3], 1, 3)
    );
    database.drop_table("u").unwrap();
    ["t", "u"].into_iter().for_each(|name| database.purge_table(name, false).unwrap());
    assert!(matches!(
        database.undrop_table("u", None),
        Err(Error::NotFound { entity: Entity::DroppedTable, .. })
    ));
    assert!(store.paths().iter().all(|path| path.starts_with("catalog/")), "{:?}", store.paths());
}

#[test]
fn a_dropped_table_whose_log_is_damaged_is_listed_and_comes_back() {
    let (store, table) = table(3, 3);
    (0..130).for_each(|id| _ = table.append(rows(id..id + 1)).unwrap());
    store.open().drop_table("t").unwrap();
    let is_metadata = |path: &str| path.starts_with("tables/") && !path.contains("/data/");
    assert!(!store.lose(is_metadata).is_empty());

    let database = store.open();
    let dropped = database.dropped_tables().unwrap();
    assert!(matches!(&dropped[..], [only] if only.name == "t".into() && only.rows.is_none()));
    let back = database.undrop_table("t", None).unwrap();
    assert!(matches!(back.snapshot(), Err(Error::Corrupt { .. })));
}

#[test]
fn a_read_across_a_vacuum_or_a_purge_is_no_damage() {
    for is_purge in [false, true] {
        let (store, table) = table(3, 3);
        let old = reopen(&store).snapshot().unwrap();
        match is_purge {
            true => store.open().purge_table("t", false).unwrap(),
            false => drop((
                table.overwrite(rows(0..1), &WriteOptions::new()).unwrap(),
                table.vacuum(&everything(1)).unwrap(),
            )),
        }
        let error = old.scan().collect().unwrap_err();
        assert!(
            matches!(error, Error::Conflict { .. }) && error.to_string().contains("removed"),
            "{error}"
        );
    }
}

#[test]
fn an_update_of_every_row_commits_despite_a_steady_writer_of_one_row() {
    let (store, table) = table(100, 100);
    let plus = |step: i64| {
        move |old: &RecordBatch| {
            Ok(RecordBatch::try_from_iter([(
                "key",
                add(old.column(0), &Int64Array::new_scalar(step))?,
            )])?)
        }
    };
    let (is_done, written) = (AtomicBool::new(false), Arc::new(AtomicUsize::new(0)));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let steady = reopen(&store);
            while !is_done.load(Ordering::SeqCst) {
                steady.update(col("id").eq(7), &["key"], plus(1)).unwrap();
                written.fetch_add(1, Ordering::SeqCst);
            }
        });
        // Each attempt lasts until the steady writer has committed, or has plainly been made to wait.
        let slowly = |old: &RecordBatch| {
            let (before, start) = (written.load(Ordering::SeqCst), std::time::Instant::now());
            while written.load(Ordering::SeqCst) < before + 2 && start.elapsed().as_millis() < 300 {
                std::thread::yield_now();
            }
            plus(1_000_000)(old)
        };
        let updated = table.update(Predicate::all([]), &["key"], slowly);
        is_done.store(true, Ordering::SeqCst);
        assert_eq!(updated.unwrap().rows_updated, 100);
    });
    assert_eq!(
        ids_where(&table, col("key").eq(1_000_007 + written.load(Ordering::SeqCst) as i64)),
        [7]
    );
    let mut options = fragmenta::VacuumOptions::default();
    options.delete_unverified = true;
    assert_eq!(table.vacuum(&options).unwrap().files_removed, 0);
}
