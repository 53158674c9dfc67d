//! Reads big-endian numbers and counted values from untrusted bytes.

use crate::error::{Failure, Result};

/// Reads the fields of a message, or of a binary value. A read past the end is an error.
pub struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    /// Starts at the first of `bytes`.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// The number of bytes that have not been read.
    pub fn remaining(&self) -> usize {
        self.0.len()
    }

    /// Reads `count` bytes.
    pub fn bytes(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(|| Failure::protocol("a message ends too soon"))
    }

    /// Reads `N` bytes.
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.bytes(N)?.try_into().map_err(Failure::protocol)
    }

    /// Reads a number of 2 bytes.
    pub fn int16(&mut self) -> Result<i16> {
        self.array().map(i16::from_be_bytes)
    }

    /// Reads a number of 4 bytes.
    pub fn int32(&mut self) -> Result<i32> {
        self.array().map(i32::from_be_bytes)
    }

    /// Reads a number of 8 bytes.
    pub fn int64(&mut self) -> Result<i64> {
        self.array().map(i64::from_be_bytes)
    }

    /// Reads a value after its length. A negative length is a NULL.
    pub fn value(&mut self) -> Result<Option<&'a [u8]>> {
        usize::try_from(self.int32()?).ok().map(|length| self.bytes(length)).transpose()
    }

    /// Reads a list after its length, which has 2 bytes.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.int16()? as u16).map(|_| item(self)).collect()
    }

    /// Reads a [terminated](Self::terminated) string that must be UTF-8.
    pub fn name(&mut self) -> Result<String> {
        String::from_utf8(self.terminated()?.to_vec())
            .map_err(|_| Failure::protocol("a name is not UTF-8"))
    }

    /// Reads a string, and consumes the zero byte that ends it.
    pub fn terminated(&mut self) -> Result<&'a [u8]> {
        let length = self.0.iter().position(|byte| *byte == 0).unwrap_or(self.0.len());
        Ok(&self.bytes(length + 1)?[..length])
    }
}
