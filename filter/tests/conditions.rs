//! Keys and conditions against plain comparisons. `testkit/tests/filter_model.rs` extends the check to every type.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::DataType;
use fragmenta_filter::{FilterError, KeyFilter, Keys, Predicate, Value, col};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

const CELLS: [Option<i32>; 6] = [None, Some(-2), Some(-1), Some(0), Some(1), Some(2)];

/// A predicate's value for each of [`CELLS`]. `None` is SQL's unknown.
type Truths = [Option<bool>; CELLS.len()];

fn passing(column: impl Array + 'static, predicate: Predicate) -> Result<Vec<usize>, FilterError> {
    let rows = RecordBatch::try_from_iter([("c", Arc::new(column) as ArrayRef)]).unwrap();
    Ok(predicate.bind(&rows.schema())?.evaluate(&rows)?.set_indices().collect())
}

/// Compares the keys of an array's first two values.
fn key_order(values: &dyn Array) -> Ordering {
    let keys = Keys::encode(values).unwrap();
    keys.get(0).cmp(&keys.get(1))
}

fn predicate_and_truths() -> impl Strategy<Value = (Predicate, Truths)> {
    let leaf = (0..5, prop::option::of(-3..=3i32)).prop_map(|(kind, bound)| {
        let compare = |test: fn(&i32, &i32) -> bool| CELLS.map(|cell| Some(test(&cell?, &bound?)));
        match kind {
            0 => (col("c").eq(bound), compare(i32::eq)),
            1 => (col("c").lt(bound), compare(i32::lt)),
            2 => (col("c").gt(bound), compare(i32::gt)),
            3 => (col("c").is_in([bound, None]), compare(i32::eq).map(|is| is.filter(|is| *is))),
            _ => (col("c").is_null(), CELLS.map(|cell| Some(cell.is_none()))),
        }
    });
    leaf.prop_recursive(4, 16, 2, |part| {
        let negated = part
            .clone()
            .prop_map(|(predicate, truths)| (!predicate, truths.map(|truth| truth.map(|is| !is))));
        let joined =
            (part.clone(), part, any::<bool>()).prop_map(|((a, left), (b, right), is_or)| {
                // One true part decides an OR, and one false part decides an AND.
                let join = |row: usize| match [left[row], right[row]].contains(&Some(is_or)) {
                    true => Some(is_or),
                    false => left[row].and(right[row]),
                };
                let truths: Truths = std::array::from_fn(join);
                (if is_or { a.or(b) } else { a.and(b) }, truths)
            });
        prop_oneof![negated, joined]
    })
}

proptest! {
    #![proptest_config(Config { cases: 600, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn keys_order_as_values_do(integers in any::<[i64; 2]>(), floats in any::<[f64; 2]>(), texts in ["[\0aé]{0,3}", "[\0aé]{0,3}"]) {
        prop_assert_eq!(key_order(&Int64Array::from_iter_values(integers)), integers[0].cmp(&integers[1]));
        prop_assert_eq!(Some(key_order(&Float64Array::from_iter_values(floats))), floats[0].partial_cmp(&floats[1]));
        prop_assert_eq!(key_order(&StringArray::from_iter_values(&texts)), texts[0].cmp(&texts[1]));
    }

    #[test]
    fn a_condition_passes_the_rows_for_which_its_predicate_is_true((predicate, truths) in predicate_and_truths()) {
        for (predicate, wanted) in [(predicate.clone(), true), (!predicate, false)] {
            let expected = Vec::from_iter((0..CELLS.len()).filter(|row| truths[*row] == Some(wanted)));
            prop_assert_eq!(passing(Int32Array::from(CELLS.to_vec()), predicate.clone())?, expected, "{}", predicate);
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

#[test]
fn a_pattern_does_not_match_across_rows() {
    let texts = || StringArray::from(vec!["xa", "b", "", "aab", "a", "bab c", "abc"]).slice(0, 6);
    assert_eq!(passing(texts(), col("c").like("%ab%")).unwrap(), [3, 5]);
    assert_eq!(passing(texts(), col("c").like("%ab%c")).unwrap(), [5]);
    assert_eq!(passing(texts(), col("c").contains("")).unwrap(), [0, 1, 2, 3, 4, 5]);
}

#[test]
fn a_key_filter_passes_all_its_keys_and_few_others() {
    for step in [1, 1 << 40] {
        let numbers = |first: i64| {
            Int64Array::from_iter_values((-2000..2000).map(|n| (2 * n + first) * step))
        };
        for data_type in [DataType::Int64, DataType::Utf8] {
            let values = |first| arrow::compute::cast(&numbers(first), &data_type).unwrap();
            let filter = KeyFilter::new(&[values(0), new_null_array(&data_type, 3)]).unwrap();
            let count = |values: ArrayRef| filter.evaluate(&values).unwrap().count_set_bits();
            assert_eq!((count(values(0)), count(new_null_array(&data_type, 3))), (4000, 0));
            assert!(count(values(1)) < 200);
            assert!(filter.key_set(3999).is_none());
            assert_eq!(filter.key_set(4000).unwrap().points().unwrap().len(), 4000);
        }
    }
}
