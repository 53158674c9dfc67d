//! The columns that a read can ask for.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, FieldRef, Schema as ArrowSchema, SchemaRef, UInt64Type};
use fragmenta_coverage::RowId;
use fragmenta_format::{FieldId, Result, Schema};

/// The name of the hidden column that holds each row's id.
pub const ROW_ID: &str = "_rowid";

/// The name of the hidden column that holds each row's address.
pub const ROW_ADDRESS: &str = "_rowaddr";

/// The name of the hidden column that holds the id of each row's fragment.
pub const FRAGMENT_ID: &str = "_fragid";

static HIDDEN: LazyLock<[Column; 3]> = LazyLock::new(|| {
    let column = |name: &str, data_type: DataType, source: Source| Column {
        field: Arc::new(Field::new(name, data_type, false)),
        source,
    };
    [
        column(ROW_ID, DataType::UInt64, Source::RowId),
        column(ROW_ADDRESS, DataType::UInt64, Source::Address),
        column(FRAGMENT_ID, DataType::UInt32, Source::FragmentId),
    ]
});

/// Iterates over the row ids in an array that was read for [`Column::row_id`].
///
/// # Panics
///
/// If the array's type is not `UInt64`.
pub fn ids_in(column: &dyn Array) -> impl Iterator<Item = RowId> + '_ {
    column.as_primitive::<UInt64Type>().values().iter().copied().map(RowId::new)
}

/// Where a column's values come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Stored(FieldId),
    RowId,
    Address,
    FragmentId,
}

/// A column of a table, or a hidden one.
#[derive(Clone, Debug)]
pub struct Column {
    pub(crate) field: FieldRef,
    pub(crate) source: Source,
}

impl Column {
    /// A column of a table.
    pub fn stored(id: FieldId, field: &FieldRef) -> Self {
        Self { field: field.clone(), source: Source::Stored(id) }
    }

    /// Finds a column by name. A table's column shadows a hidden column of the same name.
    pub fn named(schema: &Schema, name: &str) -> Result<Self> {
        match Self::hidden(schema).find(|hidden| hidden.field.name() == name) {
            Some(hidden) => Ok(hidden),
            None => schema.field(name).map(|(id, field)| Self::stored(id, field)),
        }
    }

    /// Finds the columns with these names, in the same order.
    pub(crate) fn each_named(
        schema: &Schema,
        names: impl IntoIterator<Item = String>,
    ) -> Result<Vec<Self>> {
        names.into_iter().map(|name| Self::named(schema, &name)).collect()
    }

    /// The table's own columns.
    pub fn all(schema: &Schema) -> impl Iterator<Item = Self> {
        schema.columns().map(|(id, field)| Self::stored(id, field))
    }

    /// The hidden columns whose names the table does not use itself.
    pub fn hidden(schema: &Schema) -> impl Iterator<Item = Self> {
        HIDDEN
            .iter()
            .filter(|hidden| schema.arrow().fields().find(hidden.field.name()).is_none())
            .cloned()
    }

    /// The column's field id, or `None` for a hidden column.
    pub fn id(&self) -> Option<FieldId> {
        if let Source::Stored(id) = self.source { Some(id) } else { None }
    }

    /// The hidden column of row ids, even if the table has a column of that name.
    pub fn row_id() -> Self {
        HIDDEN[0].clone()
    }

    /// The column's name and type.
    pub fn field(&self) -> &FieldRef {
        &self.field
    }

    /// The schema of a batch of `columns` of a table.
    pub fn schema(table: &Schema, columns: &[Self]) -> SchemaRef {
        let fields: Vec<FieldRef> = columns.iter().map(|column| column.field.clone()).collect();
        Arc::new(ArrowSchema::new_with_metadata(fields, table.arrow().metadata().clone()))
    }
}

/// Creates a batch of `rows` rows, which may have no columns.
pub(crate) fn batch(schema: &SchemaRef, arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(schema.clone(), arrays, &options)?)
}

/// Like [`batch`], but each field takes the type of its array, because strings may have been read as a dictionary.
pub(crate) fn batch_as_read<'a>(
    fields: impl Iterator<Item = &'a FieldRef>,
    arrays: Vec<ArrayRef>,
    rows: usize,
) -> Result<RecordBatch> {
    let typed = |(field, values): (&FieldRef, &ArrayRef)| {
        Field::clone(field).with_data_type(values.data_type().clone())
    };
    let schema = ArrowSchema::new(Vec::from_iter(fields.zip(&arrays).map(typed)));
    batch(&Arc::new(schema), arrays, rows)
}
