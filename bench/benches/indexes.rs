//! Build, refresh and lookup for each index method.

use std::time::Duration;

use criterion::{Criterion, SamplingMode};
use fastrand::Rng;
use fragmenta::{IndexSpec, Order, Predicate, Result, Table, col};
use fragmenta_bench::{CASES, Fixture, Workload};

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
        let spec = IndexSpec::new(method, [key()]).replacing();
        fixture.table.create_index(method, spec.clone())?;
        let index = fixture.table.indexes()?.into_iter().find(|index| index.name == method);
        println!("{method}/size: {} bytes", index.map_or(0, |index| index.size_bytes()));

        let (mut group, rng) = (criterion.benchmark_group(method), &mut Rng::with_seed(7));
        group.sampling_mode(SamplingMode::Flat);
        group
            .bench_function("lookup", |b| b.iter(|| lookup(&fixture.table, query(&workload, rng))));
        group.bench_function("first_lookup", |b| {
            b.iter(|| lookup(&fixture.reopen().unwrap(), query(&workload, rng)))
        });
        group.bench_function("build", |b| {
            b.iter(|| fixture.reopen().unwrap().create_index(method, spec.clone()).unwrap())
        });
    }

    let (mut group, scan) =
        (criterion.benchmark_group("btree"), fixture.table.scan()?.select(["id"]));
    let (top, most) = (
        scan.clone().order_by([Order::descending("user_id")]).limit(10),
        scan.filter(col("user_id").gt(1000)),
    );
    group.bench_function("top_10", |b| b.iter(|| top.collect().unwrap()));
    group.bench_function("count_most", |b| b.iter(|| most.count().unwrap()));
    group.bench_function("read_most", |b| b.iter(|| most.collect().unwrap()));
    group.finish();

    // Each refresh finds 1% more rows than the standard table has, in one new fragment.
    let more = workload.rows(Fixture::ROWS..Fixture::ROWS + Fixture::ROWS / 100);
    for (method, ..) in CASES {
        fixture.table.refresh_index(method)?;
        let refresh = |_| fixture.time_refresh(method, &more);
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
