//! Generated rows, the same on every run.

use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use fragmenta::arrow::array::{
    ArrayRef, Float64Array, Int64Array, ListBuilder, RecordBatch, StringArray, StringBuilder,
    TimestampMicrosecondArray,
};
use rayon::prelude::*;

const BATCH_ROWS: u64 = 10_000;
const FIRST_MICROS: i64 = 1_700_000_000_000_000;

/// Strings of which the n-th is drawn 1/n times as often as the first.
struct Zipf {
    strings: Vec<String>,
    cumulative: Vec<f64>,
}

impl Zipf {
    fn new(strings: Vec<String>) -> Self {
        let running = |sum: &mut f64, rank: usize| {
            *sum += 1.0 / rank as f64;
            Some(*sum)
        };
        Self { cumulative: (1..=strings.len()).scan(0.0, running).collect(), strings }
    }

    fn draw(&self, rng: &mut Rng) -> &str {
        let point = rng.f64() * self.cumulative[self.cumulative.len() - 1];
        &self.strings[self.cumulative.partition_point(|sum| *sum < point)]
    }

    fn sentence(&self, words: Range<usize>, rng: &mut Rng) -> String {
        (0..rng.usize(words)).map(|_| self.draw(rng)).collect::<Vec<&str>>().join(" ")
    }
}

/// Makes the rows of the benchmark table.
pub struct Workload {
    words: Zipf,
    categories: Zipf,
    tags: Zipf,
}

impl Default for Workload {
    fn default() -> Self {
        let mut rng = Rng::with_seed(1);
        let word = |_| (0..rng.usize(3..=10)).map(|_| rng.lowercase()).collect();
        Self {
            words: Zipf::new((0..100_000).map(word).collect()),
            categories: Zipf::new((0..100).map(|rank| format!("category-{rank}")).collect()),
            tags: Zipf::new((0..1000).map(|rank| format!("tag-{rank}")).collect()),
        }
    }
}

impl Workload {
    /// A category that about one row in 500 has.
    pub const RARE_CATEGORY: &str = "category-95";

    /// Every `user_id` is below this.
    pub const USERS: i64 = 1_000_000;

    /// The `ts` of the row with this `id`.
    pub fn timestamp(id: u64) -> TimestampMicrosecondArray {
        vec![micros(id)].into()
    }

    /// The `token` of the row with this `id`.
    pub fn token(id: u64) -> String {
        format!("{:016x}", Rng::with_seed(id).u64(..))
    }

    /// One of the 20 commonest tags after the first 10. Two of them share about 500 rows.
    pub fn tag(&self, rng: &mut Rng) -> &str {
        &self.tags.strings[rng.usize(10..30)]
    }

    /// Any word of the vocabulary that has 7 letters or more.
    pub fn long_word(&self, rng: &mut Rng) -> &str {
        let words = &self.words.strings;
        words
            .iter()
            .cycle()
            .skip(rng.usize(..words.len()))
            .find(|word| word.len() >= 7)
            .map_or("", String::as_str)
    }

    /// The rows with these ids.
    pub fn rows(&self, ids: Range<u64>) -> Vec<RecordBatch> {
        let starts: Vec<u64> = ids.clone().step_by(BATCH_ROWS as usize).collect();
        starts
            .into_par_iter()
            .map(|start| self.batch(start..ids.end.min(start + BATCH_ROWS)))
            .collect()
    }

    fn batch(&self, ids: Range<u64>) -> RecordBatch {
        let rng = &mut Rng::with_seed(ids.start);
        let mut tags = ListBuilder::new(StringBuilder::new());
        ids.clone().for_each(|_| {
            tags.append_value((0..rng.usize(0..=5)).map(|_| Some(self.tags.draw(rng))))
        });
        let each = || ids.clone();
        let columns: [(&str, ArrayRef); 10] = [
            ("id", Arc::new(Int64Array::from_iter_values(each().map(|id| id as i64)))),
            ("ts", Arc::new(TimestampMicrosecondArray::from_iter_values(each().map(micros)))),
            (
                "user_id",
                Arc::new(Int64Array::from_iter_values(each().map(|_| rng.i64(0..Self::USERS)))),
            ),
            ("token", Arc::new(StringArray::from_iter_values(each().map(Self::token)))),
            (
                "category",
                Arc::new(StringArray::from_iter_values(each().map(|_| self.categories.draw(rng)))),
            ),
            ("tags", Arc::new(tags.finish())),
            (
                "x",
                Arc::new(Float64Array::from_iter_values(each().map(|_| rng.f64() * 360.0 - 180.0))),
            ),
            (
                "y",
                Arc::new(Float64Array::from_iter_values(each().map(|_| rng.f64() * 180.0 - 90.0))),
            ),
            (
                "title",
                Arc::new(StringArray::from_iter_values(
                    each().map(|_| self.words.sentence(3..9, rng)),
                )),
            ),
            (
                "body",
                Arc::new(StringArray::from_iter_values(
                    each().map(|_| self.words.sentence(10..51, rng)),
                )),
            ),
        ];
        RecordBatch::try_from_iter_with_nullable(columns.map(|(name, values)| (name, values, true)))
            .expect("the columns are equally long")
    }
}

/// About a second apart, unevenly, so that the column is no easier to store than a real one.
fn micros(id: u64) -> i64 {
    FIRST_MICROS + id as i64 * 1_000_000 + (id.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 45) as i64
}
