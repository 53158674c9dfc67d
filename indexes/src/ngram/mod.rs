//! `ngram`: for each sequence of three bytes of text, called a gram, the set of rows that contain it.
//!
//! Grams are bytes of case-folded UTF-8, so they work in every script, and one Chinese character is already a gram.
//! Grams that contain a space are not stored: they are a third of all grams, and rule out little. A row that has all
//! of a pattern's grams may still not match, so every row must be rechecked.

mod build;
mod search;

use arrow::datatypes::Field;
use fragmenta_filter::{FOLDING_VERSION, Query, is_text};
use fragmenta_format::{Result, SegmentVersions};

use self::search::Grams;
use crate::postings::{Layout, Sorted};
use crate::{Job, KeySource, Matches, MergeInput, Method, SegmentFile, Written, unsupported_query};

#[derive(Debug)]
pub(crate) struct NGram;

impl Method for NGram {
    fn name(&self) -> &'static str {
        "ngram"
    }

    fn versions(&self) -> SegmentVersions {
        SegmentVersions::new(1, FOLDING_VERSION)
    }

    fn accepts(&self, key: &Field) -> bool {
        is_text(key.data_type())
    }

    fn serves(&self, query: &Query) -> bool {
        Grams::of(query).is_some()
    }

    fn is_exact(&self) -> bool {
        false
    }

    fn can_merge(&self) -> bool {
        true
    }

    fn build(&self, keys: &dyn KeySource, job: Job<'_>) -> Result<Vec<Written>> {
        Sorted::of_source(keys, job.budget, build::group_by_gram, Ok)?.write_terms(job)
    }

    fn search(&self, file: &SegmentFile<'_>, query: &Query) -> Result<Matches> {
        let rows = Grams::of(query).ok_or_else(|| unsupported_query(self))?.search(file)?;
        Ok(Matches::candidates(rows.into_iter().collect()))
    }

    fn merge(&self, inputs: &[MergeInput<'_>], job: Job<'_>) -> Result<Vec<Written>> {
        Sorted::of_segments(inputs, Layout::Sets, job.budget)?.write_terms(job)
    }
}
