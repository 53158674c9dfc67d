//! Computes the cells of an expression's column that its coverage lacks, as they are read.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::compute::kernels::merge::merge;
use arrow::datatypes::{FieldRef, SchemaRef};
use fragmenta_coverage::{RowId, RowSet};
use fragmenta_filter::Condition;
use fragmenta_format::{ComputedColumn, FieldId, Index, Record, Result, Schema};

use crate::check::batch;
use crate::chunk::Chunk;
use crate::pages::Purpose;
use crate::{Column, Files, Reader};

/// Gives a column's cells in the rows with these ids. The batch has the inputs of the column's generator, in order.
pub type Compute = Box<dyn Fn(&[RowId], &RecordBatch) -> Result<ArrayRef> + Send + Sync>;

/// A column that is computed in some rows, in the place of what is stored there.
pub(crate) struct OnRead {
    column: Arc<ComputedColumn>,
    rows: RowSet,
    field: FieldRef,
    /// The inputs of its generator.
    schema: SchemaRef,
    compute: Compute,
}

impl fmt::Debug for OnRead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "OnRead({}, {:?})", self.column.field, self.rows)
    }
}

impl Reader {
    /// The reader of this version whose expression columns are current. This one gives cells as they are stored.
    ///
    /// `prepare` gives what computes a column of a table with this schema. Its results are kept, separately for
    /// callers with and without a compiler.
    pub fn current(
        self: &Arc<Self>,
        has_compiler: bool,
        prepare: impl Fn(&ComputedColumn, &Schema) -> Compute,
    ) -> &Arc<Self> {
        let derive = || {
            let schema = self.whole.schema();
            let stale = self.staleness().iter().filter(|own| !own.computed_on_read.is_empty());
            let on_read: Arc<[OnRead]> = stale
                .filter_map(|own| {
                    let stored = |id: &FieldId| Some(Column::stored(*id, schema.by_id(*id)?));
                    let inputs: Vec<Column> =
                        own.column.generator.inputs().iter().filter_map(stored).collect();
                    Some(OnRead {
                        column: own.column.clone(),
                        rows: own.computed_on_read.clone(),
                        schema: Column::schema(schema, &inputs),
                        field: schema.by_id(own.column.field)?.clone(),
                        compute: prepare(&own.column, schema),
                    })
                })
                .collect();
            (!on_read.is_empty()).then(|| {
                let mut current = self.narrowed(self.manifest.clone());
                current.files.on_read = on_read;
                current
            })
        };
        let slot = usize::from(has_compiler);
        let current = self.current[slot].get_or_init(|| {
            let shared = self.derived.current[slot].get_or_init(derive).as_ref()?;
            Some(Arc::new(shared.through(self.files.folder())))
        });
        current.as_ref().unwrap_or(self)
    }

    /// `index` without the rows in which a key is computed on read, since its entries are of the stored cells.
    pub(crate) fn as_read(&self, index: &Arc<Index>) -> Arc<Index> {
        let mut index = index.clone();
        for id in index.definition.clone().fields() {
            if let Some(computed) = self.files.on_read(id) {
                let segments = Arc::make_mut(&mut index).segments.iter_mut();
                segments.for_each(|segment| Arc::make_mut(segment).coverage.shrink(&computed.rows));
            }
        }
        index
    }

    /// The conjuncts of `condition` that can be tested before any column that `is_deferred` is read, or `None` if
    /// it reads no such column.
    ///
    /// A conjunct that may fail on some row stays behind the conjuncts before it, which may guard it.
    pub(crate) fn testable_first(
        &self,
        condition: &Condition,
        is_deferred: impl Fn(FieldId) -> bool,
    ) -> Option<Vec<Condition>> {
        let parts = match condition {
            Condition::All(parts) => parts,
            other => std::slice::from_ref(other),
        };
        let must_wait = |part: &Condition| {
            let schema = self.manifest.schema();
            part.columns()
                .iter()
                .any(|name| schema.field(name).is_ok_and(|(id, _)| is_deferred(id)))
        };
        let (before, after) = parts.split_at(parts.iter().position(must_wait)?);
        let cannot_fail = |part: &&Condition| matches!(part, Condition::Leaf(leaf) if !leaf.operand.is_computed());
        let after = after.iter().filter(cannot_fail).filter(|part| !must_wait(part));
        Some(before.iter().chain(after).cloned().collect())
    }
}

impl Files {
    pub(crate) fn on_read(&self, id: FieldId) -> Option<&OnRead> {
        self.on_read.iter().find(|own| own.column.field == id)
    }

    /// The columns that are computed for a read of `fields`, each after those that it reads.
    fn steps(&self, fields: impl IntoIterator<Item = FieldId>) -> Vec<&OnRead> {
        let (mut needed, mut steps) = (BTreeSet::from_iter(fields), Vec::new());
        for step in self.on_read.iter().rev() {
            if needed.contains(&step.column.field) {
                needed.extend(step.column.generator.inputs());
                steps.push(step);
            }
        }
        steps.reverse();
        steps
    }

    /// The column `id` of a chunk, where it may have to be computed. Each column of its chain is computed once.
    pub(crate) fn read_computed(
        &self,
        chunk: &Chunk,
        computed: &OnRead,
        purpose: Purpose,
    ) -> Result<ArrayRef> {
        let id = computed.column.field;
        self.completed(chunk, computed, purpose, |stale, _| {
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
                let values = self.completed(stale, step, purpose, |own, mask| {
                    (step.compute)(
                        &Vec::from_iter(own.rows().iter()),
                        &filter_record_batch(&inputs, mask)?,
                    )
                })?;
                known.insert(step.column.field, values);
            }
            Ok(known[&id].clone())
        })
    }

    /// A column's cells in a chunk: as stored where they are current, and else as `compute` gives them. That gets the
    /// stale rows, as a chunk and as a mask of this one.
    fn completed(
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
        let (new, kept) =
            (compute(&chunk.filter(&is_stale), &mask)?, stored(&chunk.filter(&!&is_stale))?);
        Ok(merge(&mask, &new, &kept)?)
    }

    /// Hashes all that the cells of `columns` in a chunk depend on, so that versions with the same cells hash alike.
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
