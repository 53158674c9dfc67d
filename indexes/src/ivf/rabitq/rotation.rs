//! A fixed rotation that spreads any vector evenly over all dimensions. Pages depend on it, so it must never change.

use std::f32::consts::FRAC_1_SQRT_2;

use multiversion::multiversion;
use xxhash_rust::xxh3::xxh3_64;

const ROUNDS: u64 = 4;

/// The dimension of a rotated vector.
pub(super) fn padded(dimension: usize) -> usize {
    dimension.next_multiple_of(64)
}

/// Pads `vector` with zeros, and rotates it.
///
/// Each round flips pseudo-random signs, and applies a Hadamard transform. The transform's length must be a power of
/// two, so the rounds alternate between a prefix and a suffix of that length. A butterfly across the two halves of the
/// vector then mixes in the remaining components.
#[multiversion(targets("x86_64+avx2"))]
pub(in crate::ivf) fn rotated(vector: &[f32]) -> Vec<f32> {
    let dimension = padded(vector.len());
    let mut numbers = vector.to_vec();
    numbers.resize(dimension, 0.0);
    let size = 1 << dimension.ilog2();
    for round in 0..ROUNDS {
        for (chunk, numbers) in (0u64..).zip(numbers.as_chunks_mut::<32>().0) {
            let signs = xxh3_64(&(chunk * ROUNDS + round).to_le_bytes()) as u32;
            for (bit, number) in numbers.iter_mut().enumerate() {
                *number = f32::from_bits(number.to_bits() ^ ((signs >> bit) << 31));
            }
        }
        let start = if round % 2 == 0 { 0 } else { dimension - size };
        hadamard(&mut numbers[start..start + size]);
        if size < dimension {
            butterflies(&mut numbers, dimension / 2);
        }
    }
    numbers
}

/// The length of `numbers` must be a power of two, and at least 8.
#[inline(always)]
fn hadamard(numbers: &mut [f32]) {
    for eight in numbers.as_chunks_mut::<8>().0 {
        butterflies(eight, 1);
        butterflies(eight, 2);
        butterflies(eight, 4);
    }
    for level in 3..numbers.len().ilog2() {
        butterflies(numbers, 1 << level);
    }
}

/// Pairs the numbers whose positions differ by `apart`, and rotates each pair by 45 degrees.
#[inline(always)]
fn butterflies(numbers: &mut [f32], apart: usize) {
    for pair in numbers.chunks_exact_mut(2 * apart) {
        let (left, right) = pair.split_at_mut(apart);
        for (a, b) in left.iter_mut().zip(right) {
            (*a, *b) = ((*a + *b) * FRAC_1_SQRT_2, (*a - *b) * FRAC_1_SQRT_2);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn axes_stay_at_right_angles_and_spread_out() {
        for dimension in [3, 64, 300, 960] {
            let axis = |at| rotated(&Vec::from_iter((0..dimension).map(|n| f32::from(n == at))));
            let axes = [0, dimension / 2, dimension - 1].map(axis);
            for (a, b) in [(0, 0), (0, 1), (1, 2), (2, 2)] {
                let product: f32 = axes[a].iter().zip(&axes[b]).map(|(a, b)| a * b).sum();
                assert!((product - f32::from(a == b)).abs() < 1e-4);
            }
            let limit = 5.0 / (padded(dimension) as f32).sqrt();
            assert!(axes.iter().flatten().all(|number| number.abs() < limit));
        }
    }
}
