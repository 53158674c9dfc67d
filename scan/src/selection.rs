//! The rows of a chunk that have passed a filter so far, and the columns that have been read for them.

use std::sync::OnceLock;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::FilterBuilder;
use fragmenta_format::Result;

use crate::chunk::Chunk;
use crate::columns::Source;
use crate::pages::Purpose;
use crate::{Column, Files};

pub(crate) struct Selection<'a> {
    files: &'a Files,
    purpose: Purpose,
    chunk: &'a Chunk,
    /// The offsets of the remaining rows in the fragment, or `None` while all of the chunk's rows remain.
    offsets: Option<Vec<u32>>,
    /// The same rows as a chunk, for the columns that can be read only by spans.
    narrowed: OnceLock<Chunk>,
    known: Vec<(Source, ArrayRef)>,
}

impl<'a> Selection<'a> {
    pub(crate) fn new(files: &'a Files, chunk: &'a Chunk, purpose: Purpose) -> Self {
        Self { files, purpose, chunk, offsets: None, narrowed: OnceLock::new(), known: Vec::new() }
    }

    pub(crate) fn len(&self) -> usize {
        self.offsets.as_ref().map_or_else(|| self.chunk.len(), Vec::len)
    }

    /// Returns the values of `columns` in the remaining rows.
    pub(crate) fn read(&self, columns: &[Column]) -> Result<Vec<ArrayRef>> {
        self.files.folder().each(columns, |column| self.read_one(column, self.purpose))
    }

    /// Like [`read`](Self::read), and remembers the values. With `takes_dictionary`, strings may be a dictionary array.
    pub(crate) fn read_to_test(
        &mut self,
        columns: &[Column],
        takes_dictionary: bool,
    ) -> Result<Vec<ArrayRef>> {
        let purpose = if takes_dictionary { Purpose::Keys } else { self.purpose };
        let all = self.files.folder().each(columns, |column| self.read_one(column, purpose))?;
        for (column, values) in columns.iter().zip(&all) {
            if values.data_type() == column.field.data_type() && self.known(column).is_none() {
                self.known.push((column.source, values.clone()));
            }
        }
        Ok(all)
    }

    fn known(&self, column: &Column) -> Option<&ArrayRef> {
        self.known.iter().find(|(source, _)| *source == column.source).map(|(_, values)| values)
    }

    fn read_one(&self, column: &Column, purpose: Purpose) -> Result<ArrayRef> {
        if let Some(values) = self.known(column) {
            return Ok(values.clone());
        }
        let Some(offsets) = &self.offsets else {
            return self.files.read(self.chunk, column, purpose);
        };
        match self.files.read_at(&self.chunk.fragment, offsets, column, purpose)? {
            Some(values) => Ok(values),
            None => self.files.read(
                self.narrowed.get_or_init(|| self.chunk.at(offsets)),
                column,
                purpose,
            ),
        }
    }

    /// Keeps the rows whose bit is set in `passing`, and the values that are `needed` later.
    pub(crate) fn keep(&mut self, passing: &BooleanBuffer, needed: &[Source]) -> Result<()> {
        self.known.retain(|(source, _)| needed.contains(source));
        let count = passing.count_set_bits();
        if count == passing.len() {
            return Ok(());
        }
        let mut kept = Vec::with_capacity(count);
        match (&self.offsets, &self.chunk.offsets[..]) {
            (None, [span]) => kept.extend(passing.set_indices_u32().map(|row| span.start + row)),
            (None, spans) => {
                let all = Vec::from_iter(spans.iter().cloned().flatten());
                kept.extend(passing.set_indices().map(|row| all[row]));
            }
            (Some(all), _) => kept.extend(passing.set_indices().map(|row| all[row])),
        }
        (self.offsets, self.narrowed) = (Some(kept), OnceLock::new());
        if !self.known.is_empty() {
            let filter = FilterBuilder::new(&BooleanArray::new(passing.clone(), None)).build();
            for (_, values) in &mut self.known {
                *values = filter.filter(values)?;
            }
        }
        Ok(())
    }

    /// Keeps the first `count` rows.
    pub(crate) fn truncate(&mut self, count: usize, needed: &[Column]) -> Result<()> {
        if count >= self.len() {
            return Ok(());
        }
        let needed = Vec::from_iter(needed.iter().map(|column| column.source));
        self.keep(&BooleanBuffer::collect_bool(self.len(), |row| row < count), &needed)
    }
}
