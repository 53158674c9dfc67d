//! Refuses SQL that is too large or too deep, before there is a tree that could overflow the stack.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use fragmenta::{Error, Result};

/// The bytes of the statements that are given at once.
pub(super) const TEXT_BYTES: usize = 64 << 20;

/// Brackets within brackets. The parser's own limit comes to about the same.
const NESTING: usize = 50;
/// The words and signs of one expression, without a comma, `AND`, `OR` or `WHEN`. Its tree is no deeper.
const CHAIN: usize = 2_000;
const JUNCTIONS: usize = 10_000;
const JOINS_AND_UNIONS: usize = 2_000;
const LIST_ITEMS: usize = 1_000_000;

/// What is between a pair of brackets, or `CASE` and `END`.
#[derive(Default)]
struct Group {
    commas: usize,
    /// The chain so far, and the longest in any group within it.
    chain: usize,
    inner: usize,
    longest: usize,
}

impl Group {
    fn end_chain(&mut self) {
        (self.chain, self.inner) = (0, 0);
    }
}

pub(super) fn too_long() -> Error {
    Error::invalid(format!("the SQL is longer than the limit of {} MiB", TEXT_BYTES >> 20))
}

/// Checks the tokens of one statement or expression.
pub(super) fn check(tokens: &[TokenWithSpan]) -> Result<()> {
    let (mut outer, mut group) = (Vec::<Group>::new(), Group::default());
    let (mut junctions, mut joins, mut explains) = (0, 0, 0);
    for TokenWithSpan { token, .. } in tokens {
        let keyword = if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword };
        match (token, keyword) {
            (Token::Whitespace(_), _) => {}
            (Token::LParen | Token::LBracket | Token::LBrace, _) | (_, Keyword::CASE) => {
                group.chain += 1;
                outer.push(std::mem::take(&mut group));
            }
            (Token::RParen | Token::RBracket | Token::RBrace, _) | (_, Keyword::END) => {
                if let Some(around) = outer.pop() {
                    group = Group { inner: around.inner.max(group.longest), ..around };
                }
            }
            (Token::Comma, _) => {
                group.commas += 1;
                group.end_chain();
            }
            (_, Keyword::AND | Keyword::OR) => {
                junctions += 1;
                group.end_chain();
            }
            (_, Keyword::JOIN | Keyword::UNION | Keyword::EXCEPT | Keyword::INTERSECT) => {
                joins += 1;
                group.end_chain();
            }
            (_, Keyword::WHEN) => group.end_chain(),
            _ => group.chain += 1,
        }
        explains += usize::from(keyword == Keyword::EXPLAIN);
        group.longest = group.longest.max(group.chain + group.inner);
        if outer.len().max(explains) > NESTING {
            return Err(Error::invalid("the statement is nested too deeply"));
        }
        within(group.longest, CHAIN, "words and signs in one expression")?;
        within(group.commas + 1, LIST_ITEMS, "items in one list")?;
        within(junctions, JUNCTIONS, "ANDs and ORs")?;
        within(joins, JOINS_AND_UNIONS, "joins and set operations")?;
    }
    Ok(())
}

fn within(count: usize, limit: usize, what: &str) -> Result<()> {
    match count <= limit {
        true => Ok(()),
        false => Err(Error::invalid(format!("the statement passes the limit of {limit} {what}"))),
    }
}
