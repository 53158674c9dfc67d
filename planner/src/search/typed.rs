//! Parses a query as people type it into a search box. Anything that is not an operator is text, so there are no
//! syntax errors.

use fragmenta_filter::{Analyzer, Operand, Words};
use fragmenta_format::{Error, Result, limits};

use super::{Match, TextQuery};

/// Straight quotes, and those that phones and word processors put in their place.
const QUOTES: [char; 4] = ['"', '“', '”', '„'];

/// The part of the boolean query that a token goes into.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Optional,
    Required,
    Excluded,
}

/// A word, an operator or a quoted phrase.
struct Token<'a> {
    sign: Option<Role>,
    text: &'a str,
    is_quoted: bool,
}

impl TextQuery {
    /// Rewrites a [`Typed`](Self::Typed) query as a boolean query, for a column with `analyzer`. Any other query is
    /// returned unchanged.
    pub fn interpreted(&self, analyzer: Analyzer) -> Result<Self> {
        let Self::Typed { column, text, needs_all } = self else { return Ok(self.clone()) };
        let tokens = tokenize(text)?;
        let default_role = if *needs_all { Role::Required } else { Role::Optional };
        let [mut must, mut should, mut must_not] = [const { Vec::new() }; 3];
        for (sign, alternatives) in groups(&tokens) {
            let role = sign.unwrap_or(default_role);
            let queries = alternatives.iter().map(|token| token.query(column, role, analyzer));
            let queries: Vec<Self> =
                queries.filter_map(Result::transpose).collect::<Result<_>>()?;
            match role {
                Role::Optional => should.extend(queries),
                Role::Excluded => must_not.extend(queries),
                Role::Required if queries.len() <= 1 => must.extend(queries),
                Role::Required => {
                    must.push(Self::Boolean { must: vec![], should: queries, must_not: vec![] })
                }
            }
        }
        Ok(Self::Boolean { must, should, must_not })
    }
}

/// Cuts `text` at white space and quotes. A quote that is never closed runs to the end.
fn tokenize(text: &str) -> Result<Vec<Token<'_>>> {
    let over_limit = |limit: usize, what: &str| {
        Err(Error::invalid(format!("the query has more than the limit of {limit} {what}")))
    };
    let is_separator = |letter: char| letter.is_whitespace() || matches!(letter, '(' | ')');
    let mut tokens = Vec::new();
    let mut rest = text.trim_start_matches(is_separator);
    while !rest.is_empty() {
        if tokens.len() == limits::TYPED_WORDS {
            return over_limit(limits::TYPED_WORDS, "words and phrases");
        }
        let (sign, unsigned) = match rest.split_at_checked(1) {
            Some(("+", unsigned)) => (Some(Role::Required), unsigned),
            Some(("-", unsigned)) => (Some(Role::Excluded), unsigned),
            _ => (None, rest),
        };
        let unsigned = unsigned.trim_start_matches('(');
        let quoted = unsigned.strip_prefix(QUOTES);
        let (text, after) = match quoted {
            Some(quoted) => quoted.split_once(QUOTES).unwrap_or((quoted, "")),
            None => {
                let end = unsigned.find(|letter| is_separator(letter) || QUOTES.contains(&letter));
                unsigned.split_at(end.unwrap_or(unsigned.len()))
            }
        };
        tokens.push(Token { sign, text, is_quoted: quoted.is_some() });
        rest = after.trim_start_matches(is_separator);
    }
    match tokens.iter().filter(|token| token.is_prefix()).count() > limits::TYPED_PREFIXES {
        true => over_limit(limits::TYPED_PREFIXES, "prefixes"),
        false => Ok(tokens),
    }
}

/// Applies `OR`, `AND` and `NOT`. Returns groups of alternatives, each with the role that a sign or an operator gives it.
fn groups<'p>(tokens: &'p [Token<'p>]) -> Vec<(Option<Role>, Vec<&'p Token<'p>>)> {
    let mut groups: Vec<(Option<Role>, Vec<&Token<'_>>)> = Vec::new();
    let mut operator = "";
    for token in tokens {
        if !token.is_quoted && token.sign.is_none() && matches!(token.text, "OR" | "AND" | "NOT") {
            operator = token.text;
            if let ("AND", Some((left, _))) = (operator, groups.last_mut()) {
                left.get_or_insert(Role::Required);
            }
            continue;
        }
        match (std::mem::take(&mut operator), groups.last_mut()) {
            ("NOT", _) => groups.push((Some(Role::Excluded), vec![token])),
            ("OR", Some((sign, alternatives))) if token.sign.is_none() || token.sign == *sign => {
                alternatives.push(token)
            }
            ("AND", Some(_)) => groups.push((token.sign.or(Some(Role::Required)), vec![token])),
            _ => groups.push((token.sign, vec![token])),
        }
    }
    groups
}

impl Token<'_> {
    fn is_prefix(&self) -> bool {
        !self.is_quoted && self.text.ends_with('*')
    }

    /// Returns `None` for a token with no term, such as punctuation or a stop word.
    fn query(&self, column: &Operand, role: Role, analyzer: Analyzer) -> Result<Option<TextQuery>> {
        let (column, start) = (column.clone(), self.text.trim_end_matches('*'));
        if self.is_prefix() && analyzer.prefix(start).is_some() {
            return Ok(Some(TextQuery::Prefix { column, start: start.to_owned() }));
        }
        let text = if self.is_prefix() { start } else { self.text };
        if self.is_quoted && analyzer.terms(text).is_empty() && !analyzer.with_position {
            return Ok(None);
        }
        let words =
            Words::new(text, self.is_quoted.then_some(0), analyzer).map_err(Error::invalid)?;
        // A sign holds for the whole of "e-mail", and not for each of its terms.
        let needs_every_term = role != Role::Optional && words.terms.len() > 1;
        Ok((!words.terms.is_empty()).then(|| match (self.is_quoted, needs_every_term) {
            (false, false) => Match::new(column, text).into(),
            (false, true) if !analyzer.with_position => Match::new(column, text).all_words().into(),
            _ => TextQuery::phrase(column, text, 0),
        }))
    }
}
