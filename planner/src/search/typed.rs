//! Reads a query as people type it into a search box. Whatever is no operator is text, so nothing is a syntax error.

use fragmenta_filter::{Analyzer, Operand, Words};
use fragmenta_format::{Error, Result, limits};

use super::{Match, TextQuery};

/// Straight quotes, and those that phones and word processors put in their place.
const QUOTES: [char; 4] = ['"', '“', '”', '„'];

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Optional,
    Required,
    Excluded,
}

/// A word or a quoted phrase.
struct Piece<'a> {
    sign: Option<Role>,
    text: &'a str,
    is_quoted: bool,
}

impl TextQuery {
    /// Returns what a [`Typed`](Self::Typed) query means under `analyzer`, as a query of the other kinds. Any other
    /// query is returned as it is.
    pub fn interpreted(&self, analyzer: Analyzer) -> Result<Self> {
        let Self::Typed { column, text, needs_all } = self else { return Ok(self.clone()) };
        let pieces = pieces(text)?;
        let usual = if *needs_all { Role::Required } else { Role::Optional };
        let [mut must, mut should, mut must_not] = [const { Vec::new() }; 3];
        for (sign, alternatives) in groups(&pieces) {
            let role = sign.unwrap_or(usual);
            let queries = alternatives.iter().map(|piece| piece.query(column, role, analyzer));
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
fn pieces(text: &str) -> Result<Vec<Piece<'_>>> {
    let past = |limit: usize, what: &str| {
        Err(Error::invalid(format!("the query has more than the limit of {limit} {what}")))
    };
    let is_gap = |letter: char| letter.is_whitespace() || matches!(letter, '(' | ')');
    let mut pieces = Vec::new();
    let mut rest = text.trim_start_matches(is_gap);
    while !rest.is_empty() {
        if pieces.len() == limits::TYPED_WORDS {
            return past(limits::TYPED_WORDS, "words and phrases");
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
                let end = unsigned.find(|letter| is_gap(letter) || QUOTES.contains(&letter));
                unsigned.split_at(end.unwrap_or(unsigned.len()))
            }
        };
        pieces.push(Piece { sign, text, is_quoted: quoted.is_some() });
        rest = after.trim_start_matches(is_gap);
    }
    match pieces.iter().filter(|piece| piece.is_prefix()).count() > limits::TYPED_PREFIXES {
        true => past(limits::TYPED_PREFIXES, "prefixes"),
        false => Ok(pieces),
    }
}

/// Applies `OR`, `AND` and `NOT`. Returns groups of alternatives, each with the sign that holds for all of it.
fn groups<'p>(pieces: &'p [Piece<'p>]) -> Vec<(Option<Role>, Vec<&'p Piece<'p>>)> {
    let mut groups: Vec<(Option<Role>, Vec<&Piece<'_>>)> = Vec::new();
    let mut operator = "";
    for piece in pieces {
        if !piece.is_quoted && piece.sign.is_none() && matches!(piece.text, "OR" | "AND" | "NOT") {
            operator = piece.text;
            continue;
        }
        match (std::mem::take(&mut operator), groups.last_mut()) {
            ("NOT", _) => groups.push((Some(Role::Excluded), vec![piece])),
            ("OR", Some((sign, alternatives))) if piece.sign.is_none() || piece.sign == *sign => {
                alternatives.push(piece)
            }
            ("AND", Some((sign, _))) => {
                sign.get_or_insert(Role::Required);
                groups.push((piece.sign.or(Some(Role::Required)), vec![piece]));
            }
            _ => groups.push((piece.sign, vec![piece])),
        }
    }
    groups
}

impl Piece<'_> {
    fn is_prefix(&self) -> bool {
        !self.is_quoted && self.text.ends_with('*')
    }

    /// Returns `None` for a piece with no term, such as punctuation or a stop word.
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
        let is_whole = role != Role::Optional && words.terms.len() > 1;
        Ok((!words.terms.is_empty()).then(|| match (self.is_quoted, is_whole) {
            (false, false) => Match::new(column, text).into(),
            (false, true) if !analyzer.with_position => Match::new(column, text).all_words().into(),
            _ => TextQuery::phrase(column, text, 0),
        }))
    }
}
