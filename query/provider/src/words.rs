//! The full-text match functions `lance_match` and `lance_match_phrase`.
//!
//! They must tokenize a column with the analyzer of its index, even when DataFusion evaluates them
//! outside a scan. So each call carries an analyzer, which the rule in `analyzers.rs` sets.

use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, BooleanArray};
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::{Result, exec_err, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use fragmenta::Error;
use fragmenta_filter::{Analyzer, Words, is_text};

use crate::errors::to_datafusion;

/// The function `lance_match` or `lance_match_phrase`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HasWords {
    pub(crate) is_phrase: bool,
    pub(crate) analyzer: Analyzer,
    signature: Signature,
}

impl HasWords {
    /// Returns both functions, with the default analyzer.
    pub fn all() -> [Arc<ScalarUDF>; 2] {
        let signature = Signature::user_defined(Volatility::Immutable);
        [false, true].map(|is_phrase| {
            Arc::new(
                Self { is_phrase, analyzer: Analyzer::default(), signature: signature.clone() }
                    .into(),
            )
        })
    }

    /// Returns the function behind `udf`, if it is one of the two.
    pub fn of(udf: &ScalarUDF) -> Option<&Self> {
        udf.inner().downcast_ref()
    }

    /// Returns the analyzer that splits the text into words.
    pub fn analyzer(&self) -> Analyzer {
        self.analyzer
    }

    pub(crate) fn with_analyzer(self, analyzer: Analyzer) -> Self {
        Self { analyzer, ..self }
    }

    fn test(
        &self,
        texts: &dyn Array,
        words: Option<&str>,
        slop: Option<i64>,
    ) -> Result<BooleanArray> {
        let Some((words, slop)) = words.zip(slop) else {
            return Ok(BooleanArray::new_null(texts.len()));
        };
        let Ok(slop) = u32::try_from(slop) else {
            return exec_err!("a slop must be from 0 to {}, not {slop}", u32::MAX);
        };
        let matches = Words::new(words, self.is_phrase.then_some(slop), self.analyzer)
            .and_then(|words| words.evaluate(texts));
        Ok(BooleanArray::new(
            matches.map_err(|error| to_datafusion(Error::invalid(error)))?,
            texts.logical_nulls(),
        ))
    }
}

impl ScalarUDFImpl for HasWords {
    fn name(&self) -> &str {
        if self.is_phrase { "lance_match_phrase" } else { "lance_match" }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        match given {
            [text, words, slop @ ..]
                if [text, words]
                    .iter()
                    .all(|data_type| is_text(data_type) || data_type.is_null())
                    && slop.len() <= usize::from(self.is_phrase) =>
            {
                let text = if text.is_null() { DataType::Utf8 } else { text.clone() };
                Ok([text, DataType::Utf8, DataType::Int64][..given.len()].to_vec())
            }
            _ => plan_err!(
                "{} takes a column of text and some words{}",
                self.name(),
                if self.is_phrase { ", and optionally a slop" } else { "" }
            ),
        }
    }

    fn return_type(&self, _arguments: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let arrays = call
            .args
            .iter()
            .map(|values| values.to_array(call.number_rows))
            .collect::<Result<Vec<_>>>()?;
        let slops = arrays.get(2).map(|slops| slops.as_primitive::<Int64Type>());
        let slop = |row: usize| {
            slops.map_or(Some(0), |slops| slops.is_valid(row).then(|| slops.value(row)))
        };
        let queries: Vec<(Option<&str>, Option<i64>)> = arrays[1]
            .as_string::<i32>()
            .iter()
            .enumerate()
            .map(|(row, words)| (words, slop(row)))
            .collect();
        let mut outcomes = Vec::with_capacity(queries.len());
        for same in queries.chunk_by(|a, b| a == b) {
            outcomes.extend(&self.test(
                &arrays[0].slice(outcomes.len(), same.len()),
                same[0].0,
                same[0].1,
            )?);
        }
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::from(outcomes))))
    }
}
