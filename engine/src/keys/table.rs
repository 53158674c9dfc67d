//! Hashing and looking up row keys, for joins and upserts.

use arrow::array::ArrayRef;
use arrow::datatypes::Field;
use fragmenta_filter::Keys;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::conform::convert;
use crate::{Error, Result};

/// Marks the end of a chain in [`KeyTable::previous`].
const NONE: u32 = u32::MAX;

/// Converts `values` to the type of `column`, allowing NULL even if the column does not.
pub(crate) fn typed_like(values: &ArrayRef, column: &Field) -> Result<ArrayRef> {
    convert(values, &column.clone().with_nullable(true))
}

/// The encoded keys of some rows, each made of one or more columns. A key that contains a NULL
/// equals no other key.
#[derive(Debug)]
pub(crate) struct RowKeys(Vec<Keys>);

impl RowKeys {
    pub(crate) fn new<'a>(columns: impl IntoIterator<Item = &'a ArrayRef>) -> Result<Self> {
        let keys = columns.into_iter().map(|column| Keys::encode(column).map_err(Error::invalid));
        keys.collect::<Result<_>>().map(Self)
    }

    fn len(&self) -> usize {
        self.0.first().map_or(0, Keys::len)
    }

    /// Returns the hash of each key, or `None` for a key that contains a NULL.
    pub(crate) fn hashes(&self) -> impl Iterator<Item = Option<u64>> {
        (0..self.len()).map(|row| self.hash(row))
    }

    fn hash(&self, row: usize) -> Option<u64> {
        self.0
            .iter()
            .try_fold(0, |seed, keys| keys.with_key(row, |key| xxh3_64_with_seed(key, seed)))
    }

    fn equals(&self, row: usize, other: &Self, other_row: usize) -> bool {
        self.0.iter().zip(&other.0).all(|(left, right)| {
            left.with_key(row, |left| right.with_key(other_row, |right| left == right))
                == Some(Some(true))
        })
    }
}

/// A hash table from each key to the rows that have it.
#[derive(Debug)]
pub(crate) struct KeyTable {
    keys: RowKeys,
    /// The last row with each key.
    last: HashTable<u32>,
    /// For each row, the previous row with the same key, or [`NONE`].
    previous: Vec<u32>,
}

impl KeyTable {
    /// Approximate memory per row, excluding variable-length key data.
    pub(crate) const ROW_BYTES: usize = 32;

    pub(crate) fn new(keys: RowKeys) -> Self {
        let (mut last, mut previous) =
            (HashTable::with_capacity(keys.len()), vec![NONE; keys.len()]);
        for (row, hash) in keys.hashes().enumerate() {
            let Some(hash) = hash else { continue };
            let equals = |other: &u32| keys.equals(row, &keys, *other as usize);
            match last.entry(hash, equals, |other| keys.hash(*other as usize).unwrap_or_default()) {
                Entry::Occupied(entry) => {
                    previous[row] = std::mem::replace(entry.into_mut(), row as u32);
                }
                Entry::Vacant(entry) => drop(entry.insert(row as u32)),
            }
        }
        Self { keys, last, previous }
    }

    /// Returns, for each of `keys`, the last row of this table that has the key.
    pub(crate) fn find(&self, keys: &RowKeys) -> impl Iterator<Item = Option<u32>> {
        keys.hashes().enumerate().map(move |(row, hash)| {
            self.last.find(hash?, |other| keys.equals(row, &self.keys, *other as usize)).copied()
        })
    }

    /// Returns the previous row with the same key as `row`.
    pub(crate) fn previous(&self, row: u32) -> Option<u32> {
        Some(self.previous[row as usize]).filter(|previous| *previous != NONE)
    }
}
