//! Splits text into records and fields.

use std::io::BufRead;
use std::ops::Range;

use csv_core::ReadFieldResult;
use fragmenta::{Error, Result};
use fragmenta_format::limits;

use super::quoting::Quoting;
use crate::import::options::QuoteEscape;
use crate::import::source::{MAX_RECORD_BYTES, Source, Text};

pub(super) struct Records<'a> {
    source: &'a Source<'a>,
    input: Text,
    splitter: csv_core::Reader,
    delimiter: u8,
    escape: QuoteEscape,
    trims: bool,
    /// The values of the current record, one after another.
    bytes: Vec<u8>,
    /// For each field of the current record: its place in `bytes`, and whether it was quoted.
    fields: Vec<(Range<usize>, bool)>,
    /// The line on which the current record starts.
    line: u64,
    /// The line after the current record.
    next_line: u64,
}

/// The first byte and the quoting state of the field that is being read, before its quotes are removed.
#[derive(Default)]
struct Raw {
    first: Option<u8>,
    quoting: Quoting,
}

impl<'a> Records<'a> {
    pub(super) fn new(
        source: &'a Source<'a>,
        input: Text,
        delimiter: u8,
        escape: QuoteEscape,
        trims: bool,
    ) -> Self {
        let quoting = !source.options.csv.no_quotes;
        let splitter = csv_core::ReaderBuilder::new()
            .delimiter(delimiter)
            .quoting(quoting)
            .escape((escape == QuoteEscape::Backslash).then_some(b'\\'))
            .build();
        Self {
            source,
            input,
            splitter,
            delimiter,
            escape,
            trims,
            bytes: vec![0; 1024],
            fields: Vec::new(),
            line: 1,
            next_line: 1,
        }
    }

    /// Returns the line on which the record starts.
    pub(super) fn line(&self) -> u64 {
        self.line
    }

    /// Returns the total size of the record's values.
    pub(super) fn bytes(&self) -> usize {
        self.fields.last().map_or(0, |(place, _)| place.end)
    }

    pub(super) fn width(&self) -> usize {
        self.fields.len()
    }

    /// Whether each field is in quotes.
    pub(super) fn quotes(&self) -> impl Iterator<Item = bool> {
        self.fields.iter().map(|(_, is_quoted)| *is_quoted)
    }

    /// Returns the record's values. An empty field is `None` unless it is quoted.
    pub(super) fn values(&self) -> Result<impl Iterator<Item = Option<&str>> + Clone> {
        let text = str::from_utf8(&self.bytes[..self.bytes()])
            .ok()
            .filter(|text| self.fields.iter().all(|(place, _)| text.is_char_boundary(place.end)))
            .filter(|text| self.source.is_decoded(text))
            .ok_or_else(|| self.source.wrong_encoding(self.line))?;
        Ok(self.fields.iter().map(|(place, is_quoted)| {
            let value = &text[place.clone()];
            let value = if self.trims && !is_quoted { value.trim_matches(' ') } else { value };
            (!value.is_empty() || *is_quoted).then_some(value)
        }))
    }

    /// Reads the next record that is not a blank line, and returns whether there was one.
    pub(super) fn advance(&mut self) -> Result<bool> {
        while self.split()? {
            if !matches!(&self.fields[..], [(place, false)] if self.bytes[place.clone()].trim_ascii().is_empty())
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Reads the next record, even if it is only spaces. Returns whether there was one, and the empty lines before it.
    pub(super) fn advance_over_lines(&mut self) -> Result<(bool, Range<u64>)> {
        let first = self.next_line;
        let is_there = self.split()?;
        if !is_there {
            self.next_line = self.next_line.max(self.splitter.line());
        }
        Ok((is_there, first..if is_there { self.line } else { self.next_line }))
    }

    pub(super) fn error(&self, cause: impl std::fmt::Display) -> Error {
        self.source.error_at(self.line, cause)
    }

    /// Reads a record that is one whole line in the buffer, and has no escape or stray quote. Most records are like that,
    /// and need no state machine. For any other record it consumes nothing, and returns `None`.
    fn split_simple_line(&mut self) -> Option<()> {
        // The header goes to the splitter, which treats its first input specially.
        (!self.trims && self.next_line > 1 && self.delimiter.is_ascii()).then_some(())?;
        let input = self.input.buffer();
        let breaks = input.iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
        let (line, after) =
            input[breaks..].split_at(memchr::memchr2(b'\r', b'\n', &input[breaks..])?);
        let ending = [&b"\n"[..], b"\r\n"].into_iter().find(|ending| after.starts_with(ending))?;
        let consumed = breaks + line.len() + ending.len();
        let has_quotes = !self.source.options.csv.no_quotes && memchr::memchr(b'"', line).is_some();
        (self.escape == QuoteEscape::Double || !line.contains(&b'\\')).then_some(())?;
        let mut start = 0;
        while start <= line.len() {
            let rest = &line[start..];
            if has_quotes && let Some(quoted) = rest.strip_prefix(b"\"") {
                let length = memchr::memchr(b'"', quoted)?;
                quoted.get(length + 1).is_none_or(|next| *next == self.delimiter).then_some(())?;
                self.fields.push((start + 1..start + 1 + length, true));
                start += length + 3;
            } else {
                let length =
                    rest.iter().position(|byte| *byte == self.delimiter).unwrap_or(rest.len());
                self.fields.push((start..start + length, false));
                start += length + 1;
            }
        }
        (self.fields.len() <= limits::COLUMNS).then_some(())?;
        self.bytes.resize(line.len().max(self.bytes.len()), 0);
        self.bytes[..line.len()].copy_from_slice(line);
        self.line =
            self.splitter.line() + memchr::memchr_iter(b'\n', &input[..breaks]).count() as u64;
        self.next_line = self.line + 1;
        self.splitter.set_line(self.next_line);
        self.input.consume(consumed);
        Some(())
    }

    fn split(&mut self) -> Result<bool> {
        self.fields.clear();
        if self.split_simple_line().is_some() {
            return Ok(true);
        }
        self.fields.clear();
        let mut len = 0;
        let mut raw = Raw::default();
        loop {
            let input = self.input.fill_buf().map_err(|cause| self.source.io_error(cause))?;
            // Skip leading spaces here, because the splitter recognises a quote only as a field's first byte.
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
            let is_quoted = raw.first == Some(b'"') && !self.source.options.csv.no_quotes;
            if is_quoted {
                // Before the first field, `taken` may start with line breaks.
                let field_bytes =
                    if raw.quoting == Quoting::Start { taken.trim_ascii_start() } else { taken };
                raw.quoting = field_bytes.iter().fold(raw.quoting, |state, byte| {
                    state.step(*byte, self.delimiter, self.escape)
                });
            }
            let ends_line = taken.ends_with(b"\n");
            self.input.consume(read);
            len += written;
            match outcome {
                ReadFieldResult::InputEmpty => {}
                ReadFieldResult::OutputFull if len >= MAX_RECORD_BYTES => {
                    return Err(self.source.too_long(self.line));
                }
                ReadFieldResult::OutputFull => self.bytes.resize(self.bytes.len() * 2, 0),
                ReadFieldResult::End => return Ok(false),
                ReadFieldResult::Field { record_end } => {
                    len = self.end_field(len, is_quoted, std::mem::take(&mut raw).quoting)?;
                    if record_end {
                        self.next_line = self.splitter.line() + u64::from(!ends_line);
                        return Ok(true);
                    }
                }
            }
        }
    }

    /// Adds the field that the splitter has written up to `end`, and returns the end of its value.
    fn end_field(&mut self, end: usize, is_quoted: bool, quoting: Quoting) -> Result<usize> {
        let spaces = quoting.end().map_err(|problem| {
            self.error(format!(
                "{problem}; if quotes are ordinary characters here, give {}",
                self.source.option("no_quotes")
            ))
        })?;
        if self.fields.len() == limits::COLUMNS {
            return Err(self.error(format!("it has more than {} fields", limits::COLUMNS)));
        }
        self.fields.push((self.bytes()..end - spaces, is_quoted));
        Ok(end - spaces)
    }
}
