//! What is asked of one operand. Scans evaluate it, and indexes are searched for it.

use arrow::array::Array;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::Field;

use crate::error::Result;
use crate::{KeySet, Labels, Pattern, Region, Words};

/// A test that a value passes or fails. NULL passes only a set of keys that has it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Query {
    /// Its key is in the set.
    Keys(KeySet),
    /// Whether the list has the labels comes out so.
    Labels(Labels, bool),
    /// Whether the text matches comes out so.
    Text(Pattern, bool),
    /// Whether the text has the words comes out so.
    Words(Words, bool),
    /// Whether the geometry is in the region comes out so.
    Shape(Region, bool),
}

impl Query {
    /// Which of `values`, which are those of `field`, pass.
    pub fn evaluate(&self, field: &Field, values: &dyn Array) -> Result<BooleanBuffer> {
        let (holding, outcome) = match self {
            Self::Keys(keys) => return keys.evaluate(values),
            Self::Labels(labels, outcome) => (labels.evaluate(values)?, outcome),
            Self::Text(pattern, outcome) => (pattern.evaluate(values)?, outcome),
            Self::Words(words, outcome) => (words.evaluate(values)?, outcome),
            Self::Shape(region, outcome) => (region.evaluate(field, values)?, outcome),
        };
        Ok(coming_out(*outcome, &holding, values))
    }
}

/// The rows for which `holding` is `outcome`, and `values` is not NULL.
pub(crate) fn coming_out(
    outcome: bool,
    holding: &BooleanBuffer,
    values: &dyn Array,
) -> BooleanBuffer {
    let passing = if outcome { holding.clone() } else { !holding };
    values.logical_nulls().map_or(passing.clone(), |valid| &passing & valid.inner())
}
