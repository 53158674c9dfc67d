//! RaBitQ (Gao and Long, 2024): codes of a few bits for each dimension, whose error has a known bound.
//!
//! A vector's *residual*, its difference from the page's centre, is rotated, and each component is rounded. The code
//! then points nearly the same way as the residual, and its product with a query, suitably scaled, estimates the
//! residual's. A scan first takes the signs alone, for a block of rows at once. Only a row that may then be among the
//! nearest is estimated again from all of its bits.

mod encode;
mod kernel;
mod rotation;
mod tables;

use std::borrow::Cow;

use fragmenta_format::FormatError;
use multiversion::multiversion;

pub(super) use self::encode::{MAX_BITS, encode};
use self::kernel::{BLOCK_ROWS, Column};
use self::tables::{Tables, product, tables};
use super::distance::{Probe, ROUNDING, dot};
use super::shortlist::Margin;
use crate::Metric;
use crate::codec::Decoder;

/// A bound on an estimate's error, in standard deviations. A search misses a row only if the error exceeds this
/// bound plus the row's lead over the worst hit.
const DEVIATIONS: f32 = 2.0;

/// Pages share one set of look-up tables for the query. If the query's length is this many times its distance from a
/// page's centre, those tables are too coarse, so that page computes tables for the query minus the centre.
const SHARED_TABLES_RATIO: f32 = 4.0;

/// A query vector in the coordinates of the codes, with the tables that most pages share.
#[derive(Clone, Debug)]
pub(super) struct RotatedQuery {
    vector: Vec<f32>,
    length: f32,
    tables: Tables,
}

impl RotatedQuery {
    pub(super) fn new(vector: &[f32]) -> Self {
        let vector = rotation::rotated(vector);
        Self { length: dot(&vector, &vector).sqrt(), tables: tables(&vector), vector }
    }
}

/// The codes of one page.
pub(super) struct RotatedCodes {
    bits: usize,
    /// The rotated centre.
    centre: Vec<f32>,
    centre_length: f32,
    /// The largest tangent of the angle between a residual and its code.
    tangent: f32,
    /// For each row, the factor from its code to its residual.
    scales: Vec<f32>,
    /// Each row's code, as `bits` bit planes. A plane has one bit for each dimension, and the first holds the signs.
    planes: Vec<u8>,
    /// A copy of the sign planes, transposed so that the kernel reads a block of rows at once.
    signs: Vec<Column>,
    blocks: Vec<Block>,
}

/// The per-row factors that the first pass uses, for [`BLOCK_ROWS`] rows.
struct Block {
    /// The length of the residual.
    length: [f32; BLOCK_ROWS],
    /// The factor from the signs to the residual.
    scale: [f32; BLOCK_ROWS],
    /// A bound on the signs' error, for a query of length 1.
    error: [f32; BLOCK_ROWS],
    /// The product of the signs with the centre.
    at_centre: [f32; BLOCK_ROWS],
}

/// A query, prepared for one page. The closeness of a residual r is
/// `base + product_weight * (r · vector) - norm_weight * |r|²`.
struct PageQuery<'a> {
    vector: Vec<f32>,
    tables: Cow<'a, Tables>,
    /// 1 if `tables` were computed for `vector` plus the centre, and 0 if for `vector` alone.
    centre_weight: f32,
    base: f32,
    product_weight: f32,
    norm_weight: f32,
    length: f32,
    /// A bound on the rounding error in `vector`.
    query_error: f32,
    /// The rounding error of `base`.
    rounding: f32,
}

impl RotatedCodes {
    pub(super) fn decode(
        bytes: &mut Decoder<'_>,
        dimension: usize,
        rows: usize,
    ) -> Result<Self, FormatError> {
        let dimension = rotation::padded(dimension);
        let bits = bytes.number()? as usize;
        FormatError::ensure((1..=MAX_BITS as usize).contains(&bits), "a code has 1 to 8 bits")?;
        let tangent = f32::from_le_bytes(bytes.array()?);
        let centre = bytes.floats(dimension)?;
        let (lengths, sign_scales, scales) =
            (bytes.floats(rows)?, bytes.floats(rows)?, bytes.floats(rows)?);
        let width = dimension / 8;
        let planes = bytes.bytes(rows.saturating_mul(bits * width))?.to_vec();

        let mut signs = vec![[0; BLOCK_ROWS]; rows.div_ceil(BLOCK_ROWS) * width];
        for (row, code) in planes.chunks_exact(bits * width).enumerate() {
            let columns = &mut signs[row / BLOCK_ROWS * width..][..width];
            columns
                .iter_mut()
                .zip(code)
                .for_each(|(column, byte)| column[row % BLOCK_ROWS] = *byte);
        }
        let at_centre = Vec::from_iter(
            planes.chunks_exact(bits * width).map(|code| product(&centre, &code[..width])),
        );
        let block = |first: usize| {
            let [length, scale, at_centre] =
                [&lengths[first..], &sign_scales[first..], &at_centre[first..]].map(|numbers| {
                    std::array::from_fn(|row| numbers.get(row).copied().unwrap_or(0.0))
                });
            // The scaled signs are the residual, plus an error at right angles to it.
            let error = std::array::from_fn(|row| {
                let squares: f32 =
                    scale[row] * scale[row] - length[row] * length[row] / dimension as f32;
                DEVIATIONS * squares.abs().sqrt()
            });
            Block { length, scale, error, at_centre }
        };
        let blocks = (0..rows).step_by(BLOCK_ROWS).map(block).collect();
        let centre_length = dot(&centre, &centre).sqrt();
        Ok(Self { bits, centre, centre_length, tangent, scales, planes, signs, blocks })
    }

    pub(super) fn weight(&self) -> usize {
        (self.centre.len() + self.scales.len()) * 4
            + self.planes.len()
            + size_of_val(&self.signs[..])
            + size_of_val(&self.blocks[..])
    }

    /// Calls `visit` with the index, the estimated closeness and the margin of each row that `wants` accepts, and that
    /// may be as close as `threshold`. `visit` returns the new threshold.
    pub(super) fn scan(
        &self,
        probe: &Probe,
        mut threshold: f32,
        wants: impl Fn(usize) -> bool,
        mut visit: impl FnMut(usize, f32, Margin) -> f32,
    ) {
        let query = self.query(probe);
        let columns = self.signs.chunks_exact(self.centre.len() / 8);
        for (number, (block, columns)) in self.blocks.iter().zip(columns).enumerate() {
            let mut passing = may_reach(&query, block, columns, threshold);
            while passing != 0 {
                let offset = passing.trailing_zeros() as usize;
                passing &= passing - 1;
                let row = number * BLOCK_ROWS + offset;
                if row < self.scales.len() && wants(row) {
                    let (closeness, margin) = self.estimate(&query, row, block.length[offset]);
                    threshold = visit(row, closeness, margin);
                }
            }
        }
    }

    fn query<'a>(&self, probe: &'a Probe) -> PageQuery<'a> {
        let whole = probe.rotated();
        let rotated = &whole.vector[..];
        let (vector, closest, norm_weight) = match probe.metric {
            Metric::InnerProduct => (rotated.to_vec(), dot(rotated, &self.centre), 0.0),
            Metric::L2 | Metric::Cosine => {
                let vector = rotated.iter().zip(&self.centre).map(|(a, b)| a - b).collect();
                if probe.metric == Metric::L2 { (vector, 0.0, 1.0) } else { (vector, 1.0, 0.5) }
            }
        };
        let squares = dot(&vector, &vector);
        let product_weight = if probe.metric == Metric::L2 { 2.0 } else { 1.0 };
        let query_error = ROUNDING * (self.centre_length + squares.sqrt());
        let (tables, centre_weight) = match probe.metric {
            Metric::InnerProduct => (Cow::Borrowed(&whole.tables), 0.0),
            _ if whole.length < SHARED_TABLES_RATIO * squares.sqrt() => {
                (Cow::Borrowed(&whole.tables), 1.0)
            }
            _ => (Cow::Owned(tables(&vector)), 0.0),
        };
        PageQuery {
            vector,
            tables,
            centre_weight,
            base: closest - norm_weight * squares,
            product_weight,
            norm_weight,
            length: squares.sqrt(),
            query_error,
            rounding: product_weight * query_error * squares.sqrt() + ROUNDING * closest.abs(),
        }
    }

    fn estimate(&self, query: &PageQuery<'_>, row: usize, length: f32) -> (f32, Margin) {
        let dimension = self.centre.len();
        let size = self.bits * dimension / 8;
        let product = self.scales[row] * product(&query.vector, &self.planes[row * size..][..size]);
        let error = DEVIATIONS * self.tangent / (dimension as f32).sqrt() * query.length
            + query.query_error;
        let fixed = query.product_weight * error * length
            + query.rounding
            + ROUNDING * query.norm_weight * length * length;
        (
            query.base + query.product_weight * product - query.norm_weight * length * length,
            Margin { fixed, ..Margin::default() },
        )
    }
}

/// Returns a bit for each row of a block, which is clear if the row's signs show that its closeness is below
/// `threshold`.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512bw+avx512dq", "x86_64+avx2"))]
fn may_reach(query: &PageQuery<'_>, block: &Block, columns: &[Column], threshold: f32) -> u64 {
    let PageQuery {
        tables,
        centre_weight,
        base,
        product_weight,
        norm_weight,
        length,
        query_error,
        rounding,
        ..
    } = query;
    let sums = kernel::sums(columns, &tables.rounded);
    let (step, offset) = (tables.step, tables.offset);
    let mut ruled_out = 0;
    for (row, sum) in sums.iter().enumerate() {
        let product = block.scale[row]
            * (*sum as i32 as f32 * step + offset - centre_weight * block.at_centre[row]);
        let most = product + block.error[row] * length + block.length[row] * query_error;
        let bound = base + rounding + product_weight * most
            - norm_weight * block.length[row] * block.length[row];
        // Very large components overflow. Nothing is then known about the row.
        ruled_out |= u64::from((bound < threshold) & (bound > f32::NEG_INFINITY)) << row;
    }
    !ruled_out
}
