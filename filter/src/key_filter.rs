//! A bitmap or Bloom filter of the keys on one side of a join, which lets a scan of the other side skip rows.

use std::hash::BuildHasher;

use arrow::array::{Array, ArrayRef};
use arrow::buffer::BooleanBuffer;
use foldhash::fast::FixedState;

use crate::error::Result;
use crate::{KeyRange, KeySet, KeyValues, Keys};

/// The size of a Bloom filter. Each key sets two bits of one word, so about 2% of other keys pass.
const BLOOM_BITS_PER_KEY: usize = 16;

/// An exact bitmap is used if it needs at most this many bits for each key, or at most `SMALL_BITMAP_BITS`.
const BITMAP_BITS_PER_KEY: u64 = 256;
const SMALL_BITMAP_BITS: u64 = 1 << 23;

/// Up to this many keys are also stored exactly, so that an index can look them up.
const MAX_LISTED_KEYS: usize = 1 << 16;

/// An approximate set of keys. Every key in it passes, a few other keys may pass, and NULL never does.
///
/// ```
/// use arrow::array::{Int32Array, create_array};
/// use fragmenta_filter::KeyFilter;
///
/// let filter = KeyFilter::new(&[create_array!(Int64, [2, 5])])?;
/// let passing = filter.evaluate(&Int32Array::from(vec![Some(5), Some(3), None]))?;
/// assert_eq!(passing.iter().collect::<Vec<_>>(), [true, false, false]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct KeyFilter {
    /// For an exact bitmap, the word that its first bit stands for. `None` means a Bloom filter.
    first_word: Option<u64>,
    bits: Vec<u64>,
    listed: Option<Vec<Keys>>,
    len: usize,
}

fn hash(key: impl std::hash::Hash) -> u64 {
    FixedState::default().hash_one(key)
}

/// Returns the index of a hash's word among `words`, and its bits in that word.
fn bloom_bits(hash: u64, words: usize) -> (usize, u64) {
    ((hash >> 12) as usize & (words - 1), 1 << (hash & 63) | 1 << (hash >> 6 & 63))
}

impl KeyFilter {
    /// Collects the values of `arrays`, which must have one type. Values that are tested later must have a type with
    /// the same key encoding. For example, all signed integer types share one.
    pub fn new(arrays: &[ArrayRef]) -> Result<Self> {
        let keys: Vec<Keys> =
            arrays.iter().map(|array| Keys::encode(array)).collect::<Result<_>>()?;
        let len: usize = arrays.iter().map(|array| array.len() - array.logical_null_count()).sum();
        let is_valid =
            |keys: &Keys, row: usize| keys.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
        let words = || {
            keys.iter().flat_map(|keys| {
                let words =
                    if let KeyValues::Words(words) = &keys.values { &words[..] } else { &[] };
                words
                    .iter()
                    .enumerate()
                    .filter(|(row, _)| is_valid(keys, *row))
                    .map(|(_, word)| *word)
            })
        };
        let (low, high): (u64, u64) =
            words().fold((u64::MAX, 0), |(low, high), word| (word.min(low), word.max(high)));
        let is_dense =
            low <= high && high - low < SMALL_BITMAP_BITS.max(BITMAP_BITS_PER_KEY * len as u64);
        let mut bits: Vec<u64> = match is_dense {
            true => vec![0; (high - low) as usize / 64 + 1],
            false => vec![0; (len * BLOOM_BITS_PER_KEY).div_ceil(64).next_power_of_two()],
        };
        if is_dense {
            words()
                .for_each(|word: u64| bits[(word - low) as usize / 64] |= 1 << ((word - low) % 64));
        } else {
            let mut add = |hash: u64| {
                let (index, mask) = bloom_bits(hash, bits.len());
                bits[index] |= mask;
            };
            words().for_each(|word| add(hash(word)));
            for keys in keys.iter().filter(|keys| !matches!(keys.values, KeyValues::Words(_))) {
                (0..keys.len())
                    .filter_map(|row| keys.with_key(row, |key| hash(key)))
                    .for_each(&mut add);
            }
        }
        let listed = (len <= MAX_LISTED_KEYS).then_some(keys);
        Ok(Self { first_word: is_dense.then_some(low), bits, listed, len })
    }

    /// Returns the exact set of keys, if there are at most `max_keys` of them, counting duplicates.
    pub fn key_set(&self, max_keys: usize) -> Option<KeySet> {
        let listed = self.listed.as_ref().filter(|_| self.len <= max_keys)?;
        let points = listed
            .iter()
            .flat_map(|keys| (0..keys.len()).filter_map(|row| keys.with_key(row, KeyRange::point)));
        Some(KeySet::new(points, false))
    }

    /// Returns a bit for each of `values`, which is set if the value may be among the keys.
    pub fn evaluate(&self, values: &dyn Array) -> Result<BooleanBuffer> {
        let keys = Keys::encode(values)?;
        let bits = &self.bits[..];
        let has_hash = |hash: u64| {
            let (index, mask) = bloom_bits(hash, bits.len());
            bits[index] & mask == mask
        };
        let passing = match (&keys.values, self.first_word) {
            (KeyValues::Words(words), Some(first)) => {
                BooleanBuffer::collect_bool(words.len(), |row| {
                    let offset = words[row].wrapping_sub(first);
                    let index = (offset / 64).min(bits.len() as u64 - 1);
                    (bits[index as usize] >> (offset % 64) & 1 == 1) & (index == offset / 64)
                })
            }
            (KeyValues::Words(words), None) => {
                BooleanBuffer::collect_bool(words.len(), |row| has_hash(hash(words[row])))
            }
            _ => BooleanBuffer::collect_bool(keys.len(), |row| {
                keys.with_key(row, |key| has_hash(hash(key))) == Some(true)
            }),
        };
        Ok(keys.nulls.map_or(passing.clone(), |valid| &passing & valid.inner()))
    }
}
