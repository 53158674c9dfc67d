//! Writing a zonemap segment.

use std::ops::Range;

use arrow::buffer::NullBuffer;
use fragmenta_filter::{KeyValues, Keys};
use fragmenta_format::{BlockWriter, FileRef, Result};

use super::layout::{self, PAGE_ZONES, Root, Zone, Zones};
use crate::KeySource;
use crate::codec::Encoder;
use crate::method::digest_parts;

/// Longer bounds are rounded outward to this length.
const BOUND_BYTES: usize = 64;

pub(super) fn build(
    keys: &dyn KeySource,
    rows_per_zone: u32,
    mut out: BlockWriter,
) -> Result<FileRef> {
    let size = rows_per_zone as usize;
    let parts = digest_parts(keys, |first, keys| {
        let (first, end) = (first as usize, first as usize + keys.len());
        let own =
            |zone: usize| (zone * size).max(first) - first..((zone + 1) * size).min(end) - first;
        (first / size..end.div_ceil(size))
            .map(|zone| (zone, summarize(&keys, own(zone))))
            .collect::<Vec<(usize, Zone)>>()
    })?;

    // A zone can reach from one part into the next.
    let rows: u32 = keys.lengths().iter().sum();
    let mut zones = vec![Zone::default(); rows.div_ceil(rows_per_zone) as usize];
    parts.iter().flatten().for_each(|(zone, share)| zones[*zone].absorb(share));

    let mut pages = Vec::new();
    for page in zones.chunks(PAGE_ZONES) {
        let (mut bytes, mut whole) = (Encoder::default(), Zone::default());
        layout::encode(page, &mut bytes);
        out.write(&bytes.finish())?;
        page.iter().for_each(|zone| whole.absorb(zone));
        pages.push(whole);
    }
    out.finish(&Root { rows, rows_per_zone, pages: Zones(pages) }.encode())
}

fn summarize(keys: &Keys, rows: Range<usize>) -> Zone {
    let nulls = keys
        .nulls
        .as_ref()
        .map(|nulls| nulls.slice(rows.start, rows.len()))
        .filter(|nulls| nulls.null_count() > 0);
    let rounded =
        |(low, high): (&[u8], &[u8])| (low[..low.len().min(BOUND_BYTES)].to_vec(), round_up(high));
    let bounds = match &keys.values {
        KeyValues::Words(words) => {
            let words = &words[rows];
            extremes(words.len(), &nulls, |row| words[row])
                .map(|(low, high)| rounded((&low.to_be_bytes(), &high.to_be_bytes())))
        }
        KeyValues::Bytes(strings) => {
            extremes(rows.len(), &nulls, |row| strings.value(rows.start + row)).map(rounded)
        }
        KeyValues::Dictionary { entries, indices } => {
            extremes(rows.len(), &nulls, |row| entries.value(indices[rows.start + row] as usize))
                .map(rounded)
        }
    };
    Zone { has_null: nulls.is_some(), bounds }
}

fn extremes<T: Ord + Copy>(
    len: usize,
    nulls: &Option<NullBuffer>,
    key: impl Fn(usize) -> T,
) -> Option<(T, T)> {
    let pair = |row: usize| (key(row), key(row));
    let widen = |(low, high): (T, T), (key, _): (T, T)| (low.min(key), high.max(key));
    match nulls {
        Some(nulls) => nulls.valid_indices().map(pair).reduce(widen),
        None => (0..len).map(pair).reduce(widen),
    }
}

/// A key that is not below `key`, and is short if it can be.
fn round_up(key: &[u8]) -> Vec<u8> {
    match key
        .get(..BOUND_BYTES)
        .filter(|_| key.len() > BOUND_BYTES)
        .and_then(|start| start.iter().rposition(|byte| *byte < 0xFF))
    {
        Some(last) => [&key[..last], &[key[last] + 1]].concat(),
        None => key.to_vec(),
    }
}
