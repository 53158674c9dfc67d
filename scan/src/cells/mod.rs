//! Reads a column's cells from a fragment's layers. Each cell comes from the last layer that has it.

mod computed;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, UInt32Array, UInt64Array, new_empty_array, new_null_array};
use arrow::compute::interleave;
use arrow::datatypes::Field;
use fragmenta_coverage::{RowAddress, RowId, RowList, Span};
use fragmenta_format::layers::LayerColumn;
use fragmenta_format::{FieldId, Layer, Result};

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

    pub(crate) fn read_stored(
        &self,
        chunk: &Chunk,
        id: FieldId,
        field: &Field,
        purpose: Purpose,
    ) -> Result<ArrayRef> {
        let holding =
            chunk.fragment.layers.iter().rev().filter_map(|layer| {
                Some((layer, layer.data.fields.iter().position(|f| *f == id)?))
            });
        let mut holding = holding.peekable();
        if let Some((top, position)) = holding.peek()
            && !chunk.offsets.is_empty()
            && top.masked.is_empty()
            && top.rows == chunk.fragment.rows
        {
            return self.read_layer(top, *position, field, &chunk.offsets, purpose);
        }
        let Some(wanted) = RowList::new(chunk.rows()) else {
            return Ok(new_empty_array(field.data_type()));
        };

        // Arrays from several layers can be interleaved only if none of them is dictionary-encoded.
        let purpose = if purpose == Purpose::Keys { Purpose::Scan } else { purpose };
        let mut open = wanted.set().clone();
        let mut reads = Vec::new();
        let mut picks = vec![None; chunk.len()];
        for (layer, position) in holding {
            let won = &(&open & layer.rows.set()) - &layer.masked;
            if !won.is_empty() {
                let places = wanted.positions_of(&won).into_iter().flatten();
                places
                    .enumerate()
                    .for_each(|(row, place)| picks[place as usize] = Some((reads.len(), row)));
                reads.push((layer, position, layer.rows.positions_of(&won)));
                open -= &won;
            }
        }
        let mut sources = self.folder().each(&reads, |(layer, position, spans)| {
            self.read_layer(layer, *position, field, spans, purpose)
        })?;
        let null = (sources.len(), 0);
        match sources.len() {
            0 => return Ok(new_null_array(field.data_type(), picks.len())),
            1 if open.is_empty() => return Ok(sources.remove(0)),
            _ => sources.extend((!open.is_empty()).then(|| new_null_array(field.data_type(), 1))),
        }
        let picks: Vec<(usize, usize)> =
            picks.into_iter().map(|pick| pick.unwrap_or(null)).collect();
        Ok(interleave(&sources.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>(), &picks)?)
    }

    fn read_layer(
        &self,
        layer: &Layer,
        position: usize,
        field: &Field,
        spans: &[Span],
        purpose: Purpose,
    ) -> Result<ArrayRef> {
        let folder = &*self.folder_for_pages(&layer.data)?;
        let cache = self.cache_of(&layer.data.file.name).as_type(field.data_type());
        let column =
            || self.footer(layer)?.column(&*self.folder_for_footer(&layer.data)?, position, field);
        let column =
            cache.find_or_load(Part::Column(position as u32), column, LayerColumn::weight)?;
        Pages { folder, cache, column, position: position as u32 }.read(spans, purpose)
    }
}
