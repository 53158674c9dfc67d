//! The Parquet files that hold rows.
//!
//! Each is valid Parquet and also a file of checksummed blocks: every page is a block, and the table
//! of blocks sits just before Parquet's footer, where no other reader looks. Pages are small, so
//! that one row costs little to read.

mod canonical;
mod encoding;
mod pages;
mod reader;
mod size;
mod writer;

pub use canonical::canonical;
pub use reader::{LayerColumn, LayerFile};
pub use size::decoded_size;
pub use writer::{GROUP_BYTES, LayerWriter};
