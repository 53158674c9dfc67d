//! One filter: blocks of eight words, in each of which a key sets one bit.

use multiversion::multiversion;

pub(super) type Block = [u32; 8];

/// The odd multipliers of Parquet's split-block filter.
const SALTS: Block = [
    0x47b6_137b,
    0x4497_4d91,
    0x8824_ad5b,
    0xa2b7_289d,
    0x7054_95c7,
    0x2df1_424b,
    0x9efc_4947,
    0x5c6b_fb31,
];

pub(super) fn hash(key: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(key)
}

/// Which of so many blocks a hash goes to.
#[inline(always)]
pub(super) fn block_of(hash: u64, blocks: usize) -> usize {
    (((hash >> 32) * blocks as u64) >> 32) as usize
}

#[inline(always)]
fn bits(hash: u64) -> Block {
    SALTS.map(|salt| 1 << ((hash as u32).wrapping_mul(salt) >> 27))
}

#[multiversion(targets("x86_64+avx2"))]
pub(super) fn insert(filter: &mut [Block], hashes: &[u64]) {
    for hash in hashes {
        let block = &mut filter[block_of(*hash, filter.len())];
        block.iter_mut().zip(bits(*hash)).for_each(|(word, bit)| *word |= bit);
    }
}

/// Sets `found` for each of `blocks` that may have `hash`.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn test(blocks: &[Block], hash: u64, found: &mut [bool]) {
    let bits = bits(hash);
    for (block, found) in blocks.iter().zip(found) {
        *found |=
            block.iter().zip(bits).fold(0, |missing, (word, bit)| missing | (bit & !word)) == 0;
    }
}

/// The fewest blocks with which a filter of so many keys errs at most so often.
///
/// The usual formula takes each block to be as full as the next, and so promises too much. In truth
/// the keys in a block follow Poisson's law, and the crowded blocks make most of the errors.
pub(super) fn blocks_for(keys: u32, probability: f64) -> u64 {
    let error_rate = |load: f64| {
        let (mut share, mut clear, mut rate) = ((-load).exp(), 1.0, 0.0);
        for count in 1..64 + 2 * load as u32 {
            share *= load / f64::from(count);
            clear *= 31.0 / 32.0;
            rate += share * (1.0f64 - clear).powi(8);
        }
        rate
    };
    let (mut low, mut high) = (0.0, 256.0);
    for _ in 0..32 {
        let load = f64::midpoint(low, high);
        if error_rate(load) <= probability { low = load } else { high = load }
    }
    (f64::from(keys) / low).ceil() as u64
}
