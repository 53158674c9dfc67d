//! Walks the parser's syntax tree.
//!
//! The parser compiles its traversal once for each type of visitor, and a copy takes about 300 kB. These functions call
//! the visitor through a trait object, so that visitors share a copy. Use them in the place of the parser's own.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::*;

/// Shows every node of `tree` to `visitor`, until that breaks.
#[expect(clippy::disallowed_methods)]
pub fn walk<B>(tree: &impl Visit, visitor: &mut dyn Visitor<Break = B>) -> ControlFlow<B> {
    tree.visit(&mut Shared(visitor))
}

/// Like [`walk`], for a visitor that changes the tree.
#[expect(clippy::disallowed_methods)]
pub fn walk_mut<B>(
    tree: &mut impl VisitMut,
    visitor: &mut dyn VisitorMut<Break = B>,
) -> ControlFlow<B> {
    tree.visit(&mut Shared(visitor))
}

/// Calls `visit` with each expression in `tree`, before the expressions inside it.
pub fn visit_expressions<B>(
    tree: &impl Visit,
    visit: impl FnMut(&Expr) -> ControlFlow<B>,
) -> ControlFlow<B> {
    walk(tree, &mut Expressions(visit))
}

/// Returns whether any expression in `tree` passes `test`.
pub fn has_expression(tree: &impl Visit, test: impl Fn(&Expr) -> bool) -> bool {
    let look = |part: &Expr| match test(part) {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    };
    visit_expressions(tree, look).is_break()
}

/// Calls `visit` with each expression in `tree`, after the expressions inside it.
pub fn visit_expressions_mut<B>(
    tree: &mut impl VisitMut,
    visit: impl FnMut(&mut Expr) -> ControlFlow<B>,
) -> ControlFlow<B> {
    walk_mut(tree, &mut Expressions(visit))
}

/// Calls `visit` with the name of each relation in `tree`.
pub fn visit_relations<B>(
    tree: &impl Visit,
    visit: impl FnMut(&ObjectName) -> ControlFlow<B>,
) -> ControlFlow<B> {
    walk(tree, &mut Relations(visit))
}

/// Like [`visit_relations`], for a function that changes the names.
pub fn visit_relations_mut<B>(
    tree: &mut impl VisitMut,
    visit: impl FnMut(&mut ObjectName) -> ControlFlow<B>,
) -> ControlFlow<B> {
    walk_mut(tree, &mut Relations(visit))
}

/// Calls `visit` with each statement in `tree`.
pub fn visit_statements<B>(
    tree: &impl Visit,
    visit: impl FnMut(&Statement) -> ControlFlow<B>,
) -> ControlFlow<B> {
    walk(tree, &mut Statements(visit))
}

struct Expressions<F>(F);

impl<B, F: FnMut(&Expr) -> ControlFlow<B>> Visitor for Expressions<F> {
    type Break = B;

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<B> {
        self.0(expr)
    }
}

impl<B, F: FnMut(&mut Expr) -> ControlFlow<B>> VisitorMut for Expressions<F> {
    type Break = B;

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<B> {
        self.0(expr)
    }
}

struct Relations<F>(F);

impl<B, F: FnMut(&ObjectName) -> ControlFlow<B>> Visitor for Relations<F> {
    type Break = B;

    fn pre_visit_relation(&mut self, name: &ObjectName) -> ControlFlow<B> {
        self.0(name)
    }
}

impl<B, F: FnMut(&mut ObjectName) -> ControlFlow<B>> VisitorMut for Relations<F> {
    type Break = B;

    fn post_visit_relation(&mut self, name: &mut ObjectName) -> ControlFlow<B> {
        self.0(name)
    }
}

struct Statements<F>(F);

impl<B, F: FnMut(&Statement) -> ControlFlow<B>> Visitor for Statements<F> {
    type Break = B;

    fn pre_visit_statement(&mut self, statement: &Statement) -> ControlFlow<B> {
        self.0(statement)
    }
}

/// Passes every call on to a trait object.
struct Shared<'a, V: ?Sized>(&'a mut V);

/// Implements both traits for [`Shared`]. The lint fails if the parser gains a method that is not listed.
macro_rules! pass_on {
    ($($node:ty: $($method:ident),+;)*) => {
        #[deny(clippy::missing_trait_methods)]
        impl<V: Visitor + ?Sized> Visitor for Shared<'_, V> {
            type Break = V::Break;

            $($(fn $method(&mut self, node: &$node) -> ControlFlow<V::Break> {
                self.0.$method(node)
            })+)*
        }

        #[deny(clippy::missing_trait_methods)]
        impl<V: VisitorMut + ?Sized> VisitorMut for Shared<'_, V> {
            type Break = V::Break;

            $($(fn $method(&mut self, node: &mut $node) -> ControlFlow<V::Break> {
                self.0.$method(node)
            })+)*
        }
    };
}

pass_on! {
    Statement: pre_visit_statement, post_visit_statement;
    Query: pre_visit_query, post_visit_query;
    Select: pre_visit_select, post_visit_select;
    TableFactor: pre_visit_table_factor, post_visit_table_factor;
    ObjectName: pre_visit_relation, post_visit_relation;
    GroupByExpr: pre_visit_group_by, post_visit_group_by;
    OrderBy: pre_visit_order_by, post_visit_order_by;
    OrderByExpr: pre_visit_order_by_expr, post_visit_order_by_expr;
    Expr: pre_visit_expr, post_visit_expr;
    ValueWithSpan: pre_visit_value, post_visit_value;
    Ident: pre_visit_ident, post_visit_ident;
}
