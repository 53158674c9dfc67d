//! Validates the quotes of one field. `csv_core` accepts any quoting, so on a malformed field it would silently
//! drop quotes, or read the rest of the file as one value.

use crate::import::options::QuoteEscape;

/// The state of a scan through a field that starts with a quote.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Quoting {
    #[default]
    Start,
    Inside,
    AfterBackslash,
    AfterQuote,
    /// After the closing quote and this number of spaces.
    Closed(usize),
    TextFollows,
    UnknownEscape,
}

impl Quoting {
    pub(super) fn step(self, byte: u8, delimiter: u8, escape: QuoteEscape) -> Self {
        let ends_field = byte == delimiter || matches!(byte, b'\r' | b'\n');
        match (self, byte) {
            (Self::Inside, b'"') => Self::AfterQuote,
            (Self::Inside, b'\\') if escape == QuoteEscape::Backslash => Self::AfterBackslash,
            (Self::Start | Self::Inside, _) | (Self::AfterQuote, b'"') => Self::Inside,
            (Self::AfterBackslash, _) if ends_field || matches!(byte, b'"' | b'\\') => Self::Inside,
            (Self::AfterBackslash | Self::UnknownEscape, _) => Self::UnknownEscape,
            (Self::AfterQuote | Self::Closed(_), _) if ends_field => self,
            (Self::AfterQuote, b' ' | b'\t') => Self::Closed(1),
            (Self::Closed(spaces), b' ' | b'\t') => Self::Closed(spaces + 1),
            (Self::AfterQuote | Self::Closed(_) | Self::TextFollows, _) => Self::TextFollows,
        }
    }

    /// Ends the field. Returns the number of spaces after the closing quote, or a description of the error.
    pub(super) fn end(self) -> Result<usize, &'static str> {
        match self {
            Self::Start | Self::AfterQuote => Ok(0),
            Self::Closed(spaces) => Ok(spaces),
            Self::Inside | Self::AfterBackslash => Err("a quote is opened and not closed"),
            Self::TextFollows => Err("text follows a closing quote"),
            Self::UnknownEscape => {
                Err("a backslash in quotes escapes neither a quote nor a backslash")
            }
        }
    }
}
