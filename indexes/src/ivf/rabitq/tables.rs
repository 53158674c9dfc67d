//! Look-up tables for the sum of a query's components over the set bits of a code. Each covers four dimensions.

use multiversion::multiversion;

use super::kernel::TablePair;
use crate::ivf::distance::nearest_byte;

pub(super) struct Tables {
    exact: Vec<[f32; 16]>,
    /// The same in whole steps above each table's lowest entry. Their error is about a hundredth of a sign code's.
    pub(super) rounded: Vec<TablePair>,
    pub(super) step: f32,
    /// The sum of the tables' lowest entries.
    pub(super) floor: f32,
    /// The sum of all components.
    pub(super) total: f32,
}

impl Tables {
    /// Returns the sum of the components whose bits are set in `code`.
    #[inline]
    pub(super) fn sum(&self, code: &[u8]) -> f32 {
        let mut sums = [0.0; 4];
        for (bytes, tables) in code.as_chunks::<2>().0.iter().zip(self.exact.as_chunks::<4>().0) {
            let halves = [bytes[0] & 15, bytes[0] >> 4, bytes[1] & 15, bytes[1] >> 4];
            (0..4).for_each(|index| sums[index] += tables[index][usize::from(halves[index])]);
        }
        sums.iter().sum()
    }
}

/// The dimension of `query` must be a multiple of 16.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn tables(query: &[f32]) -> Tables {
    let fours = query.as_chunks::<4>().0;
    let mut widest = f32::MIN_POSITIVE;
    for four in fours {
        let width = (four[0].abs() + four[1].abs()) + (four[2].abs() + four[3].abs());
        widest = if width > widest { width } else { widest };
    }
    let steps_per_unit = 255.0 / widest;
    let mut exact = vec![[0.0; 16]; fours.len()];
    let mut rounded = vec![[[0; 16]; 2]; fours.len() / 2];
    let (mut floor, mut total) = (0.0, 0.0);
    for ((four, exact), rounded) in fours.iter().zip(&mut exact).zip(rounded.as_flattened_mut()) {
        let mut lowest = 0.0;
        for (bit, component) in four.iter().enumerate() {
            lowest += if *component < 0.0 { *component } else { 0.0 };
            for (code, entry) in exact.iter_mut().enumerate() {
                *entry += (code >> bit & 1) as f32 * component;
            }
        }
        for (entry, steps) in exact.iter().zip(rounded) {
            *steps = nearest_byte((entry - lowest) * steps_per_unit);
        }
        (floor, total) = (floor + lowest, total + exact[15]);
    }
    Tables { exact, rounded, step: widest / 255.0, floor, total }
}
