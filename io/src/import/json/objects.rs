//! Splits a file into its objects: one on each line, each on several lines, or all in one array.

use std::io::{self, BufRead, Read};

use fragmenta::{Error, Result};

use super::syntax::{self, InvalidJson, Strings};
use super::text::Json;
use crate::import::source::{MAX_BATCH_ROWS, MAX_RECORD_BYTES, Source, Text};

/// The text of an object, whose syntax has been checked.
pub(super) struct Object(String);

impl Object {
    pub(super) fn json(&self) -> Json<'_> {
        Json::new(&self.0)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Lines,
    /// Pretty-printed objects, one after another, as `jq` writes them.
    Pretty,
    ArrayStart,
    AfterItem,
    End,
}

/// An iterator over batches of objects, each with the line that it starts on.
pub(super) struct Objects<'a> {
    source: &'a Source<'a>,
    input: CountingReader,
    state: State,
}

impl<'a> Objects<'a> {
    pub(super) fn open(source: &'a Source<'a>, activity: &'static str) -> Result<Self> {
        let input = CountingReader { text: source.text(activity)?, line: 1, bytes: 0 };
        let mut objects = Self { source, input, state: State::Lines };
        if objects.consume_if(b'[')? {
            objects.state = State::ArrayStart;
        } else if let [b'{', b'\r' | b'\n', ..] = objects.input.text.buffer() {
            objects.state = State::Pretty;
        }
        Ok(objects)
    }

    fn batch(&mut self) -> Result<Option<Vec<(u64, Object)>>> {
        self.source.context.monitor.check()?;
        let mut objects = Vec::new();
        let start = self.input.bytes;
        while objects.len() < MAX_BATCH_ROWS
            && self.input.bytes - start < self.source.context.batch_bytes
            && self.has_more()?
        {
            let line = self.input.line;
            objects.push((line, self.object(line)?));
        }
        Ok((!objects.is_empty()).then_some(objects))
    }

    /// Moves to the start of the next object, and returns whether there is one.
    fn has_more(&mut self) -> Result<bool> {
        if matches!(self.state, State::ArrayStart | State::AfterItem) && self.consume_if(b']')? {
            self.state = State::End;
        }
        if self.state == State::AfterItem && !self.consume_if(b',')? {
            return Err(self.error("the array needs a ',' or a ']' here"));
        }
        match (self.state, self.peek()?) {
            (State::Lines | State::Pretty | State::End, None) => Ok(false),
            (State::Lines | State::Pretty, Some(_)) => Ok(true),
            (State::End, Some(_)) => Err(self.error("there is more after the array's end")),
            (_, None) => Err(self.error("the array is not closed")),
            (_, Some(b']')) => Err(self.error("the array has a trailing comma")),
            (_, Some(_)) => {
                self.state = State::AfterItem;
                Ok(true)
            }
        }
    }

    fn object(&mut self, line: u64) -> Result<Object> {
        let mut bounded = self.input.by_ref().take(MAX_RECORD_BYTES as u64);
        let mut text = Vec::new();
        let (read, rule) = match self.state {
            State::Lines => {
                (bounded.read_until(b'\n', &mut text), "each line must be one JSON object")
            }
            State::Pretty => {
                (read_object(&mut bounded, &mut text), "each row must be a JSON object")
            }
            _ => (
                read_object(&mut bounded, &mut text),
                "each item of the array must be a JSON object",
            ),
        };
        read.map_err(|cause| self.source.io_error(cause))?;
        if bounded.limit() == 0 {
            return Err(self.source.too_long(line));
        }
        text.truncate(text.trim_ascii_end().len());
        if !text.starts_with(b"{") {
            let start = String::from_utf8_lossy(&text);
            return Err(self
                .source
                .error_at(line, format!("{rule}, but this starts with '{start:.20}'")));
        }
        let text = String::from_utf8(text).ok().filter(|text| self.source.is_decoded(text));
        let text = text.ok_or_else(|| self.source.wrong_encoding(line))?;
        syntax::check(text).map(Object).map_err(|problem| match problem {
            InvalidJson::RepeatedKey => {
                self.source.error_at(line, "an object has the same key twice")
            }
            InvalidJson::Syntax(cause) => {
                let text = cause.to_string();
                let text = text.rsplit_once(" at line ").map_or(text.as_str(), |(what, _)| what);
                let line = line + cause.line().saturating_sub(1) as u64;
                self.source.error_at(line, format!("{rule}: {text}"))
            }
        })
    }

    /// Moves past white space, and returns the next byte without consuming it.
    fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            let ahead = self.input.fill_buf().map_err(|cause| self.source.io_error(cause))?;
            match ahead.len() - ahead.trim_ascii_start().len() {
                0 => return Ok(ahead.first().copied()),
                spaces => self.input.consume(spaces),
            }
        }
    }

    /// Consumes the next byte after any white space if it is `expected`, and returns whether it was.
    fn consume_if(&mut self, expected: u8) -> Result<bool> {
        let is_next = self.peek()? == Some(expected);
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

/// Reads an object up to its closing brace. If the input does not start with an object, reads only one byte.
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

/// A reader that counts the lines and bytes that have been consumed.
struct CountingReader {
    text: Text,
    line: u64,
    bytes: usize,
}

impl BufRead for CountingReader {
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

impl Read for CountingReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let amount = self.fill_buf()?.read(buffer)?;
        self.consume(amount);
        Ok(amount)
    }
}
