//! The change rule for a call of a registered function, which may cost money and need not give the same result twice.
//!
//! The index has an entry for each distinct list of arguments, with its result. The entry's weight counts the rows that
//! use it. So the function is called only for arguments that no row had before, and a deleted row gets the result that
//! it was inserted with.

use std::collections::HashMap;
use std::fmt::{self, Display};
use std::sync::{Mutex, MutexGuard, PoisonError};

use fragmenta::{Database, Monitor, Result};

use super::Scalar;
use crate::delta::{Delta, Sink};
use crate::state::{Buffer, Codec, Entries, Index, Ranges, Runs, Weighted};

/// The input starts with the `arguments` columns that `call` reads. The output adds the result as its last column.
#[derive(Debug)]
pub(crate) struct Memo {
    pub(crate) arguments: usize,
    pub(crate) call: Scalar,
    /// The encodings of the input's rows and of a result.
    pub(crate) input: Codec,
    pub(crate) result: Codec,
    /// Names the call with its functions' versions and its arguments' types, which decide every result.
    pub(crate) label: String,
}

/// The results that a view's functions have returned since its rules last ran to their end, by [`Memo::label`]. A
/// refresh that fails leaves them here, so that the next one need not pay for them again.
#[derive(Debug, Default)]
pub(crate) struct UnsavedResults(Mutex<HashMap<String, Index>>);

impl UnsavedResults {
    fn by_label(&self) -> MutexGuard<'_, HashMap<String, Index>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn clear(&self) {
        self.by_label().clear();
    }
}

impl Memo {
    /// Emits the input's `delta` with its results, and returns the index with its own delta. A build takes results
    /// from `old` too, but returns an index without its entries.
    pub(super) fn advance(
        &self,
        delta: Runs<'_>,
        old: &Index,
        unsaved: &UnsavedResults,
        is_build: bool,
        database: &Database,
        emit: Sink<'_>,
    ) -> Result<Index> {
        let old = old.with_delta(None);
        let earlier = unsaved.by_label().get(&self.label).map(|results| results.with_delta(None));
        let earlier = earlier.unwrap_or_default().merged(database)?;
        // The results so far are kept after a cancellation too.
        let uncancellable = database.with_monitor(Monitor::new());
        let (changed, mut uses) = (Buffer::new(&uncancellable), Weighted::default());
        let outcome =
            self.emit_results(delta, [&old, &earlier], database, emit, |entry, weight| {
                changed.gather(&mut uses, entry, weight)
            });
        changed.push(uses)?;
        let changed = changed.finish()?;
        unsaved.by_label().insert(self.label.clone(), earlier.then(changed.clone()));
        outcome.map(|()| if is_build { Index::default() } else { old }.then(changed))
    }

    /// Emits `delta` with its results. Passes each change to the index to `record`.
    fn emit_results(
        &self,
        delta: Runs<'_>,
        stored: [&Index; 2],
        database: &Database,
        emit: Sink<'_>,
        mut record: impl FnMut(&[u8], i64) -> Result<()>,
    ) -> Result<()> {
        // The last arguments and their result, since their rows may continue in the next batch.
        let mut last: Option<(Vec<u8>, Vec<u8>)> = None;
        for batch in delta.batches(1024, database.memory().batch_bytes() / 4)? {
            let batch = batch?;
            let keys = batch.entries.iter().map(|entry| self.input.key(entry, self.arguments));
            let keys = keys.collect::<Result<Vec<&[u8]>>>()?;
            let distinct = Vec::from_iter(keys.chunk_by(|a, b| a == b).map(|equal| equal[0]));
            let mut results = vec![None; distinct.len()];
            results[0] =
                last.take().filter(|(key, _)| key == distinct[0]).map(|(_, result)| result);
            let results = self.complete(&distinct, results, stored)?;

            let (mut of_rows, mut weights) = (Vec::new(), batch.weights.iter());
            for (equal, result) in keys.chunk_by(|a, b| a == b).zip(results.iter()) {
                record(&[equal[0], result].concat(), weights.by_ref().take(equal.len()).sum())?;
                of_rows.extend(std::iter::repeat_n(result, equal.len()));
            }
            last = keys
                .last()
                .zip(of_rows.last())
                .map(|(key, result)| (key.to_vec(), result.to_vec()));
            let Delta { mut columns, weights } = self.input.decode_delta(batch)?;
            columns.extend(self.result.decode(0, &mut of_rows)?);
            emit(Delta { columns, weights })?;
        }
        Ok(())
    }

    /// Returns the result for each of `keys`. Those that are not `known` come from the first of the `stored` indexes that
    /// has them, or else from the function.
    fn complete(
        &self,
        keys: &[&[u8]],
        mut known: Vec<Option<Vec<u8>>>,
        stored: [&Index; 2],
    ) -> Result<Entries> {
        let ranges = Ranges::of_keys(keys.iter().copied());
        for index in stored {
            index.after().visit(&ranges, |position, entries| {
                if let Some((entry, _)) = entries.next()? {
                    known[position].get_or_insert_with(|| entry[keys[position].len()..].to_vec());
                }
                Ok(())
            })?;
        }
        let mut missing = Vec::from_iter(
            keys.iter().zip(&known).filter(|(_, known)| known.is_none()).map(|(key, _)| *key),
        );
        let mut computed = Entries::default();
        if !missing.is_empty() {
            let arguments = self.input.decode_leading(self.arguments, &mut missing)?;
            computed = self.result.encode(
                0,
                &[self.call.evaluate(&arguments, missing.len())?],
                missing.len(),
            )?;
        }
        let (mut results, mut computed) = (Entries::default(), computed.iter());
        known.iter().for_each(|known| {
            results.push(known.as_deref().or_else(|| computed.next()).unwrap_or_default())
        });
        Ok(results)
    }
}

impl PartialEq for Memo {
    fn eq(&self, other: &Self) -> bool {
        self.call == other.call
    }
}

impl Display for Memo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Memo({})", self.label)
    }
}
