//! The defaults of a table's columns as expressions, for an `INSERT` that DataFusion plans by itself.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};

use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use fragmenta::Snapshot;

use crate::bridge::abandonable;
use crate::errors::to_datafusion;

/// Returns an expression for each column of `snapshot` that has a default.
pub(super) fn defaults_of(snapshot: &Snapshot) -> HashMap<String, Expr> {
    let has_default =
        |column: &&FieldRef| matches!(snapshot.column_default(column.name()), Ok(Some(_)));
    let call = |column: &FieldRef| {
        let signature = Signature::nullary(Volatility::Volatile);
        let function = DefaultOf { snapshot: snapshot.clone(), column: column.clone(), signature };
        (column.name().clone(), ScalarUDF::from(function).call(Vec::new()))
    };
    snapshot.schema().fields().iter().filter(has_default).map(call).collect()
}

#[derive(Debug)]
struct DefaultOf {
    snapshot: Snapshot,
    column: FieldRef,
    signature: Signature,
}

impl PartialEq for DefaultOf {
    fn eq(&self, other: &Self) -> bool {
        self.column == other.column
            && self.snapshot.table().object_id() == other.snapshot.table().object_id()
    }
}

impl Eq for DefaultOf {}

impl Hash for DefaultOf {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.column.hash(state);
    }
}

impl ScalarUDFImpl for DefaultOf {
    fn name(&self) -> &str {
        "default"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _arguments: &[DataType]) -> Result<DataType> {
        Ok(self.column.data_type().clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        // An identity may have to commit, which cannot be done on a thread of an async runtime.
        let (snapshot, column, count) =
            (self.snapshot.clone(), self.column.clone(), call.number_rows);
        let values = abandonable(self.snapshot.table().monitor(), move || {
            snapshot.default_values(column.name(), count)
        });
        values.map(ColumnarValue::Array).map_err(to_datafusion)
    }
}
