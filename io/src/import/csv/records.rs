//! Splits text into records and fields.

use std::io::BufRead;
use std::ops::Range;

use csv_core::ReadFieldResult;
use fragmenta::{Error, Result};
use fragmenta_format::limits;

use super::quoting::Quoting;

use crate::import::options::QuoteEscape;
use crate::import::source::{MAX_RECORD_BYTES, Source};

pub(super) struct Records<'a> {
    source: &'a Source<'a>,
    input: Box<dyn BufRead>,
    splitter: csv_core::Reader,
    delimiter: u8,
    escape: QuoteEscape,
    trims: bool,
    /// The last record: its fields end to end, where each ends and whether it was quoted, and its first line.
    bytes: Vec<u8>,
    fields: Vec<(usize, bool)>,
    line: u64,
    /// The line after the last record.
    next_line: u64,
}

/// What has been read of one field, before its quotes were taken off.
#[derive(Default)]
struct Raw {
    first: Option<u8>,
    quoting: Quoting,
}

impl<'a> Records<'a> {
    pub(super) fn new(
        source: &'a Source<'a>,
        input: Box<dyn BufRead>,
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
        let (bytes, fields) = (vec![0; 1024], Vec::new());
        Self {
            source,
            input,
            splitter,
            delimiter,
            escape,
            trims,
            bytes,
            fields,
            line: 1,
            next_line: 1,
        }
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

    /// Whether each field is in quotes.
    pub(super) fn quotes(&self) -> impl Iterator<Item = bool> {
        self.fields.iter().map(|(_, is_quoted)| *is_quoted)
    }

    /// The record's fields. An empty one is `None` unless it is in quotes.
    pub(super) fn values(&self) -> Result<impl Iterator<Item = Option<&str>> + Clone> {
        let text = str::from_utf8(&self.bytes[..self.bytes()])
            .ok()
            .filter(|text| self.fields.iter().all(|(end, _)| text.is_char_boundary(*end)))
            .ok_or_else(|| self.error("it is not UTF-8; name its encoding with --encoding"))?;
        // A decoder puts this character in the place of bytes that it cannot read.
        let encoding = self.source.encoding;
        if encoding.output_encoding() != encoding_rs::UTF_8
            && text.contains(char::REPLACEMENT_CHARACTER)
        {
            return Err(self.error(format!(
                "it is not {}; name its encoding with --encoding",
                encoding.name()
            )));
        }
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

    /// Reads the next record, also one of only spaces. Says whether there was one, and which empty lines it passed.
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
            let is_quoted = raw.first == Some(b'"') && !self.source.options.csv.no_quotes;
            if is_quoted {
                // Before the first field, `taken` may start with line breaks.
                let own =
                    if raw.quoting == Quoting::Start { taken.trim_ascii_start() } else { taken };
                raw.quoting = own.iter().fold(raw.quoting, |state, byte| {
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

    /// Adds the field that the splitter has written up to `end`, and gives the end of its value.
    fn end_field(&mut self, end: usize, is_quoted: bool, quoting: Quoting) -> Result<usize> {
        let spaces = quoting.end().map_err(|problem| {
            self.error(format!(
                "{problem}; if quotes are ordinary characters here, give --no-quotes"
            ))
        })?;
        if self.fields.len() == limits::COLUMNS {
            return Err(self.error(format!("it has more than {} fields", limits::COLUMNS)));
        }
        self.fields.push((end - spaces, is_quoted));
        Ok(end - spaces)
    }
}
