//! The test of a single operand, which a scan evaluates and an index searches for.

use arrow::array::{Array, AsArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{Field, Int32Type};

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
        // Each entry of a small dictionary is tested once.
        if let Self::Keys(_) | Self::Text(..) = self
            && let Some(coded) = values.as_dictionary_opt::<Int32Type>()
            && coded.values().len() <= coded.len()
        {
            let entries = Vec::from_iter(&self.evaluate(field, coded.values())?);
            let codes = coded.keys().values();
            let passes = |row: usize| entries.get(codes[row] as usize) == Some(&true);
            let passing = BooleanBuffer::collect_bool(codes.len(), passes);
            return Ok(match coded.nulls() {
                None => passing,
                Some(valid) if matches!(self, Self::Keys(keys) if keys.has_null()) => {
                    &passing | &!valid.inner()
                }
                Some(valid) => &passing & valid.inner(),
            });
        }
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
