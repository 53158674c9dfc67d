//! The rules that a table's rows must obey: constraints, and each column's default and length.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{FieldId, IndexKey, ObjectId, StoredExpression};

/// The constraints of a table, and the rules of its columns. They are part of its
/// [`Schema`](crate::Schema).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    /// The constraints, oldest first. Their names are unique, ignoring case.
    pub constraints: Vec<Arc<StoredConstraint>>,
    /// The value that a column gets when a new row omits it.
    pub defaults: BTreeMap<FieldId, ColumnDefault>,
    /// The maximum number of characters in a text column, as in `VARCHAR(n)`.
    pub max_lengths: BTreeMap<FieldId, u32>,
}

impl Rules {
    /// The constraints that every write must check.
    pub fn enforced(&self) -> impl Iterator<Item = &Arc<StoredConstraint>> {
        self.constraints.iter().filter(|constraint| constraint.is_enforced)
    }

    /// Looks up a constraint by name, ignoring case.
    pub fn constraint(&self, name: &str) -> Option<&Arc<StoredConstraint>> {
        let lower = name.to_lowercase();
        self.constraints.iter().find(|constraint| constraint.name.to_lowercase() == lower)
    }

    /// Removes every rule that involves a column outside `fields`.
    pub(crate) fn restrict_to(&mut self, fields: &[FieldId]) {
        self.constraints.retain(|kept| kept.fields().iter().all(|id| fields.contains(id)));
        self.defaults.retain(|id, _| fields.contains(id));
        self.max_lengths.retain(|id, _| fields.contains(id));
    }
}

/// A named constraint, which refers to its columns by id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredConstraint {
    /// The name. An enforced key owns the btree index of the same name.
    pub name: String,
    /// What the rows must satisfy.
    pub rule: StoredRule,
    /// Whether writes check the rule. Otherwise it is only recorded.
    pub is_enforced: bool,
}

impl StoredConstraint {
    /// The columns that the rule reads.
    pub fn fields(&self) -> Vec<FieldId> {
        match &self.rule {
            StoredRule::Key(_, keys) => keys.iter().flat_map(IndexKey::fields).collect(),
            StoredRule::Check(condition) => condition.inputs.clone(),
            StoredRule::ForeignKey(fields, _) => fields.clone(),
        }
    }
}

/// The condition of a [`StoredConstraint`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StoredRule {
    /// No two rows have equal values for all these keys. A NULL equals nothing.
    Key(KeyKind, Vec<IndexKey>),
    /// The condition is true or NULL for every row.
    Check(StoredExpression),
    /// The columns refer to another table, as the text of a `REFERENCES` clause describes. It is
    /// never enforced.
    ForeignKey(Vec<FieldId>, String),
}

/// How a key was declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyKind {
    /// `PRIMARY KEY`. A table has at most one, and its columns cannot be NULL.
    Primary,
    /// `UNIQUE`.
    Unique,
    /// `CREATE UNIQUE INDEX`. Dropping the index drops the key.
    Index,
}

/// Where a column's value comes from when a new row omits it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ColumnDefault {
    /// The text of a SQL expression that reads no column. It is evaluated for each row.
    Expression(String),
    /// The next number of a sequence.
    Identity(Identity),
}

/// A sequence of unique numbers for a column.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Identity {
    /// The id under which the [`Catalog`](crate::Catalog) counts the numbers that were handed out.
    pub sequence: ObjectId,
    /// The first number.
    pub start: i64,
    /// The difference between one number and the next.
    pub step: i64,
    /// Whether a write that gives the column a value is refused, as in `GENERATED ALWAYS`.
    pub is_always: bool,
}

impl Identity {
    /// Describes a sequence. Its id is assigned when it becomes a column's default.
    pub fn new(start: i64, step: i64, is_always: bool) -> Self {
        Self { sequence: ObjectId::default(), start, step, is_always }
    }
}
