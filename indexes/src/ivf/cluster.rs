//! Finds the centres of lists with k-means. The distances from points to centres come from one matrix product.

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;

use super::distance::{ROUNDING, dot, scale_for, squared_distance};
use crate::Metric;

/// The number of vectors in one matrix product, which is one parallel task.
const CHUNK: usize = 256;

const ROUNDS: usize = 6;

/// The maximum number of points that a median is estimated from.
const MEDIAN_POINTS: usize = 31;

/// A matrix product decides the nearest centre only if its rounding error is below this share of the squared
/// distance.
const TOLERANCE: f32 = 0.01;

/// A row's ordinal, and its vector.
pub(super) type Point<'a> = (u32, &'a [f32]);

/// The coordinates that vectors are clustered in. Vectors are normalized for the cosine, and then shifted by their
/// median, so that a large common offset does not cost the products their precision.
pub(super) struct Space {
    metric: Metric,
    pub(super) origin: Vec<f32>,
}

impl Space {
    pub(super) fn new(metric: Metric, sample: &[Point<'_>]) -> Self {
        let mut space = Self { metric, origin: vec![0.0; sample[0].1.len()] };
        let spread = sample.iter().step_by(sample.len().div_ceil(MEDIAN_POINTS));
        let matrix = space.matrix(&spread.copied().collect::<Vec<_>>());
        let dimension = space.dimension();
        let median = |axis: usize| {
            let mut numbers: Vec<f32> = matrix[axis..].iter().step_by(dimension).copied().collect();
            let middle = numbers.len() / 2;
            *numbers.select_nth_unstable_by(middle, f32::total_cmp).1
        };
        space.origin = (0..dimension).map(median).collect();
        space
    }

    pub(super) fn dimension(&self) -> usize {
        self.origin.len()
    }

    pub(super) fn place(&self, vector: &[f32]) -> impl Iterator<Item = f32> {
        let scale = scale_for(self.metric, vector).unwrap_or(0.0);
        vector.iter().zip(&self.origin).map(move |(value, origin)| value * scale - origin)
    }

    /// The squared distance of `vector` from the origin.
    pub(super) fn squared_length(&self, vector: &[f32]) -> f32 {
        if self.metric != Metric::Cosine {
            return squared_distance(vector, &self.origin);
        }
        let placed: Vec<f32> = self.place(vector).collect();
        dot(&placed, &placed)
    }

    pub(super) fn matrix(&self, points: &[Point<'_>]) -> Vec<f32> {
        let mut matrix = Vec::with_capacity(points.len() * self.dimension());
        points.iter().for_each(|(_, vector)| matrix.extend(self.place(vector)));
        matrix
    }

    /// Calls `visit` for each chunk of `points`, in parallel. Its arguments are the index of the chunk's first
    /// point, the chunk's vectors in this space, and their inner products with all of `others`.
    pub(super) fn products<T: Send>(
        &self,
        points: &[Point<'_>],
        others: &[f32],
        visit: impl Fn(usize, &[f32], &[f32]) -> T + Sync,
    ) -> Vec<T> {
        fn view(numbers: &[f32], width: usize) -> ArrayView2<'_, f32> {
            ArrayView2::from_shape((numbers.len() / width, width), numbers)
                .expect("the numbers are whole rows")
        }
        let others = view(others, self.dimension()).reversed_axes();
        let chunk = |(number, points): (usize, &[Point<'_>])| {
            let placed = self.matrix(points);
            let mut products = Array2::zeros((points.len(), others.ncols()));
            general_mat_mul(1.0, &view(&placed, self.dimension()), &others, 0.0, &mut products);
            visit(
                number * CHUNK,
                &placed,
                products.as_slice().expect("a new matrix is in row order"),
            )
        };
        points.par_chunks(CHUNK).enumerate().map(chunk).collect()
    }

    /// Returns the index of the nearest centre for each point.
    pub(super) fn assign(&self, points: &[Point<'_>], centres: &[f32]) -> Vec<u32> {
        let halves: Vec<f32> =
            centres.chunks(self.dimension()).map(|centre| dot(centre, centre) / 2.0).collect();
        let nearest = |(point, products): (&[f32], &[f32])| {
            // A score is half the squared distance to a centre, minus half the point's squared length.
            let scores =
                || halves.iter().zip(products).map(|(half, product)| half - product).enumerate();
            let (best, score) = lowest(scores());
            let length = dot(point, point);
            let error = ROUNDING * (length + 2.0 * halves[best]);
            if error <= TOLERANCE * (length + 2.0 * score) {
                return best as u32;
            }
            // Far from the origin, products cannot tell close centres apart, so compute the distances directly.
            let centre = |index: usize| &centres[index * point.len()..][..point.len()];
            let close = scores().filter(|(_, other)| *other <= score + error);
            lowest(close.map(|(index, _)| (index, squared_distance(point, centre(index))))).0 as u32
        };
        self.products(points, centres, |_, placed, products| {
            let each = placed.chunks(self.dimension()).zip(products.chunks(halves.len()));
            each.map(nearest).collect::<Vec<u32>>()
        })
        .concat()
    }

    /// Returns `count` centres for `sample`, which must be shuffled and have at least `count` points.
    pub(super) fn centres(&self, sample: &[Point<'_>], count: usize) -> Vec<f32> {
        let dimension = self.dimension();
        let mut centres = self.matrix(&sample[..count]);
        for round in 1..=ROUNDS {
            let owners = self.assign(sample, &centres);
            let mut sizes = vec![0u32; count];
            owners.iter().for_each(|owner| sizes[*owner as usize] += 1);
            centres.fill(0.0);
            for ((_, vector), owner) in sample.iter().zip(&owners) {
                let centre = &mut centres[*owner as usize * dimension..];
                let share = 1.0 / sizes[*owner as usize] as f32;
                centre
                    .iter_mut()
                    .zip(self.place(vector))
                    .for_each(|(sum, value)| *sum += value * share);
            }
            if round < ROUNDS - 1 {
                self.rebalance(sample, &owners, &sizes, &mut centres);
            }
        }
        centres
    }

    /// Splits the largest lists, using the centres that have almost no points. A list that spans several clusters is
    /// slow to search, and its centre is near none of them.
    fn rebalance(&self, sample: &[Point<'_>], owners: &[u32], sizes: &[u32], centres: &mut [f32]) {
        let dimension = self.dimension();
        let average = (sample.len() / sizes.len()) as u32;
        let mut by_size: Vec<usize> = (0..sizes.len()).collect();
        by_size.sort_by_key(|centre| sizes[*centre]);
        for (small, large) in by_size
            .iter()
            .zip(by_size.iter().rev())
            .take_while(|(small, large)| sizes[**small] <= average / 4 && sizes[**large] > average)
        {
            let centre = centres[large * dimension..][..dimension].to_vec();
            let members =
                sample.iter().zip(owners).filter(|(_, owner)| **owner as usize == *large).take(4);
            let members = members.map(|((_, vector), _)| self.place(vector).collect::<Vec<f32>>());
            let Some(far) = members.max_by(|a, b| {
                squared_distance(a, &centre).total_cmp(&squared_distance(b, &centre))
            }) else {
                continue;
            };
            for (index, (centre, far)) in centre.iter().zip(far).enumerate() {
                let step = (far - centre) / 16.0;
                (centres[small * dimension + index], centres[large * dimension + index]) =
                    (centre + step, centre - step);
            }
        }
    }
}

/// Returns the (index, value) pair with the lowest value. The first one wins a tie.
#[inline]
fn lowest(values: impl Iterator<Item = (usize, f32)>) -> (usize, f32) {
    values.fold((0, f32::INFINITY), |best, next| if next.1 < best.1 { next } else { best })
}
