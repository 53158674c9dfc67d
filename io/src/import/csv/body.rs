//! Reads the header of a CSV file, and then its rows as batches of text. Handles blank rows and repeated headers.

use std::collections::HashSet;
use std::ops::Range;

use arrow::array::{Array, StringArray, StringBuilder};
use fragmenta::Result;
use fragmenta_format::counted;

use super::layout::{Kind, Layout, kind_of};
use super::records::Records;
use crate::formulas::unescape;
use crate::import::source::{MAX_BATCH_ROWS, Source};

/// Returns the advice for a `part-` file of a Spark job whose first line may be a row, and not a header.
pub(super) fn no_header_advice(source: &Source<'_>) -> String {
    format!(
        "Spark writes no header unless told to, so give {}, or else {} 1",
        source.option("columns"),
        source.option("header_line")
    )
}

/// A batch of unparsed values, and the line number of each row.
pub(super) struct Texts {
    pub(super) columns: Vec<StringArray>,
    pub(super) lines: Vec<u64>,
}

impl Texts {
    pub(super) fn bytes(&self) -> usize {
        self.columns.iter().map(Array::get_array_memory_size).sum::<usize>()
            + size_of_val(&self.lines[..])
    }
}

pub(super) struct Body<'a> {
    source: &'a Source<'a>,
    records: Records<'a>,
    /// The column names as the file has them, so they may be empty or repeated.
    pub(super) header: Vec<String>,
    header_quotes: Vec<bool>,
    header_line: Option<u64>,
    skips_blank_rows: bool,
    /// In a file of one column, the empty lines that have been read but not yet turned into rows.
    empty_lines: Range<u64>,
    /// Whether `records` holds a record that has not been consumed.
    has_record: bool,
    blank_rows: u64,
    /// The number of rows with only delimiters since the last row with a value.
    last_blank_rows: u64,
    repeated_headers: u64,
    /// The last batch's row count and the bytes of each of its columns, to size the next batch's buffers.
    last_sizes: (usize, Vec<usize>),
}

impl<'a> Body<'a> {
    pub(super) fn open(
        source: &'a Source<'a>,
        layout: &Layout,
        activity: &'static str,
    ) -> Result<Self> {
        let options = &source.options.csv;
        let trims = options.trim.unwrap_or(layout.is_padded);
        let mut records =
            Records::new(source, source.text(activity)?, layout.delimiter, layout.escape, trims);
        (0..layout.titles).try_for_each(|_| records.advance().map(drop))?;
        let mut header = options.columns.clone();
        let mut header_line = None;
        if header.is_empty() {
            let is_there = records.advance()?;
            match options.header_line {
                Some(line) if !is_there || line != records.line() => {
                    return Err(source.error_at(line, "no header starts there"));
                }
                None if !is_there => {
                    return Err(source.error("it is empty, and a header is needed"));
                }
                _ => header_line = Some(records.line()),
            }
            header = records.values()?.map(|name| name.unwrap_or_default().trim().into()).collect();
        }
        if header.iter().any(|name| name.contains('\0')) {
            return Err(records.error(format!(
                "the header has NUL bytes; if the file is UTF-16, give {} utf-16le or utf-16be",
                source.option("encoding")
            )));
        }
        // Two kinds of unnamed column are normal: a row index at the start, and trailing delimiters at the end.
        let mut inner = header.iter().skip(1).rev().skip_while(|name| name.is_empty());
        if options.header_line.is_none() && inner.any(String::is_empty) {
            return Err(records.error(format!(
                "the header leaves columns unnamed; say which line is the header with {}",
                source.option("header_line")
            )));
        }
        let has_padding = layout.is_from_spreadsheet && header.len() > 1 && !options.keep_every_row;
        Ok(Self {
            source,
            header_quotes: records.quotes().collect(),
            records,
            header,
            header_line,
            skips_blank_rows: options.skip_blank_rows || has_padding,
            empty_lines: 0..0,
            has_record: false,
            blank_rows: 0,
            last_blank_rows: 0,
            repeated_headers: 0,
            last_sizes: Default::default(),
        })
    }

    /// Returns a unique, non-empty name for each column.
    pub(super) fn names(&self) -> Vec<String> {
        let unescapes = self.source.options.csv.escape_formulas.unwrap_or(true);
        let header: Vec<String> = self
            .header
            .iter()
            .map(|name| unescape(name).filter(|_| unescapes).unwrap_or(name).to_owned())
            .collect();
        let given: HashSet<&String> = header.iter().collect();
        let mut taken = HashSet::new();
        let unique = |(index, name): (usize, &String)| {
            let first =
                if name.is_empty() { format!("column_{}", index + 1) } else { name.clone() };
            let mut candidate = first.clone();
            let mut number = 1;
            while (candidate != *name && given.contains(&candidate))
                || !taken.insert(candidate.clone())
            {
                number += 1;
                candidate = format!("{first}_{number}");
            }
            candidate
        };
        header.iter().enumerate().map(unique).collect()
    }

    pub(super) fn next_batch(&mut self) -> Result<Option<Texts>> {
        self.source.context.monitor.check()?;
        let options = &self.source.options.csv;
        let width = self.header.len();
        let (rows, sizes) = &self.last_sizes;
        let builder = |column: usize| {
            StringBuilder::with_capacity(*rows, sizes.get(column).map_or(0, |size| size + size / 8))
        };
        let mut columns: Vec<StringBuilder> = (0..width).map(builder).collect();
        let (mut lines, mut bytes) = (Vec::new(), 0);
        while lines.len() < MAX_BATCH_ROWS && bytes < self.source.context.batch_bytes {
            if let Some(line) = self.next_empty_line()? {
                self.blank_rows += 1;
                if !self.skips_blank_rows {
                    columns[0].append_null();
                    lines.push(line);
                }
                continue;
            }
            if !std::mem::take(&mut self.has_record) {
                break;
            }
            let values = self.records.values()?;
            // A spreadsheet may put even empty cells in quotes.
            let is_blank = |value: &str| self.skips_blank_rows && value.trim().is_empty();
            if values.clone().flatten().all(is_blank) {
                self.blank_rows += 1;
                if self.skips_blank_rows {
                    continue;
                }
                if width > 1 {
                    self.last_blank_rows += 1;
                    columns.iter_mut().for_each(StringBuilder::append_null);
                    bytes += width * size_of::<i32>();
                    lines.push(self.records.line());
                    continue;
                }
            }
            self.last_blank_rows = 0;
            if width > 1 && !options.keep_every_row && self.repeats_header(values.clone()) {
                self.repeated_headers += 1;
                continue;
            }
            if self.records.width() < width
                || (self.records.width() > width
                    && values.clone().skip(width).any(|extra| extra.is_some()))
            {
                return Err(self.records.error(self.wrong_width_message()));
            }
            for (column, value) in columns.iter_mut().zip(values) {
                column.append_option(
                    value.filter(|value| options.nulls.iter().all(|null| null != value)),
                );
            }
            bytes += self.records.bytes() + width * size_of::<i32>();
            lines.push(self.records.line());
        }
        self.last_sizes =
            (lines.len(), columns.iter().map(|column| column.values_slice().len()).collect());
        let columns = columns.iter_mut().map(StringBuilder::finish).collect();
        Ok((!lines.is_empty()).then_some(Texts { columns, lines }))
    }

    /// Reads ahead to the next record. In a file of one column, each empty line before it is a row with a NULL.
    fn next_empty_line(&mut self) -> Result<Option<u64>> {
        if !self.has_record && self.empty_lines.is_empty() {
            (self.has_record, self.empty_lines) = match self.header.len() {
                1 => self.records.advance_over_lines()?,
                _ => (self.records.advance()?, 0..0),
            };
        }
        Ok(self.empty_lines.next())
    }

    /// Whether the record is the header again, as happens when files are concatenated.
    fn repeats_header<'v>(&self, values: impl Iterator<Item = Option<&'v str>>) -> bool {
        // Each of the concatenated files may start with its own byte-order mark.
        let bare =
            values.map(|value| value.unwrap_or_default().trim_start_matches('\u{feff}').trim());
        bare.eq(self.header.iter().map(String::as_str))
            && (self.header_line.is_none()
                || self.records.quotes().eq(self.header_quotes.iter().copied()))
    }

    fn wrong_width_message(&self) -> String {
        let found = counted(self.records.width(), "field");
        let expected = self.header.len();
        match self.header_line {
            Some(line) => format!(
                "it has {found}, and the header on line {line} has {expected}; if the header was misread, give {} or {}",
                self.source.option("header_line"),
                self.source.option("delimiter")
            ),
            None => {
                format!("it has {found}, and {} names {expected}", self.source.option("columns"))
            }
        }
    }

    /// Adds notes on how the header was found and which rows were skipped. Fails where a guess would not be safe.
    pub(super) fn note_guesses(&self, layout: &Layout, names: &[String]) -> Result<()> {
        let source = self.source;
        let options = &source.options.csv;
        let (skip, keep) = (source.option("skip_blank_rows"), source.option("keep_every_row"));
        if self.last_blank_rows > 1 && !options.keep_every_row {
            return Err(source.error(format!(
                "it ends in {} rows of bare delimiters, which may be a spreadsheet's padding or rows of NULLs; give {skip} or {keep}",
                self.last_blank_rows
            )));
        }
        if let (Some(line), None) = (self.header_line, options.header_line) {
            if layout.titles > 0 {
                source.note(format!(
                    "the header is on line {line} ({})",
                    source.option("header_line")
                ));
            }
            if self.header.iter().any(|name| kind_of(name) == Kind::Typed) {
                if source.is_part() {
                    return Err(source.error_at(
                        line,
                        format!("the header has numbers or dates; {}", no_header_advice(source)),
                    ));
                }
                source.warn_at(
                    line,
                    format!(
                        "the header has numbers or dates; if it is a row, give {}",
                        source.option("columns")
                    ),
                );
            }
        }
        if layout.is_padded && options.trim.is_none() {
            source.note(format!("spaces around values are dropped ({})", source.option("trim")));
        }
        for (name, unique) in self.header.iter().zip(names) {
            if !name.is_empty() && name != unique && unescape(name) != Some(unique) {
                source.note(format!("another column '{name}' is called '{unique}'"));
            }
        }
        let blank_rows = counted(self.blank_rows, "blank row");
        match self.skips_blank_rows {
            _ if self.blank_rows == 0 || options.keep_every_row || options.skip_blank_rows => {}
            true => source.note(format!("skipped {blank_rows} ({keep})")),
            false => source.note(format!("read {blank_rows} as NULLs ({skip})")),
        }
        if self.repeated_headers > 0 {
            source.note(format!(
                "skipped {} ({keep})",
                counted(self.repeated_headers, "repeated header")
            ));
        }
        Ok(())
    }
}
