//! Estimates how many rows a plan returns.
//!
//! A scan's estimate comes from a sample. A join of two inputs returns the product of their rows, divided by the number
//! of distinct values that the key has in the tables that it comes from.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::{Column, JoinType};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, FetchType, LogicalPlan, TableScan};
use fragmenta::Snapshot;

use crate::table::{Provider, source_of};

/// The share of the rows that is assumed to pass a filter that cannot be sampled.
const GUESSED_SHARE: f64 = 0.25;

/// The number of items that a list is assumed to have.
const GUESSED_ITEMS: f64 = 4.0;

/// The column of a table that some values come from.
#[derive(Clone)]
struct Origin {
    table: Arc<Snapshot>,
    column: String,
}

impl Origin {
    fn table_rows(&self) -> f64 {
        self.table.estimated_rows() as f64
    }

    fn distinct_values(&self) -> Option<f64> {
        can_sample(&self.table).then(|| self.table.estimated_distinct_values(&self.column).ok())?
    }
}

/// On an object store, the requests for a sample would take longer than most joins.
fn can_sample(table: &Snapshot) -> bool {
    !table.table().database().store().is_remote()
}

#[derive(Clone)]
pub(super) struct Estimate {
    pub(super) rows: f64,
    origins: HashMap<Column, Origin>,
}

impl Estimate {
    /// Estimates any node but a join. Returns `None` if its size is unknown.
    pub(super) fn of(node: &LogicalPlan, inputs: &[Self], state: &SessionState) -> Option<Self> {
        use LogicalPlan::*;
        let computed = |rows: f64| Self { rows, origins: HashMap::new() };
        let scaled = |input: &Self, share: f64| Self { rows: input.rows * share, ..input.clone() };
        Some(match (node, inputs) {
            (TableScan(scan), _) => Self::of_scan(scan, state)?,
            (Values(values), _) => computed(values.values.len() as f64),
            (EmptyRelation(_), _) => computed(1.0),
            (Union(_), _) => computed(inputs.iter().map(|input| input.rows).sum()),
            (Projection(projection), [input]) => input.mapped(&projection.expr, node),
            (SubqueryAlias(alias), [input]) => {
                let columns = alias.input.schema().columns().into_iter().map(Expr::Column);
                input.mapped(&Vec::from_iter(columns), node)
            }
            (Aggregate(aggregate), [input]) => {
                let distinct = |key: &Expr| input.distinct_values(key).unwrap_or(input.rows);
                let groups: f64 = aggregate.group_expr.iter().map(distinct).product();
                Self { rows: groups.min(input.rows), ..input.mapped(&aggregate.group_expr, node) }
            }
            (Limit(limit), [input]) => match limit.get_fetch_type() {
                Ok(FetchType::Literal(Some(rows))) => {
                    Self { rows: input.rows.min(rows as f64), ..input.clone() }
                }
                _ => input.clone(),
            },
            (Sort(sort), [input]) => Self {
                rows: input.rows.min(sort.fetch.unwrap_or(usize::MAX) as f64),
                ..input.clone()
            },
            (Filter(_), [input]) => scaled(input, GUESSED_SHARE),
            (Unnest(_), [input]) => scaled(input, GUESSED_ITEMS),
            (Window(_) | Distinct(_), [input]) => input.clone(),
            _ => return None,
        })
    }

    fn of_scan(scan: &TableScan, state: &SessionState) -> Option<Self> {
        let provider = source_of::<Provider>(scan)?;
        let table = Arc::new(provider.snapshot().clone());
        let sampled = || {
            let filter = provider.predicate(state, &scan.filters).ok()?;
            table.scan().filter(filter).estimated_rows().ok()
        };
        let all = provider.estimated_rows() as f64;
        let rows = match scan.filters.is_empty() {
            true => all,
            false => {
                can_sample(&table).then(sampled).flatten().unwrap_or(all * GUESSED_SHARE).min(all)
            }
        };
        let origin =
            |column: Column| (column.clone(), Origin { table: table.clone(), column: column.name });
        Some(Self {
            rows: rows.min(scan.fetch.unwrap_or(usize::MAX) as f64),
            origins: scan.projected_schema.columns().into_iter().map(origin).collect(),
        })
    }

    /// Returns the estimate for `node`, whose first columns are `exprs` of these rows.
    fn mapped(&self, exprs: &[Expr], node: &LogicalPlan) -> Self {
        let origin = |(column, expr): (Column, &Expr)| Some((column, self.origin(expr)?.clone()));
        let origins = node.schema().columns().into_iter().zip(exprs).filter_map(origin).collect();
        Self { rows: self.rows, origins }
    }

    fn origin(&self, expr: &Expr) -> Option<&Origin> {
        match expr {
            Expr::Column(column) => self.origins.get(column),
            Expr::Alias(alias) => self.origin(&alias.expr),
            Expr::Cast(cast) => self.origin(&cast.expr),
            _ => None,
        }
    }

    fn distinct_values(&self, expr: &Expr) -> Option<f64> {
        self.origin(expr)?.distinct_values()
    }

    /// Returns the number of different keys that the two sides are expected to draw from.
    fn key_values(left: &Self, right: &Self, on: &[(Expr, Expr)]) -> f64 {
        /// The keys that join one pair of tables.
        struct Keys {
            tables: Option<[*const Snapshot; 2]>,
            /// The product of the keys' numbers of distinct values.
            product: f64,
            /// An upper bound on the number of their combinations.
            limit: f64,
        }
        let mut pairs: Vec<Keys> = Vec::new();
        for (left_key, right_key) in on {
            let origins = left.origin(left_key).zip(right.origin(right_key));
            let tables = origins.map(|(left, right)| [&left.table, &right.table].map(Arc::as_ptr));
            // A key of several columns usually identifies the rows of the smaller table.
            let most = origins.map_or(left.rows.min(right.rows), |(left, right)| {
                left.table_rows().min(right.table_rows())
            });
            let known =
                left.distinct_values(left_key).into_iter().chain(right.distinct_values(right_key));
            let values = known.reduce(f64::max).unwrap_or(most);
            match pairs.iter_mut().find(|pair| pair.tables == tables) {
                Some(Keys { product, limit, .. }) => {
                    (*product, *limit) = (*product * values, limit.max(values))
                }
                None => pairs.push(Keys { tables, product: values, limit: most.max(values) }),
            }
        }
        pairs.iter().map(|keys| keys.product.min(keys.limit).max(1.0)).product()
    }

    /// Estimates the number of rows of an inner join.
    pub(super) fn matches(left: &Self, right: &Self, on: &[(Expr, Expr)]) -> f64 {
        left.rows * right.rows / Self::key_values(left, right, on)
    }

    pub(super) fn of_join(
        left: &Self,
        right: &Self,
        on: &[(Expr, Expr)],
        join_type: JoinType,
        has_filter: bool,
    ) -> Self {
        let matches = Self::matches(left, right, on) * if has_filter { GUESSED_SHARE } else { 1.0 };
        let unmatched = |side: &Self| (side.rows - matches).max(side.rows * GUESSED_SHARE);
        let rows = match join_type {
            JoinType::Inner => matches,
            JoinType::Left => matches.max(left.rows),
            JoinType::Right => matches.max(right.rows),
            JoinType::Full => matches.max(left.rows).max(right.rows),
            JoinType::LeftSemi => matches.min(left.rows),
            JoinType::RightSemi => matches.min(right.rows),
            JoinType::LeftAnti => unmatched(left),
            JoinType::RightAnti => unmatched(right),
            JoinType::LeftMark => left.rows,
            JoinType::RightMark => right.rows,
        };
        let origins = left.origins.clone().into_iter().chain(right.origins.clone()).collect();
        Self { rows: rows.max(1.0), origins }
    }
}
