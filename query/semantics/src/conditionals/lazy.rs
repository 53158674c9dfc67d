//! A function that evaluates each branch of a conditional only for the rows that take it.
//!
//! DataFusion evaluates all arguments of a function before it calls the function. So when the
//! optimizer simplifies a [`Choice`], the branches are compiled and stored inside a
//! [`CompiledChoice`], whose arguments are only the inputs that the branches read.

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

/// The meaning of the first argument of a [`Choice`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum FirstArgument {
    /// The index of the branch to take. The result is NULL if no branch has that index.
    Selector,
    /// The result itself. Where it is NULL, the branches are tried in order, as in `COALESCE`.
    Value,
}

/// A conditional that is not yet compiled. Every argument after the first is a branch, already cast
/// to the result type.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Choice {
    first: FirstArgument,
    signature: Signature,
}

impl Choice {
    pub(super) fn call(first: FirstArgument, arguments: Vec<Expr>) -> Expr {
        ScalarUDF::new_from_impl(Self {
            first,
            signature: Signature::variadic_any(Volatility::Immutable),
        })
        .call(arguments)
    }

    fn result(&self, arguments: &[FieldRef]) -> Field {
        match self.first {
            FirstArgument::Selector => {
                Field::new(self.name(), arguments[1].data_type().clone(), true)
            }
            // Cloning the field preserves an extension type, such as UUID.
            FirstArgument::Value => Field::clone(&arguments[0])
                .with_name(self.name())
                .with_nullable(arguments.iter().all(|argument| argument.is_nullable())),
        }
    }
}

impl ScalarUDFImpl for Choice {
    fn name(&self) -> &str {
        match self.first {
            FirstArgument::Selector => "choose",
            FirstArgument::Value => "first_not_null",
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
        let branches = arguments.drain(1..).map(|branch| extract_inputs(branch, &mut inputs));
        let branches = branches.collect::<Result<Vec<Expr>>>()?;

        let numbered = |(index, input): (usize, &Expr)| {
            Ok(Field::clone(&*field_of(input)?).with_name(index.to_string()).with_nullable(true))
        };
        let schema = Arc::new(Schema::new(
            inputs.iter().enumerate().map(numbered).collect::<Result<Vec<Field>>>()?,
        ));
        let columns = DFSchema::try_from(schema.clone())?;
        let mut properties = ExecutionProps::new();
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

/// Moves the subexpressions that must stay visible to the optimizer, such as columns, subqueries
/// and volatile calls, from `branch` to `inputs`. Each is replaced by a column whose name is its
/// index in `inputs`.
fn extract_inputs(branch: Expr, inputs: &mut Vec<Expr>) -> Result<Expr> {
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
            let index = known.unwrap_or_else(|| {
                inputs.push(part);
                inputs.len() - 1
            });
            Ok(Transformed::new(
                Expr::Column(Column::new_unqualified(index.to_string())),
                true,
                TreeNodeRecursion::Jump,
            ))
        })
        .data()
}

#[derive(Debug)]
struct CompiledChoice {
    /// Includes a hash of the branches, because the optimizer treats two expressions with the same
    /// name as the same column.
    name: String,
    first: FirstArgument,
    result: Field,
    branches: Vec<Expr>,
    compiled: Vec<Arc<dyn PhysicalExpr>>,
    /// The schema that the branches read: one column for each argument after the first.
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
    /// Evaluates `branch` for the given `rows` of `inputs`.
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
            let (first, inputs) = (&arguments[0], &arguments[1..]);
            let data_type = self.result.data_type();
            let selector =
                (self.first == FirstArgument::Selector).then(|| first.as_primitive::<Int64Type>());
            // `picks` holds the location of each row's result: an array in `parts`, and an index in
            // that array. The first array is a single NULL, for the rows that have no result.
            let mut picks = vec![(0, 0); first.len()];
            let mut parts = vec![new_null_array(data_type, 1)];
            let mut pending: Vec<u32> = (0..first.len() as u32).collect();
            let mut record_results =
                |pending: &mut Vec<u32>, rows: &[u32], values: &ArrayRef| -> Result<()> {
                    let nulls = values.logical_nulls();
                    for (index, row) in rows.iter().enumerate() {
                        if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(index)) {
                            picks[*row as usize] = (parts.len(), index);
                        }
                    }
                    pending.retain(|row| picks[*row as usize].0 == 0);
                    parts.push(cast(values, data_type)?);
                    Ok(())
                };
            if selector.is_none() {
                let all = pending.clone();
                record_results(&mut pending, &all, first)?;
            }
            for (number, branch) in (0..).zip(&self.compiled) {
                let takes_branch = |row: &u32| {
                    selector.is_none_or(|selector| selector.value(*row as usize) == number)
                };
                let rows = UInt32Array::from_iter_values(
                    pending.iter().copied().filter(takes_branch).collect::<Vec<u32>>(),
                );
                if !rows.is_empty() {
                    record_results(
                        &mut pending,
                        rows.values(),
                        &self.evaluate(branch.as_ref(), inputs, &rows)?,
                    )?;
                }
            }
            Ok(interleave(&parts.iter().map(AsRef::as_ref).collect::<Vec<&dyn Array>>(), &picks)?)
        })
    }
}
