//! Decides whether a statement or a plan needs a [large stack](crate::runtime).
//!
//! The bounds leave room on a 2 MiB stack in a debug build, where planning takes about 100 KiB for each level of
//! subqueries, 60 KiB for each level of expressions, and 20 KiB for each level of a plan.

use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

/// An optimized build has much smaller frames.
const MAX_OPERATORS: usize = if cfg!(debug_assertions) { 20 } else { 64 };
const MAX_PARENTHESES: usize = 6;
const MAX_PLAN_DEPTH: usize = 40;

/// Whether `tokens` may parse to a deep tree. Only operators, keywords and brackets can add a level to it.
pub(crate) fn may_nest_deeply(tokens: &[TokenWithSpan]) -> bool {
    use Token::*;
    let (mut operators, mut parentheses, mut may_be_name) = (0, 0_usize, false);
    for TokenWithSpan { token, .. } in tokens {
        let is_as = matches!(token, Word(word) if word.keyword == Keyword::AS);
        match token {
            Whitespace(_) => continue,
            Word(word) if is_as || may_be_name || word.keyword == Keyword::NoKeyword => {}
            Comma | Period | Number(..) | SingleQuotedString(_) | Placeholder(_) => {}
            RParen => parentheses = parentheses.saturating_sub(1),
            LParen => (operators, parentheses) = (operators + 1, parentheses + 1),
            _ => operators += 1,
        }
        if operators > MAX_OPERATORS || parentheses > MAX_PARENTHESES {
            return true;
        }
        may_be_name = is_as || matches!(token, Comma | Period);
    }
    false
}

/// Whether `plan` is large or deep. Even a short statement can have such a plan, by reading views.
pub(crate) fn needs_large_stack(plan: &LogicalPlan) -> bool {
    fragmenta_semantics::is_large(plan)
        || !matches!(descend(plan, MAX_PLAN_DEPTH), Ok(TreeNodeRecursion::Continue))
}

/// Walks `plan`, and stops if it has more than `levels` levels.
fn descend(plan: &LogicalPlan, levels: usize) -> Result<TreeNodeRecursion> {
    let Some(levels) = levels.checked_sub(1) else { return Ok(TreeNodeRecursion::Stop) };
    plan.apply_expressions(|expr| descend_expression(expr, levels))?
        .visit_sibling(|| plan.apply_subqueries(|subquery| descend(subquery, levels)))?
        .visit_sibling(|| plan.apply_children(|input| descend(input, levels)))
}

fn descend_expression(expr: &Expr, levels: usize) -> Result<TreeNodeRecursion> {
    let Some(levels) = levels.checked_sub(1) else { return Ok(TreeNodeRecursion::Stop) };
    expr.apply_children(|operand| descend_expression(operand, levels))
}
