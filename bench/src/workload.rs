//! Generated rows, the same on every run.

use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use fragmenta::arrow::array::{
    ArrayRef, Float64Array, Int64Array, ListBuilder, RecordBatch, StringArray, StringBuilder,
    TimestampMicrosecondArray,
};
use rayon::prelude::*;

const COLUMNS: [&str; 10] =
    ["id", "ts", "user_id", "token", "category", "tags", "x", "y", "title", "body"];
const BATCH_ROWS: u64 = 10_000;
const FIRST_MICROS: i64 = 1_700_000_000_000_000;

/// Strings that are drawn by Zipf's law: the n-th is 1/n times as likely as the first.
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

    /// A common, a middling and a rare word: one of the first 10, of the 100 after the 1,000th, and of the second half.
    pub fn three_words(&self, rng: &mut Rng) -> String {
        [0..10, 1000..1100, 50_000..100_000]
            .map(|ranks| self.words.strings[rng.usize(ranks)].as_str())
            .join(" ")
    }

    /// The rows with these ids.
    pub fn rows(&self, ids: Range<u64>) -> Vec<RecordBatch> {
        self.columns(&COLUMNS, ids)
    }

    /// Some columns of the rows with these ids.
    ///
    /// # Panics
    /// If there is no column of one of the names.
    pub fn columns(&self, names: &[impl AsRef<str> + Sync], ids: Range<u64>) -> Vec<RecordBatch> {
        let batch = |start: u64| {
            let own = start..ids.end.min(start + BATCH_ROWS);
            let columns =
                names.iter().map(|name| (name, self.column(name.as_ref(), own.clone()), true));
            RecordBatch::try_from_iter_with_nullable(columns).expect("the columns are equally long")
        };
        ids.clone()
            .step_by(BATCH_ROWS as usize)
            .collect::<Vec<u64>>()
            .into_par_iter()
            .map(batch)
            .collect()
    }

    fn column(&self, name: &str, ids: Range<u64>) -> ArrayRef {
        let number = COLUMNS.iter().position(|own| *own == name).expect("the table has the column");
        let rng = &mut Rng::with_seed(ids.start << 4 | number as u64);
        match name {
            "id" => Arc::new(Int64Array::from_iter_values(ids.map(|id| id as i64))),
            "ts" => Arc::new(TimestampMicrosecondArray::from_iter_values(ids.map(micros))),
            "user_id" => {
                Arc::new(Int64Array::from_iter_values(ids.map(|_| rng.i64(0..Self::USERS))))
            }
            "token" => Arc::new(StringArray::from_iter_values(ids.map(Self::token))),
            "category" => {
                Arc::new(StringArray::from_iter_values(ids.map(|_| self.categories.draw(rng))))
            }
            "tags" => {
                let mut tags = ListBuilder::new(StringBuilder::new());
                ids.for_each(|_| {
                    tags.append_value((0..rng.usize(0..=5)).map(|_| Some(self.tags.draw(rng))))
                });
                Arc::new(tags.finish())
            }
            "x" => Arc::new(Float64Array::from_iter_values(ids.map(|_| rng.f64() * 360.0 - 180.0))),
            "y" => Arc::new(Float64Array::from_iter_values(ids.map(|_| rng.f64() * 180.0 - 90.0))),
            "title" => {
                Arc::new(StringArray::from_iter_values(ids.map(|_| self.words.sentence(3..9, rng))))
            }
            _ => Arc::new(StringArray::from_iter_values(
                ids.map(|_| self.words.sentence(10..51, rng)),
            )),
        }
    }
}

/// The timestamp of a row. Rows are about a second apart, but unevenly, so that the column compresses no better than a
/// real one.
fn micros(id: u64) -> i64 {
    FIRST_MICROS + id as i64 * 1_000_000 + (id.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 45) as i64
}
