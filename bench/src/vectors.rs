//! Generated vectors, the same on every run.

use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use fragmenta::arrow::array::{
    ArrayRef, FixedSizeListArray, Float32Array, Int64Array, RecordBatch,
};
use fragmenta::arrow::datatypes::{DataType, Field};
use rayon::prelude::*;

const DIMENSION: usize = 384;
const CLUSTERS: usize = 1000;
const BATCH_ROWS: u64 = 10_000;

/// The number of directions in which the cluster centres differ. It is small, as in real embeddings, so that
/// neighbouring clusters overlap.
const DIRECTIONS: usize = 16;

/// Makes vectors of 384 floats, in 1,000 clusters.
pub struct Clusters {
    directions: Vec<[f32; DIRECTIONS]>,
    centres: Vec<[f32; DIRECTIONS]>,
}

fn normal(rng: &mut Rng) -> f32 {
    (rng.f32() + rng.f32() + rng.f32() - 1.5) * 2.0
}

impl Default for Clusters {
    fn default() -> Self {
        let rng = &mut Rng::with_seed(1);
        let mut draw =
            |count: usize| (0..count).map(|_| std::array::from_fn(|_| normal(rng))).collect();
        Self { directions: draw(DIMENSION), centres: draw(CLUSTERS) }
    }
}

impl Clusters {
    /// The rows of the table at its standard size.
    pub const ROWS: u64 = 200_000;

    /// The vector of the row with this `id`.
    pub fn vector(&self, id: u64) -> Vec<f32> {
        let rng = &mut Rng::with_seed(id);
        let place = self.centres[rng.usize(..CLUSTERS)].map(|centre| centre + 0.6 * normal(rng));
        self.directions
            .iter()
            .map(|own| own.iter().zip(place).map(|(a, b)| a * b).sum::<f32>() + 0.5 * normal(rng))
            .collect()
    }

    /// The rows with these ids: `id` and `vector`.
    pub fn rows(&self, ids: Range<u64>) -> Vec<RecordBatch> {
        let batch = |start: u64| {
            let own = start..ids.end.min(start + BATCH_ROWS);
            let numbers =
                Float32Array::from_iter_values(own.clone().flat_map(|id| self.vector(id)));
            let vectors = FixedSizeListArray::new(
                Arc::new(Field::new_list_field(DataType::Float32, true)),
                DIMENSION as i32,
                Arc::new(numbers),
                None,
            );
            let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(own.map(|id| id as i64)));
            RecordBatch::try_from_iter([("id", ids), ("vector", Arc::new(vectors))])
                .expect("the columns are equally long")
        };
        ids.clone()
            .step_by(BATCH_ROWS as usize)
            .collect::<Vec<u64>>()
            .into_par_iter()
            .map(batch)
            .collect()
    }
}
