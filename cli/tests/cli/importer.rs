//! The importer as a library, where no command line has checked the options first.

use std::cell::RefCell;
use std::io::{self, Read};
use std::rc::Rc;

use fragmenta::arrow::array::record_batch;
use fragmenta::{
    ColumnDefault, Constraint, Database, Error, Identity, Monitor, TableName, WriteOptions,
};
use fragmenta_io::{CsvReadOptions, ImportOptions, Input, QuoteEscape, Remark, import};

fn stream<'a>(reader: impl Read + 'a) -> [Input<'a>; 1] {
    [Input::Stream { name: "rows".into(), reader: Box::new(reader) }]
}

fn table() -> TableName {
    TableName::parse("t").unwrap()
}

#[test]
fn remarks_and_progress_reach_the_caller() {
    let csv = b"a;b\n1;x\n2;y\nthree;z\n";
    let reports = Rc::new(RefCell::new(Vec::new()));
    let sink = reports.clone();
    let options = ImportOptions::default();
    let imported = import(&Database::in_memory(), &table(), stream(&csv[..]), &options, move |p| {
        sink.borrow_mut().push((p.activity, p.done, p.total));
    });
    let imported = imported.unwrap();
    assert_eq!((imported.rows_inserted, imported.created.unwrap().fields().len()), (3, 2));
    let [Remark::Note(note), Remark::Warning(warning)] = &imported.remarks[..] else {
        panic!("{:?}", imported.remarks);
    };
    assert!(
        note == "rows: the delimiter is ';' (`delimiter`)"
            && warning.starts_with("rows, line 4: 'three'")
    );
    let size = csv.len() as u64;
    assert_eq!(reports.borrow().last(), Some(&("importing", size, size)));
}

#[test]
fn impossible_options_are_refused() {
    let plain = CsvReadOptions::default;
    let quote_escape = Some(QuoteEscape::Double);
    for (csv, field) in [
        (CsvReadOptions { delimiter: Some(b'"'), ..plain() }, "`delimiter`"),
        (CsvReadOptions { delimiter: Some(200), ..plain() }, "`delimiter`"),
        (CsvReadOptions { header_line: Some(0), ..plain() }, "`header_line`"),
        (
            CsvReadOptions { header_line: Some(1), columns: vec!["a".into()], ..plain() },
            "`columns`",
        ),
        (CsvReadOptions { no_quotes: true, quote_escape, ..plain() }, "`quote_escape`"),
        (
            CsvReadOptions { skip_blank_rows: true, keep_every_row: true, ..plain() },
            "`skip_blank_rows`",
        ),
    ] {
        let database = Database::in_memory();
        let options = ImportOptions { csv, ..ImportOptions::default() };
        let error = import(&database, &table(), stream(&b"a\n1\n"[..]), &options, |_| {});
        assert!(
            matches!(error, Err(Error::InvalidInput { message }) if message.starts_with(field))
        );
        assert!(database.table_names().unwrap().is_empty());
    }
}

#[test]
fn errors_have_the_kind_of_their_cause() {
    struct FailingDisk;
    impl Read for FailingDisk {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            const EIO: i32 = 5;
            Err(io::Error::from_raw_os_error(EIO))
        }
    }
    let monitor = Monitor::new();
    let database = Database::in_memory().with_monitor(monitor.clone());
    let run = |inputs| import(&database, &table(), inputs, &ImportOptions::default(), |_| {});
    assert!(matches!(run([Input::Path("missing.csv".into())]), Err(Error::InvalidInput { .. })));
    assert!(matches!(run(stream(FailingDisk)), Err(Error::Io(_))));
    monitor.cancel();
    assert!(matches!(run(stream(&b"a\n1\n"[..])), Err(Error::Cancelled)));
}

#[test]
fn omitted_columns_get_defaults_and_new_ones_are_added() {
    let db = Database::in_memory();
    let load = |text: &str, adds_columns: bool| {
        let write = WriteOptions::new().add_columns(adds_columns);
        let options = ImportOptions { write, ..ImportOptions::default() };
        import(&db, &table(), stream(text.as_bytes()), &options, |_| {})
    };
    load("id,n\n1,10\n", false).unwrap();
    let numbers = db.table("t").unwrap();
    numbers.add_constraint(&Constraint::primary_key(["id"])).unwrap();
    numbers
        .set_default("id", Some(&ColumnDefault::Identity(Identity::new(100, 1, false))))
        .unwrap();

    load("n\n20\n", false).unwrap();
    load("{\"id\": 2, \"n\": 30}\n{\"n\": 40}\n", false).unwrap();
    assert!(
        matches!(load("id,more\n3,7\n", false), Err(error) if error.to_string().contains("'more'"))
    );
    assert!(matches!(load("id,more\n2,7\n", true), Err(Error::Constraint { .. })));
    assert_eq!(load("ID,more\n3,7\n", true).unwrap().columns_added.len(), 1);
    let expected = record_batch!(
        ("id", Int64, [1, 100, 2, 101, 3]),
        ("n", Int64, [Some(10), Some(20), Some(30), Some(40), None]),
        ("more", Int64, [None, None, None, None, Some(7)])
    );
    assert_eq!(numbers.scan().unwrap().collect().unwrap().columns(), expected.unwrap().columns());
}
