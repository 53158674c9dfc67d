//! The metadata of an index: its definition and its segments. The segments' content belongs to the
//! index methods.

use std::collections::BTreeMap;
use std::sync::Arc;

use fragmenta_coverage::{Coverage, RowList};

use crate::{FieldId, FileRef, IndexId, SEMANTICS, Scope, StoredExpression};

/// Options by name, in lower case, with their values as text.
pub type Options = BTreeMap<String, String>;

/// Whether a segment's coverage follows row ids or row addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Addressing {
    /// The coverage follows row ids, so it survives a compaction.
    RowId,
    /// The coverage follows addresses, so rows leave it when their fragment is rewritten.
    Address,
}

/// One key of an index.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IndexKey {
    /// A column.
    Column(FieldId),
    /// A field of a struct, by name.
    Field(Box<IndexKey>, String),
    /// A point, made from its x and y coordinates.
    Point(Box<IndexKey>, Box<IndexKey>),
    /// The value of an expression.
    Computed(StoredExpression),
}

impl IndexKey {
    /// The columns that the key is made from.
    pub fn fields(&self) -> Vec<FieldId> {
        match self {
            Self::Column(field) => vec![*field],
            Self::Field(parent, _) => parent.fields(),
            Self::Point(x, y) => [x.fields(), y.fields()].concat(),
            Self::Computed(expression) => expression.inputs.clone(),
        }
    }

    fn has_expression(&self) -> bool {
        match self {
            Self::Column(_) => false,
            Self::Field(parent, _) => parent.has_expression(),
            Self::Point(x, y) => x.has_expression() || y.has_expression(),
            Self::Computed(_) => true,
        }
    }
}

/// A group of index methods that share a search mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// Indexes that filter rows without ranking them.
    Scalar,
    /// Full-text indexes.
    FullText,
    /// Vector indexes.
    Vector,
}

impl Family {
    /// Every family.
    pub const ALL: [Self; 3] = [Self::Scalar, Self::FullText, Self::Vector];
}

/// The definition of an index, from which every refresh builds its segments.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IndexDefinition {
    /// The index's name, which is unique in its table, ignoring case.
    pub name: String,
    /// The canonical name of the index method.
    pub method: String,
    /// The keys.
    pub keys: Vec<IndexKey>,
    /// Every option of the method, with the defaults filled in.
    pub options: Options,
    /// Whether coverage follows row ids or addresses.
    pub addressing: Addressing,
    /// The partitions for which the index is maintained. It covers no rows of other partitions.
    pub scope: Scope,
}

impl IndexDefinition {
    /// Creates a definition whose scope is all partitions.
    pub fn new(
        name: String,
        method: String,
        keys: Vec<IndexKey>,
        options: Options,
        addressing: Addressing,
    ) -> Self {
        Self { name, method, keys, options, addressing, scope: Scope::ALL }
    }

    /// Whether the index is a full-text, vector or scalar index.
    pub fn family(&self) -> Family {
        match self.method.as_str() {
            "fts" => Family::FullText,
            "ivf_flat" | "ivf_rq" | "ivf_sq" => Family::Vector,
            _ => Family::Scalar,
        }
    }

    /// Whether both are full-text indexes, or both vector indexes, on the same keys. Such indexes
    /// compete to set the key's analyzer or metric.
    pub fn ranks_like(&self, other: &Self) -> bool {
        self.family() != Family::Scalar
            && self.family() == other.family()
            && self.keys == other.keys
    }

    /// The fields that the keys are made from.
    pub fn fields(&self) -> impl Iterator<Item = FieldId> + '_ {
        self.keys.iter().flat_map(IndexKey::fields)
    }

    /// Returns the versions of the segments that this release builds for the index, given the
    /// versions of its `method`.
    ///
    /// If a key contains an expression, the high 16 bits of the key version count the changes of
    /// [`SEMANTICS`]. So no release trusts keys that were computed under different semantics.
    pub fn versions(&self, method: SegmentVersions) -> SegmentVersions {
        let changes =
            if self.keys.iter().any(IndexKey::has_expression) { SEMANTICS - 1 } else { 0 };
        SegmentVersions { keys: method.keys | changes << 16, ..method }
    }
}

/// The versions of the code that wrote a segment. A release that does not support both treats the
/// segment as covering no rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SegmentVersions {
    /// The version of the method's layout.
    pub method: u32,
    /// The version of the key encoding.
    pub keys: u32,
}

impl SegmentVersions {
    /// Creates a pair of versions.
    pub const fn new(method: u32, keys: u32) -> Self {
        Self { method, keys }
    }
}

/// A summary of the keys in a segment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeyBounds {
    /// Whether any key is NULL.
    pub has_null: bool,
    /// Inclusive lower and upper bounds on the keys, or `None` if all keys are NULL.
    pub range: Option<(Vec<u8>, Vec<u8>)>,
}

/// An immutable part of an index.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Segment {
    /// The file, whose name identifies the segment.
    pub file: FileRef,
    /// The rows that the segment was built from. A row's ordinal is its position in this list.
    pub built: RowList,
    /// The subset of `built` for which the segment is still up to date.
    pub coverage: Coverage,
    /// The options that the segment was built with.
    pub options: Options,
    /// The versions that the segment was built with.
    pub versions: SegmentVersions,
    /// The bounds of the keys, if the method records them. A lookup outside the bounds skips the
    /// file.
    pub bounds: Option<KeyBounds>,
}

impl Segment {
    /// Creates a segment that covers all of `built`.
    pub fn new(file: FileRef, built: RowList, options: Options, versions: SegmentVersions) -> Self {
        Self { file, coverage: Coverage::of_list(&built), built, options, versions, bounds: None }
    }
}

/// An index at one version.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Index {
    /// The index's id.
    pub id: IndexId,
    /// The index's definition.
    pub definition: Arc<IndexDefinition>,
    /// The segments, oldest first. Their coverages are disjoint.
    pub segments: Vec<Arc<Segment>>,
}
