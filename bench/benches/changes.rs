//! A one-row update, a one-row append as fragments pile up, and a compaction.

use std::sync::Arc;
use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode};
use fastrand::Rng;
use fragmenta::arrow::array::{ArrayRef, Float64Array, RecordBatch};
use fragmenta::{CompactionOptions, IndexSpec, Result, RowId, col};
use fragmenta_bench::{CASES, Fixture, Workload};

fn main() -> Result<()> {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(100))
        .measurement_time(Duration::from_secs(1))
        .configure_from_args();
    let (workload, mut rng) = (Workload::default(), Rng::with_seed(7));
    let mut group = criterion.benchmark_group("change");
    group.sampling_mode(SamplingMode::Flat);

    let (row, small) = (workload.rows(0..1), Fixture::new(workload.rows(0..1))?);
    for fragments in [100, 5000] {
        (small.table.snapshot()?.fragment_count()..fragments)
            .try_for_each(|_| small.table.append(row.clone()).map(drop))?;
        println!(
            "metadata at {fragments} fragments: {} bytes",
            small.bytes(|path| path.extension().is_none_or(|kind| kind != "parquet"))
        );
        group.bench_function(format!("append_at_{fragments}"), |b| {
            b.iter(|| small.table.append(row.clone()).unwrap())
        });
    }

    let fixture = Fixture::standard(&workload)?;
    let table = &fixture.table;
    for (number, (method, key, _)) in CASES.iter().enumerate() {
        table.create_index(&format!("index_{number}"), IndexSpec::new(method, [key()]))?;
    }
    table.create_index("by_words", IndexSpec::fts("body"))?;
    table.create_index("by_id", IndexSpec::btree("id"))?;
    let indexed = table.snapshot()?.version();
    let x = |_: &RecordBatch| {
        Ok(RecordBatch::try_from_iter([(
            "x",
            Arc::new(Float64Array::from(vec![0.5])) as ArrayRef,
        )])?)
    };
    group.bench_function("update", |b| {
        b.iter(|| table.update(col("id").eq(rng.u64(0..Fixture::ROWS)), &[], x).unwrap())
    });

    table.restore(indexed)?;
    let thinned = table
        .commit(
            "delete",
            [table.snapshot()?.prepare_delete((0..Fixture::ROWS).step_by(50).map(RowId::new))],
        )?
        .version;
    let compact = |_| {
        table.restore(thinned).unwrap();
        let start = Instant::now();
        assert_eq!(table.compact(&CompactionOptions::default()).unwrap().fragments_removed, 8);
        start.elapsed()
    };
    group.bench_function("compact", |b| b.iter_custom(|runs| (0..runs).map(compact).sum()));
    group.finish();
    criterion.final_summary();
    Ok(())
}
