//! The hash index on its own, and in a database.

use std::error::Error;
use std::process::Command;

use fragmenta::arrow::array::record_batch;
use fragmenta::{CompactionOptions, Database, Table, col};
use fragmenta_conformance::check;
use fragmenta_custom_index::HashIndex;
use fragmenta_filter::Query;
use fragmenta_format::{Result, SegmentVersions};
use fragmenta_indexes::{Job, KeySource, Matches, MergeInput, Method, SegmentFile, Written};

#[test]
fn the_hash_index_conforms() {
    check(&HashIndex, &[]).unwrap();
    check(&HashIndex, &[("keys_per_bucket", "2")]).unwrap();
}

/// The hash index with one deliberate bug.
#[derive(Debug, PartialEq)]
enum Broken {
    DropsTheFirstMatch,
    AddsRowZero,
    MergesOnlyOneInput,
    ServesNothing,
}

impl Method for Broken {
    fn name(&self) -> &'static str {
        "broken"
    }

    fn versions(&self) -> SegmentVersions {
        HashIndex.versions()
    }

    fn serves(&self, query: &Query) -> bool {
        *self != Self::ServesNothing && HashIndex.serves(query)
    }

    fn is_exact(&self) -> bool {
        true
    }

    fn can_merge(&self) -> bool {
        true
    }

    fn build(&self, keys: &dyn KeySource, job: Job<'_>) -> Result<Vec<Written>> {
        HashIndex.build(keys, job)
    }

    fn search(&self, file: &SegmentFile<'_>, query: &Query) -> Result<Matches> {
        let rows = HashIndex.search(file, query)?.sure;
        Ok(Matches::exactly(match self {
            Self::DropsTheFirstMatch => rows.iter().skip(1).collect(),
            Self::AddsRowZero => rows.iter().chain([0]).collect(),
            _ => rows,
        }))
    }

    fn merge(&self, inputs: &[MergeInput<'_>], job: Job<'_>) -> Result<Vec<Written>> {
        HashIndex.merge(if *self == Self::MergesOnlyOneInput { &inputs[..1] } else { inputs }, job)
    }
}

#[test]
fn the_suite_finds_each_bug() {
    for (method, expected) in [
        (Broken::DropsTheFirstMatch, "a search missed a matching row"),
        (Broken::AddsRowZero, "sure of a row that does not match"),
        (Broken::MergesOnlyOneInput, "after a merge: a search missed a matching row"),
        (Broken::ServesNothing, "serves none of the suite's filters"),
    ] {
        let failure = check(&method, &[]).unwrap_err().to_string();
        assert!(failure.contains(expected), "{method:?}: {failure}");
    }
}

/// Returns how many rows are named Ada, and how many rows the scan read to find them.
fn find_ada(users: &Table) -> Result<(usize, u64)> {
    let mut batches = users.scan()?.filter(col("name").eq("Ada")).batches()?;
    let found = batches.by_ref().map(|batch| Ok(batch?.num_rows())).sum::<Result<usize>>()?;
    Ok((found, batches.stats().rows_read))
}

/// Registration lasts as long as the process, so no other test here may register the method.
#[test]
fn a_table_is_right_with_and_without_the_method() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let created =
        Command::new(env!("CARGO_BIN_EXE_fragmenta-custom-index")).arg(folder.path()).output()?;
    assert!(String::from_utf8(created.stdout)?.contains("by_name (hash, uncovered_rows=0)"));

    // Without the method, the index covers nothing. Reads scan the table, and writes keep the coverage true.
    let users = Database::open(&folder)?.table("users")?;
    assert_eq!(find_ada(&users)?, (2, 4));
    users.delete(col("name").eq("Bo"))?;
    users.append(record_batch!(("name", Utf8, [Some("Cy"), Some("Ada"), None]))?)?;
    users.compact(&CompactionOptions::default())?;
    assert_eq!(find_ada(&users)?, (3, 6));
    assert!(users.verify()?.is_empty());
    let refused = users.refresh_index("by_name").unwrap_err().to_string();
    assert!(refused.starts_with("index method 'hash' does not exist"), "{refused}");

    fragmenta_indexes::register(&HashIndex)?;
    let users = Database::open(&folder)?.table("users")?;
    assert_eq!(find_ada(&users)?, (3, 5));
    assert_eq!(users.refresh_index("by_name")?.rows_indexed, 3);
    assert_eq!(find_ada(&users)?, (3, 3));

    assert_eq!(users.snapshot()?.indexes()[0].segments.len(), 2);
    users.optimize_index("by_name", None)?;
    assert_eq!(users.snapshot()?.indexes()[0].segments.len(), 1);
    assert_eq!(find_ada(&users)?, (3, 3));
    assert_eq!(users.scan()?.filter(col("name").is_null()).count()?, 2);
    assert!(users.verify()?.is_empty());
    Ok(())
}
