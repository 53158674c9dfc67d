//! The pages of an ivf segment. A shard consists of the pages of its lists, followed by one page that describes the
//! lists.

use fragmenta_format::FormatError;

use super::cluster::Point;
use super::distance::{Probe, ROUNDING, Weights, dot, squared_distance};
use super::quantize::Codes;
use super::shortlist::Margin;
use crate::Metric;
use crate::codec::{Decoder, Encoder, close_gaps, gaps};
use crate::segment_file::Decode;

/// The number of vector components in a page of floats, and in a page of codes. A page of codes has more, so that its
/// lows and steps are a small share of its size.
const PAGE_FLOATS: usize = 64 << 10;
const PAGE_CODES: usize = 1 << 20;

/// A bound on a code's error along any one direction, in quantization steps. It is 2.5 standard deviations, so it is
/// seldom exceeded.
const STEP_ERROR: f32 = 0.72;

pub(super) fn page_rows(dimension: usize, is_quantized: bool) -> usize {
    (if is_quantized { PAGE_CODES } else { PAGE_FLOATS } / dimension).max(1)
}

pub(super) struct Root {
    /// The dimension of the vectors, or 0 if the segment has none.
    pub(super) dimension: u32,
    /// The block that describes each shard.
    pub(super) shards: Vec<u32>,
}

impl Decode for Root {
    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, FormatError> {
        Ok(Self { dimension: bytes.number()?, shards: bytes.list()? })
    }

    fn weight(&self) -> usize {
        self.shards.len() * 4
    }
}

pub(super) struct Shard {
    /// How far a search goes beyond the nearest list. `calibrate.rs` defines and measures it.
    pub(super) reach: f32,
    /// The number of rows in each list.
    pub(super) sizes: Vec<u32>,
    /// Each list's first block, and then the block after the last list.
    pub(super) blocks: Vec<u32>,
    pub(super) centres: Vec<f32>,
}

/// A list and its distance from a query.
pub(super) struct Near {
    pub(super) list: usize,
    /// The distance from the query to the plane halfway between this list's centre and the nearest centre. No vector
    /// in the list is closer than this. It has no meaning for the inner product.
    pub(super) border: f32,
}

impl Shard {
    /// Returns the lists in order of their centres' distance from `probe`.
    pub(super) fn lists_by_closeness(&self, probe: &Probe) -> Vec<Near> {
        let centre = |list: usize| {
            self.centres.chunks_exact(probe.dimension()).nth(list).unwrap_or_default()
        };
        let distance = |list: usize| match probe.metric {
            Metric::InnerProduct => -dot(&probe.vector, centre(list)),
            Metric::L2 | Metric::Cosine => squared_distance(&probe.vector, centre(list)),
        };
        let mut lists: Vec<(f32, usize)> =
            (0..self.sizes.len()).map(|list| (distance(list), list)).collect();
        lists.sort_by(|a, b| a.0.total_cmp(&b.0));
        let near = |(distance, list): &(f32, usize)| {
            let apart = squared_distance(centre(*list), centre(lists[0].1)).sqrt();
            Near { list: *list, border: ((distance - lists[0].0) / (2.0 * apart)).max(0.0) }
        };
        lists.iter().map(near).collect()
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        Encoder::default()
            .floats(&[self.reach])
            .list(&self.sizes)
            .list(&self.blocks)
            .floats(&self.centres)
            .finish()
    }
}

impl Decode for Shard {
    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, FormatError> {
        let reach = f32::from_le_bytes(bytes.array()?);
        let sizes = bytes.list()?;
        let blocks = bytes.list()?;
        FormatError::ensure(
            blocks.len() == sizes.len() + 1 && blocks.is_sorted(),
            "a shard's lists and blocks do not match",
        )?;
        Ok(Self { reach, sizes, blocks, centres: floats(bytes.rest()) })
    }

    fn weight(&self) -> usize {
        (self.centres.len() + self.sizes.len() * 2) * 4
    }
}

/// Some rows of one list.
pub(super) struct Page {
    pub(super) dimension: usize,
    rows: Vec<u32>,
    numbers: Numbers,
}

enum Numbers {
    Whole(Vec<f32>),
    /// Quantized vectors, with their [`lengths`](Codes::lengths).
    Codes(Codes, Vec<f32>),
}

impl Page {
    pub(super) fn encode(points: &[Point<'_>], metric: Metric, is_quantized: bool) -> Vec<u8> {
        let mut out = Encoder::default();
        let dimension = points[0].1.len();
        out.number(dimension as u32).number(is_quantized.into());
        out.list(
            &gaps(&points.iter().map(|(row, _)| *row).collect::<Vec<u32>>()).collect::<Vec<u32>>(),
        );
        if !is_quantized {
            out.reserve(points.len() * dimension * 4);
            points.iter().for_each(|(_, vector)| _ = out.floats(vector));
            return out.finish();
        }
        let Codes { lows, steps, codes } = Codes::of(points, metric);
        out.floats(&lows).floats(&steps).bytes(&codes).finish()
    }

    /// Calls `visit` with the closeness of each row that `wants` accepts. For codes, the closeness is approximate and
    /// comes with a margin of error.
    #[inline]
    pub(super) fn scan(
        &self,
        probe: &Probe,
        wants: impl Fn(u32) -> bool,
        mut visit: impl FnMut(f32, Option<Margin>, u32),
    ) {
        let wanted = self.rows.iter().copied().enumerate().filter(|(_, row)| wants(*row));
        let span = |index: usize| index * self.dimension..(index + 1) * self.dimension;
        match &self.numbers {
            Numbers::Whole(numbers) => wanted
                .for_each(|(index, row)| visit(probe.closeness(&numbers[span(index)]), None, row)),
            Numbers::Codes(Codes { lows, steps, codes }, lengths)
                if probe.metric != Metric::InnerProduct =>
            {
                let from_lows: Vec<f32> =
                    probe.vector.iter().zip(lows).map(|(value, low)| value - low).collect();
                let weights: Vec<f32> =
                    from_lows.iter().zip(steps).map(|(value, step)| 2.0 * value * step).collect();
                let weights = Weights::new(&weights);
                let base = dot(&from_lows, &from_lows);
                let distance =
                    |index: usize| base + lengths[index] - weights.dot(&codes[span(index)]);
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
                wanted.for_each(|(index, row)| {
                    visit(closest - scale * distance(index), Some(margin), row)
                });
            }
            Numbers::Codes(Codes { lows, steps, codes }, _) => {
                let weights: Vec<f32> =
                    probe.vector.iter().zip(steps).map(|(value, step)| value * step).collect();
                let error = STEP_ERROR * dot(&weights, &weights).sqrt();
                let weights = Weights::new(&weights);
                let base = dot(&probe.vector, lows);
                let fixed = error + weights.error() + ROUNDING * base.abs();
                let margin = Some(Margin { fixed, ..Margin::default() });
                wanted.for_each(|(index, row)| {
                    visit(weights.dot(&codes[span(index)]) + base, margin, row)
                });
            }
        }
    }
}

impl Decode for Page {
    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, FormatError> {
        let dimension = bytes.number()? as usize;
        let is_quantized = bytes.number()? != 0;
        let mut rows = bytes.list()?;
        close_gaps(&mut rows)?;
        FormatError::ensure(dimension > 0, "a page's vectors have no dimension")?;
        let (count, mut take) = (rows.len().saturating_mul(dimension), |count: usize| {
            bytes.bytes(count.saturating_mul(4)).map(floats)
        });
        let numbers = match is_quantized {
            false => Numbers::Whole(take(count)?),
            true => {
                let lows = take(dimension)?;
                let steps = take(dimension)?;
                let codes = Codes { lows, steps, codes: bytes.bytes(count)?.to_vec() };
                let lengths = codes.lengths();
                Numbers::Codes(codes, lengths)
            }
        };
        Ok(Self { dimension, rows, numbers })
    }

    fn weight(&self) -> usize {
        self.rows.len() * 4
            + match &self.numbers {
                Numbers::Whole(numbers) => numbers.len() * 4,
                Numbers::Codes(Codes { codes, .. }, _) => {
                    codes.len() + self.dimension * 8 + self.rows.len() * 4
                }
            }
    }
}

fn floats(bytes: &[u8]) -> Vec<f32> {
    bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect()
}
