//! The `fm` method on texts of several pages and partitions, against `str::contains`.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::StringArray;
use fastrand::Rng;
use fragmenta_conformance::Segment;
use fragmenta_filter::col;
use fragmenta_indexes::{Budget, method, resolve_options};

use crate::segment::{batch, candidates, options, query};

fn texts(rng: &mut Rng, letters: &str, rows: usize) -> Vec<Option<String>> {
    let letters = Vec::from_iter(letters.chars());
    let text = |_| {
        let length = if rng.u32(..200) == 0 { 3000 } else { rng.usize(..60) };
        let skewed = |_| letters[rng.usize(..letters.len()).min(rng.usize(..letters.len()))];
        let text: String = (0..length).map(skewed).collect();
        (rng.u32(..20) > 0).then_some(text)
    };
    (0..rows).map(text).collect()
}

#[test]
fn any_needle_finds_exactly_its_rows() {
    let mut rng = Rng::with_seed(1);
    let cases = [
        ("a", 1500, ("fm-index.sa-sample-rate", "32")),
        ("ab\0", 3000, ("fm-index.sa-sample-rate", "1")),
        ("etaoin shrdlu%_\\ÿ京\u{10FFFF}", 3000, ("fm-index.partition-size", "70kb")),
        ("acgt", 2000, ("fm-index.sa-sample-rate", "1024")),
        ("acgt", 2000, ("fm-index.partition-row-count", "900")),
    ];
    for (letters, count, option) in cases {
        let texts = texts(&mut rng, letters, count);
        let rows = batch(Arc::new(StringArray::from(texts.clone())));
        let segment = Segment::build(
            method("fm").unwrap(),
            &rows,
            700,
            &options(&[option]),
            Budget::default(),
        );
        let segment = segment.unwrap().remove(0);
        assert!(segment.file.blocks() > 2);
        for length in [0, 1, 2, 3, 5, 8, 13, 40, 3000] {
            // Two rows in a row, so that a needle may span both.
            let start = rng.usize(..count - 1);
            let source = texts[start..start + 2].iter().flatten().flat_map(|text| text.chars());
            let needle: String = source.skip(rng.usize(..20)).take(length).collect();
            for is_wanted in [true, false] {
                let passes = |text: &Option<String>| {
                    text.as_ref().is_some_and(|text| text.contains(&needle) == is_wanted)
                };
                let expected: BTreeSet<u32> = (0..)
                    .zip(&texts)
                    .filter(|(_, text)| passes(text))
                    .map(|(row, _)| row)
                    .collect();
                let test = col("k").contains(&needle);
                let found = candidates(&segment, if is_wanted { test } else { !test }, &rows);
                assert!(found == expected, "{needle:?}, {is_wanted}, {option:?}");
            }
        }
    }
}

#[test]
fn a_text_that_ends_with_its_page_is_searched_to_its_end() {
    let rows = batch(Arc::new(StringArray::from(vec!["z".repeat((1 << 15) - 3), "y".to_owned()])));
    let segment =
        Segment::build(method("fm").unwrap(), &rows, 9, &options(&[]), Budget::default()).unwrap();
    assert_eq!(segment[0].file.blocks(), 2);
    assert_eq!(candidates(&segment[0], col("k").contains("y"), &rows), [1].into());
    assert_eq!(candidates(&segment[0], col("k").contains("zy"), &rows), [].into());
}

#[test]
fn a_rare_needle_reads_few_pages_and_a_common_one_leaves_the_rows_to_a_scan() {
    let mut texts = texts(&mut Rng::with_seed(2), "etaoin shrdlu", 60_000);
    texts[777] = Some("a quiz".to_owned());
    let rows = batch(Arc::new(StringArray::from(texts)));
    let fm = method("fmindex").unwrap();
    let segment =
        Segment::build(fm, &rows, 9000, &options(&[]), Budget::default()).unwrap().remove(0);
    let before = segment.folder.bytes_read();
    assert_eq!(candidates(&segment, col("k").contains("quiz"), &rows), [777].into());
    assert!(segment.folder.bytes_read() - before < segment.written.file.size / 4);
    for (needle, is_slower) in [("quiz", false), ("e", true)] {
        let query = query(&col("k").contains(needle), &rows).unwrap();
        assert_eq!(fm.is_slower_than_scan(&segment.open(), &query).unwrap(), is_slower);
    }
}

#[test]
fn an_option_out_of_range_is_refused_by_name() {
    for (name, value, complaint) in [
        ("fm-index.sa-sample-rate", "24", "a power of two"),
        ("fm-index.sa-sample-rate", "2048", "from 1 to 1024"),
        ("fm-index.partition-size", "2gb", "up to 1 GiB"),
        ("fm-index.partition-size", "large", "a size such as"),
        ("fm-index.partition-row-count", "0", "from 1"),
    ] {
        let error = resolve_options(method("fm").unwrap(), &options(&[(name, value)]), &[])
            .unwrap_err()
            .to_string();
        assert!(error.contains(name) && error.contains(complaint), "{error}");
    }
}
