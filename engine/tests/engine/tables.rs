//! Creating, appending to and dropping tables.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use fragmenta::arrow::array::*;
use fragmenta::arrow::datatypes::*;
use fragmenta::conform::convert;
use fragmenta::{Database, Error, Rows, TableName, Version, WriteOptions};
use fragmenta_testkit::{
    Cell, Fault, OpenDatabase, Request, Verb, cells_of, rows_of, seeded, strategies,
};
use proptest::prelude::*;

use crate::fixtures::{ids, reopen, rows, table, version};

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn rows_of_any_schema_come_back_in_another_process(rows in strategies::schema().prop_flat_map(|schema| strategies::rows(schema, 50))) {
        let store = fragmenta_testkit::TestStore::new();
        store.open().create_table_with("t", rows.clone(), &WriteOptions::new().rows_per_fragment(20))?;
        let found = reopen(&store).scan()?.collect()?;
        let declared = rows.schema_ref().fields().iter().map(|field| fragmenta_format::Schema::writable(field));
        prop_assert_eq!(found.schema_ref().fields(), &declared.collect::<Fields>());
        prop_assert_eq!(rows_of(&found), rows_of(&rows));
    }
}

#[test]
fn large_files_keep_their_order_and_any_that_fails_fails_the_append() {
    let (store, table) = table(0, 1);
    let (rows, options) = (rows(0..20_000), WriteOptions::new().rows_per_fragment(9000));
    for failing in 0..3 {
        let uploads = AtomicUsize::new(0);
        store.once(
            move |request| {
                request.verb == Verb::Upload && uploads.fetch_add(1, Ordering::SeqCst) == failing
            },
            || Some(Fault::Fail),
        );
        assert!(matches!(table.append_with(rows.clone(), &options), Err(Error::Io(_))));
        assert_eq!(table.scan().unwrap().count().unwrap(), 0);
    }
    table.append_with(rows.clone(), &options).unwrap();
    assert_eq!(reopen(&store).scan().unwrap().collect().unwrap().columns(), rows.columns());
}

#[test]
fn an_append_matches_columns_by_name_and_converts_without_loss() {
    let (_, table) = table(0, 1);
    table
        .append(record_batch!(("NAME", LargeUtf8, ["x"]), ("id", Float64, [7.0])).unwrap())
        .unwrap();
    assert_eq!(
        rows_of(&table.scan().unwrap().collect().unwrap()),
        [[7.into(), Cell::Null, Cell::Bytes(b"x".into())]]
    );
}

#[test]
fn rows_that_do_not_fit_are_refused_whole() {
    let (_, table) = table(0, 1);
    let message = |bad: Result<RecordBatch, _>| {
        table.append(vec![rows(0..3), bad.unwrap()]).unwrap_err().to_string()
    };
    assert_eq!(
        message(record_batch!(("id", Float64, [1.0, 2.5]))),
        "column 'id' of type Int64 cannot hold 2.5"
    );
    assert_eq!(
        message(record_batch!(("id", UInt64, [u64::MAX]))),
        "column 'id' of type Int64 cannot hold 18446744073709551615"
    );
    assert_eq!(
        message(record_batch!(("id", Utf8, ["1"]))),
        "column 'id' of type Int64 cannot hold values of type Utf8"
    );
    assert_eq!(message(record_batch!(("key", Int64, [1]))), "column 'id' cannot be NULL");
    assert_eq!(
        message(record_batch!(("id", Int64, [1]), ("ID", Int64, [1]))),
        "column 'id' is given twice"
    );
    assert_eq!(
        message(record_batch!(("id", Int64, [1]), ("size", Int64, [1]))),
        "column 'size' does not exist"
    );
    let broken =
        Rows::new(rows(0..0).schema(), [Ok(rows(0..3)), Err(Error::invalid("the source broke"))]);
    assert_eq!(table.append(broken).unwrap_err().to_string(), "the source broke");
    assert_eq!(version(&table), 1);
}

#[test]
fn nested_values_convert_by_the_same_rules() {
    let lists = |values: [f64; 2]| {
        Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>([
            Some(values.map(Some)),
            None,
        ])) as ArrayRef
    };
    let pairs = Field::new("c", DataType::new_fixed_size_list(DataType::Int8, 2, true), true);
    assert_eq!(
        cells_of(&convert(&lists([1.0, 2.0]), &pairs).unwrap()),
        [Cell::Parts(vec![1.into(), 2.into()]), Cell::Null]
    );
    assert!(
        convert(&lists([1.0, 2.5]), &pairs).unwrap_err().to_string().contains("cannot hold 2.5")
    );

    let given: ArrayRef = Arc::new(StructArray::from(record_batch!(("b", Int32, [2])).unwrap()));
    let target = |names: &[&str]| {
        Field::new_struct(
            "c",
            names.iter().map(|name| Field::new(*name, DataType::Int64, true)).collect::<Fields>(),
            true,
        )
    };
    assert_eq!(
        cells_of(&convert(&given, &target(&["a", "b"])).unwrap()),
        [Cell::Parts(vec![Cell::Null, 2.into()])]
    );
    assert_eq!(
        convert(&given, &target(&["a"])).unwrap_err().to_string(),
        "column 'c' has no field 'b'"
    );
}

#[test]
fn a_small_dictionary_is_widened_so_that_later_values_fit() {
    let batch = |start: usize| {
        let values = StringArray::from_iter_values((start..start + 100).map(|n| n.to_string()));
        RecordBatch::try_from_iter([(
            "c",
            Arc::new(DictionaryArray::new(Int8Array::from_iter_values(0..100), Arc::new(values)))
                as ArrayRef,
        )])
        .unwrap()
    };
    let table = Database::in_memory().create_table("t", vec![batch(0), batch(100)]).unwrap();
    assert_eq!(
        rows_of(&table.scan().unwrap().collect().unwrap()),
        [rows_of(&batch(0)), rows_of(&batch(100))].concat()
    );
}

#[test]
fn a_schema_that_cannot_be_stored_is_refused() {
    let db = Database::in_memory();
    let message =
        |fields: Vec<Field>| db.create_table("t", Schema::new(fields)).unwrap_err().to_string();
    let field = |data_type| Field::new("c", data_type, true);
    assert_eq!(message(vec![]), "a table needs at least one column");
    assert_eq!(
        message(vec![field(DataType::Int8), field(DataType::Utf8)]),
        "column 'c' already exists"
    );
    for data_type in [
        DataType::Union(UnionFields::empty(), UnionMode::Dense),
        DataType::Interval(IntervalUnit::MonthDayNano),
    ] {
        assert!(
            message(vec![field(DataType::new_list(data_type, true))])
                .starts_with("column 'c': the type ")
        );
    }
    assert!(db.table_names().unwrap().is_empty());
}

#[test]
fn a_snapshot_stays_and_a_table_follows_the_head() {
    let (store, table) = table(2, 10);
    let before = table.snapshot().unwrap();
    reopen(&store).append(rows(2..3)).unwrap();
    assert_eq!((ids(before.scan()), ids(table.scan().unwrap())), (vec![0, 1], vec![0, 1, 2]));
    assert_eq!(ids(table.snapshot_at(Version::new(1)).unwrap().scan()), [0, 1]);
    assert_eq!(table.append(rows(0..0)).unwrap().version.get(), 2);

    let history: Vec<String> = table
        .history()
        .unwrap()
        .iter()
        .map(|entry| format!("{} {}: {}", entry.version, entry.operation, entry.summary))
        .collect();
    assert_eq!(
        history,
        [
            "1 create_table: 3 columns; 2 rows added in 1 fragment",
            "2 append: 1 row added in 1 fragment"
        ]
    );
}

#[test]
fn a_handle_to_a_dropped_table_fails_even_once_the_name_is_used_again() {
    let (store, old) = table(2, 10);
    let db = store.client().open();
    db.drop_table("T").unwrap();
    db.create_table("t", rows(5..6)).unwrap();
    assert!(matches!(old.append(rows(0..1)), Err(Error::NotFound { .. })));
    assert_eq!(ids(db.table("paimon.db.t").unwrap().scan().unwrap()), [5]);
    assert!(db.table("backup.db.t").is_err() && TableName::parse("backup.db.t").is_err());
}

#[test]
fn of_two_creators_of_one_name_one_wins() {
    let store = fragmenta_testkit::TestStore::new();
    let other_writer = store.client().open();
    store.once(Request::is_commit, move || {
        other_writer.create_table("t", rows(7..8)).map(|_| None).unwrap()
    });
    assert!(matches!(store.open().create_table("t", rows(0..1)), Err(Error::AlreadyExists { .. })));
    assert_eq!(ids(reopen(&store).scan().unwrap()), [7]);
}

#[test]
fn any_name_stays_inside_the_database() {
    let folder = tempfile::tempdir().unwrap();
    let (db, name) =
        (Database::open(folder.path().join("db")).unwrap(), TableName::new("..", "../a.b"));
    db.create_table(&name, rows(0..1)).unwrap();
    assert_eq!(
        (db.table_names().unwrap(), folder.path().read_dir().unwrap().count()),
        (vec![name], 1)
    );
    assert!(
        db.create_table("t$history", rows(0..1)).unwrap_err().to_string().contains("system tables")
    );
}

#[test]
fn writers_with_handles_of_their_own_lose_nothing_on_a_real_disk() {
    let folder = tempfile::tempdir().unwrap();
    let table = Database::open(&folder).unwrap().create_table("t", rows(0..0)).unwrap();
    std::thread::scope(|scope| {
        for writer in 0..4 {
            let table = Database::open(&folder).unwrap().table("t").unwrap();
            scope.spawn(move || {
                (writer * 20..writer * 20 + 20).for_each(|id| {
                    assert_eq!(table.append(rows(id..id + 1)).unwrap().rows_inserted, 1)
                })
            });
        }
    });
    let mut found = ids(table.scan().unwrap());
    found.sort();
    assert_eq!((found, version(&table)), ((0..80).collect(), 81));
}
