//! Vector search against distances worked out row by row.

use std::sync::Arc;

use fragmenta::arrow::array::{ArrayRef, FixedSizeListArray, Int64Array, RecordBatch};
use fragmenta::arrow::datatypes::Float32Type;
use fragmenta::{IndexSpec, Metric, Search, Table, VectorQuery, col};
use fragmenta_testkit::{OpenDatabase, Random, TestStore};

const DIMENSION: usize = 12;
const METRICS: [Metric; 3] = [Metric::L2, Metric::Cosine, Metric::InnerProduct];

/// A table, and each row's vector by its id, which is also its row id.
struct Vectors {
    table: Table,
    all: Vec<Vec<f32>>,
    random: Random,
    /// How far the clusters lie apart. With 0, there are none.
    spread: f32,
}

impl Vectors {
    fn new(spread: f32, index: IndexSpec, rows: usize) -> Self {
        let table = TestStore::new().open().create_table("t", batch(0, &[]).schema()).unwrap();
        table.create_index("i", index).unwrap();
        let mut vectors = Self { table, all: Vec::new(), random: Random::new(1), spread };
        vectors.append(rows, 0);
        vectors
    }

    /// Each `era` has clusters of its own.
    fn draw(&mut self, era: usize) -> Vec<f32> {
        let mut centre = Random::new((era * 30 + self.random.below(30)) as u64);
        let unit = |random: &mut Random| random.below(2001) as f32 / 1000.0 - 1.0;
        (0..DIMENSION).map(|_| self.spread * unit(&mut centre) + unit(&mut self.random)).collect()
    }

    fn append(&mut self, rows: usize, era: usize) {
        let new: Vec<Vec<f32>> = (0..rows).map(|_| self.draw(era)).collect();
        self.table.append(batch(self.all.len(), &new)).unwrap();
        self.table.refresh_index("i").unwrap();
        self.all.extend(new);
    }

    fn nearest(
        &self,
        metric: Metric,
        to: &[f32],
        passes: impl Fn(usize) -> bool,
    ) -> Vec<(f64, usize)> {
        let dot = |a: &[f32], b: &[f32]| {
            a.iter().zip(b).map(|(a, b)| f64::from(*a) * f64::from(*b)).sum::<f64>()
        };
        let distance = |vector: &[f32]| match metric {
            Metric::L2 => dot(vector, vector) - 2.0 * dot(vector, to) + dot(to, to),
            Metric::Cosine => 1.0 - dot(vector, to) / (dot(vector, vector) * dot(to, to)).sqrt(),
            _ => 1.0 - dot(vector, to),
        };
        let mut all: Vec<(f64, usize)> = (0..self.all.len())
            .filter(|id| passes(*id))
            .map(|id| (distance(&self.all[id]), id))
            .collect();
        all.sort_by(|a, b| a.0.total_cmp(&b.0));
        all
    }

    /// Also asserts that each hit's distance is exact.
    fn recall(
        &mut self,
        metric: Metric,
        eras: usize,
        narrow: impl Fn(Search) -> Search,
        passes: impl Fn(usize) -> bool,
    ) -> f64 {
        let mut found = 0;
        for trial in 0..30 {
            let to = self.draw(trial % eras);
            let (hits, all) = (
                narrow(self.table.search(VectorQuery::new("v", to.clone()), 10).unwrap())
                    .hits()
                    .unwrap(),
                self.nearest(metric, &to, &passes),
            );
            assert!(hits.len() == 10 && hits.is_sorted_by_key(|hit| hit.distance));
            for hit in hits {
                let rank = all.iter().position(|(_, id)| *id as u64 == hit.row.get()).unwrap();
                assert!((f64::from(hit.distance.unwrap()) - all[rank].0).abs() < 1e-3);
                found += usize::from(rank < 10);
            }
        }
        found as f64 / 300.0
    }
}

fn batch(first: usize, vectors: &[Vec<f32>]) -> RecordBatch {
    let lists = vectors.iter().map(|vector| Some(vector.iter().copied().map(Some)));
    let ids: ArrayRef =
        Arc::new(Int64Array::from_iter_values((first..first + vectors.len()).map(|id| id as i64)));
    let lists =
        FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(lists, DIMENSION as i32);
    RecordBatch::try_from_iter([("id", ids), ("v", Arc::new(lists))]).unwrap()
}

#[test]
fn recall_holds_on_clusters_and_on_noise() {
    for (method, spread) in
        [("ivf_flat", 0.0), ("ivf_flat", 3.0), ("ivf-sq", 0.0), ("ivf-sq", 3.0), ("ivf-rq", 0.0)]
    {
        for metric in METRICS {
            let mut vectors = Vectors::new(
                spread,
                IndexSpec::new(method, ["v"]).with("metric", metric.name()),
                4000,
            );
            let recall = vectors.recall(metric, 1, |search| search, |_| true);
            assert!(recall >= 0.95, "{recall} for {method} by {metric:?}, at spread {spread}");
        }
    }
}

#[test]
fn recall_holds_after_20_refreshes_of_drifting_data_and_after_their_merge() {
    let mut vectors = Vectors::new(3.0, IndexSpec::ivf_sq("v"), 2000);
    (1..=20).for_each(|era| vectors.append(if era % 5 == 0 { 1200 } else { 100 }, era));
    assert!(vectors.recall(Metric::L2, 21, |search| search, |_| true) >= 0.95);
    assert_eq!(vectors.table.optimize_index("i", None).unwrap().segments_after, 1);
    assert!(vectors.recall(Metric::L2, 21, |search| search, |_| true) >= 0.95);
}

#[test]
fn rotated_codes_keep_their_recall_over_50_refreshes_and_under_a_filter() {
    let mut vectors = Vectors::new(3.0, IndexSpec::ivf_rq("v"), 2000);
    (1..=50).for_each(|era| vectors.append(40, era));
    assert!(vectors.recall(Metric::L2, 51, |search| search, |_| true) >= 0.95);
    let narrow = |search: Search| search.filter(col("id").lt(200));
    assert!(vectors.recall(Metric::L2, 1, narrow, |id| id < 200) >= 0.95);
}

#[test]
fn more_bits_leave_fewer_rows_to_check_at_the_same_recall() {
    let checked = [1, 2, 5].map(|bits| {
        let mut vectors = Vectors::new(0.0, IndexSpec::ivf_rq("v").with("num_bits", bits), 1000);
        assert!(vectors.recall(Metric::L2, 1, |search| search, |_| true) >= 0.95, "{bits}");
        let query = VectorQuery::new("v", vectors.draw(0)).with_options("refine_factor=1").unwrap();
        let search = vectors.table.search(query, 10).unwrap().select(["_score"]);
        search.collect_with_stats().unwrap().1.rows_read
    });
    assert!(checked.is_sorted_by(|a, b| a > b) && checked[0] < 200, "{checked:?}");
}

#[test]
fn pages_never_repeat_a_row_even_if_a_longer_search_finds_nearer_ones() {
    let mut vectors = Vectors::new(0.0, IndexSpec::ivf_flat("v"), 2000);
    let query = VectorQuery::new("v", vectors.draw(0)).with_options("nprobes=1").unwrap();
    let search = |count| vectors.table.search(query.clone(), count).unwrap();
    let pages = (0..21).flat_map(|page| search(100).offset(page * 100).hits().unwrap());
    let mut rows = Vec::from_iter(pages.map(|hit| hit.row.get()));
    assert!(!search(2000).hits().unwrap().iter().map(|hit| hit.row.get()).eq(rows.clone()));
    rows.sort();
    assert!(rows.into_iter().eq(0..2000));
}

#[test]
fn a_filter_or_a_delete_does_not_use_up_the_top_k() {
    let mut vectors = Vectors::new(3.0, IndexSpec::ivf_flat("v"), 4000);
    vectors.table.create_index("by_id", IndexSpec::btree("id")).unwrap();
    for below in [10, 100, 2000] {
        assert!(
            vectors.recall(
                Metric::L2,
                1,
                |search| search.filter(col("id").lt(below as i64)),
                |id| id < below
            ) >= 0.95
        );
    }
    assert_eq!(vectors.recall(Metric::L2, 1, Search::without_indexes, |_| true), 1.0);
    vectors.table.delete(col("id").ge(50)).unwrap();
    assert!(vectors.recall(Metric::L2, 1, |search| search, |id| id < 50) >= 0.95);
}

#[test]
fn a_search_of_clusters_reads_a_small_part_of_the_index() {
    let mut vectors = Vectors::new(3.0, IndexSpec::ivf_flat("v"), 4000);
    let size = vectors.table.indexes().unwrap()[0].size_bytes();
    let mut read = |options: &str| {
        let query = VectorQuery::new("v", vectors.draw(0)).with_options(options).unwrap();
        vectors
            .table
            .search(query, 10)
            .unwrap()
            .select(["_score"])
            .collect_with_stats()
            .unwrap()
            .1
            .bytes_read
    };
    assert!(read("") < size / 5);
    assert!(read("nprobes=999") > size / 2);
}

#[test]
fn recall_holds_for_many_hits_and_for_queries_far_from_every_row() {
    let mut vectors = Vectors::new(3.0, IndexSpec::ivf_flat("v"), 4000);
    let recall = vectors.recall(Metric::L2, 30, |search| search, |_| true);
    assert!(recall >= 0.95, "{recall}");
    let mut found = 0;
    for _ in 0..10 {
        let to = vectors.draw(0);
        let (hits, all) = (
            vectors.table.search(VectorQuery::new("v", to.clone()), 200).unwrap().hits().unwrap(),
            vectors.nearest(Metric::L2, &to, |_| true),
        );
        found += all[..200]
            .iter()
            .filter(|(_, id)| hits.iter().any(|hit| hit.row.get() == *id as u64))
            .count();
    }
    assert!(found >= 1900, "{found}");
}
