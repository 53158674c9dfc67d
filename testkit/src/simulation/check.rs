//! Compares the table with the model.

use fragmenta::{Match, Order, RowId, Scan, SearchMode, Snapshot, Version, Warning};

use super::World;
use super::table::filter;
use crate::{Cell, Model, Row, rows_of};

fn assert_holds(snapshot: &Snapshot, model: &Model) {
    let (ids, rows): (Vec<RowId>, Vec<Row>) = model.rows().clone().into_iter().unzip();
    assert!(
        snapshot.schema().fields().iter().map(|field| field.name()).eq(model.columns()),
        "the columns differ"
    );
    assert_eq!(snapshot.row_count(), ids.len() as u64);
    assert_eq!(
        rows_of(&snapshot.take(&ids, model.columns()).expect("the rows can be read")),
        rows,
        "index version {}",
        snapshot.version()
    );
}

/// Checks a full-text search for "yak". Each value of `b` is one word, so the BM25 score of every hit equals the idf.
fn assert_finds_yaks(snapshot: &Snapshot, model: &Model) {
    let texts = model.rows().values().filter(|row| row[3] != Cell::Null).count() as f64;
    let yaks: Vec<RowId> = model
        .rows()
        .iter()
        .filter(|(_, row)| row[3] == Cell::Bytes("yak".into()))
        .map(|(id, _)| *id)
        .collect();
    let idf = (1.0 + (texts - yaks.len() as f64 + 0.5) / (yaks.len() as f64 + 0.5)).ln();
    let hits = snapshot.search(Match::new("b", "Yaks"), 3).hits().expect("the search works");
    assert!(hits.iter().map(|hit| &hit.row).eq(yaks.iter().take(3)), "{hits:?}");
    assert!(
        hits.iter().all(|hit| (f64::from(hit.score) - idf).abs() < 1e-6),
        "{hits:?} do not score {idf}"
    );
}

fn assert_fast_scan_reports_skipped_rows(scan: &Scan, expected: &[Row]) {
    let fast = scan.clone().search_mode(SearchMode::Fast);
    let found = rows_of(&fast.collect().expect("the scan works"));
    let mut rest = expected.iter();
    assert!(
        found.iter().all(|row| rest.any(|other| other == row)),
        "a fast scan returned a wrong row"
    );
    assert_eq!(fast.count().expect("the scan works"), found.len() as u64);
    let skipped = match fast.warnings().expect("the scan works")[..] {
        [Warning::SkippedRows { rows, .. }, ..] => rows as usize,
        _ => 0,
    };
    assert!(expected.len() - found.len() <= skipped, "a fast scan skipped a row without a warning");
}

impl World {
    pub(super) fn check_step(&mut self) {
        let table = self.clients[0].1.clone();
        let head = table.snapshot().expect("the head can be read");
        assert_holds(&head, &self.expected.model);
        assert_eq!(head.tags(), &self.expected.tags);
        super::computed::assert_current(&head, &self.expected);
        super::scope::assert_scope(&head, &self.expected);
        for _ in 0..3 {
            let filter = filter(&mut self.random);
            let scan = head.scan().filter(filter.to_predicate());
            let mut expected = self.expected.model.select(&filter);
            assert_eq!(rows_of(&scan.collect().expect("the scan works")), expected, "{filter}");
            assert_fast_scan_reports_skipped_rows(&scan, &expected);

            expected.sort_by(|a, b| b[1].cmp(&a[1]));
            let highest = scan.order_by([Order::descending("a").nulls_first(false)]).limit(2);
            assert_eq!(
                rows_of(&highest.collect().expect("the scan works")),
                expected[..expected.len().min(2)],
                "{filter}"
            );
        }

        assert_finds_yaks(&head, &self.expected.model);

        if self.random.one_in(6) {
            let index = self.random.below(self.versions.len());
            let version = Version::new(index as u64 + 1);
            let model = &self.versions[index].model;
            match table.snapshot_at(version) {
                Ok(old) => assert_holds(&old, model),
                Err(error) => {
                    return assert!(
                        version < self.expected.floor
                            && !self.expected.tags.values().any(|tagged| *tagged == version),
                        "{error}"
                    );
                }
            }
            if model.columns() == self.expected.model.columns() {
                let feed = table.changes(version, head.version()).expect("both versions are kept");
                let mut feed: Vec<Row> =
                    feed.flat_map(|batch| rows_of(&batch.expect("the rows can be read"))).collect();
                feed.sort();
                assert_eq!(
                    feed,
                    self.expected.model.changes_since(model),
                    "the changes since {version}"
                );
            }
        }
    }

    pub(super) fn check_files(&self) {
        let damage = self.clients[0].1.verify().expect("the store works");
        assert!(damage.is_empty(), "{damage:?}");
    }
}
