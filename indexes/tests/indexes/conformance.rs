//! One suite for every method, against the row-by-row model.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::compute::interleave_record_batch;
use arrow::datatypes::{Field, Schema};
use fragmenta_filter::{Condition, Operand, Query, col};
use fragmenta_format::Options;
use fragmenta_indexes::{Budget, METHODS, MergeInput, Method, Renumbering, may_match};
use fragmenta_testkit::{Comparison, Filter, Random, seeded, strategies};
use proptest::prelude::*;

use crate::segment::{Segment, batch, parts};

/// Sure rows match, matching rows are sure or maybe, and an exact method is sure of all. It says
/// whether the method served the filter.
fn check(segment: &Segment, key: &Operand, rows: &RecordBatch, filter: &Filter) -> bool {
    let query = match filter.to_predicate().bind(&rows.schema()).unwrap() {
        Condition::Leaf(leaf) if leaf.operand == *key && segment.method.serves(&leaf.query) => {
            leaf.query
        }
        _ => return false,
    };
    let outcomes = (0..).zip(filter.test_each(rows));
    let expected: BTreeSet<u32> =
        outcomes.filter(|(_, holds)| *holds == Some(true)).map(|(row, _)| row).collect();
    let found = segment.search(&query);
    let (sure, maybe): (BTreeSet<u32>, BTreeSet<u32>) =
        (found.sure.iter().collect(), found.maybe.iter().collect());
    let context = format!("{} on {}: {filter}", segment.method.name(), rows.column(0).data_type());
    assert!(sure.is_subset(&expected) && expected.is_subset(&(&sure | &maybe)), "{context}");
    assert!(
        sure.is_disjoint(&maybe) && maybe.iter().all(|row| (*row as usize) < rows.num_rows()),
        "{context}"
    );
    assert!(maybe.is_empty() || !segment.method.is_exact(), "{context}");
    assert!(
        segment.method.fewest(&segment.open(), &query).unwrap() <= expected.len() as u64,
        "{context}"
    );
    if let (Some(bounds), Query::Keys(keys)) = (&segment.written.bounds, &query) {
        assert!(expected.is_empty() || may_match(bounds, keys), "{context}");
    }
    true
}

fn check_some(segment: &Segment, key: &Operand, rows: &RecordBatch, random: &mut Random) {
    let served = (0..400)
        .filter(|depth| check(segment, key, rows, &random.filter(&rows.schema(), depth % 3)));
    assert_eq!(served.take(5).count(), 5, "{} serves hardly anything", segment.method.name());
}

fn keys(key: &Operand, rows: &RecordBatch) -> RecordBatch {
    let schema = Schema::new(vec![key.resolve(&rows.schema()).unwrap()]);
    RecordBatch::try_new(Arc::new(schema), vec![key.evaluate(rows).unwrap()]).unwrap()
}

/// Small pages and zones, so that a few rows reach every boundary.
fn small_options(random: &mut Random) -> Options {
    let names = ["zone_size", "rows_per_zone", "number_of_items", "page_size"];
    names
        .map(|name| {
            (
                name.to_owned(),
                random.pick(&[1, 2, 7, 200]).max(1 + usize::from(name == "page_size")).to_string(),
            )
        })
        .into()
}

/// The small ones spill after every part or two.
fn budget(random: &mut Random) -> Budget {
    random.pick(&[Budget::new(2 << 10), Budget::new(8 << 10), Budget::default()])
}

fn any_method() -> impl Strategy<Value = &'static dyn Method> {
    prop::sample::select(METHODS)
        .prop_filter("it filters", |method| method.ranking(&Options::new()).unwrap().is_none())
}

proptest! {
    #![proptest_config(seeded(700))]

    #[test]
    fn a_search_agrees_with_the_model(method in any_method(), len in 1..400usize, mut random in strategies::random()) {
        let (fields, key) = random.indexable(method.name());
        let rows = random.batch(&Arc::new(Schema::new(fields)), len);
        let segment = Segment::build(method, &keys(&key, &rows), 1 + random.below(len), &small_options(&mut random), budget(&mut random));
        check_some(&segment, &key, &rows, &mut random);
    }

    #[test]
    fn a_merge_is_a_build_of_the_surviving_rows(method in any_method().prop_filter("it merges", |method| method.can_merge()), len in 1..120usize, mut random in strategies::random()) {
        let (fields, key) = random.indexable(method.name());
        let (schema, options) = (Arc::new(Schema::new(fields)), small_options(&mut random));
        let batches: Vec<RecordBatch> = (0..3).map(|_| random.batch(&schema, len)).collect();
        // The inputs' rows interleave, and some are dead.
        let survivors: Vec<(usize, usize)> = (0..len * 3).filter(|at| *at == 0 || !random.one_in(4)).map(|at| (at % 3, at / 3)).collect();
        let rows = interleave_record_batch(&batches.iter().collect::<Vec<_>>(), &survivors)?;

        let segments: Vec<Segment> = batches.iter().map(|rows| Segment::build(method, &keys(&key, rows), len, &options, Budget::default())).collect();
        let input = |(input, segment): (usize, _)| {
            let own = || (0u32..).zip(&survivors).filter(move |(_, (from, _))| *from == input);
            let ordinals = Renumbering::new(own().map(|(_, (_, old))| *old as u32..*old as u32 + 1), own().map(|(new, _)| new..new + 1));
            MergeInput { file: Segment::open(segment), ordinals }
        };
        let inputs: Vec<MergeInput> = segments.iter().enumerate().map(input).collect();
        let merged = Segment::write(method, &options, budget(&mut random), |job| method.merge(&inputs, job));
        check_some(&merged[0], &key, &rows, &mut random);
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn ranges_share_out_the_rows_in_key_order(data_type in strategies::ordered_type(), len in 2..200usize, mut random in strategies::random()) {
        let (rows, size, btree) = (batch(random.array(&Field::new("k", data_type, true), len)), 1 + random.below(len - 1), METHODS[0]);
        let mut options = small_options(&mut random);
        options.extend(crate::segment::options(&[("build_mode", "range"), ("rows_per_range", &size.to_string())]));
        let ranges = Segment::write(btree, &options, budget(&mut random), |job| btree.build(&parts(&rows, 30), job));

        let cells = fragmenta_testkit::cells_of(rows.column(0));
        let is_null = |row: &usize| cells[*row] == fragmenta_testkit::Cell::Null;
        let mut sorted: Vec<usize> = (0..len).collect();
        sorted.sort_by(|a, b| cells[*a].compare(&cells[*b]).unwrap_or(is_null(a).cmp(&is_null(b))));
        prop_assert_eq!(ranges.len(), len.div_ceil(size));
        for (range, expected) in ranges.iter().zip(sorted.chunks(size)) {
            let own: Vec<(usize, usize)> = range.written.rows.iter().flat_map(|rows| rows.iter()).map(|row| (0, row as usize)).collect();
            prop_assert!(own.iter().map(|(_, row)| row).eq(expected.iter().collect::<BTreeSet<_>>()));
            check_some(range, &col("k"), &interleave_record_batch(&[&rows], &own)?, &mut random);
        }
    }
}

#[test]
fn inputs_large_enough_for_many_buckets_and_pages_agree_with_the_model() {
    let mut random = Random::new(1);
    let mut numbers = |limit: usize| {
        (0..70_000)
            .map(|_| (!random.one_in(50)).then(|| random.below(limit) as i64))
            .collect::<Vec<_>>()
    };
    let with_outliers = [numbers(1000), vec![Some(i64::MIN), Some(i64::MAX)]].concat();
    let texts =
        numbers(1 << 20).into_iter().map(|n| n.map(|n| format!("https://{}.example/{n}", n % 3)));
    let columns: [ArrayRef; 5] = [
        Arc::new(Int64Array::from(numbers(2))),
        Arc::new(Int64Array::from(numbers(1 << 24))),
        Arc::new(Int64Array::from(numbers(usize::MAX))),
        Arc::new(Int64Array::from(with_outliers)),
        Arc::new(StringArray::from_iter(texts)),
    ];
    for (values, budget) in columns.iter().zip([30, 21, 30, 21, 22]) {
        let rows = batch(values.clone());
        for method in METHODS
            .iter()
            .filter(|method| method.accepts(rows.schema().field(0)) && method.name() != "fts")
        {
            let segment =
                Segment::build(*method, &rows, 9000, &Options::new(), Budget::new(1 << budget));
            let below = Filter::Compare("k".into(), Comparison::Lt, values.slice(7, 1));
            let some = Filter::In("k".into(), values.slice(100, 3));
            let either = Filter::Any(vec![below, some.clone(), Filter::IsNull("k".into())]);
            assert!(
                check(&segment, &col("k"), &rows, &either)
                    || check(&segment, &col("k"), &rows, &some)
            );
        }
    }
}
