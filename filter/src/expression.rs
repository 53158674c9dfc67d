//! Computations that the engine runs without understanding them.

use std::error::Error;
use std::fmt::{self, Debug, Display};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};

use crate::error::FilterError;

type Failure = Box<dyn Error + Send + Sync>;

/// A deterministic function of a row's columns. Its `Display` text appears in plans and errors.
pub trait Expression: Debug + Display + Send + Sync {
    /// The names of the columns that it reads.
    fn columns(&self) -> Vec<String>;

    /// One value for each row of `input`, which has exactly [`columns`](Self::columns), in order.
    fn evaluate(&self, input: &RecordBatch) -> Result<ArrayRef, Failure>;
}

/// An expression as a table stores it. Two that are equal compute the same.
///
/// ```
/// use arrow::datatypes::DataType;
/// use fragmenta_filter::Formula;
///
/// let formula = Formula::new("concat($1, '$1', $2)", ["city", "zip"], DataType::Utf8, 1);
/// assert_eq!(formula.to_string(), "concat(city, '$1', zip)");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Formula {
    /// Its text, with `$1`, `$2` and so on for its columns, so that those can be renamed.
    pub text: String,
    /// The names of the columns that it reads.
    pub columns: Vec<String>,
    /// The type of its values.
    pub data_type: DataType,
    /// The version of SQL's meaning that it was written under. A new formula has `fragmenta_format::SEMANTICS`.
    pub semantics: u32,
}

impl Formula {
    /// A formula.
    pub fn new(
        text: &str,
        columns: impl IntoIterator<Item = impl Into<String>>,
        data_type: DataType,
        semantics: u32,
    ) -> Self {
        let columns = columns.into_iter().map(Into::into).collect();
        Self { text: text.to_owned(), columns, data_type, semantics }
    }

    /// The text, with each column as `spell` writes its name. What stands in quotes stays as it is.
    pub fn spelled(&self, spell: impl Fn(&str) -> String) -> String {
        let (mut spelled, mut rest) = (String::new(), self.text.as_str());
        while let Some(at) = rest.find(['$', '\'', '"', '`']) {
            let (mark, after) = rest[at..].split_at(1);
            let length = match mark {
                "$" => after.bytes().take_while(u8::is_ascii_digit).count(),
                quote => after.find(quote).map_or(after.len(), |end| end + 1),
            };
            let number = after[..length].parse::<usize>().ok().filter(|_| mark == "$");
            match number.and_then(|number| self.columns.get(number.checked_sub(1)?)) {
                Some(column) => spelled.extend([&rest[..at], &spell(column)]),
                None => spelled.push_str(&rest[..=at + length]),
            }
            rest = &after[length..];
        }
        spelled + rest
    }
}

impl Display for Formula {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spelled(str::to_owned))
    }
}

/// Alone, a formula can be shown and compared, and fails if it is evaluated.
impl Expression for Formula {
    fn columns(&self) -> Vec<String> {
        self.columns.clone()
    }

    fn evaluate(&self, _input: &RecordBatch) -> Result<ArrayRef, Failure> {
        Err("the database has no compiler for formulas; see Database::with_compiler".into())
    }
}

/// Reads stored formulas. `fragmenta-sql` has the one for SQL.
pub trait Compiler: Debug + Send + Sync {
    /// What computes `formula` in a table with this schema.
    fn compile(&self, formula: &Formula, schema: &Schema) -> Result<Arc<dyn Expression>, Failure>;

    /// What computes `formula` as the cells of `column`, whose type may differ from the formula's. By default the
    /// values stay as they are, and must fit the column without loss.
    fn compile_for_column(
        &self,
        formula: &Formula,
        schema: &Schema,
        _column: &Field,
    ) -> Result<Arc<dyn Expression>, Failure> {
        self.compile(formula, schema)
    }
}

/// The values of `expression`, if they are one for each row and of the type that is `wanted`.
pub(crate) fn evaluate(
    expression: &dyn Expression,
    wanted: &DataType,
    rows: &RecordBatch,
) -> Result<ArrayRef, FilterError> {
    let failed = |source| FilterError::Expression { expression: expression.to_string(), source };
    let inputs =
        expression.columns().into_iter().map(|name| column_index(rows.schema_ref(), &name));
    let inputs = rows.project(&inputs.collect::<Result<Vec<usize>, _>>()?)?;
    let values = expression.evaluate(&inputs).map_err(failed)?;
    let (count, given, rows) = (values.len(), values.data_type(), rows.num_rows());
    if count != rows || !given.equals_datatype(wanted) {
        return Err(failed(
            format!("it gave {count} values of type {given}, not {rows} of type {wanted}").into(),
        ));
    }
    Ok(values)
}

/// Returns the index of `column` in `schema`.
pub(crate) fn column_index(schema: &Schema, column: &str) -> Result<usize, FilterError> {
    let found = schema.fields().find(column).map(|(index, _)| index);
    found.ok_or_else(|| FilterError::UnknownColumn { column: column.to_owned() })
}
