//! Chooses the Parquet encoding, compression and page size of each column.

use std::collections::HashMap;

use arrow::datatypes::Schema;
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::{Compression, Encoding, Type};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};

/// The size at which a page ends. Reading one row reads a page and the dictionary of each column,
/// so this limit and the next two are small.
const PAGE_BYTES: usize = 8 << 10;
const PAGE_ROWS: usize = 2048;
const DICTIONARY_BYTES: usize = 16 << 10;

/// A page is stored uncompressed if compression would leave more than this share of its size. That
/// saves a copy on each read.
const WORTH_COMPRESSING: f64 = 0.9;

pub(super) fn properties(schema: &Schema) -> Result<WriterProperties> {
    let mut properties = WriterProperties::builder()
        .set_created_by("fragmenta".to_owned())
        .set_compression(Compression::LZ4_RAW)
        .set_writer_version(WriterVersion::PARQUET_2_0)
        .set_data_page_v2_compression_ratio_threshold(WORTH_COMPRESSING)
        .set_data_page_size_limit(PAGE_BYTES)
        .set_data_page_row_count_limit(PAGE_ROWS)
        .set_dictionary_page_size_limit(DICTIONARY_BYTES)
        .set_statistics_enabled(EnabledStatistics::None);
    let parquet = ArrowSchemaConverter::new().convert(schema)?;
    // An encoding is set by path, and a struct's fields may share a name but not a type. Such fields keep the
    // default encoding, which suits every type.
    let mut leaves_at = HashMap::new();
    parquet.columns().iter().for_each(|leaf| *leaves_at.entry(leaf.path()).or_insert(0) += 1);
    for leaf in parquet.columns().iter().filter(|leaf| leaves_at[leaf.path()] == 1) {
        let path = || leaf.path().clone();
        properties = match leaf.physical_type() {
            // Bit-packed deltas are about as small as dictionary indices, and need no dictionary
            // page.
            Type::INT32 | Type::INT64 => properties
                .set_column_dictionary_enabled(path(), false)
                .set_column_encoding(path(), Encoding::DELTA_BINARY_PACKED),
            Type::BYTE_ARRAY => {
                properties.set_column_encoding(path(), Encoding::DELTA_LENGTH_BYTE_ARRAY)
            }
            // The numbers in vectors rarely repeat, and every read would have to fetch their
            // dictionary.
            Type::FLOAT | Type::DOUBLE if leaf.max_rep_level() > 0 => {
                properties.set_column_dictionary_enabled(path(), false)
            }
            Type::BOOLEAN | Type::FIXED_LEN_BYTE_ARRAY => {
                properties.set_column_encoding(path(), Encoding::PLAIN)
            }
            _ => properties,
        };
    }
    Ok(properties.build())
}
