#![doc = include_str!("../README.md")]

mod access;
mod balance;
mod compaction;
mod computed;
mod coverage;
mod freshness;
mod index;
mod key;
mod layers;
mod maintenance;
mod merge;
mod order;
mod origin;
mod partition;
mod purge;
mod search;
mod staged;
mod status;
mod task;
mod tiers;
mod vacuum;
mod wire;

pub use access::{AccessPath, Search};
pub use balance::balance;
pub use compaction::{CompactionOptions, CompactionPlan, CompactionResult, CompactionTask};
pub use computed::{ColumnPlan, ColumnResult, ColumnTask, Computation, Staleness};
pub use coverage::IndexCoverage;
pub use freshness::{Derived, Freshness, Share};
pub use index::{
    IndexOptions, IndexPlan, IndexResult, IndexSpec, IndexTarget, IndexTask, option_name,
};
pub use key::operands;
pub use layers::{group_into_layers, layers_to_fold};
pub use maintenance::{MaintenanceKind, due_maintenance};
pub use merge::{MergeResult, MergeTask};
pub use order::{Order, OrderedIndex};
pub use origin::Origin;
pub use partition::{PartitionMap, Partitions, Pruned, partition_name};
pub use purge::Purge;
pub use search::{
    Analyzers, Highlighter, Hit, HybridQuery, Match, Ranker, Route, SearchQuery, TextQuery,
    VectorQuery,
};
pub use staged::StagedRows;
pub use status::{IndexStatus, SegmentStatus};
pub use task::{Task, Work};
pub use vacuum::{RetentionPolicy, VacuumOptions};
