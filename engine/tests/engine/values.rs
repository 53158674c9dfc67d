//! The conversion that every write goes through.

use std::sync::Arc;

use fragmenta::Database;
use fragmenta::arrow::array::*;
use fragmenta::arrow::buffer::{NullBuffer, OffsetBuffer};
use fragmenta::arrow::compute::cast;
use fragmenta::arrow::datatypes::DataType::*;
use fragmenta::arrow::datatypes::TimeUnit::*;
use fragmenta::arrow::datatypes::*;
use fragmenta::arrow::util::display::array_value_to_string;
use fragmenta::conform::convert;
use fragmenta_testkit::{Cell, Random, cells_of};

/// The converted values, separated by commas, or the error.
fn written(values: impl Array + 'static, to: DataType) -> String {
    match convert(&make_array(values.to_data()), &Field::new("c", to.clone(), true)) {
        Ok(converted) => {
            assert_eq!(*converted.data_type(), to);
            converted.to_data().validate_full().unwrap();
            let text = |row| array_value_to_string(&converted, row).unwrap();
            Vec::from_iter((0..converted.len()).map(text)).join(",")
        }
        Err(error) => error.to_string(),
    }
}

fn parsed(text: &str, data_type: DataType) -> ArrayRef {
    let values = cast(&StringArray::from(vec![text]), &data_type).unwrap();
    assert!(values.is_valid(0), "{text} is no {data_type}");
    values
}

#[test]
fn a_single_value_is_kept_or_refused() {
    let zoned = |zone: &str| Timestamp(Microsecond, Some(zone.into()));
    let (naive, interval) = (Timestamp(Microsecond, None), Interval(IntervalUnit::MonthDayNano));
    for (text, from, to, wanted) in [
        ("0.1", Float64, Float32, Some("0.1")),
        ("inf", Float64, Float32, Some("inf")),
        ("NaN", Float64, Float32, Some("NaN")),
        ("2e60", Float64, Float32, None),
        ("70000", Float64, Float16, None),
        ("-0.0", Float64, Int8, Some("0")),
        ("2.5", Float64, Int64, None),
        ("NaN", Float64, Int64, None),
        ("9223372036854775808", Float64, Int64, None),
        ("9007199254740993", Int64, Float64, None),
        ("9223372036854775807", Int64, Float64, None),
        ("-1", Int8, UInt64, None),
        ("1234.56", Float64, Decimal128(38, 18), Some("1234.560000000000000000")),
        ("0.1", Float32, Decimal128(5, 2), Some("0.10")),
        ("0.125", Float64, Decimal128(5, 2), None),
        ("1000", Float64, Decimal128(5, 2), None),
        ("inf", Float64, Decimal128(5, 2), None),
        ("1234.56", Decimal128(38, 18), Float64, Some("1234.56")),
        ("1.000000000000000001", Decimal128(38, 18), Float64, None),
        ("1.25", Decimal128(5, 2), Decimal128(5, 1), None),
        ("100.00", Decimal256(40, 2), Int8, Some("100")),
        ("100.50", Decimal128(5, 2), Int8, None),
        ("1000", Int32, Decimal128(5, 2), None),
        ("9999-12-31", Date32, naive.clone(), Some("9999-12-31T00:00:00")),
        ("9999-12-31", Date32, Timestamp(Nanosecond, None), None),
        ("1969-12-31T00:00:00", naive.clone(), Date32, Some("1969-12-31")),
        ("2024-01-01T09:00:00", naive.clone(), Date32, None),
        ("2024-01-01T09:00:00", naive.clone(), Date64, None),
        ("2024-01-01T09:00:00.000000001", Timestamp(Nanosecond, None), naive.clone(), None),
        ("2024-01-01T09:00:00Z", zoned("UTC"), naive.clone(), Some("2024-01-01T09:00:00")),
        ("2024-01-01T09:00:00Z", zoned("+05:00"), naive.clone(), None),
        ("2024-01-01T00:00:00Z", zoned("+05:00"), Date32, None),
        ("2024-01-01T09:00:00", naive.clone(), zoned("Europe/Oslo"), None),
        ("2024-01-01T09:00:00Z", zoned("UTC"), zoned("+05:00"), Some("2024-01-01T14:00:00+05:00")),
        ("09:00:00.5", Time64(Nanosecond), Time32(Millisecond), Some("09:00:00.500")),
        ("09:00:00.5", Time64(Nanosecond), Time32(Second), None),
        ("1 day 2 seconds", interval.clone(), Duration(Second), Some("PT86402S")),
        ("1 month", interval.clone(), Duration(Second), None),
        ("1 month 2 days", interval, Interval(IntervalUnit::YearMonth), None),
    ] {
        let found = written(parsed(text, from.clone()), to.clone());
        match wanted {
            Some(wanted) => assert_eq!(found, wanted, "{text}: {from} to {to}"),
            None => assert!(found.starts_with("column 'c' "), "{text}: {from} to {to}: {found}"),
        }
    }
}

#[test]
fn values_that_no_row_shows_are_not_refused() {
    let items: ArrayRef = Arc::new(Float64Array::from(vec![1.0, 2.5, 3.0]));
    let item = Arc::new(Field::new_list_field(Float64, false));
    let nulls = Some(NullBuffer::from(vec![true, false, true]));
    let offsets = OffsetBuffer::from_lengths([1; 3]);
    let lists = ListArray::new(item.clone(), offsets, items.clone(), nulls.clone());
    let vectors = FixedSizeListArray::new(item.clone(), 1, items.clone(), nulls.clone());
    for to in [DataType::new_list(Int8, false), DataType::new_fixed_size_list(Int8, 1, false)] {
        assert_eq!(written(lists.clone(), to.clone()), "[1],,[3]");
        assert_eq!(written(lists.slice(2, 1), to.clone()), "[3]");
        assert_eq!(written(vectors.clone(), to), "[1],,[3]");
    }
    let structs = StructArray::new(vec![item].into(), vec![items.clone()], nulls);
    let to = Struct(vec![Field::new("ITEM", Int8, false)].into());
    assert_eq!(written(structs, to), "{ITEM: 1},,{ITEM: 3}");
    assert_eq!(written(DictionaryArray::new(Int8Array::from(vec![2]), items), Int8), "3");
    assert_eq!(
        written(lists, DataType::new_fixed_size_list(Int8, 2, true)),
        "column 'c' takes lists of 2 items, not of 1"
    );
}

#[test]
fn a_uuid_column_takes_text() {
    let column = Field::new("id", FixedSizeBinary(16), true)
        .with_metadata([("ARROW:extension:name".to_owned(), "arrow.uuid".to_owned())]);
    let uuid = convert(&parsed("00010203-0405-0607-0809-0A0b0c0d0e0f", Utf8), &column).unwrap();
    assert_eq!(cells_of(&uuid), [Cell::Bytes((0..16).collect())]);
    assert_eq!(
        convert(&parsed("sixteen letters!", Utf8), &column).unwrap_err().to_string(),
        "column 'id' of type UUID cannot hold 'sixteen letters!'"
    );
}

#[test]
fn what_converts_between_any_two_types_converts_back() {
    let mut random = Random::new(1);
    let mut converted = 0;
    for _ in 0..20_000 {
        let [from, to] = [(); 2].map(|()| Field::new("c", random.data_type(1), true));
        let values = random.array(&from, 2);
        let rounds = |field: &Field| field.data_type().to_string().contains("Float");
        match convert(&values, &to) {
            Ok(_) if rounds(&from) => {}
            // Parts with no value convert one way only, so the way back may be refused.
            Ok(there) => convert(&there, &from).into_iter().for_each(|back| {
                assert_eq!(cells_of(&back), cells_of(&values), "{from} to {to}");
                converted += 1;
            }),
            Err(error) => assert!(error.to_string().starts_with("column 'c' "), "{error}"),
        }
    }
    assert!(converted > 500, "{converted}");
}

#[test]
fn a_new_column_of_nulls_takes_text_and_categories_claim_no_order() {
    let level = Field::new_dictionary("level", Int8, Utf8, true).with_dict_is_ordered(true);
    let schema = Schema::new(vec![Field::new("note", Null, true), level]);
    let table = Database::in_memory().create_table("t", schema).unwrap();
    table.append(record_batch!(("note", Utf8, ["late"])).unwrap()).unwrap();
    let found = table.scan().unwrap().collect().unwrap();
    assert_eq!(cells_of(found.column(0)), [Cell::Bytes(b"late".into())]);
    assert_eq!(found.schema().field(1).dict_is_ordered(), Some(false));
}

#[test]
fn json_is_checked_in_lists_and_structs_except_under_a_null() {
    let extension = [("ARROW:extension:name".to_owned(), "arrow.json".to_owned())];
    let json = Arc::new(
        Field::new("j", Utf8, true).with_metadata(std::collections::HashMap::from(extension)),
    );
    let texts: ArrayRef = Arc::new(StringArray::from(vec!["1", "nothing"]));
    for is_visible in [false, true] {
        let nulls = Some(NullBuffer::from(vec![true, is_visible]));
        let offsets = OffsetBuffer::from_lengths([1, 1]);
        let nested: [ArrayRef; 2] = [
            Arc::new(ListArray::new(json.clone(), offsets, texts.clone(), nulls.clone())),
            Arc::new(StructArray::new(vec![json.clone()].into(), vec![texts.clone()], nulls)),
        ];
        for values in nested {
            let converted = convert(&values, &Field::new("c", values.data_type().clone(), true));
            assert_eq!(converted.is_err(), is_visible, "{converted:?}");
        }
    }
}
