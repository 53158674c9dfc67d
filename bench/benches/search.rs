//! Build, refresh and top 10 for full-text and vector indexes.
//!
//! With `ENGLISH` set to a file of one document a line, it also runs on those.

use std::sync::Arc;
use std::time::Duration;

use criterion::{Criterion, SamplingMode};
use fastrand::Rng;
use fragmenta::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use fragmenta::{IndexSpec, Match, Result, SearchQuery, Table, TextQuery, VectorQuery};
use fragmenta_bench::{Clusters, Fixture, Workload};

/// The name of a kind of query, and a function that generates one.
type Kind<'a> = (&'a str, &'a dyn Fn(&mut Rng) -> SearchQuery);

fn top_10(table: &Table, query: SearchQuery) -> usize {
    table.search(query, 10).unwrap().select(["id"]).collect().unwrap().num_rows()
}

fn run(
    criterion: &mut Criterion,
    name: &str,
    rows: [Vec<RecordBatch>; 2],
    spec: IndexSpec,
    kinds: &[Kind<'_>],
) -> Result<()> {
    let ([rows, more], spec, rng) = (rows, spec.replacing(), &mut Rng::with_seed(7));
    let fixture = Fixture::new(rows)?;
    let table = &fixture.table;
    table.create_index("i", spec.clone())?;
    println!("{name}/size: {} bytes", table.indexes()?[0].size_bytes());
    if let SearchQuery::Vector(_) = kinds[0].1(rng) {
        let found = |_| {
            let search = table.search(kinds[0].1(rng), 10).unwrap();
            let (near, exact) = (search.hits().unwrap(), search.without_indexes().hits().unwrap());
            near.iter().filter(|hit| exact.contains(hit)).count()
        };
        println!("{name}/recall: {}", (0..50).map(found).sum::<usize>() as f64 / 500.0);
    }

    let mut group = criterion.benchmark_group(name);
    group.sampling_mode(SamplingMode::Flat);
    for (kind, query) in kinds {
        group.bench_function(*kind, |b| b.iter(|| top_10(table, query(rng))));
    }
    group.bench_function("first_query", |b| {
        b.iter(|| top_10(&fixture.reopen().unwrap(), kinds[0].1(rng)))
    });
    group.measurement_time(Duration::from_millis(300)).warm_up_time(Duration::from_millis(30));
    group.bench_function("build", |b| {
        b.iter(|| fixture.reopen().unwrap().create_index("i", spec.clone()).unwrap())
    });
    group.bench_function("refresh", |b| {
        b.iter_custom(|runs| (0..runs).map(|_| fixture.time_refresh("i", &more)).sum())
    });
    Ok(())
}

fn english(criterion: &mut Criterion, text: &str) -> Result<()> {
    let lines: Vec<&str> = text.lines().collect();
    let rows = |lines: &[&str]| {
        let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..lines.len() as i64));
        vec![
            RecordBatch::try_from_iter([
                ("id", ids),
                ("body", Arc::new(StringArray::from(lines.to_vec()))),
            ])
            .unwrap(),
        ]
    };
    let words = |rng: &mut Rng| {
        let words: Vec<&str> = lines[rng.usize(..lines.len())].split_whitespace().collect();
        words[rng.usize(..=words.len().saturating_sub(3))..]
            .iter()
            .take(3)
            .copied()
            .collect::<Vec<&str>>()
            .join(" ")
    };
    let kinds: [Kind<'_>; 2] = [
        ("any", &|rng| Match::new("body", words(rng)).into()),
        ("phrase", &|rng| TextQuery::phrase("body", words(rng), 0).into()),
    ];
    run(
        criterion,
        "english",
        [rows(&lines), rows(&lines[..lines.len().div_ceil(100)])],
        IndexSpec::fts("body"),
        &kinds,
    )
}

fn main() -> Result<()> {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_secs(2))
        .measurement_time(Duration::from_secs(2))
        .configure_from_args();
    let (workload, clusters) = (Workload::default(), Clusters::default());
    let with_more = |rows: u64| [0..rows, rows..rows + rows / 100];

    // Criterion's filter skips only the measurements. Check the arguments here, to skip building unused tables too.
    let is_named = |name: &str| std::env::args().skip(1).any(|argument| argument.starts_with(name));
    let is_wanted = |name: &str| {
        is_named(name) || !["fts", "english", "ivf_flat", "ivf_sq"].into_iter().any(is_named)
    };

    let kinds: [Kind<'_>; 3] = [
        ("any", &|rng| Match::new("body", workload.three_words(rng)).into()),
        ("common", &|rng| {
            Match::new("body", workload.three_words(rng).split(' ').next().unwrap()).into()
        }),
        ("fuzzy", &|rng| Match::new("body", workload.long_word(rng)).fuzziness(2).into()),
    ];
    if is_wanted("fts") {
        run(
            &mut criterion,
            "fts",
            with_more(Fixture::ROWS).map(|ids| workload.columns(&["id", "body"], ids)),
            IndexSpec::fts("body"),
            &kinds,
        )?;
    }
    if let (true, Ok(path)) = (is_wanted("english"), std::env::var("ENGLISH")) {
        english(
            &mut criterion,
            &std::fs::read_to_string(path).expect("ENGLISH names a file of text"),
        )?;
    }
    for method in ["ivf_flat", "ivf_sq"].into_iter().filter(|method| is_wanted(method)) {
        let nearest: Kind<'_> = ("nearest", &|rng| {
            VectorQuery::new("vector", clusters.vector(rng.u64(1 << 32..))).into()
        });
        run(
            &mut criterion,
            method,
            with_more(Clusters::ROWS).map(|ids| clusters.rows(ids)),
            IndexSpec::new(method, ["vector"]),
            &[nearest],
        )?;
    }
    criterion.final_summary();
    Ok(())
}
