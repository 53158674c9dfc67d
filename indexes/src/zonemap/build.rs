//! Writing a zonemap segment.

use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::buffer::NullBuffer;
use fragmenta_filter::{KeyValues, Keys};
use fragmenta_format::{FileRef, KeyBounds as Zone, Result};

use super::layout::{self, PAGE_ZONES, Root, Zones};
use crate::bounds::{rounded, widen};
use crate::codec::Encoder;
use crate::source::PartLoader;
use crate::{Job, KeySource, keys_of};

/// The approximate memory of one zone, which is counted against the budget.
const ZONE_BYTES: usize = 256;

pub(super) fn build(keys: &dyn KeySource, rows_per_zone: u32, job: Job<'_>) -> Result<FileRef> {
    let size = rows_per_zone as usize;
    let process = |first: u32, keys: &RecordBatch| {
        let (keys, first, end) = (keys_of(keys)?, first as usize, first as usize + keys.num_rows());
        let rows_of =
            |zone: usize| (zone * size).max(first) - first..((zone + 1) * size).min(end) - first;
        let zones = first / size..end.div_ceil(size);
        let bytes = zones.len() * ZONE_BYTES;
        Ok((
            zones
                .map(|zone| (zone, summarize(&keys, rows_of(zone))))
                .collect::<Vec<(usize, Zone)>>(),
            bytes,
        ))
    };

    let mut loader = PartLoader::new(keys, job.budget)?;
    let mut out = (job.create)()?;
    let mut pages = Vec::new();
    let mut write = |page: &mut Vec<Zone>| {
        let mut bytes = Encoder::default();
        let mut whole = Zone::default();
        layout::encode(page, &mut bytes);
        page.drain(..).for_each(|zone| widen(&mut whole, &zone));
        pages.push(whole);
        out.write(&bytes.finish())
    };
    let mut page = Vec::new();
    let mut last = None;
    while !loader.is_done() {
        for (number, zone) in loader.next_round(process)?.into_iter().flatten() {
            // A zone can span two or more parts.
            if let (Some(begun), true) = (page.last_mut(), last.replace(number) == Some(number)) {
                widen(begun, &zone);
                continue;
            }
            if page.len() == PAGE_ZONES {
                write(&mut page)?;
            }
            page.push(zone);
        }
    }
    write(&mut page)?;
    out.finish(&Root { rows: loader.rows(), rows_per_zone, pages: Zones(pages) }.encode())
}

fn summarize(keys: &Keys, rows: Range<usize>) -> Zone {
    let nulls = keys
        .nulls
        .as_ref()
        .map(|nulls| nulls.slice(rows.start, rows.len()))
        .filter(|nulls| nulls.null_count() > 0);
    let round = |(low, high): (&[u8], &[u8])| rounded(low, high);
    let range = match &keys.values {
        KeyValues::Words(words) => {
            let words = &words[rows];
            extremes(words.len(), &nulls, |row| words[row])
                .map(|(low, high)| rounded(&low.to_be_bytes(), &high.to_be_bytes()))
        }
        KeyValues::Bytes(strings) => {
            extremes(rows.len(), &nulls, |row| strings.value(rows.start + row)).map(round)
        }
        KeyValues::Dictionary { entries, indices } => {
            extremes(rows.len(), &nulls, |row| entries.value(indices[rows.start + row] as usize))
                .map(round)
        }
    };
    Zone { has_null: nulls.is_some(), range }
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
