//! A split-block Bloom filter. A key hashes to one block of eight words, and sets one bit in each word.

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

/// Returns the index of the block that `hash` belongs to, in a filter of `blocks` blocks.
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

/// Sets the entry of `found` for each block that may contain `hash`.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn test(blocks: &[Block], hash: u64, found: &mut [bool]) {
    let bits = bits(hash);
    for (block, found) in blocks.iter().zip(found) {
        *found |=
            block.iter().zip(bits).fold(0, |missing, (word, bit)| missing | (bit & !word)) == 0;
    }
}

/// Returns the minimum number of blocks for a filter of `keys` keys with a false positive rate of `probability`.
///
/// The usual formula assumes that all blocks are equally full, and so underestimates the rate. The number of keys in
/// a block follows a Poisson distribution, and the crowded blocks cause most false positives.
pub(super) fn blocks_for(keys: u32, probability: f64) -> u64 {
    let error_rate = |load: f64| {
        let mut share = (-load).exp();
        let mut clear = 1.0;
        let mut rate = 0.0;
        for count in 1..64 + 2 * load as u32 {
            share *= load / f64::from(count);
            clear *= 31.0 / 32.0;
            rate += share * (1.0f64 - clear).powi(8);
        }
        rate
    };
    let mut low = 0.0;
    let mut high = 256.0;
    for _ in 0..32 {
        let load = f64::midpoint(low, high);
        if error_rate(load) <= probability { low = load } else { high = load }
    }
    (f64::from(keys) / low).ceil() as u64
}
