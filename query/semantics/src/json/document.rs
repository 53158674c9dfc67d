//! Reads the parts of a JSON text without building a tree, so that every number keeps its digits.

use std::borrow::Cow;

use jiter::{Jiter, JiterError};

/// The text of one valid JSON value, with no space around it.
#[derive(Clone, Copy)]
pub(super) struct Json<'a>(&'a str);

impl<'a> Json<'a> {
    /// Checks all of `text`.
    pub(super) fn parse(text: &'a str) -> Result<Self, JiterError> {
        let mut reader = Jiter::new(text.as_bytes());
        let value = Self::read(&mut reader, text)?;
        reader.finish().map(|()| value)
    }

    /// Consumes the next value of `reader`, which reads `text`.
    fn read(reader: &mut Jiter<'a>, text: &'a str) -> Result<Self, JiterError> {
        let kind = reader.peek()?;
        let start = reader.current_index();
        reader.known_skip(kind)?;
        Ok(Self(&text[start..reader.current_index()]))
    }

    /// Returns the keys and values of an object. Any other value has none.
    pub(super) fn members(self) -> impl Iterator<Item = (String, Self)> {
        let mut reader = Jiter::new(self.0.as_bytes());
        std::iter::from_fn(move || {
            let key =
                if reader.current_index() == 0 { reader.next_object() } else { reader.next_key() };
            Some((key.ok()??.to_owned(), Self::read(&mut reader, self.0).ok()?))
        })
    }

    /// Returns the items of an array. Any other value has none.
    pub(super) fn items(self) -> impl Iterator<Item = Self> {
        let mut reader = Jiter::new(self.0.as_bytes());
        std::iter::from_fn(move || {
            let next =
                if reader.current_index() == 0 { reader.next_array() } else { reader.array_step() };
            next.ok()?.and_then(|_| Self::read(&mut reader, self.0).ok())
        })
    }

    /// Returns the value of the first member with this key.
    pub(super) fn member(self, key: &str) -> Option<Self> {
        self.members().find(|(other, _)| other == key).map(|(_, value)| value)
    }

    /// Returns the item at `index`. A negative index counts from the end.
    pub(super) fn item(self, index: i64) -> Option<Self> {
        let index = if index < 0 { index + self.items().count() as i64 } else { index };
        self.items().nth(index.try_into().ok()?)
    }

    /// Returns the value without the spaces between its tokens.
    pub(super) fn minified(self) -> String {
        let (mut is_in_string, mut is_escaped) = (false, false);
        let mut text = self.0.to_owned();
        text.retain(|c| {
            is_in_string ^= c == '"' && !is_escaped;
            is_escaped = c == '\\' && !is_escaped;
            is_in_string || !c.is_ascii_whitespace()
        });
        text
    }

    /// Returns the content of a string, nothing for `null`, and any other value as JSON.
    pub(super) fn as_text(self) -> Option<Cow<'a, str>> {
        match self.0 {
            "null" => None,
            text if text.starts_with('"') && !text.contains('\\') => {
                Some(text[1..text.len() - 1].into())
            }
            text if text.starts_with('"') => {
                Some(Jiter::new(text.as_bytes()).next_str().ok()?.to_owned().into())
            }
            _ => Some(self.minified().into()),
        }
    }

    /// Returns whether this value, or one at any depth inside it, [includes](Self::includes) `part`.
    pub(super) fn contains(self, part: Json<'_>) -> bool {
        self.includes(part)
            || self.items().any(|item| item.contains(part))
            || self.members().any(|(_, value)| value.contains(part))
    }

    /// Returns whether this value equals `part`, apart from further members and items.
    fn includes(self, part: Json<'_>) -> bool {
        match (self.0.as_bytes()[0], part.0.as_bytes()[0]) {
            (b'{', b'{') => part
                .members()
                .all(|(key, wanted)| self.member(&key).is_some_and(|value| value.includes(wanted))),
            (b'[', b'[') => {
                part.items().all(|wanted| self.items().any(|item| item.includes(wanted)))
            }
            (b'"', b'"') => self.as_text() == part.as_text(),
            _ if self.0 == part.0 => true,
            // Two integers are equal only if their digits are. A double could round them together.
            _ if [self.0, part.0].iter().all(|number| !number.contains(['.', 'e', 'E'])) => false,
            _ => self.0.parse::<f64>().is_ok_and(|number| part.0.parse() == Ok(number)),
        }
    }
}
