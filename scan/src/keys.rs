//! Reads an index's keys from a table, as the input of a build.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::FieldRef;
use fragmenta_coverage::RowSet;
use fragmenta_filter::{Compiler, Operand};
use fragmenta_format::{Error, Fragment, IndexDefinition, Result, Schema};
use fragmenta_indexes::{Budget, KeySource};

use crate::chunk::row_bytes;
use crate::columns::batch_as_read;
use crate::id_range::IdRange;
use crate::pages::Purpose;
use crate::{Column, Files, heap};

/// The minimum size of a part. A small build is still divided among threads, down to this size.
const MIN_PART_BYTES: u64 = 1 << 20;

/// Computes an index's keys from a table's rows.
#[derive(Debug)]
pub struct KeyReader {
    files: Files,
    keys: Vec<(Operand, FieldRef)>,
    inputs: Vec<Column>,
    purpose: Purpose,
    budget: Budget,
}

impl KeyReader {
    /// Creates a reader for the keys of `definition`. `compiler` is needed only if a key is a formula.
    pub fn new(
        files: &Files,
        schema: &Schema,
        definition: &IndexDefinition,
        compiler: Option<&dyn Compiler>,
        budget: Budget,
    ) -> Result<Self> {
        let key = |key: Operand| {
            let key = match compiler {
                Some(compiler) => key.compiled(compiler, schema.arrow())?,
                None => key,
            };
            key.resolve(schema.arrow()).map(|field| (key, field))
        };
        let keys = fragmenta_planner::operands(definition, schema)?.into_iter().map(key);
        let keys: Vec<(Operand, FieldRef)> =
            keys.collect::<Result<_, _>>().map_err(Error::invalid)?;
        let names: BTreeSet<String> = keys.iter().flat_map(|(key, _)| key.columns()).collect();
        let are_columns = keys.iter().all(|(key, _)| matches!(key, Operand::Column(_)));
        Ok(Self {
            files: files.clone(),
            inputs: Column::each_named(schema, names)?,
            keys,
            purpose: if are_columns { Purpose::Keys } else { Purpose::Scan },
            budget,
        })
    }

    /// The keys of the rows in `sources`, in order of row id.
    pub fn of(&self, sources: &[(Arc<Fragment>, RowSet)]) -> SegmentKeys<'_> {
        let whole: u64 =
            sources.iter().map(|(fragment, rows)| rows.len() * row_bytes(fragment)).sum();
        let bytes = (whole / 2 / rayon::current_num_threads() as u64)
            .max(MIN_PART_BYTES)
            .min(self.budget.part_bytes());
        heap::expect_reuse(self.budget.buffer_bytes() / 8);
        SegmentKeys { reader: self, parts: IdRange::cut(bytes, &self.files, sources) }
    }
}

/// An index's keys for some rows, in row id order. Only the pages that hold these rows of the keys' columns are read.
#[derive(Debug)]
pub struct SegmentKeys<'a> {
    reader: &'a KeyReader,
    parts: Vec<IdRange>,
}

impl KeySource for SegmentKeys<'_> {
    fn lengths(&self) -> Vec<u32> {
        self.parts.iter().map(|part| part.len() as u32).collect()
    }

    fn read(&self, part: usize) -> Result<RecordBatch> {
        let KeyReader { files, keys, inputs, purpose, .. } = self.reader;
        let part = &self.parts[part];
        let values = part.read(files, inputs, *purpose)?;
        let inputs = batch_as_read(inputs.iter().map(Column::field), values, part.len())?;
        let values = keys.iter().map(|(key, _)| key.evaluate(&inputs).map_err(Error::invalid));
        batch_as_read(
            keys.iter().map(|(_, field)| field),
            values.collect::<Result<_>>()?,
            part.len(),
        )
    }
}
