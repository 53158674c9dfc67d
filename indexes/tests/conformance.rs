//! One suite for every method, against the row-by-row model.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema};
use fragmenta_filter::{Condition, KeySet, Keys, Predicate, col};
use fragmenta_format::{BlockFile, BlockWriter, FileRef, Folder, Options, TableId};
use fragmenta_indexes::{
    METHODS, Matches, MergeInput, Method, SegmentFile, method, override_options, resolve_options,
};
use fragmenta_store::MemoryStore;
use fragmenta_testkit::{Filter, Random, seeded, strategies};
use proptest::prelude::*;

struct Segment {
    method: &'static dyn Method,
    folder: Folder,
    file: BlockFile,
}

impl Segment {
    fn write(method: &'static dyn Method, write: impl FnOnce(BlockWriter) -> FileRef) -> Self {
        let folder = Folder::table(Arc::new(MemoryStore::new()), TableId::new(1));
        let file = write(BlockWriter::create(&folder, "segment".into()).unwrap());
        Self { method, file: BlockFile::open(&folder, &file).unwrap(), folder }
    }

    fn build(
        method: &'static dyn Method,
        values: &ArrayRef,
        part_rows: usize,
        options: &Options,
    ) -> Self {
        let part = |start: usize| {
            Keys::encode(&values.slice(start, part_rows.min(values.len() - start))).unwrap()
        };
        let parts: Vec<Keys> = (0..values.len()).step_by(part_rows).map(part).collect();
        Self::write(method, |out| method.build(&parts, options, out).unwrap())
    }

    fn open(&self) -> SegmentFile<'_> {
        SegmentFile::new(&self.folder, &self.file, &())
    }

    fn search(&self, keys: &KeySet) -> Matches {
        self.method.search(&self.open(), keys).unwrap()
    }

    /// Sure rows match, matching rows are sure or maybe, and an exact method is sure of all.
    fn check(&self, rows: &RecordBatch, filter: &Filter) {
        let Some(keys) = key_set(&filter.to_predicate(), rows) else { return };
        let expected: BTreeSet<u32> = (0..)
            .zip(filter.test_each(rows))
            .filter(|(_, holds)| *holds == Some(true))
            .map(|(row, _)| row)
            .collect();
        let found = self.search(&keys);
        let (sure, maybe): (BTreeSet<u32>, BTreeSet<u32>) =
            (found.sure.iter().collect(), found.maybe.iter().collect());
        let context = format!("{} on {}: {filter}", self.method.name(), rows.column(0).data_type());
        assert!(sure.is_subset(&expected) && expected.is_subset(&(&sure | &maybe)), "{context}");
        assert!(
            sure.is_disjoint(&maybe) && maybe.iter().all(|row| (*row as usize) < rows.num_rows()),
            "{context}"
        );
        assert!(maybe.is_empty() || !self.method.is_exact(), "{context}");
    }
}

fn key_set(predicate: &Predicate, rows: &RecordBatch) -> Option<KeySet> {
    match predicate.bind(&rows.schema()).unwrap() {
        Condition::Keys { keys, .. } => Some(keys),
        _ => None,
    }
}

fn batch(values: ArrayRef) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable([("c", values, true)]).unwrap()
}

/// Small pages and zones, so that a few rows reach every boundary.
fn small_options(random: &mut Random) -> Options {
    ["zone_size", "rows_per_zone"]
        .map(|name| (name.to_owned(), random.pick(&[1, 2, 7, 200]).to_string()))
        .into()
}

proptest! {
    #![proptest_config(seeded(250))]

    #[test]
    fn a_search_agrees_with_the_model(data_type in strategies::ordered_type(), len in 1..400usize, mut random in strategies::random()) {
        let rows = batch(random.array(&Field::new("c", data_type, true), len));
        for method in METHODS {
            let segment = Segment::build(*method, rows.column(0), 1 + random.below(len), &small_options(&mut random));
            (0..6).for_each(|depth| segment.check(&rows, &random.filter(&rows.schema(), depth % 3)));
        }
    }

    #[test]
    fn a_merge_is_a_build_of_the_surviving_rows(data_type in strategies::ordered_type(), len in 1..80usize, mut random in strategies::random()) {
        let field = Field::new("c", data_type, true);
        let parts: Vec<ArrayRef> = (0..3).map(|_| random.array(&field, len)).collect();
        // The inputs' rows interleave, and some are dead.
        let survivors: Vec<(usize, usize)> = (0..len * 3).filter(|at| *at == 0 || !random.one_in(4)).map(|at| (at % 3, at / 3)).collect();
        let rows = batch(arrow::compute::interleave(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &survivors)?);

        for method in METHODS.iter().copied().filter(|method| method.is_exact()) {
            let options = small_options(&mut random);
            let inputs: Vec<Segment> = parts.iter().map(|part| Segment::build(method, part, len, &options)).collect();
            let new = |input: usize, old: usize| survivors.iter().position(|at| *at == (input, old)).map(|new| new as u32);
            let inputs: Vec<MergeInput> = (0..3).map(|input| MergeInput { file: inputs[input].open(), ordinals: (0..len).map(|old| new(input, old)).collect() }).collect();
            let merged = Segment::write(method, |out| method.merge(&inputs, &options, out).unwrap());
            (0..6).for_each(|depth| merged.check(&rows, &random.filter(&rows.schema(), depth % 3)));
        }
    }
}

#[test]
fn inputs_large_enough_for_many_buckets_agree_with_the_model() {
    let mut random = Random::new(1);
    let mut numbers = |limit: usize| {
        (0..40_000)
            .map(|_| (!random.one_in(50)).then(|| random.below(limit) as i64))
            .collect::<Vec<_>>()
    };
    let with_outliers = [numbers(1000), vec![Some(i64::MIN), Some(i64::MAX)]].concat();
    let texts =
        numbers(1 << 20).into_iter().map(|n| n.map(|n| format!("https://{}.example/{n}", n % 3)));
    let columns: [ArrayRef; 5] = [
        Arc::new(Int64Array::from(numbers(3))),
        Arc::new(Int64Array::from(numbers(1 << 24))),
        Arc::new(Int64Array::from(numbers(usize::MAX))),
        Arc::new(Int64Array::from(with_outliers)),
        Arc::new(StringArray::from_iter(texts)),
    ];
    for (values, method) in
        columns.iter().flat_map(|values| METHODS.iter().map(move |method| (values, *method)))
    {
        let (segment, rows) =
            (Segment::build(method, values, 9000, &Options::new()), batch(values.clone()));
        let below =
            Filter::Compare("c".into(), fragmenta_testkit::Comparison::Lt, values.slice(7, 1));
        segment.check(
            &rows,
            &Filter::Any(vec![
                below,
                Filter::In("c".into(), values.slice(100, 3)),
                Filter::IsNull("c".into()),
            ]),
        );
    }
}

#[test]
fn a_lookup_reads_one_page_and_rules_out_the_rest() {
    let rows = batch(Arc::new(Int64Array::from_iter_values(0..200_000)));
    let options = [("rows_per_zone".to_owned(), "64".to_owned())].into();
    for method in METHODS {
        let segment = Segment::build(*method, rows.column(0), 50_000, &options);
        let before = segment.folder.bytes_read();
        let found = segment.search(&key_set(&col("c").eq(123_456), &rows).unwrap());
        assert_eq!(found.sure.len() + found.maybe.len(), if method.is_exact() { 1 } else { 64 });
        assert!(
            segment.file.blocks() > 10 && segment.folder.bytes_read() - before < 10_000,
            "{}",
            method.name()
        );
    }
}

#[test]
fn every_method_takes_every_ordered_type_and_no_other() {
    let nested = [
        DataType::new_list(DataType::Int8, true),
        DataType::Struct(Schema::empty().fields),
        DataType::Null,
    ];
    for method in METHODS {
        assert!(Random::ordered_types().iter().all(|data_type| method.accepts(data_type)));
        assert!(!nested.iter().any(|data_type| method.accepts(data_type)));
    }
}

#[test]
fn options_are_checked_and_filled_in() {
    let zonemap = method("ZoneMap").unwrap();
    let one = |name: &str, value: &str| Options::from([(name.to_owned(), value.to_owned())]);
    let resolved = resolve_options(zonemap, &one("addressing", "ROW_ID"), &[]).unwrap();
    assert_eq!(format!("{resolved:?}"), r#"{"addressing": "row_id", "rows_per_zone": "8192"}"#);

    let message =
        |given: Options| override_options(zonemap, &resolved, &given, &[]).unwrap_err().to_string();
    assert_eq!(
        message(one("row_per_zone", "1")),
        "option 'row_per_zone' does not exist; did you mean 'rows_per_zone'?"
    );
    assert!(
        message(one("rows_per_zone", "0"))
            .starts_with("option 'rows_per_zone' must be a whole number from 1")
    );
    assert!(
        message(one("addressing", "address"))
            .starts_with("option 'addressing' is 'row_id' for the whole index")
    );
    assert_eq!(
        method("btre").unwrap_err().to_string(),
        "index method 'btre' does not exist; did you mean 'btree'?"
    );
}
