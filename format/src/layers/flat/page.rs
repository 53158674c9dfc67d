//! Parses a page's header, and decompresses the page.

use super::bits::{hybrid, zigzag};

/// Parquet's numbers for the encodings.
pub(super) const PLAIN: usize = 0;
pub(super) const DELTA_BINARY_PACKED: usize = 5;
pub(super) const DELTA_LENGTH_BYTE_ARRAY: usize = 6;
pub(super) const RLE_DICTIONARY: usize = 8;

/// Parquet's numbers for the kinds of page.
const DICTIONARY_PAGE: usize = 2;
const DATA_PAGE_V2: usize = 3;

/// LZ4 never shrinks data by more than this factor.
const MAX_COMPRESSION: usize = 256;

/// The numbers and booleans of a Thrift struct, by field id.
type Fields = [Option<usize>; 9];

/// Reads a struct in Thrift's compact protocol. The fields of a struct within it go to `nested`.
fn fields(input: &mut &[u8], mut nested: Option<&mut Fields>) -> Option<Fields> {
    const TRUE: u8 = 1;
    const FALSE: u8 = 2;
    const I32: u8 = 5;
    const STRUCT: u8 = 12;
    let (mut found, mut id) = (Fields::default(), 0);
    loop {
        let tag = *input.split_off_first()?;
        id += usize::from(tag >> 4);
        *found.get_mut(id)? = match tag & 15 {
            _ if tag == 0 => return Some(found),
            _ if tag < 16 => return None,
            TRUE => Some(1),
            FALSE => Some(0),
            I32 => usize::try_from(zigzag(input)?).ok(),
            STRUCT => {
                *nested.take()? = fields(input, None)?;
                None
            }
            _ => return None,
        };
    }
}

fn decompress<'a>(stored: &[u8], size: usize, buffer: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    (size / MAX_COMPRESSION <= stored.len()).then_some(())?;
    buffer.resize(size.max(buffer.len()), 0);
    let plain = &mut buffer[..size];
    (size == 0 || lz4_flex::block::decompress_into(stored, plain).ok()? == size).then_some(plain)
}

/// A dictionary page, or a data page of version 2.
pub(super) struct Page<'a> {
    pub(super) rows: usize,
    pub(super) encoding: usize,
    /// The encoded values of the rows that are not NULL.
    pub(super) values: &'a [u8],
    /// The definition levels, if any row is NULL.
    levels: Option<&'a [u8]>,
}

impl<'a> Page<'a> {
    /// Returns `None` for any other kind of page. `buffer` receives the values if they are compressed.
    pub(super) fn parse(mut stored: &'a [u8], buffer: &'a mut Vec<u8>) -> Option<Self> {
        let mut details = Fields::default();
        let [_, kind, size, ..] = fields(&mut stored, Some(&mut details))?;
        match kind? {
            DICTIONARY_PAGE => {
                let [_, rows, encoding, ..] = details;
                let values = decompress(stored, size?, buffer)?;
                Some(Self { rows: rows?, encoding: encoding?, values, levels: None })
            }
            DATA_PAGE_V2 => {
                let [_, _, nulls, rows, encoding, level_bytes, Some(0), is_compressed, _] = details
                else {
                    return None;
                };
                let levels = stored.split_off(..level_bytes?)?;
                let values = match is_compressed {
                    Some(0) => stored,
                    _ => decompress(stored, size?.checked_sub(levels.len())?, buffer)?,
                };
                let levels = (nulls? > 0).then_some(levels);
                Some(Self { rows: rows?, encoding: encoding?, values, levels })
            }
            _ => None,
        }
    }

    /// Returns how many of the first `rows` rows are not NULL. `is_valid` gets 1 or 0 for each of those rows, or
    /// becomes empty if the page has no NULL.
    pub(super) fn validity(&self, rows: usize, is_valid: &mut Vec<u32>) -> Option<usize> {
        is_valid.clear();
        let Some(levels) = self.levels else { return Some(rows) };
        hybrid(levels, 1, rows, is_valid)?;
        Some(is_valid.iter().filter(|level| **level != 0).count())
    }

    /// Replaces `codes` with the first `count` dictionary indices. Fails unless they are below `entries`.
    pub(super) fn codes(&self, count: usize, entries: usize, codes: &mut Vec<u32>) -> Option<()> {
        codes.clear();
        if count == 0 {
            return Some(());
        }
        let (width, packed) = self.values.split_first()?;
        hybrid(packed, usize::from(*width), count, codes)?;
        let last = u32::try_from(entries.checked_sub(1)?).ok()?;
        (!codes.iter().fold(false, |is_past, code| is_past | (*code > last))).then_some(())
    }
}

/// Spreads `values` over the rows that are valid, and gives the other rows `filler`.
pub(super) fn spread<T: Copy>(values: &mut Vec<T>, is_valid: &[u32], filler: T) {
    if is_valid.is_empty() {
        return;
    }
    let mut left = values.len();
    values.resize(is_valid.len(), filler);
    for (row, level) in is_valid.iter().enumerate().rev() {
        left -= usize::from(*level != 0);
        values[row] = if *level != 0 { values[left] } else { filler };
    }
}
