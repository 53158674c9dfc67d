//! New fields and columns, and NOT NULL.

use std::collections::BTreeMap;
use std::sync::Arc;

use fragmenta::arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Array, Int32Array, Int64Array, ListArray, RecordBatch,
    StringArray, StructArray, UInt64Array,
};
use fragmenta::arrow::buffer::{NullBuffer, OffsetBuffer};
use fragmenta::arrow::datatypes::{DataType, Field, Schema};
use fragmenta::{
    ColumnDefault, Constraint, Database, Error, Identity, IndexSpec, RowId, Rows, Version,
    WriteOptions, col,
};

use super::{column, files, one_column, printed};
use crate::fixtures::*;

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
