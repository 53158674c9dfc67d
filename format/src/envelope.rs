//! The envelope of every metadata file: a magic number, the format version, the payload and a
//! checksum.

use crate::FormatError;

/// The version of the format that this release writes, and the latest that it reads.
pub(crate) const FORMAT_VERSION: u32 = 1;

/// The combined size of the magic number, the format version and the checksum.
const FRAME_BYTES: usize = 12;

/// Wraps `payload` in an envelope. `magic` identifies the kind of file.
pub fn seal(magic: &[u8; 4], payload: &[u8]) -> Vec<u8> {
    seal_with(magic, payload.len(), |sealed| sealed.extend_from_slice(payload))
}

/// Like [`seal`], but `write` appends the `len` bytes of payload in place, which avoids a copy.
pub(crate) fn seal_with(magic: &[u8; 4], len: usize, write: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut sealed = Vec::with_capacity(len + FRAME_BYTES);
    sealed.extend(magic.iter().chain(&FORMAT_VERSION.to_le_bytes()));
    write(&mut sealed);
    sealed.extend(crc32fast::hash(&sealed).to_le_bytes());
    sealed
}

/// Verifies an envelope that [`seal`] wrote, and returns its payload.
pub fn unseal<'a>(magic: &[u8; 4], sealed: &'a [u8]) -> Result<&'a [u8], FormatError> {
    let (checked, checksum) = sealed.split_last_chunk().ok_or_else(too_short)?;
    FormatError::ensure(
        crc32fast::hash(checked) == u32::from_le_bytes(*checksum),
        "its checksum does not match",
    )?;
    strip_header(magic, checked)
}

/// Verifies the magic number and the format version, and returns the bytes after them.
pub(crate) fn strip_header<'a>(magic: &[u8; 4], bytes: &'a [u8]) -> Result<&'a [u8], FormatError> {
    let rest = bytes.strip_prefix(magic).ok_or_else(|| {
        FormatError::malformed("it does not start with the expected magic number")
    })?;
    let (version, payload) = rest.split_first_chunk().ok_or_else(too_short)?;
    match u32::from_le_bytes(*version) {
        FORMAT_VERSION => Ok(payload),
        other => Err(FormatError::TooNew(format!("format version {other}"))),
    }
}

pub(crate) fn too_short() -> FormatError {
    FormatError::malformed("it is too short")
}
