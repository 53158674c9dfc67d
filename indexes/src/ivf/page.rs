//! The pages of a list, in each of the three forms that they can hold vectors in.

use fragmenta_format::FormatError;

use super::cluster::Point;
use super::distance::{Probe, ROUNDING, Weights, dot};
use super::quantize::Codes;
use super::rabitq::{self, RotatedCodes};
use super::shortlist::Margin;
use crate::codec::{Decoder, Encoder, close_gaps, gaps};
use crate::segment_file::Decode;
use crate::top::allows;
use crate::{Mask, Metric};

/// The number of vector components in a page of floats, and in a page of codes. A page of codes has more, so that its
/// lows and steps are a small share of its size.
const PAGE_FLOATS: usize = 64 << 10;
const PAGE_CODES: usize = 1 << 20;

/// A bound on a code's error along any one direction, in quantization steps. It is 2.5 standard deviations, so it is
/// seldom exceeded.
const STEP_ERROR: f32 = 0.72;

/// How a page holds its vectors. Pages store these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// As they are.
    Floats = 0,
    /// As a byte for each dimension.
    Bytes = 1,
    /// As RaBitQ codes.
    Rotated = 2,
}

impl Form {
    pub(super) fn page_rows(self, dimension: usize) -> usize {
        (if self == Self::Floats { PAGE_FLOATS } else { PAGE_CODES } / dimension).max(1)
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
    Rotated(RotatedCodes),
}

impl Page {
    /// Only the form [`Form::Rotated`] uses `bits`.
    pub(super) fn encode(points: &[Point<'_>], metric: Metric, form: Form, bits: u32) -> Vec<u8> {
        let mut out = Encoder::default();
        let dimension = points[0].1.len();
        out.number(dimension as u32).number(form as u32);
        out.list(
            &gaps(&points.iter().map(|(row, _)| *row).collect::<Vec<u32>>()).collect::<Vec<u32>>(),
        );
        match form {
            Form::Floats => {
                out.reserve(points.len() * dimension * 4);
                points.iter().for_each(|(_, vector)| _ = out.floats(vector));
            }
            Form::Bytes => {
                let Codes { lows, steps, codes } = Codes::of(points, metric);
                out.floats(&lows).floats(&steps).bytes(&codes);
            }
            Form::Rotated => rabitq::encode(points, metric, bits, &mut out),
        }
        out.finish()
    }

    /// The number of the page's rows that are in `mask`.
    pub(super) fn count(&self, mask: Mask<'_>) -> usize {
        match mask {
            None => self.rows.len(),
            Some(_) => self.rows.iter().filter(|row| allows(mask, **row)).count(),
        }
    }

    /// Calls `visit` with the closeness of the rows in `mask`. For codes, the closeness is approximate and comes with
    /// a margin of error. Rows that are not as close as `threshold` may be skipped, and `visit` returns its new value.
    #[inline]
    pub(super) fn scan(
        &self,
        probe: &Probe,
        mask: Mask<'_>,
        threshold: f32,
        mut visit: impl FnMut(f32, Option<Margin>, u32) -> f32,
    ) {
        let wanted = self.rows.iter().copied().enumerate().filter(|(_, row)| allows(mask, *row));
        let span = |index: usize| index * self.dimension..(index + 1) * self.dimension;
        match &self.numbers {
            Numbers::Rotated(codes) => codes.scan(
                probe,
                threshold,
                |index| allows(mask, self.rows[index]),
                |index, closeness, margin| visit(closeness, Some(margin), self.rows[index]),
            ),
            Numbers::Whole(numbers) => wanted.for_each(|(index, row)| {
                _ = visit(probe.closeness(&numbers[span(index)]), None, row)
            }),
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
                    visit(closest - scale * distance(index), Some(margin), row);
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
                    visit(weights.dot(&codes[span(index)]) + base, margin, row);
                });
            }
        }
    }
}

impl Decode for Page {
    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, FormatError> {
        let dimension = bytes.number()? as usize;
        let form = bytes.number()?;
        let mut rows = bytes.list()?;
        close_gaps(&mut rows)?;
        FormatError::ensure(dimension > 0, "a page's vectors have no dimension")?;
        let count = rows.len().saturating_mul(dimension);
        let numbers = match [Form::Floats, Form::Bytes, Form::Rotated].get(form as usize) {
            None => return Err(FormatError::malformed("a page's vectors have an unknown form")),
            Some(Form::Floats) => Numbers::Whole(bytes.floats(count)?),
            Some(Form::Rotated) => {
                Numbers::Rotated(RotatedCodes::decode(bytes, dimension, rows.len())?)
            }
            Some(Form::Bytes) => {
                let lows = bytes.floats(dimension)?;
                let steps = bytes.floats(dimension)?;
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
                Numbers::Rotated(codes) => codes.weight(),
                Numbers::Codes(Codes { codes, .. }, _) => {
                    codes.len() + self.dimension * 8 + self.rows.len() * 4
                }
            }
    }
}
