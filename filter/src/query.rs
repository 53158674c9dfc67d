//! The test of a single operand, which a scan evaluates and an index searches for.

use arrow::array::Array;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Field;

use crate::error::Result;
use crate::{KeySet, Labels, Pattern, Region, Words};

/// A test that a value passes or fails. NULL passes only a key set that contains NULL.
///
/// The `bool` in a variant is the required outcome, so `false` negates the test.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Query {
    /// The value's key is in the set.
    Keys(KeySet),
    /// The list has the labels.
    Labels(Labels, bool),
    /// The text matches the pattern.
    Text(Pattern, bool),
    /// The text has the words.
    Words(Words, bool),
    /// The geometry is in the region.
    Shape(Region, bool),
}

impl Query {
    /// Returns a bit for each of `values`, which is set if the value passes. `field` describes the
    /// values.
    pub(crate) fn evaluate(&self, field: &Field, values: &dyn Array) -> Result<BooleanBuffer> {
        let (results, outcome) = match self {
            Self::Keys(keys) => return keys.evaluate(values),
            Self::Labels(labels, outcome) => (labels.evaluate(values)?, outcome),
            Self::Text(pattern, outcome) => (pattern.evaluate(values)?, outcome),
            Self::Words(words, outcome) => (words.evaluate(values)?, outcome),
            Self::Shape(region, outcome) => (region.evaluate(field, values)?, outcome),
        };
        Ok(with_outcome(*outcome, &results, values))
    }
}

/// Returns the rows for which `results` equals `outcome` and `values` is not NULL.
pub(crate) fn with_outcome(
    outcome: bool,
    results: &BooleanBuffer,
    values: &dyn Array,
) -> BooleanBuffer {
    let passing = if outcome { results.clone() } else { !results };
    values.logical_nulls().map_or(passing.clone(), |valid| &passing & valid.inner())
}
