//! Query time under maintenance against that of a fresh index, and the writing of many partitions.
//!
//! The two tables are timed in turns, so that a noisy machine slows both alike.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use fragmenta::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use fragmenta::{Database, IndexSpec, Match, Result, Table, VectorQuery, WriteOptions};
use fragmenta_bench::{CASES, Clusters, Fixture, Workload};

type Query<'a> = &'a dyn Fn(&Table, &mut Rng) -> Result<RecordBatch>;

/// Adds half as many `rows` again, in 50 appends and in 500, with maintenance after each.
fn compare(
    name: &str,
    rows: u64,
    source: &dyn Fn(Range<u64>) -> Vec<RecordBatch>,
    spec: &IndexSpec,
    query: Query<'_>,
) -> Result<()> {
    for rounds in [50, 500] {
        let (step, kept) = (rows / 2 / rounds, Fixture::new(source(0..rows))?);
        kept.table.create_index("i", spec.clone())?;
        let mut upkeep = Duration::ZERO;
        for first in (0..rounds).map(|round| rows + round * step) {
            kept.table.append(source(first..first + step))?;
            let start = Instant::now();
            kept.table.maintenance().run()?;
            upkeep += start.elapsed();
        }
        let fresh = Fixture::new(kept.table.scan()?.batches()?.collect::<Result<_>>()?)?;
        fresh.table.create_index("i", spec.clone())?;

        let (tables, mut times) = ([kept.reopen()?, fresh.reopen()?], [Vec::new(), Vec::new()]);
        for _ in 0..9 {
            for (table, times) in tables.iter().zip(&mut times) {
                let (rng, start) = (&mut Rng::with_seed(7), Instant::now());
                (0..200).try_for_each(|_| query(table, rng).map(drop))?;
                times.push(start.elapsed() / 200);
            }
        }
        let [kept_time, fresh_time] = times.map(|mut times| *times.select_nth_unstable(4).1);
        println!(
            "{name}, {rounds} appends: {} segments, {upkeep:.1?} of upkeep; {kept_time:.1?} against {fresh_time:.1?}, {:.2} times",
            kept.table.indexes()?[0].segments.len(),
            kept_time.div_duration_f64(fresh_time)
        );
    }
    Ok(())
}

fn partitions(workload: &Workload) -> Result<()> {
    let with_partition = |batch: &RecordBatch| {
        let shops: ArrayRef = Arc::new(Int64Array::from_iter_values(
            (0..batch.num_rows() as i64).map(|row| row * 7 % 10_000),
        ));
        let columns = batch
            .schema_ref()
            .fields()
            .iter()
            .map(|field| field.name().as_str())
            .zip(batch.columns().iter().cloned());
        Ok(RecordBatch::try_from_iter(columns.chain([("shop", shops)]))?)
    };
    let rows = workload
        .rows(0..Fixture::ROWS)
        .iter()
        .map(with_partition)
        .collect::<Result<Vec<RecordBatch>>>()?;
    let (folder, start) =
        (tempfile::tempdir().expect("there is a place for temporary files"), Instant::now());
    let table = Database::open(&folder)?.create_table_with(
        "t",
        rows,
        &WriteOptions::new().partition_by(["shop"]),
    )?;
    println!(
        "partitions: {} written in {:.1?}",
        table.snapshot()?.fragment_count(),
        start.elapsed()
    );
    Ok(())
}

fn main() -> Result<()> {
    let named: Vec<String> =
        std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let is_wanted = |name: &str| named.is_empty() || named.iter().any(|word| word == name);
    let (workload, clusters) = (Workload::default(), Clusters::default());
    for (method, key, filter) in CASES.into_iter().filter(|(method, ..)| is_wanted(method)) {
        let columns = [vec!["id".to_owned()], key().columns()].concat();
        let query: Query<'_> =
            &|table, rng| table.scan()?.filter(filter(&workload, rng)).select(["id"]).collect();
        compare(
            method,
            Fixture::ROWS,
            &|ids| workload.columns(&columns, ids),
            &IndexSpec::new(method, [key()]),
            query,
        )?;
    }
    if is_wanted("fts") {
        let query: Query<'_> = &|table, rng| {
            table
                .search(Match::new("body", workload.three_words(rng)), 10)?
                .select(["id"])
                .collect()
        };
        compare(
            "fts",
            Fixture::ROWS,
            &|ids| workload.columns(&["id", "body"], ids),
            &IndexSpec::fts("body"),
            query,
        )?;
    }
    for method in ["ivf_flat", "ivf_sq"].into_iter().filter(|method| is_wanted(method)) {
        let query: Query<'_> = &|table, rng| {
            table
                .search(VectorQuery::new("vector", clusters.vector(rng.u64(1 << 32..))), 10)?
                .select(["id"])
                .collect()
        };
        compare(
            method,
            Clusters::ROWS,
            &|ids| clusters.rows(ids),
            &IndexSpec::new(method, ["vector"]),
            query,
        )?;
    }
    if is_wanted("partitions") { partitions(&workload) } else { Ok(()) }
}
