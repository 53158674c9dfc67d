//! Runs a scan with `ORDER BY`, and uses a sorted index if it also has a limit.
//!
//! The index only suggests where to split the keys into ranges. Each range is then an ordinary scan with one more
//! condition, and the ranges run in order until enough rows are found. A badly placed split therefore costs time, but
//! cannot change the answer.

mod best;

use std::collections::BTreeSet;

use fragmenta_coverage::RowId;
use fragmenta_filter::{KeyRange, KeySet, Leaf, Query};
use fragmenta_format::{Error, Result};
use fragmenta_indexes::may_match;
use fragmenta_planner::{OrderedIndex, Search};

use self::best::Best;
use crate::search::Searcher;
use crate::{Batches, Column, Files, ScanPlan, ScanStats};

/// Each key range is sized to hold this many times the index entries of the previous one.
const GROWTH: u64 = 16;

/// Up to this many rows are cheap enough to read and sort without an index.
const FEW_ROWS: u64 = 1024;

/// An ordered scan in progress.
struct Walk<'a> {
    plan: &'a ScanPlan,
    files: Files,
    best: Best<'a>,
    stats: ScanStats,
}

impl ScanPlan {
    /// Returns the index that lets an ordered scan with a limit skip most rows, if there is one.
    pub fn ordered_index(&self) -> Option<OrderedIndex> {
        let first = self.order.first().filter(|_| self.limit.is_some())?;
        OrderedIndex::choose(&first.operand, self.path.as_ref(), self.indexes())
    }

    pub(crate) fn run_ordered(self) -> Result<Batches> {
        let best = Best::new(&self.order, self.limit.unwrap_or(u64::MAX));
        let mut walk = Walk {
            plan: &self,
            files: self.reader.files.metered(),
            best,
            stats: ScanStats::default(),
        };
        match self.ordered_index() {
            Some(index) if walk.is_worth_walking(&index)? => walk.along(&index)?,
            _ => walk.scan(None, false)?,
        }
        let (rows, mut stats): (Vec<RowId>, ScanStats) = (walk.best.into_rows(), walk.stats);
        let (batch, taken) = self.reader.take_counted(&rows, self.columns.clone())?;
        stats.bytes_read += walk.files.folder().bytes_read() + taken.bytes_read;
        Batches::of(self, batch, stats)
    }
}

impl Walk<'_> {
    /// Returns false if many rows are uncovered, since every key range scans them again, or if other indexes already
    /// leave few rows.
    fn is_worth_walking(&self, ordered: &OrderedIndex) -> Result<bool> {
        let live = self.plan.reader.manifest.fragments().live();
        if ordered.index.uncovered.len() > FEW_ROWS.max(live.len() / 4) {
            return Ok(false);
        }
        let Some(Search::All(parts)) = self.plan.search() else {
            return Ok(true);
        };
        let is_other = |part: &&Search| {
            part.indexes().iter().all(|index| !index.keys.contains(&self.plan.order[0].operand))
        };
        let others: Vec<Search> = parts.iter().filter(is_other).cloned().collect();
        let searcher = Searcher { files: &self.files, scannable: Some(live) };
        Ok(others.is_empty() || searcher.run(&Search::All(others))?.possible.len() > FEW_ROWS)
    }

    /// Scans one range of keys after another, in the sort order, until `best` is full.
    fn along(&mut self, index: &OrderedIndex) -> Result<()> {
        let order = &self.plan.order[0];
        let nulls = KeySet::new([], true);
        let max_entries = FEW_ROWS.max(self.plan.reader.manifest.fragments().live().len() / 8);
        if order.nulls_first {
            self.scan(Some(nulls.clone()), true)?;
        }
        let mut rest = nulls.complement(false);
        let mut entries = self.best.room();
        while self.best.room() > 0
            && entries <= max_entries
            && let Some(key) = self.cut_key(index, &rest, entries)?
        {
            let [before, after] = sides(&key, order.is_ascending)
                .map(|side| KeySet::intersection(vec![rest.clone(), side]));
            self.scan(Some(before), false)?;
            self.scan(Some(KeySet::new([KeyRange::point(&key)], false)), true)?;
            (rest, entries) = (after, entries * GROWTH);
        }
        self.scan(Some(rest), false)?;
        if order.nulls_first { Ok(()) } else { self.scan(Some(nulls), true) }
    }

    /// Returns the key at which the index reaches `entries` entries within `rest`, or `None` if it has fewer.
    fn cut_key(
        &self,
        ordered: &OrderedIndex,
        rest: &KeySet,
        entries: u64,
    ) -> Result<Option<Vec<u8>>> {
        let (Some(method), is_lowest) = (ordered.index.method, self.plan.order[0].is_ascending)
        else {
            return Ok(None);
        };
        let mut segments: Vec<_> = ordered.index.segments.iter().collect();
        segments.sort_by_key(|segment| segment.bounds.as_ref().map(|bounds| &bounds.range));
        if !is_lowest {
            segments.reverse();
        }
        let mut keys = ordered.entries(rest);
        let mut first_keys = Vec::new();
        let mut cut = None;
        for segment in segments {
            if segment.bounds.as_ref().is_some_and(|bounds| !may_match(bounds, &keys)) {
                continue;
            }
            first_keys.extend(self.files.with_segment(&segment.file, |file| {
                method.first_keys(file, &keys, is_lowest, entries)
            })?);
            first_keys.sort_by(|a, b| if is_lowest { a.cmp(b) } else { b.cmp(a) });
            let mut left = entries;
            let is_last = |(_, rows): &(Vec<u8>, u64)| {
                left = left.saturating_sub(*rows);
                left == 0
            };
            if let Some(last) = first_keys.iter().position(is_last) {
                first_keys.truncate(last + 1);
                let [before, _] = sides(&first_keys[last].0, is_lowest);
                (keys, cut) = (KeySet::intersection(vec![keys, before]), Some(last));
            }
        }
        Ok(cut.and_then(|last| ordered.key_in(first_keys.swap_remove(last).0)))
    }

    /// Scans the rows whose first sort key is in `keys` and offers them to `best`, unless that is full.
    /// `are_equal` says that `keys` is a single value.
    fn scan(&mut self, keys: Option<KeySet>, are_equal: bool) -> Result<()> {
        let plan = self.plan;
        let room = self.best.room();
        if room == 0 {
            return Ok(());
        }
        let reader = &plan.reader;
        let path = match keys {
            Some(keys) => {
                let operand = plan.order[0].operand.clone();
                let field = operand.resolve(reader.readable_schema()).map_err(Error::invalid)?;
                Some(plan.path_and(Leaf { operand, field, query: Query::Keys(keys) }))
            }
            None => plan.path.clone(),
        };
        let names: BTreeSet<String> =
            plan.order.iter().flat_map(|order| order.operand.columns()).collect();
        let mut columns = Column::each_named(reader.manifest.schema(), names)?;
        columns.push(Column::row_id());

        // Rows with equal keys keep the table's order, so the scan can stop at the first ones that it finds.
        let limit = (are_equal && plan.order.len() == 1).then_some(room);
        let mut batches = ScanPlan { path, ..reader.plan(columns, None, false)? }
            .within(plan.within.clone())
            .holding(plan.held_bytes)
            .limit(limit)
            .run()?;
        batches.try_for_each(|batch| self.best.offer(&batch?))?;
        self.stats += batches.stats();
        Ok(())
    }
}

/// Returns the keys that sort before `key`, and the keys that sort after it.
fn sides(key: &[u8], is_ascending: bool) -> [KeySet; 2] {
    let below = KeySet::new([KeyRange { start: Vec::new(), end: Some(key.to_vec()) }], false);
    let above = KeySet::new([KeyRange { start: [key, &[0]].concat(), end: None }], false);
    if is_ascending { [below, above] } else { [above, below] }
}
