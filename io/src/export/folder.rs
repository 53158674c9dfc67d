//! Writes rows to a folder, with a subfolder for each partition.

use std::collections::btree_map::{BTreeMap, Entry};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt64Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::Schema;
use fragmenta::{Error, Result, Rows};

use super::draft::Draft;
use super::{Export, Exported, Writer, failed};
use crate::hive;
use crate::text::texts_of;

/// The maximum number of files open at once, since each costs a descriptor and the memory of a row group.
/// With more partitions than this, some partitions are written as several files.
const MAX_OPEN_FILES: usize = 64;

impl Export {
    /// Writes `rows` to a new or empty folder at `path`.
    ///
    /// The columns at the positions in `keys` name its subfolders, as `key=value`. The files contain those columns
    /// only if `keeps_keys` is true.
    pub fn to_folder(
        &self,
        rows: Rows<'_>,
        path: &Path,
        keys: &[usize],
        keeps_keys: bool,
    ) -> Result<Exported> {
        let all = rows.schema().clone();
        if let Some(key) =
            keys.iter().map(|index| all.field(*index)).find(|key| key.data_type().is_nested())
        {
            return Err(Error::invalid(format!(
                "column '{}' of type {} cannot name a partition's folder",
                key.name(),
                key.data_type()
            )));
        }
        let kept: Vec<usize> =
            (0..all.fields().len()).filter(|index| keeps_keys || !keys.contains(index)).collect();
        if kept.is_empty() {
            return Err(Error::invalid(
                "every column is a partition column, so the files would have none",
            ));
        }
        let schema = Arc::new(all.project(&kept)?);
        let draft = Draft::of_folder(path).map_err(failed(path))?;
        let mut files = 0;
        let mut create = |partition: &Path| {
            let folder = draft.path().join(partition);
            fs::create_dir_all(&folder).map_err(failed(path))?;
            let name = format!("part-{files:05}.{}", self.extension());
            files += 1;
            self.create(&folder.join(name), schema.clone(), path)
        };

        let mut open = BTreeMap::<PathBuf, Writer<'_>>::new();
        let mut done = Exported::default();
        if keys.is_empty() {
            open.insert(PathBuf::new(), create(Path::new(""))?);
        }
        for batch in rows {
            let batch = batch?;
            done.rows += batch.num_rows() as u64;
            for (partition, positions) in partitions(&batch, &all, keys)? {
                // Close the file of the last partition. Each batch visits partitions in order, so it is needed last.
                if open.len() == MAX_OPEN_FILES
                    && !open.contains_key(&partition)
                    && let Some((_, writer)) = open.pop_last()
                {
                    done.escaped += writer.close()?;
                }
                let writer = match open.entry(partition) {
                    Entry::Occupied(entry) => entry.into_mut(),
                    Entry::Vacant(entry) => {
                        let writer = create(entry.key())?;
                        entry.insert(writer)
                    }
                };
                writer.write(&take_record_batch(
                    &batch.project(&kept)?,
                    &UInt64Array::from(positions),
                )?)?;
            }
        }
        for writer in open.into_values() {
            done.escaped += writer.close()?;
        }
        draft.publish().map_err(failed(path))?;
        Ok(done)
    }
}

/// Groups the row numbers of `batch` by the subfolder that they belong in.
fn partitions(
    batch: &RecordBatch,
    schema: &Schema,
    keys: &[usize],
) -> Result<BTreeMap<PathBuf, Vec<u64>>> {
    let mut folders = vec![PathBuf::new(); batch.num_rows()];
    for (key, values) in keys.iter().map(|index| (schema.field(*index), batch.column(*index))) {
        for (folder, value) in folders.iter_mut().zip(texts_of(key, values)?) {
            folder.push(hive::folder_name(key.name(), value.as_deref())?);
        }
    }
    let mut partitions = BTreeMap::<PathBuf, Vec<u64>>::new();
    for (row, folder) in (0..).zip(folders) {
        partitions.entry(folder).or_default().push(row);
    }
    Ok(partitions)
}
