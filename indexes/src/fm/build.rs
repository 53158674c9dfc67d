//! Writing an fm segment. Partitions are sorted in parallel.

use arrow::array::{Array, LargeStringArray, RecordBatch};
use fragmenta_filter::texts;
use fragmenta_format::{Error, FileRef, Result};
use libsais::SuffixArrayConstruction;
use rayon::prelude::*;

use super::layout::{PAGE_SUFFIXES, PlainPage, Root, SEPARATOR, count_bytes};
use crate::source::PartLoader;
use crate::{Job, KeySource, Ordinals};

/// The memory that a build needs for each byte of text: the byte, its suffix's start, and its share of the pages.
const MEMORY_PER_BYTE: usize = 7;

/// A partition is not made smaller than this for the sake of parallelism, since a search visits every partition.
const MIN_PARALLEL_BYTES: usize = 1 << 20;

/// The longest text that can be indexed. The suffix sort counts in signed 32-bit numbers.
const MAX_TEXT_BYTES: usize = i32::MAX as usize - 1;

#[derive(Clone, Copy)]
pub(super) struct Settings {
    pub(super) partition_bytes: usize,
    pub(super) partition_rows: usize,
    /// A suffix is sampled if it starts a row, or starts at a multiple of this power of two.
    pub(super) sample_rate: u32,
}

pub(super) fn build(keys: &dyn KeySource, settings: Settings, job: Job<'_>) -> Result<FileRef> {
    let mut loader = PartLoader::new(keys, job.budget)?;
    let mut root =
        Root { rows: loader.rows(), sample_rate: settings.sample_rate, lengths: Vec::new() };
    let mut nulls = Ordinals::default();
    let mut out = (job.create)()?;
    while !loader.is_done() {
        let first_row = loader.rows_read();
        let parts = loader.next_round(read_part)?;
        let partitions = divide(parts, first_row, settings, job.budget.workers(), &mut nulls)?;
        root.lengths.extend(partitions.iter().map(|partition| partition.text.len() as u32));
        let encode = |partition: Partition| partition.encode(settings.sample_rate);
        let pages: Result<Vec<_>> =
            partitions.into_par_iter().with_max_len(1).map(encode).collect();
        pages?.iter().flatten().try_for_each(|page| out.write(page))?;
    }
    out.write(&nulls.encode())?;
    out.finish(&root.encode())
}

fn read_part(_: u32, keys: &RecordBatch) -> Result<(LargeStringArray, usize)> {
    let texts = texts(keys.column(0)).map_err(Error::invalid)?;
    let memory = text_bytes(&texts) * MEMORY_PER_BYTE + texts.len() * 12;
    Ok((texts, memory))
}

/// Returns the total length of `texts`, including a separator for each.
fn text_bytes(texts: &LargeStringArray) -> usize {
    let offsets = texts.value_offsets();
    (offsets[texts.len()] - offsets[0]) as usize + texts.len()
}

/// Divides rows into partitions of about equal size, aiming for a multiple of `workers`. Adds the NULL rows to `nulls`.
fn divide(
    parts: Vec<LargeStringArray>,
    first_row: u32,
    settings: Settings,
    workers: usize,
    nulls: &mut Ordinals,
) -> Result<Vec<Partition>> {
    let bytes: usize = parts.iter().map(text_bytes).sum();
    let rows: usize = parts.iter().map(Array::len).sum();
    let count =
        bytes.div_ceil(settings.partition_bytes).max(rows.div_ceil(settings.partition_rows));
    let even_bytes = bytes.div_ceil(count.max(1).next_multiple_of(workers)).max(MIN_PARALLEL_BYTES);

    let mut partitions = Vec::<Partition>::new();
    let mut row = first_row;
    for part in parts {
        for text in &part {
            if text.is_none() {
                nulls.insert_span(row..row + 1);
            }
            let text = text.unwrap_or_default().as_bytes();
            if text.len() > MAX_TEXT_BYTES {
                return Err(Error::invalid("an fm index takes texts of under 2 GiB"));
            }
            let has_room = |last: &Partition| {
                last.text.len() < even_bytes
                    && last.text.len() + text.len() < settings.partition_bytes
                    && last.starts.len() < settings.partition_rows
            };
            if !partitions.last().is_some_and(has_room) {
                partitions.last_mut().into_iter().for_each(|last| last.text.shrink_to_fit());
                partitions.push(Partition { first_row: row, ..Partition::default() });
            }
            partitions.last_mut().expect("one was just added").push(text);
            row += 1;
        }
    }
    Ok(partitions)
}

/// The text of some consecutive rows. A NULL counts as an empty text.
#[derive(Default)]
struct Partition {
    first_row: u32,
    text: Vec<u8>,
    /// Where each row starts in `text`.
    starts: Vec<u32>,
    /// The row that contains each byte whose position is a multiple of [`Self::STRIDE`].
    rows: Vec<u32>,
}

impl Partition {
    const STRIDE: usize = 64;

    fn push(&mut self, text: &[u8]) {
        let row = self.starts.len() as u32;
        self.starts.push(self.text.len() as u32);
        self.text.extend_from_slice(text);
        self.text.push(SEPARATOR);
        self.rows.resize(self.text.len().div_ceil(Self::STRIDE), row);
    }

    fn row_at(&self, position: u32) -> u32 {
        let earlier = self.rows[position as usize / Self::STRIDE];
        let later = &self.starts[earlier as usize + 1..];
        earlier + later.iter().take_while(|start| **start <= position).count() as u32
    }

    /// Sorts the suffixes, and returns the encoded pages.
    fn encode(self, sample_rate: u32) -> Result<Vec<Vec<u8>>> {
        let sorting = SuffixArrayConstruction::for_text(&self.text).in_owned_buffer32();
        let sorted = sorting.single_threaded().run().map_err(|error| Error::MemoryLimit {
            message: format!("sorting the suffixes of an fm index failed: {error}"),
        })?;
        let mut smaller = 0;
        let mut targets = count_bytes(&self.text).map(|count| {
            smaller += count;
            smaller - count
        });
        let pages = sorted.suffix_array().chunks(PAGE_SUFFIXES as usize).zip(0..);
        Ok(Vec::from_iter(pages.map(|(starts, number)| {
            self.page(starts, sample_rate).encode(number, self.first_row, &mut targets)
        })))
    }

    /// Returns the page of the suffixes that have these `starts`.
    fn page(&self, starts: &[i32], sample_rate: u32) -> PlainPage {
        // These reads miss the cache. In a loop without other branches, many of them overlap.
        let before = |start: &i32| self.text.get((*start as usize).wrapping_sub(1)).copied();
        let bytes = starts.iter().map(|start| before(start).unwrap_or(SEPARATOR)).collect();
        let mut page = PlainPage { bytes, ..PlainPage::default() };
        for (offset, (start, byte)) in starts.iter().zip(&page.bytes).enumerate() {
            if *byte == SEPARATOR {
                page.started_rows.push(*start as u32);
            } else if *start as u32 & (sample_rate - 1) == 0 {
                page.samples.push(offset as u32);
                page.sampled_rows.push(*start as u32);
            }
        }
        for start in page.started_rows.iter_mut().chain(&mut page.sampled_rows) {
            *start = self.row_at(*start);
        }
        page
    }
}
