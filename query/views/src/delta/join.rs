//! The delta rule for joins.
//!
//! With L the side whose rows it keeps and R the other, the change is `ΔL ⋈ R_old + L_new ⋈ R_new − L_new ⋈ R_old`.
//! The last two differ only for the keys in ΔR, and in an inner join come to `L_new ⋈ ΔR`. Each side is
//! read only for the keys of the other's change, and `R_old` is `R_new − ΔR`.

use std::iter::successors;

use datafusion::arrow::array::{Array, RecordBatch, UInt32Array};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::NullEquality;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{self, Expr, JoinType};
use foldhash::{HashMap, HashMapExt};
use fragmenta::Result;
use fragmenta_provider::{from_datafusion, nullable};

use super::keys::{Keys, without_null};
use super::node::{Node, all_physical, no_rule, physical};
use super::run::{Run, like};
use super::weighted::{Encoded, Physical, Weighted, evaluate, taken, test, typed};

/// What a pair of rows is taken to cost.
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
    /// Which input is L.
    lead: usize,
    /// For each input.
    keys: [Vec<Expr>; 2],
    compiled: [Vec<Physical>; 2],
    nulls_match: bool,
    /// The columns of both inputs, and what else a pair must pass.
    both: SchemaRef,
    filter: Option<Physical>,
}

impl Join {
    pub(super) fn new(join: &logical_expr::Join, state: &SessionState) -> Result<Self> {
        let (kind, lead) = match join.join_type {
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
        let both = join.left.schema().join(join.right.schema()).map_err(from_datafusion)?;
        Ok(Self {
            kind,
            lead,
            compiled: [
                all_physical(&left, join.left.schema(), state)?,
                all_physical(&right, join.right.schema(), state)?,
            ],
            keys: [left, right],
            nulls_match: join.null_equality == NullEquality::NullEqualsNull,
            filter: join
                .filter
                .as_ref()
                .map(|filter| physical(filter, &both, state))
                .transpose()?,
            both: nullable(both.as_arrow()),
        })
    }

    pub(super) fn change(&self, run: &mut Run<'_>, node: &Node) -> Result<Weighted> {
        let changes = [run.change(&node.inputs[0])?, run.change(&node.inputs[1])?];
        let (lead, other) = (&changes[self.lead], &changes[1 - self.lead]);
        let affected = self.partners(run, node, self.lead, &other.rows)?;
        let asking = if self.kind == Kind::Inner { lead.clone() } else { lead.plus(&affected)? };
        let new = self.partners(run, node, 1 - self.lead, &asking.rows)?;
        let old = new.plus(&other.negated())?;

        let join = |lead: &Weighted, other: &Weighted| self.join(run, node, lead, other);
        let theirs = match self.kind {
            Kind::Inner => join(&affected, other)?,
            _ => join(&affected, &new)?.plus(&join(&affected, &old)?.negated())?,
        };
        let ours = join(lead, &old)?;
        // Pairs that never were cancel here, before anything above can fail on one.
        if theirs.is_empty() && other.is_empty() {
            Ok(ours)
        } else {
            ours.plus(&theirs)?.consolidated()
        }
    }

    pub(super) fn fetch(&self, run: &Run<'_>, node: &Node, keys: &Keys) -> Result<Weighted> {
        let keys_of = |side: usize| {
            let (input, has_both) =
                (&node.inputs[side], matches!(self.kind, Kind::Inner | Kind::Outer));
            let first = if has_both { side * node.inputs[0].schema.fields().len() } else { 0 };
            let own = |at: usize| {
                at.checked_sub(first).filter(|at| {
                    *at < input.schema.fields().len() && (has_both || side == self.lead)
                })
            };
            keys.onto(node.plan.schema(), |at| Some(input.column(own(at)?)))
        };
        // A row without a partner has NULLs on that side, and must not be missed.
        let has_partner = |expr: &Expr, values: &_| {
            self.kind == Kind::Inner
                || (expr.try_as_col().is_some() && Array::logical_null_count(values) == 0)
        };
        let (own, theirs) = (keys_of(self.lead), keys_of(1 - self.lead).only(has_partner));
        let lead = match own.exprs.is_empty() && !theirs.exprs.is_empty() {
            true => self.partners(
                run,
                node,
                self.lead,
                &run.probe(&node.inputs[1 - self.lead], &theirs)?.rows,
            )?,
            false => run.probe(&node.inputs[self.lead], &own)?,
        };
        self.join(run, node, &lead, &self.partners(run, node, 1 - self.lead, &lead.rows)?)
    }

    /// The new rows of one side that have the key of one of the other side's `rows`.
    fn partners(
        &self,
        run: &Run<'_>,
        node: &Node,
        side: usize,
        rows: &RecordBatch,
    ) -> Result<Weighted> {
        if rows.num_rows() == 0 {
            return Ok(Weighted::none(&node.inputs[side].schema));
        }
        let keys = Keys::new(
            self.keys[side].clone(),
            &evaluate(&self.compiled[1 - side], rows)?,
            self.nulls_match,
        )?;
        run.probe(&node.inputs[side], &keys)
    }

    fn join(
        &self,
        run: &Run<'_>,
        node: &Node,
        lead: &Weighted,
        other: &Weighted,
    ) -> Result<Weighted> {
        if lead.is_empty() {
            return Ok(Weighted::none(&node.schema));
        }
        let mut pairs = self.pairs(run, lead, other)?;
        if let Some(filter) = &self.filter {
            let (passes, mut row) = (test(filter, &self.side_by_side(lead, other, &pairs)?)?, 0..);
            pairs.retain(|_| {
                row.next().is_some_and(|row| passes.is_valid(row) && passes.value(row))
            });
        }
        let mut partners = vec![0; lead.weights.len()];
        let weight_of =
            |partner: Option<u32>| partner.map_or(1, |partner| other.weights[partner as usize]);
        pairs.iter().for_each(|(row, partner)| partners[*row as usize] += weight_of(*partner));
        match self.kind {
            Kind::Semi | Kind::Anti => {
                let kept = lead.retain(|row| (partners[row] > 0) == (self.kind == Kind::Semi))?;
                return kept.clone().with(&node.schema, kept.rows.columns());
            }
            Kind::Outer => pairs.extend(
                (0..).zip(&partners).filter(|(_, count)| **count == 0).map(|(row, _)| (row, None)),
            ),
            Kind::Inner => {}
        }
        let weights = pairs
            .iter()
            .map(|(row, partner)| lead.weights[*row as usize] * weight_of(*partner))
            .collect();
        Ok(Weighted {
            rows: typed(
                &node.schema,
                self.side_by_side(lead, other, &pairs)?.columns(),
                pairs.len(),
            )?,
            weights,
        })
    }

    /// The positions of the rows whose keys are equal.
    fn pairs(
        &self,
        run: &Run<'_>,
        lead: &Weighted,
        other: &Weighted,
    ) -> Result<Vec<(u32, Option<u32>)>> {
        let own = evaluate(&self.compiled[self.lead], &lead.rows)?;
        let theirs = like(&own, evaluate(&self.compiled[1 - self.lead], &other.rows)?)?;
        let (is_whole, own, theirs) =
            (without_null(&theirs), Encoded::keys(&own)?, Encoded::keys(&theirs)?);
        // The rows that share a key form a chain, from the first of them.
        let mut next = vec![None; other.weights.len()];
        let mut first = HashMap::with_capacity(next.len());
        for row in (0..next.len()).rev().filter(|row| self.nulls_match || is_whole(*row)) {
            next[row] = first.insert(theirs.get(row), row as u32);
        }
        let mut pairs = Vec::with_capacity(lead.weights.len());
        for row in 0..lead.weights.len() {
            let partners = successors(first.get(own.get(row)).copied(), |at| next[*at as usize]);
            pairs.extend(partners.map(|partner| (row as u32, Some(partner))));
            run.check_size(pairs.len() * PAIR_BYTES)?;
        }
        Ok(pairs)
    }

    fn side_by_side(
        &self,
        lead: &Weighted,
        other: &Weighted,
        pairs: &[(u32, Option<u32>)],
    ) -> Result<RecordBatch> {
        let own = UInt32Array::from_iter_values(pairs.iter().map(|(row, _)| *row));
        let mut sides = [
            taken(lead.rows.columns(), &own)?,
            taken(other.rows.columns(), &pairs.iter().map(|(_, row)| *row).collect())?,
        ];
        sides.rotate_left(self.lead);
        typed(&self.both, &sides.concat(), pairs.len())
    }
}
