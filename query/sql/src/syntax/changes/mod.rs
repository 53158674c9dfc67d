//! The parts of `INSERT`, `UPDATE`, `DELETE` and `MERGE` that DataFusion's parser lacks.
//!
//! The clauses after an `INSERT`'s table are cut from the tokens before that parser runs, and are then put into its tree.

mod with;

use std::ops::Range;

use datafusion::sql::parser::{DFParserBuilder, Statement as DataFusionStatement};
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Ident, Insert, SetExpr, Statement, TableAliasWithoutColumns,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{IsOptional, Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use fragmenta::{Error, Result};
use fragmenta_provider::parsing::expect_end;
use fragmenta_provider::{from_datafusion, from_parser};
use fragmenta_semantics::syntax::normalized;

use super::words::{Words, keyword};

/// The only value in the row that stands for a `MERGE`'s `DEFAULT VALUES`.
const DEFAULT_VALUES: &str = "$default values";

/// The part of its table that an `INSERT` names.
pub(crate) enum InsertScope<'a> {
    /// The columns of `PARTITION (…)`, each with its value if it has one. The list is empty without that clause.
    Partition(Vec<(String, Option<&'a Expr>)>),
    /// The condition of `REPLACE WHERE`.
    Filter(&'a Expr),
}

impl<'a> InsertScope<'a> {
    /// The tree has no field for `REPLACE WHERE p`, so that clause is stored as `PARTITION (p IS TRUE)`.
    pub(crate) fn of(insert: &'a Insert) -> Result<Self> {
        let column = |item: &'a Expr| match item {
            Expr::Identifier(name) => Ok((normalized(name), None)),
            Expr::BinaryOp { left, right, .. } if let Expr::Identifier(name) = &**left => {
                Ok((normalized(name), Some(&**right)))
            }
            other => Err(Error::unsupported(format!("{other} in PARTITION"))),
        };
        match insert.partitioned.as_deref().unwrap_or_default() {
            [Expr::IsTrue(filter)] => Ok(Self::Filter(filter)),
            items => items.iter().map(column).collect::<Result<_>>().map(Self::Partition),
        }
    }
}

/// Whether `row` is that of a `MERGE`'s `INSERT DEFAULT VALUES`.
pub(crate) fn is_default_values(row: &[Expr]) -> bool {
    matches!(row, [Expr::Identifier(only)] if only.value == DEFAULT_VALUES)
}

/// Parses a statement with DataFusion's parser. A change with a `WITH` before it comes back as a plain change.
pub(super) fn parse(mut tokens: Vec<TokenWithSpan>) -> Result<DataFusionStatement> {
    use Keyword::*;
    let mut clauses = Clauses::default();
    if tokens
        .first()
        .is_some_and(|first| [INSERT, REPLACE, MERGE, WITH, EXPLAIN].contains(&keyword(first)))
    {
        match start_of_insert(&tokens) {
            Some(start) => (tokens, clauses) = Clauses::cut(tokens, start).map_err(from_parser)?,
            None => spell_default_values(&mut tokens),
        }
    }
    let mut parser = DFParserBuilder::new(tokens).build().map_err(from_datafusion)?;
    let mut statement = parser.parse_statement().map_err(from_datafusion)?;
    expect_end(&parser.parser)?;
    let mut inner = &mut statement;
    while let DataFusionStatement::Explain(explain) = inner {
        inner = &mut explain.statement;
    }
    if let DataFusionStatement::Statement(inner) = inner {
        clauses.put_into(inner)?;
        with::push_down(inner)?;
    }
    Ok(statement)
}

/// Returns the position of the word that starts an `INSERT` outside all parentheses.
fn start_of_insert(tokens: &[TokenWithSpan]) -> Option<usize> {
    use Keyword::*;
    let mut depth = 0;
    tokens.windows(2).enumerate().position(|(position, pair)| {
        depth +=
            i32::from(pair[0].token == Token::LParen) - i32::from(pair[0].token == Token::RParen);
        match (keyword(&pair[0]), keyword(&pair[1])) {
            (INSERT, INTO | OVERWRITE | OR | TABLE) | (REPLACE, INTO) => depth == 0,
            (INSERT, _) => position == 0,
            _ => false,
        }
    })
}

/// Rewrites a `MERGE`'s `INSERT DEFAULT VALUES` as a row that [`is_default_values`] knows.
fn spell_default_values(tokens: &mut Vec<TokenWithSpan>) {
    use Keyword::*;
    let is_clause =
        |words: &[TokenWithSpan]| words.iter().map(keyword).eq([THEN, INSERT, DEFAULT, VALUES]);
    if !tokens.windows(4).any(is_clause) {
        return;
    }
    for token in std::mem::take(tokens) {
        tokens.push(token);
        if let Some(start) =
            tokens.len().checked_sub(4).filter(|start| is_clause(&tokens[*start..]))
        {
            let span = tokens.remove(start + 2).span;
            let row = [Token::LParen, Token::make_word(DEFAULT_VALUES, Some('"')), Token::RParen];
            tokens.extend(row.map(|token| TokenWithSpan::new(token, span)));
        }
    }
}

/// The clauses between an `INSERT`'s table and its rows, other than the list of columns.
#[derive(Default)]
struct Clauses {
    alias: Option<Ident>,
    partition: Option<Vec<Expr>>,
    replace_where: Option<Expr>,
}

impl Clauses {
    /// Parses the clauses of the `INSERT` at `start`, and returns the other tokens.
    fn cut(
        tokens: Vec<TokenWithSpan>,
        start: usize,
    ) -> Result<(Vec<TokenWithSpan>, Self), ParserError> {
        let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(tokens);
        while parser.index() <= start {
            parser.advance_token();
        }
        let mut words = Words(&mut parser);
        for phrase in ["OR REPLACE", "OR IGNORE", "OVERWRITE", "INTO", "TABLE"] {
            words.take(phrase);
        }
        let mut clauses = Self::default();
        let mut ranges: Vec<Range<usize>> = Vec::new();
        let has_table = words.0.parse_object_name(false).is_ok();
        let mut has_columns = false;
        let columns = |parser: &mut Parser<'_>| {
            parser.parse_parenthesized_column_list(IsOptional::Mandatory, false)
        };
        while has_table && ranges.len() < 2 {
            let from = words.0.index();
            let has_scope = clauses.partition.is_some() || clauses.replace_where.is_some();
            if ranges.is_empty() && !has_columns && words.take("AS") {
                clauses.alias = Some(words.0.parse_identifier()?);
            } else if !has_scope && words.take("PARTITION") {
                clauses.partition = Some(words.parenthesized(partition_item)?);
            } else if !has_scope && words.take("REPLACE WHERE") {
                clauses.replace_where = Some(words.0.parse_expr()?);
            } else if !has_columns && words.0.maybe_parse(columns)?.is_some() {
                has_columns = true;
                continue;
            } else {
                break;
            }
            ranges.push(from..words.0.index());
        }
        let mut tokens = parser.into_tokens();
        for range in ranges.into_iter().rev() {
            tokens.drain(range);
        }
        Ok((tokens, clauses))
    }

    fn put_into(self, statement: &mut Statement) -> Result<()> {
        let insert = match statement {
            Statement::Insert(insert) => insert,
            Statement::Query(query) => match &mut *query.body {
                SetExpr::Insert(inner) => return self.put_into(inner),
                _ => return Ok(()),
            },
            _ => return Ok(()),
        };
        if insert.partitioned.is_some() {
            return Err(Error::invalid(
                "an INSERT takes one PARTITION or REPLACE WHERE clause, after INTO and its table",
            ));
        }
        if insert.overwrite && self.replace_where.is_some() {
            return Err(Error::invalid(
                "write INSERT INTO before REPLACE WHERE, not INSERT OVERWRITE",
            ));
        }
        insert.overwrite |= self.replace_where.is_some();
        insert.table_alias =
            self.alias.map(|alias| TableAliasWithoutColumns { explicit: true, alias });
        let filter = self.replace_where.map(|filter| vec![Expr::IsTrue(Box::new(filter))]);
        insert.partitioned = self.partition.or(filter);
        Ok(())
    }
}

/// `column [= value]`
fn partition_item(words: &mut Words<'_, '_>) -> Result<Expr, ParserError> {
    let column = Expr::Identifier(words.0.parse_identifier()?);
    if !words.0.consume_token(&Token::Eq) {
        return Ok(column);
    }
    let value = Box::new(words.0.parse_expr()?);
    Ok(Expr::BinaryOp { left: Box::new(column), op: BinaryOperator::Eq, right: value })
}
