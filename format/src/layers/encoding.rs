//! How each column is encoded.

use arrow::datatypes::Schema;
use parquet::arrow::ArrowSchemaConverter;
use parquet::basic::{Compression, Encoding, Type};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};

/// One row costs a page of each column, and a dictionary, to read.
const PAGE_BYTES: usize = 8 << 10;
const PAGE_ROWS: usize = 2048;
const DICTIONARY_BYTES: usize = 16 << 10;

/// A page that would keep this share of its size is left as it is, which spares each read a copy.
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
    for leaf in ArrowSchemaConverter::new().convert(schema)?.columns() {
        let path = || leaf.path().clone();
        properties = match leaf.physical_type() {
            // Packed differences are about as small as a dictionary's indices, and need no second page.
            Type::INT32 | Type::INT64 => properties
                .set_column_dictionary_enabled(path(), false)
                .set_column_encoding(path(), Encoding::DELTA_BINARY_PACKED),
            Type::BYTE_ARRAY => {
                properties.set_column_encoding(path(), Encoding::DELTA_LENGTH_BYTE_ARRAY)
            }
            // A vector's numbers do not repeat, and each row that is read would pay for their dictionary.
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
