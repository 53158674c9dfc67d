//! Computes the cells of an expression's column that its coverage lacks, as they are read.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::compute::kernels::merge::merge;
use arrow::datatypes::SchemaRef;
use fragmenta_coverage::{RowId, RowSet};
use fragmenta_filter::Condition;
use fragmenta_format::{ComputedColumn, FieldId, Index, Record, Result, Schema};

use crate::check::batch;
use crate::pages::Purpose;
use crate::piece::Piece;
use crate::{Column, Files, Reader};

/// Gives a column's cells in the rows with these ids. The batch has the inputs of the column's recipe, in order.
pub type Compute = Box<dyn Fn(&[RowId], &RecordBatch) -> Result<ArrayRef> + Send + Sync>;

/// A column that is computed in some rows, in the place of what is stored there.
pub(crate) struct OnRead {
    column: Arc<ComputedColumn>,
    rows: RowSet,
    inputs: Vec<Column>,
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
        let current = self.current[usize::from(has_compiler)].get_or_init(|| {
            let schema = self.whole.schema();
            let stale = self.staleness().iter().filter(|own| !own.computed_on_read.is_empty());
            let on_read: Arc<[OnRead]> = stale
                .map(|own| {
                    let stored = |id: &FieldId| Some(Column::stored(*id, schema.by_id(*id)?));
                    let inputs: Vec<Column> =
                        own.column.recipe.inputs().iter().filter_map(stored).collect();
                    OnRead {
                        column: own.column.clone(),
                        rows: own.computed_on_read.clone(),
                        schema: Column::schema(schema, &inputs),
                        inputs,
                        compute: prepare(&own.column, schema),
                    }
                })
                .collect();
            (!on_read.is_empty()).then(|| {
                let mut current = self.narrowed(self.manifest.clone());
                current.files.on_read = on_read;
                Arc::new(current)
            })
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

    /// A computed column of a piece. `stored` reads the cells that need no computing.
    pub(crate) fn read_computed(
        &self,
        piece: &Piece,
        computed: &OnRead,
        purpose: Purpose,
        stored: impl Fn(&Piece) -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        let rows = piece.rows();
        let ids: Vec<RowId> = (&rows & &computed.rows).iter().collect();
        if ids.is_empty() {
            return stored(piece);
        }
        let compute = |piece: &Piece| {
            let inputs =
                self.folder().each(&computed.inputs, |input| self.read(piece, input, purpose))?;
            (computed.compute)(&ids, &batch(&computed.schema, inputs, ids.len())?)
        };
        if ids.len() == piece.len() {
            return compute(piece);
        }
        let is_computed = rows.iter().map(|row| computed.rows.contains(row)).collect();
        let (new, kept) =
            (compute(&piece.filter(&is_computed))?, stored(&piece.filter(&!&is_computed))?);
        Ok(merge(&BooleanArray::new(is_computed, None), &new, &kept)?)
    }

    /// Hashes all that the cells of `columns` in a piece depend on, so that versions with the same cells hash alike.
    pub(crate) fn hash_cells(&self, piece: &Piece, columns: &[Column], hasher: &mut impl Hasher) {
        for id in columns.iter().filter_map(Column::id) {
            let holding =
                piece.fragment.layers.iter().filter(|layer| layer.data.fields.contains(&id));
            holding.for_each(|layer| (id, &layer.data.file.name, layer.masked.len()).hash(hasher));
            if let Some(computed) = self.on_read(id) {
                computed.column.recipe.encode().hash(hasher);
                self.hash_cells(piece, &computed.inputs, hasher);
            }
        }
    }
}
