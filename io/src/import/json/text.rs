//! JSON values that are parsed lazily from their text. A tree of values would take up to 50 times the memory.

use std::borrow::Cow;
use std::fmt;

/// A value in a text that [`check`](super::syntax::check) has accepted.
#[derive(Clone, Copy)]
pub(super) struct Json<'a>(&'a str);

/// The JSON type of a value.
#[derive(PartialEq)]
pub(super) enum Kind {
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
    /// A member of an object, with its key. See [`Json::entries`].
    Entry,
}

impl<'a> Json<'a> {
    pub(super) const NULL: Self = Self("null");

    pub(super) fn new(checked: &'a str) -> Self {
        Self(checked.trim_ascii())
    }

    /// Returns the value's source text.
    pub(super) fn text(self) -> &'a str {
        self.0
    }

    pub(super) fn kind(self) -> Kind {
        match self.0.as_bytes()[0] {
            b'n' => Kind::Null,
            b't' | b'f' => Kind::Boolean,
            b'[' => Kind::Array,
            b'{' => Kind::Object,
            b'"' if string_length(self.0.as_bytes()) < self.0.len() => Kind::Entry,
            b'"' => Kind::String,
            _ => Kind::Number,
        }
    }

    pub(super) fn is_null(self) -> bool {
        self.0.starts_with('n')
    }

    /// Returns the content of a string, or the compact JSON of any other value.
    pub(super) fn to_text(self) -> Cow<'a, str> {
        match self.0.as_bytes()[0] {
            b'"' if !self.0.contains('\\') => Cow::Borrowed(&self.0[1..self.0.len() - 1]),
            b'"' => Cow::Owned(serde_json::from_str(self.0).expect("the text has been checked")),
            b'[' | b'{' => Cow::Owned(self.to_string()),
            _ => Cow::Borrowed(self.0),
        }
    }

    /// Returns the items of an array, or the entries of an object. Any other value has none.
    pub(super) fn entries(self) -> impl Iterator<Item = Self> {
        let mut rest =
            if self.0.starts_with(['[', '{']) { &self.0[1..self.0.len() - 1] } else { "" };
        std::iter::from_fn(move || {
            let (entry, after) = rest.split_at(entry_length(rest.as_bytes()));
            rest = after.get(1..).unwrap_or_default();
            Some(Self::new(entry)).filter(|entry| !entry.0.is_empty())
        })
    }

    /// Returns the key and the value of an entry.
    pub(super) fn split(self) -> (Self, Self) {
        let (key, rest) = self.0.split_at(string_length(self.0.as_bytes()));
        (Self(key), Self::new(&rest.trim_ascii_start()[1..]))
    }

    /// Returns the keys and the values of an object.
    pub(super) fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> {
        self.entries().map(Self::split).map(|(key, value)| (key.to_text(), value))
    }
}

/// Writes compact JSON: without white space, and with only the escapes that are needed.
impl fmt::Display for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind() {
            Kind::Array | Kind::Object => {
                f.write_str(&self.0[..1])?;
                for (position, entry) in self.entries().enumerate() {
                    write!(f, "{}{entry}", if position == 0 { "" } else { "," })?;
                }
                f.write_str(&self.0[self.0.len() - 1..])
            }
            Kind::Entry => write!(f, "{}:{}", self.split().0, self.split().1),
            Kind::String if self.0.contains('\\') => {
                write!(f, "{}", serde_json::Value::from(self.to_text()))
            }
            _ => f.write_str(self.0),
        }
    }
}

/// Returns the length of the string that `text` starts with, with its quotes.
fn string_length(text: &[u8]) -> usize {
    let mut position = 1;
    while let Some(ahead) = memchr::memchr2(b'"', b'\\', &text[position..]) {
        position += ahead + 1;
        if text[position - 1] == b'"' {
            break;
        }
        position += 1;
    }
    position
}

/// Returns the length of `text` up to its first comma that is outside all strings and brackets.
fn entry_length(text: &[u8]) -> usize {
    let (mut position, mut depth) = (0, 0);
    while position < text.len() {
        match text[position] {
            b',' if depth == 0 => break,
            b'"' => position += string_length(&text[position..]) - 1,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            _ => {}
        }
        position += 1;
    }
    position
}
