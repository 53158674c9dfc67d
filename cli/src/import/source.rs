//! One file to import, which can be read more than once.

use std::cell::{OnceCell, RefCell};
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use fragmenta::{Error, Result};
use fragmenta_io::{Compression, Format, hive};
use tempfile::NamedTempFile;

use super::RECORD_BYTES;
use super::csv::Study;
use super::hints::Hints;
use crate::terminal::Work;

const BUFFER_BYTES: usize = 256 << 10;

/// How much text the guess of an encoding weighs, from the first buffer that is not all ASCII.
const EVIDENCE_BYTES: usize = 512 << 10;

pub(super) struct Source<'a> {
    pub(super) name: String,
    path: PathBuf,
    /// A copy of what can be read only once, such as a pipe.
    copy: Option<NamedTempFile>,
    pub(super) encoding: &'static Encoding,
    /// What was guessed, to be told when the import has succeeded.
    remarks: RefCell<Vec<String>>,
    pub(super) format: Format,
    /// The columns and values that the `key=value` folders above the file name.
    pub(super) keys: Vec<(String, Option<String>)>,
    pub(super) hints: &'a Hints,
    pub(super) study: OnceCell<Study>,
    pub(super) work: Work,
    /// About how many bytes of the file make a batch.
    pub(super) batch_bytes: usize,
}

impl<'a> Source<'a> {
    pub(super) fn new(path: &Path, hints: &'a Hints, work: &Work) -> Result<Self> {
        let name = if path == Path::new("-") {
            "standard input".to_owned()
        } else {
            path.display().to_string()
        };
        let mut source = Self {
            name,
            path: path.to_owned(),
            copy: None,
            encoding: UTF_8,
            remarks: RefCell::default(),
            format: Format::Csv,
            keys: Vec::new(),
            hints,
            study: OnceCell::new(),
            work: work.clone(),
            batch_bytes: super::BATCH_BYTES,
        };
        source.identify().map_err(|cause| source.error(cause))?;
        if !hints.no_folder_keys {
            source.keys = hive::keys_of(path).map_err(|cause| source.error(cause))?;
        }
        Ok(source)
    }

    /// Whether the file is named as one task's part of a Spark or Hadoop job.
    pub(super) fn is_part(&self) -> bool {
        self.path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"part-"))
    }

    fn identify(&mut self) -> io::Result<()> {
        if self.path == Path::new("-") {
            self.copy = Some(copy_of(io::stdin())?);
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
        self.format = match (self.hints.format, Format::of_name(&self.path)) {
            (Some(given), _) => given,
            _ if is_parquet => Format::Parquet,
            (_, Some(named)) => named,
            _ if matches!(signs[..], [b'{', ..] | [b'[', b'{' | b']']) => Format::JsonLines,
            _ => Format::Csv,
        };
        if self.format != Format::Parquet {
            self.encoding = self.hints.encoding.map_or_else(|| self.guess_encoding(&start), Ok)?;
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
            Counted { size: file.metadata()?.len(), file, work: self.work.clone(), activity };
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
        self.remark(format!("note: {}", self.error(guess)));
    }

    pub(super) fn warn_at(&self, line: u64, cause: impl Display) {
        self.remark(format!("warning: {}", self.error_at(line, cause)));
    }

    fn remark(&self, remark: String) {
        let mut remarks = self.remarks.borrow_mut();
        if !remarks.contains(&remark) {
            remarks.push(remark);
        }
    }

    pub(super) fn take_remarks(&self) -> Vec<String> {
        self.remarks.take()
    }

    pub(super) fn too_long(&self, line: u64) -> Error {
        self.error_at(
            line,
            format!("the row is longer than the limit of {} MiB", RECORD_BYTES >> 20),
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
    work: Work,
    activity: &'static str,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.work.monitor.check().map_err(io::Error::other)?;
        self.work.show(self.activity, self.file.stream_position()?, Some(self.size));
        self.file.read(buffer)
    }
}
