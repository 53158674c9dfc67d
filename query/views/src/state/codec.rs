//! Encodes rows as byte strings that sort as the rows do. Equal rows have equal bytes, and no value's bytes are a
//! prefix of another's.
//!
//! A row is its values, one after another. Numbers and times are integers of variable length, so that typical rows are
//! a third as long as in Arrow's row format. That format serves only for the other types, such as lists.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, LargeBinaryArray, LargeBinaryBuilder, NullBufferBuilder,
    make_array,
};
use datafusion::arrow::buffer::{Buffer, NullBuffer};
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{
    ArrowNativeType, ArrowPrimitiveType, DataType, FieldRef, Float16Type, Float32Type, Float64Type,
};
use datafusion::arrow::row::{RowConverter, Rows, SortField};
use fragmenta::{Error, Result};

use super::entries::{Entries, Weighted};
use super::integers::{read_integer, write_integer};
use crate::delta::{Delta, cast_strictly};

/// The order of a column that is only compared for equality.
pub(crate) const ASCENDING: SortOptions = SortOptions { descending: false, nulls_first: true };

/// The whole encoding of NULL. Every other value starts with a byte between these two.
const NULL_FIRST: u8 = 0x00;
const NULL_LAST: u8 = 0xFE;

/// A string is `STRING`, its bytes and `STRING_END`. The bytes 0 and 1 become `ESCAPE`, followed by 1 and 2. In
/// descending order, all of it is inverted.
const STRING: u8 = 0x80;
const STRING_END: u8 = 0;
const ESCAPE: u8 = 1;

/// The encoding of rows with certain types and orders.
#[derive(Debug)]
pub(crate) struct Codec(Vec<Column>);

#[derive(Debug)]
struct Column {
    data_type: DataType,
    /// The types that values are cast through before they are encoded.
    casts: Vec<DataType>,
    order: SortOptions,
    kind: Kind,
}

#[derive(Debug)]
enum Kind {
    /// Values that are stored as integers of this type, or as floats.
    Number(DataType),
    String,
    /// A value's bytes in Arrow's row format, as a string.
    Other(RowConverter),
}

/// The values of one column, ready to be written.
enum Values {
    Integers(Vec<i128>),
    Strings(LargeBinaryArray),
    Other(Rows),
}

impl Codec {
    /// Creates the codec for `fields`. The leading ones have the given `orders`, and the rest ascend.
    pub(crate) fn new(fields: &[FieldRef], orders: &[SortOptions]) -> Result<Self> {
        let orders = orders.iter().copied().chain(std::iter::repeat(ASCENDING));
        let columns =
            fields.iter().zip(orders).map(|(field, order)| Column::new(field.data_type(), order));
        columns.collect::<Result<_>>().map(Self)
    }

    /// Encodes `rows` rows of `columns`, which are this codec's columns from `first` on, or some of them.
    pub(crate) fn encode(
        &self,
        first: usize,
        columns: &[ArrayRef],
        rows: usize,
    ) -> Result<Entries> {
        let prepared = self.0[first..].iter().zip(columns).map(|(column, values)| {
            column.prepare(values).map(|(values, nulls)| (column, values, nulls))
        });
        let prepared = prepared.collect::<Result<Vec<_>>>()?;
        let mut entries = Entries::with_capacity(rows, rows * columns.len() * 4 + 16);
        for row in 0..rows {
            entries.push_with(|out| {
                for (column, values, nulls) in &prepared {
                    match values {
                        _ if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => {
                            out.push(column.null())
                        }
                        Values::Integers(values) => write_integer(out, values[row]),
                        Values::Strings(values) => {
                            write_string(out, values.value(row), column.inversion())
                        }
                        Values::Other(values) => write_string(out, values.row(row).data(), 0),
                    }
                }
            });
        }
        Ok(entries)
    }

    pub(crate) fn encode_delta(&self, delta: Delta) -> Result<Weighted> {
        Ok(Weighted {
            entries: self.encode(0, &delta.columns, delta.len())?,
            weights: delta.weights,
        })
    }

    /// Decodes this codec's columns from `first` on, at the start of each of `entries`. Removes them from the entries.
    pub(crate) fn decode(&self, first: usize, entries: &mut [&[u8]]) -> Result<Vec<ArrayRef>> {
        self.0[first..].iter().map(|column| column.decode(entries)).collect()
    }

    /// Like [`decode`](Self::decode), for the first `columns` columns alone.
    pub(crate) fn decode_leading(
        &self,
        columns: usize,
        entries: &mut [&[u8]],
    ) -> Result<Vec<ArrayRef>> {
        self.0[..columns].iter().map(|column| column.decode(entries)).collect()
    }

    pub(crate) fn decode_delta(&self, rows: Weighted) -> Result<Delta> {
        Ok(Delta {
            columns: self.decode(0, &mut Vec::from_iter(rows.entries.iter()))?,
            weights: rows.weights,
        })
    }

    /// Returns the bytes of the first `columns` values of `entry`.
    pub(crate) fn key<'a>(&self, entry: &'a [u8], columns: usize) -> Result<&'a [u8]> {
        let mut rest = entry;
        self.0[..columns]
            .iter()
            .try_for_each(|column| column.skip(&mut rest))
            .ok_or_else(malformed)?;
        Ok(&entry[..entry.len() - rest.len()])
    }
}

impl Column {
    fn new(data_type: &DataType, order: SortOptions) -> Result<Self> {
        use DataType::*;
        let mut casts = Vec::new();
        let plain = match data_type {
            Dictionary(_, plain) => casts.push_mut(DataType::clone(plain)).clone(),
            plain => plain.clone(),
        };
        let (more_casts, kind) = match plain {
            Boolean => (vec![UInt8], Kind::Number(UInt8)),
            Date32 | Time32(_) | Decimal32(..) => (vec![], Kind::Number(Int32)),
            Date64 | Time64(_) | Timestamp(..) | Duration(_) | Decimal64(..) => {
                (vec![], Kind::Number(Int64))
            }
            Decimal128(..) => (vec![], Kind::Number(plain)),
            _ if plain.is_integer() || plain.is_floating() => (vec![], Kind::Number(plain)),
            Utf8 | LargeUtf8 | Utf8View => (vec![LargeUtf8, LargeBinary], Kind::String),
            Binary | LargeBinary | BinaryView => (vec![LargeBinary], Kind::String),
            _ => (
                vec![],
                Kind::Other(RowConverter::new(vec![SortField::new_with_options(plain, order)])?),
            ),
        };
        casts.extend(more_casts);
        Ok(Self { data_type: data_type.clone(), casts, order, kind })
    }

    fn null(&self) -> u8 {
        if self.order.nulls_first { NULL_FIRST } else { NULL_LAST }
    }

    /// Returns the mask that a string's bytes are inverted with.
    fn inversion(&self) -> u8 {
        if self.order.descending && matches!(self.kind, Kind::String) { u8::MAX } else { 0 }
    }

    fn prepare(&self, values: &ArrayRef) -> Result<(Values, Option<NullBuffer>)> {
        let values = cast_strictly(values, &self.data_type)?;
        let values = self.casts.iter().try_fold(values, |values, to| cast_strictly(&values, to))?;
        let values = map_floats(&values, |float| if float.is_nan() { f64::NAN } else { float })?;
        Ok(match &self.kind {
            Kind::Number(stored) => {
                let mut integers = to_integers(&values.to_data(), stored);
                if self.order.descending {
                    integers.iter_mut().for_each(|integer| *integer = !*integer);
                }
                (Values::Integers(integers), values.logical_nulls())
            }
            Kind::String => (Values::Strings(values.as_binary().clone()), values.logical_nulls()),
            Kind::Other(converter) => (Values::Other(converter.convert_columns(&[values])?), None),
        })
    }

    /// Removes a NULL from the start of `entry`, and returns whether there was one.
    fn take_null(&self, entry: &mut &[u8]) -> bool {
        entry.first() == Some(&self.null()) && entry.split_off_first().is_some()
    }

    fn skip(&self, entry: &mut &[u8]) -> Option<()> {
        match self.kind {
            _ if self.take_null(entry) => Some(()),
            Kind::Number(_) => read_integer(entry).map(drop),
            _ => take_string(entry, self.inversion()).map(drop),
        }
    }

    fn decode(&self, entries: &mut [&[u8]]) -> Result<ArrayRef> {
        let values = match &self.kind {
            Kind::Number(stored) => self.decode_numbers(entries, stored)?,
            Kind::String => Arc::new(self.decode_strings(entries)?),
            Kind::Other(converter) => {
                let (rows, parser) = (self.decode_strings(entries)?, converter.parser());
                converter
                    .convert_rows(rows.iter().flatten().map(|row| parser.parse(row)))?
                    .remove(0)
            }
        };
        let mut casts = self.casts.iter().rev().skip(1).chain([&self.data_type]);
        casts.try_fold(values, |values, to| cast_strictly(&values, to))
    }

    fn decode_numbers(&self, entries: &mut [&[u8]], stored: &DataType) -> Result<ArrayRef> {
        let mut nulls = NullBufferBuilder::new(entries.len());
        let inversion = -i128::from(self.order.descending);
        let mut integers = Vec::with_capacity(entries.len());
        for entry in entries {
            let is_null = self.take_null(entry);
            nulls.append(!is_null);
            integers.push(if is_null {
                0
            } else {
                read_integer(entry).ok_or_else(malformed)? ^ inversion
            });
        }
        let data = ArrayData::builder(self.casts.last().unwrap_or(&self.data_type).clone());
        let data = data
            .len(integers.len())
            .nulls(nulls.finish())
            .add_buffer(from_integers(integers, stored));
        Ok(make_array(data.build()?))
    }

    fn decode_strings(&self, entries: &mut [&[u8]]) -> Result<LargeBinaryArray> {
        let mut strings = LargeBinaryBuilder::with_capacity(entries.len(), 16 * entries.len());
        let (inversion, mut plain) = (self.inversion(), Vec::new());
        for entry in entries {
            if self.take_null(entry) {
                strings.append_null();
                continue;
            }
            let written = take_string(entry, inversion).ok_or_else(malformed)?;
            if inversion == 0 && !written.contains(&ESCAPE) {
                strings.append_value(written);
                continue;
            }
            let mut bytes = written.iter().map(|byte| byte ^ inversion);
            plain.clear();
            while let Some(byte) = bytes.next() {
                plain.push(if byte == ESCAPE {
                    bytes.next().ok_or_else(malformed)?.wrapping_sub(1)
                } else {
                    byte
                });
            }
            strings.append_value(&plain);
        }
        Ok(strings.finish())
    }
}

fn malformed() -> Error {
    Error::internal("an entry of a view's state does not fit its columns")
}

fn write_string(out: &mut Vec<u8>, string: &[u8], inversion: u8) {
    let start = out.len();
    out.push(STRING);
    if string.iter().fold(u8::MAX, |least, byte| least.min(*byte)) > ESCAPE {
        out.extend_from_slice(string);
    } else {
        for byte in string {
            if *byte > ESCAPE { out.push(*byte) } else { out.extend([ESCAPE, byte + 1]) }
        }
    }
    out.push(STRING_END);
    if inversion != 0 {
        out[start..].iter_mut().for_each(|byte| *byte ^= inversion);
    }
}

/// Removes a string from the start of `entry`, and returns its bytes as they are written.
fn take_string<'a>(entry: &mut &'a [u8], inversion: u8) -> Option<&'a [u8]> {
    let end = memchr::memchr(STRING_END ^ inversion, entry)?;
    entry.split_off(..=end)?.get(1..end)
}

/// Maps the bits of a float of `width` bytes to an integer that sorts as the float does, and back.
fn order_bits(bits: i128, width: usize) -> i128 {
    if bits < 0 { bits ^ ((1 << (8 * width - 1)) - 1) } else { bits }
}

fn to_integers(data: &ArrayData, stored: &DataType) -> Vec<i128> {
    fn widen<T: ArrowNativeType + Into<i128>>(data: &ArrayData) -> Vec<i128> {
        data.buffer::<T>(0)[..data.len()].iter().map(|value| (*value).into()).collect()
    }
    use DataType::*;
    let mut integers = match stored {
        Int8 => widen::<i8>(data),
        Int16 | Float16 => widen::<i16>(data),
        Int32 | Float32 => widen::<i32>(data),
        Int64 | Float64 => widen::<i64>(data),
        UInt8 => widen::<u8>(data),
        UInt16 => widen::<u16>(data),
        UInt32 => widen::<u32>(data),
        UInt64 => widen::<u64>(data),
        _ => widen::<i128>(data),
    };
    if let Some(width) = stored.primitive_width().filter(|_| stored.is_floating()) {
        integers.iter_mut().for_each(|bits| *bits = order_bits(*bits, width));
    }
    integers
}

fn from_integers(mut integers: Vec<i128>, stored: &DataType) -> Buffer {
    let width = stored.primitive_width().unwrap_or_default();
    if stored.is_floating() {
        integers.iter_mut().for_each(|bits| *bits = order_bits(*bits, width));
    }
    match width {
        1 => Buffer::from_iter(integers.iter().map(|integer| *integer as i8)),
        2 => Buffer::from_iter(integers.iter().map(|integer| *integer as i16)),
        4 => Buffer::from_iter(integers.iter().map(|integer| *integer as i32)),
        8 => Buffer::from_iter(integers.iter().map(|integer| *integer as i64)),
        _ => Buffer::from_vec(integers),
    }
}

/// Applies `normalize` to every float in `values`, at any depth of nesting.
pub(crate) fn map_floats(values: &ArrayRef, normalize: fn(f64) -> f64) -> Result<ArrayRef> {
    type Half = <Float16Type as ArrowPrimitiveType>::Native;
    Ok(match values.data_type() {
        DataType::Float64 => {
            Arc::new(values.as_primitive::<Float64Type>().unary::<_, Float64Type>(normalize))
        }
        DataType::Float32 => {
            let floats = values.as_primitive::<Float32Type>();
            Arc::new(floats.unary::<_, Float32Type>(|float| normalize(float.into()) as f32))
        }
        DataType::Float16 => {
            let floats = values.as_primitive::<Float16Type>();
            Arc::new(
                floats.unary::<_, Float16Type>(|float| Half::from_f64(normalize(float.into()))),
            )
        }
        nested if nested.is_nested() => {
            let data = values.to_data();
            let children = data
                .child_data()
                .iter()
                .map(|child| Ok(map_floats(&make_array(child.clone()), normalize)?.to_data()));
            let children = children.collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(children).build()?)
        }
        _ => values.clone(),
    })
}
