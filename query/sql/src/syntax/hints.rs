//! Query hints, as in `/*+ NAME(…) */`.
//!
//! Fragmenta obeys no hint, so it refuses those that have a meaning in Spark, Flink or Paimon. Any other hint is a
//! comment.

use datafusion::sql::sqlparser::tokenizer::{Token, Whitespace};
use fragmenta::{Error, Result};

const KNOWN: [&str; 20] = [
    "OPTIONS",
    "LOOKUP",
    "STATE_TTL",
    "NEST_LOOP",
    "BROADCAST",
    "BROADCASTJOIN",
    "MAPJOIN",
    "MERGE",
    "MERGEJOIN",
    "SHUFFLE_MERGE",
    "SHUFFLE_HASH",
    "SHUFFLE_REPLICATE_NL",
    "COALESCE",
    "REPARTITION",
    "REPARTITION_BY_RANGE",
    "REBALANCE",
    "SKEW",
    "RANGE_JOIN",
    "NO_BROADCAST_HASH",
    "NO_BROADCAST_AND_REPLICATION",
];

/// Returns the name of the first known hint in a comment token.
pub(super) fn known_hint(token: &Token) -> Option<&'static str> {
    let Token::Whitespace(Whitespace::MultiLineComment(comment)) = token else { return None };
    let mut words =
        comment.strip_prefix('+')?.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    words.find_map(|word| KNOWN.into_iter().find(|known| known.eq_ignore_ascii_case(word)))
}

/// Fails if `token` is a comment with a hint of Spark, Flink or Paimon. A [`Script`](super::Script) does this for its text.
pub fn check_hint(token: &Token) -> Result<()> {
    known_hint(token).map_or(Ok(()), |name| Err(Error::unsupported(format!("the hint {name}"))))
}
