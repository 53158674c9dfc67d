//! Integers of variable length, whose bytes sort as their values do.
//!
//! The first byte is a tag. The values from 0 to 191 are the tags from `ZERO` on, with no other byte. A larger value of
//! n bytes has the tag `LAST_SMALL + n`, and a negative one has `ZERO − n`. Its low n bytes follow, big-endian.

const ZERO: u8 = 0x20;
const LAST_SMALL: u8 = 0xDF;

/// Appends `value` to `out`.
#[inline]
pub(crate) fn write_integer(out: &mut Vec<u8>, value: i128) {
    if (0..=i128::from(LAST_SMALL - ZERO)).contains(&value) {
        return out.push(ZERO + value as u8);
    }
    let magnitude = if value < 0 { !value } else { value };
    let len = (16 - magnitude.leading_zeros() as usize / 8).max(1);
    let end = out.len() + 1 + len;
    out.push(if value < 0 { ZERO - len as u8 } else { LAST_SMALL + len as u8 });
    // Copying all 16 bytes and then dropping some is faster than a copy of variable length.
    out.extend_from_slice(&(value << (128 - 8 * len)).to_be_bytes());
    out.truncate(end);
}

/// Removes an integer from the start of `input`. Returns `None` if there is none.
#[inline]
pub(crate) fn read_integer(input: &mut &[u8]) -> Option<i128> {
    let (len, sign) = match *input.split_off_first()? {
        tag @ ZERO..=LAST_SMALL => return Some(i128::from(tag - ZERO)),
        tag @ ..ZERO => (ZERO - tag, -1),
        tag => (tag - LAST_SMALL, 0),
    };
    let bytes = input.split_off(..usize::from(len))?;
    Some(bytes.iter().fold(sign, |value, byte| value << 8 | i128::from(*byte)))
}
