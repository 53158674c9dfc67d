//! Distance computations. Sums use a fixed number of lanes, so every CPU computes the same result to the last bit.

use std::sync::OnceLock;

use fragmenta_format::{Error, Result};
use multiversion::multiversion;

use super::rabitq::RotatedQuery;
use crate::Metric;

const LANES: usize = 32;

/// A query vector, prepared for a metric.
#[derive(Clone, Debug)]
pub struct Probe {
    pub(super) metric: Metric,
    /// The query vector, normalized if the metric is the cosine.
    pub(super) vector: Vec<f32>,
    rotated: OnceLock<RotatedQuery>,
}

impl Probe {
    /// Fails if `vector` has a NaN or an infinity, or if it is all zeros and the metric is the cosine.
    pub fn new(metric: Metric, vector: &[f32]) -> Result<Self> {
        if let Some(bad) = vector.iter().find(|number| !number.is_finite()) {
            return Err(Error::invalid(format!("the query vector has {bad} in it")));
        }
        let scale = scale_for(metric, vector)
            .ok_or_else(|| Error::invalid("a query vector of zeros has no cosine distance"))?;
        Ok(Self {
            metric,
            vector: vector.iter().map(|number| number * scale).collect(),
            rotated: OnceLock::new(),
        })
    }

    /// The query vector in the coordinates of RaBitQ codes.
    pub(super) fn rotated(&self) -> &RotatedQuery {
        self.rotated.get_or_init(|| RotatedQuery::new(&self.vector))
    }

    /// The metric that distances are measured in.
    pub fn metric(&self) -> Metric {
        self.metric
    }

    /// The dimension of the query vector.
    pub fn dimension(&self) -> usize {
        self.vector.len()
    }

    /// Returns the similarity of `other`, or its negated distance for l2, so that higher is always closer. Returns
    /// NaN if that is undefined.
    #[inline]
    pub fn closeness(&self, other: &[f32]) -> f32 {
        match self.metric {
            Metric::L2 => -squared_distance(&self.vector, other),
            Metric::InnerProduct => dot(&self.vector, other),
            Metric::Cosine => unit_scale(other)
                .map_or(f32::NAN, |scale| (dot(&self.vector, other) * scale).clamp(-1.0, 1.0)),
        }
    }

    /// Converts a closeness to a Euclidean distance in the space that was clustered. Returns `None` for the inner
    /// product, which has no such distance.
    pub(super) fn radius(&self, closeness: f32) -> Option<f32> {
        match self.metric {
            Metric::L2 => Some((-closeness).max(0.0).sqrt()),
            Metric::Cosine => Some((2.0 - 2.0 * closeness + ROUNDING).max(0.0).sqrt()),
            Metric::InnerProduct => None,
        }
    }
}

/// Returns the factor that `metric` scales `vector` by. Only the cosine scales, and it has no factor for zeros.
pub(super) fn scale_for(metric: Metric, vector: &[f32]) -> Option<f32> {
    if metric == Metric::Cosine { unit_scale(vector) } else { Some(1.0) }
}

/// Rounds a number from 0 to 255. Adding 2^23 leaves the nearest integer in the low bits, which vectorizes, unlike a
/// cast.
#[inline(always)]
pub(super) fn nearest_byte(number: f32) -> u8 {
    (number + (1 << 23) as f32).to_bits() as u8
}

/// Returns the factor that scales `vector` to length 1, if there is one.
pub(super) fn unit_scale(vector: &[f32]) -> Option<f32> {
    let scale = match dot(vector, vector) {
        squares if squares.is_normal() => squares.sqrt().recip(),
        // The squares of very large or very small numbers need 64 bits.
        _ => vector.iter().map(|number| f64::from(*number).powi(2)).sum::<f64>().sqrt().recip()
            as f32,
    };
    scale.is_normal().then_some(scale)
}

/// An approximate bound on the rounding error of a sum of products, relative to the squared lengths of its inputs.
pub(super) const ROUNDING: f32 = 8.0 * f32::EPSILON;

#[inline(always)]
fn sum<A: Copy>(a: &[A], b: &[f32], term: impl Fn(A, f32) -> f32) -> f32 {
    let (a, a_rest) = a.as_chunks::<LANES>();
    let (b, b_rest) = b.as_chunks::<LANES>();
    let mut lanes = [0.0; LANES];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            lanes[lane] += term(a[lane], b[lane]);
        }
    }
    let eight: [f32; 8] = std::array::from_fn(|lane| {
        (lanes[lane] + lanes[lane + 8]) + (lanes[lane + 16] + lanes[lane + 24])
    });
    a_rest.iter().zip(b_rest).fold(eight.iter().sum(), |sum, (a, b)| sum + term(*a, *b))
}

#[multiversion(targets("x86_64+avx2"))]
pub(super) fn dot(a: &[f32], b: &[f32]) -> f32 {
    sum(a, b, |a, b| a * b)
}

#[multiversion(targets("x86_64+avx2"))]
pub(super) fn squared_distance(a: &[f32], b: &[f32]) -> f32 {
    sum(a, b, |a, b| (a - b) * (a - b))
}

/// Returns the squared length of the vector whose components are `codes[i] * steps[i]`.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn squared_length(codes: &[u8], steps: &[f32]) -> f32 {
    sum(codes, steps, |code, step| (f32::from(code) * step) * (f32::from(code) * step))
}

/// Floats rounded to whole multiples of one step, so that a dot product with codes can use integer arithmetic.
pub(super) struct Weights {
    multiples: Vec<i16>,
    step: f32,
}

impl Weights {
    pub(super) fn new(floats: &[f32]) -> Self {
        // This limit keeps every sum of products within 32 bits.
        let max_multiple = (i32::MAX as usize / 256 / floats.len()).min(i16::MAX as usize) as f32;
        let step = floats.iter().fold(f32::MIN_POSITIVE, |largest, float| float.abs().max(largest))
            / max_multiple;
        Self {
            multiples: floats
                .iter()
                .map(|float| {
                    (float / step + 0.5f32.copysign(*float)).clamp(-max_multiple, max_multiple)
                        as i16
                })
                .collect(),
            step,
        }
    }

    /// Returns a bound, seldom exceeded, on the error that rounding the floats causes in [`dot`](Self::dot).
    pub(super) fn error(&self) -> f32 {
        self.step * 255.0 * (self.multiples.len() as f32).sqrt()
    }

    #[inline]
    pub(super) fn dot(&self, codes: &[u8]) -> f32 {
        dot_of_integers(&self.multiples, codes) as f32 * self.step
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn dot_of_integers(a: &[i16], b: &[u8]) -> i32 {
    a.iter().zip(b).fold(0, |sum, (a, b)| sum.wrapping_add(i32::from(*a) * i32::from(*b)))
}
