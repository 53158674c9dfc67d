//! As much of `pg_catalog` and `information_schema` as PostgreSQL's clients read.
//!
//! A statement that names any of it runs on a fork of the session that has these tables and functions. `rewrite` first
//! translates the syntax that only PostgreSQL has.

mod functions;
mod model;
mod rewrite;
mod standard;
mod table;
mod tables;

use std::sync::Arc;

use datafusion::sql::sqlparser::tokenizer::Token;
use fragmenta_sql::BlockingSession;

pub(crate) use self::model::Context;
use self::model::Model;
pub(crate) use self::rewrite::rewrite;

const NAMESPACE: &str = "pg_catalog";
const STANDARD_NAMESPACE: &str = "information_schema";

/// How much of the catalog a statement may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CatalogUse {
    Nothing,
    /// The functions that describe the connection.
    Functions,
    /// A description of every table, which takes time to read.
    Tables,
    /// Also the sizes of the tables, for which every file is listed.
    Sizes,
}

/// Returns how much of the catalog a statement may use, judging by its words.
pub(crate) fn catalog_use<'a>(tokens: impl Iterator<Item = &'a Token>) -> CatalogUse {
    let mut tokens = tokens.peekable();
    let mut catalog_use = CatalogUse::Nothing;
    while let Some(token) = tokens.next() {
        let Token::Word(word) = token else { continue };
        let word = word.value.to_lowercase();
        let is_call = tokens.peek() == Some(&&Token::LParen)
            || word.starts_with("current_")
            || word == "session_user";
        catalog_use = catalog_use.max(match word.as_str() {
            NAMESPACE => CatalogUse::Functions,
            STANDARD_NAMESPACE | "regclass" | "regtype" | "regnamespace" => CatalogUse::Tables,
            name if name.starts_with("pg_")
                && (tables::find(name).is_some() || tables::is_empty(name)) =>
            {
                CatalogUse::Tables
            }
            name if is_call => functions::catalog_use(name),
            _ => CatalogUse::Nothing,
        });
    }
    catalog_use
}

/// Returns a fork of `session` that has the catalog.
pub(crate) fn fork(
    session: &BlockingSession,
    catalog_use: CatalogUse,
    context: Context,
) -> fragmenta::Result<BlockingSession> {
    let model = Arc::new(if catalog_use >= CatalogUse::Tables {
        Model::read(session, context)?
    } else {
        Model::without_tables(context)
    });
    let functions = functions::all(&model);
    session.fork_with(NAMESPACE, move |name| Some(tables::find(name)?.provider(&model)), functions)
}
