//! Build, refresh and lookup for each index method.

use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode};
use fastrand::Rng;
use fragmenta::{IndexSpec, Predicate, Result, Table, Value, col};
use fragmenta_bench::{Fixture, Workload};

/// A method, its key, and a query that it answers.
type Case = (&'static str, &'static str, fn(&mut Rng) -> Predicate);

const CASES: [Case; 3] = [
    ("btree", "user_id", |rng| col("user_id").eq(rng.i64(0..Workload::USERS))),
    ("bitmap", "category", |_| col("category").eq(Workload::RARE_CATEGORY)),
    ("zonemap", "ts", |rng| {
        let (first, at) =
            (rng.u64(0..Fixture::ROWS - 1000), |id| Value::at(&Workload::timestamp(id), 0));
        col("ts").between(at(first), at(first + 999))
    }),
];

fn lookup(table: &Table, filter: Predicate) -> usize {
    table.scan().unwrap().filter(filter).select(["id"]).collect().unwrap().num_rows()
}

fn main() -> Result<()> {
    let mut criterion = Criterion::default()
        .sample_size(20)
        .warm_up_time(Duration::from_secs(1))
        .measurement_time(Duration::from_secs(3))
        .configure_from_args();
    let workload = Workload::default();
    let fixture = Fixture::standard(&workload)?;

    for (method, key, query) in CASES {
        let spec = IndexSpec::new(method, [key]).replacing();
        fixture.table.create_index(method, spec.clone())?;
        let index = fixture.table.indexes()?.into_iter().find(|index| index.name == method);
        println!("{method}/size: {} bytes", index.map_or(0, |index| index.size_bytes()));

        let (mut group, rng) = (criterion.benchmark_group(method), &mut Rng::with_seed(7));
        group.sampling_mode(SamplingMode::Flat);
        group.bench_function("lookup", |b| b.iter(|| lookup(&fixture.table, query(rng))));
        group.bench_function("first_lookup", |b| {
            b.iter(|| lookup(&fixture.reopen().unwrap(), query(rng)))
        });
        group.bench_function("build", |b| {
            b.iter(|| fixture.reopen().unwrap().create_index(method, spec.clone()).unwrap())
        });
    }

    // Each refresh finds 1% more rows than the standard table has, in one new fragment.
    let more = workload.rows(Fixture::ROWS..Fixture::ROWS + Fixture::ROWS / 100);
    for (method, ..) in CASES {
        fixture.table.refresh_index(method)?;
        let refresh = |_| {
            fixture.table.append(more.clone()).unwrap();
            let start = Instant::now();
            assert_eq!(
                fixture.table.refresh_index(method).unwrap().rows_indexed,
                Fixture::ROWS / 100
            );
            start.elapsed()
        };
        let mut group = criterion.benchmark_group(method);
        group
            .sampling_mode(SamplingMode::Flat)
            .measurement_time(Duration::from_secs(1))
            .warm_up_time(Duration::from_millis(30));
        group.bench_function("refresh", |b| b.iter_custom(|runs| (0..runs).map(refresh).sum()));
    }
    criterion.final_summary();
    Ok(())
}
