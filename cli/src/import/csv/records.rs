//! Splits text into records and fields.

use std::io::BufRead;

use csv_core::ReadFieldResult;
use fragmenta::{Error, Result, limits};

use crate::import::RECORD_BYTES;
use crate::import::source::Source;

pub(super) struct Records<'a> {
    source: &'a Source<'a>,
    input: Box<dyn BufRead>,
    splitter: csv_core::Reader,
    delimiter: u8,
    trims: bool,
    /// The last record: its fields end to end, where each ends and whether it was quoted, and its first line.
    bytes: Vec<u8>,
    fields: Vec<(usize, bool)>,
    line: u64,
}

/// What has been read of one field, before its quotes were taken off.
#[derive(Default)]
struct Raw {
    first: Option<u8>,
    /// Spaces and delimiters aside.
    last: Option<u8>,
    quotes: usize,
}

impl<'a> Records<'a> {
    pub(super) fn new(
        source: &'a Source<'a>,
        input: Box<dyn BufRead>,
        delimiter: u8,
        trims: bool,
    ) -> Self {
        let quoting = !source.hints.csv.no_quotes;
        let splitter = csv_core::ReaderBuilder::new().delimiter(delimiter).quoting(quoting).build();
        let (bytes, fields) = (vec![0; 1024], Vec::new());
        Self { source, input, splitter, delimiter, trims, bytes, fields, line: 1 }
    }

    /// Where the record starts.
    pub(super) fn line(&self) -> u64 {
        self.line
    }

    /// The size of the record's values.
    pub(super) fn bytes(&self) -> usize {
        self.fields.last().map_or(0, |(end, _)| *end)
    }

    pub(super) fn width(&self) -> usize {
        self.fields.len()
    }

    /// The record's fields. An empty one is `None` unless it is in quotes.
    pub(super) fn values(&self) -> Result<impl Iterator<Item = Option<&str>> + Clone> {
        let text = str::from_utf8(&self.bytes[..self.bytes()])
            .ok()
            .filter(|text| self.fields.iter().all(|(end, _)| text.is_char_boundary(*end)))
            .ok_or_else(|| self.error("it is not UTF-8; name its encoding with --encoding"))?;
        let starts = std::iter::once(0).chain(self.fields.iter().map(|(end, _)| *end));
        Ok(starts.zip(&self.fields).map(|(start, (end, is_quoted))| {
            let value = &text[start..*end];
            let value = if self.trims && !is_quoted { value.trim_matches(' ') } else { value };
            (!value.is_empty() || *is_quoted).then_some(value)
        }))
    }

    /// Reads the next record that is not a blank line, and says whether there was one.
    pub(super) fn advance(&mut self) -> Result<bool> {
        while self.split()? {
            if !matches!(self.fields[..], [(end, false)] if self.bytes[..end].trim_ascii().is_empty())
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) fn error(&self, cause: impl std::fmt::Display) -> Error {
        self.source.error_at(self.line, cause)
    }

    fn split(&mut self) -> Result<bool> {
        self.fields.clear();
        let (mut len, mut raw) = (0, Raw::default());
        loop {
            let input = self.input.fill_buf().map_err(|cause| self.source.error(cause))?;
            // The splitter would not see a quote that comes after a space.
            if self.trims
                && self.delimiter != b' '
                && raw.first.is_none()
                && input.starts_with(b" ")
            {
                self.input.consume(1);
                continue;
            }
            let line = self.splitter.line();
            let (outcome, read, written) = self.splitter.read_field(input, &mut self.bytes[len..]);
            let taken = &input[..read];
            if raw.first.is_none() {
                let is_break = |byte: &&u8| self.fields.is_empty() && matches!(byte, b'\r' | b'\n');
                let (breaks, rest) = taken.split_at(taken.iter().take_while(is_break).count());
                raw.first = rest.first().copied();
                if self.fields.is_empty() {
                    self.line = line + breaks.iter().filter(|byte| **byte == b'\n').count() as u64;
                }
            }
            let is_quoted = raw.first == Some(b'"') && !self.source.hints.csv.no_quotes;
            if is_quoted {
                let matters = |byte: &u8| !byte.is_ascii_whitespace() && *byte != self.delimiter;
                raw.last = taken.iter().copied().rfind(matters).or(raw.last);
                raw.quotes += taken.iter().filter(|byte| **byte == b'"').count();
            }
            self.input.consume(read);
            len += written;
            match outcome {
                ReadFieldResult::InputEmpty => {}
                ReadFieldResult::OutputFull if len >= RECORD_BYTES => {
                    return Err(self.source.too_long(self.line));
                }
                ReadFieldResult::OutputFull => self.bytes.resize(self.bytes.len() * 2, 0),
                ReadFieldResult::End => return Ok(false),
                ReadFieldResult::Field { record_end } => {
                    self.end_field(len, is_quoted, &std::mem::take(&mut raw))?;
                    if record_end {
                        return Ok(true);
                    }
                }
            }
        }
    }

    /// The splitter forgives any quoting, and so would drop quotes or take the rest of the file for one value.
    fn end_field(&mut self, end: usize, is_quoted: bool, raw: &Raw) -> Result<()> {
        const ADVICE: &str = "if quotes are ordinary characters here, give --no-quotes";
        if raw.quotes % 2 == 1 {
            return Err(self.error(format!("a quote is opened and not closed; {ADVICE}")));
        }
        if is_quoted && raw.last != Some(b'"') {
            return Err(self.error(format!("text follows a closing quote; {ADVICE}")));
        }
        if self.fields.len() == limits::COLUMNS {
            return Err(self.error(format!("it has more than {} fields", limits::COLUMNS)));
        }
        self.fields.push((end, is_quoted));
        Ok(())
    }
}
