//! The three formats of `COPY`: text, CSV and binary.

mod read;
mod write;

use fragmenta_postgres::error::{BAD_VALUE, Failure, Result, SYNTAX};

pub(crate) use self::read::{Row, RowReader};

/// What binary data starts with. Flags and the length of an extension follow it.
const SIGNATURE: &[u8] = b"PGCOPY\n\xFF\r\n\0";

/// The letters that stand for control characters after a backslash, each with its character.
const ESCAPES: [(u8, u8); 6] =
    [(b'b', 8), (b'f', 12), (b'n', b'\n'), (b'r', b'\r'), (b't', b'\t'), (b'v', 11)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Text,
    Csv,
    Binary,
}

#[derive(Clone, Debug)]
pub(crate) struct Format {
    kind: Kind,
    delimiter: u8,
    null: String,
    has_header: bool,
    quote: u8,
    /// What comes before a quote within quotes.
    escape: u8,
}

impl Format {
    /// Reads the options of a `COPY`. Their names are in lower case, and one that was given no value has `true`.
    pub(crate) fn new(options: &[(String, String)]) -> Result<Self> {
        let format = options
            .iter()
            .find(|(name, _)| name == "format")
            .map(|(_, value)| value.to_lowercase());
        let (kind, delimiter, null) = match format.as_deref() {
            None | Some("text") => (Kind::Text, b'\t', "\\N"),
            Some("csv") => (Kind::Csv, b',', ""),
            Some("binary") => (Kind::Binary, b'\t', "\\N"),
            Some(other) => {
                return Err(Failure::new(
                    BAD_VALUE,
                    format!("COPY has text, csv and binary, and no format '{other}'"),
                ));
            }
        };
        let mut format = Self {
            kind,
            delimiter,
            null: null.to_owned(),
            has_header: false,
            quote: b'"',
            escape: 0,
        };
        for (position, (name, value)) in options.iter().enumerate() {
            let wrong = |wanted: &str| {
                Failure::new(
                    BAD_VALUE,
                    format!("the option {name} of COPY must be {wanted}, not '{value}'"),
                )
            };
            let letter = || match value.as_bytes() {
                [byte] if !b"\0\r\n".contains(byte) => Ok(*byte),
                _ => Err(wrong("one ASCII character")),
            };
            let flag = || match value.to_lowercase().as_str() {
                "true" | "on" | "1" => Ok(true),
                "false" | "off" | "0" => Ok(false),
                _ => Err(wrong("true or false")),
            };
            match (name.as_str(), kind) {
                _ if options[..position].iter().any(|(earlier, _)| earlier == name) => {
                    return Err(Failure::new(
                        SYNTAX,
                        format!("the option {name} of COPY is given twice"),
                    ));
                }
                ("format", _) => {}
                // `FREEZE` saves PostgreSQL a later rewrite of the rows. Ours never need one, and `pgbench` sends it.
                ("freeze", _) => _ = flag()?,
                ("encoding", _) if value.replace('-', "").eq_ignore_ascii_case("UTF8") => {}
                ("encoding", _) => return Err(wrong("UTF8")),
                ("delimiter", Kind::Text | Kind::Csv) => format.delimiter = letter()?,
                ("null", Kind::Text | Kind::Csv) => format.null.clone_from(value),
                ("header", Kind::Text | Kind::Csv) => format.has_header = flag()?,
                ("quote", Kind::Csv) => format.quote = letter()?,
                ("escape", Kind::Csv) => format.escape = letter()?,
                _ => {
                    return Err(Failure::new(
                        "0A000",
                        format!("the option {name} of COPY is not supported in this format"),
                    ));
                }
            }
        }
        if format.escape == 0 {
            format.escape = format.quote;
        }
        let is_reserved = |byte: u8| match kind {
            Kind::Csv => byte == format.quote,
            _ => b"\\.".contains(&byte) || byte.is_ascii_lowercase() || byte.is_ascii_digit(),
        };
        if is_reserved(format.delimiter)
            || format.null.contains([char::from(format.delimiter), '\r', '\n'])
        {
            return Err(Failure::new(
                BAD_VALUE,
                "the delimiter of COPY must not be the quote, a character of the NULL string, or in the text format a backslash, a period, a digit or a small letter",
            ));
        }
        Ok(format)
    }

    pub(crate) fn is_binary(&self) -> bool {
        self.kind == Kind::Binary
    }
}
