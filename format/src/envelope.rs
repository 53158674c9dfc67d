//! The frame around every piece of metadata: what it is, its format version, and a checksum.

use crate::FormatError;

/// The version of the format that this release writes, and the latest that it reads.
pub(crate) const FORMAT_VERSION: u32 = 1;

/// The magic number, the format version and the checksum.
const FRAME_BYTES: usize = 12;

/// Frames `payload` as a thing of the kind that `magic` names.
pub fn seal(magic: &[u8; 4], payload: &[u8]) -> Vec<u8> {
    seal_with(magic, payload.len(), |sealed| sealed.extend_from_slice(payload))
}

/// Like [`seal`], for a payload of `len` bytes that `write` appends, so that a large one is not copied.
pub(crate) fn seal_with(magic: &[u8; 4], len: usize, write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut sealed = Vec::with_capacity(len + FRAME_BYTES);
    sealed.extend(magic.iter().chain(&FORMAT_VERSION.to_le_bytes()));
    write(&mut sealed);
    sealed.extend(crc32fast::hash(&sealed).to_le_bytes());
    sealed
}

/// Checks what [`seal`] wrote, and gives its payload.
pub fn unseal<'a>(magic: &[u8; 4], sealed: &'a [u8]) -> Result<&'a [u8], FormatError> {
    let (checked, checksum) = sealed.split_last_chunk().ok_or_else(too_short)?;
    FormatError::ensure(
        crc32fast::hash(checked) == u32::from_le_bytes(*checksum),
        "its checksum does not match",
    )?;
    strip_header(magic, checked)
}

/// Checks a magic number and a format version, and gives what follows them.
pub(crate) fn strip_header<'a>(magic: &[u8; 4], bytes: &'a [u8]) -> Result<&'a [u8], FormatError> {
    let rest = bytes
        .strip_prefix(magic)
        .ok_or_else(|| FormatError::malformed("it is another kind of file"))?;
    let (version, payload) = rest.split_first_chunk().ok_or_else(too_short)?;
    match u32::from_le_bytes(*version) {
        FORMAT_VERSION => Ok(payload),
        other => Err(FormatError::TooNew(format!("format version {other}"))),
    }
}

pub(crate) fn too_short() -> FormatError {
    FormatError::malformed("it is too short")
}
