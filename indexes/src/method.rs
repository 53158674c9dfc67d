//! The trait that every index method implements, and the types in its signatures.

use std::fmt::Debug;

use arrow::datatypes::Field;
use fragmenta_filter::{Analyzer, KeySet, KeyShape, Query};
use fragmenta_format::{BlockWriter, Error, FileRef, KeyBounds, Options, Result, SegmentVersions};

use crate::{Budget, KeySource, Matches, Metric, OptionSpec, Ordinals, Renumbering, SegmentFile};

/// The settings and the output of a build or a merge.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    /// The method's options. A missing option has its default.
    pub options: &'a Options,
    /// The memory that the job may use.
    pub budget: Budget,
    /// Creates the file of a new segment.
    pub create: &'a (dyn Fn() -> Result<BlockWriter> + Sync),
}

/// A segment that a build or a merge has written.
#[derive(Debug)]
#[non_exhaustive]
pub struct Written {
    /// The segment's file.
    pub file: FileRef,
    /// The input rows that the segment holds, or `None` for all of them. The segment renumbers its rows from 0, in
    /// the same order.
    pub rows: Option<Ordinals>,
    /// The minimum and maximum key, if known. A search skips the segment if its keys lie outside them.
    pub bounds: Option<KeyBounds>,
}

impl From<FileRef> for Written {
    fn from(file: FileRef) -> Self {
        Self { file, rows: None, bounds: None }
    }
}

/// A segment that goes into a merge.
pub struct MergeInput<'a> {
    /// The segment's file.
    pub file: SegmentFile<'a>,
    /// Maps the ordinal of each live row to its ordinal in the merged segment.
    pub ordinals: Renumbering,
}

/// How a ranked index scores rows. All segments of an index share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ranking {
    /// By BM25 over this analyzer's terms. Segments are read as a [`TextSegment`](crate::TextSegment).
    Text(Analyzer),
    /// By distance in this metric. Segments are searched with [`nearest`](crate::nearest).
    Vector(Metric),
}

/// A kind of index. A method is stateless: everything that it knows about a segment is in the segment's file.
///
/// To add a method from another crate, implement this trait and call [`register`](crate::register).
pub trait Method: Debug + Sync {
    /// The method's name, in lower case. Index definitions store it, so it must never change.
    fn name(&self) -> &'static str;

    /// Other names that users may give for the method.
    fn aliases(&self) -> &'static [&'static str] {
        &[]
    }

    /// The version of the method's layout, and the version of whatever turns a value into keys: the key encoding, the
    /// analyzer or the case folding. A segment with other versions is never read, and counts as uncovered.
    fn versions(&self) -> SegmentVersions;

    /// The options that the method accepts.
    fn options(&self) -> &'static [OptionSpec] {
        &[]
    }

    /// Returns the defaults that change because of the values in `options`.
    fn dependent_defaults(&self, _options: &Options) -> Options {
        Options::new()
    }

    /// Fails if an option in `given` would have no effect in an index with the `resolved` options.
    fn check_given(&self, _given: &Options, _resolved: &Options) -> Result<()> {
        Ok(())
    }

    /// Returns a definition's `options` without the defaults that were filled in, where those can be told apart.
    fn chosen(&self, options: &Options) -> Options {
        options.clone()
    }

    /// Returns the options that a new index inherits from an `earlier` index on the same column: the analyzer or the
    /// metric.
    fn inherited(&self, _earlier: &Options) -> Options {
        Options::new()
    }

    /// Returns how the method ranks rows under `options`, or `None` if it only filters. Fails on options that
    /// contradict each other.
    fn ranking(&self, _options: &Options) -> Result<Option<Ranking>> {
        Ok(None)
    }

    /// Returns whether the method can index keys of this type. By default, it accepts every type that has an order.
    fn accepts(&self, key: &Field) -> bool {
        KeyShape::of(key.data_type()).is_some()
    }

    /// Returns whether the method keeps rows in key order. A sorted method accepts composite keys, and implements
    /// [`first_keys`](Self::first_keys).
    fn is_sorted(&self) -> bool {
        false
    }

    /// Returns whether a search for `query` can rule out rows. No other query is passed to [`search`](Self::search).
    fn serves(&self, query: &Query) -> bool {
        matches!(query, Query::Keys(_))
    }

    /// Returns whether results need no recheck: a filter returns only sure rows, and a ranked search returns true
    /// distances.
    fn is_exact(&self) -> bool;

    /// Returns whether the method implements [`merge`](Self::merge). If not, segments are merged by rebuilding them
    /// from the table.
    fn can_merge(&self) -> bool;

    /// Builds a segment from `keys`, which has at least one row. Options may ask for several segments.
    fn build(&self, keys: &dyn KeySource, job: Job<'_>) -> Result<Vec<Written>>;

    /// Returns the rows that pass `query`. The method must [`serve`](Self::serves) the query.
    fn search(&self, file: &SegmentFile<'_>, query: &Query) -> Result<Matches>;

    /// Returns a lower bound on the number of rows that pass `query`, from the root alone. A scan bypasses an index
    /// in which most rows match.
    fn min_matches(&self, _file: &SegmentFile<'_>, _query: &Query) -> Result<u64> {
        Ok(0)
    }

    /// Returns whether a search for `query` would take longer than testing the keys of all the segment's rows. A scan
    /// then tests them.
    fn is_slower_than_scan(&self, _file: &SegmentFile<'_>, _query: &Query) -> Result<bool> {
        Ok(false)
    }

    /// Returns the lowest keys within `keys` in ascending order, or the highest in descending order, each with its
    /// number of rows. Stops once these numbers add up to `rows`.
    fn first_keys(
        &self,
        _file: &SegmentFile<'_>,
        _keys: &KeySet,
        _is_lowest: bool,
        _rows: u64,
    ) -> Result<Vec<(Vec<u8>, u64)>> {
        Ok(Vec::new())
    }

    /// Merges `inputs` from their files, with the same result as a build of their live rows. Together, the inputs
    /// must map to each new ordinal from 0 on exactly once.
    fn merge(&self, _inputs: &[MergeInput<'_>], _job: Job<'_>) -> Result<Vec<Written>> {
        Err(Error::unsupported(format!("merging {} segments without their keys", self.name())))
    }
}

/// Creates the error for a query that `method` does not [`serve`](Method::serves).
pub fn unsupported_query(method: &dyn Method) -> Error {
    Error::unsupported(format!("this kind of query on a {} index", method.name()))
}
