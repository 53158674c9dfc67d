//! Each method builds and merges an input of ten times its budget within that budget, plus a quarter.
//!
//! It counts every byte that the process allocates, so it is the only test in its binary.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{
    ArrayRef, FixedSizeListArray, Float32Array, Float64Array, Int64Array, ListBuilder, RecordBatch,
    StringArray, StringBuilder,
};
use arrow::datatypes::{DataType, Field};
use fastrand::Rng;
use fragmenta_filter::point;
use fragmenta_format::{BlockFile, BlockWriter, Folder, Options, Result, TableId};
use fragmenta_indexes::{Budget, Job, KeySource, MergeInput, Renumbering, SegmentFile, method};
use fragmenta_store::LocalStore;
use peak_alloc::PeakAlloc;

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const BUDGET: Budget = Budget::new(BYTES);
const BYTES: u64 = 2 << 20;

/// A function that generates a given number of values, and the approximate size of one value in bytes.
type Make = (fn(&mut Rng, usize) -> ArrayRef, u64);

const NUMBERS: Make = (
    |random, rows| {
        Arc::new(Int64Array::from_iter_values((0..rows).map(|_| random.usize(..1 << 40) as i64)))
    },
    8,
);
const TEXTS: Make = (
    |random, rows| {
        Arc::new(StringArray::from_iter_values((0..rows).map(|_| words(random, 6).join(" "))))
    },
    64,
);
const LISTS: Make = (
    |random, rows| {
        let mut lists = ListBuilder::new(StringBuilder::new());
        (0..rows).for_each(|_| lists.append_value(words(random, 4).into_iter().map(Some)));
        Arc::new(lists.finish())
    },
    56,
);
const POINTS: Make = (
    |random, rows| {
        let mut floats = || {
            Arc::new(Float64Array::from_iter_values(
                (0..rows).map(|_| random.usize(..1 << 30) as f64),
            )) as ArrayRef
        };
        point("x", "y")
            .evaluate(&RecordBatch::try_from_iter([("x", floats()), ("y", floats())]).unwrap())
            .unwrap()
    },
    16,
);

const VECTORS: Make = (
    |random, rows| {
        let numbers =
            Float32Array::from_iter_values((0..rows * 64).map(|_| random.usize(..1000) as f32));
        Arc::new(FixedSizeListArray::new(
            Arc::new(Field::new_list_field(DataType::Float32, true)),
            64,
            Arc::new(numbers),
            None,
        ))
    },
    256,
);

fn words(random: &mut Rng, count: usize) -> Vec<String> {
    (0..count).map(|_| format!("{:09x}", random.usize(..1 << 36))).collect()
}

/// Generates each part when it is read, so that the input takes no memory.
struct Generated(Make);

impl KeySource for Generated {
    fn lengths(&self) -> Vec<u32> {
        let rows = BUDGET.part_bytes() / self.0.1.max(64);
        vec![rows as u32; (10 * BYTES).div_ceil(rows * self.0.1) as usize]
    }

    fn read(&self, part: usize) -> Result<RecordBatch> {
        Ok(RecordBatch::try_from_iter([(
            "k",
            self.0.0(&mut Rng::with_seed(part as u64), self.lengths()[0] as usize),
        )])?)
    }
}

fn within_budget<T>(what: &str, work: impl FnOnce() -> Result<T>) -> T {
    HEAP.reset_peak_usage();
    let before = HEAP.current_usage();
    let outcome = work().unwrap();
    let peak = (HEAP.peak_usage() - before) as u64;
    assert!(peak <= BYTES + BYTES / 4, "{what} took {peak} bytes of {BYTES}");
    outcome
}

#[test]
fn builds_and_merges_stay_within_their_budget() {
    let place = tempfile::tempdir().unwrap();
    let folder = Folder::table(Arc::new(LocalStore::new(place.path()).unwrap()), TableId::new(1));
    let cases = [
        ("btree", NUMBERS),
        ("btree", TEXTS),
        ("bitmap", TEXTS),
        ("zonemap", TEXTS),
        ("bloomfilter", TEXTS),
        ("label_list", LISTS),
        ("ngram", TEXTS),
        ("fm", TEXTS),
        ("rtree", POINTS),
        ("fts", TEXTS),
        ("ivf_flat", VECTORS),
        ("ivf_sq", VECTORS),
        ("ivf_rq", VECTORS),
    ];
    for (case, (name, make)) in cases.into_iter().enumerate() {
        let method = method(name).unwrap();
        let source = Generated(make);
        let options = Options::new();
        let [first, second] = ["built", "merged"].map(|step| {
            let folder = &folder;
            move || BlockWriter::create(folder, format!("{case}-{step}"))
        });
        let job = Job { options: &options, budget: BUDGET, create: &first };
        let built = within_budget(&format!("building {name}"), || method.build(&source, job));
        if method.can_merge() {
            let file = BlockFile::open(&folder, &built[0].file).unwrap();
            let rows = source.lengths().iter().sum::<u32>();
            let ordinals = Renumbering::new(std::iter::once(1..rows), std::iter::once(0..rows - 1));
            let inputs = [MergeInput { file: SegmentFile::new(&folder, &file, &()), ordinals }];
            within_budget(&format!("merging {name}"), || {
                method.merge(&inputs, Job { create: &second, ..job })
            });
        }
    }

    // Each range alone is over three times the budget.
    let source = Generated(NUMBERS);
    let size = source.lengths().iter().sum::<u32>().div_ceil(3);
    let options = [("build_mode", "range".to_owned()), ("rows_per_range", size.to_string())];
    let options: Options = options.map(|(name, value)| (name.to_owned(), value)).into();
    let files = AtomicUsize::new(0);
    let create = || BlockWriter::create(&folder, files.fetch_add(1, Ordering::Relaxed).to_string());
    let job = Job { options: &options, budget: BUDGET, create: &create };
    let built = within_budget("building ranges", || method("btree").unwrap().build(&source, job));
    assert_eq!(built.len(), 3);
}
