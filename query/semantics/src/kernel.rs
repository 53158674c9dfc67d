//! A compact way to define the scalar functions that the corrections insert into plans.

use std::any::Any;
use std::fmt::Debug;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use datafusion::logical_expr_common::dyn_eq::{DynEq, DynHash};

/// A deterministic scalar function whose arguments are never coerced. [`function`] adapts it to
/// DataFusion's much larger `ScalarUDFImpl`.
pub(crate) trait Kernel: Any + Debug + DynEq + DynHash + Send + Sync {
    fn name(&self) -> &str;

    /// Returns the type and nullability of the result.
    fn result(&self, arguments: &[FieldRef]) -> Result<Field>;

    fn invoke(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue>;

    /// Returns whether a NULL argument always makes the result NULL.
    fn is_strict(&self) -> bool {
        true
    }

    /// Returns the range of argument values for which the function returns `result`. This lets an
    /// index serve a comparison with the function.
    fn preimage(
        &self,
        _argument: &Expr,
        _result: &Expr,
        _: &SimplifyContext,
    ) -> Option<PreimageResult> {
        None
    }
}

#[derive(Debug)]
struct Function {
    kernel: Box<dyn Kernel>,
    signature: Signature,
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        (*self.kernel).dyn_eq(&*other.kernel as &dyn Any)
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (*self.kernel).dyn_hash(state);
    }
}

pub(crate) fn function(kernel: impl Kernel) -> Arc<ScalarUDF> {
    let signature = Signature::variadic_any(Volatility::Immutable);
    Arc::new(ScalarUDF::new_from_impl(Function { kernel: Box::new(kernel), signature }))
}

pub(crate) fn call(kernel: impl Kernel, arguments: impl Into<Vec<Expr>>) -> Expr {
    Expr::ScalarFunction(ScalarFunction::new_udf(function(kernel), arguments.into()))
}

/// Returns the arguments of `expr`, if it calls a kernel of the type `K`.
pub(crate) fn arguments_of<K: Kernel>(expr: &Expr) -> Option<&[Expr]> {
    kernel_of::<K>(expr).map(|(_, arguments)| arguments)
}

/// Returns the kernel and the arguments of `expr`, if it calls a kernel of the type `K`.
pub(crate) fn kernel_of<K: Kernel>(expr: &Expr) -> Option<(&K, &[Expr])> {
    let Expr::ScalarFunction(ScalarFunction { func, args }) = expr else { return None };
    let kernel: &dyn Any = &*func.inner().downcast_ref::<Function>()?.kernel;
    Some((kernel.downcast_ref()?, args))
}

pub(crate) fn is_kernel(function: &ScalarUDF) -> bool {
    function.inner().downcast_ref::<Function>().is_some()
}

/// Returns the result field of a strict function, which is nullable only if an argument is.
pub(crate) fn strict_result(data_type: DataType, arguments: &[FieldRef]) -> Field {
    Field::new("", data_type, arguments.iter().any(|argument| argument.is_nullable()))
}

/// Calls `compute` with the arguments as arrays. If every argument is a scalar, the result is a
/// scalar too.
pub(crate) fn on_arrays(
    arguments: &[ColumnarValue],
    compute: impl FnOnce(&[ArrayRef]) -> Result<ArrayRef>,
) -> Result<ColumnarValue> {
    let result = compute(&ColumnarValue::values_to_arrays(arguments)?)?;
    Ok(match arguments.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_))) {
        true => ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?),
        false => ColumnarValue::Array(result),
    })
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.kernel.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("the result of {} is given as a field", self.name())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(Arc::new(self.kernel.result(call.arg_fields)?.with_name(self.name())))
    }

    fn is_strict(&self) -> bool {
        self.kernel.is_strict()
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        self.kernel.invoke(call)
    }

    fn preimage(
        &self,
        arguments: &[Expr],
        result: &Expr,
        context: &SimplifyContext,
    ) -> Result<PreimageResult> {
        Ok(self.kernel.preimage(&arguments[0], result, context).unwrap_or(PreimageResult::None))
    }
}
