//! Decodes Parquet's two packed encodings of integers: the hybrid of runs and packed groups, and packed deltas.
//!
//! Each function returns `None` if its input is malformed.

use bitpacking::{BitPacker, BitPacker1x};

/// Values are unpacked this many at a time.
const GROUP: usize = BitPacker1x::BLOCK_LEN;

/// Reads an unsigned LEB128 number.
pub(super) fn varint(input: &mut &[u8]) -> Option<u64> {
    prost::encoding::decode_varint(input).ok()
}

/// Reads a signed number in zigzag form.
pub(super) fn zigzag(input: &mut &[u8]) -> Option<i64> {
    varint(input).map(|number| (number >> 1) as i64 ^ -((number & 1) as i64))
}

/// Unpacks one group of values of at most 32 bits. Missing bytes count as zeros.
fn unpack(bytes: &[u8], width: usize, group: &mut [u32]) {
    if bytes.len() >= GROUP * width / 8 {
        BitPacker1x::new().decompress(bytes, group, width as u8);
    } else {
        let mut padded = [0; 4 * GROUP];
        padded[..bytes.len()].copy_from_slice(bytes);
        BitPacker1x::new().decompress(&padded, group, width as u8);
    }
}

/// Replaces `values` with the first `count` values of a hybrid encoding in which each has `width` bits.
pub(super) fn hybrid(
    mut input: &[u8],
    width: usize,
    count: usize,
    values: &mut Vec<u32>,
) -> Option<()> {
    (width <= 32).then_some(())?;
    values.resize(count + GROUP, 0);
    let mut filled = 0;
    while filled < count {
        let header = usize::try_from(varint(&mut input)?).ok()?;
        let is_packed = header & 1 == 1;
        let length = (header >> 1).checked_mul(if is_packed { 8 } else { 1 })?;
        let end = filled + length.min(count - filled);
        if is_packed {
            let bytes = input.split_off(..(header >> 1).checked_mul(width)?)?;
            for start in (filled..end).step_by(GROUP) {
                let group = &mut values[start..start + GROUP];
                unpack(&bytes[(start - filled) / 8 * width..], width, group);
            }
        } else {
            let bytes = input.split_off(..width.div_ceil(8))?;
            let value = bytes.iter().rfold(0, |value, byte| value << 8 | u32::from(*byte));
            values[filled..end].fill(value);
        }
        filled = end;
    }
    values.truncate(count);
    Some(())
}

/// Replaces `values` with the first `count` values of `DELTA_BINARY_PACKED` data, and advances `input` past all of
/// that data. For a 32-bit column, only the low 32 bits of each value are meaningful.
pub(super) fn deltas(input: &mut &[u8], count: usize, values: &mut Vec<i64>) -> Option<()> {
    let mut size = || usize::try_from(u32::try_from(varint(input)?).ok()?).ok();
    let (block, parts, total) = (size()?, size()?, size()?);
    let part = block.checked_div(parts).filter(|part| *part > 0 && part % GROUP == 0)?;
    (count <= total).then_some(())?;
    let mut sum = zigzag(input)?;
    values.resize(count + GROUP, 0);
    values[0] = sum;
    let mut filled = 1;
    let mut group = [0; GROUP];
    while filled < total {
        let least = zigzag(input)?;
        for width in input.split_off(..parts)?.iter().map(|width| usize::from(*width)) {
            if filled >= total {
                break;
            }
            let bytes = input.split_off(..part / 8 * width).filter(|_| width <= 64)?;
            for start in (filled..count.min(filled + part)).step_by(GROUP) {
                let bytes = &bytes[(start - filled) / 8 * width..];
                let out = &mut values[start..start + GROUP];
                let mut add = |delta: u64| {
                    sum = sum.wrapping_add(least.wrapping_add(delta as i64));
                    sum
                };
                if width <= 32 {
                    unpack(bytes, width, &mut group);
                    out.iter_mut().zip(&group).for_each(|(out, delta)| *out = add((*delta).into()));
                } else {
                    let mut padded = [0; 8 * GROUP + 16];
                    padded[..GROUP / 8 * width].copy_from_slice(&bytes[..GROUP / 8 * width]);
                    for (index, out) in out.iter_mut().enumerate() {
                        let word = u128::from_le_bytes(*padded[index * width / 8..].first_chunk()?);
                        *out = add((word >> (index * width % 8)) as u64 & u64::MAX >> (64 - width));
                    }
                }
            }
            filled += part;
        }
    }
    values.truncate(count);
    Some(())
}
