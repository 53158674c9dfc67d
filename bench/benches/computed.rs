//! A computed column's refresh after 1,000 scattered rows changed, at 1 and 10 times the table's size.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use fragmenta::arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, UInt64Array};
use fragmenta::arrow::datatypes::{DataType, Int64Type};
use fragmenta::{Database, Function, Result, WriteOptions};
use fragmenta_bench::Fixture;

const CHANGED_ROWS: u64 = 1000;
const ROUNDS: usize = 15;

/// The function mixes its input so many times: not at all, and for about 100 µs a row, as a small model might.
const COSTS: [(&str, u32); 2] = [("free", 0), ("costly", 40_000)];

fn mix(version: u32, rounds: u32) -> Function {
    let value = move |input: i64| {
        (0..rounds)
            .fold(input, |state, _| (state ^ state >> 29).wrapping_mul(0x2545_f491_4f6c_dd1d))
    };
    Function::new("mix", version, DataType::Int64, move |rows| {
        Ok(Arc::new(rows.column(0).as_primitive::<Int64Type>().unary::<_, Int64Type>(value)))
    })
}

fn measure(rows: u64) -> Result<()> {
    let (folder, mut rng) =
        (tempfile::tempdir().expect("there is a place for temporary files"), Rng::with_seed(7));
    let mut inputs = |count: u64| -> ArrayRef {
        Arc::new(Int64Array::from_iter_values((0..count).map(|_| rng.i64(..))))
    };
    let (database, options) =
        (Database::open(&folder)?, WriteOptions::new().rows_per_fragment(Fixture::FRAGMENT_ROWS));
    let table = database.with_function(mix(1, 0)).create_table_with(
        "t",
        RecordBatch::try_from_iter([("x", inputs(rows))])?,
        &options,
    )?;
    table.add_computed_column("y", mix(1, 0).of(["x"]))?;
    let start = Instant::now();
    table.refresh_column("y")?;
    println!("{rows} rows: first fill {:.1?}", start.elapsed());

    let (filled, stride) = (table.snapshot()?.version(), rows / CHANGED_ROWS);
    for (label, rounds) in COSTS {
        let (table, mut times) =
            (database.with_function(mix(1, rounds)).table("t")?, Vec::<Duration>::new());
        for round in 0..ROUNDS as u64 {
            table.restore(filled)?;
            let ids: ArrayRef = Arc::new(UInt64Array::from_iter_values(
                (0..CHANGED_ROWS).map(|n| n * stride + round),
            ));
            let cells = RecordBatch::try_from_iter([("_rowid", ids), ("x", inputs(CHANGED_ROWS))])?;
            table.commit("update", [table.snapshot()?.prepare_update(cells)?])?;
            let start = Instant::now();
            assert_eq!(table.refresh_column("y")?.rows_computed, CHANGED_ROWS);
            times.push(start.elapsed());
        }
        times.sort();
        println!(
            "{rows} rows: refresh of {CHANGED_ROWS} by a {label} function {:.2?}",
            times[ROUNDS / 2]
        );
    }
    Ok(())
}

fn main() -> Result<()> {
    [Fixture::ROWS, 10 * Fixture::ROWS].into_iter().try_for_each(measure)
}
