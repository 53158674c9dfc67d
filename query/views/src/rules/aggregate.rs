//! The change rule for `GROUP BY` with functions that have an inverse.
//!
//! The index has one entry for each group: its key, and then the total of each accumulator. A refresh adds the delta's
//! totals to those of the groups that it touches, and reads no other row of the input.

use std::fmt::{self, Display};

use foldhash::{HashMap, HashMapExt};
use fragmenta::{Database, Error, Result};

use super::totals::{Accumulator, Total};
use super::{Node, list};
use crate::delta::{BATCH_ROWS, Delta, Sink, inconsistent_delta};
use crate::state::{Buffer, Codec, Entries, Index, Ranges, Runs, Weighted};

/// The input has the key's columns, and then a column for each accumulator. The output has the key's columns, and then
/// the result of each accumulator but the first. That one counts the group's rows.
#[derive(Debug, PartialEq)]
pub(crate) struct Aggregate {
    pub(crate) keys: usize,
    pub(crate) accumulators: Vec<Accumulator>,
    /// Whether a group of several rows is an error, as it is for a scalar subquery.
    pub(crate) has_one_row: bool,
}

/// Some groups, with the totals of each accumulator.
struct Groups {
    keys: Entries,
    totals: Vec<Vec<Total>>,
}

impl Groups {
    /// Adds the totals in `written`, `weight` times, to those of `group`.
    fn add(&mut self, group: usize, mut written: &[u8], weight: i64) -> Result<()> {
        let added = self
            .totals
            .iter_mut()
            .try_for_each(|totals| totals[group].add_written(&mut written, weight));
        added.ok_or_else(|| Error::invalid("overflow: a count does not fit Int64"))
    }

    fn write(&self, group: usize, entries: &mut Weighted) {
        entries.push_with(1, |out| {
            out.extend_from_slice(self.keys.get(group));
            self.totals.iter().for_each(|totals| totals[group].write(out));
        });
    }
}

impl Aggregate {
    fn no_groups(&self) -> Groups {
        Groups { keys: Entries::default(), totals: vec![Vec::new(); self.accumulators.len()] }
    }

    /// Appends an empty group to `groups`, and returns its position.
    fn open(&self, groups: &mut Groups, key: &[u8]) -> usize {
        groups.keys.push(key);
        groups
            .totals
            .iter_mut()
            .zip(&self.accumulators)
            .for_each(|(totals, function)| totals.push(function.zero()));
        groups.keys.len() - 1
    }

    /// Returns an entry for each group in a batch of the input, with the totals of that batch alone.
    pub(super) fn partial_totals(&self, codec: &Codec, delta: &Delta) -> Result<Weighted> {
        let keys = codec.encode(0, &delta.columns[..self.keys], delta.len())?;
        let (mut groups, mut positions) = (self.no_groups(), HashMap::new());
        let group_of =
            |key| *positions.entry(key).or_insert_with(|| self.open(&mut groups, key) as u32);
        let rows = Vec::from_iter(keys.iter().map(group_of));
        for ((function, totals), values) in
            self.accumulators.iter().zip(&mut groups.totals).zip(&delta.columns[self.keys..])
        {
            function.add(totals, &rows, values, &delta.weights)?;
        }
        let mut entries = Weighted::default();
        (0..groups.keys.len()).for_each(|group| groups.write(group, &mut entries));
        Ok(entries)
    }

    /// Adds the `partials` to the groups in `old`. Emits the output's delta, and returns the index with its own.
    pub(super) fn advance(
        &self,
        node: &Node,
        partials: Runs<'_>,
        old: &Index,
        is_build: bool,
        database: &Database,
        emit: Sink<'_>,
    ) -> Result<Index> {
        let old = old.with_delta(None);
        let (changed, mut groups) = (Buffer::new(database), self.no_groups());
        // Without `GROUP BY`, there is a row even for no input.
        if is_build && self.keys == 0 {
            self.open(&mut groups, &[]);
        }
        for batch in partials.all(database)? {
            for (entry, weight) in batch?.iter() {
                let key = node.codec.key(entry, self.keys)?;
                if groups.keys.len().checked_sub(1).is_none_or(|last| groups.keys.get(last) != key)
                {
                    if groups.keys.len() == BATCH_ROWS
                        || groups.keys.bytes() > database.memory().batch_bytes()
                    {
                        changed.push(
                            self.update(std::mem::replace(&mut groups, self.no_groups()), &old)?,
                        )?;
                    }
                    self.open(&mut groups, key);
                }
                groups.add(groups.keys.len() - 1, &entry[key.len()..], weight)?;
            }
        }
        changed.push(self.update(groups, &old)?)?;
        let changed = changed.finish()?;
        Runs::of(&changed)
            .all(database)?
            .try_for_each(|entries| emit(self.results(node, entries?)?))?;
        Ok(old.then(changed))
    }

    /// Adds the stored totals to `groups`. Returns their old entries with the weight −1, and their new ones with +1.
    fn update(&self, mut groups: Groups, old: &Index) -> Result<Weighted> {
        let mut entries = Weighted::default();
        old.after().visit(&Ranges::of_keys(groups.keys.iter()), |group, stored| {
            let Some((entry, weight)) = stored.next()? else { return Ok(()) };
            entries.push(entry, -weight);
            groups.add(group, &entry[groups.keys.get(group).len()..], weight)
        })?;
        for (group, rows) in groups.totals[0].iter().enumerate() {
            match rows.count {
                ..0 => return Err(inconsistent_delta()),
                0 if self.keys > 0 => {}
                2.. if self.has_one_row => {
                    return Err(Error::invalid("a scalar subquery returned more than one row"));
                }
                _ => groups.write(group, &mut entries),
            }
        }
        Ok(entries)
    }

    /// Returns the output rows for entries of the index.
    fn results(&self, node: &Node, entries: Weighted) -> Result<Delta> {
        let mut rest = Vec::from_iter(entries.entries.iter());
        let mut columns = node.codec.decode_leading(self.keys, &mut rest)?;
        let mut groups = self.no_groups();
        for written in rest {
            let group = self.open(&mut groups, &[]);
            groups.add(group, written, 1)?;
        }
        let functions = self.accumulators.iter().zip(&groups.totals).skip(1);
        for ((function, totals), field) in functions.zip(&node.fields[self.keys..]) {
            columns.push(function.results(totals, field.data_type())?);
        }
        Ok(Delta { columns, weights: entries.weights })
    }
}

impl Display for Aggregate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let check = if self.has_one_row { "; one row at most" } else { "" };
        write!(f, "Aggregate({} to group by; {}{check})", self.keys, list(&self.accumulators))
    }
}
