//! Fragmenta's index methods, each in its own folder, behind the trait [`Method`].
//!
//! A method sees batches of keys, numbers them 0, 1, 2…, and answers in those [`Ordinals`]. It knows
//! nothing of manifests, row ids or coverage, so none of those can be its bug.
//!
//! ```
//! use std::sync::Arc;
//!
//! use arrow::array::record_batch;
//! use fragmenta_filter::{Condition, Keys, col};
//! use fragmenta_format::{BlockFile, BlockWriter, Folder, Options, TableId};
//! use fragmenta_indexes::{SegmentFile, method};
//! use fragmenta_store::MemoryStore;
//!
//! let rows = record_batch!(("n", Int64, [30, 10, 20]))?;
//! let folder = Folder::table(Arc::new(MemoryStore::new()), TableId::new(1));
//! let btree = method("btree")?;
//!
//! let out = BlockWriter::create(&folder, "example".to_owned())?;
//! let file = btree.build(&vec![Keys::encode(rows.column(0))?], &Options::new(), out)?;
//!
//! let Condition::Keys { keys, .. } = col("n").ge(20).bind(&rows.schema())? else { unreachable!() };
//! let file = BlockFile::open(&folder, &file)?;
//! let matches = btree.search(&SegmentFile::new(&folder, &file, &()), &keys)?;
//! assert_eq!(matches.sure.iter().collect::<Vec<u32>>(), [0, 2]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bitmap;
mod btree;
mod codec;
mod directory;
mod key_list;
mod method;
mod options;
mod ordinals;
mod registry;
mod segment_file;
mod sort;
mod zonemap;

pub use method::{KeySource, MergeInput, Method};
pub use options::{OptionSpec, addressing, count_option, override_options, resolve_options};
pub use ordinals::{Matches, Ordinals};
pub use registry::{METHODS, method};
pub use segment_file::{Page, PageCache, SegmentFile};
