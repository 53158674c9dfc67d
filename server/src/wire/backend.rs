//! Writes the messages that the server sends.

use fragmenta_postgres::Column;
use fragmenta_postgres::error::{Failure, PAST_LIMIT, Result};

/// The messages that wait to be sent.
#[derive(Default)]
pub(crate) struct Outbox {
    pub(super) bytes: Vec<u8>,
    /// What the next data of a `COPY` must start with.
    copy_prefix: Vec<u8>,
}

/// Appends a string and its terminator. A zero byte within it would end it early, and so is spelled out.
fn string(out: &mut Vec<u8>, text: &str) {
    out.extend_from_slice(text.replace('\0', "\\0").as_bytes());
    out.push(0);
}

impl Outbox {
    /// Adds a message whose body `write` appends. If that fails, nothing is added.
    fn try_message(
        &mut self,
        kind: u8,
        write: impl FnOnce(&mut Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        let start = self.bytes.len();
        self.bytes.extend([kind, 0, 0, 0, 0]);
        let length = write(&mut self.bytes).and_then(|()| {
            i32::try_from(self.bytes.len() - start - 1)
                .map_err(|_| Failure::new(PAST_LIMIT, "a row has over 2 GiB"))
        });
        let length = length.inspect_err(|_| self.bytes.truncate(start))?;
        self.bytes[start + 1..start + 5].copy_from_slice(&length.to_be_bytes());
        Ok(())
    }

    fn message(&mut self, kind: u8, write: impl FnOnce(&mut Vec<u8>)) {
        // Only a row can be too long.
        let _ = self.try_message(kind, |out| {
            write(out);
            Ok(())
        });
    }

    /// Answers a request for encryption.
    pub(crate) fn encryption(&mut self, is_accepted: bool) {
        self.bytes.push(if is_accepted { b'S' } else { b'N' });
    }

    /// Says that the server speaks version 3.0, without the `unknown` options of the protocol.
    pub(crate) fn negotiate(&mut self, unknown: &[String]) {
        self.message(b'v', |out| {
            out.extend([3 << 16, unknown.len() as i32].map(i32::to_be_bytes).as_flattened());
            unknown.iter().for_each(|name| string(out, name));
        });
    }

    pub(crate) fn authentication(&mut self, step: i32, data: &[u8]) {
        self.message(b'R', |out| out.extend([&step.to_be_bytes(), data].concat()));
    }

    pub(crate) fn cancel_key(&mut self, process: i32, key: i32) {
        self.message(b'K', |out| out.extend([process, key].map(i32::to_be_bytes).as_flattened()));
    }

    pub(crate) fn setting(&mut self, name: &str, value: &str) {
        self.message(b'S', |out| [name, value].into_iter().for_each(|text| string(out, text)));
    }

    /// `status` is `I` outside a transaction, `T` inside one, and `E` inside one that has failed.
    pub(crate) fn ready(&mut self, status: u8) {
        self.message(b'Z', |out| out.push(status));
    }

    pub(crate) fn error(&mut self, failure: &Failure) {
        let names =
            failure.constraint.iter().flat_map(|names| [(b't', &*names.0), (b'n', &*names.1)]);
        let severity = if failure.is_fatal { "FATAL" } else { "ERROR" };
        self.report(
            b'E',
            severity,
            [(b'C', failure.code), (b'M', &failure.message)].into_iter().chain(names),
        );
    }

    pub(crate) fn warning(&mut self, message: &str) {
        self.report(b'N', "WARNING", [(b'C', "01000"), (b'M', message)].into_iter());
    }

    fn report<'a>(
        &mut self,
        kind: u8,
        severity: &'a str,
        fields: impl Iterator<Item = (u8, &'a str)>,
    ) {
        self.message(kind, |out| {
            for (field, text) in [(b'S', severity), (b'V', severity)].into_iter().chain(fields) {
                out.push(field);
                string(out, text);
            }
            out.push(0);
        });
    }

    pub(crate) fn parameters(&mut self, types: &[u32]) {
        self.message(b't', |out| {
            out.extend((types.len() as u16).to_be_bytes());
            out.extend(types.iter().flat_map(|oid| oid.to_be_bytes()));
        });
    }

    /// Describes a result, or says that there is none.
    pub(crate) fn columns(&mut self, columns: Option<&[Column]>) {
        let Some(columns) = columns else { return self.message(b'n', |_| {}) };
        self.message(b'T', |out| {
            out.extend((columns.len() as u16).to_be_bytes());
            for column in columns {
                string(out, &column.name);
                // The table and the position that the column comes from are not given.
                out.extend([0; 6]);
                out.extend(column.kind.oid().to_be_bytes());
                out.extend(column.kind.size().to_be_bytes());
                out.extend(column.modifier.to_be_bytes());
                out.extend(i16::from(column.is_binary).to_be_bytes());
            }
        });
    }

    /// Starts a `COPY` of this many `columns`.
    pub(crate) fn start_copy(&mut self, is_from_client: bool, columns: usize, is_binary: bool) {
        self.message(if is_from_client { b'G' } else { b'H' }, |out| {
            out.push(is_binary.into());
            out.extend((columns as u16).to_be_bytes());
            out.extend(i16::from(is_binary).to_be_bytes().repeat(columns));
        });
    }

    /// Adds the `header` of a `COPY`. Clients expect a binary one in the same message as the first row.
    pub(crate) fn copy_header(&mut self, header: Vec<u8>, is_binary: bool) {
        self.copy_prefix = header;
        if !is_binary && !self.copy_prefix.is_empty() {
            let line = std::mem::take(&mut self.copy_prefix);
            self.message(b'd', |out| out.extend(line));
        }
    }

    pub(crate) fn copy_data(
        &mut self,
        write: impl FnOnce(&mut Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        let prefix = std::mem::take(&mut self.copy_prefix);
        self.try_message(b'd', |out| {
            out.extend(prefix);
            write(out)
        })
    }

    pub(crate) fn row(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
        self.try_message(b'D', write)
    }

    pub(crate) fn complete(&mut self, tag: &str) {
        self.message(b'C', |out| string(out, tag));
    }

    pub(crate) fn signal(&mut self, signal: Signal) {
        self.message(signal as u8, |_| {});
    }
}

/// The messages that have no body.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Signal {
    Parsed = b'1',
    Bound = b'2',
    Closed = b'3',
    EmptyQuery = b'I',
    CopyDone = b'c',
    Suspended = b's',
}
