//! Groups a part's rows by gram, with two counting sorts: by a gram's first two bytes, then by its third.

use arrow::array::{Array, RecordBatch};
use fragmenta_filter::{fold_case, texts};
use fragmenta_format::{Error, Result};

use crate::key_list::KeyList;
use crate::postings::Groups;
use crate::sort::starts_from_counts;

/// An entry holds a gram's third byte in its high bits, and the row in this many low bits.
const ROW_BITS: u32 = 24;

pub(super) fn group_by_gram(first: u32, part: &RecordBatch) -> Result<(Groups, usize)> {
    let texts = texts(part.column(0)).map_err(Error::invalid)?;
    let mut folded = Vec::new();
    let mut ends = Vec::with_capacity(texts.len());
    for text in &texts {
        fold_case(text.unwrap_or_default(), &mut folded);
        ends.push(folded.len());
    }
    if texts.len() > 1 << ROW_BITS || folded.len() > u32::MAX as usize {
        return Err(Error::invalid("a part of an ngram index's keys is too large"));
    }
    let for_each_text = |visit: &mut dyn FnMut(u32, &[u8])| {
        let mut start = 0;
        (0..)
            .zip(&ends)
            .for_each(|(row, end)| visit(row, &folded[std::mem::replace(&mut start, *end)..*end]));
    };
    let pair = |gram: &[u8]| usize::from(u16::from_be_bytes([gram[0], gram[1]]));

    let mut next = vec![0u32; 1 << 16];
    for_each_text(&mut |_, text| text.windows(3).for_each(|gram| next[pair(gram)] += 1));
    let mut entries = vec![0u32; next.iter().sum::<u32>() as usize];
    starts_from_counts(&mut next);
    for_each_text(&mut |row, text| {
        for gram in text.windows(3) {
            let place = &mut next[pair(gram)];
            entries[*place as usize] = u32::from(gram[2]) << ROW_BITS | row;
            *place += 1;
        }
    });

    // The rows overwrite the entries in place. The write position never passes the read position.
    let mut words = Vec::new();
    let mut ends = Vec::new();
    let mut sorted = Vec::new();
    let mut start = 0;
    let mut len = 0;
    for (pair, end) in (0..=u16::MAX).zip(next) {
        let span = std::mem::replace(&mut start, end as usize)..end as usize;
        if span.is_empty() || pair.to_be_bytes().contains(&b' ') {
            continue;
        }
        let thirds = by_third_byte(&entries[span], &mut sorted);
        let mut from = 0;
        for (third, to) in (0..=u8::MAX).zip(thirds) {
            let rows = &sorted[std::mem::replace(&mut from, to as usize)..to as usize];
            if rows.is_empty() || third == b' ' {
                continue;
            }
            let mut last = u32::MAX;
            for row in rows {
                entries[len] = first + row;
                len += usize::from(std::mem::replace(&mut last, *row) != *row);
            }
            words.push(u64::from(pair) << 8 | u64::from(third));
            ends.push(len as u32);
        }
    }
    // Shrinking frees a block that is too small for the next part to reuse, so it still counts against the budget.
    let hole = size_of_val(&entries[len..]);
    entries.truncate(len);
    entries.shrink_to_fit();
    let groups = Groups { keys: KeyList::Words(words), ends, rows: entries };
    let bytes = groups.bytes() + hole;
    Ok((groups, bytes))
}

/// Sorts the rows of `entries` into `rows` by third byte. Returns where the rows of each byte end.
fn by_third_byte(entries: &[u32], rows: &mut Vec<u32>) -> [u32; 256] {
    let mut next = [0; 256];
    entries.iter().for_each(|entry| next[(entry >> ROW_BITS) as usize] += 1);
    starts_from_counts(&mut next);
    rows.resize(rows.len().max(entries.len()), 0);
    for entry in entries {
        let place = &mut next[(entry >> ROW_BITS) as usize];
        rows[*place as usize] = entry & ((1 << ROW_BITS) - 1);
        *place += 1;
    }
    next
}
