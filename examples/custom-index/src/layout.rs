//! The bytes of a hash segment: a bucket in each block, and the number of buckets in the trailer.

use std::collections::BTreeMap;

use fragmenta_format::{Error, FormatError, Result};
use fragmenta_indexes::{Decode, Decoder, Encoder, Job, Written};
use xxhash_rust::xxh3::xxh3_64;

/// The approximate memory that a key takes in a map, apart from its bytes.
const ENTRY_BYTES: usize = 128;

pub(crate) struct Root {
    pub(crate) buckets: u32,
}

impl Root {
    /// The hash is part of the layout, so it must be the same in every process and release.
    pub(crate) fn bucket_of(&self, key: &[u8]) -> u32 {
        (xxh3_64(key) % u64::from(self.buckets)) as u32
    }
}

impl Decode for Root {
    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, FormatError> {
        let buckets = bytes.number()?;
        FormatError::ensure(buckets > 0, "the segment has no buckets")?;
        Ok(Self { buckets })
    }

    fn weight(&self) -> usize {
        size_of::<Self>()
    }
}

/// Maps each key to the ordinals of its rows.
#[derive(Clone, Default)]
pub(crate) struct Bucket(pub(crate) BTreeMap<Vec<u8>, Vec<u32>>);

impl Bucket {
    fn encode(&self) -> Vec<u8> {
        let mut out = Encoder::default();
        out.number(self.0.len() as u32);
        for (key, rows) in &self.0 {
            out.number(key.len() as u32).bytes(key).list(rows);
        }
        out.finish()
    }
}

impl Decode for Bucket {
    fn decode(bytes: &mut Decoder<'_>) -> Result<Self, FormatError> {
        let mut bucket = Self::default();
        for _ in 0..bytes.number()? {
            let length = bytes.number()? as usize;
            bucket.0.insert(bytes.bytes(length)?.to_vec(), bytes.list()?);
        }
        Ok(bucket)
    }

    fn weight(&self) -> usize {
        self.0.iter().map(|(key, rows)| ENTRY_BYTES + key.len() + 4 * rows.len()).sum()
    }
}

/// Collects a whole segment in memory. It does not spill, so it fails once the budget is used up.
pub(crate) struct Writer<'a> {
    job: Job<'a>,
    rows_by_key: BTreeMap<Vec<u8>, Vec<u32>>,
    bytes: usize,
}

impl<'a> Writer<'a> {
    pub(crate) fn new(job: Job<'a>) -> Self {
        Self { job, rows_by_key: BTreeMap::new(), bytes: 0 }
    }

    pub(crate) fn add(&mut self, key: Vec<u8>, ordinal: u32) -> Result<()> {
        let key_bytes = ENTRY_BYTES + key.len();
        let rows = self.rows_by_key.entry(key).or_default();
        self.bytes += if rows.is_empty() { key_bytes } else { size_of::<u32>() };
        rows.push(ordinal);
        if self.bytes > self.job.budget.buffer_bytes() {
            let message =
                "a hash segment does not fit the memory limit; raise the limit or num_segments";
            return Err(Error::MemoryLimit { message: message.to_owned() });
        }
        Ok(())
    }

    pub(crate) fn finish(self, keys_per_bucket: u32) -> Result<Vec<Written>> {
        let root =
            Root { buckets: (self.rows_by_key.len() as u32).div_ceil(keys_per_bucket).max(1) };
        let mut buckets = vec![Bucket::default(); root.buckets as usize];
        for (key, rows) in self.rows_by_key {
            buckets[root.bucket_of(&key) as usize].0.insert(key, rows);
        }
        let mut file = (self.job.create)()?;
        for bucket in &buckets {
            file.write(&bucket.encode())?;
        }
        Ok(vec![file.finish(&Encoder::default().number(root.buckets).finish())?.into()])
    }
}
