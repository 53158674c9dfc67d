//! Redefines the indexes, computed columns and rules that read a column whose type changes.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use fragmenta_filter::{Formula, KeyShape, is_text};
use fragmenta_format::{
    FieldId, Generator, IndexDefinition, IndexKey, Schema, StoredConstraint, StoredExpression,
    StoredRule, is_widening,
};
use fragmenta_planner::operands;

use crate::{Error, IndexSpec, Result, Snapshot};

/// A change of one column's type.
pub(super) struct Retyping<'a> {
    head: &'a Snapshot,
    pub(super) id: FieldId,
    pub(super) old: FieldRef,
    pub(super) new: FieldRef,
    /// The table's schema with the new column, and with its old rules.
    pub(super) schema: Schema,
    /// Whether every value stays the same, and its stored cell can still be read.
    pub(super) is_widening: bool,
}

/// The definitions that a table has after a [`Retyping`].
pub(super) struct Redefined {
    pub(super) schema: Schema,
    /// The indexes whose segments no longer hold the right keys.
    pub(super) indexes: Vec<Arc<IndexDefinition>>,
    /// The computed columns whose values may change.
    pub(super) generators: Vec<(FieldId, Arc<Generator>)>,
    /// The computed columns that must be widened, because they had their expression's type and that is now wider.
    pub(super) outgrown: Vec<FieldId>,
}

impl<'a> Retyping<'a> {
    pub(super) fn new(head: &'a Snapshot, id: FieldId, field: Field) -> Result<Self> {
        let from = head.manifest().schema();
        let field = Arc::new(field);
        let columns = from.columns();
        let columns =
            columns.map(|(other, old)| (other, if other == id { &field } else { old }.clone()));
        let mut rules = from.rules().clone();
        rules.max_lengths.retain(|other, _| *other != id || is_text(field.data_type()));
        let schema = from.with_columns(columns.collect())?.with_rules(rules);
        let (old, new) = (from.by_id(id).cloned().zip(schema.by_id(id).cloned()))
            .ok_or_else(|| Error::conflict("the column was dropped"))?;
        let is_widening = old.extension_type_name() == new.extension_type_name()
            && old.extension_type_metadata() == new.extension_type_metadata()
            && is_widening(old.data_type(), new.data_type());
        Ok(Self { head, id, old, new, schema, is_widening })
    }

    /// Returns the new definitions, or an error that names everything that prevents the change.
    pub(super) fn redefine(&self) -> Result<Redefined> {
        let manifest = self.head.manifest();
        let mut obstacles = self.fixed_obstacles()?;
        let mut blame = |what: String, cause: Error| obstacles.push(format!("{what} ({cause})"));

        let mut indexes = Vec::new();
        for definition in manifest.indexes().iter().map(|index| &index.definition) {
            match self.index(definition) {
                Ok(index) => indexes.extend(index.map(Arc::new)),
                Err(cause) => blame(format!("index '{}'", definition.name), cause),
            }
        }
        let (mut generators, mut outgrown) = (Vec::new(), Vec::new());
        for computed in manifest.computed() {
            let is_affected =
                computed.field == self.id || computed.generator.inputs().contains(&self.id);
            let Some(column) = self.schema.by_id(computed.field).filter(|_| is_affected) else {
                continue;
            };
            match self.generator(computed.field, column, &computed.generator) {
                Ok((expression, is_outgrown)) => {
                    generators.push((computed.field, Arc::new(Generator::Expression(expression))));
                    outgrown.extend(is_outgrown.then_some(computed.field));
                }
                Err(cause) => blame(format!("computed column '{}'", column.name()), cause),
            }
        }
        let mut rules = self.schema.rules().clone();
        for constraint in &mut rules.constraints {
            match self.rule(&constraint.rule) {
                Ok(rule) => {
                    *constraint = Arc::new(StoredConstraint { rule, ..(**constraint).clone() })
                }
                Err(cause) => blame(format!("constraint '{}'", constraint.name), cause),
            }
        }
        if let Some(Err(cause)) =
            rules.defaults.get(&self.id).map(|default| self.head.check_default(&self.new, default))
        {
            blame("its default".to_owned(), cause);
        }
        if !obstacles.is_empty() {
            return Err(Error::invalid(format!(
                "column '{}' cannot become {}, because it is needed by {}",
                self.old.name(),
                self.new.data_type(),
                obstacles.join(", ")
            )));
        }

        // A dropped index sets an analyzer or a metric, which means nothing to a key of another kind.
        let mut dropped = self.schema.dropped_indexes().to_vec();
        dropped.retain(|old| {
            let new = self.index(&old.definition);
            new.is_ok_and(|new| new.is_none_or(|new| new == *old.definition))
        });
        let schema = self.schema.clone().with_rules(rules).with_dropped_indexes(dropped);
        Ok(Redefined { schema, indexes, generators, outgrown })
    }

    /// Describes the views and the partitioning that prevent the change. The commit checks the views too, but only
    /// after the column is rewritten.
    fn fixed_obstacles(&self) -> Result<Vec<String>> {
        let table = &self.head.table;
        let mut obstacles = Vec::new();
        if self.head.manifest().schema().retyped_in(&self.schema).next().is_some() {
            let catalog = table.database.head()?;
            let readers = catalog.readers_of(table.id(), self.id);
            obstacles.extend(readers.map(|reader| reader.object.to_string()));
        }
        let keeps_keys =
            self.is_widening && has_same_keys(self.old.data_type(), self.new.data_type());
        if self.schema.partition().contains(&self.id) && !keeps_keys {
            obstacles.push("the table's partitions".to_owned());
        }
        Ok(obstacles)
    }

    /// Returns the new definition of an index, or `None` if its segments stay valid.
    fn index(&self, old: &IndexDefinition) -> Result<Option<IndexDefinition>> {
        if old.fields().all(|id| id != self.id) {
            return Ok(None);
        }
        let mut new = old.clone();
        new.keys = self.keys(&old.keys)?;
        let keys = operands(&new, &self.schema)?;
        // This fails if the method does not accept a key's new type.
        IndexSpec::new(&new.method, keys.clone()).describes(&new, &self.schema)?;
        let mut pairs =
            keys.iter().zip(&old.keys).filter(|(_, key)| key.fields().contains(&self.id));
        let keeps_keys = pairs.all(|(operand, key)| {
            let before = operand.resolve(self.head.schema()).ok();
            let types = before.zip(operand.resolve(self.schema.arrow()).ok());
            is_stored(key)
                && types.is_some_and(|(old, new)| has_same_keys(old.data_type(), new.data_type()))
        });
        Ok((!(self.is_widening && keeps_keys)).then_some(new))
    }

    fn keys(&self, keys: &[IndexKey]) -> Result<Vec<IndexKey>> {
        keys.iter().map(|key| self.key(key)).collect()
    }

    fn key(&self, key: &IndexKey) -> Result<IndexKey> {
        Ok(match key {
            IndexKey::Field(parent, name) => {
                IndexKey::Field(self.key(parent)?.into(), name.clone())
            }
            IndexKey::Point(x, y) => IndexKey::Point(self.key(x)?.into(), self.key(y)?.into()),
            IndexKey::Computed(expression) => IndexKey::Computed(self.expression(expression)?),
            column => column.clone(),
        })
    }

    fn rule(&self, rule: &StoredRule) -> Result<StoredRule> {
        Ok(match rule {
            StoredRule::Key(kind, keys) => StoredRule::Key(*kind, self.keys(keys)?),
            StoredRule::Check(condition) => match self.expression(condition)? {
                new if new.data_type == DataType::Boolean => StoredRule::Check(new),
                _ => return Err(Error::invalid("it would not be a condition")),
            },
            StoredRule::ForeignKey(..) => rule.clone(),
        })
    }

    /// Returns the new expression of the computed `column`, and whether the column must be widened for it.
    fn generator(
        &self,
        id: FieldId,
        column: &Field,
        generator: &Generator,
    ) -> Result<(StoredExpression, bool)> {
        let old = match generator {
            Generator::Expression(_) if id == self.id && !self.is_widening => {
                return Err(Error::invalid("a computed column can only be widened"));
            }
            Generator::Expression(old) => old,
            _ => return Err(Error::invalid("its function was written for the present types")),
        };
        let new = self.expression(old)?;
        let is_outgrown = *column.data_type() == old.data_type
            && old.data_type != new.data_type
            && is_widening(&old.data_type, &new.data_type);
        if !is_outgrown {
            let compiled = self.head.table.database.compiler()?.compile_for_column(
                &self.formula(&new),
                self.schema.arrow(),
                column,
            );
            compiled.map_err(Error::invalid)?;
        }
        Ok((new, is_outgrown))
    }

    /// Returns `old` with the type that it has on the new column.
    fn expression(&self, old: &StoredExpression) -> Result<StoredExpression> {
        let mut new = old.clone();
        if old.inputs.contains(&self.id) {
            let mut formula = self.formula(old);
            self.head.table.database.recompile(&mut formula, self.schema.arrow())?;
            (new.data_type, new.semantics) = (formula.data_type, formula.semantics);
        }
        Ok(new)
    }

    fn formula(&self, stored: &StoredExpression) -> Formula {
        let names = stored.inputs.iter().filter_map(|id| Some(self.schema.by_id(*id)?.name()));
        Formula::new(&stored.text, names, stored.data_type.clone(), stored.semantics)
    }
}

/// Returns whether `key` is a column or a field of one, and so involves no calculation.
fn is_stored(key: &IndexKey) -> bool {
    match key {
        IndexKey::Field(parent, _) => is_stored(parent),
        other => matches!(other, IndexKey::Column(_)),
    }
}

/// Returns whether a value has the same key in both types.
fn has_same_keys(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    // Types with equal keys map to the same type here.
    let encoding = |number: &DataType| match *number {
        Decimal128(_, scale) if KeyShape::of(number) == Some(KeyShape::Bytes) => {
            Decimal128(0, scale)
        }
        Decimal256(_, scale) if KeyShape::of(number) == Some(KeyShape::Bytes) => {
            Decimal256(0, scale)
        }
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale) | Decimal256(_, scale) => {
            Decimal64(0, scale)
        }
        _ if number.is_signed_integer() => Decimal64(0, 0),
        _ if number.is_unsigned_integer() => UInt64,
        _ if number.is_floating() => Float64,
        _ => number.clone(),
    };
    encoding(from) == encoding(to)
}
