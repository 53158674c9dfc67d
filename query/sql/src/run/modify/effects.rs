//! Turns the rows of a lowered query into pending deletes, updates and appends.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::{Field, Int64Type, Schema, SchemaRef, UInt64Type};
use fragmenta::{Entity, Error, Pending, ROW_ID, Result, RowId, Rows, Snapshot, WriteOptions};
use fragmenta_memory::Spool;
use roaring::RoaringTreemap;

use super::returning::Returning;

/// The positions of the row id and the effect number, which precede the values in the query's rows.
const ID_COLUMN: usize = 0;
const EFFECT_COLUMN: usize = 1;

/// What a statement does to one row. An update or an insert lists the columns that get values from the query.
pub(super) enum Effect {
    Nothing,
    Delete,
    Update {
        columns: Vec<String>,
        /// The columns that are set to `DEFAULT`.
        defaults: Vec<String>,
    },
    Insert(Vec<String>),
}

impl Effect {
    pub(super) fn columns(&self) -> &[String] {
        match self {
            Self::Update { columns, .. } | Self::Insert(columns) => columns,
            Self::Nothing | Self::Delete => &[],
        }
    }

    /// Returns the effect as `merge_action()` names it.
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Nothing => "NOTHING",
            Self::Delete => "DELETE",
            Self::Update { .. } => "UPDATE",
            Self::Insert(_) => "INSERT",
        }
    }
}

/// The columns of a lowered query: the target's row id, the index of the row's effect in `effects`, the values of every
/// effect, and the source's values for `keys`. Any further columns are for [`Returning`].
pub(super) struct Layout {
    pub(super) effects: Vec<Effect>,
    /// The target's columns that the `ON` condition equates with columns of the source.
    pub(super) keys: Vec<String>,
    /// Whether the query may return a target row more than once, as in `DELETE … USING`.
    pub(super) allows_repeats: bool,
}

/// Prepares the changes that `rows` ask for, and passes the changed rows to `returning`.
pub(super) fn prepare(
    snapshot: &Snapshot,
    rows: Rows<'_>,
    layout: &Layout,
    mut returning: Option<&mut Returning>,
) -> Result<Vec<Pending>> {
    let Layout { effects, keys, allows_repeats } = layout;
    let query = rows.schema().clone();
    let mut first = EFFECT_COLUMN + 1;
    let values = keys.len() + effects.iter().map(|effect| effect.columns().len()).sum::<usize>();
    let end = if returning.is_some() { query.fields().len() } else { first + values };
    let trailing = first + values..end;
    let mut parts = Vec::new();
    for effect in effects {
        let defaults =
            if let Effect::Update { defaults, .. } = effect { &defaults[..] } else { &[] };
        parts.push(Part::new(
            snapshot,
            &query,
            effect.columns(),
            first,
            defaults,
            trailing.clone(),
        )?);
        first += effect.columns().len();
    }
    let mut key_rows = Part::new(snapshot, &query, keys, first, &[], 0..0)?;
    let inserts = effects.iter().any(|effect| matches!(effect, Effect::Insert(_)));

    let mut touched = RoaringTreemap::new();
    let mut deleted = RoaringTreemap::new();
    for batch in rows {
        let batch = batch?;
        let ids = batch.column(ID_COLUMN).as_primitive::<UInt64Type>();
        let numbers = batch.column(EFFECT_COLUMN).as_primitive::<Int64Type>();
        for ((number, effect), part) in (0..).zip(effects).zip(&mut parts) {
            let mut is_affected =
                Vec::from_iter(numbers.iter().map(|chosen| chosen == Some(number)));
            for (id, is_affected) in ids.iter().zip(&mut is_affected) {
                let Some(id) = id.filter(|_| *is_affected) else { continue };
                if !allows_repeats && !touched.insert(id) {
                    return Err(Error::invalid(format!(
                        "more than one source row matches the row with {ROW_ID} {id}"
                    )));
                }
                if let Effect::Delete = effect {
                    *is_affected = deleted.insert(id);
                }
            }
            match effect {
                Effect::Nothing => {}
                Effect::Delete if returning.is_none() => {}
                _ => part.push(&batch, Some(BooleanArray::from(is_affected)))?,
            }
        }
        if inserts && !keys.is_empty() {
            key_rows.push(&batch, None)?;
        }
    }

    let mut changes = Vec::new();
    for (effect, part) in effects.iter().zip(parts) {
        if let (Effect::Delete | Effect::Update { .. }, Some(returning)) = (effect, &mut returning)
        {
            part.report_stored(returning)?;
        }
        changes.push(match (effect, &mut returning) {
            (Effect::Nothing, _) => continue,
            (Effect::Delete, _) => {
                snapshot.prepare_delete(std::mem::take(&mut deleted).into_iter().map(RowId::new))
            }
            (Effect::Update { .. }, _) => snapshot.prepare_update(part.into_rows(true)?)?,
            (Effect::Insert(_), Some(returning)) => part.append_and_report(returning)?,
            (Effect::Insert(_), None) => {
                snapshot.prepare_append(part.into_rows(false)?, &WriteOptions::new())?
            }
        });
    }
    // A row that is inserted because it has no match must still have none at the commit, so the commit conflicts with a
    // concurrent write of the same key.
    if inserts {
        let guard = || snapshot.prepare_delete([]);
        let by_keys = (!keys.is_empty()).then(|| guard().guarding_keys(key_rows.into_rows(false)?));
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

/// Some of the query's rows, spooled until the query ends. They have the row id, then the values under the names of their
/// columns, and then the trailing columns that are for [`Returning`].
struct Part<'a> {
    snapshot: &'a Snapshot,
    schema: SchemaRef,
    /// The positions in the query of the row id, the given values and the trailing columns.
    positions: Vec<usize>,
    /// The columns whose values are their defaults. They follow the given values.
    defaults: &'a [String],
    /// The positions of all values in `schema`.
    values: Range<usize>,
    spool: Spool,
}

impl<'a> Part<'a> {
    /// `names` are the columns whose values start at the position `first` of `query`.
    fn new(
        snapshot: &'a Snapshot,
        query: &Schema,
        names: &[String],
        first: usize,
        defaults: &'a [String],
        trailing: Range<usize>,
    ) -> Result<Self> {
        let named = |name: &str, position| {
            Field::new(name, query.field(position).data_type().clone(), true)
        };
        let mut fields = vec![named(ROW_ID, ID_COLUMN)];
        fields.extend(names.iter().zip(first..).map(|(name, position)| named(name, position)));
        let columns = snapshot.schema().fields();
        for name in defaults {
            let known = columns.iter().map(|column| column.name());
            let (_, column) =
                columns.find(name).ok_or_else(|| Error::not_found(Entity::Column, name, known))?;
            fields.push(Field::new(name, column.data_type().clone(), true));
        }
        let values = 1..fields.len();
        fields.extend(trailing.clone().map(|position| named("", position)));
        let positions =
            [ID_COLUMN].into_iter().chain(first..first + names.len()).chain(trailing).collect();
        let spool = Spool::new(snapshot.table().database().memory());
        Ok(Self {
            snapshot,
            schema: Arc::new(Schema::new(fields)),
            positions,
            defaults,
            values,
            spool,
        })
    }

    /// Adds the rows of a `batch` of the query, or only those in `mask`.
    fn push(&mut self, batch: &RecordBatch, mask: Option<BooleanArray>) -> Result<()> {
        let mut batch = batch.project(&self.positions)?;
        if let Some(mask) = mask {
            batch = filter_record_batch(&batch, &mask)?;
        }
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let default = |name: &String| self.snapshot.default_values(name, batch.num_rows());
        let defaults = self.defaults.iter().map(default).collect::<Result<Vec<ArrayRef>>>()?;
        let (given, trailing) = batch.columns().split_at(self.values.end - defaults.len());
        self.spool
            .push(RecordBatch::try_new(self.schema.clone(), [given, &defaults, trailing].concat())?)
    }

    fn into_rows(self, has_ids: bool) -> Result<Rows<'static>> {
        let kept = Vec::from_iter(if has_ids { 0..self.values.end } else { self.values });
        let schema = Arc::new(self.schema.project(&kept)?);
        Ok(Rows::new(
            schema,
            self.spool.into_batches().map(move |batch| Ok(batch?.project(&kept)?)),
        ))
    }

    /// Passes the rows of an update or a delete to `returning`.
    fn report_stored(&self, returning: &mut Returning) -> Result<()> {
        let values = Vec::from_iter(self.values.clone());
        self.spool.batches().try_for_each(|batch| {
            let batch = batch?;
            let ids = batch.column(0).as_primitive::<UInt64Type>().values();
            let ids = Vec::from_iter(ids.iter().copied().map(RowId::new));
            returning.add(Some(&ids), &batch.project(&values)?, &batch.columns()[self.values.end..])
        })
    }

    /// Prepares to append the rows of an insert, and passes them to `returning` with their defaults.
    fn append_and_report(&self, returning: &mut Returning) -> Result<Pending> {
        let values = Vec::from_iter(self.values.clone());
        let given = self.spool.batches().map(|batch| Ok(batch?.project(&values)?));
        let complete =
            self.snapshot.complete_rows(Rows::new(Arc::new(self.schema.project(&values)?), given));
        let schema = complete.schema().clone();
        let reported = complete.zip(self.spool.batches()).map(|(complete, batch)| {
            let complete = complete?;
            returning.add(None, &complete, &batch?.columns()[self.values.end..]).map(|()| complete)
        });
        self.snapshot.prepare_complete_append(Rows::new(schema, reported))
    }
}
