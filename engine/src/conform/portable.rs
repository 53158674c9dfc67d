//! The small set of Arrow's types that Spark and Flink read.

use arrow::datatypes::{DataType, Field, TimeUnit};

/// Returns the type that Spark and Flink read a column of type `given` as. [`convert`](super::convert) then fails for a
/// value that it cannot hold, such as a timestamp with nanoseconds. A type with no such form is returned as it is.
pub fn portable(given: &DataType) -> DataType {
    use DataType::*;
    let child = |name: &str, field: &Field| {
        Field::new(name, portable(field.data_type()), field.is_nullable())
    };
    match given {
        UInt8 => Int16,
        UInt16 => Int32,
        UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Float16 => Float32,
        Decimal32(digits, scale) | Decimal64(digits, scale) | Decimal256(digits @ ..=38, scale) => {
            portable(&Decimal128(*digits, *scale))
        }
        Decimal128(digits, scale @ ..0) => {
            Decimal128(digits.saturating_add(scale.unsigned_abs()).min(38), 0)
        }
        LargeUtf8 | Utf8View => Utf8,
        LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Date64 => Date32,
        Time32(_) | Time64(_) => Time64(TimeUnit::Nanosecond),
        Timestamp(_, zone) => Timestamp(TimeUnit::Microsecond, zone.as_ref().map(|_| "UTC".into())),
        Duration(_) => Duration(TimeUnit::Microsecond),
        Dictionary(_, plain) => portable(plain),
        RunEndEncoded(_, plain) => portable(plain.data_type()),
        List(item)
        | LargeList(item)
        | ListView(item)
        | LargeListView(item)
        | FixedSizeList(item, _) => List(child("element", item).into()),
        Struct(fields) => Struct(fields.iter().map(|field| child(field.name(), field)).collect()),
        Map(entry, _) if let Struct(pair) = entry.data_type() => {
            let pair = vec![child("key", &pair[0]), child("value", &pair[1])];
            Map(Field::new_struct("entries", pair, false).into(), false)
        }
        other => other.clone(),
    }
}
