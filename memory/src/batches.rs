//! Measures, splits and combines record batches.

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;
use fragmenta_format::Result;
use fragmenta_format::layers::decoded_size;

/// The estimated overhead of an array, apart from its values.
const ARRAY_BYTES: usize = 256;

/// Estimates the memory that `batch` takes. For a slice, only the rows in the slice count.
pub fn batch_bytes(batch: &RecordBatch) -> usize {
    value_bytes(batch) + ARRAY_BYTES * batch.num_columns()
}

fn value_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| decoded_size(column)).sum()
}

/// Splits `batch` into consecutive slices of at most `max_bytes` each. A larger row gets a slice of its own.
pub fn slices(batch: RecordBatch, max_bytes: usize) -> impl Iterator<Item = RecordBatch> {
    let mut stack = Vec::from_iter((batch.num_rows() > 0).then_some(batch));
    std::iter::from_fn(move || {
        loop {
            let batch = stack.pop()?;
            let rows = batch.num_rows();
            if rows == 1 || value_bytes(&batch) <= max_bytes {
                return Some(batch);
            }
            stack.extend([batch.slice(rows / 2, rows - rows / 2), batch.slice(0, rows / 2)]);
        }
    })
}

/// Collects consecutive batches into groups. A group ends with the batch that brings its size to `min_bytes`.
pub fn groups(
    mut batches: impl Iterator<Item = Result<RecordBatch>>,
    min_bytes: usize,
) -> impl Iterator<Item = Result<Vec<RecordBatch>>> {
    let mut is_done = false;
    std::iter::from_fn(move || {
        let mut group = Vec::new();
        let mut total = 0;
        while !is_done && total < min_bytes.max(1) {
            match batches.next() {
                Some(Ok(batch)) => {
                    total += batch_bytes(&batch).max(batch.num_rows());
                    group.push(batch);
                }
                Some(Err(error)) => return Some(Err(error)),
                None => is_done = true,
            }
        }
        (!group.is_empty()).then_some(Ok(group))
    })
}

/// Copies the rows at `picks` into one batch. Each pick is the index of a batch and of a row in that batch. There must
/// be at least one pick.
pub fn gather(
    batches: &[RecordBatch],
    picks: impl Iterator<Item = (usize, usize)>,
) -> Result<RecordBatch> {
    // Interleaving has a cost for each input batch, so pass only the batches that a pick refers to.
    let (mut used, mut numbers) = (Vec::new(), vec![None; batches.len()]);
    let renumbered = picks.map(|(batch, row)| {
        let number = numbers[batch].get_or_insert_with(|| {
            used.push(&batches[batch]);
            used.len() - 1
        });
        (*number, row)
    });
    let picks: Vec<(usize, usize)> = renumbered.collect();
    Ok(interleave_record_batch(&used, &picks)?)
}
