//! Scalar quantization: rounds each component of a vector to a one-byte code.

use fragmenta_format::FormatError;
use multiversion::multiversion;

use super::cluster::{Point, Space};
use super::distance::{Probe, ROUNDING, Weights, dot, nearest_byte, scale_for, squared_length};
use super::shortlist::Margin;
use crate::{Decoder, Encoder, Metric};

/// A bound on a code's error along any one direction, in quantization steps. It is 2.5 standard deviations, so it is
/// seldom exceeded.
const STEP_ERROR: f32 = 0.72;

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

/// Appends the codes of `points`, which must not be empty. The 256 codes of each dimension span the points' range in it.
pub(super) fn encode(points: &[Point<'_>], metric: Metric, out: &mut Encoder) {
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
    out.floats(&lows).floats(&steps).bytes(&codes);
}

/// The codes of one page. Component `i` of a vector is approximately `lows[i] + code * steps[i]`.
pub(super) struct ByteCodes {
    lows: Vec<f32>,
    steps: Vec<f32>,
    codes: Vec<u8>,
    /// Each vector's squared distance from `lows`.
    lengths: Vec<f32>,
}

impl ByteCodes {
    /// `dimension` must not be 0.
    pub(super) fn decode(
        bytes: &mut Decoder<'_>,
        dimension: usize,
        rows: usize,
    ) -> Result<Self, FormatError> {
        let lows = bytes.floats(dimension)?;
        let steps = bytes.floats(dimension)?;
        let codes = bytes.bytes(rows.saturating_mul(dimension))?.to_vec();
        let lengths =
            codes.chunks_exact(dimension).map(|code| squared_length(code, &steps)).collect();
        Ok(Self { lows, steps, codes, lengths })
    }

    pub(super) fn weight(&self) -> usize {
        self.codes.len() + self.lows.len() * 8 + self.lengths.len() * 4
    }

    /// Calls `visit` with the estimated closeness, the margin and the ordinal of each of `rows`, which are given as
    /// (index in the page, ordinal).
    #[inline]
    pub(super) fn scan(
        &self,
        probe: &Probe,
        rows: impl Iterator<Item = (usize, u32)>,
        mut visit: impl FnMut(f32, Margin, u32),
    ) {
        let Self { lows, steps, codes, lengths } = self;
        let code = |index: usize| &codes[index * lows.len()..][..lows.len()];
        if probe.metric == Metric::InnerProduct {
            let weights: Vec<f32> =
                probe.vector.iter().zip(steps).map(|(value, step)| value * step).collect();
            let error = STEP_ERROR * dot(&weights, &weights).sqrt();
            let weights = Weights::new(&weights);
            let base = dot(&probe.vector, lows);
            let fixed = error + weights.error() + ROUNDING * base.abs();
            let margin = Margin { fixed, ..Margin::default() };
            return rows
                .for_each(|(index, row)| visit(weights.dot(code(index)) + base, margin, row));
        }
        let from_lows: Vec<f32> =
            probe.vector.iter().zip(lows).map(|(value, low)| value - low).collect();
        let weights: Vec<f32> =
            from_lows.iter().zip(steps).map(|(value, step)| 2.0 * value * step).collect();
        let weights = Weights::new(&weights);
        let base = dot(&from_lows, &from_lows);
        let distance = |index: usize| base + lengths[index] - weights.dot(code(index));
        let (closest, scale): (f32, f32) =
            if probe.metric == Metric::Cosine { (1.0, 0.5) } else { (0.0, 1.0) };
        // A code is off by a vector e, which changes a squared distance d² by e² and up to 2·d·e.
        let squares = dot(steps, steps);
        let widest = steps.iter().fold(0.0, |a, b| b.max(a));
        let rounding = ROUNDING * (base + 255.0 * 255.0 * squares + closest);
        let margin = Margin {
            fixed: scale * (squares / 12.0 + weights.error() + rounding),
            per_distance: scale.sqrt() * 2.0 * STEP_ERROR * widest,
            closest,
        };
        rows.for_each(|(index, row)| visit(closest - scale * distance(index), margin, row));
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
