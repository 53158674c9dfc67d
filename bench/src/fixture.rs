//! The benchmark table, on disk.

use std::path::Path;
use std::time::{Duration, Instant};

use fragmenta::arrow::array::RecordBatch;
use fragmenta::{Database, Result, Table, WriteOptions};
use tempfile::TempDir;

use crate::Workload;

/// A database with the one table `t`, in a temporary folder.
pub struct Fixture {
    folder: TempDir,
    /// A handle to the table, which keeps its caches between measurements.
    pub table: Table,
}

impl Fixture {
    /// The rows of the table at its standard size.
    pub const ROWS: u64 = 2_000_000;

    /// The rows in each of its fragments.
    pub const FRAGMENT_ROWS: u32 = 250_000;

    /// Writes `rows` as the table.
    ///
    /// # Panics
    /// If no temporary folder can be made.
    pub fn new(rows: Vec<RecordBatch>) -> Result<Self> {
        let folder = TempDir::new().expect("there is a place for temporary files");
        let options = WriteOptions::new().rows_per_fragment(Self::FRAGMENT_ROWS);
        Ok(Self { table: Database::open(&folder)?.create_table_with("t", rows, &options)?, folder })
    }

    /// The table at its standard size.
    pub fn standard(workload: &Workload) -> Result<Self> {
        Self::new(workload.rows(0..Self::ROWS))
    }

    /// Opens the table as a new process would, with nothing cached but what the system keeps.
    pub fn reopen(&self) -> Result<Table> {
        Database::open(&self.folder)?.table("t")
    }

    /// Appends `rows`, and times the refresh of an index that covered all the others.
    ///
    /// # Panics
    /// If that fails, or indexes other rows.
    pub fn time_refresh(&self, index: &str, rows: &[RecordBatch]) -> Duration {
        self.table.append(rows.to_vec()).expect("the rows fit the table");
        let (start, indexed) = (
            Instant::now(),
            self.table.refresh_index(index).expect("the index exists").rows_indexed,
        );
        assert_eq!(indexed as usize, rows.iter().map(RecordBatch::num_rows).sum::<usize>());
        start.elapsed()
    }

    /// The total size of the files whose paths `counts` selects.
    pub fn bytes(&self, counts: impl Fn(&Path) -> bool) -> u64 {
        let (mut folders, mut bytes) = (vec![self.folder.path().to_owned()], 0);
        while let Some(folder) = folders.pop() {
            for path in folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
            {
                match path.metadata() {
                    Ok(found) if found.is_dir() => folders.push(path),
                    Ok(found) if counts(&path) => bytes += found.len(),
                    _ => {}
                }
            }
        }
        bytes
    }
}
