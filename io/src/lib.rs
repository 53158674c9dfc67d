//! Imports and exports the files that other tools use: Parquet, CSV and JSON.
//!
//! - [`import()`] creates a table from files, or adds their rows to an existing table.
//! - [`Export`] writes rows to a file or a folder. The command's `export` and SQL's `COPY` both use it.
//! - [`TextWriter`] formats rows as CSV or JSON Lines in memory.
//!
//! This crate reaches tables only through the engine's public API. It runs no SQL and prints nothing:
//! notes and warnings are returned to the caller.

mod columns;
mod export;
mod file_error;
mod formats;
mod formulas;
mod hive;
mod import;
mod parquet;
mod text;

pub use self::export::{Export, Exported};
pub use self::formats::{Compression, Format};
pub use self::import::{
    CsvReadOptions, DateOrder, DecimalSeparator, ImportOptions, ImportProgress, Imported, Input,
    QuoteEscape, Remark, TextEncoding, import, matching_paths, silence_caught_panics,
};
pub use self::parquet::ParquetOptions;
pub use self::text::{CsvOptions, TextStyle, TextWriter, printable};
