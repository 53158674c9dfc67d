//! [`Select`], which collects inner joins, filters and choices of columns until an operator needs their rows.
//!
//! So all the joins of a `FROM` become one delta join, which keeps only the columns that are used above it.

use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::logical_expr::{Expr, SortExpr};
use fragmenta::Result;
use fragmenta_provider::{TextFunction, from_datafusion, to_datafusion};

use super::calls::calls_a_function;
use super::slots::{Slot, as_slot, reference, slots_in, substitute};
use super::{Compiler, no_rule};
use crate::rules::{NodeId, Rule};

/// One use of a node's rows.
#[derive(Clone)]
pub(super) struct Input {
    pub(super) node: NodeId,
    pub(super) slots: Vec<Slot>,
}

/// The combinations of its inputs' rows that satisfy its conditions. Its expressions are over the inputs' slots.
#[derive(Clone)]
pub(super) struct Select {
    pub(super) inputs: Vec<Input>,
    pub(super) conditions: Vec<Expr>,
    /// Pairs of slots whose values must be identical, so that −0.0 differs from 0.0 and NULL equals NULL.
    pub(super) identical: Vec<(Slot, Slot)>,
    /// The output columns, each a plain slot.
    pub(super) columns: Vec<Expr>,
    /// The order of the rows, if an operator above relies on it.
    pub(super) order: Vec<SortExpr>,
}

impl Select {
    /// Returns the product of both, with the columns of both.
    pub(super) fn times(mut self, other: Self) -> Self {
        self.inputs.extend(other.inputs);
        self.conditions.extend(other.conditions);
        self.identical.extend(other.identical);
        self.columns.extend(other.columns);
        Self { order: Vec::new(), ..self }
    }

    pub(super) fn with_columns(self, columns: Vec<Expr>) -> Self {
        Self { columns, ..self }
    }

    pub(super) fn and(mut self, conditions: impl IntoIterator<Item = Expr>) -> Self {
        self.conditions.extend(conditions);
        self
    }

    /// Returns the input whose slots `expr` reads, if it reads those of exactly one.
    pub(super) fn input_of(&self, expr: &Expr) -> Option<usize> {
        let slots = slots_in([expr]);
        let has_all = |input: &Input| slots.iter().all(|slot| input.slots.contains(slot));
        self.inputs.iter().position(has_all).filter(|_| !slots.is_empty())
    }
}

impl Input {
    pub(super) fn position(&self, slot: Slot) -> usize {
        self.slots.iter().take_while(|other| **other != slot).count()
    }

    pub(super) fn into_select(self) -> Select {
        let columns = self.slots.iter().copied().map(reference).collect();
        Select {
            inputs: vec![self],
            conditions: Vec::new(),
            identical: Vec::new(),
            columns,
            order: Vec::new(),
        }
    }
}

impl Compiler<'_> {
    pub(super) fn input(&mut self, node: NodeId) -> Input {
        Input { node, slots: self.slots.allocate(&self.nodes[node].fields) }
    }

    /// Returns all rows and columns of `node`.
    pub(super) fn select(&mut self, node: NodeId) -> Select {
        self.input(node).into_select()
    }

    /// Rewrites `expr`, which is over the columns of `rows` by their names in `schema`, as an expression over slots. Each
    /// scalar subquery becomes another input of `rows`.
    pub(super) fn bind(
        &mut self,
        rows: &mut Select,
        expr: &Expr,
        schema: &DFSchema,
    ) -> Result<Expr> {
        let mut bind_part = |part: Expr| match part {
            Expr::Column(column) => {
                Ok(rows.columns[schema.index_of_column(&column).map_err(from_datafusion)?].clone())
            }
            Expr::Alias(alias) => Ok(*alias.expr),
            Expr::ScalarSubquery(subquery) if subquery.outer_ref_columns.is_empty() => {
                let value = self.one_row(&subquery.subquery)?;
                Ok(reference(rows.inputs.push_mut(self.input(value)).slots[0]))
            }
            Expr::ScalarSubquery(_)
            | Expr::InSubquery(_)
            | Expr::Exists(_)
            | Expr::SetComparison(_)
            | Expr::OuterReferenceColumn(..) => Err(no_rule("a subquery that is not a join")),
            other => self.note_analyzer(&other).map(|()| other),
        };
        let bound = expr
            .clone()
            .transform_up(|part| bind_part(part).map(Transformed::yes).map_err(to_datafusion));
        bound.data().map_err(from_datafusion)
    }

    pub(super) fn bind_all<'e>(
        &mut self,
        rows: &mut Select,
        exprs: impl IntoIterator<Item = &'e Expr>,
        schema: &DFSchema,
    ) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.bind(rows, expr, schema)).collect()
    }

    /// A full-text match depends on the analyzer of an index, which may be replaced. So if `expr` is one, its analyzer
    /// becomes part of the rules' identity.
    pub(super) fn note_analyzer(&mut self, expr: &Expr) -> Result<()> {
        if let Expr::ScalarFunction(call) = expr
            && let Some(function) = TextFunction::of(&call.func)
        {
            self.is_reusable = false;
            self.add(
                Rule::Constant(format!("{:?}", function.analyzers())),
                Vec::new(),
                Vec::new(),
            )?;
        }
        Ok(())
    }

    /// Returns `rows` with the columns `exprs`.
    pub(super) fn project(&mut self, rows: Select, mut exprs: Vec<Expr>) -> Result<Select> {
        if exprs.iter().all(|expr| as_slot(expr).is_some()) {
            return Ok(rows.with_columns(exprs));
        }
        let (width, order) = (exprs.len(), rows.order.clone());
        exprs.extend(order.iter().map(|key| key.expr.clone()));
        let node = self.close_with(rows, &exprs)?;
        let mut projected = self.select(node);
        let keys = projected.columns.split_off(width);
        projected.order = order.iter().zip(keys).map(|(key, slot)| key.with_expr(slot)).collect();
        Ok(projected)
    }

    /// Computes the slots that `exprs` read once, so that several operators can use them. Returns those rows as one
    /// input, and `exprs` over it.
    pub(super) fn share(&mut self, rows: Select, exprs: &[Expr]) -> Result<(Select, Vec<Expr>)> {
        let slots = slots_in(exprs);
        let node = self.close_with(rows, &Vec::from_iter(slots.iter().copied().map(reference)))?;
        let (old, shared) = (Input { node, slots }, self.select(node));
        let exprs = exprs
            .iter()
            .map(|expr| substitute(expr, |slot| shared.columns[old.position(slot)].clone()));
        Ok((shared.clone(), exprs.collect::<Result<_>>()?))
    }

    /// Returns a node with the rows and columns of `rows`.
    pub(super) fn close(&mut self, rows: Select) -> Result<NodeId> {
        let columns = rows.columns.clone();
        self.close_with(rows, &columns)
    }

    /// Returns a node with the values of `exprs` for each of `rows`.
    pub(super) fn close_with(&mut self, mut rows: Select, exprs: &[Expr]) -> Result<NodeId> {
        // A registered function is called last, for as few rows as possible.
        let costly =
            Vec::from_iter(rows.conditions.extract_if(.., |condition| calls_a_function(condition)));
        let (mut input, conditions) = match &rows.inputs[..] {
            [only] => (only.clone(), rows.conditions),
            _ => (self.inner_join(&rows, slots_in(exprs.iter().chain(&costly)))?, Vec::new()),
        };
        let mut results = Vec::new();
        for condition in conditions.iter().chain(&costly) {
            let condition = self.make_calls(&mut input, condition, &mut results)?;
            let condition =
                self.slots.scalar(&condition, |slot| input.position(slot), self.session)?;
            input.node = self.add_over(Rule::Filter(condition), vec![input.node])?;
        }
        let exprs = exprs.iter().map(|expr| self.make_calls(&mut input, expr, &mut results));
        let exprs = exprs.collect::<Result<Vec<Expr>>>()?;
        self.map(&input, &exprs)
    }

    /// Returns a node with the values of `exprs` for each row of `input`. They must call no registered function.
    pub(super) fn map(&mut self, input: &Input, exprs: &[Expr]) -> Result<NodeId> {
        if exprs.iter().map(as_slot).eq(input.slots.iter().copied().map(Some)) {
            return Ok(input.node);
        }
        let scalars = exprs
            .iter()
            .map(|expr| self.slots.scalar(expr, |slot| input.position(slot), self.session));
        let fields = exprs.iter().map(|expr| self.slots.field_of(expr));
        let (scalars, fields) = (scalars.collect::<Result<_>>()?, fields.collect::<Result<_>>()?);
        self.add(Rule::Map(scalars), vec![input.node], fields)
    }
}
