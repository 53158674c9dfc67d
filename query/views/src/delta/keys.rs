//! The keys of a probe, and their translation into a filter that a table's indexes can serve.

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, DataFusionError, ScalarValue, plan_datafusion_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, lit};
use foldhash::{HashSet, HashSetExt};
use fragmenta::{Predicate, Result, Snapshot, Value, col};
use fragmenta_provider::{Provider, from_datafusion};

use super::weighted::{Encoded, take_rows};

/// Stored rows that can be probed, such as an aggregate's state in a table or in memory.
pub(crate) trait Probe {
    /// Returns all rows that have one of `keys`, and possibly others. The key expressions must use
    /// unqualified column names.
    fn find(&self, keys: &Keys, session: &SessionState) -> Result<Vec<RecordBatch>>;
}

/// The keys of a probe. A row matches if `exprs` evaluate to one of the rows of `values`. With no
/// expressions, every row matches.
#[derive(Clone, Debug, Default)]
pub(crate) struct Keys {
    pub(crate) exprs: Vec<Expr>,
    /// One column for each expression.
    pub(crate) values: Vec<ArrayRef>,
}

impl Keys {
    /// Creates keys from the distinct rows of `values`. Omits rows with a NULL unless
    /// `nulls_match`.
    pub(crate) fn new(exprs: Vec<Expr>, values: &[ArrayRef], nulls_match: bool) -> Result<Self> {
        let rows = 0..values.first().map_or(0, Array::len);
        let encoded = Encoded::keys(values)?;
        let mut seen = HashSet::with_capacity(rows.len());
        let has_no_null = without_null(values);
        let distinct =
            rows.filter(|row| (nulls_match || has_no_null(*row)) && seen.insert(encoded.get(*row)));
        Ok(Self { exprs, values: take_rows(values, &distinct.map(|row| row as u32).collect())? })
    }

    /// Returns the number of keys, or `None` if every row matches.
    pub(crate) fn count(&self) -> Option<usize> {
        self.values.first().map(Array::len)
    }

    /// Keeps only the expressions that `keeps` accepts. The result matches the same rows or more.
    pub(crate) fn retain(&self, keeps: impl Fn(&Expr, &ArrayRef) -> bool) -> Self {
        let (exprs, values) = self
            .exprs
            .iter()
            .cloned()
            .zip(self.values.clone())
            .filter(|(expr, values)| keeps(expr, values))
            .unzip();
        Self { exprs, values }
    }

    /// Rewrites the keys in terms of an operator's input. `source` returns the input expression for
    /// each column of `schema`. An expression that cannot be rewritten is dropped, so the result
    /// matches the same rows or more.
    pub(crate) fn rewrite_for_input(
        &self,
        schema: &DFSchema,
        source: impl Fn(usize) -> Option<Expr>,
    ) -> Self {
        let replace = |expr: Expr| match &expr {
            Expr::Column(column) => source(schema.index_of_column(column)?)
                .map(Transformed::yes)
                .ok_or_else(|| plan_datafusion_err!("{column} is not in this input")),
            _ => Ok(Transformed::no(expr)),
        };
        let moved = self.exprs.iter().zip(&self.values).filter_map(|(expr, values)| {
            let expr = expr.clone().transform_up(replace).ok()?.data.unalias_nested().data;
            expr.any_column_refs().then(|| (expr, values.clone()))
        });
        let (exprs, values) = moved.unzip();
        Self { exprs, values }
    }

    /// Returns a filter that every matching row of `table` passes, for its indexes to serve. Skips
    /// an expression that has more distinct values than a quarter of the table's rows, because a
    /// plain scan is then faster. Returns `None` if no expression is left.
    pub(crate) fn predicate(
        &self,
        table: &Snapshot,
        session: &SessionState,
    ) -> Result<Option<Predicate>> {
        let mut filters = Vec::new();
        for (expr, values) in self.exprs.iter().zip(&self.values) {
            let data_type = values.data_type();
            if data_type.is_nested()
                || data_type.is_null()
                || (data_type.is_floating() && expr.try_as_col().is_none())
            {
                continue;
            }
            let expr = expr.clone();
            let distinct =
                Self::new(Vec::new(), std::slice::from_ref(values), false)?.values.remove(0);
            if distinct.len() as u64 > 1 + table.estimated_rows() / 4 {
                continue;
            }
            let has_null = values.logical_null_count() > 0;
            let stored =
                expr.try_as_col().and_then(|column| table.schema().fields().find(&column.name));
            filters.push(match stored.filter(|(_, field)| field.data_type() == data_type) {
                // For a plain column, build the predicate directly, which avoids creating a
                // DataFusion literal for each key.
                Some((_, field)) => {
                    let keys = (0..distinct.len()).filter_map(|row| Value::at(&distinct, row));
                    let nulls = has_null.then(|| col(field.name()).is_null());
                    Predicate::any(nulls.into_iter().chain([col(field.name()).is_in(keys)]))
                }
                None => in_list_filter(expr, &distinct, has_null)
                    .and_then(|filter| Provider::new(table.clone()).predicate(session, &[filter]))
                    .map_err(from_datafusion)?,
            });
        }
        Ok((!filters.is_empty()).then(|| Predicate::all(filters)))
    }
}

/// Builds `expr IN (values)`, with `OR expr IS NULL` if `has_null`.
fn in_list_filter(expr: Expr, values: &ArrayRef, has_null: bool) -> Result<Expr, DataFusionError> {
    let literals = (0..values.len()).map(|row| ScalarValue::try_from_array(values, row).map(lit));
    let in_list_filter = expr.clone().in_list(literals.collect::<Result<_, _>>()?, false);
    Ok(match (values.len(), has_null) {
        (0, _) => expr.is_null(),
        (_, false) => in_list_filter,
        _ => in_list_filter.or(expr.is_null()),
    })
}

/// Returns a test of whether a row has no NULL in `columns`.
pub(super) fn without_null(columns: &[ArrayRef]) -> impl Fn(usize) -> bool + use<> {
    let nulls: Vec<_> = columns.iter().filter_map(|values| values.logical_nulls()).collect();
    move |row| nulls.iter().all(|nulls| nulls.is_valid(row))
}
