//! Evaluates a filter on the rows of a chunk.

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;
use fragmenta_filter::Condition;
use fragmenta_format::{Error, Result};

use crate::chunk::Chunk;
use crate::columns::batch;
use crate::pages::Purpose;
use crate::{Column, Files, Reader};

/// A condition, and the columns that it reads.
pub(crate) struct Check {
    condition: Condition,
    pub(crate) columns: Vec<Column>,
    schema: SchemaRef,
    /// The conjuncts that are tested before any column is computed, because computing may fail on the rows that they
    /// reject.
    first: Option<Box<Check>>,
}

/// The outcome of a check.
pub(crate) struct Tested {
    /// The values of the check's columns, in the rows that were tested.
    pub(crate) rows: RecordBatch,
    /// For each tested row, whether it passes.
    pub(crate) passing: BooleanBuffer,
    /// The rows that pass.
    pub(crate) passed: Chunk,
}

impl Check {
    pub(crate) fn new(reader: &Reader, condition: Condition) -> Result<Self> {
        let table = reader.manifest.schema();
        let first = (!reader.files.on_read.is_empty())
            .then(|| reader.testable_first(&condition, |id| reader.files.on_read(id).is_some()))
            .flatten()
            .filter(|parts| !parts.is_empty())
            .map(|parts| Self::new(reader, Condition::All(parts)).map(Box::new));
        let columns = Column::each_named(table, condition.columns())?;
        Ok(Self {
            schema: Column::schema(table, &columns),
            condition,
            columns,
            first: first.transpose()?,
        })
    }

    pub(crate) fn test(&self, files: &Files, chunk: &Chunk, purpose: Purpose) -> Result<Tested> {
        let first =
            self.first.as_ref().map(|first| first.test(files, chunk, purpose)).transpose()?;
        let chunk = first.as_ref().map_or(chunk, |first| &first.passed);
        let values =
            files.folder().each(&self.columns, |column| files.read(chunk, column, purpose))?;
        let rows = batch(&self.schema, values, chunk.len())?;
        let passing = self.condition.evaluate(&rows).map_err(Error::invalid)?;
        Ok(Tested { passed: chunk.filter(&passing), rows, passing })
    }
}
