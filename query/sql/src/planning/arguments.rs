//! Matches the arguments of a table function or a procedure to its parameters, and evaluates them.

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Float32Type};
use datafusion::common::ScalarValue;
use datafusion::prelude::{DataFrame, SessionContext};
use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, FunctionArguments, UnaryOperator, Value,
};
use fragmenta::{Error, Result};
use fragmenta_provider::from_datafusion;
use tokio::runtime::Handle;

use super::names::mark_unqualified;
use crate::clock;
use crate::syntax::{normalized, select, split_argument};

/// The argument expressions of one call, by parameter name. Reading a value may run a query, so it blocks.
pub(crate) struct Arguments<'a> {
    context: &'a SessionContext,
    /// The function or struct that takes the arguments, for error messages.
    owner: &'a str,
    given: Vec<(String, &'a Expr)>,
}

impl<'a> Arguments<'a> {
    /// Matches the positional and named `arguments` of a call to `names`, the function's parameters in order.
    pub(crate) fn of_call(
        context: &'a SessionContext,
        function: &'a str,
        names: &[&str],
        arguments: &'a [FunctionArg],
    ) -> Result<Self> {
        let named = |(position, argument): (usize, &'a FunctionArg)| match split_argument(argument)?
        {
            (Some(name), value) => Some((normalized(name), value)),
            (None, value) => Some(((*names.get(position)?).to_owned(), value)),
        };
        Self::new(context, function, names, arguments.iter().enumerate().map(named).collect())
    }

    fn new(
        context: &'a SessionContext,
        owner: &'a str,
        names: &[&str],
        given: Option<Vec<(String, &'a Expr)>>,
    ) -> Result<Self> {
        let takes = format!("it takes {}", names.join(", "));
        let given = given
            .ok_or_else(|| Error::invalid(format!("{owner} cannot read its arguments; {takes}")))?;
        for (position, (name, _)) in given.iter().enumerate() {
            if !names.contains(&name.as_str()) {
                return Err(Error::invalid(format!("{owner} has no '{name}'; {takes}")));
            }
            if given[..position].iter().any(|(earlier, _)| earlier == name) {
                return Err(Error::invalid(format!("{owner} is given '{name}' twice")));
            }
        }
        Ok(Self { context, owner, given })
    }

    /// Reads the argument `name` as an array of structs. The structs may have different fields, which DataFusion would
    /// refuse.
    pub(crate) fn structs(&self, name: &str, owner: &'a str, names: &[&str]) -> Result<Vec<Self>> {
        let items = self
            .find(name)
            .map_or(Some(Vec::new()), items)
            .ok_or_else(|| self.must_be(name, "an array of named_struct(…)"))?;
        let fields = |item: &'a Expr| match item {
            Expr::Dictionary(fields) => Some(
                fields
                    .iter()
                    .map(|field| (field.key.value.to_lowercase(), &*field.value))
                    .collect(),
            ),
            _ => {
                let field = |pair: &[&'a Expr]| match pair {
                    [Expr::Value(name), value] => {
                        Some((name.value.clone().into_string()?.to_lowercase(), *value))
                    }
                    _ => None,
                };
                call(item, "named_struct")?.chunks(2).map(field).collect()
            }
        };
        items.into_iter().map(|item| Self::new(self.context, owner, names, fields(item))).collect()
    }

    /// Returns the expression for the parameter `name`. A NULL argument counts as omitted.
    pub(crate) fn find(&self, name: &str) -> Option<&'a Expr> {
        let found =
            self.given.iter().find(|(parameter, _)| parameter == name).map(|(_, value)| *value);
        found.filter(|value| !matches!(value, Expr::Value(literal) if literal.value == Value::Null))
    }

    pub(crate) fn required<T>(
        &self,
        name: &str,
        read: impl Fn(&Self, &str) -> Result<Option<T>>,
    ) -> Result<T> {
        read(self, name)?.ok_or_else(|| Error::invalid(format!("{} needs '{name}'", self.owner)))
    }

    pub(crate) fn text(&self, name: &str) -> Result<Option<String>> {
        self.read(
            name,
            "text",
            |expr| {
                if let Expr::Value(literal) = expr {
                    literal.value.clone().into_string()
                } else {
                    None
                }
            },
            |value| value.try_as_str()?.map(str::to_owned),
        )
    }

    /// Reads one value or an array of them, each as text.
    pub(super) fn texts(&self, name: &str) -> Result<Option<Vec<String>>> {
        self.read(
            name,
            "a value or an array of values",
            |_| None,
            |value| {
                let values = match value {
                    ScalarValue::List(list) => list.values().clone(),
                    single => single.to_array().ok()?,
                };
                cast(&values, &DataType::Utf8)
                    .ok()?
                    .as_string::<i32>()
                    .iter()
                    .map(|text| text.map(str::to_owned))
                    .collect()
            },
        )
    }

    pub(crate) fn flag(&self, name: &str) -> Result<Option<bool>> {
        self.read(
            name,
            "true or false",
            |_| None,
            |value| value.to_string().to_lowercase().parse().ok(),
        )
    }

    pub(crate) fn number(&self, name: &str) -> Result<Option<f64>> {
        self.read(name, "a number", number, |value| {
            value.data_type().is_numeric().then(|| value.to_string().parse().ok())?
        })
    }

    pub(crate) fn count(&self, name: &str) -> Result<Option<usize>> {
        let whole =
            |number: f64| (number >= 0.0 && number.fract() == 0.0).then_some(number as usize);
        self.number(name)?
            .map(|number| whole(number).ok_or_else(|| self.must_be(name, "a whole number from 0")))
            .transpose()
    }

    pub(crate) fn vector(&self, name: &str) -> Result<Option<Vec<f32>>> {
        let written =
            |expr: &Expr| items(expr)?.into_iter().map(|item| Some(number(item)? as f32)).collect();
        self.read(name, "an array of numbers, without NULL", written, |value| {
            let list = cast(
                &value.to_array().ok().filter(|list| list.data_type().is_nested())?,
                &DataType::new_list(DataType::Float32, true),
            )
            .ok()?;
            list.is_valid(0).then(|| {
                list.as_list::<i32>().value(0).as_primitive::<Float32Type>().iter().collect()
            })?
        })
    }

    /// Reads the argument `name`. `written` converts a literal directly. Any other expression, such as a subquery, is
    /// run as a query, and `computed` converts its value.
    fn read<T>(
        &self,
        name: &str,
        wanted: &str,
        written: impl Fn(&Expr) -> Option<T>,
        computed: impl Fn(ScalarValue) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(expr) = self.find(name) else { return Ok(None) };
        if let Some(value) = written(expr) {
            return Ok(Some(value));
        }
        let run = async {
            let plan = mark_unqualified(self.context.state())
                .statement_to_plan(select(vec![expr.clone()], Vec::new(), None))
                .await?;
            let rows = DataFrame::new(clock::state_of(self.context), plan).collect().await?;
            rows.iter()
                .find(|rows| rows.num_rows() > 0)
                .map(|rows| ScalarValue::try_from_array(rows.column(0), 0))
                .transpose()
        };
        Handle::current()
            .block_on(run)
            .map_err(from_datafusion)?
            .and_then(computed)
            .map(Some)
            .ok_or_else(|| self.must_be(name, wanted))
    }

    fn must_be(&self, name: &str, wanted: &str) -> Error {
        Error::invalid(format!("'{name}' of {} must be {wanted}", self.owner))
    }
}

fn items(array: &Expr) -> Option<Vec<&Expr>> {
    if let Expr::Array(array) = array {
        Some(array.elem.iter().collect())
    } else {
        call(array, "make_array")
    }
}

/// Returns the arguments of `expr`, if it calls `function`.
fn call<'a>(expr: &'a Expr, function: &str) -> Option<Vec<&'a Expr>> {
    let Expr::Function(called) = expr else { return None };
    let FunctionArguments::List(list) = &called.args else { return None };
    let plain = |argument: &'a FunctionArg| {
        if let FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) = argument {
            Some(value)
        } else {
            None
        }
    };
    called
        .name
        .to_string()
        .eq_ignore_ascii_case(function)
        .then(|| list.args.iter().map(plain).collect())?
}

fn number(expr: &Expr) -> Option<f64> {
    match expr {
        Expr::Value(literal) if let Value::Number(digits, _) = &literal.value => {
            digits.parse().ok()
        }
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => number(expr).map(|number| -number),
        _ => None,
    }
}
