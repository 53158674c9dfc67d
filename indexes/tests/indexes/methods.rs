//! What each method promises beyond a right answer: how much it reads, and how much it rules out.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, IntervalUnit};
use fastrand::Rng;
use fragmenta_conformance::Segment;
use fragmenta_filter::{Geometry, Predicate, col, point};
use fragmenta_format::Options;
use fragmenta_indexes::{Budget, METHODS, method, override_options, resolve_options};

use crate::segment::{batch, candidates, options, query};

fn build(name: &str, keys: &RecordBatch, given: &[(&str, &str)]) -> Segment<'static> {
    Segment::build(method(name).unwrap(), keys, 50_000, &options(given), Budget::default())
        .unwrap()
        .remove(0)
}

#[test]
fn a_lookup_reads_one_page_and_rules_out_the_rest() {
    let rows = batch(Arc::new(Int64Array::from_iter_values(0..200_000)));
    for (name, possible) in [("btree", 1), ("bitmap", 1), ("zonemap", 64), ("bloomfilter", 8192)] {
        let segment = build(name, &rows, &[("rows_per_zone", "64")]);
        let before = segment.folder.bytes_read();
        assert_eq!(candidates(&segment, col("k").eq(123_456), &rows).len(), possible, "{name}");
        assert!(
            segment.file.blocks() > 10 && segment.folder.bytes_read() - before < 10_000,
            "{name}"
        );
    }
}

#[test]
fn a_bloom_filter_errs_as_often_as_it_states() {
    let numbers = |range: std::ops::Range<i64>| Int64Array::from_iter_values(range);
    let texts = |range: std::ops::Range<i64>| {
        StringArray::from_iter_values(range.map(|n| format!("user-{n}")))
    };
    for (items, probability, probes) in [(1024, 0.00057, 4000), (1024, 0.01, 500), (100, 0.2, 100)]
    {
        let sets: [(ArrayRef, ArrayRef); 2] = [
            (Arc::new(numbers(0..100 * items)), Arc::new(numbers(-probes..0))),
            (Arc::new(texts(0..100 * items)), Arc::new(texts(-probes..0))),
        ];
        for (present, absent) in sets {
            let rows = batch(present);
            let segment = build(
                "bloomfilter",
                &rows,
                &[
                    ("number_of_items", &items.to_string()),
                    ("probability", &probability.to_string()),
                ],
            );
            let search = |index: usize| {
                segment
                    .search(
                        &query(&col("k").eq(fragmenta_filter::Value::at(&absent, index)), &rows)
                            .unwrap(),
                    )
                    .unwrap()
            };
            let wrong_rows: u64 = (0..absent.len()).map(|index| search(index).maybe.len()).sum();
            let share = wrong_rows as f64 / (100 * items * probes) as f64 / probability;
            assert!((0.5..1.15).contains(&share), "{share} of the stated {probability}");
        }
    }
}

#[test]
fn grams_rule_out_rows_in_any_script_and_any_case() {
    let texts = [
        "Stone age",
        "brick",
        "東京都庁",
        "ΟΔΥΣΣΕΥΣ",
        "Москва",
        "\u{212A}elvin",
        "Meſſer",
        "a stone's throw",
    ];
    let rows = batch(Arc::new(StringArray::from_iter_values(texts)));
    let segment = build("ngram", &rows, &[]);
    let cases: [(Predicate, &[u32]); 12] = [
        (col("k").contains("stone"), &[0, 7]),
        (col("k").contains("stone age"), &[0]),
        (col("k").contains("京"), &[2]),
        (col("k").ilike("%οδυσσευς"), &[3]),
        (col("k").ilike("МОСК%"), &[4]),
        (col("k").ilike("kel%"), &[5]),
        (col("k").ilike("%MESSER%"), &[6]),
        (col("k").like("Sto%"), &[0, 7]),
        (col("k").is_in(["brick", "Москва"]), &[1, 4]),
        (col("k").matches(r"^(bri|\w+thr)(ck|ow)$"), &[1, 7]),
        (col("k").matches("(?i)sto(ne)+.*AGE"), &[0]),
        (col("k").matches("brick(wall)?"), &[1]),
    ];
    for (predicate, expected) in cases {
        assert!(candidates(&segment, predicate.clone(), &rows).iter().eq(expected), "{predicate}");
    }
    for without_gram in [
        col("k").contains("to"),
        col("k").contains("e a"),
        col("k").matches("brick|."),
        !col("k").contains("stone"),
    ] {
        assert!(!segment.method.serves(&query(&without_gram, &rows).unwrap()), "{without_gram}");
    }
}

#[test]
fn a_box_reads_a_few_leaves_whatever_lies_far_away() {
    let mut random = Rng::with_seed(1);
    let mut floats = |far: f64| {
        (0..100_000)
            .map(|row| if row == 7 { far } else { random.usize(..1_000_000) as f64 / 1e4 })
            .collect::<Float64Array>()
    };
    let rows = RecordBatch::try_from_iter([
        ("x", Arc::new(floats(1e300)) as ArrayRef),
        ("y", Arc::new(floats(-1e30))),
    ])
    .unwrap();
    let segment =
        build("rtree", &batch(point("x", "y").evaluate(&rows).unwrap()), &[("page_size", "128")]);

    let before = segment.folder.bytes_read();
    let found = segment
        .search(
            &query(&point("x", "y").intersects(Geometry::envelope(40.0, 40.0, 43.0, 43.0)), &rows)
                .unwrap(),
        )
        .unwrap();
    assert!((60..120).contains(&found.sure.len()) && found.maybe.len() < 3, "{found:?}");
    assert!(segment.folder.bytes_read() - before < segment.written.file.size / 50);
    assert!(
        candidates(&segment, point("x", "y").intersects(Geometry::point(1e300, -1e30)), &rows)
            .iter()
            .eq(&[7])
    );
}

#[test]
fn each_type_has_its_methods() {
    let fitting = |data_type: DataType| {
        let fitting = METHODS
            .iter()
            .filter(|method| method.accepts(&Field::new("k", data_type.clone(), true)));
        fitting.map(|method| method.name()).collect::<Vec<&str>>().join(" ")
    };
    assert!(
        [
            DataType::Boolean,
            DataType::UInt64,
            DataType::Float16,
            DataType::Decimal256(76, 5),
            DataType::Date32,
            DataType::Interval(IntervalUnit::DayTime),
            DataType::Utf8View,
            DataType::FixedSizeBinary(3)
        ]
        .into_iter()
        .all(|data_type| fitting(data_type).starts_with("btree bitmap zonemap bloomfilter"))
    );
    assert_eq!(fitting(DataType::Utf8), "btree bitmap zonemap bloomfilter ngram fm fts");
    assert_eq!(fitting(DataType::Binary), "btree bitmap zonemap bloomfilter rtree");
    assert_eq!(fitting(DataType::new_list(DataType::Int8, true)), "label_list");
    assert_eq!(fitting(DataType::new_list(DataType::new_list(DataType::Int8, true), true)), "");
    assert_eq!(fitting(DataType::Null), "");
}

#[test]
fn options_are_checked_and_filled_in() {
    let zonemap = method("ZoneMap").unwrap();
    let resolved = resolve_options(zonemap, &options(&[("addressing", "ROW_ID")]), &[]).unwrap();
    assert_eq!(resolved, options(&[("addressing", "row_id"), ("rows_per_zone", "8192")]));

    let message = |name: &str, value: &str| {
        override_options(zonemap, &resolved, &options(&[(name, value)]), &[])
            .unwrap_err()
            .to_string()
    };
    assert_eq!(
        message("row_per_zone", "1"),
        "option 'row_per_zone' does not exist; did you mean 'rows_per_zone'?"
    );
    assert!(
        message("rows_per_zone", "0")
            .starts_with("option 'rows_per_zone' must be a whole number from 1")
    );
    assert!(
        message("addressing", "address")
            .starts_with("option 'addressing' is 'row_id' for the whole index")
    );
    assert_eq!(
        method("btre").unwrap_err().to_string(),
        "index method 'btre' does not exist; did you mean 'btree'?"
    );

    let bad = [
        ("bloomfilter", "probability", "1"),
        ("bloomfilter", "probability", "0"),
        ("bloomfilter", "probability", "NaN"),
        ("rtree", "page_size", "1"),
        ("btree", "rows_per_range", "5"),
    ];
    for (name, option, value) in bad {
        let error =
            resolve_options(method(name).unwrap(), &options(&[(option, value)]), &[]).unwrap_err();
        assert!(error.to_string().starts_with(&format!("option '{option}' ")), "{error}");
    }
    assert_eq!(
        resolve_options(method("multivalue").unwrap(), &Options::new(), &[]).unwrap(),
        Options::new()
    );
}
