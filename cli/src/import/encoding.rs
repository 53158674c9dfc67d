//! Which encoding some text is in.

use std::io::{self, Read};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

const CHUNK_BYTES: u64 = 256 << 10;

/// Western languages have no word with this many letters in a row from outside ASCII.
const FOREIGN_RUN: usize = 4;

/// The encoding that the first bytes give away, if they do.
pub(super) fn of_start(start: &[u8]) -> Option<&'static Encoding> {
    match start {
        [1..=255, 0, 1..=255, 0, ..] => Some(UTF_16LE),
        [0, 1..=255, 0, 1..=255, ..] => Some(UTF_16BE),
        _ => Encoding::for_bom(start).map(|(encoding, _)| encoding),
    }
}

/// UTF-8 or Windows-1252, by all of `text`. `None` is for another script, or for a mixture of the two.
pub(super) fn of_whole(mut text: impl Read) -> io::Result<Option<&'static Encoding>> {
    let (mut has_utf8, mut has_other, mut chunk) = (false, false, Vec::new());
    loop {
        let is_last = text.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk)? == 0;
        // The last character may be cut short, so it waits for the next chunk.
        let last = chunk.iter().rposition(|byte| byte & 0xC0 != 0x80);
        let part = &chunk[..last.filter(|at| !is_last && *at > 0).unwrap_or(chunk.len())];
        if str::from_utf8(part).is_ok() {
            has_utf8 |= !part.is_ascii();
        } else if part.split(u8::is_ascii).any(|run| run.len() >= FOREIGN_RUN) {
            return Ok(None);
        } else {
            has_utf8 |= part.utf8_chunks().any(|piece| !piece.valid().is_ascii());
            has_other = true;
        }
        if is_last {
            return Ok(if has_other { (!has_utf8).then_some(WINDOWS_1252) } else { Some(UTF_8) });
        }
        chunk.drain(..part.len());
    }
}
