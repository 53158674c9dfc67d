//! Where JSON as programs write it differs from what `serde_json` reads.

use serde_json::Value;

/// Follows a text byte by byte, to tell its strings from its structure.
#[derive(Default)]
pub(super) struct Strings {
    is_inside: bool,
    is_escaped: bool,
}

impl Strings {
    /// Whether the next byte lies outside every string and its quotes.
    pub(super) fn is_outside(&mut self, byte: u8) -> bool {
        if !std::mem::take(&mut self.is_escaped) {
            self.is_escaped = byte == b'\\';
            self.is_inside ^= byte == b'"';
        }
        !self.is_inside && byte != b'"'
    }
}

/// Parses `text`, in which a bare `NaN` or `Infinity`, as Python and DuckDB write them, becomes a string.
pub(super) fn parse(text: &[u8]) -> serde_json::Result<Value> {
    serde_json::from_slice(text).or_else(|_| {
        let (mut strings, mut quoted, mut rest) = (Strings::default(), Vec::new(), text);
        while let Some(&byte) = rest.first() {
            let words = [&b"NaN"[..], b"Infinity", b"-Infinity"].into_iter();
            let is_outside = strings.is_outside(byte);
            let word = words.filter(|_| is_outside).find(|word| rest.starts_with(word));
            match word {
                Some(word) => quoted.extend([b"\"", word, b"\""].concat()),
                None => quoted.push(byte),
            }
            rest = &rest[word.map_or(1, <[u8]>::len)..];
        }
        serde_json::from_slice(&quoted)
    })
}

/// Whether `value` lost a member of `text` to a later one with the same key. Each member has one colon outside strings.
pub(super) fn repeats_a_key(text: &[u8], value: &Value) -> bool {
    fn members(value: &Value) -> usize {
        match value {
            Value::Array(items) => items.iter().map(members).sum(),
            Value::Object(object) => object.values().map(|value| 1 + members(value)).sum(),
            _ => 0,
        }
    }
    let (mut strings, members) = (Strings::default(), members(value));
    memchr::memchr_iter(b':', text).count() > members
        && text.iter().filter(|byte| strings.is_outside(**byte) && **byte == b':').count() > members
}
