//! Spark's numbers with a type, such as `1.5f` and `2d`.
//!
//! In a select list, `1.5f` also spells `1.5 AS f`. It keeps that meaning wherever an alias could stand.

use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::words::is_word;

const SUFFIXES: [(&str, &str); 2] = [("f", "FLOAT"), ("d", "DOUBLE")];

/// The words that end a select list.
const CLAUSES: [&str; 15] = [
    "FROM",
    "WHERE",
    "GROUP",
    "HAVING",
    "WINDOW",
    "QUALIFY",
    "ORDER",
    "LIMIT",
    "OFFSET",
    "FETCH",
    "UNION",
    "EXCEPT",
    "INTERSECT",
    "INTO",
    "RETURNING",
];

/// Rewrites each number with a suffix as a cast.
pub(crate) fn with_typed_numbers(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    if !tokens.windows(2).any(|pair| type_of(pair).is_some()) {
        return tokens;
    }
    let mut rewritten: Vec<TokenWithSpan> = Vec::new();
    // For each open parenthesis or bracket, and for the whole text: whether its latest clause is a select list.
    let mut is_in_list = vec![false];
    let mut rest = &tokens[..];
    while let [token, others @ ..] = rest {
        let depth = is_in_list.len() - 1;
        let is_after = |word| rewritten.last().is_some_and(|last| is_word(last, word));
        let is_alias = || is_in_list[depth] && rest.get(2).is_none_or(ends_item);
        if let Some(name) = type_of(rest)
            && !is_alias()
            && !["INTERVAL", "OF"].into_iter().any(is_after)
        {
            let word = Token::make_keyword;
            let number = token.token.clone();
            let cast = [word("CAST"), Token::LParen, number, word("AS"), word(name), Token::RParen];
            let span = token.span.union(&others[0].span);
            rewritten.extend(cast.map(|part| TokenWithSpan::new(part, span)));
            rest = &others[1..];
            continue;
        }
        match token.token {
            Token::LParen | Token::LBracket | Token::LBrace => is_in_list.push(false),
            Token::RParen | Token::RBracket | Token::RBrace if depth > 0 => {
                is_in_list.truncate(depth)
            }
            _ if is_word(token, "SELECT") || is_word(token, "RETURNING") => {
                is_in_list[depth] = true
            }
            // `IS DISTINCT FROM` and `* EXCEPT (…)` are parts of an item.
            _ if is_after("DISTINCT") || is_word(token, "EXCEPT") => {}
            _ if starts_clause(token) => is_in_list[depth] = false,
            _ => {}
        }
        rewritten.push(token.clone());
        rest = others;
    }
    rewritten
}

/// Returns the type's name, if `tokens` start with a number and a suffix that touches it.
fn type_of(tokens: &[TokenWithSpan]) -> Option<&'static str> {
    let [number, suffix, ..] = tokens else { return None };
    let touches =
        matches!(number.token, Token::Number(_, false)) && number.span.end == suffix.span.start;
    SUFFIXES.iter().find(|(letter, _)| touches && is_word(suffix, letter)).map(|(_, name)| *name)
}

fn starts_clause(token: &TokenWithSpan) -> bool {
    CLAUSES.iter().any(|word| is_word(token, word))
}

fn ends_item(token: &TokenWithSpan) -> bool {
    matches!(token.token, Token::Comma | Token::RParen)
        || starts_clause(token)
        || is_word(token, "ON")
}
