//! Fragmenta's index methods, each in its own folder, behind the trait [`Method`].
//!
//! A method sees batches of keys, numbers them 0, 1, 2…, and answers in those [`Ordinals`]. It knows
//! nothing of manifests, row ids or coverage, so none of those can be its bug.
//!
//! ```
//! use std::sync::Arc;
//!
//! use arrow::array::record_batch;
//! use fragmenta_filter::{Condition, col};
//! use fragmenta_format::{BlockFile, BlockWriter, Folder, Options, TableId};
//! use fragmenta_indexes::{Budget, Job, SegmentFile, method};
//! use fragmenta_store::MemoryStore;
//!
//! let rows = record_batch!(("n", Int64, [30, 10, 20]))?;
//! let folder = Folder::table(Arc::new(MemoryStore::new()), TableId::new(1));
//! let btree = method("btree")?;
//!
//! let create = || BlockWriter::create(&folder, "example".to_owned());
//! let job = Job { options: &Options::new(), budget: Budget::default(), create: &create };
//! let written = btree.build(&vec![rows.clone()], job)?;
//!
//! let Condition::Leaf(leaf) = col("n").ge(20).bind(&rows.schema())? else { unreachable!() };
//! let file = BlockFile::open(&folder, &written[0].file)?;
//! let matches = btree.search(&SegmentFile::new(&folder, &file, &()), &leaf.query)?;
//! assert_eq!(matches.sure.iter().collect::<Vec<u32>>(), [0, 2]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bitmap;
mod bloomfilter;
mod bounds;
mod btree;
mod budget;
mod codec;
mod fts;
mod ivf;
mod key_list;
mod label_list;
mod method;
mod ngram;
mod options;
mod ordinals;
mod postings;
mod registry;
mod renumbering;
mod rtree;
mod segment_file;
mod sort;
mod source;
mod top;
mod zonemap;

pub use bounds::may_match;
pub use btree::rows_per_range;
pub use budget::Budget;
pub use fts::{Clause, Needs, TextSegment, Totals};
pub use ivf::{Metric, Probe, Shortlist, Vectors, nearest};
pub use method::{Job, MergeInput, Method, Ranking, Written};
pub use options::{
    OptionSpec, addressing, count_option, inherit_options, override_options, resolve_options,
};
pub use ordinals::{Matches, Ordinals};
pub use registry::{METHODS, method};
pub use renumbering::Renumbering;
pub use segment_file::{Page, PageCache, SegmentFile};
pub use source::{KeySource, keys_of};
pub use top::{Mask, Top};
