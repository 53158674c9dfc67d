//! The full-text functions `lance_match`, `lance_match_phrase` and `highlight`.
//!
//! They must tokenize a column with the analyzer of its index, even when DataFusion evaluates them
//! outside a scan. So each call carries an analyzer, which the rule in `analyzers.rs` sets.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, StringArray, new_null_array};
use datafusion::arrow::compute::{concat, partition};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use fragmenta::{Error, Highlighter, TextQuery};
use fragmenta_filter::{Analyzer, Words, is_text, texts};

use crate::errors::to_datafusion;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Match,
    Phrase,
    Highlight,
}

/// One of the full-text functions.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TextFunction {
    pub(crate) kind: Kind,
    pub(crate) analyzer: Analyzer,
    signature: Signature,
}

impl TextFunction {
    /// Returns all of the functions, with the default analyzer.
    pub fn all() -> [Arc<ScalarUDF>; 3] {
        let signature = Signature::user_defined(Volatility::Immutable);
        [Kind::Match, Kind::Phrase, Kind::Highlight].map(|kind| {
            Arc::new(
                Self { kind, analyzer: Analyzer::default(), signature: signature.clone() }.into(),
            )
        })
    }

    /// Returns the function behind `udf`, if it is one of them.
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

    /// Returns the type of the result, and that of the optional third argument with its description.
    fn types(&self) -> (DataType, Option<(DataType, &'static str)>) {
        match self.kind {
            Kind::Match => (DataType::Boolean, None),
            Kind::Phrase => (DataType::Boolean, Some((DataType::Int64, ", and optionally a slop"))),
            Kind::Highlight => {
                (DataType::Utf8, Some((DataType::Utf8, ", and optionally its options")))
            }
        }
    }

    /// Applies the function to `column`, with the same `others` as the further arguments of every row.
    fn apply(&self, column: &dyn Array, others: &[ScalarValue]) -> fragmenta::Result<ArrayRef> {
        if others.iter().any(ScalarValue::is_null) {
            return Ok(new_null_array(&self.types().0, column.len()));
        }
        let text =
            |index: usize| others.get(index).and_then(|value| value.try_as_str()?).unwrap_or("");
        if self.kind == Kind::Highlight {
            let highlighter =
                Highlighter::new(&TextQuery::parse("", text(0))?, self.analyzer, text(1))?;
            let column = texts(column).map_err(Error::invalid)?;
            let passages = column.iter().map(|text| text.map(|text| highlighter.highlight(text)));
            return Ok(Arc::new(StringArray::from_iter(passages)));
        }
        let slop = if let Some(ScalarValue::Int64(Some(slop))) = others.get(1) { *slop } else { 0 };
        let slop = u32::try_from(slop).map_err(|_| {
            Error::invalid(format!("a slop must be from 0 to {}, not {slop}", u32::MAX))
        })?;
        let matches =
            Words::new(text(0), (self.kind == Kind::Phrase).then_some(slop), self.analyzer)
                .and_then(|words| words.evaluate(column));
        Ok(Arc::new(BooleanArray::new(matches.map_err(Error::invalid)?, column.logical_nulls())))
    }
}

impl ScalarUDFImpl for TextFunction {
    fn name(&self) -> &str {
        ["lance_match", "lance_match_phrase", "highlight"][self.kind as usize]
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        let (third, described) = self.types().1.unzip();
        match given {
            [text, words, rest @ ..]
                if [text, words]
                    .iter()
                    .all(|data_type| is_text(data_type) || data_type.is_null())
                    && rest.len() <= usize::from(third.is_some()) =>
            {
                let text = if text.is_null() { DataType::Utf8 } else { text.clone() };
                Ok([text, DataType::Utf8].into_iter().chain(third).take(given.len()).collect())
            }
            _ => plan_err!(
                "{} takes a column of text and some words{}",
                self.name(),
                described.unwrap_or_default()
            ),
        }
    }

    fn return_type(&self, _arguments: &[DataType]) -> Result<DataType> {
        Ok(self.types().0)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let column = call.args[0].to_array(call.number_rows)?;
        let others = call.args[1..].iter().map(|values| values.to_array(call.number_rows));
        let others = others.collect::<Result<Vec<ArrayRef>>>()?;
        let mut parts = vec![new_null_array(&self.types().0, 0)];
        for same in partition(&others)?.ranges() {
            let values =
                others.iter().map(|values| ScalarValue::try_from_array(values, same.start));
            let rows = column.slice(same.start, same.len());
            parts.push(
                self.apply(&rows, &values.collect::<Result<Vec<_>>>()?).map_err(to_datafusion)?,
            );
        }
        Ok(ColumnarValue::Array(concat(&Vec::from_iter(parts.iter().map(AsRef::as_ref)))?))
    }
}
