//! One file to import, which can be read more than once.

use std::cell::{OnceCell, RefCell};
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::PathBuf;
use std::rc::Rc;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use fragmenta::{Error, Monitor, Result};
use tempfile::NamedTempFile;

use super::csv::Study;
use super::options::ImportOptions;
use super::report::{ImportProgress, Remark};
use crate::formats::{Compression, Format};
use crate::hive;

/// The maximum rows in a batch that is read from a text file.
pub(super) const MAX_BATCH_ROWS: usize = 8192;

/// The maximum size of one row of a text file. A row is held in memory whole.
pub(super) const MAX_RECORD_BYTES: usize = 256 << 20;

const BUFFER_BYTES: usize = 256 << 10;

/// How much text the guess of an encoding weighs, from the first buffer that is not all ASCII.
const EVIDENCE_BYTES: usize = 512 << 10;

/// Where an import reads rows from. The content may be compressed with gzip, zstd, bzip2 or xz.
pub enum Input<'a> {
    /// A file, or a folder whose data files are all imported.
    Path(PathBuf),
    /// A stream, such as standard input. It is copied to a temporary file, because an import reads it several times.
    Stream {
        /// The name of the stream in messages.
        name: String,
        /// The content.
        reader: Box<dyn Read + 'a>,
    },
}

/// The state that all sources of one import share.
#[derive(Clone)]
pub(super) struct Context {
    pub(super) monitor: Monitor,
    pub(super) on_progress: Rc<dyn Fn(ImportProgress)>,
    /// The approximate number of input bytes in a batch.
    pub(super) batch_bytes: usize,
}

impl Context {
    pub(super) fn report(&self, activity: &'static str, done: u64, total: u64) {
        (self.on_progress)(ImportProgress { activity, done, total });
    }
}

pub(super) struct Source<'a> {
    pub(super) name: String,
    /// Empty for a stream.
    path: PathBuf,
    /// A copy of what can be read only once, such as a pipe.
    copy: Option<NamedTempFile>,
    pub(super) encoding: &'static Encoding,
    /// What was guessed, to be told when the import has succeeded.
    remarks: RefCell<Vec<Remark>>,
    pub(super) format: Format,
    /// The columns and values that the `key=value` folders above the file name.
    pub(super) keys: Vec<(String, Option<String>)>,
    pub(super) options: &'a ImportOptions,
    pub(super) study: OnceCell<Study>,
    pub(super) context: Context,
}

impl<'a> Source<'a> {
    pub(super) fn open(
        input: Input<'_>,
        options: &'a ImportOptions,
        context: &Context,
    ) -> Result<Self> {
        let (name, path, stream) = match input {
            Input::Path(path) => (path.display().to_string(), path, None),
            Input::Stream { name, reader } => (name, PathBuf::new(), Some(reader)),
        };
        let mut source = Self {
            name,
            path,
            copy: None,
            encoding: UTF_8,
            remarks: RefCell::default(),
            format: Format::Csv,
            keys: Vec::new(),
            options,
            study: OnceCell::new(),
            context: context.clone(),
        };
        source.identify(stream).map_err(|cause| source.error(cause))?;
        if !options.no_folder_keys {
            source.keys = hive::keys_of(&source.path).map_err(|cause| source.error(cause))?;
        }
        Ok(source)
    }

    /// Whether the file is named as one task's part of a Spark or Hadoop job.
    pub(super) fn is_part(&self) -> bool {
        self.path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"part-"))
    }

    /// Detects the format and the encoding. First copies content that can be read only once.
    fn identify(&mut self, stream: Option<impl Read>) -> io::Result<()> {
        if let Some(stream) = stream {
            self.copy = Some(copy_of(stream)?);
        } else if !self.path.metadata()?.is_file() {
            self.copy = Some(copy_of(File::open(&self.path)?)?);
        }
        let mut start = Vec::new();
        self.decompressed("opening")?.take(256).read_to_end(&mut start)?;
        if start.starts_with(b"PK\x03\x04") || start.starts_with(b"\xD0\xCF\x11\xE0") {
            return Err(io::Error::other(
                "it is a workbook or a zip archive; save or unpack it as CSV",
            ));
        }
        let is_parquet = start.starts_with(b"PAR1") && start.iter().any(|byte| *byte < 9);
        let signs: Vec<u8> = start.iter().copied().filter(u8::is_ascii_graphic).take(2).collect();
        self.format = match (self.options.format, Format::of_name(&self.path)) {
            (Some(given), _) => given,
            _ if is_parquet => Format::Parquet,
            (_, Some(named)) => named,
            _ if matches!(signs[..], [b'{', ..] | [b'[', b'{' | b']']) => Format::JsonLines,
            _ => Format::Csv,
        };
        if self.format != Format::Parquet {
            self.encoding = match self.options.encoding {
                Some(given) => given.0,
                None => self.guess_encoding(&start)?,
            };
        } else if Compression::of_content(BufReader::new(self.file()?).fill_buf()?).is_some() {
            // Parquet is read from its end.
            self.copy = Some(copy_of(self.decompressed("opening")?)?);
        }
        Ok(())
    }

    /// JSON is UTF-8 unless it has a byte-order mark.
    fn guess_encoding(&self, start: &[u8]) -> io::Result<&'static Encoding> {
        let guess = match Encoding::for_bom(start) {
            Some((marked, _)) => marked,
            None if self.format == Format::JsonLines => UTF_8,
            None => detect(self.decompressed("checking the encoding")?)?,
        };
        if guess != UTF_8 {
            self.note(format!("the encoding is {} (--encoding)", guess.name()));
        }
        Ok(guess)
    }

    pub(super) fn file(&self) -> io::Result<File> {
        self.copy.as_ref().map_or_else(|| File::open(&self.path), NamedTempFile::reopen)
    }

    fn decompressed(&self, activity: &'static str) -> io::Result<Box<dyn Read>> {
        let file = self.file()?;
        let counted =
            Counted { size: file.metadata()?.len(), file, context: self.context.clone(), activity };
        let mut raw = BufReader::with_capacity(BUFFER_BYTES, counted);
        match Compression::of_content(raw.fill_buf()?) {
            Some(compression) => compression.decoder(raw),
            None => Ok(Box::new(raw)),
        }
    }

    /// The content from its start, in UTF-8 and without a byte-order mark.
    /// `activity` is what the progress bar calls this pass.
    pub(super) fn text(&self, activity: &'static str) -> Result<Box<dyn BufRead>> {
        let bytes = self.decompressed(activity).map_err(|cause| self.error(cause))?;
        // UTF-8 is passed through, since decoding it would hide its errors.
        let decoded = DecodeReaderBytesBuilder::new()
            .encoding(Some(self.encoding).filter(|encoding| *encoding != UTF_8))
            .utf8_passthru(true)
            .strip_bom(true)
            .build(bytes);
        Ok(Box::new(BufReader::with_capacity(BUFFER_BYTES, decoded)))
    }

    pub(super) fn note(&self, guess: impl Display) {
        self.remark(Remark::Note(self.error(guess).to_string()));
    }

    pub(super) fn warn_at(&self, line: u64, cause: impl Display) {
        self.remark(Remark::Warning(self.error_at(line, cause).to_string()));
    }

    fn remark(&self, remark: Remark) {
        let mut remarks = self.remarks.borrow_mut();
        if !remarks.contains(&remark) {
            remarks.push(remark);
        }
    }

    pub(super) fn take_remarks(&self) -> Vec<Remark> {
        self.remarks.take()
    }

    pub(super) fn too_long(&self, line: u64) -> Error {
        self.error_at(
            line,
            format!("the row is longer than the limit of {} MiB", MAX_RECORD_BYTES >> 20),
        )
    }

    pub(super) fn error(&self, cause: impl Display) -> Error {
        Error::invalid(format!("{}: {cause}", self.name))
    }

    pub(super) fn error_at(&self, line: u64, cause: impl Display) -> Error {
        Error::invalid(format!("{}, line {line}: {cause}", self.name))
    }
}

fn detect(mut text: impl Read) -> io::Result<&'static Encoding> {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    let (mut buffer, mut weighed) = (vec![0; BUFFER_BYTES], 0);
    while weighed < EVIDENCE_BYTES {
        let length = text.read(&mut buffer)?;
        let has_evidence = detector.feed(&buffer[..length], length == 0);
        match length {
            0 => break,
            _ if has_evidence => weighed += length,
            _ => {}
        }
    }
    Ok(detector.guess(None, Utf8Detection::Allow))
}

fn copy_of(mut content: impl Read) -> io::Result<NamedTempFile> {
    let mut copy = NamedTempFile::new()?;
    io::copy(&mut content, &mut copy).map(|_| copy)
}

/// Shows how far into a file the reading has come.
struct Counted {
    file: File,
    size: u64,
    context: Context,
    activity: &'static str,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.context.monitor.check().map_err(io::Error::other)?;
        self.context.report(self.activity, self.file.stream_position()?, self.size);
        self.file.read(buffer)
    }
}
