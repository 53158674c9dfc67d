//! Random Arrow types and arrays.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{Buffer, NullBuffer, OffsetBuffer};
use arrow::compute::{cast, take};
use arrow::datatypes::DataType::*;
use arrow::datatypes::{DataType, Field, IntervalUnit, TimeUnit};
use fastrand::Rng;

/// Returns a type that a table stores unchanged, nested at most `depth` levels deep.
pub(crate) fn data_type(rng: &mut Rng, depth: u64) -> DataType {
    if depth == 0 || rng.u8(..3) == 0 {
        return rng.choice(leaf_types()).unwrap();
    }
    let mut child = |name: &str| {
        let data_type = data_type(rng, depth - 1);
        let is_nullable = data_type == Null || rng.bool();
        Field::new(name, data_type, is_nullable)
    };
    let item = Arc::new(child("item"));
    let pair = vec![Field::new("key", Utf8, false), child("value")];
    let nested = [
        List(item.clone()),
        LargeList(item.clone()),
        ListView(item.clone()),
        FixedSizeList(item.clone(), 2),
        Struct(vec![item, Arc::new(child("other"))].into()),
        Map(Arc::new(Field::new_struct("entries", pair, false)), false),
    ];
    rng.choice(nested).unwrap()
}

fn leaf_types() -> Vec<DataType> {
    let mut types = vec![Null, Boolean, Float16, Float32, Float64, Date32, Date64];
    types.extend([Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64]);
    types.extend([Decimal32(9, 2), Decimal64(18, 0), Decimal128(12, 3), Decimal128(38, 10)]);
    types.extend([Decimal256(10, 1), Decimal256(76, 5), Duration(TimeUnit::Millisecond)]);
    types.extend([Time32(TimeUnit::Second), Time64(TimeUnit::Nanosecond)]);
    types.extend([None, Some("Europe/Paris".into())].map(|zone| Timestamp(TimeUnit::Second, zone)));
    types.extend([IntervalUnit::YearMonth, IntervalUnit::DayTime].map(Interval));
    types.extend([Utf8, LargeUtf8, Utf8View, Binary, LargeBinary, BinaryView, FixedSizeBinary(3)]);
    types.extend([Utf8, Binary].map(|values| Dictionary(Box::new(Int32), Box::new(values))));
    types
}

/// Returns `len` values for `field`, with NULLs among them if the field allows that.
pub(crate) fn array(rng: &mut Rng, field: &Field, len: usize) -> ArrayRef {
    let nulls: Option<NullBuffer> = (field.is_nullable() && rng.u8(..4) > 0)
        .then(|| (0..len).map(|_| rng.u8(..4) > 0).collect());
    let data_type = field.data_type();
    let values: ArrayRef = match data_type {
        Null => return new_null_array(&Null, len),
        Struct(fields) => {
            let columns = fields.iter().map(|field| array(rng, field, len)).collect();
            return Arc::new(StructArray::new(fields.clone(), columns, nulls));
        }
        FixedSizeList(item, size) => {
            let items = array(rng, item, len * *size as usize);
            return Arc::new(FixedSizeListArray::new(item.clone(), *size, items, nulls));
        }
        List(item) | LargeList(item) | ListView(item) | Map(item, _) => {
            let offsets = OffsetBuffer::<i32>::from_lengths((0..len).map(|_| rng.usize(..4)));
            let items = array(rng, item, offsets[len] as usize);
            if matches!(data_type, Map(..)) {
                let entries = items.as_struct().clone();
                return Arc::new(MapArray::new(item.clone(), offsets, entries, nulls, false));
            }
            Arc::new(ListArray::new(item.clone(), offsets, items, None))
        }
        Boolean => Arc::new(BooleanArray::from_iter((0..len).map(|_| Some(rng.bool())))),
        Float16 | Float32 | Float64 => {
            let floats = [0.0, -0.0, 1.5, -7.25, f64::NAN, f64::MAX, f64::NEG_INFINITY];
            Arc::new(Float64Array::from_iter_values((0..len).map(|_| rng.choice(floats).unwrap())))
        }
        FixedSizeBinary(width) => {
            let bytes = Buffer::from_iter((0..len * *width as usize).map(|_| rng.u8(..)));
            Arc::new(FixedSizeBinaryArray::new(*width, bytes, None))
        }
        _ if data_type.is_primitive() => fixed_width(rng, data_type, len),
        _ => {
            let text = |_| rng.choice(["a", "\0", "é", "東"]).unwrap().repeat(rng.usize(..9));
            let texts = StringArray::from_iter_values((0..len).map(text));
            match data_type {
                Dictionary(_, values) => cast(&texts, values).unwrap(),
                _ => Arc::new(texts),
            }
        }
    };
    let indices = UInt32Array::new((0..len as u32).collect(), nulls);
    take(&cast(&values, data_type).unwrap(), &indices, None).unwrap()
}

/// Returns random bit patterns, except that decimals stay within their precision.
fn fixed_width(rng: &mut Rng, data_type: &DataType, len: usize) -> ArrayRef {
    let width = data_type.primitive_width().unwrap();
    let max = match data_type {
        Decimal32(digits, _)
        | Decimal64(digits, _)
        | Decimal128(digits, _)
        | Decimal256(digits, _) => 10i128.saturating_pow((*digits).into()) - 1,
        _ => i128::MAX,
    };
    let bytes = (0..len).flat_map(|_| {
        let value = rng.i128(-max..=max);
        let sign_extension = std::iter::repeat(if value < 0 { 0xFF } else { 0 });
        value.to_le_bytes().into_iter().chain(sign_extension).take(width)
    });
    let buffer = Buffer::from_slice_ref(bytes.collect::<Vec<u8>>());
    make_array(ArrayData::builder(data_type.clone()).len(len).add_buffer(buffer).build().unwrap())
}
