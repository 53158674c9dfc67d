//! Adding a field to a struct, which is a widening of its column's type.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use fragmenta_format::Schema;

use crate::{Entity, Error, Result, Table, Version};

impl Table {
    /// Adds `field` at the end of the struct at `path`, without writing any data file. It is NULL in the
    /// existing rows.
    ///
    /// `path` is a column's name, and then the names of the fields that lead to the struct. It passes through
    /// a list's elements and a map's values, which it may call `element` and `value`. What reads the column
    /// is treated as by [`alter_column_type`](Self::alter_column_type).
    pub fn add_nested_field(&self, path: &[&str], field: &Field) -> Result<Version> {
        let (column, inner) = path
            .split_first()
            .ok_or_else(|| Error::invalid("the path of a struct cannot be empty"))?;
        if field.name().is_empty() {
            return Err(Error::invalid("a field's name cannot be empty"));
        }
        if !field.is_nullable() {
            return Err(Error::invalid(format!(
                "field '{}' must allow NULL, since the existing rows have no value for it",
                field.name()
            )));
        }
        let added = Arc::new(Schema::writable(field));
        self.retype("add_columns", column, None, |old| with_field(old, old.name(), inner, &added))
    }
}

/// Returns `parent`, which errors call `name`, with `added` in the struct at `path` below it.
fn with_field(parent: &Field, name: &str, path: &[&str], added: &FieldRef) -> Result<Field> {
    use DataType::*;
    let within = |item: &FieldRef, word: &str| {
        let has_such_field =
            matches!(item.data_type(), Struct(fields) if find(fields, word).is_some());
        let path = match path {
            [first, rest @ ..] if first.eq_ignore_ascii_case(word) && !has_such_field => rest,
            _ => path,
        };
        with_field(item, name, path, added).map(Arc::new)
    };
    let data_type = match (parent.data_type(), path) {
        _ if let Some(extension) = parent.extension_type_name() => {
            return Err(Error::invalid(format!(
                "'{name}' has the type {extension}, whose fields are fixed"
            )));
        }
        (List(item), _) => List(within(item, "element")?),
        (LargeList(item), _) => LargeList(within(item, "element")?),
        (ListView(item), _) => ListView(within(item, "element")?),
        (LargeListView(item), _) => LargeListView(within(item, "element")?),
        (FixedSizeList(item, size), _) => FixedSizeList(within(item, "element")?, *size),
        (Map(entries, is_sorted), _)
            if let Struct(pair) = entries.data_type()
                && let [key, value] = &pair[..] =>
        {
            let pair = Struct(vec![key.clone(), within(value, "value")?].into());
            Map(Arc::new(Field::clone(entries).with_data_type(pair)), *is_sorted)
        }
        (Struct(fields), []) => {
            if let Some(taken) = find(fields, added.name()) {
                let name = format!("{name}.{}", fields[taken].name());
                return Err(Error::AlreadyExists { entity: Entity::Column, name });
            }
            Struct(fields.iter().chain([added]).cloned().collect())
        }
        (Struct(fields), [next, rest @ ..]) => {
            let inner = format!("{name}.{next}");
            let known = fields.iter().map(|field| format!("{name}.{}", field.name()));
            let position = find(fields, next)
                .ok_or_else(|| Error::not_found(Entity::Column, &inner, known))?;
            let mut fields = fields.to_vec();
            fields[position] = Arc::new(with_field(&fields[position], &inner, rest, added)?);
            Struct(fields.into())
        }
        (other, _) => {
            return Err(Error::invalid(format!(
                "'{name}' holds values of the type {other}, not structs"
            )));
        }
    };
    Ok(parent.clone().with_data_type(data_type))
}

/// Returns the position of the field with exactly this name, or else of one whose name differs only in case.
fn find(fields: &Fields, name: &str) -> Option<usize> {
    let lower = name.to_lowercase();
    let alike = || fields.iter().position(|field| field.name().to_lowercase() == lower);
    fields.find(name).map(|(position, _)| position).or_else(alike)
}
