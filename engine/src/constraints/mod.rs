//! Keys, checks, defaults and the other rules that a table's rows obey.
//!
//! Every write reaches [`Table::commit`], which previews the table as the write would leave it and checks
//! the rows that the write touches (`enforce`). A key's values are looked up by an ordinary read (`unique`),
//! which the key's btree speeds up, and writers keep that index fresh (`upkeep`). The commit conflicts if a
//! concurrent write adds one of the same keys, or adds a rule.
//!
//! This file defines constraints, `columns` the rules of single columns, and `defaults` fills in the values
//! that a write omits.

mod columns;
mod defaults;
mod enforce;
mod unique;
mod upkeep;

use std::sync::Arc;

use arrow::datatypes::DataType;
use fragmenta_commit::Action;
use fragmenta_filter::Formula;
use fragmenta_format::{FieldId, KeyKind, Schema, StoredConstraint, StoredExpression, StoredRule};

use self::upkeep::built_segments;
use crate::keys::key_operands;
use crate::{
    Entity, Error, IndexPlan, IndexSpec, Operand, Pending, Result, Snapshot, Table, Version,
};

/// A constraint on a table's rows.
///
/// ```
/// use fragmenta::arrow::array::record_batch;
/// use fragmenta::{Constraint, Database, Error};
///
/// let users = Database::in_memory().create_table("users", record_batch!(("id", Int32, [1, 2]))?)?;
/// users.add_constraint(&Constraint::primary_key(["id"]))?;
/// let duplicate = users.append(record_batch!(("id", Int32, [3, 1]))?);
/// assert!(matches!(duplicate, Err(Error::Constraint { constraint, .. }) if constraint == "users_pkey"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Constraint {
    /// The name. If it is empty, the table chooses one such as `users_pkey`.
    pub name: String,
    /// What the rows must satisfy.
    pub rule: Rule,
    /// Whether writes check the rule. Otherwise it is only recorded.
    pub is_enforced: bool,
}

/// The condition of a [`Constraint`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rule {
    /// No two rows are equal in these columns, which cannot be NULL.
    PrimaryKey(Vec<String>),
    /// No two rows are equal in these columns. A NULL equals nothing.
    Unique(Vec<String>),
    /// Like [`Unique`](Self::Unique), but a key may be an expression, and dropping the index drops the
    /// constraint.
    UniqueIndex(Vec<Operand>),
    /// The condition is true or NULL in every row. Only a handle with a compiler can write the table.
    Check(Formula),
    /// These columns refer to another table, as the text of a `REFERENCES` clause describes. It cannot be
    /// enforced.
    ForeignKey(Vec<String>, String),
}

impl Constraint {
    /// Creates an enforced constraint without a name.
    pub fn new(rule: Rule) -> Self {
        Self { name: String::new(), rule, is_enforced: true }
    }

    /// Creates a primary key.
    pub fn primary_key(columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::new(Rule::PrimaryKey(columns.into_iter().map(Into::into).collect()))
    }

    /// Creates a unique key.
    pub fn unique(columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::new(Rule::Unique(columns.into_iter().map(Into::into).collect()))
    }

    /// Sets the name.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }

    fn of(stored: &StoredConstraint, schema: &Schema) -> Result<Self> {
        let names = || {
            Vec::from_iter(
                stored.fields().iter().filter_map(|id| Some(schema.by_id(*id)?.name().clone())),
            )
        };
        let rule = match &stored.rule {
            StoredRule::Key(KeyKind::Primary, _) => Rule::PrimaryKey(names()),
            StoredRule::Key(KeyKind::Unique, _) => Rule::Unique(names()),
            StoredRule::Key(KeyKind::Index, keys) => Rule::UniqueIndex(key_operands(keys, schema)?),
            StoredRule::Check(StoredExpression { text, data_type, semantics, .. }) => {
                Rule::Check(Formula::new(text, names(), data_type.clone(), *semantics))
            }
            StoredRule::ForeignKey(_, target) => Rule::ForeignKey(names(), target.clone()),
        };
        Ok(Self { name: stored.name.clone(), rule, is_enforced: stored.is_enforced })
    }
}

impl Table {
    /// Adds a constraint. Fails if a row breaks it. An enforced key gets a btree index of the same name.
    pub fn add_constraint(&self, constraint: &Constraint) -> Result<Version> {
        self.retrying(|table| {
            let change = table.snapshot()?.prepare_constraint(constraint)?;
            Ok(table.commit("add_constraint", [change])?.version)
        })
    }

    /// Drops a constraint, and the index of a key.
    pub fn drop_constraint(&self, name: &str) -> Result<Version> {
        self.alter("drop_constraint", |head| head.without_constraint(name))
    }
}

impl Snapshot {
    /// Returns the table's constraints, oldest first.
    pub fn constraints(&self) -> Result<Vec<Constraint>> {
        let schema = self.manifest().schema();
        schema.rules().constraints.iter().map(|stored| Constraint::of(stored, schema)).collect()
    }

    /// Returns the actions that drop the constraint `name`.
    pub(crate) fn without_constraint(&self, name: &str) -> Result<Vec<Action>> {
        let from = self.manifest().schema().clone();
        let mut rules = from.rules().clone();
        let names = rules.constraints.iter().map(|constraint| &constraint.name);
        let dropped = rules
            .constraint(name)
            .ok_or_else(|| Error::not_found(Entity::Constraint, name, names))?
            .clone();
        rules.constraints.retain(|other| *other != dropped);
        let summary = format!("constraint '{}' dropped", dropped.name);
        let alter = Action::AlterSchema { to: from.clone().with_rules(rules), from, summary };
        let has_index = dropped.is_enforced && matches!(dropped.rule, StoredRule::Key(..));
        Ok([alter]
            .into_iter()
            .chain(has_index.then(|| Action::DropIndex(dropped.name.clone())))
            .collect())
    }

    /// Checks every row against the constraints on the column `id`, whose type has changed. If it
    /// `keeps_values`, only an expression can give another result than before.
    pub(crate) fn check_constraints_on(&self, id: FieldId, keeps_values: bool) -> Result<()> {
        let manifest = self.manifest();
        for constraint in manifest.schema().rules().enforced() {
            let is_plain =
                matches!(constraint.rule, StoredRule::Key(KeyKind::Primary | KeyKind::Unique, _));
            if constraint.fields().contains(&id) && !(keeps_values && is_plain) {
                self.check_rows(constraint, manifest.fragments().live())?;
            }
        }
        Ok(())
    }

    /// Checks every row against `constraint`, builds its index, and returns the change that adds both.
    fn prepare_constraint(&self, constraint: &Constraint) -> Result<Pending> {
        let from = self.manifest().schema().clone();
        let name = self.free_name(constraint)?;
        let (rule, index) = self.stored_rule(&constraint.rule, &name)?;
        let stored = Arc::new(StoredConstraint { name, rule, is_enforced: constraint.is_enforced });
        self.check_allowed(&stored)?;
        let mut to = from.clone();
        if stored.is_enforced {
            if let StoredRule::Key(KeyKind::Primary, _) = stored.rule {
                to = stored
                    .fields()
                    .into_iter()
                    .try_fold(to, |schema, id| self.with_nullable(&schema, id, false))?;
            }
            self.check_rows(&stored, self.manifest().fragments().live())?;
        }
        let mut rules = from.rules().clone();
        rules.constraints.push(stored.clone());
        let summary = format!("constraint '{}' added", stored.name);
        let mut actions = vec![Action::AlterSchema { from, to: to.with_rules(rules), summary }];
        if let Some(plan) = index.filter(|_| stored.is_enforced) {
            let segments = built_segments(self.table.run_index_plan(&plan)?);
            actions.push(Action::CreateIndex {
                definition: plan.definition,
                replace: false,
                segments,
            });
        }
        let change = Pending::new(self, actions);
        Ok(if stored.is_enforced { change.guarding_columns(stored.fields()) } else { change })
    }

    /// Converts `rule` to its stored form. For a key, it also plans the index `name`.
    fn stored_rule(&self, rule: &Rule, name: &str) -> Result<(StoredRule, Option<IndexPlan>)> {
        let manifest = self.manifest();
        let ids = |names: &[String]| {
            names
                .iter()
                .map(|name| Ok(manifest.schema().field(name)?.0))
                .collect::<Result<Vec<FieldId>>>()
        };
        let (kind, spec) = match rule {
            Rule::PrimaryKey(columns) => (KeyKind::Primary, IndexSpec::new("btree", columns)),
            Rule::Unique(columns) => (KeyKind::Unique, IndexSpec::new("btree", columns)),
            Rule::UniqueIndex(keys) => {
                (KeyKind::Index, IndexSpec::new("btree", keys.iter().cloned()))
            }
            Rule::Check(Formula { text, columns, data_type, semantics, .. }) => {
                if *data_type != DataType::Boolean {
                    return Err(Error::invalid(format!(
                        "the check '{name}' must be a condition, and has the type {data_type}"
                    )));
                }
                let (text, data_type) = (text.clone(), data_type.clone());
                let condition = StoredExpression {
                    text,
                    inputs: ids(columns)?,
                    data_type,
                    semantics: *semantics,
                };
                return Ok((StoredRule::Check(condition), None));
            }
            Rule::ForeignKey(columns, target) => {
                return Ok((StoredRule::ForeignKey(ids(columns)?, target.clone()), None));
            }
        };
        let workers = self.table.workers().unwrap_or(1);
        let plan = IndexPlan::create(self.table.origin(manifest), manifest, name, &spec, workers)?;
        let keys = &plan.definition.keys;
        if (1..keys.len()).any(|position| keys[..position].contains(&keys[position])) {
            return Err(Error::invalid(format!("the key '{name}' names a column twice")));
        }
        Ok((StoredRule::Key(kind, keys.clone()), Some(plan)))
    }

    fn check_allowed(&self, constraint: &StoredConstraint) -> Result<()> {
        let manifest = self.manifest();
        let is_primary =
            |other: &StoredConstraint| matches!(other.rule, StoredRule::Key(KeyKind::Primary, _));
        let primary = manifest.schema().rules().constraints.iter().find(|other| is_primary(other));
        let computed =
            constraint.fields().into_iter().filter(|id| manifest.computed_by_id(*id).is_some());
        let computed = computed.filter_map(|id| manifest.schema().by_id(id)).next();
        Err(Error::invalid(match &constraint.rule {
            _ if let Some(other) = primary.filter(|_| is_primary(constraint)) => {
                format!(
                    "table '{}' has the primary key '{}' already",
                    self.table.name(),
                    other.name
                )
            }
            _ if !constraint.is_enforced => return Ok(()),
            StoredRule::ForeignKey(..) => {
                "a foreign key cannot be enforced; add NOT ENFORCED to record it".to_owned()
            }
            _ if let Some(column) = computed => {
                format!(
                    "column '{}' is computed, so it cannot have a constraint; constrain its inputs",
                    column.name()
                )
            }
            _ => return Ok(()),
        }))
    }

    /// Returns the name of `constraint`, or else chooses one as PostgreSQL does. No other constraint or index
    /// may have it.
    fn free_name(&self, constraint: &Constraint) -> Result<String> {
        let manifest = self.manifest();
        let is_free = |name: &String| {
            manifest.schema().rules().constraint(name).is_none() && manifest.index(name).is_err()
        };
        if !constraint.name.is_empty() {
            let entity = if manifest.index(&constraint.name).is_ok() {
                Entity::Index
            } else {
                Entity::Constraint
            };
            let taken = || Error::AlreadyExists { entity, name: constraint.name.clone() };
            return Some(constraint.name.clone()).filter(is_free).ok_or_else(taken);
        }
        let (columns, suffix) = match &constraint.rule {
            Rule::PrimaryKey(_) => (Vec::new(), "pkey"),
            Rule::Unique(columns) => (columns.clone(), "key"),
            Rule::UniqueIndex(keys) => (keys.iter().flat_map(Operand::columns).collect(), "idx"),
            Rule::Check(formula) if formula.columns.len() == 1 => {
                (formula.columns.clone(), "check")
            }
            Rule::Check(_) => (Vec::new(), "check"),
            Rule::ForeignKey(columns, _) => (columns.clone(), "fkey"),
        };
        let stem = [vec![self.table.name().table().to_owned()], columns, vec![suffix.to_owned()]]
            .concat()
            .join("_");
        let numbered = (1..).map(|number: u32| format!("{stem}{number}"));
        Ok(std::iter::once(stem.clone()).chain(numbered).find(is_free).unwrap_or(stem))
    }
}
