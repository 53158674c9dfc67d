//! Indexes as the manifest knows them: a definition and some segments.

use std::collections::BTreeMap;
use std::sync::Arc;

use fragmenta_coverage::{Coverage, RowList};

use crate::{FieldId, FileRef, IndexId};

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
}

impl IndexDefinition {
    /// A definition.
    pub fn new(
        name: String,
        method: String,
        keys: Vec<IndexKey>,
        options: Options,
        addressing: Addressing,
    ) -> Self {
        Self { name, method, keys, options, addressing }
    }

    /// The fields that the keys are made from.
    pub fn fields(&self) -> impl Iterator<Item = FieldId> + '_ {
        self.keys.iter().map(|IndexKey::Column(field)| *field)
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
}

impl Segment {
    /// A segment that covers all that it was built from.
    pub fn new(file: FileRef, built: RowList, options: Options, versions: SegmentVersions) -> Self {
        Self { file, coverage: Coverage::new(built.set().clone()), built, options, versions }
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
