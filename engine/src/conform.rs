//! Makes rows fit a table: columns by name, and values converted only where nothing is lost.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, RecordBatch, StructArray, make_array, new_null_array,
};
use arrow::compute::kernels::cmp::distinct;
use arrow::compute::kernels::length::length;
use arrow::compute::{CastOptions, cast, cast_with_options};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Int64Type, Schema as ArrowSchema};
use arrow::util::display::array_value_to_string;
use fragmenta_format::{FieldId, Schema, limits};

use crate::{Error, Result};

/// The columns of `table` that `given` has, in the order of `given`.
pub(crate) fn match_columns(
    given: &ArrowSchema,
    table: &Schema,
) -> Result<Vec<(FieldId, FieldRef)>> {
    let mut matched: Vec<(FieldId, FieldRef)> = Vec::with_capacity(given.fields().len());
    for (position, field) in given.fields().iter().enumerate() {
        let in_place = table
            .ids()
            .get(position)
            .zip(table.arrow().fields().get(position))
            .filter(|(_, own)| own.name() == field.name());
        let (id, own) =
            in_place.map_or_else(|| table.field(field.name()), |(id, own)| Ok((*id, own)))?;
        if matched.iter().any(|(other, _)| *other == id) {
            return Err(Error::invalid(format!("column '{}' is given twice", own.name())));
        }
        matched.push((id, own.clone()));
    }
    Ok(matched)
}

/// `batch` with exactly the table's columns. Those that it lacks are NULL.
pub(crate) fn conform(batch: &RecordBatch, table: &Schema) -> Result<RecordBatch> {
    let matched = match_columns(batch.schema_ref(), table)?;
    let column = |(id, field): (FieldId, &FieldRef)| match matched
        .iter()
        .position(|(other, _)| *other == id)
    {
        Some(position) => convert(batch.column(position), field),
        None => convert(&new_null_array(field.data_type(), batch.num_rows()), field),
    };
    Ok(RecordBatch::try_new(
        table.arrow().clone(),
        table.columns().map(column).collect::<Result<_>>()?,
    )?)
}

/// Converts values to the type of `column`, as a write does.
///
/// It changes how a value is held, never what it is: `2.0` fits an integer column and `2.5` does not,
/// and a number is never text. The error names the column and the first value that does not fit.
pub fn convert(values: &ArrayRef, column: &Field) -> Result<ArrayRef> {
    let unfit = |reason: String| Error::invalid(format!("column '{}' {reason}", column.name()));
    let converted = exactly(values, column.data_type()).map_err(unfit)?;
    if !column.is_nullable() && converted.logical_null_count() > 0 {
        return Err(unfit("cannot be NULL".to_owned()));
    }
    if has_a_huge_value(&converted) {
        let most = limits::VALUE_BYTES >> 30;
        return Err(unfit(format!("has a value that is longer than the limit of {most} GiB")));
    }
    Ok(converted)
}

fn has_a_huge_value(values: &dyn Array) -> bool {
    if values.get_buffer_memory_size() <= limits::VALUE_BYTES {
        return false;
    }
    if family(values.data_type()).is_none() {
        let data = values.to_data();
        return data.child_data().iter().any(|child| has_a_huge_value(&make_array(child.clone())));
    }
    length(values).and_then(|lengths| cast(&lengths, &DataType::Int64)).is_ok_and(|lengths| {
        lengths
            .as_primitive::<Int64Type>()
            .iter()
            .flatten()
            .any(|bytes| bytes as usize > limits::VALUE_BYTES)
    })
}

/// Types whose values can stand for each other.
#[derive(PartialEq)]
enum Family {
    Number,
    Text,
    Bytes,
    Instant,
    TimeOfDay,
    Duration,
}

fn family(data_type: &DataType) -> Option<Family> {
    use DataType::*;
    Some(match data_type {
        Utf8 | LargeUtf8 | Utf8View => Family::Text,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Family::Bytes,
        Date32 | Date64 | Timestamp(..) => Family::Instant,
        Time32(_) | Time64(_) => Family::TimeOfDay,
        Duration(_) => Family::Duration,
        other => return other.is_numeric().then_some(Family::Number),
    })
}

fn item_of(data_type: &DataType) -> Option<&FieldRef> {
    use DataType::*;
    match data_type {
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | FixedSizeList(item, _) => Some(item),
        _ => None,
    }
}

/// The error completes a sentence that starts with the column.
fn exactly(values: &ArrayRef, to: &DataType) -> Result<ArrayRef, String> {
    use DataType::*;
    let from = values.data_type();
    let failed =
        |cause: arrow::error::ArrowError| format!("of type {to} cannot hold these values: {cause}");
    let strictly = |values: &ArrayRef, to: &DataType| {
        cast_with_options(values, to, &CastOptions { safe: false, ..CastOptions::default() })
            .map_err(failed)
    };
    match (from, to) {
        _ if from == to => Ok(values.clone()),
        _ if values.logical_null_count() == values.len() && !values.is_empty() || *from == Null => {
            Ok(new_null_array(to, values.len()))
        }
        (Dictionary(_, plain), _) => exactly(&strictly(values, plain)?, to),
        (RunEndEncoded(_, plain), _) => exactly(&strictly(values, plain.data_type())?, to),
        (_, Dictionary(_, plain)) => strictly(&exactly(values, plain)?, to),
        (Struct(_), Struct(fields)) => by_name(values.as_struct(), fields),
        (Map(..), Map(entries, _)) => {
            // A map's entries are a key and a value, whatever a writer called them.
            let Struct(pair) = entries.data_type() else {
                return Err(format!("of type {to} is no map"));
            };
            let parts = values
                .as_map()
                .entries()
                .columns()
                .iter()
                .zip(pair)
                .map(|(part, field)| exactly(part, field.data_type()));
            let entries =
                StructArray::try_new(pair.clone(), parts.collect::<Result<_, _>>()?, None)
                    .map_err(failed)?;
            with_items(values, to.clone(), &entries).map_err(failed)
        }
        _ => match (item_of(from), item_of(to), family(from)) {
            (Some(given), Some(item), _) => {
                // The items are converted here, and Arrow changes only the kind of list.
                let loose = |item: &DataType| {
                    LargeList(Arc::new(Field::new_list_field(item.clone(), true)))
                };
                let lists = strictly(values, &loose(given.data_type()))?;
                let items = exactly(lists.as_list::<i64>().values(), item.data_type())?;
                strictly(&with_items(&lists, loose(item.data_type()), &items).map_err(failed)?, to)
            }
            (_, _, Some(Family::Text | Family::Bytes)) if family(from) == family(to) => {
                strictly(values, to)
            }
            (_, _, Some(_)) if family(from) == family(to) => {
                let converted = cast(values, to).map_err(failed)?;
                let changed =
                    distinct(values, &cast(&converted, from).map_err(failed)?).map_err(failed)?;
                match changed.values().set_indices().next() {
                    Some(row) => Err(format!(
                        "of type {to} cannot hold {}",
                        array_value_to_string(values, row).map_err(failed)?
                    )),
                    None => Ok(converted),
                }
            }
            _ => Err(format!("of type {to} cannot hold values of type {from}")),
        },
    }
}

fn with_items(
    lists: &ArrayRef,
    data_type: DataType,
    items: &dyn Array,
) -> Result<ArrayRef, arrow::error::ArrowError> {
    lists
        .to_data()
        .into_builder()
        .data_type(data_type)
        .child_data(vec![items.to_data()])
        .build()
        .map(make_array)
}

fn by_name(values: &StructArray, fields: &Fields) -> Result<ArrayRef, String> {
    if let Some(extra) = values.fields().iter().find(|given| fields.find(given.name()).is_none()) {
        return Err(format!("has no field '{}'", extra.name()));
    }
    let child = |field: &FieldRef| match values.column_by_name(field.name()) {
        Some(given) => exactly(given, field.data_type())
            .map_err(|reason| format!("→ field '{}' {reason}", field.name())),
        None => Ok(new_null_array(field.data_type(), values.len())),
    };
    let converted = StructArray::try_new(
        fields.clone(),
        fields.iter().map(child).collect::<Result<_, _>>()?,
        values.nulls().cloned(),
    );
    Ok(Arc::new(converted.map_err(|cause| format!("cannot hold these values: {cause}"))?))
}
