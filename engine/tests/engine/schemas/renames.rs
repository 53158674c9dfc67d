//! Renaming tables and views, and moving tags.

use fragmenta::arrow::array::record_batch;
use fragmenta::{
    BackupOptions, ColumnDefault, Constraint, Database, Error, Identity, TableName, Version,
};
use fragmenta_format::{Lineage, Object};
use fragmenta_testkit::OpenDatabase;

use super::view_of;
use crate::fixtures::*;

#[test]
fn a_renamed_table_keeps_everything_but_its_name() {
    let (store, table) = table(4, 2);
    let db = table.database().clone();
    table.add_constraint(&Constraint::primary_key(["id"])).unwrap();
    let identity = ColumnDefault::Identity(Identity::new(100, 1, false));
    table.set_default("id", Some(&identity)).unwrap();
    table.append(record_batch!(("key", Int64, [7])).unwrap()).unwrap();
    table.create_tag("first", Version::new(1)).unwrap();
    let history = table.history().unwrap();
    let copy = Database::in_memory();
    db.backup(&copy, &BackupOptions::default()).unwrap();

    db.rename("t", "other.u").unwrap();
    assert!(matches!(table.snapshot(), Err(Error::NotFound { .. })));
    assert_eq!(db.table("other.u").unwrap().history().unwrap(), history);
    db.backup(&copy, &BackupOptions::default()).unwrap();
    // These entries take the log past a checkpoint.
    for _ in 0..40 {
        db.rename("other.u", "v").unwrap();
        db.rename("v", "other.u").unwrap();
    }
    for db in [store.client().open(), copy] {
        assert_eq!(db.table_names().unwrap(), [TableName::new("other", "u")]);
        assert_eq!(db.dropped_tables().unwrap(), []);
        assert!(db.verify_log().unwrap().is_empty());
        let renamed = db.table("other.u").unwrap();
        assert_eq!(renamed.snapshot_at_tag("first").unwrap().row_count(), 4);
        assert_refused(renamed.append(rows(0..1)), &["t_pkey"]);
        renamed.append(record_batch!(("key", Int64, [8])).unwrap()).unwrap();
        assert_eq!(ids(renamed.scan().unwrap()), [0, 1, 2, 3, 100, 101]);
    }
}

#[test]
fn a_transaction_swaps_two_names_and_dependants_follow() {
    let (store, a) = table(1, 10);
    let db = a.database().clone();
    db.create_table("u", rows(5..7)).unwrap();
    db.define(view_of(&a, Object::View("v".into()), "id"), false).unwrap();
    db.define(view_of(&a, Object::Arrangement("t".into(), "i".into()), "id"), false).unwrap();
    let stored = view_of(&a, Object::MaterializedView("m".into()), "id");
    db.materialize(stored, rows(0..1), &Lineage::new(), |_| Ok(Default::default()), false).unwrap();

    assert!(matches!(db.rename("t", "V"), Err(Error::AlreadyExists { .. })));
    assert!(matches!(db.rename("t", "t"), Err(Error::AlreadyExists { .. })));
    assert!(matches!(db.rename("nothing", "w"), Err(Error::NotFound { .. })));
    assert_refused(db.rename("m$state0", "w"), &["'$'"]);

    let swap = db.begin().unwrap();
    for (from, to) in [("t", "spare"), ("u", "t"), ("spare", "u"), ("m", "n.M"), ("v", "V")] {
        swap.rename(from, to).unwrap();
    }
    a.append(rows(1..2)).unwrap();
    swap.commit().unwrap();

    let db = store.client().open();
    assert_eq!(ids(db.table("t").unwrap().scan().unwrap()), [5, 6]);
    assert_eq!(ids(db.table("u").unwrap().scan().unwrap()), [0, 1]);
    assert_eq!(db.dependants(&Object::Table("t".into())).unwrap(), []);
    let readers = db.dependants(&Object::Table("u".into())).unwrap();
    let mut names = Vec::from_iter(readers.iter().map(|reader| reader.object.to_string()));
    names.sort();
    assert_eq!(names, ["index 'i' on 'u'", "materialized view 'n.M'", "view 'V'"]);
    assert!(readers.iter().all(|reader| reader.current_name(&"T".into()) == "u".into()));
    assert_eq!(ids(db.table("n.m").unwrap().scan().unwrap()), [0]);
    assert_eq!(db.dropped_tables().unwrap(), []);

    let late = db.begin().unwrap();
    late.rename("t", "w").unwrap();
    db.create_table("w", rows(0..1)).unwrap();
    assert_conflict(late.commit());
}

#[test]
fn a_tag_moves_in_one_commit() {
    let (_, table) = table(1, 10);
    assert_eq!(table.replace_tag("Live", Version::new(1)).unwrap().get(), 2);
    table.append(rows(1..2)).unwrap();
    assert!(table.replace_tag("live", Version::new(9)).is_err());
    assert_eq!(table.snapshot_at_tag("live").unwrap().row_count(), 1);
    assert_eq!(table.replace_tag("live", Version::new(3)).unwrap().get(), 4);
    assert_eq!(table.snapshot_at_tag("live").unwrap().row_count(), 2);
}
