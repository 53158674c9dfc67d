//! A table's columns.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema as ArrowSchema, SchemaRef};

use crate::{
    ColumnDefault, Counters, Entity, Error, FieldId, FormatError, Index, Result, Rules, limits,
    types,
};

/// An Arrow schema whose columns have ids. Files and indexes refer to a column only by its id.
#[derive(Clone, Debug, PartialEq)]
pub struct Schema {
    arrow: SchemaRef,
    ids: Arc<[FieldId]>,
    partition: Arc<[FieldId]>,
    dropped_indexes: Vec<Arc<Index>>,
    rules: Arc<Rules>,
}

impl Default for Schema {
    fn default() -> Self {
        Self {
            arrow: Arc::new(ArrowSchema::empty()),
            ids: Arc::default(),
            partition: Arc::default(),
            dropped_indexes: Vec::new(),
            rules: Arc::default(),
        }
    }
}

impl Schema {
    /// Creates a schema from `arrow`. Each column gets a new id, and the type that it will be
    /// stored as.
    pub fn new(arrow: &ArrowSchema, counters: &mut Counters) -> Result<Self> {
        let columns =
            arrow.fields().iter().map(|field| Ok((counters.take_field()?, field.clone())));
        let empty = Self {
            arrow: Arc::new(ArrowSchema::empty().with_metadata(arrow.metadata().clone())),
            ..Self::default()
        };
        empty.with_columns(columns.collect::<Result<_>>()?)
    }

    /// Returns `field` with every `Null` type in it replaced by text, so that users can write
    /// values to a column whose type was inferred from NULLs alone.
    pub fn writable(field: &Field) -> Field {
        types::rewritten(field, |field| match field.data_type() {
            DataType::Null => field.with_data_type(DataType::Utf8),
            DataType::Dictionary(_, values) if values.is_null() => {
                field.with_data_type(DataType::Utf8)
            }
            _ => field,
        })
    }

    /// Returns a schema with `columns`, and with this schema's metadata and partitioning. It keeps
    /// the rules whose columns all remain.
    pub fn with_columns(&self, columns: Vec<(FieldId, FieldRef)>) -> Result<Self> {
        if columns.is_empty() {
            return Err(Error::invalid("a table needs at least one column"));
        }
        if columns.len() > limits::COLUMNS {
            let max = limits::COLUMNS;
            let given = columns.len();
            return Err(Error::invalid(format!("a table has at most {max} columns, not {given}")));
        }
        let mut names = HashSet::new();
        let mut fields = Vec::with_capacity(columns.len());
        for (_, field) in &columns {
            let name = field.name();
            if name.is_empty() {
                return Err(Error::invalid("a column's name cannot be empty"));
            }
            if !names.insert(name) {
                return Err(Error::AlreadyExists { entity: Entity::Column, name: name.clone() });
            }
            let stored = types::stored(field.data_type())
                .map_err(|what| Error::unsupported(format!("column '{name}': {what}")))?;
            fields.push(field.as_ref().clone().with_data_type(stored));
        }
        let arrow = Arc::new(ArrowSchema::new_with_metadata(fields, self.arrow.metadata().clone()));
        Self::from_parts(
            arrow,
            columns.into_iter().map(|(id, _)| id).collect(),
            self.partition.clone(),
        )
        .map(|schema| schema.with_dropped_indexes(self.dropped_indexes.clone()))
        .map(|schema| schema.with_rules(self.rules().clone()))
        .map_err(Error::invalid)
    }

    /// Dropped indexes whose analyzer or metric still applies to their key. They have no segments.
    pub fn dropped_indexes(&self) -> &[Arc<Index>] {
        &self.dropped_indexes
    }

    /// Sets the [`dropped_indexes`](Self::dropped_indexes), omitting any index whose columns are
    /// not in the schema.
    #[must_use]
    pub fn with_dropped_indexes(self, mut indexes: Vec<Arc<Index>>) -> Self {
        indexes.retain(|index| index.definition.fields().all(|id| self.ids.contains(&id)));
        Self { dropped_indexes: indexes, ..self }
    }

    /// The constraints, defaults and lengths.
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// Sets the [`rules`](Self::rules), omitting any whose columns are not in the schema.
    #[must_use]
    pub fn with_rules(self, mut rules: Rules) -> Self {
        rules.restrict_to(&self.ids);
        Self { rules: Arc::new(rules), ..self }
    }

    /// Names an enforced constraint of this schema that `earlier` did not enforce.
    pub fn constraint_added_since(&self, earlier: &Self) -> Option<String> {
        let added = self.rules.enforced().find(|new| !earlier.rules.constraints.contains(new))?;
        Some(format!("constraint '{}'", added.name))
    }

    /// Names a `NOT NULL` or a maximum length that is stricter in this schema than in `earlier`.
    pub fn limit_added_since(&self, earlier: &Self) -> Option<String> {
        if self.is_shared_with(earlier) {
            return None;
        }
        self.columns().find_map(|(id, field)| {
            let max_length =
                |schema: &Self| schema.rules.max_lengths.get(&id).copied().unwrap_or(u32::MAX);
            let limit = match earlier.by_id(id)? {
                old if old.is_nullable() && !field.is_nullable() => "NOT NULL",
                _ if max_length(self) < max_length(earlier) => "length",
                _ => return None,
            };
            Some(format!("the {limit} of column '{}'", field.name()))
        })
    }

    /// Names a column that rows written for `earlier` no longer fit: its type or its identity has changed, it is
    /// new and has a default, or it has a [new limit](Self::limit_added_since).
    pub fn column_changed_since(&self, earlier: &Self) -> Option<String> {
        if self.is_shared_with(earlier) {
            return None;
        }
        let is_changed = |(id, field): &(FieldId, &FieldRef)| {
            let default = self.rules.defaults.get(id);
            let is_identity = matches!(default, Some(ColumnDefault::Identity(_)));
            earlier.by_id(*id).map_or(default.is_some(), |old| {
                old.data_type() != field.data_type()
                    || (is_identity && earlier.rules.defaults.get(id) != default)
            })
        };
        let changed =
            self.columns().find(is_changed).map(|(_, field)| format!("column '{}'", field.name()));
        changed.or_else(|| self.limit_added_since(earlier))
    }

    /// Returns the columns that `other` has under another type, each with its definition in this schema and
    /// in `other`.
    pub fn retyped_in<'a>(
        &'a self,
        other: &'a Self,
    ) -> impl Iterator<Item = (FieldId, &'a FieldRef, &'a FieldRef)> {
        let count = if self.is_shared_with(other) { 0 } else { self.ids.len() };
        self.columns().take(count).filter_map(|(id, field)| {
            let retyped = other.by_id(id).filter(|retyped| {
                retyped.data_type() != field.data_type()
                    || retyped.extension_type_name() != field.extension_type_name()
            })?;
            Some((id, field, retyped))
        })
    }

    /// Whether both are clones of one schema, which spares a comparison of each column.
    fn is_shared_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.arrow, &other.arrow) && Arc::ptr_eq(&self.rules, &other.rules)
    }

    /// Makes the columns with the ids in `partition` the partition columns.
    pub fn partitioned_by(self, partition: Vec<FieldId>) -> Result<Self> {
        let schema =
            Self::from_parts(self.arrow, self.ids, partition.into()).map_err(Error::invalid)?;
        Ok(Self { rules: self.rules, ..schema })
    }

    pub(crate) fn from_parts(
        arrow: SchemaRef,
        ids: Arc<[FieldId]>,
        partition: Arc<[FieldId]>,
    ) -> Result<Self, FormatError> {
        let distinct = ids.iter().collect::<HashSet<_>>().len();
        FormatError::ensure(
            distinct == ids.len() && distinct == arrow.fields().len(),
            "each column must have exactly one distinct id",
        )?;
        FormatError::ensure(
            partition.iter().all(|id| ids.contains(id)),
            "a partition column is not in the table",
        )?;
        // Each file has a dictionary of its own, so a read cannot promise an order of categories.
        let unordered =
            |field: &FieldRef| types::rewritten(field, |field| field.with_dict_is_ordered(false));
        let fields: Vec<Field> = arrow.fields().iter().map(unordered).collect();
        let arrow = Arc::new(ArrowSchema::new_with_metadata(fields, arrow.metadata().clone()));
        Ok(Self { arrow, ids, partition, ..Self::default() })
    }

    /// The ids of the partition columns, in the order of a partition's tuple.
    pub fn partition(&self) -> &[FieldId] {
        &self.partition
    }

    /// The partition columns.
    pub fn partition_fields(&self) -> impl Iterator<Item = &FieldRef> {
        self.partition.iter().filter_map(|id| self.by_id(*id))
    }

    /// The columns, without their ids.
    pub fn arrow(&self) -> &SchemaRef {
        &self.arrow
    }

    /// The ids, in the order of the columns.
    pub fn ids(&self) -> &[FieldId] {
        &self.ids
    }

    /// The columns, in order.
    pub fn columns(&self) -> impl Iterator<Item = (FieldId, &FieldRef)> {
        self.ids.iter().copied().zip(self.arrow.fields())
    }

    /// The column with this id, unless it was dropped.
    pub fn by_id(&self, id: FieldId) -> Option<&FieldRef> {
        self.columns().find(|(other, _)| *other == id).map(|(_, field)| field)
    }

    /// Looks up a column by name. Without an exact match, a unique case-insensitive match is
    /// accepted.
    pub fn field(&self, name: &str) -> Result<(FieldId, &FieldRef)> {
        let loosely = || {
            let lower = name.to_lowercase();
            let mut alike =
                self.columns().filter(|(_, field)| field.name().to_lowercase() == lower);
            alike.next().filter(|_| alike.next().is_none())
        };
        let found = self.columns().find(|(_, field)| field.name() == name).or_else(loosely);
        found.ok_or_else(|| {
            Error::not_found(
                Entity::Column,
                name,
                self.arrow.fields().iter().map(|field| field.name()),
            )
        })
    }
}
