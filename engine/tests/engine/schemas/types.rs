//! Changing a column's type.

use fragmenta::arrow::array::{Array, Int64Array, StringArray, record_batch};
use fragmenta::arrow::compute::cast;
use fragmenta::arrow::datatypes::{DataType, Field};
use fragmenta::{
    ColumnDefault, Constraint, Database, Function, Identity, IndexSpec, Result, RowId, Snapshot,
    Table, VacuumOptions, Version, WriteOptions, col,
};
use fragmenta_filter::Formula;
use fragmenta_format::{Lineage, Object, SEMANTICS, is_widening};
use fragmenta_testkit::{OpenDatabase, TestStore};

use super::{column, column_at, files, one_column, printed, view_of};
use crate::fixtures::*;

fn retype(table: &Table, column: &str, to: DataType) -> Result<Version> {
    table.alter_column_type(column, &Field::new("", to, true), None)
}

fn type_of(table: &Table, name: &str) -> DataType {
    table.snapshot().unwrap().schema().field_with_name(name).unwrap().data_type().clone()
}

#[test]
fn every_widening_keeps_values_files_and_old_versions() {
    use DataType::*;
    let samples: [(DataType, &[&str]); 16] = [
        (Int8, &["-128", "127"]),
        (UInt8, &["0", "255"]),
        (Int16, &["-32768", "32767"]),
        (UInt16, &["0", "65535"]),
        (Int32, &["-2147483648", "2147483647"]),
        (UInt32, &["0", "4294967295"]),
        (Int64, &["-9223372036854775808", "9223372036854775807"]),
        (UInt64, &["0", "18446744073709551615"]),
        (Float16, &["-0.5", "2048"]),
        (Float32, &["-0.25", "16777216"]),
        (Float64, &["-0.125", "1"]),
        (Decimal32(5, 1), &["-9999.9", "0.1"]),
        (Decimal64(12, 2), &["-9999999999.99", "0.01"]),
        (Decimal128(18, 2), &["-1.25", "9999999999999999.99"]),
        (Decimal128(24, 4), &["-1.0625", "99999999999999999999.9999"]),
        (Decimal256(50, 6), &["-1.5", "2"]),
    ];
    let typed = |texts: &[&str], to: &DataType| {
        let texts: StringArray = texts.iter().map(Some).chain([None]).collect();
        match to {
            Float16 => cast(&cast(&texts, &Float64).unwrap(), to).unwrap(),
            _ => cast(&texts, to).unwrap(),
        }
    };
    let mut widenings = 0;
    for ((from, texts), (to, _)) in
        samples.iter().flat_map(|from| samples.iter().map(move |to| (from, to)))
    {
        if from == to || !is_widening(from, to) {
            continue;
        }
        widenings += 1;
        let (before, after) = (typed(texts, from), typed(texts, to));
        assert_eq!(after.null_count(), 1, "{from} to {to}");
        let db = Database::in_memory();
        let table = db.create_table("t", one_column("n", before.clone())).unwrap();
        table.create_index("i", IndexSpec::btree("n")).unwrap();
        let old = table.snapshot().unwrap();
        // A take fills the cache of pages.
        let take = |snapshot: &Snapshot| {
            snapshot.take(&[0, 1, 2].map(RowId::new), ["n"]).unwrap().column(0).clone()
        };
        assert_eq!(&take(&old), &before);

        assert_eq!(retype(&table, "n", to.clone()).unwrap().get(), 3);
        let new = table.snapshot().unwrap();
        assert_eq!((&take(&new), &take(&old)), (&after, &before), "{from} to {to}");
        assert_eq!((files(&db, ".parquet"), new.indexes()[0].indexed_rows), (1, 3));
        for row in 0..2 {
            let value = fragmenta::Value::at(&after, row).unwrap();
            let found = new.scan().filter(col("n").eq(value)).collect().unwrap();
            assert_eq!(found.column(0), &after.slice(row, 1), "{from} to {to}");
        }
        assert_sound(&table);
    }
    assert_eq!(widenings, 73);
}

#[test]
fn a_widened_table_is_written_compacted_purged_and_restored() {
    let store = TestStore::new();
    let first = record_batch!(("part", Int32, [1, 2, 1]), ("n", Int32, [10, 20, 30])).unwrap();
    let options = WriteOptions::new().partition_by(["part"]);
    let table = store.open().create_table_with("t", first, &options).unwrap();
    table.add_constraint(&Constraint::primary_key(["n"])).unwrap();
    let (narrow, segments) = (Version::new(2), files(table.database(), ".segment"));

    assert_refused(retype(&table, "part", DataType::Float64), &["partitions"]);
    retype(&table, "part", DataType::Int64).unwrap();
    retype(&table, "n", DataType::Int64).unwrap();
    assert_eq!(files(table.database(), ".segment"), segments);
    let more = |n: i64| record_batch!(("part", Int64, [1]), ("n", Int64, [n])).unwrap();
    assert_refused(table.append(more(30)), &["t_pkey"]);
    table.append(more(1 << 40)).unwrap();
    table.delete(col("n").eq(10)).unwrap();
    let in_first = table.scan().unwrap().filter(col("part").eq(1)).select(["n"]);
    assert_eq!(printed(in_first.collect().unwrap().column(0)), ["30", "1099511627776"]);

    let wide = table.snapshot().unwrap().version();
    let changes = table.changes(narrow, wide).unwrap().map(Result::unwrap);
    let changes =
        changes.map(|batch| [printed(batch.column(1)), printed(batch.column(2))].concat());
    assert_eq!(Vec::from_iter(changes), [["10", "delete"], ["1099511627776", "insert"]]);

    compact(&table);
    table.restore(narrow).unwrap();
    assert_eq!(
        (type_of(&table, "n"), column(&table, "n")),
        (DataType::Int32, ["10", "30", "20"].map(String::from).to_vec())
    );
    table.restore(wide).unwrap();
    let mut purge = VacuumOptions::default();
    purge.purge = true;
    table.vacuum(&purge).unwrap();
    assert_eq!(column(&reopen(&store), "n"), ["30", "1099511627776", "20"]);
    assert_sound(&table);
}

#[test]
fn another_type_rewrites_one_column_or_names_the_value() {
    let (store, table) = table(300, 100);
    table.create_index("by_key", IndexSpec::bitmap("key")).unwrap();
    table.delete(col("id").eq(5)).unwrap();
    commit(&table, set_key(&table, &[7], 1000)).unwrap();
    let before = table.snapshot().unwrap();
    let stored = files(table.database(), ".parquet");

    assert_refused(retype(&table, "key", DataType::Int8), &["'key'", "1000"]);
    assert_refused(retype(&table, "name", DataType::Int8), &["'name'"]);
    assert_eq!((version(&table), files(table.database(), ".parquet")), (4, stored));

    // The tests' compiler repeats text three times.
    let text = Formula::new("text($1)", ["key"], DataType::Utf8, SEMANTICS);
    let altered =
        table.alter_column_type("key", &Field::new("", DataType::Utf8, false), Some(&text));
    assert_eq!((altered.unwrap().get(), files(table.database(), ".parquet")), (5, stored + 1));
    let keys = (0..300).filter(|id| *id != 5).map(|id| if id == 7 { 1000 } else { id % 10 });
    let keys = Vec::from_iter(keys.map(|key| key.to_string()));
    let check = |table: &Table| {
        assert_eq!(column(table, "key"), Vec::from_iter(keys.iter().map(|key| key.repeat(3))));
        assert_eq!(ids_where(table, col("key").eq("100010001000")), [7]);
        assert_eq!(table.indexes().unwrap()[0].indexed_rows, 299);
        assert_sound(table);
    };
    check(&table);
    assert_eq!(
        table.snapshot().unwrap().schema().field(1),
        &Field::new("key", DataType::Utf8, true)
    );
    assert_eq!(column_at(&before, "key"), keys);
    assert_refused(table.changes(before.version(), Version::new(5)), &["'key'", "Int64", "Utf8"]);
    // These updates fold layers of both types.
    for row in 0..12 {
        commit(&table, set_name(&table, &[row * 2], "x")).unwrap();
    }
    check(&reopen(&store));
    compact(&table);
    check(&table);
    table.restore(before.version()).unwrap();
    assert_eq!((column(&table, "key"), ids_where(&table, col("key").eq(1000))), (keys, vec![7]));
}

#[test]
fn rules_are_kept_and_checked_again() {
    let (_, table) = table(20, 10);
    table.add_constraint(&Constraint::primary_key(["id"])).unwrap();
    assert_refused(table.drop_columns(&["id"]), &["constraint 't_pkey'"]);
    table.rename_column("id", "number").unwrap();
    let to = Field::new("", DataType::Int16, true);
    let from_key = Formula::new("same($1)", ["key"], DataType::Int16, SEMANTICS);
    assert_refused(
        table.alter_column_type("number", &to, Some(&from_key)),
        &["t_pkey", "duplicate"],
    );
    let from_name = Formula::new("same($1)", ["name"], DataType::Int16, SEMANTICS);
    assert_refused(table.alter_column_type("number", &to, Some(&from_name)), &["cannot be NULL"]);

    let identity = ColumnDefault::Identity(Identity::new(50, 1, false));
    table.set_default("number", Some(&identity)).unwrap();
    assert_refused(retype(&table, "number", DataType::Float64), &["its default"]);
    retype(&table, "number", DataType::Int16).unwrap();
    assert_refused(table.append(record_batch!(("number", Int16, [3])).unwrap()), &["t_pkey"]);
    table.append(record_batch!(("key", Int64, [1])).unwrap()).unwrap();
    assert_eq!(
        column(&table, "number"),
        Vec::from_iter((0..20).chain([50]).map(|n| n.to_string()))
    );
}

#[test]
fn what_reads_a_column_follows_or_is_named() {
    let (_, table) = table(20, 10);
    let db = table.database().clone();
    table
        .add_computed_column("copy", Formula::new("same($1)", ["key"], DataType::Int64, SEMANTICS))
        .unwrap();
    table.create_index("grams", spec("ngram", "key")).unwrap();
    table.refresh().unwrap();
    let from_id = Formula::new("same($1)", ["id"], DataType::Int32, SEMANTICS);
    table.alter_column_type("key", &Field::new("", DataType::Int32, true), Some(&from_id)).unwrap();
    assert_eq!(column(&table, "copy"), column(&table, "id"));
    assert_sound(&table);

    let same = Function::new("same", 1, DataType::Int32, |rows| Ok(rows.column(0).clone()));
    table.add_computed_column("called", same.of(["key"])).unwrap();
    db.define(view_of(&table, Object::View("v".into()), "key"), false).unwrap();
    assert_refused(
        retype(&table, "key", DataType::Int64),
        &["view 'v'", "computed column 'called'"],
    );
    assert_refused(table.restore(Version::new(1)), &["view 'v'", "type"]);
    table.create_index("words", IndexSpec::fts("name")).unwrap();
    assert_refused(retype(&table, "name", DataType::Int64), &["index 'words'"]);

    let planned = view_of(&table, Object::MaterializedView("m".into()), "id");
    retype(&table, "id", DataType::Int32).unwrap();
    assert_conflict(db.materialize(
        planned,
        rows(0..1),
        &Lineage::new(),
        |_| Ok(Default::default()),
        false,
    ));
}

#[test]
fn a_change_of_type_and_concurrent_work_never_both_commit() {
    for to in [DataType::Int32, DataType::Decimal128(25, 2)] {
        let (store, table) = table(20, 10);
        let (db, other) = (table.database().clone(), reopen(&store));
        let racing = |work: &dyn Fn()| {
            let transaction = db.begin().unwrap();
            retype(&transaction.table("t").unwrap(), "key", to.clone()).unwrap();
            work();
            transaction.commit()
        };
        assert_conflict(racing(&|| assert!(other.append(rows(20..21)).is_ok())));
        assert_conflict(racing(&|| assert!(commit(&other, set_key(&other, &[1], 77)).is_ok())));
        assert_conflict(racing(&|| {
            drop(other.create_index("i", IndexSpec::btree("key")).unwrap())
        }));
        let view = view_of(&other, Object::View("v".into()), "key");
        assert_conflict(racing(&|| db.define(view.clone(), false).unwrap()));
        db.drop_object(&view.object, false).unwrap();

        other.append(rows(21..22)).unwrap();
        let append = other.snapshot().unwrap().prepare_append(rows(30..31), &WriteOptions::new());
        let build = other.plan_refresh("i", &Default::default()).unwrap();
        let built = other.run_index_task(&build.tasks[0]).unwrap();
        racing(&|| {
            other.delete(col("id").eq(0)).unwrap();
            compact(&other);
        })
        .unwrap();
        assert_conflict(commit(&other, append.unwrap()));
        assert_conflict(other.commit_index(&build, [built]));

        let keys =
            Int64Array::from_iter_values((1..22).map(|id| if id == 1 { 77 } else { id % 10 }));
        assert_eq!(column(&other, "key"), printed(&cast(&keys, &to).unwrap()));
        assert_sound(&other);
    }
}

#[test]
fn a_transaction_retypes_the_rows_that_it_inserted() {
    let (_, table) = table(3, 10);
    let db = table.database();
    db.transaction(|transaction| {
        let table = transaction.table("t")?;
        table.append(rows(3..5))?;
        retype(&table, "key", DataType::UInt8)?;
        table.append(rows(5..6)).map(drop)
    })
    .unwrap();
    assert_eq!((version(&table), type_of(&table, "key")), (2, DataType::UInt8));
    assert_eq!(column(&table, "key"), ["0", "1", "2", "3", "4", "5"]);
}
