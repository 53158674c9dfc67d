//! CSV and TSV, with a header.

use std::io::{BufRead, Cursor, Read};

use arrow::array::{Array, RecordBatch, StringArray, StringBuilder};
use arrow::datatypes::{DataType, Field, Fields, Schema};
use csv_core::ReadFieldResult;
use fragmenta::Result;

use super::source::Source;
use super::{BATCH_BYTES, BATCH_ROWS, Batches, columns_for, guess, parse};
use crate::formats::Format;
use crate::terminal::{count, tell};

/// How much of a file is searched for its delimiter.
const HEADER_BYTES: u64 = 64 << 10;

pub(super) fn parse_delimiter(text: &str) -> Result<u8, String> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
        _ => Err("it must be 'tab', or one ASCII character other than a quote or a line break"
            .to_owned()),
    }
}

pub(super) fn survey(source: &Source) -> Result<Fields> {
    let mut records = Records::open(source, "checking types")?;
    let mut guesses: Vec<Guess> = records.names.iter().map(|_| Guess::default()).collect();
    while let Some((columns, lines)) = records.next_batch()? {
        for (guess, texts) in guesses.iter_mut().zip(columns) {
            texts
                .iter()
                .zip(&lines)
                .filter_map(|(text, line)| Some((text?, *line)))
                .for_each(|(text, line)| guess.see(text, line));
        }
    }
    let field = |(name, guess): (String, Guess)| {
        if let Some((line, text)) = guess.first_text.filter(|_| guess.typed > guess.texts) {
            tell(format_args!(
                "warning: {}",
                source.error_at(
                    line,
                    format!("'{text}' makes column '{name}' text, which most of it is not")
                )
            ));
        }
        Field::new(name, guess.data_type.unwrap_or(DataType::Null), true)
    };
    Ok(records.names.into_iter().zip(guesses).map(field).collect())
}

/// What the values of one column have shown so far.
#[derive(Default)]
struct Guess {
    data_type: Option<DataType>,
    typed: u64,
    texts: u64,
    first_text: Option<(u64, String)>,
}

impl Guess {
    fn see(&mut self, text: &str, line: u64) {
        let own = guess::type_of_text(text);
        match own {
            DataType::Null => return,
            DataType::Utf8 => {
                self.texts += 1;
                self.first_text.get_or_insert_with(|| (line, text.to_owned()));
            }
            _ => self.typed += 1,
        }
        self.data_type =
            Some(self.data_type.as_ref().map_or(own.clone(), |so_far| guess::merge(so_far, &own)));
    }
}

pub(super) fn read<'a>(source: &'a Source, table: &Schema) -> Result<Batches<'a>> {
    let mut records = Records::open(source, "importing")?;
    let schema = columns_for(records.names.iter().map(String::as_str), table)
        .map_err(|cause| source.error(cause))?;
    let typed = move |(columns, lines): (Vec<StringArray>, Vec<u64>)| {
        let columns = columns.iter().zip(schema.fields()).map(|(texts, field)| {
            parse::or_blame(texts.len(), |rows| {
                parse::parse(&texts.slice(rows.start, rows.len()), field)
            })
            .map_err(|row| {
                source.error_at(
                    lines[row],
                    parse::misfit(
                        field,
                        texts.is_valid(row).then(|| format!("'{}'", texts.value(row))),
                    ),
                )
            })
        });
        Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?)
    };
    Ok(Box::new(
        std::iter::from_fn(move || records.next_batch().transpose())
            .map(move |batch| batch.and_then(&typed)),
    ))
}

/// Splits a file into records. An empty field is NULL unless it is in quotes.
struct Records<'a> {
    source: &'a Source,
    input: Box<dyn BufRead>,
    splitter: csv_core::Reader,
    names: Vec<String>,
    /// The last record: its fields end to end, where each ends and whether it was quoted, and its first line.
    bytes: Vec<u8>,
    fields: Vec<(usize, bool)>,
    line: u64,
}

impl<'a> Records<'a> {
    fn open(source: &'a Source, activity: &'static str) -> Result<Self> {
        let mut input = source.text(activity)?;
        let mut start = Vec::new();
        input
            .by_ref()
            .take(HEADER_BYTES)
            .read_to_end(&mut start)
            .map_err(|cause| source.error(cause))?;
        let delimiter = source.delimiter.unwrap_or_else(|| {
            if source.format == Format::Tsv { b'\t' } else { delimiter_of(&start) }
        });
        let input = Box::new(Cursor::new(start).chain(input));
        let splitter = csv_core::ReaderBuilder::new().delimiter(delimiter).build();
        let mut records = Self {
            source,
            input,
            splitter,
            names: Vec::new(),
            bytes: vec![0; 1024],
            fields: Vec::new(),
            line: 1,
        };
        if !records.advance()? {
            return Err(source.error("it is empty, and a header is needed"));
        }
        let named = |(at, name): (usize, Option<&str>)| {
            name.map(str::trim)
                .filter(|name| !name.is_empty())
                .map_or(format!("column_{}", at + 1), str::to_owned)
        };
        // An unnamed first column is a row index, and an unnamed last one comes of a trailing delimiter.
        let inner = records.fields.len().saturating_sub(2);
        if records
            .values()?
            .skip(1)
            .take(inner)
            .any(|name| name.is_none_or(|name| name.trim().is_empty()))
        {
            return Err(source.error_at(
                records.line,
                "the header leaves columns unnamed; remove any title above it",
            ));
        }
        let names: Vec<String> = records.values()?.enumerate().map(named).collect();
        if let Some((_, name)) =
            names.iter().enumerate().find(|(at, name)| names[..*at].contains(name))
        {
            return Err(
                source.error_at(records.line, format!("the header has the column '{name}' twice"))
            );
        }
        Ok(Self { names, ..records })
    }

    /// The text in each column of some records, and the line of each record.
    fn next_batch(&mut self) -> Result<Option<(Vec<StringArray>, Vec<u64>)>> {
        self.source.work.monitor.check()?;
        let mut columns: Vec<StringBuilder> =
            self.names.iter().map(|_| StringBuilder::new()).collect();
        let (mut lines, mut bytes) = (Vec::new(), 0);
        while lines.len() < BATCH_ROWS && bytes < BATCH_BYTES && self.advance()? {
            if self.fields.len() != columns.len() {
                let (found, expected) = (count(self.fields.len() as u64, "field"), columns.len());
                return Err(self.source.error_at(
                    self.line,
                    format!("it has {found}, and the header (the first line) has {expected}"),
                ));
            }
            columns
                .iter_mut()
                .zip(self.values()?)
                .for_each(|(column, value)| column.append_option(value));
            bytes += self.len();
            lines.push(self.line);
        }
        Ok((!lines.is_empty())
            .then(|| (columns.iter_mut().map(StringBuilder::finish).collect(), lines)))
    }

    fn len(&self) -> usize {
        self.fields.last().map_or(0, |(end, _)| *end)
    }

    fn values(&self) -> Result<impl Iterator<Item = Option<&str>>> {
        let text = str::from_utf8(&self.bytes[..self.len()])
            .ok()
            .filter(|text| self.fields.iter().all(|(end, _)| text.is_char_boundary(*end)));
        let text = text.ok_or_else(|| {
            self.source.error_at(self.line, "it is not UTF-8; save the file in that encoding")
        })?;
        let starts = std::iter::once(0).chain(self.fields.iter().map(|(end, _)| *end));
        Ok(starts.zip(&self.fields).map(|(start, (end, is_quoted))| {
            (start < *end || *is_quoted).then(|| &text[start..*end])
        }))
    }

    /// Reads the next record that is not a blank line, and says whether there was one.
    fn advance(&mut self) -> Result<bool> {
        while self.split()? {
            if !matches!(self.fields[..], [(end, false)] if self.bytes[..end].trim_ascii().is_empty())
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn split(&mut self) -> Result<bool> {
        self.fields.clear();
        let (mut len, mut first_byte, mut quotes) = (0, None, 0);
        loop {
            let input = self.input.fill_buf().map_err(|cause| self.source.error(cause))?;
            let line = self.splitter.line();
            let (outcome, read, written) = self.splitter.read_field(input, &mut self.bytes[len..]);
            if first_byte.is_none() {
                let breaks = input[..read]
                    .iter()
                    .take_while(|byte| self.fields.is_empty() && matches!(byte, b'\r' | b'\n'));
                let (skipped, lines) = breaks.fold((0, 0), |(all, lines), byte| {
                    (all + 1, lines + u64::from(*byte == b'\n'))
                });
                first_byte = input[..read].get(skipped).copied();
                self.line = if self.fields.is_empty() { line + lines } else { self.line };
            }
            let is_quoted = first_byte == Some(b'"');
            quotes += if is_quoted {
                input[..read].iter().filter(|byte| **byte == b'"').count()
            } else {
                0
            };
            self.input.consume(read);
            len += written;
            match outcome {
                ReadFieldResult::InputEmpty => {}
                ReadFieldResult::OutputFull if len > i32::MAX as usize / 2 => {
                    return Err(self.source.error_at(self.line, "it is longer than 1 GiB"));
                }
                ReadFieldResult::OutputFull => self.bytes.resize(self.bytes.len() * 2, 0),
                ReadFieldResult::End => return Ok(false),
                // The splitter would take the rest of the file for one value.
                ReadFieldResult::Field { .. } if quotes % 2 == 1 => {
                    return Err(self
                        .source
                        .error_at(self.line, "a quote is opened and not closed"));
                }
                ReadFieldResult::Field { record_end } => {
                    self.fields.push((len, is_quoted));
                    (first_byte, quotes) = (None, 0);
                    if record_end {
                        return Ok(true);
                    }
                }
            }
        }
    }
}

/// The delimiter that the header uses most, outside quotes.
fn delimiter_of(start: &[u8]) -> u8 {
    let unquoted = start.trim_ascii_start().split(|byte| *byte == b'"').step_by(2).flatten();
    let header: Vec<u8> =
        unquoted.copied().take_while(|byte| !matches!(byte, b'\r' | b'\n')).collect();
    // Of equals, the last is taken.
    b"|\t;,"
        .iter()
        .copied()
        .max_by_key(|delimiter| header.iter().filter(|byte| *byte == delimiter).count())
        .unwrap_or(b',')
}
