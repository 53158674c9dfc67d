//! A function that evaluates each branch only for the rows that take it.
//!
//! DataFusion evaluates all the arguments of a function first. So once the branches are simplified, they are compiled
//! and move into the function, whose arguments become the columns that the branches read.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, UInt32Array, new_null_array,
};
use datafusion::arrow::compute::{cast, interleave, take};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Int64Type, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, Result, ScalarValue, internal_err};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};

use crate::kernel::{Kernel, call, on_arrays};

/// What the first argument of a [`Choice`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum First {
    /// The position of the branch to take. A row whose position has no branch is NULL.
    Selector,
    /// The value, unless it is NULL. Then the branches are tried in turn.
    Value,
}

/// A choice whose other arguments are still its branches, which have the type of the result.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Choice {
    first: First,
    signature: Signature,
}

impl Choice {
    pub(super) fn call(first: First, arguments: Vec<Expr>) -> Expr {
        ScalarUDF::new_from_impl(Self {
            first,
            signature: Signature::variadic_any(Volatility::Immutable),
        })
        .call(arguments)
    }

    fn result(&self, arguments: &[FieldRef]) -> Field {
        match self.first {
            First::Selector => Field::new(self.name(), arguments[1].data_type().clone(), true),
            // It keeps an extension type, such as that of a UUID.
            First::Value => Field::clone(&arguments[0])
                .with_name(self.name())
                .with_nullable(arguments.iter().all(|argument| argument.is_nullable())),
        }
    }
}

impl ScalarUDFImpl for Choice {
    fn name(&self) -> &str {
        match self.first {
            First::Selector => "choose",
            First::Value => "first_not_null",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("the result of {} is given as a field", self.name())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(Arc::new(self.result(call.arg_fields)))
    }

    fn short_circuits(&self) -> bool {
        true
    }

    fn should_evaluate_const(&self, _: &[&ScalarValue]) -> bool {
        false
    }

    fn simplify(
        &self,
        mut arguments: Vec<Expr>,
        context: &SimplifyContext,
    ) -> Result<ExprSimplifyResult> {
        let field_of = |expr: &Expr| Ok(expr.to_field(context.schema().as_ref())?.1);
        let result =
            self.result(&arguments.iter().map(field_of).collect::<Result<Vec<FieldRef>>>()?);
        let mut inputs = Vec::new();
        let branches = arguments.drain(1..).map(|branch| take_inputs(branch, &mut inputs));
        let branches = branches.collect::<Result<Vec<Expr>>>()?;

        let numbered = |(at, input): (usize, &Expr)| {
            Ok(Field::clone(&*field_of(input)?).with_name(at.to_string()).with_nullable(true))
        };
        let schema = Arc::new(Schema::new(
            inputs.iter().enumerate().map(numbered).collect::<Result<Vec<Field>>>()?,
        ));
        let (columns, mut properties) =
            (DFSchema::try_from(schema.clone())?, ExecutionProps::new());
        properties.config_options = Some(context.config_options().clone());
        let compile = |branch| {
            create_physical_expr(branch, &columns, &properties, &PhysicalPlanningContext::default())
        };
        let compiled = branches.iter().map(compile).collect::<Result<_>>()?;

        let mut digest = DefaultHasher::new();
        branches.hash(&mut digest);
        let name = format!("{}_{:016x}", self.name(), digest.finish());
        arguments.extend(inputs);
        let kernel = CompiledChoice { name, first: self.first, result, branches, compiled, schema };
        Ok(ExprSimplifyResult::Simplified(call(kernel, arguments)))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("the optimizer compiles the branches of {}", self.name())
    }
}

/// Moves what the optimizer must still see from `branch` to `inputs`, and leaves a column that is named by its position.
fn take_inputs(branch: Expr, inputs: &mut Vec<Expr>) -> Result<Expr> {
    branch
        .transform_down(|part| {
            let is_input = match &part {
                Expr::ScalarFunction(call) => {
                    call.func.signature().volatility != Volatility::Immutable
                }
                Expr::Column(_)
                | Expr::OuterReferenceColumn(..)
                | Expr::Placeholder(_)
                | Expr::ScalarVariable(..)
                | Expr::ScalarSubquery(_)
                | Expr::InSubquery(_)
                | Expr::SetComparison(_)
                | Expr::Exists(_)
                | Expr::AggregateFunction(_)
                | Expr::WindowFunction(_)
                | Expr::HigherOrderFunction(_)
                | Expr::LambdaVariable(_) => true,
                _ => false,
            };
            if !is_input {
                return Ok(Transformed::no(part));
            }
            let known =
                inputs.iter().position(|input| *input == part).filter(|_| !part.is_volatile());
            let at = known.unwrap_or_else(|| {
                inputs.push(part);
                inputs.len() - 1
            });
            Ok(Transformed::new(
                Expr::Column(Column::new_unqualified(at.to_string())),
                true,
                TreeNodeRecursion::Jump,
            ))
        })
        .data()
}

#[derive(Debug)]
struct CompiledChoice {
    /// It has a hash of the branches, because the optimizer takes two expressions with one name for the same column.
    name: String,
    first: First,
    result: Field,
    branches: Vec<Expr>,
    compiled: Vec<Arc<dyn PhysicalExpr>>,
    /// The arguments after the first, as the branches read them.
    schema: SchemaRef,
}

impl PartialEq for CompiledChoice {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.branches == other.branches
    }
}

impl Eq for CompiledChoice {}

impl Hash for CompiledChoice {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl CompiledChoice {
    /// The values of `branch` in some rows of `inputs`.
    fn evaluate(
        &self,
        branch: &dyn PhysicalExpr,
        inputs: &[ArrayRef],
        rows: &UInt32Array,
    ) -> Result<ArrayRef> {
        let narrowed = |(input, field): (&ArrayRef, &FieldRef)| match rows.len() == input.len() {
            true => cast(input, field.data_type()),
            false => cast(&take(input, rows, None)?, field.data_type()),
        };
        let columns =
            inputs.iter().zip(self.schema.fields()).map(narrowed).collect::<Result<_, _>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows.len()));
        branch
            .evaluate(&RecordBatch::try_new_with_options(self.schema.clone(), columns, &options)?)?
            .into_array(rows.len())
    }
}

impl Kernel for CompiledChoice {
    fn name(&self) -> &str {
        &self.name
    }

    fn result(&self, _: &[FieldRef]) -> Result<Field> {
        Ok(self.result.clone())
    }

    fn is_strict(&self) -> bool {
        false
    }

    fn invoke(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_arrays(&call.args, |arguments| {
            let (first, inputs, data_type) =
                (&arguments[0], &arguments[1..], self.result.data_type());
            let selector =
                (self.first == First::Selector).then(|| first.as_primitive::<Int64Type>());
            // Each row's array among `parts`, and its position there. The first part is the NULL of the rows without a value.
            let (mut picks, mut parts) =
                (vec![(0, 0); first.len()], vec![new_null_array(data_type, 1)]);
            let mut open: Vec<u32> = (0..first.len() as u32).collect();
            let mut settle = |open: &mut Vec<u32>, rows: &[u32], values: &ArrayRef| -> Result<()> {
                let nulls = values.logical_nulls();
                for (at, row) in rows.iter().enumerate() {
                    if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(at)) {
                        picks[*row as usize] = (parts.len(), at);
                    }
                }
                open.retain(|row| picks[*row as usize].0 == 0);
                parts.push(cast(values, data_type)?);
                Ok(())
            };
            if selector.is_none() {
                let all = open.clone();
                settle(&mut open, &all, first)?;
            }
            for (number, branch) in (0..).zip(&self.compiled) {
                let takes_it = |row: &u32| {
                    selector.is_none_or(|selector| selector.value(*row as usize) == number)
                };
                let rows = UInt32Array::from_iter_values(
                    open.iter().copied().filter(takes_it).collect::<Vec<u32>>(),
                );
                if !rows.is_empty() {
                    settle(
                        &mut open,
                        rows.values(),
                        &self.evaluate(branch.as_ref(), inputs, &rows)?,
                    )?;
                }
            }
            Ok(interleave(&parts.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>(), &picks)?)
        })
    }
}
