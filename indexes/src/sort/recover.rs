//! Gets a merged segment's keys back from its inputs, so that a merge is a build that reads no table.

use arrow::array::LargeBinaryArray;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use fragmenta_filter::{KeyValues, Keys};
use fragmenta_format::Result;

use crate::MergeInput;
use crate::key_list::{ByteStrings, KeyList};

/// The key of each new ordinal. One that is never given a key is NULL.
pub(crate) struct Recovery {
    /// A word, or a place in `strings`.
    slots: Vec<u64>,
    strings: Option<ByteStrings>,
    is_valid: Vec<bool>,
}

impl Recovery {
    pub(crate) fn new(inputs: &[MergeInput<'_>]) -> Self {
        let rows = inputs.iter().map(|input| input.ordinals.iter().flatten().count()).sum();
        Self { slots: vec![0; rows], strings: None, is_valid: vec![false; rows] }
    }

    /// Notes that the key at `place` in `keys` is that of these old ordinals of `input`.
    pub(crate) fn add(
        &mut self,
        input: &MergeInput<'_>,
        keys: &KeyList,
        place: usize,
        rows: impl Iterator<Item = u32>,
    ) -> Result<()> {
        let slot = match keys {
            KeyList::Words(words) => words[place],
            KeyList::Bytes(strings) => {
                let all = self.strings.get_or_insert_default();
                all.push(strings.get(place));
                all.ends.len() as u64 - 1
            }
        };
        for old in rows {
            match input.ordinals.get(old as usize).map(|new| new.map(|new| new as usize)) {
                Some(None) => {}
                Some(Some(new)) if new < self.slots.len() => {
                    (self.slots[new], self.is_valid[new]) = (slot, true)
                }
                _ => return Err(input.file.damaged("it has a row that it was not built from")),
            }
        }
        Ok(())
    }

    pub(crate) fn finish(self) -> Vec<Keys> {
        let values = match self.strings {
            None => KeyValues::Words(self.slots),
            Some(ByteStrings { ends, bytes }) => {
                let offsets = OffsetBuffer::new(
                    std::iter::once(0).chain(ends.into_iter().map(|end| end as i64)).collect(),
                );
                let indices = self.slots.into_iter().map(|slot| slot as u32).collect();
                KeyValues::Dictionary {
                    entries: LargeBinaryArray::new(offsets, bytes.into(), None),
                    indices,
                }
            }
        };
        vec![Keys { values, nulls: Some(NullBuffer::from(self.is_valid)) }]
    }
}
