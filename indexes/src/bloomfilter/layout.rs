//! The layout of a bloomfilter segment: which page holds each block of each zone's filter.

use std::ops::Range;

use fragmenta_format::FormatError;

use super::block::Block;
use crate::codec::{Decoder, Encoder, close_gaps, gaps};
use crate::segment_file::Decode;

/// The maximum number of blocks in a page. A page has a block of every zone in its stripe, so this also limits a
/// stripe's zones.
pub(super) const PAGE_BLOCKS: u32 = 256;

pub(super) struct Root {
    pub(super) rows: u32,
    pub(super) zone_rows: u32,
    /// The number of blocks in each zone's filter.
    pub(super) blocks: u32,
    /// The number of zones in each stripe, except possibly the last.
    pub(super) stripe_zones: u32,
    /// The zones that have a NULL.
    pub(super) null_zones: Vec<u32>,
}

/// A run of consecutive zones whose filters are interleaved. Each page holds the same few blocks of every filter in
/// the stripe.
pub(super) struct Stripe {
    pub(super) zones: Range<u32>,
    pub(super) first_page: u32,
    /// The number of blocks that each filter has in one page.
    pub(super) depth: usize,
}

impl Root {
    pub(super) fn stripes(&self) -> impl Iterator<Item = Stripe> + use<> {
        let all = self.rows.div_ceil(self.zone_rows);
        let size = self.stripe_zones;
        let blocks = self.blocks;
        let mut pages = 0u32;
        (0..all).step_by(size as usize).map(move |first| {
            let zones = first..all.min(first.saturating_add(size));
            let first_page = pages;
            let depth = PAGE_BLOCKS / zones.len() as u32;
            pages = pages.saturating_add(blocks.div_ceil(depth));
            Stripe { zones, first_page, depth: depth as usize }
        })
    }

    pub(super) fn rows_of(&self, zones: Range<u32>) -> Range<u32> {
        let first_row = |zone: u32| zone.saturating_mul(self.zone_rows).min(self.rows);
        first_row(zones.start)..first_row(zones.end)
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let mut out = Encoder::default();
        out.number(self.rows).number(self.zone_rows).number(self.blocks).number(self.stripe_zones);
        out.list(&gaps(&self.null_zones).collect::<Vec<u32>>()).finish()
    }
}

impl Decode for Root {
    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, FormatError> {
        let rows = bytes.number()?;
        let zone_rows = bytes.number()?;
        let blocks = bytes.number()?;
        let stripe_zones = bytes.number()?;
        FormatError::ensure(
            zone_rows > 0 && blocks > 0 && (1..=PAGE_BLOCKS).contains(&stripe_zones),
            "its filters have no size",
        )?;
        let mut null_zones = bytes.list()?;
        close_gaps(&mut null_zones).map(|()| Self {
            rows,
            zone_rows,
            blocks,
            stripe_zones,
            null_zones,
        })
    }

    fn weight(&self) -> usize {
        size_of::<Self>() + self.null_zones.len() * 4
    }
}

pub(super) struct Page(pub(super) Vec<Block>);

impl Decode for Page {
    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, FormatError> {
        let words = bytes.rest().as_chunks::<4>().0;
        Ok(Self(
            words.as_chunks::<8>().0.iter().map(|block| block.map(u32::from_le_bytes)).collect(),
        ))
    }

    fn weight(&self) -> usize {
        size_of_val(&self.0[..])
    }
}
