//! Finds a file's delimiter and its header, from its first records.

use std::io::{BufReader, Cursor, Read};

use fragmenta::Result;

use super::notation::Notation;
use super::records::Records;
use crate::formats::Format;
use crate::import::guess::Guess;
use crate::import::options::QuoteEscape;
use crate::import::source::Source;

const SAMPLE_BYTES: u64 = 1 << 20;
const SAMPLE_RECORDS: usize = 100;

/// The delimiters to try. If several fit a file equally well, the last one wins.
const DELIMITERS: &[u8] = b"|,;\t";

pub(super) struct Layout {
    pub(super) delimiter: u8,
    /// The number of records above the header.
    pub(super) titles: usize,
    /// Whether a space follows each delimiter of the header.
    pub(super) is_padded: bool,
    pub(super) escape: QuoteEscape,
    /// Whether a title or CRLF line endings suggest that a spreadsheet saved the file. From a spreadsheet, a row of
    /// only delimiters is padding. From a database or a data frame, it is a row of NULLs.
    pub(super) is_from_spreadsheet: bool,
}

struct Record {
    line: u64,
    cells: Vec<String>,
}

impl Record {
    fn filled(&self) -> impl Iterator<Item = &String> {
        self.cells.iter().filter(|cell| !cell.trim().is_empty())
    }
}

pub(super) fn find(source: &Source<'_>, escape: QuoteEscape) -> Result<Layout> {
    let mut start = Vec::new();
    let read = source.text("opening")?.take(SAMPLE_BYTES).read_to_end(&mut start);
    read.map_err(|cause| source.io_error(cause))?;
    // Excel names the delimiter in a first line such as `sep=;`.
    let named = match start[..] {
        [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] => Some(delimiter),
        _ => None,
    };
    let options = &source.options.csv;
    let known = options.delimiter.or(named).or((source.format == Format::Tsv).then_some(b'\t'));

    let has_crlf =
        start.split(|byte| *byte == b'\n').next().is_some_and(|line| line.ends_with(b"\r"));
    let with = |delimiter: u8| {
        let records = sample(source, &start, delimiter, escape);
        let first = usize::from(named.is_some()).min(records.len());
        let titles = match options.header_line {
            Some(line) => records.partition_point(|record| record.line < line),
            None if options.columns.is_empty() => first + titles_in(&records[first..]).unwrap_or(0),
            None => first,
        };
        let header = records.get(titles).map_or(&[][..], |header| &header.cells);
        let alike = records[titles..].iter().filter(|record| record.cells.len() == header.len());
        let is_padded = header.len() > 1 && header[1..].iter().all(|name| name.starts_with(' '));
        let fit = (header.len() > 1).then(|| (alike.count(), header.len()));
        (
            fit,
            Layout {
                delimiter,
                titles,
                is_padded,
                escape,
                is_from_spreadsheet: titles > 0 || has_crlf,
            },
        )
    };
    let tried = DELIMITERS.iter().filter(|_| known.is_none()).map(|delimiter| with(*delimiter));
    let best = tried.filter(|(fit, _)| fit.is_some()).max_by_key(|(fit, _)| *fit);
    Ok(best.unwrap_or_else(|| with(known.unwrap_or(b','))).1)
}

/// Returns the first records of the file. An error only ends the sample, because `delimiter` may be the wrong one.
fn sample(source: &Source<'_>, start: &[u8], delimiter: u8, escape: QuoteEscape) -> Vec<Record> {
    let mut records = Records::new(
        source,
        BufReader::new(Box::new(Cursor::new(start.to_vec()))),
        delimiter,
        escape,
        false,
    );
    let next = || {
        records.advance().ok().filter(|is_there| *is_there)?;
        let cells = records.values().ok()?.map(|cell| cell.unwrap_or_default().to_owned());
        Some(Record { line: records.line(), cells: cells.collect() })
    };
    let above = source.options.csv.header_line.unwrap_or(0) as usize;
    std::iter::from_fn(next).take(SAMPLE_RECORDS.saturating_add(above)).collect()
}

/// Returns the number of title records above the header, if there is evidence of any.
///
/// The candidate header is the first record with a value in every column. It must hold only text, and either
/// follow a blank line or stand above a column of numbers or dates.
fn titles_in(records: &[Record]) -> Option<usize> {
    let as_wide = |width: usize| records.iter().filter(move |record| record.cells.len() == width);
    let widths = records.iter().map(|record| record.cells.len()).filter(|width| *width > 1);
    let width = widths.max_by_key(|width| (as_wide(*width).count(), *width))?;
    let full = as_wide(width).map(|record| record.filled().count()).max()?;
    // The first column may be a row index, which has no name.
    let is_full = |record: &Record| {
        let filled = record.filled().count();
        filled > 0 && filled + usize::from(record.cells[0].trim().is_empty()) >= full
    };
    let index = records.iter().position(is_full)?;
    let above = records[..index].last()?;
    let header = &records[index];
    let body = &records[index + 1..];

    let is_set_apart = above.filled().count() == 0 || above.line + 1 < header.line;
    let heads_a_type = (0..width).any(|column| {
        let cells = || body.iter().filter_map(|record| record.cells.get(column));
        cells().any(|cell| kind_of(cell) == Kind::Typed)
            && cells().all(|cell| kind_of(cell) != Kind::Text)
            && header.cells.get(column).is_some_and(|name| kind_of(name) == Kind::Text)
    });
    let is_names = header.filled().all(|name| kind_of(name) == Kind::Text);
    let has_rows = body.iter().any(|record| record.cells.len() >= width);
    (header.cells.len() == width && is_names && has_rows && (is_set_apart || heads_a_type))
        .then_some(index)
}

#[derive(PartialEq)]
pub(super) enum Kind {
    Missing,
    Text,
    /// A number or a date, in any spelling.
    Typed,
}

pub(super) fn kind_of(text: &str) -> Kind {
    let meanings = Notation::both(None, None).map(|notation| notation.standard(text));
    let mut types = meanings.iter().flatten().map(|meaning| Guess::of_text(meaning));
    match types.find(|guess| !matches!(guess, Guess::Text | Guess::Boolean)) {
        Some(Guess::Null) => Kind::Missing,
        Some(_) => Kind::Typed,
        None => Kind::Text,
    }
}
