//! Converts lists, maps and structs by converting their elements and fields.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, LargeListArray, MapArray, StructArray, UInt64Array, new_null_array,
};
use datafusion::arrow::compute::{CastOptions, cast_with_options, take};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields};

use super::{Mode, scalars};
use crate::zone::Zone;

/// The converted array, or a message that says why a value cannot be converted.
pub(super) type Converted = Result<ArrayRef, String>;

pub(super) fn reason(error: impl ToString) -> String {
    error.to_string()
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

/// Returns whether a cast from `source` to `target` needs our conversion instead of Arrow's.
pub(super) fn differs_from_arrow(source: &DataType, target: &DataType, zone: &Zone) -> bool {
    use DataType::*;
    let differs =
        |from: &FieldRef, to: &FieldRef| differs_from_arrow(from.data_type(), to.data_type(), zone);
    match (source, target) {
        (Dictionary(_, plain), _) => differs_from_arrow(plain, target, zone),
        (Struct(from), Struct(to)) => {
            to.iter().any(|to| from.find(to.name()).is_some_and(|(_, from)| differs(from, to)))
        }
        (Map(from, _), Map(to, _)) => differs(from, to),
        _ if let Some((from, to)) = item_of(source).zip(item_of(target)) => differs(from, to),
        _ => scalars::differs_from_arrow(source, target, zone),
    }
}

pub(super) fn convert(values: &ArrayRef, target: &DataType, mode: Mode, zone: &Zone) -> Converted {
    use DataType::*;
    let reshape = |values: &dyn Array, to: &DataType| {
        cast_with_options(
            values,
            to,
            &CastOptions { safe: mode == Mode::Try, ..CastOptions::default() },
        )
        .map_err(reason)
    };
    let part = |values: &ArrayRef, to: &DataType| convert(values, to, mode, zone);
    match (values.data_type(), target) {
        (source, _) if source == target => Ok(values.clone()),
        (Null, _) => Ok(new_null_array(target, values.len())),
        (Dictionary(_, plain), _) => part(&reshape(values, plain)?, target),
        (_, Dictionary(_, plain)) => reshape(&part(values, plain)?, target),
        (Struct(_), Struct(fields)) => by_name(values.as_struct(), fields, mode, zone),
        (Map(..), Map(entry, is_sorted)) if let Struct(pair) = entry.data_type() => {
            let (_, offsets, given, nulls, _) = compact(values)?.as_map().clone().into_parts();
            let columns = given
                .columns()
                .iter()
                .zip(pair)
                .map(|(values, field)| part(values, field.data_type()));
            let entries =
                StructArray::try_new(pair.clone(), columns.collect::<Result<_, _>>()?, None)
                    .map_err(reason)?;
            Ok(Arc::new(
                MapArray::try_new(entry.clone(), offsets, entries, nulls, *is_sorted)
                    .map_err(reason)?,
            ))
        }
        (source, _) if let Some((given, item)) = item_of(source).zip(item_of(target)) => {
            let lists = compact(&reshape(
                values,
                &DataType::new_large_list(given.data_type().clone(), true),
            )?)?;
            let (_, offsets, items, nulls) = lists.as_list::<i64>().clone().into_parts();
            let nullable_item = Arc::new(Field::new_list_field(item.data_type().clone(), true));
            reshape(
                &LargeListArray::try_new(
                    nullable_item,
                    offsets,
                    part(&items, item.data_type())?,
                    nulls,
                )
                .map_err(reason)?,
                target,
            )
        }
        _ => scalars::convert(values, target, mode, zone),
    }
}

/// Copies lists or maps without the child elements that no row refers to, because those elements
/// must not make a conversion fail.
fn compact(values: &ArrayRef) -> Converted {
    take(values, &UInt64Array::from_iter_values(0..values.len() as u64), None).map_err(reason)
}

/// Converts a struct, matching its fields by name. The fields of a tuple, which DataFusion names
/// `c0`, `c1`, …, match by position.
fn by_name(values: &StructArray, fields: &Fields, mode: Mode, zone: &Zone) -> Converted {
    let (given, columns) = values.flatten();
    let is_tuple = given.len() == fields.len()
        && given.iter().enumerate().all(|(index, field)| {
            *field.name() == format!("c{index}") && fields.find(field.name()).is_none()
        });
    let source_of = |(index, field): (usize, &FieldRef)| match given.find(field.name()) {
        Some((position, _)) => Some(position),
        None if is_tuple => Some(index),
        None => given.iter().position(|other| {
            fields.find(other.name()).is_none() && other.name().eq_ignore_ascii_case(field.name())
        }),
    };
    let sources: Vec<Option<usize>> = fields.iter().enumerate().map(source_of).collect();
    if mode == Mode::Assign
        && let Some(extra) = (0..given.len()).find(|index| !sources.contains(&Some(*index)))
    {
        let names: Vec<&str> = fields.iter().map(|field| field.name().as_str()).collect();
        return Err(format!(
            "the struct has no field '{}'; its fields are {}",
            given[extra].name(),
            names.join(", ")
        ));
    }
    let child = |(field, source): (&FieldRef, &Option<usize>)| match *source {
        Some(index) => convert(&columns[index], field.data_type(), mode, zone)
            .map_err(|why| format!("field '{}': {why}", field.name())),
        None => Ok(new_null_array(field.data_type(), values.len())),
    };
    let children = fields.iter().zip(&sources).map(child).collect::<Result<_, _>>()?;
    Ok(Arc::new(
        StructArray::try_new(fields.clone(), children, values.nulls().cloned()).map_err(reason)?,
    ))
}
