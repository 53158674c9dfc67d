//! The simulated table: its rows, the filters on it, and its indexes.

use std::sync::Arc;

use fragmenta::arrow::array::{ArrayRef, Int64Array, ListArray, RecordBatch, StringArray};
use fragmenta::arrow::buffer::{NullBuffer, OffsetBuffer};
use fragmenta::arrow::datatypes::{DataType, Field};
use fragmenta::{IndexSpec, point};

use crate::{Comparison, Filter, Random};

fn numbers(random: &mut Random, count: usize) -> ArrayRef {
    Arc::new(
        (0..count)
            .map(|_| (!random.one_in(8)).then(|| random.below(8) as i64))
            .collect::<Int64Array>(),
    )
}

fn words(random: &mut Random, count: usize) -> ArrayRef {
    Arc::new(
        (0..count)
            .map(|_| random.pick(&[Some("xenon"), Some("yak"), Some("zebra"), None]))
            .collect::<StringArray>(),
    )
}

fn lists(random: &mut Random, count: usize) -> ArrayRef {
    let offsets = OffsetBuffer::<i32>::from_lengths(
        (0..count).map(|_| random.below(3)).collect::<Vec<usize>>(),
    );
    let elements = words(random, offsets[count] as usize);
    let item = Field::new_list_field(DataType::Utf8, true);
    let nulls: NullBuffer = (0..count).map(|_| !random.one_in(6)).collect();
    Arc::new(ListArray::new(Arc::new(item), offsets, elements, Some(nulls)))
}

pub(super) fn rows(random: &mut Random, count: usize) -> RecordBatch {
    let ids: ArrayRef =
        Arc::new(Int64Array::from_iter_values((0..count).map(|_| random.below(14) as i64)));
    let columns = [
        ("id", ids),
        ("a", numbers(random, count)),
        ("tags", lists(random, count)),
        ("b", words(random, count)),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, values)| (name, values, true)))
        .expect("the columns are equally long")
}

pub(super) fn filter(random: &mut Random) -> Filter {
    let leaf = |random: &mut Random| match random.below(10) {
        0 => Filter::Compare("id".into(), Comparison::Lt, numbers(random, 1)),
        1 => Filter::IsNull(random.pick(&["a", "b", "tags"]).into()),
        2 | 3 => Filter::In("b".into(), words(random, 1)),
        4 => Filter::Like(
            "b".into(),
            random.pick(&["%ENO%", "%yak", "z_bra"]).into(),
            random.one_in(2),
        ),
        5 => Filter::HasAny("tags".into(), words(random, 1)),
        6 => Filter::InBox("id".into(), "a".into(), [2.0, 1.0, 2.0 + random.below(9) as f64, 5.0]),
        _ => Filter::Compare(
            random.pick(&["a", "a", "y"]).into(),
            random.pick(&[Comparison::Eq, Comparison::Gt, Comparison::Le]),
            numbers(random, 1),
        ),
    };
    match random.below(8) {
        0 | 1 => Filter::Any(vec![leaf(random), leaf(random)]),
        2 => Filter::All(vec![leaf(random), leaf(random)]),
        3 => Filter::Not(Box::new(leaf(random))),
        _ => leaf(random),
    }
}

pub(super) fn index(random: &mut Random) -> IndexSpec {
    let key = random.pick(&["a", "a", "b", "y"]);
    let addressing = random.pick(&["address", "row_id"]);
    let in_runs = [
        IndexSpec::btree(key),
        IndexSpec::new("btree", ["b", "a"]),
        IndexSpec::bitmap(key),
        IndexSpec::zonemap(key).with("rows_per_zone", 2).with("addressing", addressing),
        IndexSpec::bloomfilter(key).with("number_of_items", 2).with("addressing", addressing),
        IndexSpec::label_list("tags"),
        IndexSpec::ngram("b"),
        IndexSpec::fm("b").with("fm-index.partition-row-count", 3),
        IndexSpec::fts("b"),
        IndexSpec::rtree(point("id", "a")).with("page_size", 2),
    ];
    match random.one_in(9) {
        true => IndexSpec::btree(key).with("build_mode", "range").with("rows_per_range", 4),
        false => random.pick(&in_runs).with("num_segments", 2),
    }
}
