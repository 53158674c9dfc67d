//! Keys and conditions against the row-by-row model, for every type that a table can hold.

use fragmenta::arrow::array::Array;
use fragmenta::arrow::datatypes::Field;
use fragmenta_filter::Keys;
use fragmenta_testkit::{cells_of, seeded, strategies};
use proptest::prelude::*;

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
}
