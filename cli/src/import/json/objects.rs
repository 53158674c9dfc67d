//! Splits a file into its objects: one on each line, or all in one array.

use std::io::{self, BufRead, Read};

use fragmenta::{Error, Result};
use serde_json::{Deserializer, Map, Value};

use crate::import::source::Source;
use crate::import::{BATCH_BYTES, BATCH_ROWS, RECORD_BYTES};

pub(super) type Object = Map<String, Value>;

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
        self.source.work.monitor.check()?;
        let (mut objects, start) = (Vec::new(), self.input.bytes);
        while objects.len() < BATCH_ROWS
            && self.input.bytes - start < BATCH_BYTES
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
        let mut bounded = self.input.by_ref().take(RECORD_BYTES as u64);
        let mut text = Vec::new();
        let (value, rule) = if self.place == Place::Lines {
            bounded.read_until(b'\n', &mut text).map_err(|cause| self.source.error(cause))?;
            let whole =
                (bounded.limit() > 0).then(|| serde_json::from_slice(text.trim_ascii_end()));
            (whole, "each line must be one JSON object")
        } else {
            let item =
                Deserializer::from_reader(Copying(&mut bounded, &mut text)).into_iter().next();
            (item.filter(|_| bounded.limit() > 0), "each item of the array must be a JSON object")
        };
        match value {
            Some(Ok(value)) if repeats_a_key(&text, &value) => {
                Err(self.source.error_at(line, "an object has the same key twice"))
            }
            Some(Ok(Value::Object(object))) => Ok(object),
            Some(Ok(_)) => Err(self.source.error_at(line, rule)),
            Some(Err(cause)) => {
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

/// Whether `value` lost a member of `text` to a later one with the same key. Each member has one colon outside strings.
pub(super) fn repeats_a_key(text: &[u8], value: &Value) -> bool {
    fn members(value: &Value) -> usize {
        match value {
            Value::Array(items) => items.iter().map(members).sum(),
            Value::Object(object) => object.values().map(|value| 1 + members(value)).sum(),
            _ => 0,
        }
    }
    let (mut colons, mut is_in_string, mut escaped) = (0, false, usize::MAX);
    for at in memchr::memchr3_iter(b'"', b'\\', b':', text) {
        match text[at] {
            _ if at == escaped => {}
            b'\\' => escaped = at + 1,
            b'"' => is_in_string = !is_in_string,
            _ => colons += usize::from(!is_in_string),
        }
    }
    colons > members(value)
}

/// Keeps a copy of what is read.
struct Copying<'a, R>(R, &'a mut Vec<u8>);

impl<R: Read> Read for Copying<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let amount = self.0.read(buffer)?;
        self.1.extend_from_slice(&buffer[..amount]);
        Ok(amount)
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
