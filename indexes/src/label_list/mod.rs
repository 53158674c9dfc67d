//! `label_list`: indexes a column of lists. For each distinct element, it stores the set of rows whose lists contain
//! it.
//!
//! Its layout is that of `bitmap`. NULL elements are not stored, so it does not serve searches for them.

mod build;
mod search;

use arrow::datatypes::Field;
use fragmenta_filter::{KeySet, Keys, Lists, Query};
use fragmenta_format::{Result, SegmentVersions};

use crate::postings::{Layout, Sorted};
use crate::{Job, KeySource, Matches, MergeInput, Method, SegmentFile, Written, unsupported_query};

#[derive(Debug)]
pub(crate) struct LabelList;

impl Method for LabelList {
    fn name(&self) -> &'static str {
        "label_list"
    }

    fn versions(&self) -> SegmentVersions {
        SegmentVersions::new(1, Keys::VERSION)
    }

    fn aliases(&self) -> &'static [&'static str] {
        &["multivalue"]
    }

    fn accepts(&self, key: &Field) -> bool {
        Lists::element_type(key.data_type()).is_some()
    }

    fn serves(&self, query: &Query) -> bool {
        match query {
            // A list has no key encoding, so this query can only test whether the list is NULL.
            Query::Keys(_) => true,
            Query::Labels(labels, _) => !labels.0.iter().any(KeySet::has_null),
            _ => false,
        }
    }

    fn is_exact(&self) -> bool {
        true
    }

    fn can_merge(&self) -> bool {
        true
    }

    fn build(&self, keys: &dyn KeySource, job: Job<'_>) -> Result<Vec<Written>> {
        Sorted::of_source(keys, job.budget, build::group_by_element, Ok)?.write_terms(job)
    }

    fn search(&self, file: &SegmentFile<'_>, query: &Query) -> Result<Matches> {
        match query {
            Query::Keys(keys) => {
                search::by_nullness(file, !keys.ranges().is_empty(), keys.has_null())
            }
            Query::Labels(labels, outcome) if self.serves(query) => {
                search::by_labels(file, labels, *outcome)
            }
            _ => Err(unsupported_query(self)),
        }
        .map(Matches::exactly)
    }

    fn merge(&self, inputs: &[MergeInput<'_>], job: Job<'_>) -> Result<Vec<Written>> {
        Sorted::of_segments(inputs, Layout::Sets, job.budget)?.write_terms(job)
    }
}
