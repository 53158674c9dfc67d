//! Writing, scanning and taking rows.

use std::time::Duration;

use criterion::{BatchSize, Criterion, SamplingMode};
use fastrand::Rng;
use fragmenta::{Result, RowId};
use fragmenta_bench::{Fixture, Workload};

fn main() -> Result<()> {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_secs(1))
        .measurement_time(Duration::from_secs(3))
        .configure_from_args();
    let rows = Workload::default().rows(0..Fixture::ROWS);
    let fixture = Fixture::new(rows.clone())?;
    println!("table/size: {} bytes", fixture.bytes(|_| true));

    let (mut group, mut rng) = (criterion.benchmark_group("table"), Rng::with_seed(7));
    group.sampling_mode(SamplingMode::Flat);
    group.bench_function("scan", |b| {
        b.iter(|| {
            fixture
                .table
                .scan()
                .unwrap()
                .batches()
                .unwrap()
                .map(|batch| batch.unwrap().num_rows())
                .sum::<usize>()
        })
    });
    group.bench_function("take", |b| {
        b.iter(|| {
            fixture
                .table
                .snapshot()
                .unwrap()
                .take(&[RowId::new(rng.u64(0..Fixture::ROWS))], ["id", "user_id", "title"])
                .unwrap()
        })
    });
    group.bench_function("write", |b| {
        b.iter_batched(|| rows.clone(), |rows| Fixture::new(rows).unwrap(), BatchSize::PerIteration)
    });
    group.finish();
    criterion.final_summary();
    Ok(())
}
