//! Reads big-endian numbers and counted values from untrusted bytes.

use crate::error::{Failure, Result};

/// Reads the fields of a message, or of a binary value. A read past the end is an error.
pub(crate) struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    pub(crate) fn remaining(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn bytes(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(|| Failure::protocol("a message ends too soon"))
    }

    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.bytes(N)?.try_into().map_err(Failure::protocol)
    }

    pub(crate) fn int16(&mut self) -> Result<i16> {
        self.array().map(i16::from_be_bytes)
    }

    pub(crate) fn int32(&mut self) -> Result<i32> {
        self.array().map(i32::from_be_bytes)
    }

    pub(crate) fn int64(&mut self) -> Result<i64> {
        self.array().map(i64::from_be_bytes)
    }

    /// Reads a value after its length. A negative length is a NULL.
    pub(crate) fn value(&mut self) -> Result<Option<&'a [u8]>> {
        usize::try_from(self.int32()?).ok().map(|length| self.bytes(length)).transpose()
    }

    /// Reads a string, and consumes the zero byte that ends it.
    pub(crate) fn terminated(&mut self) -> Result<&'a [u8]> {
        let length = self.0.iter().position(|byte| *byte == 0).unwrap_or(self.0.len());
        Ok(&self.bytes(length + 1)?[..length])
    }
}
