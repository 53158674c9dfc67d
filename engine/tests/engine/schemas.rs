//! Renames, changes of type and new columns. The expected values are computed here.

use std::collections::BTreeMap;
use std::sync::Arc;

use fragmenta::arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Array, Int32Array, Int64Array, ListArray, RecordBatch,
    StringArray, StructArray, UInt64Array, record_batch,
};
use fragmenta::arrow::buffer::{NullBuffer, OffsetBuffer};
use fragmenta::arrow::compute::cast;
use fragmenta::arrow::datatypes::{DataType, Field, Schema};
use fragmenta::arrow::util::display::{ArrayFormatter, FormatOptions};
use fragmenta::{
    BackupOptions, ColumnDefault, Constraint, Database, Error, Function, Identity, IndexSpec,
    Result, RowId, Rows, Snapshot, Table, TableName, VacuumOptions, Version, WriteOptions, col,
};
use fragmenta_filter::Formula;
use fragmenta_format::{Definition, Lineage, Object, SEMANTICS, is_widening};
use fragmenta_testkit::{OpenDatabase, TestStore};

use crate::fixtures::*;

fn retype(table: &Table, column: &str, to: DataType) -> Result<Version> {
    table.alter_column_type(column, &Field::new("", to, true), None)
}

fn printed(values: &dyn Array) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    let formatter = ArrayFormatter::try_new(values, &options).unwrap();
    (0..values.len()).map(|row| formatter.value(row).to_string()).collect()
}

fn column_at(snapshot: &Snapshot, name: &str) -> Vec<String> {
    printed(snapshot.scan().select([name]).collect().unwrap().column(0))
}

fn column(table: &Table, name: &str) -> Vec<String> {
    column_at(&table.snapshot().unwrap(), name)
}

fn type_of(table: &Table, name: &str) -> DataType {
    table.snapshot().unwrap().schema().field_with_name(name).unwrap().data_type().clone()
}

fn one_column(name: &str, values: ArrayRef) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable([(name, values, true)]).unwrap()
}

fn files(database: &Database, suffix: &str) -> usize {
    let all = database.store().inventory("tables").unwrap();
    all.iter().filter(|file| file.path.ends_with(suffix)).count()
}

fn view_of(table: &Table, object: Object, read: &str) -> Definition {
    let mut view = Definition::new(object);
    view.dependencies.push(table.snapshot().unwrap().as_dependency(|name| name == read));
    view
}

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

#[test]
fn a_new_field_is_null_in_old_structs() {
    let field = |name: &str, values: &ArrayRef| {
        Arc::new(Field::new(name, values.data_type().clone(), true))
    };
    let cents: ArrayRef =
        Arc::new(Decimal128Array::from(vec![125, 250, 5]).with_precision_and_scale(5, 2).unwrap());
    let items: ArrayRef = Arc::new(StructArray::from(vec![(field("price", &cents), cents)]));
    let lines: ArrayRef = Arc::new(ListArray::new(
        field("item", &items),
        OffsetBuffer::from_lengths([2, 0, 1]),
        items,
        None,
    ));
    let number: ArrayRef = Arc::new(Int32Array::from(vec![1, 2, 3]));
    let fields = vec![field("n", &number), field("lines", &lines)];
    let nulls = NullBuffer::from(vec![true, false, true]);
    let old = one_column(
        "s",
        Arc::new(StructArray::new(fields.into(), vec![number, lines], Some(nulls))),
    );
    let db = Database::in_memory();
    let table = db.create_table("t", old.clone()).unwrap();
    table.create_index("by_n", IndexSpec::btree(col("s").field("n"))).unwrap();

    let note = Field::new("note", DataType::Utf8, true);
    assert_refused(table.add_nested_field(&["s"], &note.clone().with_nullable(false)), &["NULL"]);
    assert_refused(
        table.add_nested_field(&["s"], &note.clone().with_name("N")),
        &["'s.n'", "exists"],
    );
    assert_refused(table.add_nested_field(&["s", "n"], &note), &["'s.n'", "Int32"]);
    assert_refused(table.add_nested_field(&["s", "line"], &note), &["'s.line'", "s.lines"]);
    table.add_nested_field(&["s", "lines"], &note).unwrap();
    table.add_nested_field(&["s"], &note).unwrap();
    assert_eq!((files(&db, ".parquet"), files(&db, ".segment")), (1, 1));

    let text: ArrayRef = Arc::new(StringArray::from(vec!["new"]));
    table
        .append(one_column("s", Arc::new(StructArray::from(vec![(field("note", &text), text)]))))
        .unwrap();
    let expected = [
        "{n: 1, lines: [{price: 1.25, note: NULL}, {price: 2.50, note: NULL}], note: NULL}",
        "NULL",
        "{n: 3, lines: [{price: 0.05, note: NULL}], note: NULL}",
        "{n: NULL, lines: NULL, note: new}",
    ];
    assert_eq!(column(&table, "s"), expected);
    let found = table.scan().unwrap().filter(col("s").field("n").eq(3)).collect().unwrap();
    assert_eq!(printed(found.column(0)), [expected[2]]);
    assert_eq!(table.changes(Version::new(1), Version::new(4)).unwrap().count(), 0);
    compact(&table);
    assert_eq!(column(&table, "s"), expected);
    assert_eq!(table.snapshot_at(Version::new(1)).unwrap().scan().collect().unwrap(), old);
    assert_sound(&table);
}

#[test]
fn a_column_with_a_default_fills_every_row() {
    let (store, table) = table(5000, 4500);
    table.delete(col("id").eq(1)).unwrap();
    let other = reopen(&store);
    let serial = Field::new("serial", DataType::Int32, false);
    let identity = ColumnDefault::Identity(Identity::new(10, 2, true));
    let late = other.snapshot().unwrap().prepare_append(rows(0..1), &WriteOptions::new()).unwrap();
    assert_eq!(table.add_column_with_default(&serial, &identity).unwrap().get(), 3);
    assert_conflict(commit(&other, late));
    other.append(rows(0..1)).unwrap();
    assert_eq!(
        column(&table, "serial"),
        Vec::from_iter((0..5000).map(|n| (10 + 2 * n).to_string()))
    );
    assert_eq!(table.snapshot().unwrap().schema().field(3), &serial);

    let tiny = Field::new("tiny", DataType::Int8, true);
    assert_refused(table.add_column_with_default(&tiny, &identity), &["'tiny'", "128"]);
    assert_eq!(version(&table), 4);

    let empty = table.database().create_table("empty", rows(0..0)).unwrap();
    let transaction = table.database().begin().unwrap();
    transaction.table("empty").unwrap().add_column_with_default(&tiny, &identity).unwrap();
    empty.append(rows(0..1)).unwrap();
    assert_conflict(transaction.commit());
}

#[test]
fn a_write_adds_its_columns_in_the_same_commit() {
    let (_, table) = table(2, 10);
    table.add_constraint(&Constraint::primary_key(["id"])).unwrap();
    let adding = WriteOptions::new().add_columns(true);
    let with = |name: &str, ids: Vec<i64>| {
        let values = Int64Array::from_iter_values(ids.iter().map(|id| id * 10));
        let columns: [(&str, ArrayRef); 2] =
            [("ID", Arc::new(Int64Array::from(ids))), (name, Arc::new(values))];
        RecordBatch::try_from_iter(columns).unwrap()
    };
    assert!(matches!(table.append(with("a", vec![2])), Err(Error::NotFound { .. })));
    assert_refused(table.append_with(with("a", vec![1]), &adding), &["t_pkey"]);
    let both = vec![with("a", vec![2]), with("b", vec![3])];
    assert_refused(table.append_with(both, &adding), &["'b'", "first batch"]);
    assert_refused(table.stage(with("a", vec![2]), &adding), &["'a'", "add_columns"]);
    assert_eq!(table.snapshot().unwrap().schema().fields().len(), 3);

    assert_eq!(table.append_with(with("a", vec![2]), &adding).unwrap().version.get(), 3);
    assert_eq!(table.upsert(with("b", vec![1, 3]), &["id"], &adding).unwrap().version.get(), 4);
    assert_eq!(column(&table, "a"), ["NULL", "NULL", "20", "NULL"]);
    assert_eq!(column(&table, "b"), ["NULL", "10", "NULL", "30"]);
    let stream = with("c", vec![9]);
    let stream = Rows::new(stream.schema(), [Ok(stream)]);
    assert_eq!(table.overwrite(stream, &adding).unwrap().version.get(), 5);
    assert_eq!([column(&table, "b"), column(&table, "c")], [["NULL"], ["90"]]);
    assert_sound(&table);
}

#[test]
fn not_null_ignores_the_nulls_that_were_deleted_or_overwritten() {
    let schema = Arc::new(Schema::new(vec![Field::new("n", DataType::Int64, true)]));
    let values: Int64Array = (0..60).map(|n| (n % 3 != 0).then_some(n)).collect();
    let db = Database::in_memory();
    let table = db
        .create_table("t", RecordBatch::try_new(schema, vec![Arc::new(values)]).unwrap())
        .unwrap();
    let mut model: BTreeMap<u64, Option<i64>> =
        (0..60).map(|n| (n as u64, (n % 3 != 0).then_some(n))).collect();
    let set = |model: &mut BTreeMap<u64, Option<i64>>, row: u64, value: Option<i64>| {
        let columns: [(&str, ArrayRef); 2] = [
            ("_rowid", Arc::new(UInt64Array::from(vec![row]))),
            ("n", Arc::new(Int64Array::from(vec![value]))),
        ];
        let change = table.snapshot()?.prepare_update(RecordBatch::try_from_iter(columns)?)?;
        commit(&table, change)?;
        model.insert(row, value);
        Ok::<(), Error>(())
    };
    let check = |model: &BTreeMap<u64, Option<i64>>| {
        let head = table.snapshot().unwrap();
        let expected = Int64Array::from_iter(model.values().copied());
        let taken = head.take(&Vec::from_iter(model.keys().copied().map(RowId::new)), ["n"]);
        for batch in [taken.unwrap(), head.scan().collect().unwrap()] {
            assert_eq!(batch.column(0).as_primitive(), &expected);
        }
        let nulls = head.scan().filter(col("n").is_null()).count().unwrap();
        assert_eq!(nulls, expected.null_count() as u64);
        assert_sound(&table);
    };
    assert_refused(table.set_nullable("n", false), &["has a NULL"]);
    set(&mut model, 1, None).unwrap();
    [0, 1, 3].into_iter().for_each(|row| set(&mut model, row, Some(-1)).unwrap());
    table.delete(col("n").is_null()).unwrap();
    model.retain(|_, value| value.is_some());
    table.set_nullable("n", false).unwrap();
    check(&model);
    assert_refused(set(&mut model, 2, None), &["cannot be NULL"]);
    table.create_index("i", IndexSpec::btree("n")).unwrap();
    (0..12).for_each(|step| set(&mut model, 4 + 3 * step, Some(-2)).unwrap());
    check(&model);
    compact(&table);
    check(&model);
    table.set_nullable("n", true).unwrap();
    (0..12).for_each(|step| set(&mut model, 2 + 3 * step, None).unwrap());
    check(&model);
    compact(&table);
    check(&model);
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
