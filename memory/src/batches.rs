//! Measuring, cutting and joining batches.

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;
use fragmenta_format::Result;
use fragmenta_format::layers::decoded_size;

/// The memory of an array apart from its values.
const ARRAY_BYTES: usize = 256;

/// About how much memory `batch` takes. Of a slice, only the rows that it shows count.
pub fn batch_bytes(batch: &RecordBatch) -> usize {
    value_bytes(batch) + ARRAY_BYTES * batch.num_columns()
}

fn value_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| decoded_size(column)).sum()
}

/// The rows of `batch` in order, as slices that each have at most so many bytes or else one row.
pub fn slices(batch: RecordBatch, bytes: usize) -> impl Iterator<Item = RecordBatch> {
    let mut stack = Vec::from_iter((batch.num_rows() > 0).then_some(batch));
    std::iter::from_fn(move || {
        loop {
            let batch = stack.pop()?;
            let rows = batch.num_rows();
            if rows == 1 || value_bytes(&batch) <= bytes {
                return Some(batch);
            }
            stack.extend([batch.slice(rows / 2, rows - rows / 2), batch.slice(0, rows / 2)]);
        }
    })
}

/// Groups of neighbouring batches. A group ends with the batch that brings it to so many bytes.
pub fn groups(
    mut batches: impl Iterator<Item = Result<RecordBatch>>,
    bytes: usize,
) -> impl Iterator<Item = Result<Vec<RecordBatch>>> {
    let mut is_done = false;
    std::iter::from_fn(move || {
        let (mut group, mut total) = (Vec::new(), 0);
        while !is_done && total < bytes.max(1) {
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

/// The rows at `picks`, each the number of a batch and of a row in it. There must be at least one.
pub fn gather(
    batches: &[RecordBatch],
    picks: impl Iterator<Item = (usize, usize)>,
) -> Result<RecordBatch> {
    // Interleaving costs something for each batch that it is given, so it gets only those that it needs.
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
