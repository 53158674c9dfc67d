//! One file to import, which can be read more than once.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use fragmenta::{Error, Result};
use tempfile::NamedTempFile;

use crate::formats::{Compression, Format};
use crate::terminal::Work;

const BUFFER_BYTES: usize = 256 << 10;

pub(super) struct Source {
    name: String,
    path: PathBuf,
    /// A copy of what can be read only once, such as a pipe.
    copy: Option<NamedTempFile>,
    pub(super) format: Format,
    pub(super) delimiter: Option<u8>,
    pub(super) work: Work,
}

impl Source {
    pub(super) fn new(path: &Path, delimiter: Option<u8>, work: &Work) -> Result<Self> {
        let name = if path == Path::new("-") {
            "standard input".to_owned()
        } else {
            path.display().to_string()
        };
        let mut source = Self {
            name,
            path: path.to_owned(),
            copy: None,
            format: Format::Csv,
            delimiter,
            work: work.clone(),
        };
        source.identify().map_err(|cause| source.error(cause))?;
        Ok(source)
    }

    fn identify(&mut self) -> io::Result<()> {
        if self.path == Path::new("-") {
            self.copy = Some(copy_of(io::stdin())?);
        } else if !self.path.metadata()?.is_file() {
            self.copy = Some(copy_of(File::open(&self.path)?)?);
        }
        let mut start = Vec::new();
        self.decompressed("opening")?.take(64).read_to_end(&mut start)?;
        let is_parquet = start.starts_with(b"PAR1") && start.iter().any(|byte| *byte < 9);
        let is_object = start.iter().find(|byte| byte.is_ascii_graphic()) == Some(&b'{');
        self.format = match Format::of_name(&self.path) {
            _ if is_parquet => Format::Parquet,
            Some(named) => named,
            None if is_object => Format::JsonLines,
            None => Format::Csv,
        };
        // Parquet is read from its end.
        if is_parquet && Compression::of_content(BufReader::new(self.file()?).fill_buf()?).is_some()
        {
            self.copy = Some(copy_of(self.decompressed("opening")?)?);
        }
        Ok(())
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

    /// The content from its start, decompressed. A byte-order mark is followed, and dropped.
    /// `activity` is what the progress bar calls this pass.
    pub(super) fn text(&self, activity: &'static str) -> Result<Box<dyn BufRead>> {
        let bytes = self.decompressed(activity).map_err(|cause| self.error(cause))?;
        Ok(Box::new(BufReader::with_capacity(
            BUFFER_BYTES,
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes),
        )))
    }

    pub(super) fn error(&self, cause: impl Display) -> Error {
        Error::invalid(format!("{}: {cause}", self.name))
    }

    pub(super) fn error_at(&self, line: u64, cause: impl Display) -> Error {
        Error::invalid(format!("{}, line {line}: {cause}", self.name))
    }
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
        self.work.show(self.activity, self.file.stream_position()?, Some(self.size));
        self.file.read(buffer)
    }
}
