//! Writes the rows of `COPY … TO STDOUT`.

use fragmenta_postgres::error::Result;
use fragmenta_postgres::{Cells, Column};

use super::{ESCAPES, Format, Kind, SIGNATURE};

impl Format {
    /// Returns what comes before the rows.
    pub(crate) fn header(&self, columns: &[Column]) -> Vec<u8> {
        let mut out = Vec::new();
        if self.is_binary() {
            out.extend([SIGNATURE, &[0; 8]].concat());
        } else if self.has_header {
            for (position, column) in columns.iter().enumerate() {
                out.extend((position > 0).then_some(self.delimiter));
                self.write_value(column.name.as_bytes(), &mut out);
            }
            out.push(b'\n');
        }
        out
    }

    /// What ends binary data.
    pub(crate) const TRAILER: &[u8] = &[0xFF; 2];

    pub(crate) fn write_row(&self, columns: &[Cells], row: usize, out: &mut Vec<u8>) -> Result<()> {
        if self.is_binary() {
            return Cells::write_row(columns, row, out);
        }
        let mut text = Vec::new();
        for (position, cells) in columns.iter().enumerate() {
            out.extend((position > 0).then_some(self.delimiter));
            if cells.is_null(row) {
                out.extend(self.null.as_bytes());
            } else {
                text.clear();
                cells.write(row, &mut text)?;
                self.write_value(&text, out);
            }
        }
        out.push(b'\n');
        Ok(())
    }

    fn write_value(&self, text: &[u8], out: &mut Vec<u8>) {
        if self.kind == Kind::Text {
            for byte in text {
                match ESCAPES.iter().find(|(_, control)| control == byte) {
                    Some((letter, _)) => out.extend([b'\\', *letter]),
                    None if [b'\\', self.delimiter].contains(byte) => out.extend([b'\\', *byte]),
                    None => out.push(*byte),
                }
            }
            return;
        }
        let is_special = |byte: &u8| [self.delimiter, self.quote, b'\r', b'\n'].contains(byte);
        if text != self.null.as_bytes() && text != b"\\." && !text.iter().any(is_special) {
            return out.extend(text);
        }
        out.push(self.quote);
        for byte in text {
            out.extend(
                [self.quote, self.escape]
                    .contains(byte)
                    .then_some(self.escape)
                    .into_iter()
                    .chain([*byte]),
            );
        }
        out.push(self.quote);
    }
}
