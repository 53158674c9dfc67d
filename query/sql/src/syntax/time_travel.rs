//! Time travel in a query, as in `t VERSION AS OF 5`.
//!
//! DataFusion would refuse the clause or, in some dialects, ignore it and read the latest version. So the clause is
//! rewritten to a table argument, `t(as_of_version => 5)`, which passes through the parser and is bound before
//! planning.

use datafusion::sql::sqlparser::ast::{Expr, FunctionArg, FunctionArgExpr, Value};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::AsOf;
use super::words::is_word as is;

const VERSION: &str = "as_of_version";
const TIME: &str = "as_of_time";

pub(super) fn as_arguments(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut out = Vec::<TokenWithSpan>::with_capacity(tokens.len());
    let mut is_in_query = false;
    for token in tokens {
        // Our own statements, such as `RESTORE`, parse `AS OF` themselves. They have no `FROM` or `USING` before it.
        is_in_query |= is(&token, "FROM") || is(&token, "USING");
        let end = out.len() - usize::from(out.last().is_some_and(|last| is(last, "TIMESTAMP")));
        let name = match &out[..end] {
            _ if !is_in_query
                || !matches!(token.token, Token::Number(..) | Token::SingleQuotedString(_)) =>
            {
                None
            }
            [.., kind, r#as, of] if is(r#as, "AS") && is(of, "OF") => {
                [("VERSION", VERSION), ("TIMESTAMP", TIME)]
                    .into_iter()
                    .find(|(word, _)| is(kind, word))
            }
            _ => None,
        };
        match name {
            None => out.push(token),
            Some((_, name)) => {
                out.truncate(end - 3);
                out.extend(
                    [
                        Token::LParen,
                        Token::make_word(name, None),
                        Token::RArrow,
                        token.token,
                        Token::RParen,
                    ]
                    .map(|new| TokenWithSpan::new(new, token.span)),
                );
            }
        }
    }
    out
}

/// Returns the version that a table's arguments name, if [`as_arguments`] generated them.
pub(crate) fn as_of(arguments: &[FunctionArg]) -> Option<AsOf> {
    let [FunctionArg::Named { name, arg: FunctionArgExpr::Expr(Expr::Value(value)), .. }] =
        arguments
    else {
        return None;
    };
    match (name.value.as_str(), &value.value) {
        (VERSION, Value::Number(number, _)) => Some(AsOf::Version(number.clone())),
        (VERSION, Value::SingleQuotedString(tag)) => Some(AsOf::Tag(tag.clone())),
        (TIME, Value::SingleQuotedString(time) | Value::Number(time, _)) => {
            Some(AsOf::Time(time.clone()))
        }
        _ => None,
    }
}

/// Whether `query` names a version of a table by its number or its time, or calls `table_changes`.
pub(crate) fn reads_the_past(query: &str) -> bool {
    let mut tokens =
        Tokenizer::new(&GenericDialect, query).tokenize_with_location().unwrap_or_default();
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    as_arguments(tokens).windows(3).any(|run| match [&run[0].token, &run[1].token, &run[2].token] {
        [Token::Word(name), Token::RArrow, value] => {
            name.value == TIME || (name.value == VERSION && matches!(value, Token::Number(..)))
        }
        [Token::Word(name), Token::LParen, _] => name.value.eq_ignore_ascii_case("table_changes"),
        _ => false,
    })
}
