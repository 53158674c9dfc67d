//! Indexes as the manifest knows them: a definition and some segments.

use std::collections::BTreeMap;
use std::sync::Arc;

use fragmenta_coverage::{Coverage, RowList};

use crate::{FieldId, FileRef, IndexId, SEMANTICS, Scope, StoredExpression};

/// Options by name, in lower case, with their values as text.
pub type Options = BTreeMap<String, String>;

/// What a segment's coverage is tied to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Addressing {
    /// To row ids: the coverage stays when a fragment is rewritten.
    RowId,
    /// To where the rows were: they leave the coverage when their fragment is rewritten.
    Address,
}

/// One of the things that an index is keyed by.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IndexKey {
    /// A column.
    Column(FieldId),
    /// A field of a struct, by name.
    Field(Box<IndexKey>, String),
    /// The point with these as x and y.
    Point(Box<IndexKey>, Box<IndexKey>),
    /// The value of an expression.
    Computed(StoredExpression),
}

impl IndexKey {
    fn fields(&self) -> Vec<FieldId> {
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

/// The indexes that share a search mode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// Those that rank nothing.
    Scalar,
    /// Full-text indexes.
    FullText,
    /// Vector indexes.
    Vector,
}

impl Family {
    /// Each of them.
    pub const ALL: [Self; 3] = [Self::Scalar, Self::FullText, Self::Vector];
}

/// What an index is. Every refresh builds by this.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IndexDefinition {
    /// Its name, which is unique in its table whatever the case.
    pub name: String,
    /// The first name of its method.
    pub method: String,
    /// Its keys.
    pub keys: Vec<IndexKey>,
    /// Every option of the method, with the defaults filled in.
    pub options: Options,
    /// What its coverage is tied to.
    pub addressing: Addressing,
    /// The partitions that it is kept for. It covers no row of any other.
    pub scope: Scope,
}

impl IndexDefinition {
    /// A definition for every partition.
    pub fn new(
        name: String,
        method: String,
        keys: Vec<IndexKey>,
        options: Options,
        addressing: Addressing,
    ) -> Self {
        Self { name, method, keys, options, addressing, scope: Scope::ALL }
    }

    /// Whether it ranks rows by their text, by their vectors, or not at all.
    pub fn family(&self) -> Family {
        match self.method.as_str() {
            "fts" => Family::FullText,
            "ivf_flat" | "ivf_sq" => Family::Vector,
            _ => Family::Scalar,
        }
    }

    /// Whether both set the analyzer of the same key, or both set its metric.
    pub fn ranks_like(&self, other: &Self) -> bool {
        self.family() != Family::Scalar
            && self.family() == other.family()
            && self.keys == other.keys
    }

    /// The fields that the keys are made from.
    pub fn fields(&self) -> impl Iterator<Item = FieldId> + '_ {
        self.keys.iter().flat_map(IndexKey::fields)
    }

    /// The versions of the segments that this release builds for it, given those of its `method`.
    ///
    /// If a key has an expression, the high half of the key version counts the changes of [`SEMANTICS`]. So no
    /// release trusts keys that were computed under another meaning.
    pub fn versions(&self, method: SegmentVersions) -> SegmentVersions {
        let changes =
            if self.keys.iter().any(IndexKey::has_expression) { SEMANTICS - 1 } else { 0 };
        SegmentVersions { keys: method.keys | changes << 16, ..method }
    }
}

/// The versions of the code that wrote a segment. To a release that lacks either, it covers nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SegmentVersions {
    /// The version of the method's layout.
    pub method: u32,
    /// The version of the key encoding.
    pub keys: u32,
}

impl SegmentVersions {
    /// A pair of versions.
    pub const fn new(method: u32, keys: u32) -> Self {
        Self { method, keys }
    }
}

/// What is known of some rows' keys.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeyBounds {
    /// Whether any is NULL.
    pub has_null: bool,
    /// No key is below the first or above the second. `None` if every one is NULL.
    pub range: Option<(Vec<u8>, Vec<u8>)>,
}

/// An immutable part of an index.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Segment {
    /// The file, whose name identifies the segment.
    pub file: FileRef,
    /// The rows that it was built from. A row's ordinal is its position here.
    pub built: RowList,
    /// Those of `built` for which it is still current.
    pub coverage: Coverage,
    /// The options that it was built with.
    pub options: Options,
    /// The versions that it was built with.
    pub versions: SegmentVersions,
    /// The bounds of its keys, if its method keeps them. A lookup outside them does not open it.
    pub bounds: Option<KeyBounds>,
}

impl Segment {
    /// A segment that covers all that it was built from.
    pub fn new(file: FileRef, built: RowList, options: Options, versions: SegmentVersions) -> Self {
        Self { file, coverage: Coverage::of_list(&built), built, options, versions, bounds: None }
    }
}

/// An index at one version.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Index {
    /// Its id.
    pub id: IndexId,
    /// What it is.
    pub definition: Arc<IndexDefinition>,
    /// Oldest first. Their coverages are disjoint.
    pub segments: Vec<Arc<Segment>>,
}
