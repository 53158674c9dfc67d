//! Estimates the memory that decoded values take.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, OffsetSizeTrait};
use arrow::datatypes::DataType;

/// Estimates the bytes that `array` takes when decoded. Unlike Arrow's own measures, this counts
/// only the visible part of a slice, and counts a dictionary entry once for each row that uses it.
pub fn decoded_size(array: &dyn Array) -> usize {
    fn extent<O: OffsetSizeTrait>(offsets: &[O]) -> Range<usize> {
        offsets[0].as_usize()..offsets[offsets.len() - 1].as_usize()
    }
    fn items<O: OffsetSizeTrait>(values: &dyn Array, offsets: &[O]) -> usize {
        decoded_size(&values.slice(extent(offsets).start, extent(offsets).len()))
    }
    let shared =
        |values: &ArrayRef, uses: usize| decoded_size(values).div_ceil(values.len().max(1)) * uses;
    let content = match array.data_type() {
        DataType::Utf8 => extent(array.as_string::<i32>().offsets()).len(),
        DataType::LargeUtf8 => extent(array.as_string::<i64>().offsets()).len(),
        DataType::Binary => extent(array.as_binary::<i32>().offsets()).len(),
        DataType::LargeBinary => extent(array.as_binary::<i64>().offsets()).len(),
        DataType::Utf8View => array.as_string_view().lengths().map(|len| len as usize + 12).sum(),
        DataType::BinaryView => array.as_binary_view().lengths().map(|len| len as usize + 12).sum(),
        DataType::FixedSizeBinary(width) => array.len() * *width as usize,
        DataType::List(_) => {
            items(array.as_list::<i32>().values(), array.as_list::<i32>().offsets())
        }
        DataType::LargeList(_) => {
            items(array.as_list::<i64>().values(), array.as_list::<i64>().offsets())
        }
        DataType::Map(..) => items(array.as_map().entries(), array.as_map().offsets()),
        DataType::ListView(_) => {
            let lists = array.as_list_view::<i32>();
            shared(lists.values(), lists.sizes().iter().map(|size| *size as usize).sum())
        }
        DataType::LargeListView(_) => {
            let lists = array.as_list_view::<i64>();
            shared(lists.values(), lists.sizes().iter().map(|size| *size as usize).sum())
        }
        DataType::FixedSizeList(..) => decoded_size(array.as_fixed_size_list().values()),
        DataType::Struct(_) => {
            array.as_struct().columns().iter().map(|column| decoded_size(column)).sum()
        }
        DataType::Dictionary(..) => shared(array.as_any_dictionary().values(), array.len()),
        other => return array.len() * other.primitive_width().unwrap_or(1),
    };
    content + 4 * array.len()
}
