//! Runs the conformance suite on the built-in methods, and checks what the suite's small inputs cannot reach.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringArray};
use fastrand::Rng;
use fragmenta_conformance::{Segment, check};
use fragmenta_filter::{Predicate, Value, col};
use fragmenta_format::Options;
use fragmenta_indexes::{Budget, METHODS, method};

use crate::segment::{batch, candidates, options};

#[test]
fn every_method_that_filters_conforms() {
    let page_options = [
        "zone_size",
        "rows_per_zone",
        "number_of_items",
        "page_size",
        "fm-index.partition-size",
        "fm-index.partition-row-count",
    ];
    for method in METHODS.iter().filter(|method| method.ranking(&Options::new()).unwrap().is_none())
    {
        check(*method, &[]).unwrap();
        for option in method.options().iter().filter(|option| page_options.contains(&option.name()))
        {
            let smallest = if option.name() == "page_size" { "2" } else { "1" };
            for size in [smallest, "7"] {
                check(*method, &[(option.name(), size)]).unwrap();
            }
        }
    }
}

#[test]
fn a_btree_in_ranges_conforms() {
    let options = [("build_mode", "range"), ("rows_per_range", "37"), ("zone_size", "5")];
    check(method("btree").unwrap(), &options).unwrap();
}

#[test]
fn ranges_divide_the_rows_in_key_order() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..100 {
        let keys: Vec<Option<i64>> =
            (0..rng.usize(2..200)).map(|_| (rng.u32(..6) > 0).then(|| rng.i64(-9..9))).collect();
        let size = rng.usize(1..keys.len());
        let rows = batch(Arc::new(Int64Array::from(keys.clone())));
        let options = options(&[("build_mode", "range"), ("rows_per_range", &size.to_string())]);
        let budget = Budget::new(1 << rng.u32(11..20));
        let ranges = Segment::build(method("btree").unwrap(), &rows, 30, &options, budget).unwrap();

        let mut sorted: Vec<usize> = (0..keys.len()).collect();
        sorted.sort_by_key(|row| (keys[*row].is_none(), keys[*row]));
        assert_eq!(ranges.len(), keys.len().div_ceil(size));
        for (range, expected) in ranges.iter().zip(sorted.chunks(size)) {
            let members = range.written.rows.as_ref().unwrap().iter().map(|row| row as usize);
            assert!(members.eq(BTreeSet::from_iter(expected.iter().copied())));
            let nulls =
                (0..).zip(BTreeSet::from_iter(expected)).filter(|(_, row)| keys[**row].is_none());
            assert_eq!(
                candidates(range, col("k").is_null(), &rows),
                nulls.map(|(ordinal, _)| ordinal).collect()
            );
        }
    }
}

/// `array` holds `keys`.
fn check_large<T: Ord>(keys: &[Option<T>], array: ArrayRef, budget: Budget) {
    let rows = batch(array.clone());
    let present: Vec<usize> = (0..keys.len()).filter(|row| keys[*row].is_some()).take(4).collect();
    let value = |row: &usize| Value::at(&array, *row).unwrap();
    let listed = col("k").is_in(present[1..].iter().map(value));
    let either =
        Predicate::any([col("k").lt(value(&present[0])), listed.clone(), col("k").is_null()]);
    for name in ["btree", "bitmap", "zonemap", "bloomfilter", "ngram"] {
        let method = method(name).unwrap();
        if !method.accepts(rows.schema_ref().field(0)) {
            continue;
        }
        let serves_ranges = !["bloomfilter", "ngram"].contains(&name);
        let passes = |key: &Option<T>| {
            present[1..].iter().any(|row| keys[*row] == *key)
                || (serves_ranges && *key < keys[present[0]])
        };
        let expected: BTreeSet<u32> =
            (0..).zip(keys).filter(|(_, key)| passes(key)).map(|(row, _)| row).collect();
        let segments = Segment::build(method, &rows, 9000, &Options::new(), budget).unwrap();
        let found =
            candidates(&segments[0], if serves_ranges { &either } else { &listed }.clone(), &rows);
        assert!(
            if method.is_exact() { found == expected } else { found.is_superset(&expected) },
            "{name}"
        );
    }
}

#[test]
fn inputs_large_enough_for_many_buckets_and_pages_agree_with_the_model() {
    let mut rng = Rng::with_seed(1);
    let mut numbers = |limit: u64| -> Vec<Option<i64>> {
        (0..70_000).map(|_| (rng.u32(..50) > 0).then(|| rng.u64(..limit) as i64)).collect()
    };
    let with_outliers = [numbers(1000), vec![Some(i64::MIN), Some(i64::MAX)]].concat();
    for (keys, budget) in
        [(numbers(2), 30), (numbers(1 << 24), 21), (numbers(u64::MAX), 30), (with_outliers, 21)]
    {
        check_large(&keys, Arc::new(Int64Array::from(keys.clone())), Budget::new(1 << budget));
    }
    let texts: Vec<Option<String>> = numbers(1 << 20)
        .into_iter()
        .map(|n| n.map(|n| format!("https://{}.example/{n}", n % 3)))
        .collect();
    check_large(&texts, Arc::new(StringArray::from(texts.clone())), Budget::new(1 << 22));
}
