//! Encodes and decodes the contents of pages: numbers, bytes, and bit-packed lists of numbers.

use bitpacking::{BitPacker, BitPacker4x};
use fragmenta_format::FormatError;

/// The number of numbers that are packed together.
pub(crate) const BLOCK: usize = BitPacker4x::BLOCK_LEN;

/// Builds the bytes of a page.
#[derive(Default)]
pub struct Encoder(Vec<u8>);

impl Encoder {
    /// Appends a number as 4 little-endian bytes.
    pub fn number(&mut self, number: u32) -> &mut Self {
        self.bytes(&number.to_le_bytes())
    }

    /// Appends bytes, without their length.
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    pub(crate) fn floats(&mut self, floats: &[f32]) -> &mut Self {
        self.0.extend(floats.iter().flat_map(|float| float.to_le_bytes()));
        self
    }

    pub(crate) fn reserve(&mut self, bytes: usize) {
        self.0.reserve_exact(bytes);
    }

    /// Appends a list: its length, and then blocks of 128 numbers, each bit-packed to the width of its largest
    /// number.
    pub fn list(&mut self, numbers: &[u32]) -> &mut Self {
        self.number(numbers.len() as u32);
        let (blocks, rest) = numbers.as_chunks::<BLOCK>();
        let mut last = [0; BLOCK];
        last[..rest.len()].copy_from_slice(rest);

        let packer = BitPacker4x::new();
        let mut packed = [0; BLOCK * 4];
        for block in blocks.iter().chain((!rest.is_empty()).then_some(&last)) {
            let width = packer.num_bits(block);
            let size = packer.compress(block, &mut packed, width);
            self.bytes(&[width]).bytes(&packed[..size]);
        }
        self
    }

    /// Returns the page, and leaves the encoder empty.
    pub fn finish(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.0)
    }
}

/// Reads what an [`Encoder`] wrote. Every read is checked, so malformed bytes cause an error.
#[derive(Clone)]
pub struct Decoder<'a>(&'a [u8]);

impl<'a> Decoder<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// Reads a number that [`Encoder::number`] wrote.
    pub fn number(&mut self) -> Result<u32, FormatError> {
        self.array().map(u32::from_le_bytes)
    }

    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N], FormatError> {
        self.bytes(N)?.try_into().map_err(FormatError::malformed)
    }

    /// Reads the next `count` bytes.
    pub fn bytes(&mut self, count: usize) -> Result<&'a [u8], FormatError> {
        self.0.split_off(..count).ok_or_else(|| FormatError::malformed("a page ends too soon"))
    }

    pub(crate) fn floats(&mut self, count: usize) -> Result<Vec<f32>, FormatError> {
        let bytes = self.bytes(count.saturating_mul(4))?;
        Ok(bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
    }

    pub(crate) fn remaining(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn rest(&mut self) -> &'a [u8] {
        std::mem::take(&mut self.0)
    }

    /// Reads a list that [`Encoder::list`] wrote.
    pub fn list(&mut self) -> Result<Vec<u32>, FormatError> {
        let count = self.list_length()?;
        let packer = BitPacker4x::new();
        let mut numbers = vec![0; count.next_multiple_of(BLOCK)];
        for block in numbers.chunks_exact_mut(BLOCK) {
            let (width, packed) = self.packed_block()?;
            packer.decompress(packed, block, width);
        }
        numbers.truncate(count);
        Ok(numbers)
    }

    pub(crate) fn list_length(&mut self) -> Result<usize, FormatError> {
        let count = self.number()? as usize;
        let fits = count.div_ceil(BLOCK) <= self.0.len();
        FormatError::ensure(fits, "a list is longer than its page").map(|()| count)
    }

    /// Reads one block of a list: the width of its numbers, and their bits.
    pub(crate) fn packed_block(&mut self) -> Result<(u8, &'a [u8]), FormatError> {
        let [width] = self.array()?;
        FormatError::ensure(width <= 32, "a list has numbers of more than 32 bits")?;
        Ok((width, self.bytes(BitPacker4x::compressed_block_size(width))?))
    }
}

/// Delta-encodes ascending numbers: the first number, and then each difference minus one. Gaps pack into fewer bits.
pub(crate) fn gaps(ascending: &[u32]) -> impl Iterator<Item = u32> + '_ {
    ascending
        .first()
        .copied()
        .into_iter()
        .chain(ascending.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]).wrapping_sub(1)))
}

/// Undoes [`gaps`], in place.
pub(crate) fn close_gaps(numbers: &mut [u32]) -> Result<(), FormatError> {
    let mut next = 0u64;
    for number in numbers {
        next += u64::from(*number);
        *number = next as u32;
        next += 1;
    }
    FormatError::ensure(next <= u32::MAX.into(), "a list passes 2^32")
}
