//! The compiler with which a handle evaluates formulas.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use fragmenta_filter::{Compiler, Expression, Formula};
use fragmenta_format::SEMANTICS;

use super::Settings;
use crate::{Database, Error, Result};

impl Database {
    /// Returns a handle that can evaluate formulas in computed columns and index keys. A handle
    /// without a compiler can still write such tables and read their stored cells.
    #[must_use]
    pub fn with_compiler(&self, compiler: Arc<dyn Compiler>) -> Self {
        self.with(Settings { compiler: Some(compiler), ..self.settings.clone() })
    }

    pub(crate) fn compiler(&self) -> Result<&dyn Compiler> {
        let compiler = self.settings.compiler.as_deref();
        compiler.ok_or_else(|| {
            Error::invalid("this handle has no compiler; see fragmenta_sql::with_sql")
        })
    }

    /// Compiles `formula` for a `schema` in which its inputs may have new types. The formula gets its new result type,
    /// and this release's semantics.
    pub(crate) fn recompile(
        &self,
        formula: &mut Formula,
        schema: &SchemaRef,
    ) -> Result<Arc<dyn Expression>> {
        formula.semantics = formula.semantics.max(SEMANTICS);
        let expression = self.compiler()?.compile(formula, schema).map_err(Error::invalid)?;
        let inputs = expression.columns().into_iter().map(|name| schema.index_of(&name));
        let inputs = inputs.collect::<Result<Vec<usize>, _>>()?;
        let no_rows = RecordBatch::new_empty(schema.clone()).project(&inputs)?;
        formula.data_type =
            expression.evaluate(&no_rows).map_err(Error::invalid)?.data_type().clone();
        Ok(expression)
    }
}
