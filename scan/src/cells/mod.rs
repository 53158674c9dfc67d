//! Reads a column's cells from a fragment's layers. Each cell comes from the last layer that has it.

mod computed;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt32Array, UInt64Array, new_empty_array, new_null_array};
use arrow::compute::interleave;
use arrow::datatypes::Field;
use fragmenta_coverage::{RowAddress, RowId, RowList};
use fragmenta_format::layers::LayerColumn;
use fragmenta_format::{FieldId, Fragment, Layer, Result};

use crate::Files;
use crate::cache::Part;
use crate::chunk::Chunk;
use crate::columns::{Column, Source};
use crate::pages::{Pages, Purpose};

impl Files {
    /// Reads one column of a chunk.
    pub(crate) fn read(
        &self,
        chunk: &Chunk,
        column: &Column,
        purpose: Purpose,
    ) -> Result<ArrayRef> {
        let fragment = &chunk.fragment;
        let offsets = chunk.offsets.iter().cloned();
        let address = |offset: u32| u64::from(RowAddress::new(fragment.id, offset));
        Ok(match column.source {
            Source::Stored(id) => match self.on_read(id) {
                Some(computed) => self.read_computed(chunk, computed, purpose)?,
                None => self.read_stored(chunk, id, &column.field, purpose)?,
            },
            Source::RowId => Arc::new(UInt64Array::from(
                fragment.rows.iter_at(offsets).map(RowId::get).collect::<Vec<u64>>(),
            )),
            Source::Address => {
                Arc::new(UInt64Array::from(offsets.flatten().map(address).collect::<Vec<u64>>()))
            }
            Source::FragmentId => Arc::new(UInt32Array::from_value(fragment.id.get(), chunk.len())),
        })
    }

    /// Reads one column at the `offsets` of a fragment. Returns `None` if the column must be read as a chunk.
    pub(crate) fn read_at(
        &self,
        fragment: &Fragment,
        offsets: &[u32],
        column: &Column,
        purpose: Purpose,
    ) -> Result<Option<ArrayRef>> {
        let stored = column.id().filter(|id| self.on_read(*id).is_none());
        match stored.and_then(|id| only_layer(fragment, id)).filter(|_| !purpose.uses_cache()) {
            Some((layer, position)) => self.with_pages(layer, position, &column.field, |pages| {
                pages.column.read_at(pages.folder, offsets, purpose == Purpose::Keys)
            }),
            None => Ok(None),
        }
    }

    pub(crate) fn read_stored(
        &self,
        chunk: &Chunk,
        id: FieldId,
        field: &Field,
        purpose: Purpose,
    ) -> Result<ArrayRef> {
        if let Some((layer, position)) = only_layer(&chunk.fragment, id)
            && !chunk.offsets.is_empty()
        {
            return self
                .with_pages(layer, position, field, |pages| pages.read(&chunk.offsets, purpose));
        }
        let Some(wanted) = RowList::new(chunk.rows()) else {
            return Ok(new_empty_array(field.data_type()));
        };

        // Arrays from several layers can be interleaved only if none of them is dictionary-encoded.
        let purpose = if purpose == Purpose::Keys { Purpose::Scan } else { purpose };
        let mut missing = wanted.set().clone();
        let mut reads = Vec::new();
        let mut picks = vec![None; chunk.len()];
        for (layer, position) in layers_with(&chunk.fragment, id) {
            let supplied = &(&missing & layer.rows.set()) - &layer.masked;
            if !supplied.is_empty() {
                let places = wanted.positions_of(&supplied).into_iter().flatten();
                places
                    .enumerate()
                    .for_each(|(row, place)| picks[place as usize] = Some((reads.len(), row)));
                reads.push((layer, position, layer.rows.positions_of(&supplied)));
                missing -= &supplied;
            }
        }
        let mut sources = self.folder().each(&reads, |(layer, position, spans)| {
            self.with_pages(layer, *position, field, |pages| pages.read(spans, purpose))
        })?;
        let null = (sources.len(), 0);
        match sources.len() {
            0 => return Ok(new_null_array(field.data_type(), picks.len())),
            1 if missing.is_empty() => return Ok(sources.remove(0)),
            _ => {
                sources.extend((!missing.is_empty()).then(|| new_null_array(field.data_type(), 1)))
            }
        }
        let picks: Vec<(usize, usize)> =
            picks.into_iter().map(|pick| pick.unwrap_or(null)).collect();
        Ok(interleave(&sources.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>(), &picks)?)
    }

    /// Opens the column at `position` in a layer, and passes it to `read`.
    fn with_pages<T>(
        &self,
        layer: &Layer,
        position: usize,
        field: &Field,
        read: impl FnOnce(Pages<'_>) -> Result<T>,
    ) -> Result<T> {
        let folder = &*self.folder_for_pages(&layer.data)?;
        let cache = self.cache_of(&layer.data.file.name).as_type(field.data_type());
        let column =
            || self.footer(layer)?.column(&*self.folder_for_footer(&layer.data)?, position, field);
        let column =
            cache.find_or_load(Part::Column(position as u32), column, LayerColumn::weight)?;
        read(Pages { folder, cache, column, position: position as u32 })
    }
}

/// Returns the layers that have a column, from the top down, each with the column's position in its file.
fn layers_with(fragment: &Fragment, id: FieldId) -> impl Iterator<Item = (&Layer, usize)> {
    let layers = fragment.layers.iter().rev().map(Arc::as_ref);
    layers.filter_map(move |layer| Some((layer, layer.data.fields.iter().position(|f| *f == id)?)))
}

/// Returns the layer that supplies all of a column's cells, if there is one.
fn only_layer(fragment: &Fragment, id: FieldId) -> Option<(&Layer, usize)> {
    let top = layers_with(fragment, id).next();
    top.filter(|(layer, _)| layer.masked.is_empty() && layer.rows == fragment.rows)
}
