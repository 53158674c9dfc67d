//! Decodes the pages of a column of text or bytes.

use std::sync::Arc;

use arrow::array::{ArrayRef, DictionaryArray, GenericByteArray, Int32Array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    BinaryType, ByteArrayType, DataType, LargeBinaryType, LargeUtf8Type, Utf8Type,
};

use super::bits::deltas;
use super::page::{DELTA_LENGTH_BYTE_ARRAY, Page, RLE_DICTIONARY, spread};
use super::rows::Rows;
use super::{Dictionary, Part, Values};

/// A string of up to this length is copied with one move of a fixed size, which needs no call of `memcpy`.
const SHORT: usize = 32;

/// The strings of a dictionary page.
#[derive(Debug)]
pub(super) struct Entries {
    /// The start and the length of each string in `bytes`, followed by an empty string for NULL rows.
    places: Vec<(u32, u32)>,
    bytes: Vec<u8>,
    pub(super) array: ArrayRef,
}

impl Entries {
    pub(super) fn parse(page: &Page<'_>, data_type: &DataType) -> Option<Self> {
        let (mut places, mut rest) = (Vec::new(), page.values);
        for _ in 0..page.rows {
            let length = u32::from_le_bytes(*rest.split_off(..4)?.first_chunk()?);
            places.push((u32::try_from(page.values.len() - rest.len()).ok()?, length));
            rest.split_off(..length as usize)?;
        }
        let bytes = [page.values, &[0; SHORT]].concat();
        let mut strings = Strings::new(places.len());
        strings.copy(&bytes, places.iter().copied())?;
        places.push((0, 0));
        Some(Self { places, bytes, array: Box::new(strings).finish(data_type, None)? })
    }
}

/// Collects strings.
pub(super) struct Strings {
    offsets: Vec<i32>,
    bytes: Vec<u8>,
    lengths: Vec<i64>,
    places: Vec<(u32, u32)>,
    picked: Vec<(u32, u32)>,
    codes: Vec<u32>,
}

impl Strings {
    pub(super) fn new(rows: usize) -> Self {
        let mut offsets = Vec::with_capacity(rows + 1);
        offsets.push(0);
        let (places, picked) = Default::default();
        Self { offsets, bytes: Vec::new(), lengths: Vec::new(), places, picked, codes: Vec::new() }
    }

    /// Appends the strings that have these starts and lengths in `source`.
    fn copy(
        &mut self,
        source: &[u8],
        places: impl Iterator<Item = (u32, u32)> + Clone,
    ) -> Option<()> {
        let mut end = self.bytes.len();
        let total = self.reserve(places.clone().map(|(_, length)| length as usize).sum())?;
        self.bytes.resize(total + SHORT, 0);
        let target = &mut self.bytes[..];
        self.offsets.extend(places.map(|(start, length)| {
            let (source, length) = (&source[start as usize..], length as usize);
            match source.first_chunk::<SHORT>() {
                Some(short) if length <= SHORT => target[end..end + SHORT].copy_from_slice(short),
                _ => target[end..end + length].copy_from_slice(&source[..length]),
            }
            end += length;
            end as i32
        }));
        self.bytes.truncate(total);
        Some(())
    }

    /// Reserves `more` bytes, and returns the total size with them. Returns `None` if 32-bit offsets cannot hold
    /// that size.
    fn reserve(&mut self, more: usize) -> Option<usize> {
        let total = self.bytes.len() + more;
        i32::try_from(total).ok()?;
        self.bytes.reserve(more + SHORT);
        Some(total)
    }

    fn append_with_lengths(&mut self, mut input: &[u8], part: &Part<'_>) -> Option<()> {
        self.lengths.clear();
        if part.count > 0 {
            deltas(&mut input, part.count, &mut self.lengths)?;
        }
        spread(&mut self.lengths, part.is_valid, 0);
        let mut end = 0;
        self.places.clear();
        self.places.extend(self.lengths.iter().map(|length| {
            let start = end;
            end += u64::from(*length as u32);
            (start as u32, *length as u32)
        }));
        let bytes = input.get(..usize::try_from(end).ok()?)?;
        if let Rows::Span(span) = &part.rows {
            let skipped = self.places[(span.start - part.first) as usize].0;
            let shift = (self.bytes.len() as u32).wrapping_sub(skipped);
            self.reserve(bytes.len() - skipped as usize)?;
            self.bytes.extend_from_slice(&bytes[skipped as usize..]);
            let end = |(start, length): (u32, u32)| (start + length).wrapping_add(shift) as i32;
            part.rows.pick(part.first, &self.places, &mut self.offsets, end);
            return Some(());
        }
        let mut picked = std::mem::take(&mut self.picked);
        picked.clear();
        part.rows.pick(part.first, &self.places, &mut picked, |place| place);
        self.copy(input, picked.iter().copied())?;
        self.picked = picked;
        Some(())
    }

    fn array<T: ByteArrayType>(
        offsets: Vec<T::Offset>,
        mut bytes: Vec<u8>,
        nulls: Option<NullBuffer>,
    ) -> Option<ArrayRef> {
        bytes.shrink_to_fit();
        let offsets = OffsetBuffer::new(offsets.into());
        Some(Arc::new(GenericByteArray::<T>::try_new(offsets, bytes.into(), nulls).ok()?))
    }
}

impl Values for Strings {
    fn append(&mut self, page: &Page<'_>, part: &Part<'_>) -> Option<()> {
        match (page.encoding, part.dictionary) {
            (RLE_DICTIONARY, Some(Dictionary::Strings(Entries { places, bytes, array }))) => {
                page.codes(part.count, array.len(), &mut self.codes)?;
                spread(&mut self.codes, part.is_valid, array.len() as u32);
                let mut picked = std::mem::take(&mut self.picked);
                picked.clear();
                part.rows.pick(part.first, &self.codes, &mut picked, |code| places[code as usize]);
                self.copy(bytes, picked.iter().copied())?;
                self.picked = picked;
                Some(())
            }
            (DELTA_LENGTH_BYTE_ARRAY, _) => self.append_with_lengths(page.values, part),
            _ => None,
        }
    }

    fn finish(
        self: Box<Self>,
        data_type: &DataType,
        nulls: Option<NullBuffer>,
    ) -> Option<ArrayRef> {
        let Self { offsets, bytes, .. } = *self;
        let long = || offsets.iter().copied().map(i64::from).collect();
        match data_type {
            DataType::Utf8 => Self::array::<Utf8Type>(offsets, bytes, nulls),
            DataType::Binary => Self::array::<BinaryType>(offsets, bytes, nulls),
            DataType::LargeUtf8 => Self::array::<LargeUtf8Type>(long(), bytes, nulls),
            DataType::LargeBinary => Self::array::<LargeBinaryType>(long(), bytes, nulls),
            DataType::Utf8View => {
                arrow::compute::cast(&Self::array::<Utf8Type>(offsets, bytes, nulls)?, data_type)
                    .ok()
            }
            _ => None,
        }
    }
}

/// Collects the dictionary indices of pages that all use the dictionary `entries`.
pub(super) struct Codes {
    entries: ArrayRef,
    keys: Vec<i32>,
    page: Vec<u32>,
}

impl Codes {
    pub(super) fn new(entries: &Entries, rows: usize) -> Self {
        Self { entries: entries.array.clone(), keys: Vec::with_capacity(rows), page: Vec::new() }
    }
}

impl Values for Codes {
    fn append(&mut self, page: &Page<'_>, part: &Part<'_>) -> Option<()> {
        (page.encoding == RLE_DICTIONARY).then_some(())?;
        page.codes(part.count, self.entries.len(), &mut self.page)?;
        spread(&mut self.page, part.is_valid, 0);
        part.rows.pick(part.first, &self.page, &mut self.keys, |code| code as i32);
        Some(())
    }

    fn finish(self: Box<Self>, _: &DataType, nulls: Option<NullBuffer>) -> Option<ArrayRef> {
        let keys = Int32Array::new(self.keys.into(), nulls);
        Some(Arc::new(DictionaryArray::try_new(keys, self.entries).ok()?))
    }
}
