//! Predicates as users write them.

use std::cmp::Ordering;
use std::fmt;
use std::ops::Not;
use std::sync::Arc;

use crate::text::{Like, like_parts};
use crate::{Expression, Geometry, Operand, Region, Relation, Value};

/// A test of a row, under SQL's three-valued logic. A row passes if the test is true, so a NULL
/// passes neither `p` nor `!p`.
///
/// ```
/// use fragmenta_filter::col;
///
/// let late = col("origin").is_in(["EWR", "JFK"]).and(!col("delay").le(15));
/// assert_eq!(late.to_string(), "(origin IN ('EWR', 'JFK') AND NOT delay <= 15)");
/// ```
#[derive(Clone, Debug)]
pub struct Predicate(pub(crate) Node);

#[derive(Clone, Debug)]
pub(crate) enum Node {
    Test(Operand, Test),
    Call(Arc<dyn Expression>),
    Not(Box<Node>),
    And(Vec<Node>),
    Or(Vec<Node>),
}

/// A test of one operand.
#[derive(Clone, Debug)]
pub(crate) enum Test {
    /// Comparing the operand with the value gives this ordering.
    Is(Ordering, Value),
    /// The operand is not NULL, and comparing it with the value does not give this ordering.
    IsNot(Ordering, Value),
    In(Vec<Value>),
    StartsWith(String),
    IsNull,
    HasAny(Vec<Value>),
    HasAll(Vec<Value>),
    Contains(String),
    Like {
        pattern: String,
        ignores_case: bool,
    },
    Matches(String),
    /// Words to search for. With a slop, they must appear as a phrase.
    Words(String, Option<u32>),
    Shape(Region),
}

impl Operand {
    /// `column = value`
    pub fn eq(self, value: impl Into<Value>) -> Predicate {
        self.test(Test::Is(Ordering::Equal, value.into()))
    }

    /// `column <> value`
    pub fn ne(self, value: impl Into<Value>) -> Predicate {
        self.test(Test::IsNot(Ordering::Equal, value.into()))
    }

    /// `column < value`
    pub fn lt(self, value: impl Into<Value>) -> Predicate {
        self.test(Test::Is(Ordering::Less, value.into()))
    }

    /// `column <= value`
    pub fn le(self, value: impl Into<Value>) -> Predicate {
        self.test(Test::IsNot(Ordering::Greater, value.into()))
    }

    /// `column > value`
    pub fn gt(self, value: impl Into<Value>) -> Predicate {
        self.test(Test::Is(Ordering::Greater, value.into()))
    }

    /// `column >= value`
    pub fn ge(self, value: impl Into<Value>) -> Predicate {
        self.test(Test::IsNot(Ordering::Less, value.into()))
    }

    /// `column BETWEEN low AND high`, which includes both.
    pub fn between(self, low: impl Into<Value>, high: impl Into<Value>) -> Predicate {
        self.clone().ge(low).and(self.le(high))
    }

    /// `column IN (values)`
    pub fn is_in(self, values: impl IntoIterator<Item = impl Into<Value>>) -> Predicate {
        self.test(Test::In(values.into_iter().map(Into::into).collect()))
    }

    /// `column LIKE 'prefix%'`, where every character of `prefix` is literal.
    pub fn starts_with(self, prefix: impl Into<String>) -> Predicate {
        self.test(Test::StartsWith(prefix.into()))
    }

    /// `contains(column, needle)`
    pub fn contains(self, needle: impl Into<String>) -> Predicate {
        self.test(Test::Contains(needle.into()))
    }

    /// `column LIKE pattern`, where a backslash escapes the next character.
    pub fn like(self, pattern: &str) -> Predicate {
        let whole =
            self.clone().test(Test::Like { pattern: pattern.to_owned(), ignores_case: false });
        match &like_parts(pattern)[..] {
            [Like::Text(prefix), Like::Many] => self.starts_with(prefix),
            [Like::Text(prefix), ..] => self.starts_with(prefix).and(whole),
            _ => whole,
        }
    }

    /// `column ILIKE pattern`
    pub fn ilike(self, pattern: &str) -> Predicate {
        self.test(Test::Like { pattern: pattern.to_owned(), ignores_case: true })
    }

    /// `column ~ regex`: whether a regular expression of the `regex` crate matches anywhere.
    pub fn matches(self, regex: impl Into<String>) -> Predicate {
        self.test(Test::Matches(regex.into()))
    }

    /// `lance_match(column, words)`: whether the text has any of the words. The text and the words
    /// are analyzed as by the column's full-text index, or by the default analyzer if there is no
    /// index.
    pub fn has_words(self, words: impl Into<String>) -> Predicate {
        self.test(Test::Words(words.into(), None))
    }

    /// `lance_match_phrase(column, words, slop)`: whether the text has the words in order, with at
    /// most `slop` extra positions between them in total.
    pub fn has_phrase(self, words: impl Into<String>, slop: u32) -> Predicate {
        self.test(Test::Words(words.into(), Some(slop)))
    }

    /// `array_has(column, value)`. It is NULL if the list or the value is.
    pub fn has(self, value: impl Into<Value>) -> Predicate {
        match value.into() {
            null if null.is_null() => self.eq(null),
            value => self.has_all([value]),
        }
    }

    /// `array_has_any(column, values)`. A NULL value matches a NULL element. With no values, it is
    /// false.
    pub fn has_any(self, values: impl IntoIterator<Item = impl Into<Value>>) -> Predicate {
        self.test(Test::HasAny(values.into_iter().map(Into::into).collect()))
    }

    /// `array_has_all(column, values)`. A NULL value matches a NULL element.
    pub fn has_all(self, values: impl IntoIterator<Item = impl Into<Value>>) -> Predicate {
        self.test(Test::HasAll(values.into_iter().map(Into::into).collect()))
    }

    /// `st_intersects(column, other)`
    pub fn intersects(self, other: Geometry) -> Predicate {
        self.relates(Relation::Intersects, other)
    }

    /// Whether the geometry is in `relation` to `other`: `st_within`, `st_dwithin` and the like.
    pub fn relates(self, relation: Relation, other: Geometry) -> Predicate {
        self.test(Test::Shape(Region::new(relation, other)))
    }

    /// `column IS NULL`
    pub fn is_null(self) -> Predicate {
        self.test(Test::IsNull)
    }

    /// `column IS NOT NULL`
    pub fn is_not_null(self) -> Predicate {
        !self.is_null()
    }

    fn test(self, test: Test) -> Predicate {
        Predicate(Node::Test(self, test))
    }
}

impl Predicate {
    /// Creates a predicate from a boolean expression. Such a predicate never uses an index.
    pub fn call(expression: Arc<dyn Expression>) -> Self {
        Self(Node::Call(expression))
    }

    /// `self AND other`
    pub fn and(self, other: Self) -> Self {
        Self::all([self, other])
    }

    /// `self OR other`
    pub fn or(self, other: Self) -> Self {
        Self::any([self, other])
    }

    /// The `AND` of `parts`, which is true if there are none.
    pub fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        let flat = parts.into_iter().flat_map(|part| match part.0 {
            Node::And(inner) => inner,
            other => vec![other],
        });
        Self(Node::And(flat.collect()))
    }

    /// The `OR` of `parts`, which is false if there are none.
    pub fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        let flat = parts.into_iter().flat_map(|part| match part.0 {
            Node::Or(inner) => inner,
            other => vec![other],
        });
        Self(Node::Or(flat.collect()))
    }
}

impl Not for Predicate {
    type Output = Self;

    fn not(self) -> Self {
        Self(match self.0 {
            Node::Not(inner) => *inner,
            other => Node::Not(Box::new(other)),
        })
    }
}

impl fmt::Display for Predicate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Test(column, test) => write!(f, "{column} {test}"),
            Self::Call(expression) => write!(f, "({expression})"),
            Self::Not(inner) => write!(f, "NOT {inner}"),
            Self::And(parts) | Self::Or(parts) if parts.len() == 1 => parts[0].fmt(f),
            Self::And(parts) if parts.is_empty() => f.write_str("true"),
            Self::Or(parts) if parts.is_empty() => f.write_str("false"),
            Self::And(parts) => write_list(f, parts, " AND "),
            Self::Or(parts) => write_list(f, parts, " OR "),
        }
    }
}

impl fmt::Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Is(Ordering::Equal, value) => write!(f, "= {value}"),
            Self::Is(Ordering::Less, value) => write!(f, "< {value}"),
            Self::Is(Ordering::Greater, value) => write!(f, "> {value}"),
            Self::IsNot(Ordering::Equal, value) => write!(f, "<> {value}"),
            Self::IsNot(Ordering::Less, value) => write!(f, ">= {value}"),
            Self::IsNot(Ordering::Greater, value) => write!(f, "<= {value}"),
            Self::In(values) => f.write_str("IN ").and_then(|()| write_list(f, values, ", ")),
            Self::StartsWith(prefix) => write!(f, "STARTS WITH {}", Value::from(prefix.as_str())),
            Self::IsNull => f.write_str("IS NULL"),
            Self::HasAny(values) => {
                f.write_str("HAS ANY ").and_then(|()| write_list(f, values, ", "))
            }
            Self::HasAll(values) => {
                f.write_str("HAS ALL ").and_then(|()| write_list(f, values, ", "))
            }
            Self::Contains(needle) => write!(f, "CONTAINS {}", Value::from(needle.as_str())),
            Self::Like { pattern, ignores_case } => {
                write!(
                    f,
                    "{}LIKE {}",
                    if *ignores_case { "I" } else { "" },
                    Value::from(pattern.as_str())
                )
            }
            Self::Matches(regex) => write!(f, "~ {}", Value::from(regex.as_str())),
            Self::Words(words, None) => write!(f, "HAS WORDS {}", Value::from(words.as_str())),
            Self::Words(words, Some(slop)) => {
                write!(f, "HAS PHRASE {} SLOP {slop}", Value::from(words.as_str()))
            }
            Self::Shape(region) => region.fmt(f),
        }
    }
}

fn write_list(
    f: &mut fmt::Formatter<'_>,
    items: &[impl fmt::Display],
    separator: &str,
) -> fmt::Result {
    const SHOWN: usize = 20;
    let mut texts: Vec<String> = items.iter().take(SHOWN).map(ToString::to_string).collect();
    if items.len() > SHOWN {
        texts.push(format!("… {} more", items.len() - SHOWN));
    }
    write!(f, "({})", texts.join(separator))
}
