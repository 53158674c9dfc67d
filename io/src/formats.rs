//! File formats and compression codecs, and how to detect them from a file's name or first bytes.

use std::fs::File;
use std::io::{self, BufRead, Read, Write};
use std::path::Path;

use bzip2::write::BzEncoder;
use flate2::write::GzEncoder;
use liblzma::write::XzEncoder;

/// The format of a file of rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Apache Parquet.
    Parquet,
    /// Values separated by commas, or by another delimiter.
    Csv,
    /// Values separated by tabs.
    Tsv,
    /// A JSON object for each row.
    JsonLines,
}

impl Format {
    /// Returns the format that the extension of `path` names. A compression suffix such as `.gz` is skipped.
    pub fn of_name(path: &Path) -> Option<Self> {
        let inner =
            if Compression::of_name(path).is_some() { Path::new(path.file_stem()?) } else { path };
        Self::named(&extension(inner)?)
    }

    /// Returns the format with this lower-case name or extension.
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "parquet" | "pq" => Some(Self::Parquet),
            "csv" => Some(Self::Csv),
            "tsv" | "tab" => Some(Self::Tsv),
            "jsonl" | "ndjson" | "json" => Some(Self::JsonLines),
            _ => None,
        }
    }
}

fn extension(path: &Path) -> Option<String> {
    Some(path.extension()?.to_str()?.to_lowercase())
}

/// How a whole file is compressed.
#[derive(Clone, Copy, Debug)]
pub enum Compression {
    /// `.gz`
    Gzip,
    /// `.zst`
    Zstd,
    /// `.bz2`
    Bzip2,
    /// `.xz`
    Xz,
}

impl Compression {
    /// Returns the compression that the last extension of `path` names.
    pub(crate) fn of_name(path: &Path) -> Option<Self> {
        let extension = extension(path)?;
        let all = [Self::Gzip, Self::Zstd, Self::Bzip2, Self::Xz];
        all.into_iter().find(|compression| compression.extension() == extension)
    }

    pub(crate) fn extension(self) -> &'static str {
        match self {
            Self::Gzip => "gz",
            Self::Zstd => "zst",
            Self::Bzip2 => "bz2",
            Self::Xz => "xz",
        }
    }

    /// Detects the compression from the magic number at the `start` of a file.
    pub(crate) fn of_content(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Self::Zstd),
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, ..] => Some(Self::Bzip2),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            _ => None,
        }
    }

    /// Returns a decompressing reader. It reads all members of a file that is several compressed files concatenated.
    pub(crate) fn decoder(self, input: impl BufRead + 'static) -> io::Result<Box<dyn Read>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(input)?),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
            Self::Xz => Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(input)),
        })
    }

    pub(crate) fn encoder(self, out: File) -> io::Result<Box<dyn Sink>> {
        Ok(match self {
            Self::Gzip => Box::new(GzEncoder::new(out, flate2::Compression::default())),
            Self::Zstd => Box::new(zstd::Encoder::new(out, 0)?),
            Self::Bzip2 => Box::new(BzEncoder::new(out, bzip2::Compression::default())),
            Self::Xz => Box::new(XzEncoder::new(out, 6)),
        })
    }
}

/// A file that is being written, directly or through an encoder.
pub(crate) trait Sink: Write {
    /// Flushes the remaining bytes and returns the file. Dropping an encoder would hide a failure to do so.
    fn close(self: Box<Self>) -> io::Result<File>;
}

impl Sink for File {
    fn close(self: Box<Self>) -> io::Result<File> {
        Ok(*self)
    }
}

macro_rules! sinks {
    ($($encoder:ty),*) => {$(
        impl Sink for $encoder {
            fn close(self: Box<Self>) -> io::Result<File> {
                self.finish()
            }
        }
    )*};
}

sinks!(GzEncoder<File>, zstd::Encoder<'static, File>, BzEncoder<File>, XzEncoder<File>);
