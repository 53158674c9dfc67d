//! What a file's name and first bytes say of it.

use std::io::{self, BufRead, Read, Write};
use std::path::Path;

use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    Parquet,
    Csv,
    Tsv,
    #[value(name = "json", alias = "jsonl")]
    JsonLines,
}

impl Format {
    /// By the extension, behind that of any compression.
    pub(crate) fn of_name(path: &Path) -> Option<Self> {
        let inner =
            if Compression::of_name(path).is_some() { Path::new(path.file_stem()?) } else { path };
        match extension(inner)?.as_str() {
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

#[derive(Clone, Copy)]
pub(crate) enum Compression {
    Gzip,
    Zstd,
    Bzip2,
    Xz,
}

impl Compression {
    pub(crate) fn of_name(path: &Path) -> Option<Self> {
        match extension(path)?.as_str() {
            "gz" => Some(Self::Gzip),
            "zst" => Some(Self::Zstd),
            "bz2" => Some(Self::Bzip2),
            "xz" => Some(Self::Xz),
            _ => None,
        }
    }

    pub(crate) fn of_content(start: &[u8]) -> Option<Self> {
        match start {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Self::Zstd),
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, ..] => Some(Self::Bzip2),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            _ => None,
        }
    }

    /// Reads every member of a file that was joined from several.
    pub(crate) fn decoder(self, input: impl BufRead + 'static) -> io::Result<Box<dyn Read>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(input)?),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
            Self::Xz => Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(input)),
        })
    }

    /// Compresses what `fill` writes into `out`. Unlike dropping an encoder, it reports a failure at the end.
    pub(crate) fn encode<E>(
        self,
        out: impl Write,
        fill: impl FnOnce(&mut dyn Write) -> Result<(), E>,
    ) -> io::Result<Result<(), E>> {
        macro_rules! through {
            ($encoder:expr) => {{
                let mut encoder = $encoder;
                let filled = fill(&mut encoder);
                encoder.finish().map(|_| filled)
            }};
        }
        match self {
            Self::Gzip => {
                through!(flate2::write::GzEncoder::new(out, flate2::Compression::default()))
            }
            Self::Zstd => through!(zstd::Encoder::new(out, 0)?),
            Self::Bzip2 => {
                through!(bzip2::write::BzEncoder::new(out, bzip2::Compression::default()))
            }
            Self::Xz => through!(liblzma::write::XzEncoder::new(out, 6)),
        }
    }
}
