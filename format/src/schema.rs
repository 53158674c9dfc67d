//! A table's columns.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema as ArrowSchema, SchemaRef};

use crate::{Counters, Entity, Error, FieldId, FormatError, Index, Result, limits, types};

/// An Arrow schema whose columns have ids. Files and indexes refer to a column only by its id.
#[derive(Clone, Debug, PartialEq)]
pub struct Schema {
    arrow: SchemaRef,
    ids: Arc<[FieldId]>,
    partition: Arc<[FieldId]>,
    dropped_indexes: Vec<Arc<Index>>,
}

impl Default for Schema {
    fn default() -> Self {
        Self {
            arrow: Arc::new(ArrowSchema::empty()),
            ids: Arc::default(),
            partition: Arc::default(),
            dropped_indexes: Vec::new(),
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

    /// Returns a schema with `columns`, and with this schema's metadata and partitioning.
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

    /// Makes the columns with the ids in `partition` the partition columns.
    pub fn partitioned_by(self, partition: Vec<FieldId>) -> Result<Self> {
        Self::from_parts(self.arrow, self.ids, partition.into()).map_err(Error::invalid)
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
        Ok(Self { arrow, ids, partition, dropped_indexes: Vec::new() })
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
