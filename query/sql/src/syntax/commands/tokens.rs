//! Adjusts the tokens of column definitions that the parser would reject.

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::syntax::words::keyword;

const INDEX_WORDS: [Keyword; 4] =
    [Keyword::KEY, Keyword::INDEX, Keyword::FULLTEXT, Keyword::SPATIAL];

/// The only order in which the parser accepts the options of an identity.
const ORDER: [Keyword; 6] = [
    Keyword::INCREMENT,
    Keyword::MINVALUE,
    Keyword::MAXVALUE,
    Keyword::START,
    Keyword::CACHE,
    Keyword::CYCLE,
];

/// Adjusts a `CREATE` or `ALTER` statement that `parser` has not begun to read.
pub(super) fn adjust(parser: &mut Parser<'_>) {
    if !matches!(keyword(parser.peek_token_ref()), Keyword::CREATE | Keyword::ALTER) {
        return;
    }
    let mut tokens = std::mem::replace(parser, Parser::new(&GenericDialect)).into_tokens();
    order_identity_options(&mut tokens);
    free_column_names(&mut tokens);
    *parser = Parser::new(&GenericDialect).with_tokens_with_locations(tokens);
}

/// Lets a new table have a column named `key` or `index`, which the parser takes for the start of a MySQL index.
fn free_column_names(tokens: &mut [TokenWithSpan]) {
    let start = tokens
        .iter()
        .take_while(|next| next.token != Token::LParen && keyword(next) != Keyword::AS)
        .count();
    if !tokens[..start].iter().any(|before| keyword(before) == Keyword::TABLE) {
        return;
    }
    let (mut depth, mut starts_column) = (0, false);
    for TokenWithSpan { token, .. } in &mut tokens[start..] {
        match token {
            Token::LParen => depth += 1,
            _ if depth == 0 => return,
            Token::RParen => depth -= 1,
            Token::Word(word) if starts_column && INDEX_WORDS.contains(&word.keyword) => {
                word.keyword = Keyword::NoKeyword
            }
            _ => {}
        }
        starts_column = depth == 1 && matches!(token, Token::LParen | Token::Comma);
    }
}

/// Sorts the options in each `AS IDENTITY (…)`.
fn order_identity_options(tokens: &mut [TokenWithSpan]) {
    for start in 3..tokens.len() {
        if keyword(&tokens[start - 3]) == Keyword::AS
            && keyword(&tokens[start - 2]) == Keyword::IDENTITY
            && tokens[start - 1].token == Token::LParen
        {
            let count = tokens[start..].iter().take_while(|next| is_in_options(next)).count();
            sort(&mut tokens[start..start + count]);
        }
    }
}

fn is_in_options(token: &TokenWithSpan) -> bool {
    matches!(token.token, Token::Word(_) | Token::Number(..) | Token::Minus | Token::Plus)
}

fn sort(tokens: &mut [TokenWithSpan]) {
    let rank = |token: &TokenWithSpan| ORDER.iter().position(|known| *known == keyword(token));
    let is_same_option = |last: &TokenWithSpan, next: &TokenWithSpan| {
        keyword(last) == Keyword::NO || (keyword(next) != Keyword::NO && rank(next).is_none())
    };
    let mut options = Vec::from_iter(tokens.chunk_by(is_same_option));
    options.sort_by_key(|option| option.iter().find_map(rank));
    let sorted = options.concat();
    tokens.clone_from_slice(&sorted);
}
