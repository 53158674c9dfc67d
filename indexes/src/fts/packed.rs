//! Reads a few numbers out of a long list, without unpacking the rest.

use std::ops::Range;
use std::sync::Arc;

use bitpacking::{BitPacker, BitPacker4x};
use fragmenta_format::FormatError;

use crate::Decode;
use crate::codec::{BLOCK, Decoder};

/// A page of one list that stays packed in memory.
pub(super) struct PackedList {
    count: usize,
    /// Each block's width, and where it starts in `bytes`.
    blocks: Vec<(u8, u32)>,
    bytes: Vec<u8>,
}

impl Decode for PackedList {
    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, FormatError> {
        let count = bytes.list_length()?;
        let all = bytes.clone().rest();
        let block = |_| {
            let start = all.len() - bytes.remaining() + 1;
            bytes.packed_block().map(|(width, _)| (width, start as u32))
        };
        let blocks = (0..count.div_ceil(BLOCK)).map(block).collect::<Result<_, _>>()?;
        Ok(Self { count, blocks, bytes: all.to_vec() })
    }

    fn weight(&self) -> usize {
        size_of_val(&self.blocks[..]) + self.bytes.len()
    }
}

/// Reads spans of a [`PackedList`]. It keeps the last block that it unpacked.
#[derive(Clone)]
pub(super) struct PackedReader {
    list: Arc<PackedList>,
    block: Option<usize>,
    numbers: [u32; BLOCK],
}

impl PackedReader {
    pub(super) fn new(list: Arc<PackedList>) -> Self {
        Self { list, block: None, numbers: [0; BLOCK] }
    }

    /// Replaces the contents of `out` with the numbers in `span`. Returns `None` if the list is too short.
    pub(super) fn read(&mut self, mut span: Range<usize>, out: &mut Vec<u32>) -> Option<()> {
        out.clear();
        while !span.is_empty() && span.end <= self.list.count {
            let (block, offset) = (span.start / BLOCK, span.start % BLOCK);
            if self.block.replace(block) != Some(block) {
                let (width, start) = self.list.blocks[block];
                let packed = &self.list.bytes[start as usize..];
                BitPacker4x::new().decompress(packed, &mut self.numbers, width);
            }
            let count = span.len().min(BLOCK - offset);
            out.extend_from_slice(&self.numbers[offset..offset + count]);
            span.start += count;
        }
        span.is_empty().then_some(())
    }
}
