//! Conversions of structs, lists and maps. Values hidden under a NULL, or outside a slice, are not converted.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeListArray, LargeListArray, MapArray, OffsetSizeTrait,
    StructArray, UInt64Array, make_comparator, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{SortOptions, take};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};

use super::{ConversionError, Converted, strict_cast, to_field};

/// Matches fields by name, as columns are matched. A field that `values` lacks is NULL.
pub(super) fn to_struct(values: &StructArray, fields: &Fields) -> Converted {
    let mut children: Vec<Option<&ArrayRef>> = vec![None; fields.len()];
    for (given, child) in values.fields().iter().zip(values.columns()) {
        let name = given.name();
        let index = position(fields, name)
            .ok_or_else(|| ConversionError(format!("has no field '{name}'")))?;
        if children[index].replace(child).is_some() {
            return Err(ConversionError(format!(
                "is given its field '{}' twice",
                fields[index].name()
            )));
        }
    }
    let visible_rows = (values.null_count() > 0)
        .then(|| UInt64Array::new((0..values.len() as u64).collect(), values.nulls().cloned()));
    let convert = |child: Option<&ArrayRef>, field: &Field| {
        let converted = match (child, &visible_rows) {
            (None, _) => new_null_array(field.data_type(), values.len()),
            (Some(child), Some(rows)) => to_field(&take(child, rows, None)?, field)?,
            (Some(child), None) => to_field(child, field)?,
        };
        match !field.is_nullable() && converted.logical_null_count() > values.null_count() {
            true => Err(ConversionError("cannot be NULL".to_owned())),
            false => Ok(converted),
        }
    };
    let children = children.into_iter().zip(fields).map(|(child, field)| {
        convert(child, field).map_err(|ConversionError(reason)| {
            ConversionError(format!("→ field '{}' {reason}", field.name()))
        })
    });
    let children = children.collect::<Result<_, _>>()?;
    let nulls = values.nulls().cloned();
    Ok(Arc::new(StructArray::try_new_with_length(fields.clone(), children, nulls, values.len())?))
}

/// Returns the position of the field with exactly this name, or else of the only field whose name
/// differs just in case.
fn position(fields: &Fields, name: &str) -> Option<usize> {
    fields.find(name).map(|(index, _)| index).or_else(|| {
        let lower = name.to_lowercase();
        let mut alike =
            (0..fields.len()).filter(|index| fields[*index].name().to_lowercase() == lower);
        alike.next().filter(|_| alike.next().is_none())
    })
}

/// Converts any kind of list to any other, and a map or a list of `key` and `value` structs to a map.
pub(super) fn to_list_or_map(values: &ArrayRef, to: &DataType) -> Converted {
    use DataType::*;
    let from = values.data_type();
    match (Lists::of(values), to) {
        (Some(lists), Map(entries, is_sorted))
            if matches!(from, Map(..)) || are_entries(&lists.items) =>
        {
            lists.to_map(entries, *is_sorted)
        }
        (Some(lists), FixedSizeList(item, size)) => lists.to_fixed_size(item, *size),
        (Some(lists), List(item) | LargeList(item) | ListView(item) | LargeListView(item)) => {
            let items = to_field(&lists.visible_items()?, item)?;
            let large =
                LargeListArray::try_new(item.clone(), lists.offsets()?, items, lists.nulls)?;
            strict_cast(&large, to)
        }
        _ => Err(ConversionError::of_type(from, to)),
    }
}

/// Returns whether a list with these `items` can be read as a map: it has `key` and `value`
/// structs, as Polars stores maps, or no items and no item type.
fn are_entries(items: &ArrayRef) -> bool {
    items.is_empty() && items.data_type().is_null()
        || items.as_struct_opt().is_some_and(|entries| entries.column_names() == ["key", "value"])
}

/// A list or map array of any layout.
pub(super) struct Lists {
    items: ArrayRef,
    /// The range of `items` that each row has. It is empty for a NULL.
    ranges: Vec<Range<usize>>,
    nulls: Option<NullBuffer>,
}

impl Lists {
    pub(super) fn of(values: &ArrayRef) -> Option<Self> {
        fn between<O: OffsetSizeTrait>(offsets: &[O]) -> Vec<Range<usize>> {
            offsets.windows(2).map(|pair| pair[0].as_usize()..pair[1].as_usize()).collect()
        }
        fn sized<O: OffsetSizeTrait>(starts: &[O], sizes: &[O]) -> Vec<Range<usize>> {
            let range = |(start, size): (&O, &O)| start.as_usize()..(*start + *size).as_usize();
            starts.iter().zip(sizes).map(range).collect()
        }
        let (items, mut ranges): (ArrayRef, _) = match values.data_type() {
            DataType::List(_) => {
                let lists = values.as_list::<i32>();
                (lists.values().clone(), between(lists.offsets()))
            }
            DataType::LargeList(_) => {
                let lists = values.as_list::<i64>();
                (lists.values().clone(), between(lists.offsets()))
            }
            DataType::ListView(_) => {
                let lists = values.as_list_view::<i32>();
                (lists.values().clone(), sized(lists.offsets(), lists.sizes()))
            }
            DataType::LargeListView(_) => {
                let lists = values.as_list_view::<i64>();
                (lists.values().clone(), sized(lists.offsets(), lists.sizes()))
            }
            DataType::FixedSizeList(_, size) => {
                let range = |row: usize| row * *size as usize..(row + 1) * *size as usize;
                (
                    values.as_fixed_size_list().values().clone(),
                    (0..values.len()).map(range).collect(),
                )
            }
            DataType::Map(..) => {
                let maps = values.as_map();
                (Arc::new(maps.entries().clone()), between(maps.offsets()))
            }
            _ => return None,
        };
        (0..values.len()).filter(|row| values.is_null(*row)).for_each(|row| ranges[row] = 0..0);
        Some(Self { items, ranges, nulls: values.nulls().cloned() })
    }

    /// Returns the items of all non-NULL rows, in order. They are copied only if they are not
    /// already contiguous.
    pub(super) fn visible_items(&self) -> Converted {
        let mut filled = self.ranges.iter().filter(|range| !range.is_empty());
        let first = filled.next().cloned().unwrap_or_default();
        match filled.try_fold(first.end, |end, range| (range.start == end).then_some(range.end)) {
            Some(end) => Ok(self.items.slice(first.start, end - first.start)),
            None => {
                let picks = self.ranges.iter().cloned().flatten().map(|item| item as u64);
                Ok(take(&self.items, &UInt64Array::from_iter_values(picks), None)?)
            }
        }
    }

    /// Returns the offsets of the rows in [`visible_items`](Self::visible_items).
    fn offsets<O: OffsetSizeTrait>(&self) -> Result<OffsetBuffer<O>, ConversionError> {
        OffsetBuffer::try_from_lengths(self.ranges.iter().map(Range::len))
            .map_err(|_| ConversionError("has too many items in one batch".to_owned()))
    }

    fn to_fixed_size(&self, item: &FieldRef, size: i32) -> Converted {
        let is_null = |row: usize| self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
        let rows = || self.ranges.iter().enumerate();
        if let Some((_, range)) =
            rows().find(|(row, range)| range.len() != size as usize && !is_null(*row))
        {
            return Err(ConversionError(format!(
                "takes lists of {size} items, not of {}",
                range.len()
            )));
        }
        let mut items = to_field(&self.visible_items()?, item)?;
        // In a fixed-size list, a NULL row also occupies `size` items.
        if let Some(nulls) = self.nulls.as_ref().filter(|nulls| nulls.null_count() > 0) {
            let mut next = 0_u64..;
            let visible = nulls.expand(size as usize);
            let picks = visible.iter().map(|is_visible| is_visible.then(|| next.next()).flatten());
            items = take(&items, &picks.collect::<UInt64Array>(), None)?;
        }
        Ok(Arc::new(FixedSizeListArray::try_new(item.clone(), size, items, self.nulls.clone())?))
    }

    /// Converts to a map. The two fields of an entry are its key and its value, whatever their
    /// names.
    fn to_map(&self, entries: &FieldRef, is_sorted: bool) -> Converted {
        let given = self.visible_items()?;
        let offsets = self.offsets::<i32>()?;
        let renamed = match (given.as_struct_opt(), entries.data_type()) {
            (Some(given), DataType::Struct(pair)) => {
                let fields = pair
                    .iter()
                    .zip(given.columns())
                    .map(|(field, part)| Field::new(field.name(), part.data_type().clone(), true));
                let parts = given.columns().to_vec();
                let nulls = given.nulls().cloned();
                Arc::new(StructArray::try_new(fields.collect(), parts, nulls)?)
            }
            _ => given,
        };
        let pairs = to_field(&renamed, entries)?.as_struct().clone();
        let maps =
            MapArray::try_new(entries.clone(), offsets, pairs, self.nulls.clone(), is_sorted)?;
        if is_sorted {
            let compare = make_comparator(maps.keys(), maps.keys(), SortOptions::default())?;
            let mut later = maps.offsets().windows(2).flat_map(|pair| pair[0] + 1..pair[1]);
            if later.any(|key| compare(key as usize - 1, key as usize).is_gt()) {
                return Err(ConversionError("takes only maps whose keys are sorted".to_owned()));
            }
        }
        Ok(Arc::new(maps))
    }
}
