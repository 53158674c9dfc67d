//! The pages of a list, in each of the three forms that they can hold vectors in.

use fragmenta_format::FormatError;

use super::cluster::Point;
use super::distance::Probe;
use super::quantize::{self, ByteCodes};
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

/// How a page holds its vectors. Pages store these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// As 32-bit floats.
    Floats = 0,
    /// As scalar-quantized codes, with a byte for each dimension.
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
    vectors: Stored,
}

enum Stored {
    Floats(Vec<f32>),
    Bytes(ByteCodes),
    Rotated(RotatedCodes),
}

impl Page {
    /// Only the form [`Form::Rotated`] uses `bits`.
    pub(super) fn encode(points: &[Point<'_>], metric: Metric, form: Form, bits: u32) -> Vec<u8> {
        let mut out = Encoder::default();
        let dimension = points[0].1.len();
        out.number(dimension as u32).number(form as u32);
        let rows = Vec::from_iter(points.iter().map(|(row, _)| *row));
        out.list(&Vec::from_iter(gaps(&rows)));
        match form {
            Form::Floats => {
                out.reserve(points.len() * dimension * 4);
                points.iter().for_each(|(_, vector)| _ = out.floats(vector));
            }
            Form::Bytes => quantize::encode(points, metric, &mut out),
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
        match &self.vectors {
            Stored::Rotated(codes) => codes.scan(
                probe,
                threshold,
                |index| allows(mask, self.rows[index]),
                |index, closeness, margin| visit(closeness, Some(margin), self.rows[index]),
            ),
            Stored::Floats(floats) => wanted.for_each(|(index, row)| {
                let vector = &floats[index * self.dimension..][..self.dimension];
                visit(probe.closeness(vector), None, row);
            }),
            Stored::Bytes(codes) => codes.scan(probe, wanted, |closeness, margin, row| {
                visit(closeness, Some(margin), row);
            }),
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
        let vectors = match [Form::Floats, Form::Bytes, Form::Rotated].get(form as usize) {
            None => return Err(FormatError::malformed("a page's vectors have an unknown form")),
            Some(Form::Floats) => {
                Stored::Floats(bytes.floats(rows.len().saturating_mul(dimension))?)
            }
            Some(Form::Rotated) => {
                Stored::Rotated(RotatedCodes::decode(bytes, dimension, rows.len())?)
            }
            Some(Form::Bytes) => Stored::Bytes(ByteCodes::decode(bytes, dimension, rows.len())?),
        };
        Ok(Self { dimension, rows, vectors })
    }

    fn weight(&self) -> usize {
        self.rows.len() * 4
            + match &self.vectors {
                Stored::Floats(floats) => floats.len() * 4,
                Stored::Rotated(codes) => codes.weight(),
                Stored::Bytes(codes) => codes.weight(),
            }
    }
}
