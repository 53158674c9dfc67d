//! Products of a vector with the bits of codes: one at a time, or through look-up tables for a block at once.

use multiversion::multiversion;

use super::kernel::TablePair;
use crate::ivf::distance::nearest_byte;

/// Look-up tables for the product of a vector with sign bits. Each group of four dimensions has 16 entries, one for each
/// pattern of bits. An entry is the sum of the selected components, in whole steps above the group's lowest sum. This
/// rounding adds about 1% to the error of a sign code.
#[derive(Clone, Debug)]
pub(super) struct Tables {
    pub(super) rounded: Vec<TablePair>,
    /// The product is `offset` plus `step` times the sum of the selected entries.
    pub(super) step: f32,
    pub(super) offset: f32,
}

/// The dimension of `vector` must be a multiple of 8.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn tables(vector: &[f32]) -> Tables {
    let fours = vector.as_chunks::<4>().0;
    let (mut widest, mut offset) = (f32::MIN_POSITIVE, 0.0);
    for four in fours {
        let width = (four[0].abs() + four[1].abs()) + (four[2].abs() + four[3].abs());
        (widest, offset) = (if width > widest { width } else { widest }, offset - width);
    }
    let steps_per_unit = 255.0 / widest;
    let mut rounded = vec![[[0; 16]; 2]; fours.len() / 2];
    for (four, rounded) in fours.iter().zip(rounded.as_flattened_mut()) {
        let mut sums = [0.0; 16];
        for (bit, component) in four.iter().enumerate() {
            let lowest = if *component < 0.0 { *component } else { 0.0 };
            for (code, sum) in sums.iter_mut().enumerate() {
                *sum += (code >> bit & 1) as f32 * component - lowest;
            }
        }
        *rounded = sums.map(|sum| nearest_byte(sum * steps_per_unit));
    }
    Tables { rounded, step: 2.0 * widest / 255.0, offset }
}

/// Returns the product of `vector` with a code, whose `planes` come highest first. Each bit counts as -1 or 1.
/// The dimension must be a multiple of 32.
#[multiversion(targets("x86_64+avx512f+avx512vl", "x86_64+avx2"))]
pub(super) fn product(vector: &[f32], planes: &[u8]) -> f32 {
    let mut lanes = [0f32; 32];
    for plane in planes.chunks_exact(vector.len() / 8) {
        for lane in &mut lanes {
            *lane *= 2.0;
        }
        for (word, components) in plane.as_chunks::<4>().0.iter().zip(vector.as_chunks::<32>().0) {
            let clear = !u32::from_le_bytes(*word);
            for lane in 0..32 {
                lanes[lane] += f32::from_bits(
                    components[lane].to_bits() ^ ((clear << (31 - lane)) & (1 << 31)),
                );
            }
        }
    }
    for width in [16, 8, 4, 2, 1] {
        for lane in 0..width {
            lanes[lane] += lanes[lane + width];
        }
    }
    lanes[0]
}
