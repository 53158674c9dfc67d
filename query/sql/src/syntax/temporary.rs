//! `CREATE TEMPORARY TABLE` and `CREATE TEMPORARY VIEW`.
//!
//! A temporary object is one in the namespace [`NAMESPACE`]. So the word `TEMPORARY` is rewritten to that namespace, and
//! every form of the two statements works for temporary objects too.

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use fragmenta::{Error, Result};

use super::words::is_word;
use crate::temporary::{NAMESPACE, SHORT_NAMESPACE};

pub(super) fn as_namespace(tokens: &mut Vec<TokenWithSpan>) -> Result<()> {
    // Returns the position after `phrase` if it starts at `at`, and otherwise `at`.
    let skip = |at: usize, phrase: &[&str]| {
        let has = |(ahead, word): (usize, &&str)| {
            tokens.get(at + ahead).is_some_and(|token| is_word(token, word))
        };
        if phrase.iter().enumerate().all(has) { at + phrase.len() } else { at }
    };
    if skip(0, &["CREATE"]) == 0 {
        return Ok(());
    }
    let start = skip(1, &["OR", "REPLACE"]);
    let word = skip(start, &["LOCAL"]);
    let kind = skip(word, &["TEMPORARY"]).max(skip(word, &["TEMP"]));
    if kind == word {
        return Ok(());
    }
    let after_kind = skip(kind, &["TABLE"]).max(skip(kind, &["VIEW"]));
    if after_kind == kind {
        return Err(Error::invalid("only a table or a plain view can be temporary"));
    }
    let name = skip(after_kind, &["IF", "NOT", "EXISTS"]);
    let is_qualified = tokens.get(name + 1).is_some_and(|next| next.token == Token::Period);
    if is_qualified && skip(name, &[NAMESPACE]).max(skip(name, &[SHORT_NAMESPACE])) == name {
        return Err(Error::invalid(format!(
            "a temporary table or view is in no stored namespace; leave out {}",
            tokens[name].token
        )));
    }
    let span = tokens[name - 1].span;
    let qualifier =
        [Token::make_word(NAMESPACE, None), Token::Period].map(|new| TokenWithSpan::new(new, span));
    tokens.splice(name..if is_qualified { name + 2 } else { name }, qualifier);
    tokens.drain(start..kind);
    Ok(())
}
