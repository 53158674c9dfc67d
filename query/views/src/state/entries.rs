//! Lists of byte strings that share one allocation.

/// No encoded value starts with this byte. A key followed by it is therefore above every entry with that key.
pub(crate) const PREFIX_END: u8 = 0xFF;

/// A list of byte strings.
#[derive(Clone, Debug, Default)]
pub(crate) struct Entries {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Entries {
    pub(crate) fn with_capacity(entries: usize, bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), ends: Vec::with_capacity(entries) }
    }

    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The memory that the entries take.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&self.ends[..])
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start..self.ends[index]]
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }

    #[inline]
    pub(crate) fn push(&mut self, entry: &[u8]) {
        self.push_with(|bytes| bytes.extend_from_slice(entry));
    }

    /// Adds the entry that `write` appends to its argument.
    #[inline]
    pub(crate) fn push_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.bytes);
        self.ends.push(self.bytes.len());
    }

    /// Returns the entries' positions in ascending order of their bytes.
    pub(crate) fn sorted_positions(&self) -> Vec<u32> {
        let mut heads = Vec::from_iter(self.iter().map(head).zip(0u32..));
        heads.sort_unstable_by(|a, b| {
            a.0.cmp(&b.0).then_with(|| self.get(a.1 as usize).cmp(self.get(b.1 as usize)))
        });
        heads.into_iter().map(|(_, position)| position).collect()
    }
}

/// Returns the first 8 bytes of `entry` as a number. Entries whose heads differ sort as their heads do.
#[inline]
pub(super) fn head(entry: &[u8]) -> u64 {
    match entry.first_chunk() {
        Some(first) => u64::from_be_bytes(*first),
        None => (0..8)
            .zip(entry)
            .fold(0, |head, (place, byte)| head | u64::from(*byte) << (56 - 8 * place)),
    }
}

/// Entries, each with a weight.
#[derive(Clone, Debug, Default)]
pub(crate) struct Weighted {
    pub(crate) entries: Entries,
    pub(crate) weights: Vec<i64>,
}

impl Weighted {
    #[inline]
    pub(crate) fn push(&mut self, entry: &[u8], weight: i64) {
        self.entries.push(entry);
        self.weights.push(weight);
    }

    /// Adds the entry that `write` appends to its argument.
    pub(crate) fn push_with(&mut self, weight: i64, write: impl FnOnce(&mut Vec<u8>)) {
        self.entries.push_with(write);
        self.weights.push(weight);
    }

    pub(crate) fn len(&self) -> usize {
        self.weights.len()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.entries.bytes() + size_of_val(&self.weights[..])
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&[u8], i64)> {
        self.entries.iter().zip(self.weights.iter().copied())
    }
}

/// Ranges of entries. Each includes its start, and excludes its end.
#[derive(Debug, Default)]
pub(crate) struct Ranges(Entries);

impl Ranges {
    /// Returns the range of the entries that start with each of `keys`.
    pub(crate) fn of_keys<'a>(keys: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut ranges = Self::default();
        keys.into_iter().for_each(|key| ranges.push_key(key));
        ranges
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len() / 2
    }

    #[inline]
    pub(crate) fn get(&self, index: usize) -> (&[u8], &[u8]) {
        (self.0.get(2 * index), self.0.get(2 * index + 1))
    }

    pub(crate) fn push(&mut self, start: &[u8], end: &[u8]) {
        self.0.push(start);
        self.0.push(end);
    }

    /// Adds the range of the entries that start with `key`.
    pub(crate) fn push_key(&mut self, key: &[u8]) {
        self.0.push(key);
        self.0.push_with(|end| {
            end.extend_from_slice(key);
            end.push(PREFIX_END);
        });
    }
}
