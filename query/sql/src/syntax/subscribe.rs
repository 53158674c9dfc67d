//! The grammar of `SUBSCRIBE`.

use datafusion::sql::sqlparser::tokenizer::{Location, Token};
use fragmenta_views::SubscriptionOptions;

use super::words::{Result, Words};

#[derive(Clone, Debug)]
pub(crate) struct Subscribe {
    pub(crate) query: String,
    /// The columns of `ENVELOPE UPSERT (KEY (…))`.
    pub(crate) key: Vec<String>,
    pub(crate) options: SubscriptionOptions,
}

impl Words<'_, '_> {
    /// Parses what follows `SUBSCRIBE`. `between` returns the statement's text between two locations.
    pub(super) fn subscribe(
        &mut self,
        between: &dyn Fn(Location, Location) -> String,
    ) -> Result<Subscribe> {
        self.take("TO");
        let start = self.0.peek_token_ref().span;
        let query = match self.0.peek_token_ref().token {
            Token::LParen => between(start.end, self.skip_parentheses()?),
            _ => {
                self.table()?;
                format!(
                    "SELECT * FROM {}",
                    between(start.start, self.0.get_current_token().span.end)
                )
            }
        };
        let mut key = Vec::new();
        if self.take("ENVELOPE") {
            self.expect("UPSERT")?;
            self.0.expect_token(&Token::LParen)?;
            self.expect("KEY")?;
            key = self.parenthesized(|words| words.name())?;
            self.0.expect_token(&Token::RParen)?;
        }
        let mut options =
            SubscriptionOptions { key_columns: key.len(), ..SubscriptionOptions::default() };
        if self.take("WITH") {
            for (is_snapshot, is_on) in self.parenthesized(|words| words.subscription_flag())? {
                match is_snapshot {
                    true => options.skips_snapshot = !is_on,
                    false => options.has_progress = is_on,
                }
            }
        }
        options.as_of = self.take("AS OF").then(|| self.milliseconds()).transpose()?;
        options.up_to = self.take("UP TO").then(|| self.milliseconds()).transpose()?;
        Ok(Subscribe { query, key, options })
    }

    /// Returns where the closing parenthesis starts.
    fn skip_parentheses(&mut self) -> Result<Location> {
        let mut depth = 0_usize;
        loop {
            let next = self.0.next_token();
            match next.token {
                Token::LParen => depth += 1,
                Token::RParen if depth == 1 => return Ok(next.span.start),
                Token::RParen => depth -= 1,
                Token::EOF => return self.expected(")"),
                _ => {}
            }
        }
    }

    /// `{SNAPSHOT | PROGRESS} [[=] {true | false}]`. Returns whether it is the first, and its value.
    fn subscription_flag(&mut self) -> Result<(bool, bool)> {
        let is_snapshot = self.take("SNAPSHOT");
        if !is_snapshot && !self.take("PROGRESS") {
            return self.expected("SNAPSHOT or PROGRESS");
        }
        let needs_value = self.0.consume_token(&Token::Eq);
        match (self.take("FALSE"), self.take("TRUE")) {
            (false, false) if needs_value => self.expected("true or false"),
            (is_off, _) => Ok((is_snapshot, !is_off)),
        }
    }

    fn milliseconds(&mut self) -> Result<i64> {
        let found = self.0.peek_token();
        let time = self.value()?.parse().ok().filter(|time| (0..i64::MAX / 1000).contains(time));
        time.map_or_else(
            || self.0.expected("a time in milliseconds, as mz_timestamp has", found),
            Ok,
        )
    }
}
