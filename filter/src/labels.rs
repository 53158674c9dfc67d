//! Tests of a list's elements.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, OffsetSizeTrait};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;

use crate::error::{FilterError, Result};
use crate::{KeySet, KeyShape};

/// What a list must have: for each of these sets, an element that is in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Labels(pub Vec<KeySet>);

impl Labels {
    pub(crate) fn evaluate(&self, array: &dyn Array) -> Result<BooleanBuffer> {
        let lists = Lists::of(array)?;
        self.0.iter().try_fold(BooleanBuffer::new_set(array.len()), |passing, set| {
            let is_in = set.evaluate(&lists.elements)?;
            let has = |row: usize| lists.spans[row].clone().any(|element| is_in.value(element));
            Ok(&passing & &BooleanBuffer::collect_bool(array.len(), has))
        })
    }
}

/// An array of lists, whichever of Arrow's layouts it has.
#[derive(Debug)]
pub struct Lists {
    /// The elements. Some may belong to no list.
    pub elements: ArrayRef,
    /// Where each row's are. What stands in a NULL row's place means nothing.
    pub spans: Vec<Range<usize>>,
}

impl Lists {
    /// The type of the elements, if this is a type of lists whose elements have keys.
    pub fn element_type(data_type: &DataType) -> Option<&DataType> {
        use DataType::*;
        match data_type {
            List(item)
            | LargeList(item)
            | ListView(item)
            | LargeListView(item)
            | FixedSizeList(item, _) => KeyShape::of(item.data_type()).map(|_| item.data_type()),
            _ => None,
        }
    }

    /// Takes `array` apart.
    pub fn of(array: &dyn Array) -> Result<Self> {
        fn joined<O: OffsetSizeTrait>(array: &dyn Array) -> Lists {
            let lists = array.as_list::<O>();
            let at = |offset: &O| (*offset - lists.offsets()[0]).as_usize();
            let (first, end) = (lists.offsets()[0].as_usize(), at(&lists.offsets()[array.len()]));
            let spans = lists.offsets().windows(2).map(|pair| at(&pair[0])..at(&pair[1])).collect();
            Lists { elements: lists.values().slice(first, end), spans }
        }
        fn viewed<O: OffsetSizeTrait>(array: &dyn Array) -> Lists {
            let lists = array.as_list_view::<O>();
            let span = |(start, size): (&O, &O)| start.as_usize()..(*start + *size).as_usize();
            let spans = lists.offsets().iter().zip(lists.sizes()).map(span).collect();
            Lists { elements: lists.values().clone(), spans }
        }
        Ok(match array.data_type() {
            DataType::List(_) => joined::<i32>(array),
            DataType::LargeList(_) => joined::<i64>(array),
            DataType::ListView(_) => viewed::<i32>(array),
            DataType::LargeListView(_) => viewed::<i64>(array),
            DataType::FixedSizeList(_, size) => {
                let span = |row: usize| row * *size as usize..(row + 1) * *size as usize;
                let elements = array.as_fixed_size_list().values().clone();
                Self { elements, spans: (0..array.len()).map(span).collect() }
            }
            other => {
                return Err(FilterError::Invalid(format!("values of type {other} are not lists")));
            }
        })
    }
}
