//! Tests of a list's elements.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, OffsetSizeTrait};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType;

use crate::error::{FilterError, Result};
use crate::{KeySet, KeyShape};

/// A test of a list, which passes if the list has at least one element in each of these sets.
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

/// A uniform view of a list array in any of Arrow's layouts.
#[derive(Debug)]
pub struct Lists {
    /// The elements. Some may belong to no list.
    pub elements: ArrayRef,
    /// The range of `elements` for each row. The range of a NULL row is arbitrary.
    pub spans: Vec<Range<usize>>,
}

impl Lists {
    /// Returns the element type if `data_type` is a list whose elements can be encoded as keys.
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

    /// Splits `array` into its elements and their ranges. Fails if it is not a list array.
    pub fn of(array: &dyn Array) -> Result<Self> {
        fn from_list<O: OffsetSizeTrait>(array: &dyn Array) -> Lists {
            let lists = array.as_list::<O>();
            let relative = |offset: &O| (*offset - lists.offsets()[0]).as_usize();
            let first = lists.offsets()[0].as_usize();
            let end = relative(&lists.offsets()[array.len()]);
            let spans = lists
                .offsets()
                .windows(2)
                .map(|pair| relative(&pair[0])..relative(&pair[1]))
                .collect();
            Lists { elements: lists.values().slice(first, end), spans }
        }
        fn from_list_view<O: OffsetSizeTrait>(array: &dyn Array) -> Lists {
            let lists = array.as_list_view::<O>();
            let span = |(start, size): (&O, &O)| start.as_usize()..(*start + *size).as_usize();
            let spans = lists.offsets().iter().zip(lists.sizes()).map(span).collect();
            Lists { elements: lists.values().clone(), spans }
        }
        Ok(match array.data_type() {
            DataType::List(_) => from_list::<i32>(array),
            DataType::LargeList(_) => from_list::<i64>(array),
            DataType::ListView(_) => from_list_view::<i32>(array),
            DataType::LargeListView(_) => from_list_view::<i64>(array),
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
