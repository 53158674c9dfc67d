//! One file of an import: detects its format, compression and encoding, and reads it as often as needed.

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
use fragmenta_memory::Memory;
use tempfile::NamedTempFile;

use super::csv::Analysis;
use super::options::ImportOptions;
use super::report::{ImportProgress, Remark};
use crate::file_error::file_error;
use crate::formats::{Compression, Format};
use crate::hive;

/// The maximum rows in a batch that is read from a text file.
pub(super) const MAX_BATCH_ROWS: usize = 8192;

/// The maximum size of one row of a text file. A row is held in memory whole.
pub(super) const MAX_RECORD_BYTES: usize = 256 << 20;

const BUFFER_BYTES: usize = 256 << 10;

/// The number of bytes that encoding detection examines, counted from the first buffer that is not all ASCII.
const EVIDENCE_BYTES: usize = 512 << 10;

/// The content of a text file, in UTF-8.
pub(super) type Text = BufReader<Box<dyn Read>>;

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
    pub(super) memory: Memory,
}

impl Context {
    pub(super) fn report(&self, activity: &'static str, done: u64, total: u64) {
        (self.on_progress)(ImportProgress { activity, done, total });
    }
}

/// A file whose format is known, and the remarks that reading it has produced.
pub(super) struct Source<'a> {
    pub(super) name: String,
    /// Empty for a stream.
    path: PathBuf,
    /// A temporary copy of content that cannot be read in place: a stream, a pipe or compressed Parquet.
    copy: Option<NamedTempFile>,
    encoding: &'static Encoding,
    /// Notes and warnings, which are reported only if the import succeeds.
    remarks: RefCell<Vec<Remark>>,
    pub(super) format: Format,
    /// The column names and values from the file's `key=value` parent folders.
    pub(super) keys: Vec<(String, Option<String>)>,
    pub(super) options: &'a ImportOptions,
    /// The result of the first pass over a CSV file.
    pub(super) analysis: OnceCell<Analysis>,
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
            analysis: OnceCell::new(),
            context: context.clone(),
        };
        source.identify(stream).map_err(|cause| source.io_error(cause))?;
        if !options.no_folder_keys {
            source.keys = hive::keys_of(&source.path).map_err(|cause| source.error(cause))?;
        }
        Ok(source)
    }

    /// Whether the file is named like the output of one task of a Spark or Hadoop job.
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
        let first_chars: Vec<u8> =
            start.iter().copied().filter(u8::is_ascii_graphic).take(2).collect();
        self.format = match (self.options.format, Format::of_name(&self.path)) {
            (Some(given), _) => given,
            _ if is_parquet => Format::Parquet,
            (_, Some(named)) => named,
            _ if matches!(first_chars[..], [b'{', ..] | [b'[', b'{' | b']']) => Format::JsonLines,
            _ => Format::Csv,
        };
        if self.format != Format::Parquet {
            self.encoding = match self.options.encoding {
                Some(given) => given.0,
                None => self.guess_encoding(&start)?,
            };
        } else if Compression::of_content(BufReader::new(self.file()?).fill_buf()?).is_some() {
            // Parquet needs random access, so decompress it to a temporary file.
            self.copy = Some(copy_of(self.decompressed("opening")?)?);
        }
        Ok(())
    }

    /// Detects the encoding from a byte-order mark, or else from the content. JSON without a mark is UTF-8.
    fn guess_encoding(&self, start: &[u8]) -> io::Result<&'static Encoding> {
        let guess = match Encoding::for_bom(start) {
            Some((marked, _)) => marked,
            None if self.format == Format::JsonLines => UTF_8,
            None => detect(self.decompressed("checking the encoding")?)?,
        };
        if guess != UTF_8 {
            self.note(format!("the encoding is {} ({})", guess.name(), self.option("encoding")));
        }
        Ok(guess)
    }

    pub(super) fn file(&self) -> io::Result<File> {
        self.copy.as_ref().map_or_else(|| File::open(&self.path), NamedTempFile::reopen)
    }

    fn decompressed(&self, activity: &'static str) -> io::Result<Box<dyn Read>> {
        let file = self.file()?;
        let monitored = MonitoredFile {
            size: file.metadata()?.len(),
            file,
            context: self.context.clone(),
            activity,
        };
        let mut raw = BufReader::with_capacity(BUFFER_BYTES, monitored);
        match Compression::of_content(raw.fill_buf()?) {
            Some(compression) => compression.decoder(raw),
            None => Ok(Box::new(raw)),
        }
    }

    /// Returns the content from its start, in UTF-8 and without a byte-order mark.
    /// `activity` names this pass in progress reports.
    pub(super) fn text(&self, activity: &'static str) -> Result<Text> {
        let bytes = self.decompressed(activity).map_err(|cause| self.io_error(cause))?;
        // Pass UTF-8 through unchanged, because the decoder would silently replace invalid bytes.
        let decoded = DecodeReaderBytesBuilder::new()
            .encoding(Some(self.encoding).filter(|encoding| *encoding != UTF_8))
            .utf8_passthru(true)
            .strip_bom(true)
            .build(bytes);
        Ok(BufReader::with_capacity(BUFFER_BYTES, Box::new(decoded)))
    }

    /// Returns the name by which the caller knows the option in `field`.
    pub(super) fn option(&self, field: &str) -> String {
        self.options.name_of(field)
    }

    pub(super) fn note(&self, guess: impl Display) {
        self.remark(Remark::Note(self.error(guess).to_string()));
    }

    pub(super) fn warn_at(&self, line: u64, cause: impl Display) {
        self.remark(Remark::Warning(self.error_at(line, cause).to_string()));
    }

    /// Warns that the value `text` keeps `column` from having another type, unless the caller has given its type.
    pub(super) fn warn_of_outlier(&self, line: u64, column: &str, text: &str) {
        if self.options.types.iter().any(|(given, _)| given.eq_ignore_ascii_case(column)) {
            return;
        }
        let options = match self.format {
            Format::JsonLines => self.option("types"),
            _ => format!("{}, {}", self.option("nulls"), self.option("types")),
        };
        self.warn_at(
            line,
            format!("'{text:.100}' makes column '{column}' text, although most of its values are not ({options})"),
        );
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

    /// Whether `text`, a part of [`Self::text`], was valid in the file's encoding.
    pub(super) fn is_decoded(&self, text: &str) -> bool {
        // The decoder replaces invalid bytes with U+FFFD. Only a Unicode encoding can hold that character itself.
        self.encoding.output_encoding() == UTF_8 || !text.contains(char::REPLACEMENT_CHARACTER)
    }

    pub(super) fn wrong_encoding(&self, line: u64) -> Error {
        let (assumed, option) = (self.encoding.name(), self.option("encoding"));
        self.error_at(line, format!("it is not {assumed}; name its encoding with {option}"))
    }

    pub(super) fn too_long(&self, line: u64) -> Error {
        self.error_at(
            line,
            format!("the row is longer than the limit of {} MiB", MAX_RECORD_BYTES >> 20),
        )
    }

    pub(super) fn io_error(&self, cause: io::Error) -> Error {
        file_error(&self.name, cause)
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
    let mut buffer = vec![0; BUFFER_BYTES];
    let mut examined = 0;
    while examined < EVIDENCE_BYTES {
        let length = text.read(&mut buffer)?;
        let has_evidence = detector.feed(&buffer[..length], length == 0);
        match length {
            0 => break,
            _ if has_evidence => examined += length,
            _ => {}
        }
    }
    Ok(detector.guess(None, Utf8Detection::Allow))
}

fn copy_of(mut content: impl Read) -> io::Result<NamedTempFile> {
    let mut copy = NamedTempFile::new()?;
    io::copy(&mut content, &mut copy).map(|_| copy)
}

/// A file that reports progress, and checks for cancellation, at each read.
struct MonitoredFile {
    file: File,
    size: u64,
    context: Context,
    activity: &'static str,
}

impl Read for MonitoredFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.context.monitor.check().map_err(io::Error::other)?;
        self.context.report(self.activity, self.file.stream_position()?, self.size);
        self.file.read(buffer)
    }
}
