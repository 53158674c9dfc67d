//! The functions that a program has registered with its database, as functions of SQL.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::Result;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use fragmenta::{Database, Function};

use crate::errors::to_datafusion;

/// A registered [`Function`] in a query. An argument that is a column has that column's name in the function's input,
/// and the n-th argument otherwise has the name `$n`.
#[derive(Clone, Debug)]
pub struct RegisteredFunction {
    function: Function,
    /// The names of the arguments. They are fixed before the optimizer can replace a column with its expression.
    parameters: Option<Vec<String>>,
    signature: Signature,
}

impl RegisteredFunction {
    /// Makes the latest version of each function of `database` callable in `state`. A built-in function keeps its
    /// name, so that a stored query means the same in every program.
    pub fn register_all(state: &mut SessionState, database: &Database) {
        for function in database.functions() {
            let name = function.name();
            let is_built_in =
                state.scalar_functions().get(name).is_some_and(|known| Self::of(known).is_none())
                    || state.aggregate_functions().contains_key(name)
                    || state.window_functions().contains_key(name);
            if !is_built_in {
                let signature = Signature::variadic_any(Volatility::Immutable);
                // Registering cannot fail.
                let _ = state.register_udf(Arc::new(
                    Self { function: function.clone(), parameters: None, signature }.into(),
                ));
            }
        }
    }

    fn of(udf: &ScalarUDF) -> Option<&Self> {
        udf.inner().downcast_ref()
    }

    /// Returns the function that `expr` is a call of, if that is a registered one.
    pub fn called_by(expr: &Expr) -> Option<&Self> {
        if let Expr::ScalarFunction(call) = expr { Self::of(&call.func) } else { None }
    }

    /// Returns the function as it was registered.
    pub fn function(&self) -> &Function {
        &self.function
    }

    fn identity(&self) -> (&str, u32, &Option<Vec<String>>) {
        (self.function.name(), self.function.version(), &self.parameters)
    }
}

fn positional(index: usize) -> String {
    format!("${}", index + 1)
}

impl ScalarUDFImpl for RegisteredFunction {
    fn name(&self) -> &str {
        self.function.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _arguments: &[DataType]) -> Result<DataType> {
        Ok(self.function.data_type().clone())
    }

    fn simplify(&self, arguments: Vec<Expr>, _: &SimplifyContext) -> Result<ExprSimplifyResult> {
        if self.parameters.is_some() {
            return Ok(ExprSimplifyResult::Original(arguments));
        }
        let name = |(index, argument): (usize, &Expr)| {
            argument.try_as_col().map_or_else(|| positional(index), |column| column.name.clone())
        };
        let named = Self {
            parameters: Some(arguments.iter().enumerate().map(name).collect()),
            ..self.clone()
        };
        Ok(ExprSimplifyResult::Simplified(ScalarUDF::from(named).call(arguments)))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let columns = call
            .args
            .into_iter()
            .map(|values| values.into_array(call.number_rows))
            .collect::<Result<Vec<_>>>()?;
        let name = |index: usize| {
            self.parameters
                .as_ref()
                .and_then(|names| names.get(index).cloned())
                .unwrap_or_else(|| positional(index))
        };
        let fields = columns
            .iter()
            .enumerate()
            .map(|(index, values)| Field::new(name(index), values.data_type().clone(), true));
        let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
        let inputs = RecordBatch::try_new_with_options(
            schema,
            columns,
            &RecordBatchOptions::new().with_row_count(Some(call.number_rows)),
        )?;
        self.function.call(&inputs).map(ColumnarValue::Array).map_err(to_datafusion)
    }
}

impl PartialEq for RegisteredFunction {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for RegisteredFunction {}

impl Hash for RegisteredFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

/// Prints everything that decides the function's results, as in `embed(text) version 2`.
impl fmt::Display for RegisteredFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, version, parameters) = self.identity();
        write!(
            f,
            "{name}({}) version {version}",
            parameters.as_deref().unwrap_or_default().join(", ")
        )
    }
}
