//! Spools and sorters return the same rows under any memory limit, and stay within it.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use fragmenta_memory::{
    Memory, Sorter, Spool, format_size, parse_size, process_memory, sort_keys, with_sort_keys,
};

type Row = (u64, Option<String>);

/// Random rows, and the same rows as slices of one batch whose text has some type.
fn rows(random: &mut fastrand::Rng) -> (Vec<Row>, Vec<RecordBatch>) {
    let distinct = random.choice([1, 50, u64::MAX]).unwrap();
    let text =
        |row: usize| (!row.is_multiple_of(7)).then(|| format!("{row:0width$}", width = row % 40));
    let rows: Vec<Row> =
        (0..random.usize(..3000)).map(|row| (random.u64(..distinct), text(row))).collect();
    let dictionary = DataType::Dictionary(DataType::Int16.into(), DataType::Utf8.into());
    let data_type = random.choice([DataType::Utf8, DataType::Utf8View, dictionary]).unwrap();
    let texts: ArrayRef = Arc::new(StringArray::from_iter(rows.iter().map(|row| row.1.clone())));
    let batch = RecordBatch::try_from_iter([("text", cast(&texts, &data_type).unwrap())]).unwrap();
    let batch = with_sort_keys(rows.iter().map(|row| row.0).collect(), &batch).unwrap();
    let step = random.usize(1..400);
    let slice = |start: usize| batch.slice(start, step.min(rows.len() - start));
    let batches = (0..rows.len()).step_by(step).map(slice).collect();
    (rows, batches)
}

fn read(batches: impl Iterator<Item = fragmenta_format::Result<RecordBatch>>) -> Vec<Row> {
    let mut rows = Vec::new();
    for batch in batches.map(Result::unwrap) {
        let texts = cast(batch.column(1), &DataType::Utf8).unwrap();
        let texts = texts.as_string::<i32>().iter().map(|text| text.map(str::to_owned));
        rows.extend(sort_keys(&batch).iter().copied().zip(texts));
    }
    rows
}

#[test]
fn a_spool_returns_its_rows_and_its_memory() {
    for seed in 0..20 {
        let (rows, batches) = rows(&mut fastrand::Rng::with_seed(seed));
        let memory = Memory::new(64 << 10);
        let mut spool = Spool::new(&memory);
        batches.into_iter().for_each(|batch| spool.push(batch).unwrap());
        assert!(memory.reserved() <= 8 << 10);
        assert_eq!(read(spool.batches()), rows, "seed {seed}");
        assert_eq!(read(spool.into_batches()), rows, "seed {seed}");
        assert_eq!(memory.reserved(), 0);
    }
}

#[test]
fn a_sort_is_stable_in_one_pass_and_in_several() {
    for seed in 0..30 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut rows, batches) = rows(&mut random);
        let memory = Memory::new(random.choice([32 << 10, 256 << 10, 1 << 30]).unwrap());
        let sorted = || {
            let mut sorter = Sorter::new(&memory);
            batches.iter().for_each(|batch| sorter.push(batch.clone()).unwrap());
            assert!(memory.reserved() <= memory.limit() * 5 / 8);
            sorter.finish(|| Ok(())).unwrap()
        };
        rows.sort_by_key(|row| row.0);
        assert_eq!(read(sorted()), rows, "seed {seed}");

        let mut distinct = sorted();
        let last = Vec::from_iter(BTreeMap::from_iter(rows));
        assert_eq!(read(std::iter::from_fn(|| distinct.next_distinct().transpose())), last);
    }
}

#[test]
fn work_that_cannot_spill_gets_what_the_rest_leaves() {
    let memory = Memory::new(64 << 20);
    let mut spilling = memory.reservation();
    let mut other = memory.reservation();
    assert!(spilling.try_grow(32 << 20) && !spilling.try_grow(1));
    other.grow(32 << 20, "a join").unwrap();
    assert_eq!(
        other.grow(1, "a join").unwrap_err().to_string(),
        "a join needs more memory than the memory_limit of 64 MiB allows; raise the limit, as with SET memory_limit = '128 MiB'"
    );
    drop(spilling);
    other.grow(1, "a join").unwrap();
    assert!(process_memory().unwrap() > 64 << 20);
}

#[test]
fn builds_that_run_at_once_share_the_limit() {
    let memory = Memory::new(1 << 30);
    let limit = 1 << 30;
    let mut query = memory.reservation();
    query.resize(100 << 20);
    let builds = Vec::from_iter((0..6).map(|_| memory.allowance()));
    assert_eq!(builds[0].bytes(), limit - (100 << 20));
    let total: u64 = builds.iter().map(|build| build.bytes()).sum();
    assert!(total + (100 << 20) <= limit + limit / 4, "{total}");
    drop((builds, query));
    assert_eq!(memory.allowance().bytes(), limit);
}

#[test]
fn sizes_count_in_powers_of_1024_and_print_exactly() {
    let sizes = [
        ("256MB", 256 << 20, "256 MiB"),
        ("1536 mib", 1536 << 20, "1536 MiB"),
        ("0.5G", 512 << 20, "512 MiB"),
        ("0.7KB", 717, "717 B"),
        ("0GB", 0, "0 B"),
    ];
    for (text, bytes, printed) in sizes {
        assert_eq!(parse_size(text).unwrap(), bytes);
        assert_eq!(format_size(bytes), printed);
        assert_eq!(parse_size(printed).unwrap(), bytes);
    }
    for text in ["", "MB", "-1MB", "1,5GB", "2 XB", "lots", "1e30", "16777216TB"] {
        assert!(parse_size(text).is_err(), "{text}");
    }
}
