//! Checks JSON as programs write it, without building its values.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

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

/// Why a text is refused.
pub(super) enum Refusal {
    Syntax(serde_json::Error),
    RepeatedKey,
}

/// `text`, if it is one JSON value. A bare `NaN` or `Infinity`, as Python and DuckDB write them, becomes a string.
pub(super) fn check(mut text: Vec<u8>) -> Result<String, Refusal> {
    let found = serde_json::from_slice(&text).or_else(|_| {
        text = with_quoted_words(&text);
        serde_json::from_slice(&text)
    });
    match found.map_err(Refusal::Syntax)? {
        RepeatsAKey(true) => Err(Refusal::RepeatedKey),
        RepeatsAKey(false) => Ok(String::from_utf8(text).expect("JSON is UTF-8")),
    }
}

fn with_quoted_words(mut rest: &[u8]) -> Vec<u8> {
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
    quoted
}

/// All that is kept of a value: whether an object in it has the same key twice.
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

    /// `serde_json` also gives a number that is no 64-bit integer as a map, of one member.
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
