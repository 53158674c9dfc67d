//! Answers `ORDER BY` a distance with a `LIMIT` from a vector index, in a session that has set `approximate_order`.

use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::Session;
use datafusion::common::Result;
use datafusion::logical_expr::{Expr, SortExpr};
use fragmenta::{Metric, VectorQuery};
use fragmenta_filter::Lists;
use fragmenta_semantics::bare_sort_key;

use super::lateral_search::vectors_of;
use super::{Provider, SearchProvider, TopK};
use crate::errors::to_datafusion;
use crate::settings::Settings;

impl Provider {
    /// Returns a search for the first rows of the order that was pushed into this scan, if one can stand in for it.
    pub(super) fn nearest(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
    ) -> Result<Option<SearchProvider>> {
        let is_allowed =
            Settings::of(state.config_options()).approximate_order && self.subset.is_none();
        let [TopK { order, rows, is_sort: true }] = &self.top_ks[..] else { return Ok(None) };
        let Some(query) =
            order.first().filter(|_| is_allowed).and_then(|key| self.query_for(state, key))
        else {
            return Ok(None);
        };
        let schema = projection.map_or(Ok(self.schema.as_ref().clone()), |projection| {
            self.schema.project(projection)
        })?;
        let names = schema.fields().iter().map(|field| field.name());
        if names.clone().any(|name| ["_score", "_distance"].contains(&name.as_str())) {
            return Ok(None);
        }
        let mut search = self.snapshot.search(query, *rows).select(names);
        if !filters.is_empty() {
            search = search.filter(self.predicate(state, filters)?);
        }
        SearchProvider::new(self.snapshot.clone(), search, *rows, &[])
            .map(Some)
            .map_err(to_datafusion)
    }

    /// Returns the query that `key` sorts by, if it puts the nearest rows first and the column has an index for it.
    fn query_for(&self, state: &dyn Session, key: &SortExpr) -> Option<VectorQuery> {
        let Expr::ScalarFunction(call) = bare_sort_key(&key.expr) else { return None };
        let metric = match (call.name(), key.asc) {
            ("array_distance", true) => Metric::L2,
            ("cosine_distance", true) => Metric::Cosine,
            ("inner_product", false) => Metric::InnerProduct,
            _ => return None,
        };
        let ([Expr::Literal(vector, _), column] | [column, Expr::Literal(vector, _)]) =
            &call.args[..]
        else {
            return None;
        };
        let column = self.translator(state).operands.exactly(without_float_casts(column))?;
        let mut query =
            VectorQuery::new(column, vectors_of(&vector.to_array().ok()?).ok()?.pop()??);
        query.metric = Some(metric);
        self.snapshot.has_vector_index(query.column.clone(), metric).then_some(query)
    }
}

/// Removes the casts to a list of doubles that a distance function's arguments get.
fn without_float_casts(expr: &Expr) -> &Expr {
    match expr {
        Expr::Cast(cast)
            if Lists::element_type(cast.field.data_type()).is_some_and(DataType::is_floating) =>
        {
            without_float_casts(&cast.expr)
        }
        other => other,
    }
}
