//! Slots: the columns that expressions refer to while a plan is compiled.
//!
//! Each use of a node gets new slots for its columns. So an expression means the same wherever it is moved, and no two
//! inputs of a join share a name.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, FieldRef, Schema};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, ExprSchema, ScalarValue, internal_datafusion_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, ExprSchemable, lit};
use fragmenta::Result;
use fragmenta_provider::from_datafusion;

use crate::rules::Scalar;

/// The maximum length of the name that a computed column has in labels.
const NAME_CHARS: usize = 40;

/// A slot's number.
pub(super) type Slot = usize;

/// The type and the readable name of each slot.
#[derive(Debug, Default)]
pub(super) struct Slots(Vec<FieldRef>);

/// Returns the expression for `slot`.
pub(super) fn reference(slot: Slot) -> Expr {
    Expr::Column(Column::new_unqualified(slot.to_string()))
}

/// Returns the slot that `expr` is a plain reference to.
pub(super) fn as_slot(expr: &Expr) -> Option<Slot> {
    expr.try_as_col()?.name.parse().ok()
}

/// Returns the slots that `exprs` read, in the order of their first use.
pub(super) fn slots_in<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Vec<Slot> {
    let mut slots = Vec::new();
    for expr in exprs {
        // The visitor cannot fail.
        let _ = expr.apply(|part| {
            slots.extend(as_slot(part).filter(|slot| !slots.contains(slot)));
            Ok(TreeNodeRecursion::Continue)
        });
    }
    slots
}

/// Replaces each slot in `expr` with the result of `replace`.
pub(super) fn substitute(expr: &Expr, mut replace: impl FnMut(Slot) -> Expr) -> Result<Expr> {
    let replaced = expr.clone().transform_up(|part| {
        Ok(as_slot(&part).map_or(Transformed::no(part), |slot| Transformed::yes(replace(slot))))
    });
    replaced.data().map_err(from_datafusion)
}

/// Returns the position of `item` in `list`, and appends it if it is missing.
pub(super) fn position_in<T: PartialEq + Clone>(list: &mut Vec<T>, item: &T) -> usize {
    list.iter().position(|other| other == item).unwrap_or_else(|| {
        list.push(item.clone());
        list.len() - 1
    })
}

/// Returns a NULL of the type of `field`.
pub(super) fn null(field: &FieldRef) -> Result<Expr> {
    ScalarValue::try_new_null(field.data_type()).map(lit).map_err(from_datafusion)
}

impl Slots {
    pub(super) fn allocate(&mut self, fields: &[FieldRef]) -> Vec<Slot> {
        self.0.extend_from_slice(fields);
        (self.0.len() - fields.len()..self.0.len()).collect()
    }

    /// Returns the type of `expr`, with a readable name.
    pub(super) fn field_of(&self, expr: &Expr) -> Result<FieldRef> {
        if let Some(slot) = as_slot(expr) {
            return Ok(self.0[slot].clone());
        }
        let (_, field) = expr.to_field(self).map_err(from_datafusion)?;
        let readable =
            substitute(expr, |slot| Expr::Column(Column::new_unqualified(self.0[slot].name())))?;
        let name = String::from_iter(readable.to_string().chars().take(NAME_CHARS));
        Ok(Arc::new(Field::clone(&field).with_name(name).with_nullable(true)))
    }

    /// Wraps `expr` so that two of its values are encoded alike exactly if SQL calls them equal.
    pub(super) fn comparable(&self, expr: Expr) -> Result<Expr> {
        let field = self.field_of(&expr)?;
        Ok(fragmenta_semantics::with_single_zero(expr, field.data_type()))
    }

    /// Compiles `expr` for an input in which each slot is the column at `position(slot)`.
    pub(super) fn scalar(
        &self,
        expr: &Expr,
        position: impl Fn(Slot) -> usize,
        session: &SessionState,
    ) -> Result<Scalar> {
        let mut fields = BTreeMap::new();
        let expr = substitute(expr, |slot| {
            let name = format!("${}", position(slot));
            fields.insert(position(slot), Field::clone(&self.0[slot]).with_name(&name));
            Expr::Column(Column::new_unqualified(name))
        })?;
        let (reads, fields): (Vec<usize>, Vec<Field>) = fields.into_iter().unzip();
        Scalar::new(
            expr,
            reads,
            DFSchema::try_from(Schema::new(fields)).map_err(from_datafusion)?,
            session,
        )
    }
}

impl ExprSchema for Slots {
    fn field_from_column(&self, column: &Column) -> datafusion::common::Result<&FieldRef> {
        let field = column.name.parse().ok().and_then(|slot: Slot| self.0.get(slot));
        field.ok_or_else(|| internal_datafusion_err!("{column} is not a slot"))
    }
}
