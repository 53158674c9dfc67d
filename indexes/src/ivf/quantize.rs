//! Scalar quantization: rounds each component of a vector to a one-byte code.

use multiversion::multiversion;

use super::cluster::{Point, Space};
use super::distance::{nearest_byte, scale_for, squared_length};
use crate::Metric;

/// A point is an outlier if its squared distance from the list's median point exceeds the median such distance by
/// this factor.
const OUTLIER_RATIO: f32 = 25.0;

/// The maximum number of groups in a list. Each group needs at least one page.
const MAX_GROUPS: usize = 4;

/// Splits a list into groups that are quantized separately, so that outliers do not coarsen the codes of the other
/// points.
pub(super) fn by_scale(mut points: Vec<Point<'_>>, metric: Metric) -> Vec<Vec<Point<'_>>> {
    let mut groups = Vec::new();
    while points.len() > 2 && groups.len() + 1 < MAX_GROUPS {
        let space = Space::new(metric, &points);
        let distances: Vec<f32> =
            points.iter().map(|(_, vector)| space.squared_length(vector)).collect();
        let median = *distances.clone().select_nth_unstable_by(points.len() / 2, f32::total_cmp).1;
        let mut distances = distances.into_iter();
        let is_outlier = |_: &mut Point<'_>| distances.next() > Some(OUTLIER_RATIO * median);
        let outliers = points.extract_if(.., is_outlier).collect();
        groups.push(std::mem::replace(&mut points, outliers));
    }
    groups.push(points);
    groups
}

/// Quantized vectors. Component `i` of a vector is approximately `lows[i] + code * steps[i]`.
pub(super) struct Codes {
    pub(super) lows: Vec<f32>,
    pub(super) steps: Vec<f32>,
    pub(super) codes: Vec<u8>,
}

impl Codes {
    /// Quantizes `points`, which must not be empty. The 256 codes of each dimension span the points' range in it.
    pub(super) fn of(points: &[Point<'_>], metric: Metric) -> Self {
        let dimension = points[0].1.len();
        let scale = |vector: &[f32]| scale_for(metric, vector).unwrap_or(1.0);
        let scaled = || points.iter().map(|(_, vector)| (*vector, scale(vector)));
        let mut lows = vec![f32::INFINITY; dimension];
        let mut highs = vec![f32::NEG_INFINITY; dimension];
        scaled().for_each(|(vector, scale)| widen(&mut lows, &mut highs, vector, scale));
        let step = |(low, high): (&f32, &f32)| (high / 255.0 - low / 255.0).max(f32::MIN_POSITIVE);
        let steps: Vec<f32> = lows.iter().zip(&highs).map(step).collect();

        let mut codes = vec![0; points.len() * dimension];
        for ((vector, scale), codes) in scaled().zip(codes.chunks_exact_mut(dimension)) {
            round(vector, scale, &lows, &steps, codes);
        }
        Self { lows, steps, codes }
    }

    /// Returns each vector's squared distance from `lows`. There must be at least one dimension.
    pub(super) fn lengths(&self) -> Vec<f32> {
        let rows = self.codes.chunks_exact(self.steps.len());
        rows.map(|codes| squared_length(codes, &self.steps)).collect()
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn widen(lows: &mut [f32], highs: &mut [f32], vector: &[f32], scale: f32) {
    for ((low, high), value) in
        lows.iter_mut().zip(highs).zip(vector.iter().map(|value| value * scale))
    {
        *low = if value < *low { value } else { *low };
        *high = if value > *high { value } else { *high };
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn round(vector: &[f32], scale: f32, lows: &[f32], steps: &[f32], codes: &mut [u8]) {
    for (((value, low), step), code) in vector.iter().zip(lows).zip(steps).zip(codes) {
        *code = nearest_byte(((value * scale - low) / step).min(255.0));
    }
}
