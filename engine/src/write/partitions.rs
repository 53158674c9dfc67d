//! Sorts rows by partition, in bounded memory and with few files open.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::interleave_record_batch;
use fragmenta_commit::NewFragment;
use fragmenta_coverage::RowSet;
use fragmenta_filter::{KeyShape, Keys};
use fragmenta_format::layers::{canonical, decoded_size};
use fragmenta_format::{DataFile, Partition, Schema};
use fragmenta_store::{LocalStore, StoreError};
use rayon::prelude::*;
use tempfile::TempDir;

use crate::{Database, DatabaseOptions, Error, Result, RowId, Rows, Table};

const BATCH_ROWS: usize = 8192;

/// Which of the held batches a row is in, and where.
type Pick = (usize, usize);

/// `schema`, partitioned by the columns with these names.
pub(crate) fn partitioned(schema: Schema, names: &[String]) -> Result<Schema> {
    let mut ids = Vec::new();
    for name in names {
        let (id, field) = schema.field(name)?;
        if KeyShape::of(field.data_type()).is_none() {
            return Err(Error::invalid(format!(
                "column '{name}' of type {} cannot partition a table",
                field.data_type()
            )));
        }
        if ids.contains(&id) {
            return Err(Error::invalid(format!("the partition column '{name}' is given twice")));
        }
        ids.push(id);
    }
    schema.partitioned_by(ids)
}

/// The tuple of each row's partition, from the values that will be stored in the partition columns.
pub(crate) fn tuples<'a>(columns: impl IntoIterator<Item = &'a ArrayRef>) -> Result<Keys> {
    let keys =
        columns.into_iter().map(|column| Keys::encode(&canonical(column)?).map_err(Error::invalid));
    Ok(Keys::join(&keys.collect::<Result<Vec<Keys>>>()?))
}

/// Holds rows until it has them all, so that each partition is written in one go.
pub(super) struct Sorter {
    /// The positions of the partition columns.
    columns: Vec<usize>,
    most_bytes: usize,
    held: Held,
    spill: Option<Spill>,
}

#[derive(Default)]
struct Held {
    batches: Vec<RecordBatch>,
    picks: HashMap<Vec<u8>, Vec<Pick>>,
    bytes: usize,
}

/// The rows that did not fit, in a table of their own. Each time adds them in order of partition.
struct Spill {
    table: Table,
    rows: BTreeMap<Partition, RowSet>,
    count: u64,
    _folder: TempDir,
}

impl Sorter {
    pub(super) fn new(schema: &Schema, most_bytes: u64) -> Self {
        let position = |id| schema.ids().iter().position(|own| own == id);
        let columns = schema.partition().iter().filter_map(position).collect();
        Self { columns, most_bytes: most_bytes as usize, held: Held::default(), spill: None }
    }

    /// `batch` has the table's columns.
    pub(super) fn push(&mut self, batch: RecordBatch) -> Result<()> {
        if self.held.bytes > self.most_bytes {
            self.spill()?;
        }
        let (Held { batches, picks, bytes }, rows) = (&mut self.held, batch.num_rows());
        let tuples = tuples(self.columns.iter().map(|at| batch.column(*at)))?;
        for row in 0..rows {
            tuples.with_key(row, |tuple| match picks.get_mut(tuple) {
                Some(own) => own.push((batches.len(), row)),
                None => drop(picks.insert(tuple.to_vec(), vec![(batches.len(), row)])),
            });
        }
        *bytes += rows * 2 * size_of::<Pick>()
            + batch.columns().iter().map(|column| decoded_size(column)).sum::<usize>();
        batches.push(batch);
        Ok(())
    }

    /// Gives `write` the rows of each partition, in the order that they came in.
    pub(super) fn finish(
        mut self,
        write: impl Fn(&mut dyn Iterator<Item = Result<RecordBatch>>) -> Result<Vec<DataFile>> + Sync,
    ) -> Result<Vec<NewFragment>> {
        if self.spill.is_some() {
            self.spill()?;
        }
        let written: Vec<(Partition, Vec<DataFile>)> = match self.spill {
            None => {
                let (batches, partitions) = self.held.sorted();
                let each = partitions.into_par_iter().map(|(partition, picks)| {
                    Ok((
                        partition,
                        write(&mut picks.chunks(BATCH_ROWS).map(|picks| gather(&batches, picks)))?,
                    ))
                });
                each.collect::<Result<_>>()?
            }
            Some(Spill { table, rows, .. }) => {
                let scan = table.scan()?;
                let each = rows.into_iter().map(|(partition, rows)| {
                    Ok((partition, write(&mut scan.clone().within(rows).batches()?)?))
                });
                each.collect::<Result<_>>()?
            }
        };
        let fragments = written.into_iter().flat_map(|(partition, files)| {
            files.into_iter().map(move |data| NewFragment::new(partition.clone(), data))
        });
        Ok(fragments.collect())
    }

    fn spill(&mut self) -> Result<()> {
        let (batches, partitions) = std::mem::take(&mut self.held).sorted();
        let Some(schema) = batches.first().map(RecordBatch::schema) else { return Ok(()) };
        let spill = match &mut self.spill {
            Some(spill) => spill,
            none => none.insert(Spill::new(schema.clone().into(), self.most_bytes as u64)?),
        };
        let mut all = Vec::new();
        for (partition, picks) in partitions {
            *spill.rows.entry(partition).or_default() |=
                &RowSet::consecutive(RowId::new(spill.count), picks.len() as u64);
            spill.count += picks.len() as u64;
            all.extend(picks);
        }
        let sorted = all.chunks(BATCH_ROWS).map(|picks| gather(&batches, picks));
        spill.table.append(Rows::new(schema, sorted)).map(drop)
    }
}

impl Held {
    fn sorted(self) -> (Vec<RecordBatch>, BTreeMap<Partition, Vec<Pick>>) {
        (
            self.batches,
            self.picks.into_iter().map(|(tuple, picks)| (Partition::new(tuple), picks)).collect(),
        )
    }
}

impl Spill {
    fn new(columns: Rows<'_>, cache_bytes: u64) -> Result<Self> {
        let path = format!("a temporary folder in {}", std::env::temp_dir().display());
        let mut builder = tempfile::Builder::new();
        // The temporary folder is shared with other accounts, which must not read the rows.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix("fragmenta-").tempdir();
        let folder = folder.map_err(|source| StoreError::Io { path, source })?;
        let options = DatabaseOptions::new().cache_bytes(cache_bytes);
        let table = Database::with_store(Arc::new(LocalStore::new(&folder)?), options)
            .create_table("spill", columns)?;
        Ok(Self { table, rows: BTreeMap::new(), count: 0, _folder: folder })
    }
}

/// Interleaving costs something for each batch that it is given, so it gets only those that it needs.
fn gather(batches: &[RecordBatch], picks: &[Pick]) -> Result<RecordBatch> {
    let (mut used, mut numbers) = (Vec::new(), vec![None; batches.len()]);
    let renumbered = picks.iter().map(|(batch, row)| {
        let number = numbers[*batch].get_or_insert_with(|| {
            used.push(&batches[*batch]);
            used.len() - 1
        });
        (*number, *row)
    });
    let picks: Vec<Pick> = renumbered.collect();
    Ok(interleave_record_batch(&used, &picks)?)
}
