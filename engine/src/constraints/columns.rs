//! Setting the rules of a single column: its default, its length, and whether it can be NULL.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::Field;
use fragmenta_commit::Action;
use fragmenta_filter::is_text;
use fragmenta_format::{FieldId, KeyKind, Schema, StoredRule};

use crate::conform::check_length;
use crate::{ColumnDefault, Error, ObjectId, Pending, Result, Snapshot, Table, Version, col};

impl Table {
    /// Sets or removes the value that a column gets when a new row omits it. Existing rows do not change.
    ///
    /// An identity starts a new sequence. An expression can be evaluated only by a handle with a compiler.
    pub fn set_default(&self, column: &str, default: Option<&ColumnDefault>) -> Result<Version> {
        self.alter_column("set_default", column, |head, id| {
            let schema = head.manifest().schema();
            let mut rules = schema.rules().clone();
            match default {
                Some(default) => {
                    rules.defaults.insert(id, head.new_default(schema.field(column)?.1, default)?)
                }
                None => rules.defaults.remove(&id),
            };
            Ok(schema.clone().with_rules(rules))
        })
    }

    /// Adds a column with a default, and gives each existing row a value of that default, in one commit.
    /// `field` may forbid NULL.
    ///
    /// A concurrent write of rows that lack the column conflicts.
    pub fn add_column_with_default(
        &self,
        field: &Field,
        default: &ColumnDefault,
    ) -> Result<Version> {
        self.retrying(|table| {
            let head = table.snapshot()?;
            let nullable = Schema::writable(field).with_nullable(true);
            let added = head.new_columns(std::iter::once(nullable))?;
            let id = added[0].0;
            let column = Arc::new(Field::clone(&added[0].1).with_nullable(field.is_nullable()));
            let default = head.new_default(&column, default)?;
            let compiled = head.compile_default(&default, &column)?;
            let layers = head.write_column((id, column.clone()), Vec::new(), |rows| {
                head.values_of(&compiled, &column, rows.num_rows())
            })?;

            let schema = head.manifest().schema();
            let with = |last| {
                let old = schema.columns().map(|(id, field)| (id, field.clone()));
                schema.with_columns(old.chain([(id, last)]).collect())
            };
            let mut rules = schema.rules().clone();
            rules.defaults.insert(id, default.clone());
            let alter = Action::AlterSchema {
                from: with(added[0].1.clone())?,
                to: with(column.clone())?.with_rules(rules),
                summary: format!("default of column '{}' set", column.name()),
            };
            let writes =
                layers.into_iter().map(|layer| Action::Write { layer, unchanged: BTreeMap::new() });
            let actions = [Action::AddColumns(added), alter].into_iter().chain(writes).collect();
            // A row that is inserted meanwhile would get no value.
            let change = Pending::new(&head, actions).guarding_columns(vec![id]);
            Ok(table.commit("add_columns", [change])?.version)
        })
    }

    /// Sets whether a column can be NULL. Fails if a row breaks the new rule.
    pub fn set_nullable(&self, column: &str, is_nullable: bool) -> Result<Version> {
        self.alter_column("set_nullable", column, |head, id| {
            let schema = head.manifest().schema();
            let mut keys = schema
                .rules()
                .enforced()
                .filter(|key| matches!(key.rule, StoredRule::Key(KeyKind::Primary, _)));
            match keys.find(|key| is_nullable && key.fields().contains(&id)) {
                Some(key) => Err(Error::invalid(format!(
                    "column '{column}' is in the primary key '{}', so it cannot be NULL",
                    key.name
                ))),
                None => head.with_nullable(schema, id, is_nullable),
            }
        })
    }

    /// Sets or removes the maximum number of characters in a text column. Fails if a value is longer.
    pub fn set_max_length(&self, column: &str, max: Option<u32>) -> Result<Version> {
        self.alter_column("set_max_length", column, |head, id| {
            let from = head.manifest().schema();
            let mut rules = from.rules().clone();
            match max {
                Some(_) if !from.by_id(id).is_some_and(|field| is_text(field.data_type())) => {
                    return Err(Error::invalid(format!(
                        "column '{column}' is not text, so it has no length"
                    )));
                }
                Some(max) => rules.max_lengths.insert(id, max),
                None => rules.max_lengths.remove(&id),
            };
            let to = from.clone().with_rules(rules);
            if to.limit_added_since(from).is_some() {
                head.read_stored(Vec::from_iter(head.column(id)), None)?
                    .try_for_each(|batch| check_length(batch?.column(0), &to, id))?;
            }
            Ok(to)
        })
    }

    /// Commits the schema that `altered` returns for the column `name`. If that schema has a new limit,
    /// `altered` must have checked the rows, and the commit conflicts with any concurrent value in the column.
    fn alter_column(
        &self,
        operation: &str,
        name: &str,
        altered: impl Fn(&Snapshot, FieldId) -> Result<Schema>,
    ) -> Result<Version> {
        self.retrying(|table| {
            let head = table.snapshot()?;
            head.check_writable([name])?;
            let from = head.manifest().schema().clone();
            let (id, field) = from.field(name)?;
            let summary = format!("column '{}' altered", field.name());
            let to = altered(&head, id)?;
            let is_stricter = to.limit_added_since(&from).is_some();
            let change = Pending::new(&head, vec![Action::AlterSchema { from, to, summary }]);
            let change = if is_stricter { change.guarding_columns(vec![id]) } else { change };
            Ok(table.commit(operation, [change])?.version)
        })
    }
}

impl Snapshot {
    /// Returns the default of a column, if it has one.
    pub fn column_default(&self, column: &str) -> Result<Option<&ColumnDefault>> {
        let schema = self.manifest().schema();
        Ok(schema.rules().defaults.get(&schema.field(column)?.0))
    }

    /// Returns the maximum number of characters in a column, if it has one.
    pub fn max_length(&self, column: &str) -> Result<Option<u32>> {
        let schema = self.manifest().schema();
        Ok(schema.rules().max_lengths.get(&schema.field(column)?.0).copied())
    }

    /// Returns `default` as `column` stores it: an identity gets a new sequence. Fails if it does not suit the
    /// column.
    fn new_default(&self, column: &Field, default: &ColumnDefault) -> Result<ColumnDefault> {
        let mut default = default.clone();
        if let ColumnDefault::Identity(identity) = &mut default {
            identity.sequence = ObjectId::new(self.table.database.shared.environment.random());
        }
        self.check_default(column, &default).map(|()| default)
    }

    /// Returns `schema` with the column `id` made nullable or not. Fails if a row of this version breaks that.
    pub(super) fn with_nullable(
        &self,
        schema: &Schema,
        id: FieldId,
        is_nullable: bool,
    ) -> Result<Schema> {
        let mut columns = Vec::from_iter(schema.columns().map(|(id, field)| (id, field.clone())));
        for (_, field) in columns.iter_mut().filter(|(other, _)| *other == id) {
            if field.is_nullable()
                && !is_nullable
                && self.scan_matching(col(field.name()).is_null()).limit(1).count()? > 0
            {
                return Err(Error::invalid(format!(
                    "column '{}' has a NULL, so it cannot be made NOT NULL",
                    field.name()
                )));
            }
            Arc::make_mut(field).set_nullable(is_nullable);
        }
        schema.with_columns(columns)
    }
}
