//! Which rows a rule asks for: those in which some expressions have one of some values.

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, DataFusionError, ScalarValue, plan_datafusion_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, lit};
use foldhash::{HashSet, HashSetExt};
use fragmenta::{Predicate, Result, Snapshot, Value, col};
use fragmenta_provider::{Provider, from_datafusion};

use super::weighted::{Encoded, taken};

/// Rows that can be looked up.
pub(crate) trait Keyed {
    /// All that have one of `keys`, whose expressions name columns without a qualifier, and perhaps others.
    fn find(&self, keys: &Keys, state: &SessionState) -> Result<Vec<RecordBatch>>;
}

/// With no expression, every row has it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Keys {
    pub(crate) exprs: Vec<Expr>,
    /// One column for each expression.
    pub(crate) values: Vec<ArrayRef>,
}

impl Keys {
    /// The distinct rows of `values`. Those with a NULL are left out, unless `nulls_match`.
    pub(crate) fn new(exprs: Vec<Expr>, values: &[ArrayRef], nulls_match: bool) -> Result<Self> {
        let rows = 0..values.first().map_or(0, Array::len);
        let (encoded, mut seen, is_whole) =
            (Encoded::keys(values)?, HashSet::with_capacity(rows.len()), without_null(values));
        let distinct =
            rows.filter(|row| (nulls_match || is_whole(*row)) && seen.insert(encoded.get(*row)));
        Ok(Self { exprs, values: taken(values, &distinct.map(|row| row as u32).collect())? })
    }

    /// The number of keys, unless every row is asked for.
    pub(crate) fn count(&self) -> Option<usize> {
        self.values.first().map(Array::len)
    }

    /// Those of its expressions that `keeps` picks, with their values. That asks for the same rows, or more.
    pub(crate) fn only(&self, keeps: impl Fn(&Expr, &ArrayRef) -> bool) -> Self {
        let (exprs, values) = self
            .exprs
            .iter()
            .cloned()
            .zip(self.values.clone())
            .filter(|(expr, values)| keeps(expr, values))
            .unzip();
        Self { exprs, values }
    }

    /// The same over an input, where the columns of `schema` come from `source`. One that it lacks costs its expression.
    pub(crate) fn onto(&self, schema: &DFSchema, source: impl Fn(usize) -> Option<Expr>) -> Self {
        let replace = |expr: Expr| match &expr {
            Expr::Column(column) => source(schema.index_of_column(column)?)
                .map(Transformed::yes)
                .ok_or_else(|| plan_datafusion_err!("{column} is elsewhere")),
            _ => Ok(Transformed::no(expr)),
        };
        let moved = self.exprs.iter().zip(&self.values).filter_map(|(expr, values)| {
            let expr = expr.clone().transform_up(replace).ok()?.data.unalias_nested().data;
            expr.any_column_refs().then(|| (expr, values.clone()))
        });
        let (exprs, values) = moved.unzip();
        Self { exprs, values }
    }

    /// What a table's indexes can answer, and all rows with these keys pass. With many keys, a plain scan is quicker.
    pub(crate) fn predicate(
        &self,
        table: &Snapshot,
        state: &SessionState,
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
            let (expr, distinct) = (
                expr.clone(),
                Self::new(Vec::new(), std::slice::from_ref(values), false)?.values.remove(0),
            );
            if distinct.len() as u64 > 1 + table.row_count() / 4 {
                continue;
            }
            let has_null = values.logical_null_count() > 0;
            let stored =
                expr.try_as_col().and_then(|column| table.schema().fields().find(&column.name));
            filters.push(match stored.filter(|(_, field)| field.data_type() == data_type) {
                // This spares each key its way through a literal.
                Some((_, field)) => {
                    let keys = (0..distinct.len()).filter_map(|row| Value::at(&distinct, row));
                    let nulls = has_null.then(|| col(field.name()).is_null());
                    Predicate::any(nulls.into_iter().chain([col(field.name()).is_in(keys)]))
                }
                None => listed(expr, &distinct, has_null)
                    .and_then(|filter| Provider::new(table.clone()).predicate(state, &[filter]))
                    .map_err(from_datafusion)?,
            });
        }
        Ok((!filters.is_empty()).then(|| Predicate::all(filters)))
    }
}

/// Whether `expr` is one of `values`, or with `has_null` also NULL.
fn listed(expr: Expr, values: &ArrayRef, has_null: bool) -> Result<Expr, DataFusionError> {
    let literals = (0..values.len()).map(|row| ScalarValue::try_from_array(values, row).map(lit));
    let listed = expr.clone().in_list(literals.collect::<Result<_, _>>()?, false);
    Ok(match (values.len(), has_null) {
        (0, _) => expr.is_null(),
        (_, false) => listed,
        _ => listed.or(expr.is_null()),
    })
}

/// Tells the rows that have no NULL.
pub(super) fn without_null(columns: &[ArrayRef]) -> impl Fn(usize) -> bool + use<> {
    let nulls: Vec<_> = columns.iter().filter_map(|values| values.logical_nulls()).collect();
    move |row| nulls.iter().all(|nulls| nulls.is_valid(row))
}
