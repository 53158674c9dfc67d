//! Checks the syntax of JSON, and rejects duplicate keys, without building a tree of values.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

/// Tracks, byte by byte, whether a JSON text is inside a string.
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

/// Why a text is refused.
pub(super) enum InvalidJson {
    Syntax(serde_json::Error),
    RepeatedKey,
}

/// Returns `text` if it is one JSON value. A bare `NaN` or `Infinity`, as Python and DuckDB write them, becomes a string.
pub(super) fn check(mut text: String) -> Result<String, InvalidJson> {
    let found = serde_json::from_str(&text).or_else(|_| {
        text = with_quoted_words(text.as_bytes());
        serde_json::from_str(&text)
    });
    match found.map_err(InvalidJson::Syntax)? {
        RepeatsAKey(true) => Err(InvalidJson::RepeatedKey),
        RepeatsAKey(false) => Ok(text),
    }
}

fn with_quoted_words(mut rest: &[u8]) -> String {
    let (mut strings, mut quoted) = (Strings::default(), Vec::new());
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
    String::from_utf8(quoted).expect("only ASCII was added")
}

/// Deserializes any JSON value, and keeps only whether some object in it has a duplicate key.
struct RepeatsAKey(bool);

impl<'de> Deserialize<'de> for RepeatsAKey {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        value.deserialize_any(Self(false))
    }
}

impl<'de> Visitor<'de> for RepeatsAKey {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E>(self, _: &str) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(Self(repeats)) = items.next_element()? {
            self.0 |= repeats;
        }
        Ok(self)
    }

    /// With `arbitrary_precision`, `serde_json` also calls this for a number that is not a 64-bit integer.
    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<Self, A::Error> {
        let mut keys: Vec<String> = Vec::new();
        while let Some((key, Self(repeats))) = members.next_entry()? {
            self.0 |= repeats;
            keys.push(key);
        }
        keys.sort_unstable();
        Ok(Self(self.0 || keys.windows(2).any(|pair| pair[0] == pair[1])))
    }
}
