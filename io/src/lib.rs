//! Files that other tools write and read: Parquet, CSV and JSON Lines.
//!
//! The command's `export` and SQL's `COPY` both write through [`Export`], and `import` reads Parquet through
//! [`ParquetFile`]. This crate sees rows and paths. It knows no tables, no SQL and no terminal.

mod export;
mod formats;
pub mod formulas;
pub mod hive;
mod leaves;
mod parquet;
mod text;

pub use self::export::{Export, Exported};
pub use self::formats::{Compression, Format};
pub use self::leaves::item_of;
pub use self::parquet::{ParquetFile, ParquetOptions, check_same_geometry};
pub use self::text::{CsvOptions, TextStyle, TextWriter, printable};
