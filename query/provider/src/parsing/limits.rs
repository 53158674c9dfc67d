//! Refuses SQL that is too large or too deep, before there is a tree that could overflow the stack.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use fragmenta::{Error, Result};
use fragmenta_semantics::{COLUMNS, past_limit};

/// The bytes of the statements that are given at once.
const TEXT_BYTES: usize = 64 << 20;

/// Brackets within brackets. The parser's own limit comes to about the same.
const NESTING: usize = 50;
/// The words and signs of one expression, without a comma, `AND`, `OR` or `WHEN`. Its tree is no deeper.
const CHAIN: usize = 2_000;
const JUNCTIONS: usize = 10_000;
/// Planning a chain of joins takes time by the square of its length.
const CHAINED_JOINS: usize = 256;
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
    clause: Clause,
    /// The commas of the select list so far.
    columns: usize,
    /// The joins of the `FROM` clause so far.
    joins: usize,
}

/// The clause of a query that a token is in, where that decides what a comma means.
#[derive(Clone, Copy, Default, PartialEq)]
enum Clause {
    Select,
    From,
    #[default]
    Other,
}

impl Clause {
    /// The clause that `keyword` is in, if the token before it is `before` and in this clause.
    fn after(self, before: &Token, keyword: Keyword) -> Self {
        use Keyword::*;
        match (before, keyword) {
            (Token::Period, _) => self,
            (Token::Word(word), _) if word.keyword == AS => {
                if keyword == SELECT {
                    Self::Select
                } else {
                    self
                }
            }
            (Token::Word(word), FROM) if word.keyword == DISTINCT => self,
            (_, SELECT) => Self::Select,
            (_, FROM) => Self::From,
            (
                _,
                WHERE | GROUP | HAVING | WINDOW | QUALIFY | ORDER | VALUES | SET | WHEN | RETURNING,
            ) => Self::Other,
            _ => self,
        }
    }
}

impl Group {
    fn end_chain(&mut self) {
        (self.chain, self.inner) = (0, 0);
    }
}

/// Refuses SQL text that is too long to tokenize.
pub fn check_length(text: &str) -> Result<()> {
    if text.len() > TEXT_BYTES {
        return Err(Error::invalid(format!(
            "the SQL is longer than the limit of {} MiB",
            TEXT_BYTES >> 20
        )));
    }
    Ok(())
}

/// Checks the tokens of one statement or expression.
pub(super) fn check(tokens: &[TokenWithSpan]) -> Result<()> {
    let (mut outer, mut group) = (Vec::<Group>::new(), Group::default());
    let (mut junctions, mut joins, mut explains) = (0, 0, 0);
    let mut before = &Token::EOF;
    for TokenWithSpan { token, .. } in tokens {
        let keyword = if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword };
        group.clause = group.clause.after(before, keyword);
        match (token, keyword) {
            (Token::Whitespace(_), _) => continue,
            (_, Keyword::SELECT) => {
                (group.columns, group.joins, group.chain) = (0, 0, group.chain + 1)
            }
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
                group.columns += usize::from(group.clause == Clause::Select);
                joins += usize::from(group.clause == Clause::From);
                group.joins += usize::from(group.clause == Clause::From);
                group.end_chain();
            }
            (_, Keyword::AND | Keyword::OR) => {
                junctions += 1;
                group.end_chain();
            }
            (_, Keyword::JOIN | Keyword::UNION | Keyword::EXCEPT | Keyword::INTERSECT) => {
                joins += 1;
                group.joins += usize::from(keyword == Keyword::JOIN);
                group.end_chain();
            }
            (_, Keyword::WHEN) => group.end_chain(),
            _ => group.chain += 1,
        }
        before = token;
        explains += usize::from(keyword == Keyword::EXPLAIN);
        group.longest = group.longest.max(group.chain + group.inner);
        if outer.len().max(explains) > NESTING {
            return Err(Error::invalid("the statement is nested too deeply"));
        }
        within(group.longest, CHAIN, "words and signs in one expression")?;
        within(group.commas + 1, LIST_ITEMS, "items in one list")?;
        within(group.columns + 1, COLUMNS, "columns")?;
        within(junctions, JUNCTIONS, "ANDs and ORs")?;
        within(group.joins, CHAINED_JOINS, "joins in one FROM clause")?;
        within(joins, JOINS_AND_UNIONS, "joins and set operations")?;
    }
    Ok(())
}

fn within(count: usize, limit: usize, what: &str) -> Result<()> {
    match count <= limit {
        true => Ok(()),
        false => Err(Error::invalid(past_limit(limit, what))),
    }
}
