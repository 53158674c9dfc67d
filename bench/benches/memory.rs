//! Peak memory and time of each build and merge, at one and at ten times the least memory limit.
//!
//! Each runs in a process of its own, which reads its peak from `/proc`, so this needs Linux.

use std::env;
use std::process::Command;
use std::time::Instant;

use fragmenta::arrow::array::Array;
use fragmenta::{Database, IndexSpec, Operand, Result, Rows, col, point};
use fragmenta_bench::{Clusters, Workload};

const LIMIT: u64 = 64 << 20;
const STEP_ROWS: u64 = 100_000;

fn cases() -> [(&'static str, IndexSpec, Operand); 12] {
    let case =
        |label, method: &str, key: Operand| (label, IndexSpec::new(method, [key.clone()]), key);
    let (_, ranges, key) = case("", "btree", col("token"));
    [
        case("btree, integers", "btree", col("user_id")),
        case("btree, strings", "btree", col("token")),
        ("btree, in ranges", ranges.with("build_mode", "range"), key),
        case("bitmap", "bitmap", col("category")),
        case("zonemap", "zonemap", col("ts")),
        case("bloomfilter", "bloomfilter", col("token")),
        case("label_list", "label_list", col("tags")),
        case("ngram", "ngram", col("title")),
        case("rtree", "rtree", point("x", "y")),
        case("fts", "fts", col("body")),
        case("ivf_flat", "ivf_flat", col("vector")),
        case("ivf_sq", "ivf_sq", col("vector")),
    ]
}

/// A line of `/proc/self/status`, in MiB.
fn resident(line: &str) -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let kibibytes = status
        .lines()
        .find_map(|own| own.strip_prefix(line)?.split_whitespace().next()?.parse::<u64>().ok());
    kibibytes.unwrap() >> 10
}

fn measure(folder: &str, spec: IndexSpec, step: &str) -> Result<()> {
    let table = Database::open(folder)?.with_memory_limit(LIMIT)?.table("t")?;
    let (before, start) = (resident("VmRSS:"), Instant::now());
    match step {
        "build" => drop(table.create_index("i", spec.replacing())?),
        _ => drop(table.optimize_index("i", None)?),
    }
    print!(
        "  {step} {:6.2} s {:3} MiB",
        start.elapsed().as_secs_f64(),
        resident("VmHWM:") - before
    );
    Ok(())
}

fn main() -> Result<()> {
    let arguments: Vec<String> =
        env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let [folder, case, step] = &arguments[..] {
        return measure(folder, cases()[case.parse::<usize>().unwrap()].1.clone(), step);
    }
    let (workload, clusters) = (Workload::default(), Clusters::default());
    for (number, (label, _, key)) in cases()
        .into_iter()
        .enumerate()
        .filter(|(_, (label, ..))| arguments.iter().all(|word| label.contains(word)))
    {
        let rows = |first: u64| match &key.columns()[..] {
            [only] if only == "vector" => clusters.rows(first..first + STEP_ROWS),
            names => workload.columns(names, first..first + STEP_ROWS),
        };
        let sample = rows(0);
        let bytes: usize = sample
            .iter()
            .flat_map(|batch| batch.columns())
            .map(|column| column.to_data().get_slice_memory_size().unwrap())
            .sum();
        for times in [1, 10] {
            let (folder, count) = (
                tempfile::tempdir().unwrap(),
                times * (LIMIT * STEP_ROWS / bytes as u64).next_multiple_of(10_000),
            );
            let batches = (0..count)
                .step_by(STEP_ROWS as usize)
                .flat_map(rows)
                .take(count.div_ceil(sample[0].num_rows() as u64) as usize);
            let table = Database::open(&folder)?
                .create_table("t", Rows::new(sample[0].schema(), batches.map(Ok)))?;
            let run = |step: &str| {
                let child = Command::new(env::current_exe().unwrap())
                    .arg(folder.path())
                    .args([&number.to_string(), step])
                    .output()
                    .unwrap();
                String::from_utf8_lossy(&[child.stdout, child.stderr].concat()).into_owned()
            };
            let build = run("build");
            table.delete(col("_rowid").eq(0))?;
            println!("{label:17} {count:9} rows{build}{}", run("merge"));
        }
    }
    Ok(())
}
