//! Rejects SQL that is too large or too deeply nested. The checks run on tokens, before the parser
//! builds a tree that could overflow the stack.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use fragmenta::{Error, Result};
use fragmenta_semantics::{COLUMNS, past_limit};

/// The maximum size of the SQL text in one call.
const MAX_TEXT_BYTES: usize = 64 << 20;

/// The maximum depth of nested brackets. The parser's own limit is about the same.
const MAX_NESTING: usize = 50;
/// The maximum number of tokens in a chain: a run of tokens without a comma, `AND`, `OR` or `WHEN`.
/// This bounds the depth of an expression's tree.
const MAX_EXPRESSION_TOKENS: usize = 2_000;
const MAX_ANDS_AND_ORS: usize = 10_000;
/// The maximum number of joins in one `FROM` clause. Planning time is quadratic in that number.
const MAX_JOINS_PER_FROM: usize = 256;
const MAX_JOINS_AND_UNIONS: usize = 2_000;
const MAX_LIST_ITEMS: usize = 1_000_000;

/// The counters for the tokens between a pair of brackets, or between `CASE` and `END`.
#[derive(Default)]
struct Group {
    commas: usize,
    /// The length of the current chain.
    chain: usize,
    /// The longest chain in any group nested in the current chain.
    inner: usize,
    /// The longest chain in this group so far, including its nested groups.
    longest: usize,
    clause: Clause,
    /// The commas of the select list so far.
    columns: usize,
    /// The joins of the `FROM` clause so far.
    joins: usize,
}

/// The clause that a token is in, which determines what a comma separates.
#[derive(Clone, Copy, Default, PartialEq)]
enum Clause {
    Select,
    From,
    #[default]
    Other,
}

impl Clause {
    /// Returns the clause that `keyword` is in, given that the previous token, `before`, is in this
    /// clause.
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
    if text.len() > MAX_TEXT_BYTES {
        return Err(Error::invalid(format!(
            "the SQL is longer than the limit of {} MiB",
            MAX_TEXT_BYTES >> 20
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
                if let Some(enclosing) = outer.pop() {
                    group = Group { inner: enclosing.inner.max(group.longest), ..enclosing };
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
        if outer.len().max(explains) > MAX_NESTING {
            return Err(Error::invalid("the statement is nested too deeply"));
        }
        check_limit(group.longest, MAX_EXPRESSION_TOKENS, "words and signs in one expression")?;
        check_limit(group.commas + 1, MAX_LIST_ITEMS, "items in one list")?;
        check_limit(group.columns + 1, COLUMNS, "columns")?;
        check_limit(junctions, MAX_ANDS_AND_ORS, "ANDs and ORs")?;
        check_limit(group.joins, MAX_JOINS_PER_FROM, "joins in one FROM clause")?;
        check_limit(joins, MAX_JOINS_AND_UNIONS, "joins and set operations")?;
    }
    Ok(())
}

fn check_limit(count: usize, limit: usize, what: &str) -> Result<()> {
    match count <= limit {
        true => Ok(()),
        false => Err(Error::invalid(past_limit(limit, what))),
    }
}
