//! Builds full-text segments in memory for the rows that no index covers.
//!
//! Each segment is cached under a hash of the cells that it was built from, so every version with the same cells
//! reuses it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use arrow::array::RecordBatch;
use fragmenta_coverage::{RowList, RowSet};
use fragmenta_filter::Operand;
use fragmenta_format::{BlockWriter, Error, Folder, Options, Result, Segment};
use fragmenta_indexes::{Budget, Job};
use fragmenta_store::{MemoryStore, overlapped_within};
use rayon::prelude::*;

use super::Context;
use crate::cache::Part;
use crate::chunk::{CHUNK_BYTES, Chunk};
use crate::pages::Purpose;
use crate::{Column, Files, ScanStats};

/// A segment, and an in-memory folder that holds only its file.
type Built = (Arc<Segment>, Folder);

/// Returns segments of `rows`, built as an fts index with `options` would build them, each with the handle to read it
/// through.
pub(super) fn segments(
    context: &Context<'_>,
    key: &Operand,
    options: &Options,
    rows: &RowSet,
) -> Result<Vec<(Arc<Segment>, Files)>> {
    let files = &context.files;
    let schema = context.reader.manifest.schema();
    let columns = Column::each_named(schema, key.columns())?;
    let name = |chunk: &Chunk| {
        let mut hasher = DefaultHasher::new();
        let ids = columns.iter().map(Column::id).collect::<Vec<_>>();
        (chunk.fragment.id, &chunk.offsets, &ids, key.to_string(), options).hash(&mut hasher);
        files.hash_cells(chunk, &columns, &mut hasher);
        format!("{:016x}", hasher.finish())
    };
    let build = |chunk: &Chunk, name: &str| -> Result<Built> {
        let inputs = columns
            .iter()
            .map(|column| files.read(chunk, column, Purpose::Scan))
            .collect::<Result<_>>()?;
        let texts = key
            .evaluate(&RecordBatch::try_new(Column::schema(schema, &columns), inputs)?)
            .map_err(Error::invalid)?;
        let method = fragmenta_indexes::method("fts")?;
        let folder = Folder::table(Arc::new(MemoryStore::new()), files.table());
        let job = Job {
            options,
            budget: Budget::default(),
            create: &|| BlockWriter::create(&folder, name.to_owned()),
        };
        let file = method
            .build(&vec![RecordBatch::try_from_iter([("text", texts)])?], job)?
            .remove(0)
            .file;
        let built =
            RowList::new(chunk.rows()).ok_or_else(|| Error::internal("a chunk has no row"))?;
        Ok((Arc::new(Segment::new(file, built, Options::new(), method.versions())), folder))
    };

    let chunks = context
        .reader
        .sources(rows)
        .into_iter()
        .flat_map(|(fragment, rows)| Chunk::cut(files, &fragment, &rows));
    let chunks: Vec<(String, Chunk)> = chunks.map(|chunk| (name(&chunk), chunk)).collect();
    let mut found: Vec<Option<Arc<Built>>> =
        chunks.iter().map(|(name, _)| files.cache_of(name).find(Part::Built)).collect();
    let missing: Vec<usize> = (0..chunks.len()).filter(|index| found[*index].is_none()).collect();
    context.count(ScanStats {
        rows_read: missing.iter().map(|index| chunks[*index].1.len() as u64).sum(),
        ..ScanStats::default()
    });
    let load = |index: &usize| {
        let (name, chunk) = &chunks[*index];
        let weight = |(segment, _): &Built| segment.file.size as usize;
        files.cache_of(name).find_or_load(Part::Built, || build(chunk, name), weight)
    };
    let store = files.folder().store();
    let built = if store.is_remote() {
        let max_bytes = CHUNK_BYTES * rayon::current_num_threads() as u64;
        overlapped_within(store, max_bytes, &missing, |index| chunks[*index].1.bytes(), load)?
    } else {
        missing.par_iter().with_max_len(1).map(load).collect::<Result<_>>()?
    };
    missing.into_iter().zip(built).for_each(|(index, built)| found[index] = Some(built));
    Ok(found
        .iter()
        .flatten()
        .map(|built| (built.0.clone(), files.in_folder(built.1.clone())))
        .collect())
}
