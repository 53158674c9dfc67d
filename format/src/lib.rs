#![doc = include_str!("../README.md")]

mod blocks;
mod catalog;
mod checkpoint;
mod computed;
mod counters;
mod definition;
mod edit;
mod envelope;
mod error;
mod expression;
mod features;
mod file;
mod folder;
mod fragment;
mod fragments;
mod id;
mod index;
#[cfg(feature = "layers")]
pub mod layers;
pub mod limits;
mod manifest;
mod partition;
mod properties;
mod row_changes;
mod rules;
mod schema;
mod scope;
mod source;
mod table_name;
mod types;
mod view_state;
mod warning;
mod widening;
mod wire;

pub use blocks::{BlockFile, BlockWriter};
pub use catalog::{
    Catalog, CatalogChange, CatalogEdit, CatalogTransaction, DroppedTable, EditBatch, EditBody,
    TableEdit,
};
pub use checkpoint::Root;
pub use computed::{ComputedColumn, Generator};
pub use counters::Counters;
pub use definition::{Definition, Dependency, Lineage, Object, SeenColumn};
pub use edit::{Change, Edit, Floors, Stamp};
pub use envelope::{seal, unseal};
pub use error::{Entity, Error, FormatError, Result, catch_damage};
pub use expression::{SEMANTICS, StoredExpression};
pub use features::Features;
pub use file::{FileEnd, FileKind, FileRef};
pub use folder::{Folder, Removals};
pub use fragment::{DataFile, Fragment, Layer};
pub use fragments::{Chunk, ChunkName, Fragments};
pub use id::{FieldId, IndexId, ObjectId, OwnerId, TableId, Timestamp, TransactionId, Version};
pub use index::{
    Addressing, Family, Index, IndexDefinition, IndexKey, KeyBounds, Options, Segment,
    SegmentVersions,
};
pub use manifest::Manifest;
pub use partition::Partition;
pub use properties::{Properties, Sizing, UpdateAction, parse_period};
pub use row_changes::RowChanges;
pub use rules::{ColumnDefault, Identity, KeyKind, Rules, StoredConstraint, StoredRule};
pub use schema::Schema;
pub use scope::Scope;
pub use source::{
    SUBSOURCE_ERROR, SUBSOURCE_OF, SUBSOURCE_PROPERTIES, SUBSOURCE_UPSTREAM, SourceProgress,
};
pub use table_name::TableName;
pub use view_state::{StateIndex, StateRun, ViewState};
pub use warning::{Warning, counted};
pub use widening::is_widening;
pub use wire::Record;
