//! Reads a Parquet file, and returns the same values as the tool that wrote it would.

use std::fmt::Display;
use std::fs::File;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, FieldRef, Metadata, Schema, SchemaRef, TimeUnit};
use base64::prelude::{BASE64_STANDARD, Engine};
use fragmenta::{Error, Result};
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, PARQUET_FIELD_ID_META_KEY, ProjectionMask};
use parquet::basic::{ConvertedType, LogicalType, Type as PhysicalType};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader, ParquetStatisticsPolicy};
use parquet::schema::types::{ColumnDescriptor, Type};

use super::int96::Int96;
use super::interval::Intervals;
use super::spark::Spark;
use super::{RAW_BYTES, geo, in_place_of, pandas, with_leaves};
use crate::columns::{
    Column, EXTENSION, JSON, UUID, batch_of, in_column, leaves_of, map_leaves, relabel,
};

/// The maximum rows in a batch.
const BATCH_ROWS: usize = 8192;

/// The approximate size of a batch in the pass that chooses the types of `INT96` and `INTERVAL` columns.
const BATCH_BYTES: usize = 16 << 20;

/// A Parquet file from any writer.
///
/// The `parquet` crate panics on some damaged files, so these methods may panic too.
pub(crate) struct ParquetFile {
    file: File,
    metadata: ArrowReaderMetadata,
    leaves: Vec<Leaf>,
    spark: Option<Spark>,
    pandas_index: pandas::Index,
}

/// A primitive column of the file. A nested Arrow column has one or more of these.
struct Leaf {
    logical: Option<LogicalType>,
    /// The leaf's type in the Arrow schema of the footer.
    recorded: Option<DataType>,
    raw: Option<Raw>,
}

/// A type that is read as bytes, because the `parquet` crate would lose part of each value.
enum Raw {
    Int96(Int96),
    Interval(Intervals),
}

impl ParquetFile {
    /// Reads the footer, and scans the columns whose Arrow type depends on their values.
    pub(crate) fn open(file: File) -> Result<Self> {
        let footer = ParquetMetaDataReader::new().parse_and_finish(&file).map_err(unreadable)?;
        let described = footer.file_metadata().schema_descr_ptr();
        if let Some(column) =
            described.root_schema().get_fields().iter().find(|column| has_variant(column))
        {
            return Err(Error::invalid(format!(
                "column '{}' is a VARIANT, which a table cannot hold; write it as JSON",
                column.name()
            )));
        }
        let recorded =
            recorded_leaves(&footer).filter(|leaves| leaves.len() == described.num_columns());
        let options = ArrowReaderOptions::new()
            .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll)
            .with_parquet_schema(Arc::new(
                with_leaves(&described, &mut |_, leaf| as_read(leaf)).map_err(unreadable)?,
            ));
        let metadata = ArrowReaderMetadata::load(&file, options).map_err(unreadable)?;

        let keys = metadata.schema().metadata();
        let spark = Spark::of(keys);
        let pandas_index = pandas::Index::of(keys, footer.file_metadata().num_rows());
        let leaves = described.columns().iter().enumerate().map(|(index, column)| {
            let recorded = recorded.as_ref().map(|leaves| leaves[index].data_type().clone());
            Leaf::new(column, recorded, spark.is_some())
        });
        let leaves = leaves.collect();
        let mut opened = Self { file, metadata, leaves, spark, pandas_index };
        opened.observe_raw_values()?;
        Ok(opened)
    }

    /// Returns the schema. UUIDs, JSON and geometries have their Arrow extension types.
    pub(crate) fn schema(&self) -> Result<SchemaRef> {
        let decoded = self.decode(&RecordBatch::new_empty(self.metadata.schema().clone()), 0)?;
        let keys = self.metadata.schema().metadata().clone();
        let declared = geo::with_geometries(&Schema::new_with_metadata(
            decoded.schema().fields().clone(),
            keys,
        ))?;
        Ok(Arc::new(declared.with_metadata(Metadata::default())))
    }

    /// Returns the number of rows, according to the footer.
    pub(crate) fn row_count(&self) -> u64 {
        self.metadata.metadata().file_metadata().num_rows().try_into().unwrap_or(0)
    }

    /// Returns the rows, with the types of [`Self::schema`], in batches of at most about `bytes` bytes.
    pub(crate) fn batches(self, bytes: usize) -> Result<impl Iterator<Item = Result<RecordBatch>>> {
        let mut first = 0;
        Ok(self.reader(ProjectionMask::all(), bytes)?.map(move |batch| {
            let batch = self.decode(&batch.map_err(unreadable)?, first)?;
            first += batch.num_rows() as i64;
            Ok(batch)
        }))
    }

    fn reader(&self, columns: ProjectionMask, bytes: usize) -> Result<ParquetRecordBatchReader> {
        let groups = self.metadata.metadata().row_groups().iter();
        let row_bytes =
            groups.map(|group| group.total_byte_size() / group.num_rows().max(1)).fold(1, i64::max);
        let file = self.file.try_clone().map_err(unreadable)?;
        ParquetRecordBatchReaderBuilder::new_with_metadata(file, self.metadata.clone())
            .with_projection(columns)
            .with_batch_size((bytes / row_bytes as usize).clamp(1, BATCH_ROWS))
            .build()
            .map_err(unreadable)
    }

    /// Scans every `INT96` and `INTERVAL` column, so that each decoder can choose a type that holds all its values.
    fn observe_raw_values(&mut self) -> Result<()> {
        let described = self.metadata.metadata().file_metadata().schema_descr_ptr();
        let all = 0..self.leaves.len();
        let root = |index: &usize| described.get_column_root_idx(*index);
        let roots: Vec<usize> = all
            .clone()
            .filter(|index| self.leaves[*index].raw.is_some())
            .map(|index| root(&index))
            .collect();
        if roots.is_empty() {
            return Ok(());
        }
        let read: Vec<usize> = all.filter(|index| roots.contains(&root(index))).collect();
        for batch in self.reader(ProjectionMask::roots(&described, roots), BATCH_BYTES)? {
            let batch = batch.map_err(unreadable)?;
            let mut positions = read.iter();
            for (field, values) in batch.schema_ref().fields().iter().zip(batch.columns()) {
                map_leaves(field, values, &mut |field, values| {
                    match positions.next().and_then(|index| self.leaves[*index].raw.as_mut()) {
                        Some(Raw::Int96(times)) => times.observe(values.as_fixed_size_binary()),
                        Some(Raw::Interval(intervals)) => {
                            intervals.observe(values.as_fixed_size_binary())
                        }
                        None => {}
                    }
                    Ok((field, values))
                })?;
            }
        }
        Ok(())
    }

    /// Converts a batch to its final types. `first` is the position of its first row in the file.
    fn decode(&self, batch: &RecordBatch, first: i64) -> Result<RecordBatch> {
        let mut positions = 0..;
        let mut columns = Vec::with_capacity(batch.num_columns());
        for (field, values) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            let mut decode =
                |field, values| self.decode_leaf(positions.next().unwrap_or(0), field, values);
            let (mut column, values) =
                map_leaves(field, values, &mut decode).map_err(in_column(field))?;
            column.metadata_mut().remove(PARQUET_FIELD_ID_META_KEY);
            columns.push((column, values));
        }
        self.pandas_index.apply(&mut columns, first, batch.num_rows() as i64);
        let (fields, values): (Vec<Field>, Vec<ArrayRef>) = columns.into_iter().unzip();
        batch_of(Arc::new(Schema::new(fields)), values, batch.num_rows())
    }

    fn decode_leaf(&self, index: usize, mut field: Field, values: ArrayRef) -> Result<Column> {
        let leaf = &self.leaves[index];
        let mut values = match &leaf.raw {
            Some(Raw::Int96(times)) => times.decode(values.as_fixed_size_binary())?,
            Some(Raw::Interval(intervals)) => intervals.decode(values.as_fixed_size_binary()),
            None => leaf.as_recorded(&field, values)?,
        };
        if let Some(spark) = &self.spark {
            values = spark.decode(index, matches!(leaf.raw, Some(Raw::Int96(_))), values)?;
        }
        match &leaf.logical {
            Some(LogicalType::Uuid) => drop(field.metadata_mut().insert(EXTENSION, UUID)),
            Some(LogicalType::Json) => drop(field.metadata_mut().insert(EXTENSION, JSON)),
            // On export, the `parquet` crate restores the flag from this metadata key.
            Some(LogicalType::Time(time)) if time.is_adjusted_to_u_t_c => {
                field.metadata_mut().insert("adjusted_to_utc", "");
            }
            Some(other) => geo::tag_leaf(&mut field, other, self.metadata.schema().metadata()),
            None => {}
        }
        Ok((field, values))
    }
}

impl Leaf {
    fn new(column: &ColumnDescriptor, recorded: Option<DataType>, is_from_spark: bool) -> Self {
        let raw = match (column.physical_type(), column.converted_type(), &recorded) {
            (PhysicalType::INT96, _, Some(DataType::Timestamp(_, zone))) => {
                Some(Raw::Int96(Int96::new(zone.clone())))
            }
            // Spark's `INT96` timestamps are in UTC. Hive's and Impala's may be local times, so they get no zone.
            (PhysicalType::INT96, ..) => {
                Some(Raw::Int96(Int96::new(is_from_spark.then(|| "UTC".into()))))
            }
            (_, ConvertedType::INTERVAL, recorded) => {
                Some(Raw::Interval(Intervals::new(recorded.as_ref())))
            }
            _ => None,
        };
        let json = (column.converted_type() == ConvertedType::JSON).then_some(LogicalType::Json);
        Self { logical: column.logical_type_ref().cloned().or(json), recorded, raw }
    }

    /// Restores the time zone, and the unit of seconds, from the footer's Arrow schema. The `parquet` crate
    /// drops them when the values were stored in a different unit.
    fn as_recorded(&self, field: &Field, mut values: ArrayRef) -> Result<ArrayRef> {
        use DataType::*;
        if let (Timestamp(unit, Some(_)), Some(Timestamp(_, zone @ Some(_)))) =
            (field.data_type(), &self.recorded)
        {
            values = relabel(&values, Timestamp(*unit, zone.clone()))?;
        }
        let seconds = match (values.data_type(), &self.recorded) {
            (Timestamp(TimeUnit::Millisecond, zone), Some(Timestamp(TimeUnit::Second, _))) => {
                Timestamp(TimeUnit::Second, zone.clone())
            }
            (Time32(TimeUnit::Millisecond), Some(Time32(TimeUnit::Second))) => {
                Time32(TimeUnit::Second)
            }
            _ => return Ok(values),
        };
        fragmenta::conform::convert(&values, &Field::new(field.name(), seconds, true))
    }
}

/// Returns the type to read `leaf` as, if that differs from its declared type.
/// An `INT96` can be read as 12 fixed bytes, because both have the same plain encoding.
fn as_read(leaf: &Type) -> Option<parquet::errors::Result<Type>> {
    let builder = match (leaf.get_physical_type(), leaf.get_basic_info().converted_type()) {
        (PhysicalType::INT96, _) | (_, ConvertedType::INTERVAL) => {
            in_place_of(leaf, PhysicalType::FIXED_LEN_BYTE_ARRAY).with_length(RAW_BYTES)
        }
        (physical, ConvertedType::ENUM) => {
            in_place_of(leaf, physical).with_logical_type(Some(LogicalType::String))
        }
        _ => return None,
    };
    Some(builder.build())
}

fn has_variant(node: &Type) -> bool {
    matches!(node.get_basic_info().logical_type_ref(), Some(LogicalType::Variant(_)))
        || (node.is_group() && node.get_fields().iter().any(|field| has_variant(field)))
}

/// Returns the leaves of the Arrow schema in the footer. The `parquet` crate applies it only where the time units agree.
fn recorded_leaves(footer: &ParquetMetaData) -> Option<Vec<FieldRef>> {
    let mut pairs = footer.file_metadata().key_value_metadata()?.iter();
    let encoded = pairs.find(|pair| pair.key == ARROW_SCHEMA_META_KEY)?.value.as_ref()?;
    let schema =
        arrow::ipc::convert::try_schema_from_ipc_buffer(&BASE64_STANDARD.decode(encoded).ok()?);
    Some(leaves_of(schema.ok()?.fields()))
}

fn unreadable(cause: impl Display) -> Error {
    let cause = cause.to_string();
    let wrappers = ["Parquet argument error: ", "Parquet error: ", "External: "];
    let detail = wrappers.iter().fold(&*cause, |rest, wrapper| rest.trim_start_matches(wrapper));
    Error::invalid(format!("it cannot be read as Parquet: {detail}"))
}
