//! The change rule for joins.
//!
//! Call the inputs L and R, where L is the *preserved* side: the side whose rows an outer, semi or
//! anti join returns. For an inner join it is the left input. The delta of the join is
//!
//! `ΔL ⋈ R_old + (L_new ⋈ R_new − L_new ⋈ R_old)`
//!
//! The first term is the effect of L's delta, and the second is the effect of R's. The second term
//! is zero except for the keys in ΔR, and for an inner join it simplifies to `L_new ⋈ ΔR`.
//!
//! A join keeps no state. It probes L for the keys in ΔR, and R for the keys of the L rows
//! involved. Probes return current rows, so `R_old` is computed as `R_new − ΔR`.

use std::iter::successors;

use datafusion::arrow::array::{Array, RecordBatch, UInt32Array};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::NullEquality;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{self, Expr, JoinType};
use foldhash::{HashMap, HashMapExt};
use fragmenta::Result;
use fragmenta_provider::{from_datafusion, nullable};

use super::evaluation::{Evaluation, cast_like};
use super::keys::{Keys, without_null};
use super::node::{Node, all_physical, no_rule, physical};
use super::weighted::{
    Encoded, Physical, WeightedRows, batch_of, evaluate, evaluate_predicate, take_rows,
};

/// The estimated memory for one pair of matching rows, which counts toward the size limit.
const PAIR_BYTES: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Inner,
    Outer,
    Semi,
    Anti,
}

pub(super) struct Join {
    kind: Kind,
    /// The index of the input that is L.
    preserved: usize,
    /// The join key expressions of each input. `compiled` holds their executable form.
    keys: [Vec<Expr>; 2],
    compiled: [Vec<Physical>; 2],
    nulls_match: bool,
    /// The columns of both inputs, over which `filter` is evaluated.
    pair_schema: SchemaRef,
    /// The rest of the join condition, which a pair with equal keys must also satisfy.
    filter: Option<Physical>,
}

impl Join {
    pub(super) fn new(join: &logical_expr::Join, session: &SessionState) -> Result<Self> {
        let (kind, preserved) = match join.join_type {
            _ if join.null_aware => return Err(no_rule("NOT IN with a subquery")),
            JoinType::Inner => (Kind::Inner, 0),
            JoinType::Left => (Kind::Outer, 0),
            JoinType::Right => (Kind::Outer, 1),
            JoinType::LeftSemi => (Kind::Semi, 0),
            JoinType::RightSemi => (Kind::Semi, 1),
            JoinType::LeftAnti => (Kind::Anti, 0),
            JoinType::RightAnti => (Kind::Anti, 1),
            other => return Err(no_rule(&format!("a {other} join"))),
        };
        let (left, right): (Vec<Expr>, Vec<Expr>) = join.on.iter().cloned().unzip();
        let pair_schema = join.left.schema().join(join.right.schema()).map_err(from_datafusion)?;
        Ok(Self {
            kind,
            preserved,
            compiled: [
                all_physical(&left, join.left.schema(), session)?,
                all_physical(&right, join.right.schema(), session)?,
            ],
            keys: [left, right],
            nulls_match: join.null_equality == NullEquality::NullEqualsNull,
            filter: join
                .filter
                .as_ref()
                .map(|filter| physical(filter, &pair_schema, session))
                .transpose()?,
            pair_schema: nullable(pair_schema.as_arrow()),
        })
    }

    /// Returns the delta of the join, by the formula in the module's documentation.
    pub(super) fn delta(
        &self,
        evaluation: &mut Evaluation<'_>,
        node: &Node,
    ) -> Result<WeightedRows> {
        let deltas = [evaluation.delta(&node.inputs[0])?, evaluation.delta(&node.inputs[1])?];
        let (preserved, other) = (&deltas[self.preserved], &deltas[1 - self.preserved]);
        // The rows of `L_new` whose keys are in ΔR.
        let affected = self.probe_matches(evaluation, node, self.preserved, &other.rows)?;
        let to_match =
            if self.kind == Kind::Inner { preserved.clone() } else { preserved.plus(&affected)? };
        // `R_new` and `R_old`, complete for the keys that the two terms need.
        let new = self.probe_matches(evaluation, node, 1 - self.preserved, &to_match.rows)?;
        let old = new.plus(&other.negated())?;

        let join = |preserved: &WeightedRows, other: &WeightedRows| {
            self.join(evaluation, node, preserved, other)
        };
        let from_other = match self.kind {
            Kind::Inner => join(&affected, other)?,
            _ => join(&affected, &new)?.plus(&join(&affected, &old)?.negated())?,
        };
        let from_preserved = join(preserved, &old)?;
        // The two terms can contain a pair of rows that never existed at the same time, with
        // opposite weights. Cancel such pairs here, before an expression above can fail on one.
        if from_other.is_empty() && other.is_empty() {
            Ok(from_preserved)
        } else {
            from_preserved.plus(&from_other)?.consolidated()
        }
    }

    /// Returns the join's current rows that have one of `keys`, and possibly others. Probes L,
    /// directly or through the matching rows of R, and joins the result with R.
    pub(super) fn probe_superset(
        &self,
        evaluation: &Evaluation<'_>,
        node: &Node,
        keys: &Keys,
    ) -> Result<WeightedRows> {
        let keys_of = |side: usize| {
            let input = &node.inputs[side];
            let has_both = matches!(self.kind, Kind::Inner | Kind::Outer);
            let first = if has_both { side * node.inputs[0].schema.fields().len() } else { 0 };
            let input_index = |index: usize| {
                index.checked_sub(first).filter(|index| {
                    *index < input.schema.fields().len() && (has_both || side == self.preserved)
                })
            };
            keys.rewrite_for_input(node.plan.schema(), |index| {
                Some(input.column(input_index(index)?))
            })
        };
        // An outer join pads an unmatched row with NULLs, and a probe of R would not find that row.
        // So use a key of R only if such a row cannot have it.
        let excludes_unmatched = |expr: &Expr, values: &_| {
            self.kind == Kind::Inner
                || (expr.try_as_col().is_some() && Array::logical_null_count(values) == 0)
        };
        let (preserved_keys, other_keys) =
            (keys_of(self.preserved), keys_of(1 - self.preserved).retain(excludes_unmatched));
        let preserved = match preserved_keys.exprs.is_empty() && !other_keys.exprs.is_empty() {
            true => self.probe_matches(
                evaluation,
                node,
                self.preserved,
                &evaluation.probe(&node.inputs[1 - self.preserved], &other_keys)?.rows,
            )?,
            false => evaluation.probe(&node.inputs[self.preserved], &preserved_keys)?,
        };
        self.join(
            evaluation,
            node,
            &preserved,
            &self.probe_matches(evaluation, node, 1 - self.preserved, &preserved.rows)?,
        )
    }

    /// Probes the input `side` for the rows whose join key matches one of `rows`, which come from
    /// the other input.
    fn probe_matches(
        &self,
        evaluation: &Evaluation<'_>,
        node: &Node,
        side: usize,
        rows: &RecordBatch,
    ) -> Result<WeightedRows> {
        if rows.num_rows() == 0 {
            return Ok(WeightedRows::empty(&node.inputs[side].schema));
        }
        let keys = Keys::new(
            self.keys[side].clone(),
            &evaluate(&self.compiled[1 - side], rows)?,
            self.nulls_match,
        )?;
        evaluation.probe(&node.inputs[side], &keys)
    }

    /// Joins weighted rows of L with weighted rows of R. The weight of a pair is the product of its
    /// rows' weights. A row of L is unmatched if the weights of its matches sum to zero.
    fn join(
        &self,
        evaluation: &Evaluation<'_>,
        node: &Node,
        preserved: &WeightedRows,
        other: &WeightedRows,
    ) -> Result<WeightedRows> {
        if preserved.is_empty() {
            return Ok(WeightedRows::empty(&node.schema));
        }
        let mut pairs = self.pairs(evaluation, preserved, other)?;
        if let Some(filter) = &self.filter {
            let (passes, mut row) =
                (evaluate_predicate(filter, &self.paired_columns(preserved, other, &pairs)?)?, 0..);
            pairs.retain(|_| {
                row.next().is_some_and(|row| passes.is_valid(row) && passes.value(row))
            });
        }
        let mut match_weights = vec![0; preserved.weights.len()];
        let weight_of =
            |partner: Option<u32>| partner.map_or(1, |partner| other.weights[partner as usize]);
        pairs.iter().for_each(|(row, partner)| match_weights[*row as usize] += weight_of(*partner));
        match self.kind {
            Kind::Semi | Kind::Anti => {
                let kept = preserved
                    .retain(|row| (match_weights[row] > 0) == (self.kind == Kind::Semi))?;
                return kept.clone().with_columns(&node.schema, kept.rows.columns());
            }
            Kind::Outer => pairs.extend(
                (0..)
                    .zip(&match_weights)
                    .filter(|(_, count)| **count == 0)
                    .map(|(row, _)| (row, None)),
            ),
            Kind::Inner => {}
        }
        let weights = pairs
            .iter()
            .map(|(row, partner)| preserved.weights[*row as usize] * weight_of(*partner))
            .collect();
        Ok(WeightedRows {
            rows: batch_of(
                &node.schema,
                self.paired_columns(preserved, other, &pairs)?.columns(),
                pairs.len(),
            )?,
            weights,
        })
    }

    /// Returns the indexes of each pair of rows whose join keys are equal.
    fn pairs(
        &self,
        evaluation: &Evaluation<'_>,
        preserved: &WeightedRows,
        other: &WeightedRows,
    ) -> Result<Vec<(u32, Option<u32>)>> {
        let preserved_keys = evaluate(&self.compiled[self.preserved], &preserved.rows)?;
        let other_keys =
            cast_like(&preserved_keys, evaluate(&self.compiled[1 - self.preserved], &other.rows)?)?;
        let has_no_null = without_null(&other_keys);
        let (preserved_keys, other_keys) =
            (Encoded::keys(&preserved_keys)?, Encoded::keys(&other_keys)?);
        // A chained hash table: `first` holds the first row with each key, and `next` links the
        // rest.
        let mut next = vec![None; other.weights.len()];
        let mut first = HashMap::with_capacity(next.len());
        for row in (0..next.len()).rev().filter(|row| self.nulls_match || has_no_null(*row)) {
            next[row] = first.insert(other_keys.get(row), row as u32);
        }
        let mut pairs = Vec::with_capacity(preserved.weights.len());
        for row in 0..preserved.weights.len() {
            let partners = successors(first.get(preserved_keys.get(row)).copied(), |index| {
                next[*index as usize]
            });
            pairs.extend(partners.map(|partner| (row as u32, Some(partner))));
            evaluation.check_size(pairs.len() * PAIR_BYTES)?;
        }
        Ok(pairs)
    }

    /// Returns the columns of both rows of each pair, in the order of the join's inputs.
    fn paired_columns(
        &self,
        preserved: &WeightedRows,
        other: &WeightedRows,
        pairs: &[(u32, Option<u32>)],
    ) -> Result<RecordBatch> {
        let preserved_rows = UInt32Array::from_iter_values(pairs.iter().map(|(row, _)| *row));
        let mut sides = [
            take_rows(preserved.rows.columns(), &preserved_rows)?,
            take_rows(other.rows.columns(), &pairs.iter().map(|(_, row)| *row).collect())?,
        ];
        sides.rotate_left(self.preserved);
        batch_of(&self.pair_schema, &sides.concat(), pairs.len())
    }
}
