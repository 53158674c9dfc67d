//! Runs `PREPARE`, `EXECUTE` and `DEALLOCATE`.
//!
//! A prepared statement is kept as tokens. Each `EXECUTE` parses them with its values, and a query then runs from its
//! [kept plan](crate::kept) like any other.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::Field;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr as PlanExpr;
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::ast::{CastKind, DataType, Expr, FunctionArg, Value};
use fragmenta::{Error, Result};
use fragmenta_provider::from_datafusion;

use super::Session;
use crate::output::Output;
use crate::parameters::Parameters;
use crate::syntax::{Execute, Parsed, Prepared, literal, normalize, select, split_argument};

fn not_prepared(name: &str) -> Error {
    Error::invalid(format!("prepared statement '{name}' does not exist"))
}

impl Session {
    pub(super) fn prepare(&mut self, name: String, statement: Arc<Prepared>) -> Result<Output> {
        if self.connection.prepared.contains_key(&name) {
            return Err(Error::invalid(format!(
                "prepared statement '{name}' already exists; DEALLOCATE it first"
            )));
        }
        Arc::make_mut(&mut self.connection.prepared).insert(name, statement);
        Ok(Output::default())
    }

    pub(super) fn deallocate(&mut self, name: Option<String>) -> Result<Output> {
        let prepared = Arc::make_mut(&mut self.connection.prepared);
        match name {
            Some(name) => drop(prepared.remove(&name).ok_or_else(|| not_prepared(&name))?),
            None => prepared.clear(),
        }
        Ok(Output::default())
    }

    /// Returns the statement that `call` runs, with its values. `context` plans the call's arguments.
    pub(super) async fn bind_prepared(
        &self,
        call: Execute,
        context: SessionContext,
    ) -> Result<Parsed> {
        if let Some(bound) = self.bind_literals(&call) {
            return bound;
        }
        let prepared =
            self.connection.prepared.get(&call.name).ok_or_else(|| not_prepared(&call.name))?;
        let (names, arguments) = split_names(&call.arguments)?;
        bind(prepared, &call, names, self.evaluate(arguments, &prepared.types, context).await?)
    }

    /// Like [`bind_prepared`](Self::bind_prepared), if every argument is a literal that needs no query to convert it.
    pub(super) fn bind_literals(&self, call: &Execute) -> Option<Result<Parsed>> {
        let prepared = self.connection.prepared.get(&call.name)?;
        let (names, arguments) = split_names(&call.arguments).ok()?;
        let value = |(position, argument): (usize, &Expr)| match (
            literal(argument)?,
            prepared.types.get(position),
        ) {
            (ScalarValue::Int64(whole), Some(DataType::Int(None) | DataType::Integer(None))) => {
                ScalarValue::from(i32::try_from(whole?).ok()?).to_array().ok()
            }
            (value @ ScalarValue::Int64(_), None | Some(DataType::BigInt(None)))
            | (
                value @ ScalarValue::Utf8(_),
                None | Some(DataType::Text | DataType::String(None) | DataType::Varchar(None)),
            ) => value.to_array().ok(),
            _ => None,
        };
        let values = arguments.iter().enumerate().map(value).collect::<Option<_>>()?;
        Some(bind(prepared, call, names, values))
    }

    /// Evaluates `arguments`, and converts the first of them to `types` as an `INSERT` would.
    async fn evaluate(
        &self,
        arguments: Vec<Expr>,
        types: &[DataType],
        context: SessionContext,
    ) -> Result<Vec<ArrayRef>> {
        let count = arguments.len();
        if count == 0 {
            return Ok(Vec::new());
        }
        // The query also has a NULL of each type, which is how DataFusion is asked for the Arrow types.
        let null = |data_type: &DataType| Expr::Cast {
            kind: CastKind::Cast,
            expr: Box::new(Expr::value(Value::Null)),
            data_type: data_type.clone(),
            format: None,
        };
        let columns = arguments.into_iter().chain(types.iter().map(null)).collect();
        let mut query = select(columns, Vec::new(), None);
        normalize(&mut query)?;
        let options = context.state_ref().read().config_options().clone();
        let mut batches =
            self.route(Parsed::DataFusion(Box::new(query)), None, context).await?.collect().await?;
        batches.retain(|batch| batch.num_rows() > 0);
        let row = match &batches[..] {
            [row] if row.num_rows() == 1 && row.num_columns() == count + types.len() => row,
            _ => return Err(Error::invalid("each argument of EXECUTE must be one value")),
        };
        let (values, nulls) = row.columns().split_at(count);
        let converted = |(position, value): (usize, &ArrayRef)| {
            let Some(null) = nulls.get(position) else { return Ok(value.clone()) };
            let declared = Field::new(format!("${}", position + 1), null.data_type().clone(), true);
            let value = PlanExpr::Literal(ScalarValue::try_from_array(value, 0)?, None);
            match fragmenta_semantics::assign(value, &Arc::new(declared), &options)? {
                PlanExpr::Literal(value, _) => value.to_array(),
                other => datafusion::common::internal_err!("{other} is not a literal"),
            }
        };
        values.iter().enumerate().map(converted).collect::<Result<_, _>>().map_err(from_datafusion)
    }
}

/// Returns the statement that `call` runs, with `values`. If there are `names`, each value has one.
fn bind(
    prepared: &Prepared,
    call: &Execute,
    names: Vec<String>,
    values: Vec<ArrayRef>,
) -> Result<Parsed> {
    let parameters = match names.is_empty() {
        true => Parameters::positional(values),
        false => Parameters::named(names.into_iter().zip(values).collect()),
    };
    let statement = prepared.statement.after(&call.prefix);
    statement.bind(parameters.values_for(&statement.placeholders(), prepared.types.len())?)
}

/// Returns the names of `arguments`, if they have names, and their expressions.
fn split_names(arguments: &[FunctionArg]) -> Result<(Vec<String>, Vec<Expr>)> {
    let (mut names, mut values) = (Vec::new(), Vec::new());
    for argument in arguments {
        let (name, value) = split_argument(argument)
            .ok_or_else(|| Error::invalid(format!("{argument} is not an argument of EXECUTE")))?;
        names.extend(name.map(|name| name.value.clone()));
        values.push(value.clone());
    }
    match names.is_empty() || names.len() == values.len() {
        true => Ok((names, values)),
        false => Err(Error::invalid("name all the arguments of EXECUTE, or none")),
    }
}
