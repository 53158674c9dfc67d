//! Decodes the pages of a column of integers, floats, times or short decimals.

use arrow::array::{ArrayData, ArrayRef, make_array};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};

use super::bits::deltas;
use super::page::{DELTA_BINARY_PACKED, PLAIN, Page, RLE_DICTIONARY, spread};
use super::{Dictionary, Part, Values};

/// Replaces `numbers` with the bits of the first `count` plain values of `width` bytes each.
pub(super) fn plain(
    bytes: &[u8],
    width: usize,
    count: usize,
    numbers: &mut Vec<i64>,
) -> Option<()> {
    let bytes = bytes.get(..count.checked_mul(width)?)?;
    numbers.clear();
    match width {
        4 => numbers.extend(bytes.as_chunks().0.iter().map(|b| i64::from(i32::from_le_bytes(*b)))),
        _ => numbers.extend(bytes.as_chunks().0.iter().map(|b| i64::from_le_bytes(*b))),
    }
    Some(())
}

/// Collects values of the native type `N`. `convert` makes one from the stored bits.
pub(super) struct Numbers<N, F> {
    /// The bytes of a stored value.
    width: usize,
    convert: F,
    values: Vec<N>,
    page: Vec<i64>,
    codes: Vec<u32>,
}

impl<N, F: Fn(i64) -> N> Numbers<N, F> {
    pub(super) fn new(width: usize, rows: usize, convert: F) -> Self {
        Self {
            width,
            convert,
            values: Vec::with_capacity(rows),
            page: Vec::new(),
            codes: Vec::new(),
        }
    }
}

impl<N: ArrowNativeType, F: Fn(i64) -> N> Values for Numbers<N, F> {
    fn append(&mut self, page: &Page<'_>, part: &Part<'_>) -> Option<()> {
        match (page.encoding, part.dictionary) {
            _ if part.count == 0 => self.page.clear(),
            (DELTA_BINARY_PACKED, _) => deltas(&mut { page.values }, part.count, &mut self.page)?,
            (PLAIN, _) => plain(page.values, self.width, part.count, &mut self.page)?,
            (RLE_DICTIONARY, Some(Dictionary::Numbers(entries))) => {
                page.codes(part.count, entries.len(), &mut self.codes)?;
                self.page.clear();
                self.page.extend(self.codes.iter().map(|code| entries[*code as usize]));
            }
            _ => return None,
        }
        spread(&mut self.page, part.is_valid, 0);
        part.rows.pick(part.first, &self.page, &mut self.values, &self.convert);
        Some(())
    }

    fn finish(
        self: Box<Self>,
        data_type: &DataType,
        nulls: Option<NullBuffer>,
    ) -> Option<ArrayRef> {
        let data = ArrayData::builder(data_type.clone()).len(self.values.len()).nulls(nulls);
        data.add_buffer(Buffer::from_vec(self.values)).build().ok().map(make_array)
    }
}
