//! Our statements on one table, as a host such as Spark receives them.

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::words::Words;
use super::{Script, offset};

/// The phrases that a table's name follows at once. A phrase comes before its own prefixes.
const BEFORE_TABLE: [&str; 14] = [
    "ALTER TABLE IF EXISTS",
    "ALTER TABLE",
    "OPTIMIZE TABLE",
    "OPTIMIZE",
    "VACUUM",
    "RESTORE TABLE",
    "RESTORE",
    "REFRESH MATERIALIZED VIEW",
    "SHOW INDEXES FROM",
    "SHOW INDEXES IN",
    "SHOW INDEXES ON",
    "SHOW INDEX FROM",
    "SHOW INDEX IN",
    "SHOW INDEX ON",
];

/// The statements that name their table after `ON`.
const WITH_ON: [&str; 7] = [
    "CREATE INDEX",
    "CREATE UNIQUE INDEX",
    "DROP INDEX",
    "REFRESH COLUMN",
    "CREATE TAG",
    "CREATE OR REPLACE TAG",
    "REPLACE TAG",
];

/// A statement on one table, split at that table's name.
///
/// A host has catalogs and a current namespace of its own. It resolves the name, and then runs the statement with the
/// result in the name's place.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct HostedStatement {
    /// The text before the name.
    pub before: String,
    /// The parts of the name, without quotes.
    pub table: Vec<String>,
    /// The text after the name.
    pub after: String,
    /// Set if the statement reads a relation, which only the host can resolve.
    pub source: Option<ColumnSource>,
}

/// The parts of `ADD COLUMNS … FROM` or `UPDATE COLUMNS … FROM`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ColumnSource {
    /// Whether the columns are added.
    pub are_new: bool,
    /// The columns' names, without quotes.
    pub columns: Vec<String>,
    /// The text after `FROM`.
    pub relation: String,
}

impl HostedStatement {
    /// Splits `text`, or returns `None` unless it is one statement that starts as one of ours on a table does. The
    /// rest of its syntax is checked when it runs.
    pub fn split(text: &str) -> Option<Self> {
        let mut tokens = Vec::from_iter(Script::new(text).tokens);
        while tokens.pop_if(|last| last.token == Token::SemiColon).is_some() {}
        if tokens.iter().any(|token| token.token == Token::SemiColon) {
            return None;
        }
        let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(tokens);
        let mut words = Words(&mut parser);
        if words.take_any(&WITH_ON) {
            while !words.take_any(&["ON TABLE", "ON"]) {
                (words.0.next_token().token != Token::EOF).then_some(())?;
            }
        } else if !words.take_any(&BEFORE_TABLE) {
            return None;
        }
        let start = offset(text, words.0.peek_token_ref().span.start);
        let name = words.0.parse_object_name(false).ok()?;
        let end = offset(text, words.0.get_current_token().span.end);
        Some(Self {
            before: text[..start].to_owned(),
            table: name
                .0
                .iter()
                .map(|part| Some(part.as_ident()?.value.clone()))
                .collect::<Option<_>>()?,
            after: text[end..].to_owned(),
            source: words.column_source(text),
        })
    }
}

impl Words<'_, '_> {
    fn column_source(&mut self, text: &str) -> Option<ColumnSource> {
        let are_new = self.take("ADD COLUMNS");
        (are_new || self.take("UPDATE COLUMNS")).then_some(())?;
        let columns = self.list(|words| Ok(words.0.parse_identifier()?.value)).ok()?;
        self.take("FROM").then_some(())?;
        let relation = text[offset(text, self.0.get_current_token().span.end)..].to_owned();
        Some(ColumnSource { are_new, columns, relation })
    }
}
