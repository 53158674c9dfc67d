//! Reads one key from a table's rows, and caches its hashes for small files.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::ArrayRef;
use fragmenta_coverage::RowSet;
use fragmenta_format::{Addressing, FieldId, Fragment, IndexDefinition, IndexKey, Options, Schema};
use fragmenta_planner::operands;
use fragmenta_scan::{Column, ids_in};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::table::RowKeys;
use crate::{Error, Operand, Predicate, Result, RowId, SearchMode, Snapshot, Value};

/// The maximum number of rows in a file whose key hashes are cached.
const CACHED_ROWS: u32 = 64;

/// Returns the parts of `key`, with the names that their columns have in `schema`. Formulas are not compiled.
pub(crate) fn key_operands(key: &[IndexKey], schema: &Schema) -> Result<Vec<Operand>> {
    let unnamed = IndexDefinition::new(
        String::new(),
        String::new(),
        key.to_vec(),
        Options::new(),
        Addressing::RowId,
    );
    operands(&unnamed, schema)
}

/// Reads the key that is made of some columns or expressions.
#[derive(Debug)]
pub(crate) struct KeyReader<'a> {
    snapshot: &'a Snapshot,
    pub(crate) operands: Vec<Operand>,
    fields: Vec<FieldId>,
    /// Distinguishes this key's entries in the cache from those of other keys.
    seed: u64,
}

/// The keys of some rows.
pub(crate) struct KeyBatch {
    pub(crate) ids: ArrayRef,
    /// One array for each part of the key.
    pub(crate) values: Vec<ArrayRef>,
    pub(crate) keys: RowKeys,
}

impl KeyBatch {
    /// Returns the hash and the id of each row whose key has no NULL.
    pub(crate) fn hashes(&self) -> impl Iterator<Item = (u64, RowId)> {
        self.keys.hashes().zip(ids_in(&self.ids)).filter_map(|(hash, id)| Some((hash?, id)))
    }
}

impl<'a> KeyReader<'a> {
    /// Fails if `snapshot` lacks a column of `key`.
    pub(crate) fn new(snapshot: &'a Snapshot, key: &[IndexKey]) -> Result<Self> {
        let schema = snapshot.manifest().schema();
        let compiled = |operand: Operand| match &snapshot.table.database.settings.compiler {
            Some(compiler) => {
                operand.compiled(compiler.as_ref(), schema.arrow()).map_err(Error::invalid)
            }
            None => Ok(operand),
        };
        let operands =
            key_operands(key, schema)?.into_iter().map(compiled).collect::<Result<_>>()?;
        let fields = Vec::from_iter(BTreeSet::from_iter(key.iter().flat_map(IndexKey::fields)));
        let types = Vec::from_iter(
            fields.iter().map(|id| schema.by_id(*id).map(|field| field.data_type())),
        );
        let seed = xxh3_64(format!("{key:?}{types:?}").as_bytes());
        Ok(Self { snapshot, operands, fields, seed })
    }

    /// Reads the keys of the live rows among `rows` that pass `filter`.
    pub(crate) fn read(
        &self,
        rows: RowSet,
        filter: Option<&Predicate>,
    ) -> Result<impl Iterator<Item = Result<KeyBatch>>> {
        let snapshot = self.snapshot;
        let columns = self.fields.iter().filter_map(|id| snapshot.column(*id));
        let columns = std::iter::once(Column::row_id()).chain(columns).collect();
        let plan =
            snapshot.reader_in(Some(SearchMode::Full)).plan(columns, filter, filter.is_some())?;
        let batches =
            plan.within(Some(rows)).holding(snapshot.table.database.settings.scan_bytes()).run()?;
        Ok(batches.map(|batch| {
            snapshot.table.monitor().check()?;
            let mut batch = batch?;
            let ids = batch.remove_column(0);
            let values = self
                .operands
                .iter()
                .map(|operand| operand.evaluate(&batch).map_err(Error::invalid));
            let values = values.collect::<Result<Vec<ArrayRef>>>()?;
            Ok(KeyBatch { ids, keys: RowKeys::new(&values)?, values })
        }))
    }

    /// Returns a filter that passes every row with one of these keys, and possibly others. `parts` has an array for
    /// each part of the key.
    pub(crate) fn any_of(&self, parts: &[ArrayRef]) -> Predicate {
        Predicate::all(self.operands.iter().zip(parts).map(|(operand, values)| {
            operand.clone().is_in((0..values.len()).filter_map(|row| Value::at(values, row)))
        }))
    }

    /// Returns the names of the columns that the key reads.
    pub(crate) fn columns(&self) -> Vec<String> {
        self.operands.iter().flat_map(Operand::columns).collect()
    }

    /// Returns the live rows outside `except` in which to look up the keys with these `sorted_hashes`: the rows that the
    /// index `name` covers, and the uncovered rows that the cache does not rule out.
    pub(crate) fn rows_to_search(
        &self,
        name: &str,
        sorted_hashes: &[u64],
        except: &RowSet,
    ) -> Result<RowSet> {
        let live = self.snapshot.manifest().fragments().live();
        let uncovered = self.snapshot.uncovered_by(name).unwrap_or(live);
        let mut rows = live - uncovered;
        rows -= except;
        rows |= &self
            .candidates(&(uncovered - except), |hash| sorted_hashes.binary_search(&hash).is_ok())?;
        Ok(rows)
    }

    pub(crate) fn cache_id(&self) -> CacheId {
        CacheId { seed: self.seed, fields: self.fields.clone() }
    }

    /// Caches the hashes of those of `fragments` that can be cached. `hashes` must cover all their rows.
    pub(crate) fn cache(&self, fragments: &[&Arc<Fragment>], hashes: &[(u64, RowId)]) {
        let mut by_row = hashes.to_vec();
        by_row.sort_unstable_by_key(|(_, id)| *id);
        let mut entries = self.snapshot.table.database.shared.keys.entries();
        for fragment in fragments.iter().filter(|fragment| is_cacheable(fragment)) {
            let start = by_row.partition_point(|(_, id)| *id < fragment.rows.first());
            let within = by_row[start..].iter().take_while(|(_, id)| *id <= fragment.rows.last());
            let hashes =
                within.filter(|(_, id)| fragment.rows.set().contains(*id)).map(|(hash, _)| *hash);
            entries.insert(
                xxh3_128_with_seed(fragment.layers[0].data.file.name.as_bytes(), self.seed),
                hashes.collect(),
            );
        }
    }

    /// Returns those of `rows` that may have a key for whose hash `is_wanted` is true. Rows of small
    /// fragments are ruled out by their cached hashes, which are loaded if necessary.
    fn candidates(&self, rows: &RowSet, is_wanted: impl Fn(u64) -> bool) -> Result<RowSet> {
        let id = self.cache_id();
        let cache = &self.snapshot.table.database.shared.keys;
        let located = self.snapshot.manifest().fragments().locate(rows);
        let missing: Vec<&Arc<Fragment>> = {
            let entries = cache.entries();
            let is_missing = |fragment: &&Arc<Fragment>| {
                is_cacheable(fragment)
                    && id.of(fragment).is_some_and(|entry| !entries.contains_key(&entry))
            };
            located.iter().map(|(fragment, _)| *fragment).filter(is_missing).collect()
        };
        if !missing.is_empty() {
            let mut hashes = Vec::new();
            for batch in self.read(Fragment::live_in(missing.iter().copied()), None)? {
                hashes.extend(batch?.hashes());
            }
            self.cache(&missing, &hashes);
        }
        let entries = cache.entries();
        let may_have = |fragment: &Fragment| {
            let hashes = id.of(fragment).and_then(|entry| entries.get(&entry));
            hashes.is_none_or(|hashes| hashes.iter().any(|hash| is_wanted(*hash)))
        };
        Ok(located
            .iter()
            .filter(|(fragment, _)| may_have(fragment))
            .map(|(_, rows)| rows)
            .collect())
    }
}

/// Finds a key's entries in the cache.
#[derive(Clone, Debug)]
pub(crate) struct CacheId {
    seed: u64,
    fields: Vec<FieldId>,
}

impl CacheId {
    /// Returns the id of the entry for the keys of `fragment`, or `None` if they do not all come from its
    /// first file.
    pub(crate) fn of(&self, fragment: &Fragment) -> Option<u128> {
        let (first, later) = fragment.layers.split_first()?;
        let is_updated =
            later.iter().flat_map(|layer| &layer.data.fields).any(|id| self.fields.contains(id));
        let is_whole = first.masked.is_empty() && first.rows == fragment.rows;
        (is_whole && !is_updated)
            .then(|| xxh3_128_with_seed(first.data.file.name.as_bytes(), self.seed))
    }
}

/// Returns whether the live rows of `fragment` are exactly the rows of one small file.
fn is_cacheable(fragment: &Fragment) -> bool {
    matches!(&fragment.layers[..], [only] if only.rows == fragment.rows && only.masked.is_empty())
        && fragment.deleted.is_empty()
        && fragment.rows.count() <= CACHED_ROWS
}
