//! Writes Parquet with standard logical types, so that a reader does not need the Arrow schema in the footer.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::num::NonZeroUsize;
use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, new_empty_array};
use arrow::datatypes::{
    DataType, Date32Type, Date64Type, Field, Int32Type, Int64Type, IntervalUnit, Schema, SchemaRef,
    TimeUnit,
};
use fragmenta::conform::is_uuid;
use fragmenta::{Error, Result};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter, add_encoded_arrow_schema_to_metadata};
use parquet::basic::{
    BrotliLevel, Compression, ConvertedType, GzipLevel, LogicalType, Type as PhysicalType,
    ZstdLevel,
};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::schema::types::Type;

use super::{RAW_BYTES, geo, in_place_of, interval, with_leaves};
use crate::columns::{Column, JSON, in_column, leaves_of, map_leaves, relabel};

const ROW_GROUP_BYTES: usize = 128 << 20;
const DAY_MILLIS: i64 = 86_400_000;

/// How to write Parquet. The default is Snappy, in row groups of at most 128 MiB.
#[derive(Clone, Debug)]
pub struct ParquetOptions {
    codec: Compression,
    /// The maximum rows in a row group. The default is about a million.
    pub row_group_rows: Option<NonZeroUsize>,
}

impl Default for ParquetOptions {
    fn default() -> Self {
        Self { codec: Compression::SNAPPY, row_group_rows: None }
    }
}

impl ParquetOptions {
    /// Compresses pages with the codec of this name. A level may follow it, as in `zstd(3)`.
    pub fn set_codec(&mut self, name: &str) -> Result<()> {
        let lower = name.to_lowercase();
        let leveled = lower.strip_suffix(')').and_then(|rest| rest.split_once('('));
        let codec = || {
            Some(match leveled.map_or((&*lower, None), |(codec, level)| (codec, Some(level))) {
                ("uncompressed", None) => Compression::UNCOMPRESSED,
                ("snappy", None) => Compression::SNAPPY,
                // Parquet has deprecated the other framing of LZ4.
                ("lz4" | "lz4_raw", None) => Compression::LZ4_RAW,
                ("gzip", level) => Compression::GZIP(level_of(level, GzipLevel::try_new)?),
                ("brotli", level) => Compression::BROTLI(level_of(level, BrotliLevel::try_new)?),
                ("zstd", level) => Compression::ZSTD(level_of(level, ZstdLevel::try_new)?),
                _ => return None,
            })
        };
        self.codec = codec().ok_or_else(|| {
            Error::invalid(format!(
                "Parquet's compression is uncompressed, snappy, lz4, or gzip, brotli or zstd with any of their levels, not '{name}'"
            ))
        })?;
        Ok(())
    }
}

/// Parses a compression level. With no `text`, returns the codec's default level.
fn level_of<N: FromStr, L: Default>(
    text: Option<&str>,
    level: fn(N) -> Result<L, ParquetError>,
) -> Option<L> {
    text.map_or(Some(L::default()), |text| level(text.parse().ok()?).ok())
}

pub(crate) struct ParquetWriter {
    writer: ArrowWriter<File>,
    /// The schema of the input.
    given: SchemaRef,
    /// The schema after conversion to types that Parquet has.
    stored: SchemaRef,
}

impl ParquetWriter {
    pub(crate) fn new(file: File, schema: &Schema, options: &ParquetOptions) -> Result<Self> {
        let mut names = HashSet::new();
        if let Some(field) = schema.fields().iter().find(|field| !names.insert(field.name())) {
            return Err(Error::invalid(format!(
                "two columns are named '{}', which Parquet does not allow",
                field.name()
            )));
        }
        let given =
            mapped(&geo::with_geometries(schema)?, &mut |field, values| Ok((field, values)))?;
        let stored = mapped(&given, &mut as_stored)?;

        let mut properties = WriterProperties::builder()
            .set_compression(options.codec)
            .set_max_row_group_bytes(Some(ROW_GROUP_BYTES))
            .set_key_value_metadata(
                geo::declaration(&given).map(|json| vec![KeyValue::new(geo::KEY.into(), json)]),
            );
        if let Some(rows) = options.row_group_rows {
            properties = properties.set_max_row_group_row_count(Some(rows.get()));
        }
        let mut properties = properties.build();
        // Like pyarrow, record the types from before the conversion in the footer.
        // The exception is `MonthDayNano`, which readers reject there.
        let recorded = mapped(&given, &mut |field, values| match field.data_type() {
            DataType::Interval(IntervalUnit::MonthDayNano) => as_stored(field, values),
            _ => Ok((field, values)),
        })?;
        add_encoded_arrow_schema_to_metadata(&recorded, &mut properties);

        let leaves = leaves_of(given.fields());
        let writer = ArrowSchemaConverter::new()
            .convert(&stored)
            .and_then(|plain| {
                with_leaves(&plain, &mut |index, leaf| {
                    annotated(&leaves[index], leaf, plain.column(index).path().parts().len() > 1)
                })
            })
            .and_then(|annotated| {
                let options = ArrowWriterOptions::new()
                    .with_properties(properties)
                    .with_parquet_schema(annotated)
                    .with_skip_arrow_metadata(true);
                ArrowWriter::try_new_with_options(file, stored.clone(), options)
            });
        Ok(Self { writer: writer.map_err(Error::invalid)?, given, stored })
    }

    pub(crate) fn write(
        &mut self,
        batch: &RecordBatch,
        failed: &dyn Fn(io::Error) -> Error,
    ) -> Result<()> {
        let columns = self.given.fields().iter().zip(batch.columns()).map(|(field, values)| {
            Ok(map_leaves(field, values, &mut as_stored).map_err(in_column(field))?.1)
        });
        let batch = RecordBatch::try_new(self.stored.clone(), columns.collect::<Result<_>>()?)?;
        self.writer.write(&batch).map_err(|cause| failed(cause.into()))
    }

    pub(crate) fn close(self) -> io::Result<File> {
        Ok(self.writer.into_inner()?)
    }
}

/// Returns the schema that results from applying `change` to each leaf of `schema`.
fn mapped(
    schema: &Schema,
    change: &mut dyn FnMut(Field, ArrayRef) -> Result<Column>,
) -> Result<SchemaRef> {
    let mut fields = Vec::with_capacity(schema.fields().len());
    for field in schema.fields() {
        let mut supported = |leaf: Field, values| match leaf.data_type() {
            DataType::Union(..) => Err(Error::unsupported("a union in a Parquet file")),
            _ => change(leaf, values),
        };
        let empty = new_empty_array(field.data_type());
        fields.push(map_leaves(field, &empty, &mut supported).map_err(in_column(field))?.0);
    }
    Ok(Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone())))
}

/// Converts a leaf that Parquet has no type for, and that would otherwise be written as a bare integer.
fn as_stored(field: Field, values: ArrayRef) -> Result<Column> {
    use DataType::*;
    let too_far = |_| Error::invalid("a time is beyond the range of Parquet's milliseconds");
    let values: ArrayRef = match field.data_type() {
        Timestamp(TimeUnit::Second, zone) => {
            let seconds = relabel(&values, Int64)?;
            let millis = seconds
                .as_primitive::<Int64Type>()
                .try_unary::<_, Int64Type, _>(|seconds| seconds.checked_mul(1000).ok_or(()));
            relabel(&millis.map_err(too_far)?, Timestamp(TimeUnit::Millisecond, zone.clone()))?
        }
        Time32(TimeUnit::Second) => {
            let seconds = relabel(&values, Int32)?;
            let millis = seconds
                .as_primitive::<Int32Type>()
                .try_unary::<_, Int32Type, _>(|seconds| seconds.checked_mul(1000).ok_or(()));
            relabel(&millis.map_err(too_far)?, Time32(TimeUnit::Millisecond))?
        }
        Date64 => Arc::new(values.as_primitive::<Date64Type>().try_unary::<_, Date32Type, _>(
            |millis| {
                let days =
                    i32::try_from(millis / DAY_MILLIS).ok().filter(|_| millis % DAY_MILLIS == 0);
                days.ok_or_else(|| {
                    Error::invalid(format!(
                        "{millis} ms from 1970 is not a date that Parquet can hold"
                    ))
                })
            },
        )?),
        Interval(_) => interval::encode(&values)?,
        _ => values,
    };
    Ok((field, values))
}

/// Returns `leaf` with the logical type that `field` needs, or `None` if Arrow's writer already sets the right type.
fn annotated(field: &Field, leaf: &Type, is_nested: bool) -> Option<Result<Type, ParquetError>> {
    let physical = leaf.get_physical_type();
    let builder = in_place_of(leaf, physical);
    let builder = match field.data_type() {
        DataType::Interval(_) => {
            builder.with_length(RAW_BYTES).with_converted_type(ConvertedType::INTERVAL)
        }
        _ if is_uuid(field) => builder.with_length(16).with_logical_type(Some(LogicalType::Uuid)),
        _ if physical != PhysicalType::BYTE_ARRAY => return None,
        _ if field.extension_type_name() == Some(JSON) => {
            builder.with_logical_type(Some(LogicalType::Json))
        }
        _ => builder.with_logical_type(Some(geo::logical_type(field, is_nested)?)),
    };
    Some(builder.build())
}
