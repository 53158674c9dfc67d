//! Reads an expression column: stored cells inside its coverage, and freshly computed cells outside it.

use std::collections::{BTreeSet, HashMap};
use std::hash::{Hash, Hasher};

use arrow::array::{ArrayRef, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::compute::kernels::merge::merge;
use fragmenta_format::{FieldId, Record, Result};

use crate::chunk::Chunk;
use crate::columns::batch;
use crate::on_read::OnRead;
use crate::pages::Purpose;
use crate::{Column, Files};

impl Files {
    /// Returns the columns that must be computed in order to read `fields`, in dependency order.
    fn steps(&self, fields: impl IntoIterator<Item = FieldId>) -> Vec<&OnRead> {
        let mut needed = BTreeSet::from_iter(fields);
        let mut steps = Vec::new();
        for step in self.on_read.iter().rev() {
            if needed.contains(&step.column.field) {
                needed.extend(step.column.generator.inputs());
                steps.push(step);
            }
        }
        steps.reverse();
        steps
    }

    /// Reads the column `computed` in a chunk, and computes its stale cells. Each column that it depends on is
    /// computed once.
    pub(crate) fn read_computed(
        &self,
        chunk: &Chunk,
        computed: &OnRead,
        purpose: Purpose,
    ) -> Result<ArrayRef> {
        let id = computed.column.field;
        self.fill_stale(chunk, computed, purpose, |stale, _| {
            let mut known: HashMap<FieldId, ArrayRef> = HashMap::new();
            for step in self.steps([id]) {
                let mut inputs = Vec::new();
                for (input, field) in
                    step.column.generator.inputs().iter().zip(step.schema.fields())
                {
                    if !known.contains_key(input) {
                        known.insert(*input, self.read_stored(stale, *input, field, purpose)?);
                    }
                    inputs.push(known[input].clone());
                }
                let inputs = batch(&step.schema, inputs, stale.len())?;
                let values = self.fill_stale(stale, step, purpose, |rows, mask| {
                    (step.compute)(
                        &Vec::from_iter(rows.rows().iter()),
                        &filter_record_batch(&inputs, mask)?,
                    )
                })?;
                known.insert(step.column.field, values);
            }
            Ok(known[&id].clone())
        })
    }

    /// Returns a column's cells in a chunk: stored cells where they are current, and the result of `compute`
    /// elsewhere. `compute` receives the stale rows, both as a chunk and as a mask over `chunk`.
    fn fill_stale(
        &self,
        chunk: &Chunk,
        column: &OnRead,
        purpose: Purpose,
        compute: impl FnOnce(&Chunk, &BooleanArray) -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        let stored =
            |chunk: &Chunk| self.read_stored(chunk, column.column.field, &column.field, purpose);
        let rows = chunk.rows();
        if rows.is_disjoint(&column.rows) {
            return stored(chunk);
        }
        if rows.is_subset(&column.rows) {
            return compute(chunk, &BooleanArray::new(BooleanBuffer::new_set(chunk.len()), None));
        }
        let is_stale: BooleanBuffer = rows.iter().map(|row| column.rows.contains(row)).collect();
        let mask = BooleanArray::new(is_stale.clone(), None);
        let new = compute(&chunk.filter(&is_stale), &mask)?;
        let kept = stored(&chunk.filter(&!&is_stale))?;
        Ok(merge(&mask, &new, &kept)?)
    }

    /// Hashes everything that determines the cells of `columns` in a chunk, so that versions with the same cells have
    /// the same hash.
    pub(crate) fn hash_cells(&self, chunk: &Chunk, columns: &[Column], hasher: &mut impl Hasher) {
        let mut fields: Vec<FieldId> = columns.iter().filter_map(Column::id).collect();
        for step in self.steps(fields.clone()) {
            step.column.generator.encode().hash(hasher);
            fields.extend(step.column.generator.inputs());
        }
        for id in fields {
            let holding =
                chunk.fragment.layers.iter().filter(|layer| layer.data.fields.contains(&id));
            holding.for_each(|layer| (id, &layer.data.file.name, layer.masked.len()).hash(hasher));
        }
    }
}
