//! What every index method does.

use std::fmt::Debug;

use arrow::datatypes::Field;
use fragmenta_filter::{Analyzer, KeySet, KeyShape, Query};
use fragmenta_format::{BlockWriter, Error, FileRef, KeyBounds, Options, Result, SegmentVersions};

use crate::{Budget, KeySource, Matches, Metric, OptionSpec, Ordinals, Renumbering, SegmentFile};

/// What a build or a merge works with.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    /// The method's options. One that is missing has its default.
    pub options: &'a Options,
    /// Its memory.
    pub budget: Budget,
    /// Starts a segment's file.
    pub create: &'a (dyn Fn() -> Result<BlockWriter> + Sync),
}

/// A segment that a build or a merge has written.
#[derive(Debug)]
#[non_exhaustive]
pub struct Written {
    /// Its file.
    pub file: FileRef,
    /// Its rows, if they are not all. It numbers them anew, in their order.
    pub rows: Option<Ordinals>,
    /// What its keys lie between, if that is known.
    pub bounds: Option<KeyBounds>,
}

impl From<FileRef> for Written {
    fn from(file: FileRef) -> Self {
        Self { file, rows: None, bounds: None }
    }
}

/// A segment that goes into a merge.
pub struct MergeInput<'a> {
    /// Its file.
    pub file: SegmentFile<'a>,
    /// For each of its ordinals that is not dead, the one in the merge.
    pub ordinals: Renumbering,
}

/// What a ranked method goes by, for the whole of an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ranking {
    /// Its segments are read as a [`TextSegment`](crate::TextSegment).
    Text(Analyzer),
    /// Its segments are searched with [`nearest`](crate::nearest).
    Vector(Metric),
}

/// A kind of index. It has no state: all that it knows of a segment is in the segment's file.
pub trait Method: Debug + Sync {
    /// Its name.
    fn name(&self) -> &'static str;

    /// The other names that it answers to.
    fn aliases(&self) -> &'static [&'static str] {
        &[]
    }

    /// The version of its layout, and that of whatever turns a value into its keys: the key encoding,
    /// the analyzer or the case folding. It writes these versions, and reads no others.
    fn versions(&self) -> SegmentVersions;

    /// Its options.
    fn options(&self) -> &'static [OptionSpec] {
        &[]
    }

    /// The defaults that differ from the usual ones because of other `options`.
    fn dependent_defaults(&self, _options: &Options) -> Options {
        Options::new()
    }

    /// Fails if an option that was `given` would have no effect in an index with the `resolved` ones.
    fn check_given(&self, _given: &Options, _resolved: &Options) -> Result<()> {
        Ok(())
    }

    /// The options of a definition that its user may have chosen, as against defaults that were filled in.
    fn chosen(&self, options: &Options) -> Options {
        options.clone()
    }

    /// The options that a column keeps from an `earlier` index of this kind: its analyzer or its metric.
    fn inherited(&self, _earlier: &Options) -> Options {
        Options::new()
    }

    /// What it ranks rows by under these options, if it ranks them. It fails on options that do not go together.
    fn ranking(&self, _options: &Options) -> Result<Option<Ranking>> {
        Ok(None)
    }

    /// Whether it can index keys of this type.
    fn accepts(&self, key: &Field) -> bool {
        KeyShape::of(key.data_type()).is_some()
    }

    /// Whether it keeps its rows in key order. Then it takes several keys, and has an [`edge`](Self::edge).
    fn is_sorted(&self) -> bool {
        false
    }

    /// Whether a search for `query` can rule out any row.
    fn serves(&self, query: &Query) -> bool {
        matches!(query, Query::Keys(_))
    }

    /// Whether it is sure of every match, or of every distance.
    fn is_exact(&self) -> bool;

    /// Whether it can [`merge`](Self::merge). If not, its segments are joined by building anew.
    fn can_merge(&self) -> bool;

    /// Writes one segment of at least one row, or several if its options ask for that.
    fn build(&self, keys: &dyn KeySource, job: Job<'_>) -> Result<Vec<Written>>;

    /// The rows that pass `query`, which it [`serves`](Self::serves).
    fn search(&self, file: &SegmentFile<'_>, query: &Query) -> Result<Matches>;

    /// How many rows pass `query` at the least, as far as the root alone can tell.
    fn min_matches(&self, _file: &SegmentFile<'_>, _query: &Query) -> Result<u64> {
        Ok(0)
    }

    /// The lowest keys among `keys`, or else the highest, each with its number of rows. They come
    /// from that end on, until there are so many `rows`.
    fn first_keys(
        &self,
        _file: &SegmentFile<'_>,
        _keys: &KeySet,
        _is_lowest: bool,
        _rows: u64,
    ) -> Result<Vec<(Vec<u8>, u64)>> {
        Ok(Vec::new())
    }

    /// Writes what a build of the inputs' rows would, from their files. Between them, the inputs
    /// must give each new ordinal from 0 on exactly once.
    fn merge(&self, _inputs: &[MergeInput<'_>], _job: Job<'_>) -> Result<Vec<Written>> {
        Err(Error::unsupported(format!("merging {} segments without their keys", self.name())))
    }
}

/// The error for a search that a method does not serve.
pub fn unsupported_query(method: &dyn Method) -> Error {
    Error::unsupported(format!("this kind of query on a {} index", method.name()))
}
