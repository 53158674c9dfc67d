//! Checks a snippet of the caller's SQL, such as a filter, before it is inserted into a statement.

use fragmenta::Error;
use fragmenta_sql::datafusion::sql::sqlparser::dialect::GenericDialect;
use fragmenta_sql::datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use pyo3::prelude::*;

use crate::error::to_python;

/// Fails if `text`, the argument `name`, would end its statement or the parentheses around it.
#[pyfunction]
pub(crate) fn check_snippet(name: &str, text: &str) -> PyResult<()> {
    let refusal =
        |cause: &str| to_python(Error::invalid(format!("syntax error in {name}: {cause}")));
    let tokens = Tokenizer::new(&GenericDialect, text).tokenize();
    let tokens = tokens.map_err(|cause| refusal(&cause.to_string()))?;
    if tokens.contains(&Token::SemiColon) {
        return Err(refusal("it has a semicolon"));
    }
    let depth = tokens.iter().try_fold(0_usize, |depth, token| match token {
        Token::LParen => Some(depth + 1),
        Token::RParen => depth.checked_sub(1),
        _ => Some(depth),
    });
    if depth == Some(0) { Ok(()) } else { Err(refusal("its parentheses are not balanced")) }
}
