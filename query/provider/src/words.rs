//! The full-text functions `lance_match`, `lance_match_phrase` and `highlight`.
//!
//! They must tokenize a column with the analyzer of its index, even when DataFusion evaluates them
//! outside a scan. So each call carries its analyzers, which the rule in `analyzers.rs` sets. If they differ among
//! partitions, the rule also appends the partition columns to the call's arguments.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, StringArray, new_null_array};
use datafusion::arrow::compute::{concat, partition};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use fragmenta::{Analyzers, Error, Highlighter, TextQuery};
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
    pub(crate) analyzers: Analyzers,
    /// The number of arguments at the end that are partition columns.
    partition_columns: usize,
    signature: Signature,
}

impl TextFunction {
    /// Returns all of the functions, with the default analyzer.
    pub fn all() -> [Arc<ScalarUDF>; 3] {
        let signature = Signature::user_defined(Volatility::Immutable);
        [Kind::Match, Kind::Phrase, Kind::Highlight].map(|kind| {
            Arc::new(
                Self {
                    kind,
                    analyzers: Analyzers::default(),
                    partition_columns: 0,
                    signature: signature.clone(),
                }
                .into(),
            )
        })
    }

    /// Returns the function behind `udf`, if it is one of them.
    pub fn of(udf: &ScalarUDF) -> Option<&Self> {
        udf.inner().downcast_ref()
    }

    /// Returns the analyzers that split the text into words.
    pub fn analyzers(&self) -> &Analyzers {
        &self.analyzers
    }

    pub(crate) fn with_analyzers(self, analyzers: Analyzers, partition_columns: usize) -> Self {
        Self { analyzers, partition_columns, ..self }
    }

    /// Splits a call's `arguments` into those that the user wrote, and the partition columns.
    pub(crate) fn split<'a, T>(&self, arguments: &'a [T]) -> (&'a [T], &'a [T]) {
        arguments.split_at(arguments.len().saturating_sub(self.partition_columns))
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
    fn apply(
        &self,
        analyzer: Analyzer,
        column: &dyn Array,
        others: &[ScalarValue],
    ) -> fragmenta::Result<ArrayRef> {
        if others.iter().any(ScalarValue::is_null) {
            return Ok(new_null_array(&self.types().0, column.len()));
        }
        let text =
            |index: usize| others.get(index).and_then(|value| value.try_as_str()?).unwrap_or("");
        if self.kind == Kind::Highlight {
            let highlighter = Highlighter::new(&TextQuery::parse("", text(0))?, analyzer, text(1))?;
            let column = texts(column).map_err(Error::invalid)?;
            let passages = column.iter().map(|text| text.map(|text| highlighter.highlight(text)));
            return Ok(Arc::new(StringArray::from_iter(passages)));
        }
        let slop = if let Some(ScalarValue::Int64(Some(slop))) = others.get(1) { *slop } else { 0 };
        let slop = u32::try_from(slop).map_err(|_| {
            Error::invalid(format!("a slop must be from 0 to {}, not {slop}", u32::MAX))
        })?;
        let matches = Words::new(text(0), (self.kind == Kind::Phrase).then_some(slop), analyzer)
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
        let (given, partition) = self.split(given);
        match given {
            [text, words, rest @ ..]
                if [text, words]
                    .iter()
                    .all(|data_type| is_text(data_type) || data_type.is_null())
                    && rest.len() <= usize::from(third.is_some()) =>
            {
                let text = if text.is_null() { DataType::Utf8 } else { text.clone() };
                Ok([text, DataType::Utf8]
                    .into_iter()
                    .chain(third)
                    .take(given.len())
                    .chain(partition.iter().cloned())
                    .collect())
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
            let first = Vec::from_iter(others.iter().map(|values| values.slice(same.start, 1)));
            let (written, partition) = self.split(&first);
            let analyzer = self.analyzers.of_row(partition).map_err(to_datafusion)?;
            let values = written.iter().map(|value| ScalarValue::try_from_array(value, 0));
            let rows = column.slice(same.start, same.len());
            parts.push(
                self.apply(analyzer, &rows, &values.collect::<Result<Vec<_>>>()?)
                    .map_err(to_datafusion)?,
            );
        }
        Ok(ColumnarValue::Array(concat(&Vec::from_iter(parts.iter().map(AsRef::as_ref)))?))
    }
}
