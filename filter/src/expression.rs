//! Opaque expressions, through which the engine evaluates SQL without depending on a SQL engine.

use std::error::Error;
use std::fmt::{self, Debug, Display};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};

use crate::error::FilterError;

type Failure = Box<dyn Error + Send + Sync>;

/// A deterministic function of a row's columns. Its `Display` text appears in plans and errors.
pub trait Expression: Debug + Display + Send + Sync {
    /// The names of the input columns.
    fn columns(&self) -> Vec<String>;

    /// Returns one value for each row of `input`, which has exactly the [`columns`](Self::columns),
    /// in order.
    fn evaluate(&self, input: &RecordBatch) -> Result<ArrayRef, Failure>;
}

/// The text of an expression, as a table stores it. Equal formulas compute the same values.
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
    /// The text, in which `$1`, `$2` and so on refer to `columns`, so that the columns can be
    /// renamed.
    pub text: String,
    /// The names of the input columns.
    pub columns: Vec<String>,
    /// The type of the result.
    pub data_type: DataType,
    /// The version of the SQL semantics that the text was written for. New formulas use
    /// `fragmenta_format::SEMANTICS`.
    pub semantics: u32,
}

impl Formula {
    /// Creates a formula.
    pub fn new(
        text: &str,
        columns: impl IntoIterator<Item = impl Into<String>>,
        data_type: DataType,
        semantics: u32,
    ) -> Self {
        let columns = columns.into_iter().map(Into::into).collect();
        Self { text: text.to_owned(), columns, data_type, semantics }
    }

    /// Returns the text with each `$n` replaced by the result of `spell` for that column's name.
    /// Quoted text is left unchanged.
    pub fn spelled(&self, spell: impl Fn(&str) -> String) -> String {
        let mut spelled = String::new();
        let mut rest = self.text.as_str();
        while let Some(offset) = rest.find(['$', '\'', '"', '`']) {
            let (mark, after) = rest[offset..].split_at(1);
            let length = match mark {
                "$" => after.bytes().take_while(u8::is_ascii_digit).count(),
                quote => after.find(quote).map_or(after.len(), |end| end + 1),
            };
            let number = after[..length].parse::<usize>().ok().filter(|_| mark == "$");
            match number.and_then(|number| self.columns.get(number.checked_sub(1)?)) {
                Some(column) => spelled.extend([&rest[..offset], &spell(column)]),
                None => spelled.push_str(&rest[..=offset + length]),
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

/// A formula that has not been compiled can be displayed and compared, but evaluating it fails.
impl Expression for Formula {
    fn columns(&self) -> Vec<String> {
        self.columns.clone()
    }

    fn evaluate(&self, _input: &RecordBatch) -> Result<ArrayRef, Failure> {
        Err("the database has no compiler for formulas; see Database::with_compiler".into())
    }
}

/// Compiles stored formulas into expressions. `fragmenta-sql` implements this trait for SQL.
pub trait Compiler: Debug + Send + Sync {
    /// Compiles `formula` for a table with this schema.
    fn compile(&self, formula: &Formula, schema: &Schema) -> Result<Arc<dyn Expression>, Failure>;

    /// Compiles `formula` to produce the cells of `column`, whose type may differ from the
    /// formula's. By default the values are not converted, and must fit the column without loss.
    fn compile_for_column(
        &self,
        formula: &Formula,
        schema: &Schema,
        _column: &Field,
    ) -> Result<Arc<dyn Expression>, Failure> {
        self.compile(formula, schema)
    }

    /// Compiles the default of `column`, an expression that reads no column. Unlike a formula, it may give
    /// another value for each row. By default it is compiled as a formula.
    fn compile_default(
        &self,
        formula: &Formula,
        column: &Field,
    ) -> Result<Arc<dyn Expression>, Failure> {
        self.compile_for_column(formula, &Schema::empty(), column)
    }
}

/// Evaluates `expression` on `rows`, and checks that it returns one value of type `wanted` for each
/// row.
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
    let count = values.len();
    let given = values.data_type();
    let rows = rows.num_rows();
    if count != rows || !given.equals_datatype(wanted) {
        return Err(failed(
            format!("it returned {count} values of type {given}, not {rows} of type {wanted}")
                .into(),
        ));
    }
    Ok(values)
}

/// Returns the index of `column` in `schema`.
pub(crate) fn column_index(schema: &Schema, column: &str) -> Result<usize, FilterError> {
    let found = schema.fields().find(column).map(|(index, _)| index);
    found.ok_or_else(|| FilterError::UnknownColumn { column: column.to_owned() })
}
