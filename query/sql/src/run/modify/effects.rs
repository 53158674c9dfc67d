//! Turns the rows of a [`Lowered`](super::lower::Lowered) query into pending deletes, updates and appends.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, Int64Array, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::compute::kernels::cmp::eq;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef, UInt64Type};
use fragmenta::{Error, Pending, ROW_ID, Result, RowId, Rows, Snapshot, WriteOptions};
use fragmenta_memory::Spool;
use roaring::RoaringTreemap;

use super::lower::Effect;

/// The positions of the row id and the effect number, which precede the values in the query's rows.
const ID_COLUMN: usize = 0;
const EFFECT_COLUMN: usize = 1;

/// Prepares the changes that `rows` ask for. `rows` has the columns that [`Lowered`](super::lower::Lowered) describes.
pub(super) fn prepare(
    snapshot: &Snapshot,
    rows: Rows<'_>,
    effects: &[Effect],
    keys: &[String],
    allows_repeats: bool,
) -> Result<Vec<Pending>> {
    let mut positions = EFFECT_COLUMN + 1..;
    let mut part = |id: Option<&str>, names: &[String]| {
        let values = names.iter().map(String::as_str).zip(positions.by_ref());
        Part::new(snapshot, rows.schema(), id.map(|id| (id, ID_COLUMN)).into_iter().chain(values))
    };
    let parts = effects.iter().map(|effect| {
        part(matches!(effect, Effect::Update(_)).then_some(ROW_ID), effect.columns())
    });
    let mut parts = Vec::from_iter(parts);
    let mut key_rows = part(None, keys);
    let inserts = effects.iter().any(|effect| matches!(effect, Effect::Insert(_)));

    let mut touched = RoaringTreemap::new();
    let mut deleted = RoaringTreemap::new();
    for batch in rows {
        let batch = batch?;
        for ((number, effect), part) in (0..).zip(effects).zip(&mut parts) {
            let has_effect = eq(batch.column(EFFECT_COLUMN), &Int64Array::new_scalar(number))?;
            let ids = batch.column(ID_COLUMN).as_primitive::<UInt64Type>();
            for id in
                ids.iter().zip(&has_effect).filter_map(|(id, has)| id.filter(|_| has == Some(true)))
            {
                if !allows_repeats && !touched.insert(id) {
                    return Err(Error::invalid(format!(
                        "more than one source row matches the row with {ROW_ID} {id}"
                    )));
                }
                if let Effect::Delete = effect {
                    deleted.insert(id);
                }
            }
            if let Effect::Update(_) | Effect::Insert(_) = effect {
                part.spool.push(filter_record_batch(&part.pick(&batch)?, &has_effect)?)?;
            }
        }
        if inserts && !keys.is_empty() {
            key_rows.spool.push(key_rows.pick(&batch)?)?;
        }
    }

    let mut changes = Vec::new();
    for (effect, part) in effects.iter().zip(parts) {
        changes.push(match effect {
            Effect::Nothing => continue,
            Effect::Delete => {
                snapshot.prepare_delete(std::mem::take(&mut deleted).into_iter().map(RowId::new))
            }
            Effect::Update(_) => snapshot.prepare_update(part.into_rows())?,
            Effect::Insert(_) => snapshot.prepare_append(part.into_rows(), &WriteOptions::new())?,
        });
    }
    // A row that is inserted because it has no match must still have none at the commit, so the commit conflicts with a
    // concurrent write of the same key.
    if inserts {
        let guard = || snapshot.prepare_delete([]);
        let by_keys = (!keys.is_empty()).then(|| guard().guarding_keys(key_rows.into_rows()));
        changes.push(match by_keys {
            // Without keys, or with keys that do not convert to the target's type, any concurrent insert or update
            // conflicts.
            None | Some(Err(Error::InvalidInput { .. } | Error::NotFound { .. })) => {
                guard().guarding_all()
            }
            Some(guarded) => guarded?,
        });
    }
    Ok(changes)
}

/// Some of the query's columns, renamed, and spooled until the query ends.
struct Part {
    schema: SchemaRef,
    positions: Vec<usize>,
    spool: Spool,
}

impl Part {
    fn new<'a>(
        snapshot: &Snapshot,
        query: &Schema,
        columns: impl Iterator<Item = (&'a str, usize)>,
    ) -> Self {
        let fields = columns.map(|(name, position)| {
            (Field::new(name, query.field(position).data_type().clone(), true), position)
        });
        let (fields, positions): (Vec<Field>, _) = fields.unzip();
        let spool = Spool::new(snapshot.table().database().memory());
        Self { schema: Arc::new(Schema::new(fields)), positions, spool }
    }

    fn pick(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let named = self.schema.fields().iter().zip(&self.positions);
        let columns =
            named.map(|(field, position)| (field.name(), batch.column(*position).clone(), true));
        Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
    }

    fn into_rows(self) -> Rows<'static> {
        Rows::new(self.schema, self.spool.into_batches())
    }
}
