//! Token-level parsing for our own statements: phrases, names, values and option lists.

use datafusion::common::TableReference;
use datafusion::sql::planner::object_name_to_table_reference;
use datafusion::sql::sqlparser::ast::ObjectName;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use fragmenta::TableName;
use fragmenta_planner::option_name;

pub(super) type Result<T> = std::result::Result<T, ParserError>;

/// An option's name, in lower case, and its value as text.
pub(crate) type Setting = (String, String);

pub(crate) fn is_this_catalog(name: &str) -> bool {
    TableName::check_catalog(name).is_ok()
}

/// Whether `token` is the unquoted word `wanted`, ignoring case.
pub(super) fn is_word(token: &TokenWithSpan, wanted: &str) -> bool {
    matches!(&token.token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted))
}

pub(super) fn keyword(token: &TokenWithSpan) -> Keyword {
    if let Token::Word(word) = &token.token { word.keyword } else { Keyword::NoKeyword }
}

/// Converts a parsed name to a table reference. Fails if it names another catalog.
pub(crate) fn table_reference(name: ObjectName) -> Result<TableReference> {
    let table = object_name_to_table_reference(name, true)
        .map_err(|error| ParserError::ParserError(error.message().into_owned()))?;
    let known = table.catalog().map_or(Ok(()), TableName::check_catalog);
    known.map(|()| table).map_err(|error| ParserError::ParserError(error.to_string()))
}

/// Wraps the parser to match words by their spelling, because the tokenizer does not know all of our keywords.
pub(super) struct Words<'a, 'b>(pub(super) &'a mut Parser<'b>);

impl Words<'_, '_> {
    /// Parses a comma-separated list, with or without parentheses.
    pub(super) fn list<T>(
        &mut self,
        item: impl Fn(&mut Words<'_, '_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        if self.0.peek_token_ref().token == Token::LParen {
            return self.parenthesized(item);
        }
        self.0.parse_comma_separated(|parser| item(&mut Words(parser)))
    }

    /// `[WITH (name = value, …)]`
    pub(super) fn options(&mut self) -> Result<Vec<Setting>> {
        if self.take("WITH") { self.assignments(option_name) } else { Ok(Vec::new()) }
    }

    /// `(name = value, …)`, for table properties.
    pub(super) fn settings(&mut self) -> Result<Vec<Setting>> {
        self.assignments(str::to_lowercase)
    }

    fn assignments(&mut self, normalize: fn(&str) -> String) -> Result<Vec<Setting>> {
        let options = self.parenthesized(|words| {
            let name = normalize(&words.hyphenated_as_written()?);
            words.0.expect_token(&Token::Eq)?;
            Ok((name, words.value()?))
        })?;
        match options.iter().enumerate().find(|(position, (name, _))| {
            options[..*position].iter().any(|(earlier, _)| earlier == name)
        }) {
            Some((_, (name, _))) => {
                Err(ParserError::ParserError(format!("option '{name}' is given twice")))
            }
            None => Ok(options),
        }
    }

    pub(super) fn value(&mut self) -> Result<String> {
        let sign = if self.0.consume_token(&Token::Minus) { "-" } else { "" };
        let found = self.0.next_token();
        match &found.token {
            Token::Number(text, _) | Token::SingleQuotedString(text) => Ok(format!("{sign}{text}")),
            Token::Word(word) => Ok(format!("{sign}{}", word.value)),
            _ => self.0.expected("a value", found),
        }
    }

    pub(super) fn parenthesized<T>(
        &mut self,
        item: impl Fn(&mut Words<'_, '_>) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.0.expect_token(&Token::LParen)?;
        let items = self.0.parse_comma_separated(|parser| item(&mut Words(parser)))?;
        self.0.expect_token(&Token::RParen).map(|_| items)
    }

    pub(super) fn table(&mut self) -> Result<TableReference> {
        table_reference(self.0.parse_object_name(false)?)
    }

    /// Parses an identifier, and lowercases it unless it is quoted.
    pub(super) fn name(&mut self) -> Result<String> {
        Ok(super::normalized(&self.0.parse_identifier()?))
    }

    /// Parses a name such as `full-text` or `global-index.enabled`, and lowercases it.
    pub(super) fn hyphenated(&mut self) -> Result<String> {
        Ok(self.hyphenated_as_written()?.to_lowercase())
    }

    fn hyphenated_as_written(&mut self) -> Result<String> {
        let mut name = self.0.parse_identifier()?.value;
        while let Some(mark) =
            [Token::Minus, Token::Period].iter().find(|mark| self.0.consume_token(mark))
        {
            name = format!("{name}{mark}{}", self.0.parse_identifier()?.value);
        }
        Ok(name)
    }

    pub(super) fn sees(&self, phrase: &str) -> bool {
        let mut words = phrase.split(' ').enumerate();
        words.all(|(ahead, wanted)| is_word(self.0.peek_nth_token_ref(ahead), wanted))
    }

    /// Consumes `phrase` if it comes next, and returns whether it did.
    pub(super) fn take(&mut self, phrase: &str) -> bool {
        let is_next = self.sees(phrase);
        phrase.split(' ').filter(|_| is_next).for_each(|_| self.0.advance_token());
        is_next
    }

    /// Consumes the first of `phrases` that comes next, and returns whether one did.
    pub(super) fn take_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.take(phrase))
    }

    pub(super) fn expect(&mut self, phrase: &str) -> Result<()> {
        if self.take(phrase) { Ok(()) } else { self.expected(phrase) }
    }

    pub(super) fn expected<T>(&self, what: &str) -> Result<T> {
        self.0.expected(what, self.0.peek_token())
    }
}
