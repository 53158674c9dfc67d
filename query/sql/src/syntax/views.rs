//! The grammar of the statements on views, arrangements and clusters.

use datafusion::common::TableReference;
use datafusion::sql::sqlparser::ast::Expr;
use datafusion::sql::sqlparser::tokenizer::{Location, Token};
use fragmenta::Entity;

use super::Command;
use super::words::{Result, Setting, Words, is_word};

#[derive(Clone, Debug)]
pub(crate) enum ViewCommand {
    Create(CreateView),
    Refresh(TableReference, Vec<Setting>),
    CreateCluster {
        name: String,
        if_not_exists: bool,
        options: Vec<Setting>,
    },
    /// `DROP` of a table, a view, a materialized view or a cluster.
    Drop {
        kind: Entity,
        name: TableReference,
        if_exists: bool,
        cascade: bool,
    },
    /// `DROP TABLE … PURGE`.
    Purge {
        name: TableReference,
        if_exists: bool,
        cascade: bool,
    },
    /// `UNDROP TABLE`, with a new name if one is given.
    Undrop(TableReference, Option<TableReference>),
    Show(Entity),
    Explain(Explained),
}

#[derive(Clone, Debug)]
pub(crate) enum Explained {
    NewView(CreateView),
    NewIndex(TableReference, CreateIndex),
    Refresh(TableReference),
    /// `EXPLAIN ANALYZE`, which runs the refresh.
    AnalyzedRefresh(TableReference, Vec<Setting>),
}

#[derive(Clone, Debug)]
pub(crate) struct CreateView {
    pub(crate) name: TableReference,
    pub(crate) is_materialized: bool,
    pub(crate) replace: bool,
    pub(crate) if_not_exists: bool,
    pub(crate) columns: Vec<String>,
    pub(crate) cluster: Option<String>,
    /// The period of `REFRESH EVERY`, as it was written.
    pub(crate) refresh_every: Option<String>,
    /// The query's text, exactly as it was written.
    pub(crate) query: String,
}

/// An index on a table, or an arrangement.
#[derive(Clone, Debug, Default)]
pub(crate) struct CreateIndex {
    pub(crate) name: Option<String>,
    pub(crate) is_default: bool,
    pub(crate) is_unique: bool,
    pub(crate) cluster: Option<String>,
    pub(crate) method: Option<String>,
    pub(crate) keys: Vec<Expr>,
    pub(crate) options: Vec<Setting>,
    /// The period of `RETAIN HISTORY`, as it was written.
    pub(crate) retains: Option<String>,
    pub(crate) replace: bool,
    pub(crate) if_not_exists: bool,
}

impl Words<'_, '_> {
    /// Parses a [`ViewCommand`]. For any other statement, it consumes no tokens. `rest` returns the statement's text
    /// from a location to its end.
    pub(super) fn view_command(
        &mut self,
        rest: &dyn Fn(Location) -> String,
    ) -> Result<Option<ViewCommand>> {
        let shown = [
            ("SHOW VIEWS", Entity::View),
            ("SHOW MATERIALIZED VIEWS", Entity::MaterializedView),
            ("SHOW CLUSTERS", Entity::Cluster),
            ("SHOW DROPPED TABLES", Entity::DroppedTable),
        ];
        Ok(Some(if let Some(view) = self.create_view("CREATE", rest)? {
            ViewCommand::Create(view)
        } else if let Some(view) = self.create_view("EXPLAIN CREATE", rest)? {
            ViewCommand::Explain(Explained::NewView(view))
        } else if let Some((on, index)) = self.create_index("EXPLAIN CREATE")? {
            ViewCommand::Explain(Explained::NewIndex(on, index))
        } else if self.take("EXPLAIN REFRESH MATERIALIZED VIEW")
            || self.take("EXPLAIN MATERIALIZED VIEW")
        {
            ViewCommand::Explain(Explained::Refresh(self.table()?))
        } else if self.take("EXPLAIN ANALYZE REFRESH MATERIALIZED VIEW") {
            ViewCommand::Explain(Explained::AnalyzedRefresh(self.table()?, self.options()?))
        } else if self.take("REFRESH MATERIALIZED VIEW") {
            ViewCommand::Refresh(self.table()?, self.options()?)
        } else if self.take("CREATE CLUSTER") {
            ViewCommand::CreateCluster {
                if_not_exists: self.take("IF NOT EXISTS"),
                name: self.name()?,
                options: self.cluster_options()?,
            }
        } else if self.take("UNDROP TABLE") {
            ViewCommand::Undrop(self.table()?, self.take("AS").then(|| self.table()).transpose()?)
        } else if let Some((_, kind)) = shown.into_iter().find(|(phrase, _)| self.take(phrase)) {
            ViewCommand::Show(kind)
        } else {
            return Ok(None);
        }))
    }

    /// Parses a `DROP` of tables, views or clusters. For any other statement, it consumes no tokens.
    pub(super) fn drop_objects(&mut self) -> Result<Option<Command>> {
        let kinds = [
            ("DROP TABLE", Entity::Table),
            ("DROP VIEW", Entity::View),
            ("DROP MATERIALIZED VIEW", Entity::MaterializedView),
            ("DROP CLUSTER", Entity::Cluster),
        ];
        let Some((_, kind)) = kinds.into_iter().find(|(phrase, _)| self.take(phrase)) else {
            return Ok(None);
        };
        let if_exists = self.take("IF EXISTS");
        let names = self.0.parse_comma_separated(|parser| Words(parser).table())?;
        let is_table = kind == Entity::Table;
        let purges = is_table && self.take("PURGE");
        let cascade = self.cascades();
        let purges = purges || (is_table && self.take("PURGE"));
        let mut drops = Vec::from_iter(names.into_iter().map(|name| {
            Command::View(Box::new(match purges {
                true => ViewCommand::Purge { name, if_exists, cascade },
                false => ViewCommand::Drop { kind, name, if_exists, cascade },
            }))
        }));
        Ok(if drops.len() == 1 { drops.pop() } else { Some(Command::Several(drops)) })
    }

    fn create_view(
        &mut self,
        verb: &str,
        rest: &dyn Fn(Location) -> String,
    ) -> Result<Option<CreateView>> {
        let kinds =
            ["VIEW", "OR REPLACE VIEW", "MATERIALIZED VIEW", "OR REPLACE MATERIALIZED VIEW"];
        let Some(kind) = kinds.into_iter().find(|kind| self.take(&format!("{verb} {kind}"))) else {
            return Ok(None);
        };
        let is_materialized = kind.contains("MATERIALIZED");
        let if_not_exists = self.take("IF NOT EXISTS");
        let name = self.table()?;
        let has_columns = self.0.peek_token_ref().token == Token::LParen;
        let columns =
            if has_columns { self.parenthesized(|words| words.name())? } else { Vec::new() };
        let cluster = if is_materialized { self.cluster()? } else { None };
        let refresh_every =
            if is_materialized && self.take("WITH") { self.refresh_policy()? } else { None };
        self.expect("AS")?;
        if self.0.peek_token_ref().token == Token::EOF {
            return self.expected("a query");
        }
        let query = rest(self.0.peek_token_ref().span.start);
        while self.0.next_token().token != Token::EOF {}
        Ok(Some(CreateView {
            name,
            is_materialized,
            replace: kind.contains("REPLACE"),
            if_not_exists,
            columns,
            cluster,
            refresh_every,
            query,
        }))
    }

    /// `(REFRESH [=] {ON COMMIT | EVERY 'period'})`. Returns the period.
    fn refresh_policy(&mut self) -> Result<Option<String>> {
        self.0.expect_token(&Token::LParen)?;
        self.expect("REFRESH")?;
        let _ = self.0.consume_token(&Token::Eq);
        let period = match self.take("ON COMMIT") {
            true => None,
            false if self.take("EVERY") => Some(self.0.parse_literal_string()?),
            false => return self.expected("ON COMMIT or EVERY"),
        };
        self.0.expect_token(&Token::RParen).map(|_| period)
    }

    /// `[(name [=] value, …)]` or `name [=] value`, as Materialize takes them.
    fn cluster_options(&mut self) -> Result<Vec<Setting>> {
        let option = |words: &mut Words<'_, '_>| {
            let name = words.name()?;
            let _ = words.0.consume_token(&Token::Eq);
            Ok((name, words.value()?))
        };
        match self.0.peek_token_ref().token {
            Token::LParen => self.parenthesized(option),
            _ if self.sees("SIZE") => Ok(vec![option(self)?]),
            _ => Ok(Vec::new()),
        }
    }

    /// `verb [DEFAULT | UNIQUE] INDEX [IF NOT EXISTS] [name] [IN CLUSTER c] ON …`
    pub(super) fn create_index(
        &mut self,
        verb: &str,
    ) -> Result<Option<(TableReference, CreateIndex)>> {
        let is_default = self.take(&format!("{verb} DEFAULT INDEX"));
        let is_unique = !is_default && self.take(&format!("{verb} UNIQUE INDEX"));
        if !is_default && !is_unique && !self.take(&format!("{verb} INDEX")) {
            return Ok(None);
        }
        let if_not_exists = self.take("IF NOT EXISTS");
        let name =
            (!self.sees("ON") && !self.sees("IN CLUSTER")).then(|| self.name()).transpose()?;
        let cluster = self.cluster()?;
        self.expect("ON")?;
        let start = CreateIndex {
            name,
            is_default,
            is_unique,
            cluster,
            if_not_exists,
            ..CreateIndex::default()
        };
        Ok(Some((self.table()?, self.index_definition(start)?)))
    }

    /// `[USING method] (key, …) [WITH (…)]`
    pub(super) fn index_definition(&mut self, start: CreateIndex) -> Result<CreateIndex> {
        let method = self.take("USING").then(|| self.hyphenated()).transpose()?;
        let has_keys = !start.is_default || self.0.peek_token_ref().token == Token::LParen;
        let is_ordered = matches!(method.as_deref(), None | Some("btree" | "arrangement"));
        let keys = if has_keys {
            self.parenthesized(|words| words.index_key(is_ordered))?
        } else {
            Vec::new()
        };
        let retains = self.retained_history()?;
        let options = if retains.is_some() { Vec::new() } else { self.options()? };
        Ok(CreateIndex { method, keys, options, retains, ..start })
    }

    /// `[WITH (RETAIN HISTORY [=] FOR 'period')]`. Returns the period.
    fn retained_history(&mut self) -> Result<Option<String>> {
        if !self.sees("WITH") || !is_word(self.0.peek_nth_token_ref(2), "RETAIN") {
            return Ok(None);
        }
        self.expect("WITH")?;
        self.0.expect_token(&Token::LParen)?;
        self.expect("RETAIN HISTORY")?;
        let _ = self.0.consume_token(&Token::Eq);
        self.expect("FOR")?;
        let period = self.0.parse_literal_string()?;
        self.0.expect_token(&Token::RParen).map(|_| Some(period))
    }

    /// `expression [ASC | DESC] [NULLS FIRST | NULLS LAST]`. An ordered index can be read in any of those orders, so
    /// the order is not kept.
    fn index_key(&mut self, is_ordered: bool) -> Result<Expr> {
        let key = self.0.parse_expr()?;
        if !is_ordered && ["ASC", "DESC", "NULLS"].iter().any(|word| self.sees(word)) {
            return self.expected("no order, since only a btree keeps its keys in order");
        }
        self.take_any(&["ASC", "DESC"]);
        self.take_any(&["NULLS FIRST", "NULLS LAST"]);
        Ok(key)
    }

    fn cluster(&mut self) -> Result<Option<String>> {
        self.take("IN CLUSTER").then(|| self.name()).transpose()
    }

    /// `[CASCADE | RESTRICT]`
    pub(super) fn cascades(&mut self) -> bool {
        !self.take("RESTRICT") && self.take("CASCADE")
    }
}
