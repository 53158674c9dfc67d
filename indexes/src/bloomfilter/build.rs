//! Writing a bloomfilter segment, a stripe at a time.

use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::buffer::NullBuffer;
use fragmenta_format::{BlockWriter, Error, FileRef, Result};
use rayon::prelude::*;

use super::block::{Block, blocks_for, hash, insert};
use super::layout::{PAGE_BLOCKS, Root, Stripe};
use crate::source::PartLoader;
use crate::{Job, KeySource, keys_of};

/// The key hashes of a run of consecutive rows.
struct Part {
    rows: Range<u32>,
    hashes: Vec<u64>,
    nulls: Option<NullBuffer>,
}

impl Part {
    fn new(first: u32, keys: &RecordBatch) -> Result<(Self, usize)> {
        let keys = keys_of(keys)?;
        let hashes = (0..keys.len()).map(|row| keys.with_key(row, hash).unwrap_or(0)).collect();
        let bytes = keys.len() * 9;
        Ok((Self { rows: first..first + keys.len() as u32, hashes, nulls: keys.nulls }, bytes))
    }

    /// Inserts this part's share of `rows` into `filter`. Returns whether any of those rows is NULL.
    fn add(&self, rows: &Range<u32>, filter: &mut [Block]) -> bool {
        let offset =
            |row: u32| (row.clamp(self.rows.start, self.rows.end) - self.rows.start) as usize;
        let hashes = &self.hashes[offset(rows.start)..offset(rows.end)];
        let nulls = self.nulls.as_ref().map(|nulls| nulls.slice(offset(rows.start), hashes.len()));
        match &nulls {
            Some(nulls) => {
                nulls.valid_slices().for_each(|(start, end)| insert(filter, &hashes[start..end]))
            }
            None => insert(filter, hashes),
        }
        nulls.is_some_and(|nulls| nulls.null_count() > 0)
    }
}

pub(super) fn build(
    keys: &dyn KeySource,
    items: u32,
    probability: f64,
    job: Job<'_>,
) -> Result<FileRef> {
    let mut loader = PartLoader::new(keys, job.budget)?;
    let zone_rows = items.min(loader.rows()).max(1);
    let blocks = blocks_for(zone_rows, probability);
    let stripe_zones =
        (job.budget.buffer_bytes() as u64 / 2 / (blocks * size_of::<Block>() as u64))
            .min(PAGE_BLOCKS.into());
    let blocks = u32::try_from(blocks).ok().filter(|_| stripe_zones > 0).ok_or_else(|| {
        Error::MemoryLimit { message: format!(
            "a filter of {zone_rows} items at probability {probability} does not fit the memory limit; lower number_of_items"
        ) }
    })?;
    let mut root = Root {
        rows: loader.rows(),
        zone_rows,
        blocks,
        stripe_zones: stripe_zones as u32,
        null_zones: Vec::new(),
    };

    let mut out = (job.create)()?;
    let mut parts = Vec::<Part>::new();
    for stripe in root.stripes() {
        let mut filters = vec![Block::default(); stripe.zones.len() * blocks as usize];
        let mut has_null = vec![false; stripe.zones.len()];
        loop {
            let zones = filters
                .par_chunks_mut(blocks as usize)
                .zip(&mut has_null)
                .zip(stripe.zones.clone());
            zones.with_min_len((16 << 10) / zone_rows as usize + 1).for_each(
                |((filter, has_null), zone)| {
                    let rows = root.rows_of(zone..zone + 1);
                    let later = &parts[parts.partition_point(|part| part.rows.end <= rows.start)..];
                    for part in later.iter().take_while(|part| part.rows.start < rows.end) {
                        *has_null |= part.add(&rows, filter);
                    }
                },
            );
            if loader.rows_read() >= root.rows_of(stripe.zones.clone()).end {
                break;
            }
            parts.clear();
            parts = loader.next_round(Part::new)?;
        }
        root.null_zones.extend(
            stripe.zones.clone().zip(has_null).filter(|(_, has)| *has).map(|(zone, _)| zone),
        );
        write(&stripe, &filters, &mut out)?;
    }
    out.finish(&root.encode())
}

fn write(stripe: &Stripe, filters: &[Block], out: &mut BlockWriter) -> Result<()> {
    let blocks = filters.len() / stripe.zones.len();
    let mut page = Vec::new();
    (0..blocks).step_by(stripe.depth).try_for_each(|first| {
        page.clear();
        for block in (first..blocks.min(first + stripe.depth))
            .flat_map(|block| filters[block..].iter().step_by(blocks))
        {
            page.extend_from_slice(block.map(u32::to_le_bytes).as_flattened());
        }
        out.write(&page)
    })
}
