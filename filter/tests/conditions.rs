//! Keys and conditions against the row-by-row model.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{DataType, Field};
use fragmenta_filter::{FilterError, Keys, Predicate, Value, col};
use fragmenta_testkit::{cells_of, seeded, strategies};
use proptest::prelude::*;

fn passing(column: impl Array + 'static, predicate: Predicate) -> Result<Vec<usize>, FilterError> {
    let rows = RecordBatch::try_from_iter([("c", Arc::new(column) as ArrayRef)]).unwrap();
    Ok(predicate.bind(&rows.schema())?.evaluate(&rows)?.set_indices().collect())
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn keys_order_as_values_do(data_type in strategies::ordered_type(), mut random in strategies::random()) {
        let array = random.array(&Field::new("c", data_type, true), 15).slice(3, 12);
        let keys = Keys::encode(&array)?;
let cells = cells_of(&array);
        for (a, b) in (0..12).flat_map(|a| (0..12).map(move |b| (a, b))) {
            let by_key = keys.get(a).zip(keys.get(b)).map(|(a, b)| a.cmp(&b));
            prop_assert_eq!(by_key, cells[a].compare(&cells[b]), "{:?} and {:?}", cells[a], cells[b]);
        }
    }

    #[test]
    fn a_condition_passes_the_rows_for_which_its_predicate_is_true((rows, filter) in strategies::rows_and_filter()) {
        let outcomes = filter.test_each(&rows);
        for (predicate, wanted) in [(filter.to_predicate(), true), (!filter.to_predicate(), false)] {
            let passing: Vec<bool> = predicate.bind(&rows.schema())?.evaluate(&rows)?.iter().collect();
            prop_assert_eq!(passing, outcomes.iter().map(|outcome| *outcome == Some(wanted)).collect::<Vec<_>>(), "{}", predicate);
        }
    }

    #[test]
    fn numbers_of_different_types_compare_exactly(quarters in -1200..1200i32) {
        let values = -128..=127i8;
let bound = f64::from(quarters) / 4.0;
        let expect = |test: fn(&f64, &f64) -> bool| values.clone().zip(0..).filter(|(v, _)| test(&f64::from(*v), &bound)).map(|(_, row)| row).collect::<Vec<usize>>();
        let decimal = Value::at(&Decimal128Array::from(vec![i128::from(quarters) * 25]).with_precision_and_scale(30, 2)?, 0).unwrap();
        for bound in [Value::from(bound), decimal] {
            let column = || Int8Array::from_iter_values(values.clone());
            prop_assert_eq!(passing(column(), col("c").lt(bound.clone()))?, expect(f64::lt));
            prop_assert_eq!(passing(column(), col("c").le(bound.clone()))?, expect(f64::le));
            prop_assert_eq!(passing(column(), col("c").eq(bound.clone()))?, expect(f64::eq));
            prop_assert_eq!(passing(column(), col("c").ne(bound))?, expect(f64::ne));
        }
    }
}

#[test]
fn a_value_beyond_a_type_is_above_or_below_all_of_it() {
    let column = || UInt64Array::from(vec![0, u64::MAX]);
    assert_eq!(passing(column(), col("c").gt(-1)).unwrap(), [0, 1]);
    assert_eq!(passing(column(), col("c").lt(1e300)).unwrap(), [0, 1]);
    assert_eq!(passing(column(), col("c").lt(f64::NAN)).unwrap(), [0, 1]);
    assert_eq!(passing(column(), col("c").gt(1e-300)).unwrap(), [1]);
    assert_eq!(passing(column(), col("c").ge(u64::MAX)).unwrap(), [1]);
    assert_eq!(passing(column(), col("c").gt(u64::MAX)).unwrap(), [0; 0]);
    assert_eq!(passing(column(), col("c").eq(u64::MAX as f64)).unwrap(), [0; 0]);
}

#[test]
fn text_is_read_as_the_column_asks() {
    let days = || Date32Array::from(vec![0, 1, 2]);
    assert_eq!(passing(days(), col("c").eq("1970-01-02")).unwrap(), [1]);
    assert_eq!(passing(days(), col("c").ge("1970-01-02T00:00:01")).unwrap(), [2]);
    let seconds = TimestampSecondArray::from(vec![0, 3600]).with_timezone("Europe/Paris");
    assert_eq!(passing(seconds, col("c").lt("1970-01-01 01:00:00.5")).unwrap(), [0]);
    let cents = Decimal128Array::from(vec![12345678901234567891, 10])
        .with_precision_and_scale(20, 2)
        .unwrap();
    assert_eq!(passing(cents.clone(), col("c").eq("123456789012345678.91")).unwrap(), [0]);
    assert_eq!(passing(cents, col("c").eq(0.1)).unwrap(), [1]);
}

#[test]
fn a_predicate_that_does_not_fit_names_its_column() {
    let message =
        |predicate| passing(Int32Array::from(vec![1]), predicate).unwrap_err().to_string();
    assert_eq!(message(col("c").eq("one")), "cannot compare column 'c' of type Int32 with 'one'");
    assert_eq!(message(col("c").starts_with("1")), "column 'c' of type Int32 is not text");
    assert_eq!(message(col("d").is_null()), "there is no column 'd'");
    let lists = new_null_array(&DataType::new_list(DataType::Int32, true), 1);
    assert!(matches!(passing(lists, col("c").eq(1)), Err(FilterError::Incomparable { .. })));
}
