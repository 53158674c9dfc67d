//! Splits the data of `COPY … FROM STDIN` into rows. A client may cut the data anywhere.

use fragmenta_postgres::Fields;
use fragmenta_postgres::error::{Failure, PAST_LIMIT, Result};

use super::{ESCAPES, Format, Kind, SIGNATURE};
use crate::limits::MESSAGE_BYTES;

/// The values of a row, in which `None` is NULL.
pub(crate) type Row = Vec<Option<Vec<u8>>>;

pub(crate) struct RowReader {
    format: Format,
    /// The start of a row that is not yet complete.
    pending: Vec<u8>,
    /// The size that `pending` must reach before it is parsed again. It doubles, so a long row takes linear time.
    retry_at: usize,
    is_at_start: bool,
    /// Whether the mark that ends the data has come.
    has_ended: bool,
}

fn malformed(message: &str) -> Failure {
    Failure::new("22P04", message)
}

impl RowReader {
    pub(crate) fn new(format: Format) -> Self {
        Self { format, pending: Vec::new(), retry_at: 0, is_at_start: true, has_ended: false }
    }

    /// Takes more `data`, and passes each row that is now complete to `visit`.
    pub(crate) fn push(&mut self, data: &[u8], visit: impl FnMut(Row) -> Result<()>) -> Result<()> {
        self.pending.extend(data);
        if self.pending.len() >= self.retry_at.min(MESSAGE_BYTES) {
            self.parse(visit)?;
        }
        match self.pending.len() {
            ..=MESSAGE_BYTES => Ok(()),
            _ => Err(Failure::new(
                PAST_LIMIT,
                format!("a row of COPY has more than {MESSAGE_BYTES} bytes, which is the limit"),
            )),
        }
    }

    /// Passes the last rows to `visit`. The last line needs no line break.
    pub(crate) fn finish(mut self, mut visit: impl FnMut(Row) -> Result<()>) -> Result<()> {
        self.parse(&mut visit)?;
        if !self.pending.is_empty() && !self.format.is_binary() {
            self.pending.push(b'\n');
            self.parse(visit)?;
        }
        if self.pending.is_empty() {
            Ok(())
        } else {
            Err(malformed("the data of COPY ends within a row"))
        }
    }

    fn parse(&mut self, mut visit: impl FnMut(Row) -> Result<()>) -> Result<()> {
        let mut rest = &self.pending[..];
        while !rest.is_empty() {
            if self.has_ended {
                // Rows after the mark would be lost in silence.
                if !rest.trim_ascii().is_empty() {
                    return Err(malformed("the data of COPY goes on after its end mark"));
                }
                rest = &[];
                break;
            }
            let step = match self.format.kind {
                Kind::Binary if self.is_at_start => binary_header(rest)?,
                Kind::Binary => binary_row(rest),
                _ => match rest
                    .strip_prefix("\u{FEFF}".as_bytes())
                    .filter(|_| self.is_at_start)
                    .unwrap_or(rest)
                {
                    [b'\\', b'.', b'\n', after @ ..] | [b'\\', b'.', b'\r', b'\n', after @ ..] => {
                        Some((Step::End, after))
                    }
                    line if self.format.kind == Kind::Csv => self.format.csv_row(line),
                    line => self.format.text_row(line),
                },
            };
            let Some((step, after)) = step else { break };
            match step {
                Step::Row(_) if self.is_at_start && self.format.has_header => {}
                Step::Row(row) => visit(row)?,
                Step::Header => {}
                Step::End => self.has_ended = true,
            }
            (rest, self.is_at_start) = (after, false);
        }
        self.retry_at = rest.len() * 2;
        self.pending.drain(..self.pending.len() - rest.len());
        Ok(())
    }
}

enum Step {
    Header,
    Row(Row),
    End,
}

/// What some data starts with, and the data after it. `None` means that more data is needed.
type Parsed<'a> = Option<(Step, &'a [u8])>;

fn binary_header(data: &[u8]) -> Result<Parsed<'_>> {
    let mut fields = Fields::new(data);
    match (fields.bytes(SIGNATURE.len()), fields.int32(), fields.value()) {
        (Ok(SIGNATURE), Ok(0..=0xFFFF), Ok(_)) => {
            Ok(Some((Step::Header, &data[data.len() - fields.remaining()..])))
        }
        (_, Err(_), _) | (Err(_), ..) | (Ok(SIGNATURE), _, Err(_)) => Ok(None),
        _ => Err(malformed("the data is not in the binary format of COPY")),
    }
}

fn binary_row(data: &[u8]) -> Parsed<'_> {
    let mut fields = Fields::new(data);
    let step = match fields.int16().ok()? {
        ..0 => Step::End,
        count => Step::Row(
            (0..count)
                .map(|_| Some(fields.value().ok()?.map(<[u8]>::to_vec)))
                .collect::<Option<_>>()?,
        ),
    };
    Some((step, &data[data.len() - fields.remaining()..]))
}

/// Returns the length of the line break that `data` starts with, if it does.
fn line_break(data: &[u8]) -> Option<usize> {
    [&b"\n"[..], b"\r\n"].iter().find(|mark| data.starts_with(mark)).map(|mark| mark.len())
}

impl Format {
    fn text_row<'a>(&self, data: &'a [u8]) -> Parsed<'a> {
        let (mut row, mut value, mut start, mut at) = (Row::new(), Vec::new(), 0, 0);
        loop {
            let (byte, end) = (*data.get(at)?, line_break(&data[at..]));
            if byte == self.delimiter || end.is_some() {
                row.push(
                    Some(std::mem::take(&mut value))
                        .filter(|_| &data[start..at] != self.null.as_bytes()),
                );
                if let Some(length) = end {
                    return Some((Step::Row(row), &data[at + length..]));
                }
                start = at + 1;
            } else if byte == b'\\' {
                let (byte, width) = unescape(&data[at + 1..])?;
                value.push(byte);
                at += width;
            } else {
                value.push(byte);
            }
            at += 1;
        }
    }

    fn csv_row<'a>(&self, data: &'a [u8]) -> Parsed<'a> {
        let (mut row, mut value, mut at) = (Row::new(), Vec::new(), 0);
        let (mut is_in_quotes, mut had_quotes) = (false, false);
        loop {
            let (byte, end) = (*data.get(at)?, line_break(&data[at..]));
            if is_in_quotes
                && byte == self.escape
                && [self.quote, self.escape].contains(data.get(at + 1)?)
            {
                at += 1;
                value.push(data[at]);
            } else if byte == self.quote {
                (is_in_quotes, had_quotes) = (!is_in_quotes, true);
            } else if !is_in_quotes && (byte == self.delimiter || end.is_some()) {
                let is_null = !std::mem::take(&mut had_quotes) && value == self.null.as_bytes();
                row.push(Some(std::mem::take(&mut value)).filter(|_| !is_null));
                if let Some(length) = end {
                    return Some((Step::Row(row), &data[at + length..]));
                }
            } else {
                value.push(byte);
            }
            at += 1;
        }
    }
}

/// Reads what follows a backslash. Returns the byte that it stands for, and its own length.
fn unescape(data: &[u8]) -> Option<(u8, usize)> {
    let number = |skipped: usize, most: usize, radix: u32| {
        let digits =
            data[skipped..].iter().take(most).map_while(|digit| char::from(*digit).to_digit(radix));
        let (value, count) =
            digits.fold((0, 0), |(value, count), digit| (value * radix + digit, count + 1));
        (count > 0).then_some((value as u8, skipped + count))
    };
    let first = *data.first()?;
    let named =
        ESCAPES.iter().find(|(letter, _)| *letter == first).map_or(first, |(_, control)| *control);
    if first == b'x' { number(1, 2, 16) } else { number(0, 3, 8) }.or(Some((named, 1)))
}
