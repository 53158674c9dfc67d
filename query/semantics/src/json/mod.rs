//! The functions and operators on JSON, with DuckDB's meanings. They take text as well as `JSON` columns.

mod document;
mod path;

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, AsArray, BooleanArray, Int64Array, ListBuilder, StringArray, StringBuilder,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Int64Type};
use datafusion::common::{Result, exec_datafusion_err, plan_err};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs};
use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr};

use self::document::Json;
use self::path::Path;
use crate::ast::{call, take};
use crate::kernel::{Kernel, on_arrays};

/// The name of Arrow's extension type for JSON.
pub(crate) const JSON: &str = "arrow.json";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum JsonFunction {
    Extract,
    ExtractString,
    Contains,
    Keys,
    ArrayLength,
    Valid,
    /// `CAST(… AS JSON)`.
    Cast,
    /// `TRY_CAST(… AS JSON)`.
    TryCast,
}

impl JsonFunction {
    /// The functions that a statement can call by name.
    pub(crate) const NAMED: [Self; 6] = [
        Self::Extract,
        Self::ExtractString,
        Self::Contains,
        Self::Keys,
        Self::ArrayLength,
        Self::Valid,
    ];

    /// Computes the function. If `is_constant`, the second argument is the same in every row.
    fn compute(self, arguments: &[ArrayRef], is_constant: bool) -> Result<ArrayRef> {
        let texts = cast(&arguments[0], &DataType::Utf8)?;
        let texts = texts.as_string::<i32>();
        let is_valid = |text: &&str| Json::parse(text).is_ok();
        let parts = || parts(texts, arguments.get(1), is_constant);
        Ok(match self {
            Self::Valid => {
                Arc::new(BooleanArray::from_iter(texts.iter().map(|text| Some(is_valid(&text?)))))
            }
            Self::TryCast => {
                Arc::new(StringArray::from_iter(texts.iter().map(|text| text.filter(is_valid))))
            }
            Self::Cast => parts().map(|_| Arc::new(texts.clone()))?,
            Self::Extract => Arc::new(StringArray::from_iter(
                parts()?.into_iter().map(|part| part.map(Json::minified)),
            )),
            Self::ExtractString => {
                Arc::new(StringArray::from_iter(parts()?.into_iter().map(|part| part?.as_text())))
            }
            Self::ArrayLength => Arc::new(Int64Array::from_iter(
                parts()?.into_iter().map(|part| Some(part?.items().count() as i64)),
            )),
            Self::Keys => {
                let mut lists = ListBuilder::new(StringBuilder::new());
                lists.extend(
                    parts()?
                        .into_iter()
                        .map(|part| Some(part?.members().map(|(key, _)| Some(key)))),
                );
                Arc::new(lists.finish())
            }
            Self::Contains => {
                let wanted = cast(&arguments[1], &DataType::Utf8)?;
                let pairs = texts
                    .iter()
                    .zip(wanted.as_string::<i32>())
                    .map(|(whole, part)| whole.zip(part));
                let contains = |(whole, part)| Ok(parse(whole)?.contains(parse(part)?));
                Arc::new(
                    pairs
                        .map(|pair| pair.map(contains).transpose())
                        .collect::<Result<BooleanArray>>()?,
                )
            }
        })
    }
}

impl Kernel for JsonFunction {
    fn name(&self) -> &str {
        match self {
            Self::Extract => "json_extract",
            Self::ExtractString => "json_extract_string",
            Self::Contains => "json_contains",
            Self::Keys => "json_keys",
            Self::ArrayLength => "json_array_length",
            Self::Valid => "json_valid",
            Self::Cast => "json",
            Self::TryCast => "try_json",
        }
    }

    fn result(&self, arguments: &[FieldRef]) -> Result<Field> {
        let is_text = |field: &FieldRef| match field.data_type() {
            DataType::Dictionary(_, values) => values.is_string(),
            other => other.is_string() || other.is_null(),
        };
        let is_path = |field: &FieldRef| is_text(field) || field.data_type().is_integer();
        let (fits, takes) = match self {
            Self::Extract | Self::ExtractString => (
                matches!(arguments, [json, path] if is_text(json) && is_path(path)),
                "JSON, and a key, an index or a path",
            ),
            Self::Keys | Self::ArrayLength => (
                matches!(arguments, [json] | [json, _] if is_text(json) && arguments.iter().all(is_path)),
                "JSON, and optionally a key, an index or a path",
            ),
            Self::Contains => (
                matches!(arguments, [json, part] if is_text(json) && (is_text(part) || part.data_type().is_numeric())),
                "two JSON values",
            ),
            Self::Valid => (matches!(arguments, [text] if is_text(text)), "one text"),
            Self::Cast | Self::TryCast => {
                (!arguments[0].data_type().is_nested(), "text, a number or a boolean")
            }
        };
        if !fits {
            return plan_err!("{} takes {takes}", self.name());
        }
        let field = |data_type| Field::new("", data_type, true);
        Ok(match self {
            Self::Extract | Self::Cast | Self::TryCast => {
                let extension = [("ARROW:extension:name", JSON), ("ARROW:extension:metadata", "")];
                field(DataType::Utf8).with_metadata(std::collections::HashMap::from(
                    extension.map(|(key, value)| (key.to_owned(), value.to_owned())),
                ))
            }
            Self::ExtractString => field(DataType::Utf8),
            Self::Contains | Self::Valid => field(DataType::Boolean),
            Self::ArrayLength => field(DataType::Int64),
            Self::Keys => field(DataType::new_list(DataType::Utf8, true)),
        })
    }

    fn invoke(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let is_constant = matches!(call.args.get(1), Some(ColumnarValue::Scalar(_)));
        on_arrays(&call.args, |arguments| self.compute(arguments, is_constant))
    }
}

fn parse(text: &str) -> Result<Json<'_>> {
    Json::parse(text).map_err(|cause| exec_datafusion_err!("'{text:.60}' is not JSON: {cause}"))
}

/// Returns the part of each text that its path names, or without `paths` the whole value.
fn parts<'a>(
    texts: &'a StringArray,
    paths: Option<&ArrayRef>,
    is_constant: bool,
) -> Result<Vec<Option<Json<'a>>>> {
    let distinct = paths
        .map(|paths| if is_constant { paths.slice(0, paths.len().min(1)) } else { paths.clone() });
    let paths: Vec<Option<Path>> = match distinct {
        None => vec![Some(Path::default())],
        Some(indexes) if indexes.data_type().is_integer() => cast(&indexes, &DataType::Int64)?
            .as_primitive::<Int64Type>()
            .iter()
            .map(|index| index.map(Path::of_index))
            .collect(),
        Some(paths) => cast(&paths, &DataType::Utf8)?
            .as_string::<i32>()
            .iter()
            .map(|path| path.map(Path::parse).transpose())
            .collect::<Result<_>>()?,
    };
    let find = |(text, path): (Option<&'a str>, &Option<Path>)| match text.zip(path.as_ref()) {
        Some((text, path)) => Ok(path.find(parse(text)?)),
        None => Ok(None),
    };
    texts.iter().zip(paths.iter().cycle()).map(find).collect()
}

/// Rewrites `->` and `->>` as calls, and leaves any other expression as it is.
pub(crate) fn rewrite_arrow(expr: &mut Expr) {
    let Expr::BinaryOp { left, op, right } = expr else { return };
    let function = match op {
        BinaryOperator::Arrow => JsonFunction::Extract,
        BinaryOperator::LongArrow => JsonFunction::ExtractString,
        _ => return,
    };
    *expr = extract(function, take(left), take(right));
}

/// An arrow binds more tightly than `||`. The parser has it the other way round, and would read `j ->> 'a' || 'b'` as
/// the key `ab`.
fn extract(function: JsonFunction, json: Expr, path: Expr) -> Expr {
    match (json, path) {
        (Expr::BinaryOp { left, op: op @ BinaryOperator::StringConcat, right }, path) => {
            Expr::BinaryOp { left, op, right: Box::new(extract(function, *right, path)) }
        }
        (json, Expr::BinaryOp { left, op: op @ BinaryOperator::StringConcat, right }) => {
            Expr::BinaryOp { left: Box::new(extract(function, json, *left)), op, right }
        }
        (json, path) => call(function.name(), [json, path]),
    }
}
