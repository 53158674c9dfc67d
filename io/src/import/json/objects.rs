//! Splits a file into its objects: one on each line, or all in one array.

use std::io::{self, BufRead, Read};

use fragmenta::{Error, Result};

use super::syntax::{self, Refusal, Strings};
use super::text::Json;
use crate::import::source::{MAX_BATCH_ROWS, MAX_RECORD_BYTES, Source};

/// The checked text of an object.
pub(super) struct Object(String);

impl Object {
    pub(super) fn json(&self) -> Json<'_> {
        Json::new(&self.0)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Lines,
    ArrayStart,
    AfterItem,
    End,
}

/// Gives batches of objects, each with the line that it starts on.
pub(super) struct Objects<'a> {
    source: &'a Source<'a>,
    input: Counted,
    place: Place,
}

impl<'a> Objects<'a> {
    pub(super) fn open(source: &'a Source<'a>, activity: &'static str) -> Result<Self> {
        let input = Counted { text: source.text(activity)?, line: 1, bytes: 0 };
        let mut objects = Self { source, input, place: Place::Lines };
        if objects.pass(b'[')? {
            objects.place = Place::ArrayStart;
        }
        Ok(objects)
    }

    fn batch(&mut self) -> Result<Option<Vec<(u64, Object)>>> {
        self.source.context.monitor.check()?;
        let (mut objects, start) = (Vec::new(), self.input.bytes);
        while objects.len() < MAX_BATCH_ROWS
            && self.input.bytes - start < self.source.context.batch_bytes
            && self.has_more()?
        {
            let line = self.input.line;
            objects.push((line, self.object(line)?));
        }
        Ok((!objects.is_empty()).then_some(objects))
    }

    /// Moves to the start of the next object.
    fn has_more(&mut self) -> Result<bool> {
        if matches!(self.place, Place::ArrayStart | Place::AfterItem) && self.pass(b']')? {
            self.place = Place::End;
        }
        if self.place == Place::AfterItem && !self.pass(b',')? {
            return Err(self.error("the array needs a ',' or a ']' here"));
        }
        match (self.place, self.peek()?) {
            (Place::Lines | Place::End, None) => Ok(false),
            (Place::Lines, Some(_)) => Ok(true),
            (Place::End, Some(_)) => Err(self.error("there is more after the array's end")),
            (_, None) => Err(self.error("the array is not closed")),
            (_, Some(_)) => {
                self.place = Place::AfterItem;
                Ok(true)
            }
        }
    }

    fn object(&mut self, line: u64) -> Result<Object> {
        let mut bounded = self.input.by_ref().take(MAX_RECORD_BYTES as u64);
        let mut text = Vec::new();
        let (read, rule) = match self.place {
            Place::Lines => {
                (bounded.read_until(b'\n', &mut text), "each line must be one JSON object")
            }
            _ => (
                read_object(&mut bounded, &mut text),
                "each item of the array must be a JSON object",
            ),
        };
        read.map_err(|cause| self.source.error(cause))?;
        let starts_an_object = text.starts_with(b"{");
        text.truncate(text.trim_ascii_end().len());
        match (bounded.limit() > 0).then(|| syntax::check(text)) {
            Some(_) if !starts_an_object => Err(self.source.error_at(line, rule)),
            Some(Ok(text)) => Ok(Object(text)),
            Some(Err(Refusal::RepeatedKey)) => {
                Err(self.source.error_at(line, "an object has the same key twice"))
            }
            Some(Err(Refusal::Syntax(cause))) => {
                let text = cause.to_string();
                let text = text.rsplit_once(" at line ").map_or(text.as_str(), |(what, _)| what);
                let line = line + cause.line().saturating_sub(1) as u64;
                Err(self.source.error_at(line, format!("{rule}: {text}")))
            }
            None => Err(self.source.too_long(line)),
        }
    }

    /// Moves past white space, and gives the next byte.
    fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            let ahead = self.input.fill_buf().map_err(|cause| self.source.error(cause))?;
            match ahead.len() - ahead.trim_ascii_start().len() {
                0 => return Ok(ahead.first().copied()),
                spaces => self.input.consume(spaces),
            }
        }
    }

    fn pass(&mut self, sign: u8) -> Result<bool> {
        let is_next = self.peek()? == Some(sign);
        self.input.consume(usize::from(is_next));
        Ok(is_next)
    }

    fn error(&self, cause: &str) -> Error {
        self.source.error_at(self.input.line, cause)
    }
}

impl Iterator for Objects<'_> {
    type Item = Result<Vec<(u64, Object)>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.batch().transpose()
    }
}

/// Reads an object up to its closing brace. Of anything else, it reads one byte.
fn read_object(input: &mut impl BufRead, text: &mut Vec<u8>) -> io::Result<usize> {
    let (mut strings, mut depth) = (Strings::default(), 0);
    loop {
        let ahead = input.fill_buf()?;
        let last = ahead.iter().position(|byte| {
            if strings.is_outside(*byte) {
                depth += i32::from(*byte == b'{') - i32::from(*byte == b'}');
            }
            depth <= 0
        });
        let length = last.map_or(ahead.len(), |last| last + 1);
        text.extend_from_slice(&ahead[..length]);
        input.consume(length);
        if last.is_some() || length == 0 {
            return Ok(text.len());
        }
    }
}

/// Knows how far into its text it is.
struct Counted {
    text: Box<dyn BufRead>,
    line: u64,
    bytes: usize,
}

impl BufRead for Counted {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.text.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        if let Ok(ahead) = self.text.fill_buf() {
            self.line += memchr::memchr_iter(b'\n', &ahead[..amount]).count() as u64;
        }
        self.bytes += amount;
        self.text.consume(amount);
    }
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let amount = self.fill_buf()?.read(buffer)?;
        self.consume(amount);
        Ok(amount)
    }
}
