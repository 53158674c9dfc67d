//! A file's header, and the rows below it.

use std::collections::HashSet;

use arrow::array::{StringArray, StringBuilder};
use fragmenta::Result;

use super::layout::{Kind, Layout, kind_of};
use super::records::Records;
use crate::import::source::Source;
use crate::import::{BATCH_BYTES, BATCH_ROWS};
use crate::terminal::count;

/// The text in each column of some rows, and the line of each row.
pub(super) struct Texts {
    pub(super) columns: Vec<StringArray>,
    pub(super) lines: Vec<u64>,
}

pub(super) struct Body<'a> {
    source: &'a Source<'a>,
    records: Records<'a>,
    /// As the file has them, so they may be empty or repeat.
    pub(super) header: Vec<String>,
    header_line: Option<u64>,
    blank_rows: u64,
    repeated_headers: u64,
}

impl<'a> Body<'a> {
    pub(super) fn open(
        source: &'a Source<'a>,
        layout: &Layout,
        activity: &'static str,
    ) -> Result<Self> {
        let hints = &source.hints.csv;
        let trims = hints.trim.unwrap_or(layout.is_padded);
        let mut records = Records::new(source, source.text(activity)?, layout.delimiter, trims);
        (0..layout.titles).try_for_each(|_| records.advance().map(drop))?;
        let (mut header, mut header_line) = (hints.columns.clone(), None);
        if header.is_empty() {
            let is_there = records.advance()?;
            match hints.header_line {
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
        // An unnamed first column is a row index, and unnamed last ones come of trailing delimiters.
        let inner = header.iter().skip(1).rev().skip_while(|name| name.is_empty());
        if hints.header_line.is_none() && inner.into_iter().any(String::is_empty) {
            return Err(records.error(
                "the header leaves columns unnamed; say which line is the header with --header-line",
            ));
        }
        Ok(Self { source, records, header, header_line, blank_rows: 0, repeated_headers: 0 })
    }

    /// A name of its own for each column.
    pub(super) fn names(&self) -> Vec<String> {
        let given: HashSet<&String> = self.header.iter().collect();
        let mut taken = HashSet::new();
        let unique = |(at, name): (usize, &String)| {
            let first = if name.is_empty() { format!("column_{}", at + 1) } else { name.clone() };
            let (mut own, mut number) = (first.clone(), 1);
            while (own != *name && given.contains(&own)) || !taken.insert(own.clone()) {
                number += 1;
                own = format!("{first}_{number}");
            }
            own
        };
        self.header.iter().enumerate().map(unique).collect()
    }

    pub(super) fn next_batch(&mut self) -> Result<Option<Texts>> {
        self.source.work.monitor.check()?;
        let (hints, width) = (&self.source.hints.csv, self.header.len());
        let mut columns: Vec<StringBuilder> =
            (0..width).map(|_| StringBuilder::with_capacity(0, 0)).collect();
        let (mut lines, mut bytes) = (Vec::new(), 0);
        while lines.len() < BATCH_ROWS && bytes < BATCH_BYTES && self.records.advance()? {
            let values = self.records.values()?;
            if self.records.width() > 1 && !hints.keep_every_row {
                if values.clone().flatten().all(|value| value.trim().is_empty()) {
                    self.blank_rows += 1;
                    continue;
                }
                // Where files were joined, the byte-order mark of each is still there.
                let bare = values
                    .clone()
                    .map(|value| value.unwrap_or_default().trim_start_matches('\u{feff}').trim());
                if bare.eq(self.header.iter().map(String::as_str)) {
                    self.repeated_headers += 1;
                    continue;
                }
            }
            if self.records.width() < width
                || values.clone().skip(width).any(|extra| extra.is_some())
            {
                return Err(self.records.error(self.misfit()));
            }
            for (column, value) in columns.iter_mut().zip(values) {
                column.append_option(
                    value.filter(|value| hints.nulls.iter().all(|null| null != value)),
                );
            }
            bytes += self.records.bytes() + width * size_of::<i32>();
            lines.push(self.records.line());
        }
        let columns = columns.iter_mut().map(StringBuilder::finish).collect();
        Ok((!lines.is_empty()).then_some(Texts { columns, lines }))
    }

    fn misfit(&self) -> String {
        let (found, expected) = (count(self.records.width() as u64, "field"), self.header.len());
        match self.header_line {
            Some(line) => format!(
                "it has {found}, and the header on line {line} has {expected}; if the header was misread, give --header-line or --delimiter"
            ),
            None => format!("it has {found}, and --columns names {expected}"),
        }
    }

    /// Says what was guessed of the header, and which rows were left out.
    pub(super) fn note_guesses(&self, layout: &Layout, names: &[String]) {
        let (source, hints) = (self.source, &self.source.hints.csv);
        if let (Some(line), None) = (self.header_line, hints.header_line) {
            if layout.titles > 0 {
                source.note(format!("the header is on line {line} (--header-line)"));
            }
            if self.header.iter().any(|name| kind_of(name) == Kind::Typed) {
                source.warn_at(
                    line,
                    "the header has numbers or dates; if it is a row, give --columns",
                );
            }
        }
        if layout.is_padded && hints.trim.is_none() {
            source.note("spaces around values are dropped (--trim)");
        }
        for (name, own) in self.header.iter().zip(names) {
            if !name.is_empty() && name != own {
                source.note(format!("another column '{name}' is called '{own}'"));
            }
        }
        for (rows, kind) in
            [(self.blank_rows, "blank row"), (self.repeated_headers, "repeated header")]
        {
            if rows > 0 {
                source.note(format!("skipped {} (--keep-every-row)", count(rows, kind)));
            }
        }
    }
}
