//! Reads and writes the Parquet files that hold rows.
//!
//! Each file is valid Parquet and also a file of checksummed blocks. Every page is a block, and the
//! table of blocks sits just before Parquet's footer, where other readers ignore it. Pages are
//! small, so reading a single row is cheap.

mod canonical;
mod encoding;
mod flat;
mod pages;
mod reader;
mod size;
mod widen;
mod writer;

pub use canonical::canonical;
pub use reader::{LayerColumn, LayerFile};
pub use size::decoded_size;
pub use widen::widened;
pub use writer::{GROUP_BYTES, LayerWriter};
